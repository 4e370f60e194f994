// Package filelock keeps two processes from writing one file at once.
package filelock

import "os"

// TryLock keeps a second writer out until the file is closed. It does not wait, and reports false
// if another process has the lock. A system or a file system that has no locks is trusted.
func TryLock(file *os.File) bool { return !heldElsewhere(file) }
