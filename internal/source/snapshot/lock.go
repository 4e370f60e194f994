package snapshot

import (
	"errors"
	"os"
	"runtime"

	"github.com/gofrs/flock"
)

// locksAreMandatory is true where a lock on a file would also block its holder's reads and writes through another
// handle. There the lock is taken on a second file beside the snapshot.
const locksAreMandatory = runtime.GOOS == "windows"

// lockForWriting keeps other writers out of the open snapshot file s, which is at path, until Close. It does not wait. If
// the file system has no locks, the snapshot is written without one.
func (s *Snapshot) lockForWriting(path string) error {
	if locksAreMandatory {
		path += ".lock"
	}
	lock := flock.New(path)
	locked, err := lock.TryLock()
	if locked {
		s.lock = lock
	} else if err == nil {
		return errors.New("another process is writing this snapshot")
	}
	return nil
}

// unlock releases the lock, if the snapshot holds one.
func (s *Snapshot) unlock() error {
	if s.lock == nil {
		return nil
	}
	err := s.lock.Unlock()
	if locksAreMandatory {
		_ = os.Remove(s.lock.Path()) // This fails only if the next writer has the file open, and that writer will remove it.
	}
	return err
}
