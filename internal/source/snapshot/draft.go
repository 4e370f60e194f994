package snapshot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"plimsoll.dev/plimsoll/internal/source/text"
)

// draftLife is how long an interrupted draft is worth resuming.
const draftLife = 24 * time.Hour

// Draft is a snapshot that is not at its destination yet. It lives in the
// user's cache folder, so that nothing half-written is ever seen beside the destination.
type Draft struct {
	*Writer
	path, destination string
	replacesHistory   bool
}

// NewDraft opens the draft that an interrupted run with the same destination
// and settings left, or else an empty one.
func NewDraft(destination string, settings ...string) (*Draft, error) {
	destination, err := filepath.Abs(destination)
	if err != nil {
		return nil, err
	}
	if err := CheckDestination(destination); err != nil {
		return nil, err
	}
	replaces, err := inspect(destination)
	if err != nil {
		return nil, err
	}
	// Find out now, and not after an hour's work, whether the folder can be written.
	probe, err := tempBeside(destination)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(probe.Close(), os.Remove(probe.Name())); err != nil {
		return nil, err
	}

	folder, err := draftFolder()
	if err != nil {
		return nil, err
	}
	name := sha256.Sum256([]byte(strings.Join(append(settings, destination), "\x00")))
	d := &Draft{path: filepath.Join(folder, fmt.Sprintf("%x", name[:12])), destination: destination, replacesHistory: replaces}
	if d.Writer, err = Append(d.path); errors.Is(err, errDamaged) && os.Remove(d.path) == nil {
		d.Writer, err = Append(d.path)
	}
	return d, err
}

// CheckDestination returns an error unless a path is free, or holds a snapshot or an empty file.
func CheckDestination(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w", path, text.Cause(err))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	case info.Size() > 0 && !Is(path):
		return fmt.Errorf("%s exists and is not a snapshot, so it is not replaced; choose another name", path)
	default:
		return nil
	}
}

// inspect reports whether a destination holds a history, and fails if something is writing one there.
func inspect(destination string) (hasHistory bool, err error) {
	if !Is(destination) {
		return false, nil
	}
	existing, err := Open(destination, destination)
	if errors.Is(err, errDamaged) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err = lock(existing.file); err != nil {
		err = fmt.Errorf("%s: %w", destination, err)
	}
	return existing.grid.Steps > 0, errors.Join(err, existing.Close())
}

// draftFolder also clears out the drafts that are too old to resume.
func draftFolder() (string, error) {
	cache, err := os.UserCacheDir()
	folder := filepath.Join(cache, "plimsoll", "drafts")
	if err != nil || os.MkdirAll(folder, 0o700) != nil {
		folder = filepath.Join(os.TempDir(), fmt.Sprint("plimsoll-drafts-", os.Getuid()))
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return "", err
		}
	}
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > draftLife {
			_ = os.Remove(filepath.Join(folder, entry.Name())) // the next run will try again
		}
	}
	return folder, err
}

func tempBeside(path string) (*os.File, error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-")
	if err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", filepath.Dir(path), text.Cause(err))
	}
	return file, nil
}

// Publish closes the draft and puts it in place in one step. A history may be
// impossible to gather again, so a draft with none does not replace one.
func (d *Draft) Publish() error {
	if d.replacesHistory && d.grid.Steps == 0 {
		return errors.Join(errors.New("it holds a usage history and this run found none; remove it first, or choose another name"), d.Discard())
	}
	if err := errors.Join(d.Close(), CheckDestination(d.destination)); err != nil {
		return err
	}
	if os.Rename(d.path, d.destination) == nil {
		return nil
	}
	// The destination is on another file system.
	from, err := os.Open(d.path)
	if err != nil {
		return err
	}
	to, err := tempBeside(d.destination)
	if err != nil {
		return errors.Join(err, from.Close())
	}
	_, err = io.Copy(to, from)
	if err = errors.Join(err, to.Sync(), to.Close(), from.Close()); err == nil {
		err = os.Rename(to.Name(), d.destination)
	}
	if err != nil {
		return errors.Join(err, os.Remove(to.Name()))
	}
	return os.Remove(d.path)
}

// Discard closes the draft and deletes it.
func (d *Draft) Discard() error { return errors.Join(d.Close(), os.Remove(d.path)) }
