//go:build !unix

package filelock

import "os"

func heldElsewhere(*os.File) bool { return false }
