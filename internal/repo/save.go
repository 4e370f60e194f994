package repo

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/natefinch/atomic"

	"plimsoll.dev/plimsoll/internal/source/text"
)

// This file writes to disk the edits that a checkout, which is the files of the user's repository, holds in memory.

const (
	// stagedSuffix is added to the name of a file's new version until that replaces the file.
	stagedSuffix = ".plimsoll-new"
	// headerLength is how many bytes at the start of a file are searched for a notice that it is generated.
	headerLength = 500
)

// save writes the edited files, and returns their names. It stages every
// file before it replaces any, so that a full disk leaves the checkout unchanged.
func (c *checkout) save() ([]string, error) {
	var edited []*file
	for _, path := range slices.Sorted(maps.Keys(c.files)) {
		if f := c.files[path]; f.text() != f.original {
			edited = append(edited, f)
		}
	}
	for i, f := range edited {
		if err := f.stage(); err != nil {
			for _, staged := range edited[:i+1] {
				_ = os.Remove(staged.path + stagedSuffix) // The first error is the one to report.
			}
			return nil, fmt.Errorf("writing %s: %w; nothing has been changed", c.name(f.path), text.Cause(err))
		}
	}
	var names []string
	var errs []error
	for _, f := range edited {
		if strings.Contains(f.original[:min(len(f.original), headerLength)], "DO NOT EDIT") {
			c.warn("%s says that it is generated, so change what generates it too.", c.name(f.path))
		}
		names = append(names, c.name(f.path))
		errs = append(errs, atomic.ReplaceFile(f.path+stagedSuffix, f.path))
	}
	return names, errors.Join(errs...)
}

// stage writes the edited text beside the file, with the file's mode. A new file gets the mode that the umask gives.
func (f *file) stage() error {
	staged := f.path + stagedSuffix
	if err := os.WriteFile(staged, []byte(f.text()), 0o666); err != nil {
		return err
	}
	if info, err := os.Stat(f.path); err == nil {
		return os.Chmod(staged, info.Mode())
	}
	return nil
}
