package usagecsv

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"
)

// spool is a temporary file that holds slices as their raw bytes, so T must have no pointers. The file is created by
// the first write, and only this process reads it.
type spool[T row | float32] struct {
	file *os.File
	size int64
	// linked is whether the file still has a name, which close has to remove.
	linked bool
}

// extent locates the items of one write: offset is in bytes, and count is in items.
type extent struct {
	offset int64
	count  int
}

func (s *spool[T]) write(items []T) (extent, error) {
	if s.file == nil {
		file, err := os.CreateTemp("", "plimsoll-usage-")
		if err != nil {
			return extent{}, spillError(err)
		}
		// The file is removed while it is open, so that even a crash leaves nothing behind. Windows does not allow that.
		s.file = file
		s.linked = os.Remove(file.Name()) != nil
	}
	at := extent{offset: s.size, count: len(items)}
	written, err := s.file.WriteAt(asBytes(items), s.size)
	s.size += int64(written)
	return at, spillError(err)
}

// read returns the items of an extent, in the buffer's memory if that is large enough.
func (s *spool[T]) read(at extent, buffer []T) ([]T, error) {
	buffer = slices.Grow(buffer[:0], at.count)[:at.count]
	_, err := s.file.ReadAt(asBytes(buffer), at.offset)
	return buffer, spillError(err)
}

func (s *spool[T]) close() error {
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	if s.linked {
		err = errors.Join(err, os.Remove(s.file.Name()))
	}
	return spillError(err)
}

func spillError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keeping the history in a temporary file (TMPDIR sets where): %w", err)
}

// asBytes returns the memory of the items, without copying it.
func asBytes[T row | float32](items []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*int(unsafe.Sizeof(*new(T))))
}
