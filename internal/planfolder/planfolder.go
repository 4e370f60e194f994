// Package planfolder writes the folder of plan --out, without damaging an earlier plan or anything else that is in it.
package planfolder

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/natefinch/atomic"

	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// ownEntries returns the names of everything at the top of the folder that Write replaces, in the order of replacement.
// FolderMark is the file that shows that plan --out wrote the folder. The plan goes last, so that it never describes files
// in "steps" that are not there.
func ownEntries() []string {
	return []string{manifest.FolderMark, "steps", "proposals", "drill", render.RunbookFile, render.PageFile, render.PlanFile}
}

// CheckDestination refuses a path that is a file, and a folder in which Write would replace something that is not from an earlier plan.
func CheckDestination(dir string) error {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return fmt.Errorf("--out %s is a file, and must be a folder; for one file, use -o json", dir)
	}
	if i := slices.IndexFunc(ownEntries(), has); i >= 0 && !has(manifest.FolderMark) {
		return fmt.Errorf("--out %s has a %s that plan --out did not write; name another folder", dir, ownEntries()[i])
	}

	return nil
}

// CheckNoOtherPlan refuses a folder that holds a different plan. That plan may be
// half carried out, and the rollbacks of a new plan would not undo its steps.
func CheckNoOtherPlan(dir string, plan []byte) error {
	if earlier, err := os.ReadFile(filepath.Join(dir, render.PlanFile)); err == nil && !bytes.Equal(earlier, plan) {
		return fmt.Errorf("--out %s holds another plan, with its rollbacks; name a new folder, or add --overwrite", dir)
	}
	return nil
}

// Write puts files, which are keyed by slash-separated path, into a folder in place of an earlier plan.
// All are first written to a temporary subfolder, so that a full disk leaves the earlier plan whole.
func Write(dir string, files map[string][]byte) error {
	if err := write(dir, files); err != nil {
		return fmt.Errorf("writing %s: %w", dir, text.Cause(err))
	}
	return nil
}

func write(dir string, files map[string][]byte) (err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(dir, ".draft")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(draft)) }()
	for name, content := range files {
		path := filepath.Join(draft, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o666); err != nil {
			return err
		}
	}
	for _, name := range ownEntries() {
		// A folder cannot be renamed over another, so the old entry first moves into the draft, and is removed with it.
		if err := moveIfExists(filepath.Join(dir, name), filepath.Join(draft, "old-"+name)); err != nil {
			return err
		}
		if err := moveIfExists(filepath.Join(draft, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func moveIfExists(from, to string) error {
	if err := atomic.ReplaceFile(from, to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
