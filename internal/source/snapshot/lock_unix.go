//go:build unix

package snapshot

import (
	"errors"
	"os"
	"syscall"
)

// lock keeps a second writer out until the file is closed. A file system that has no locks is trusted.
func lock(file *os.File) error {
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("another process is writing this snapshot")
	}
	return nil
}
