package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// ownEntries are all that plan --out replaces. The plan goes last, so that it never describes steps that are not there.
func ownEntries() []string {
	return []string{manifest.FolderMark, "steps", "proposals", "drill", render.RunbookFile, render.SheetFile, render.PlanFile}
}

// checkFolder refuses a folder in which one of those names is not from an earlier plan. It takes an earlier
// plan's only if told to, since that may be half carried out, and a new plan has no way back from its steps.
func checkFolder(dir string, overwrite bool, plan []byte) error {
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
	if earlier, err := os.ReadFile(filepath.Join(dir, render.PlanFile)); err == nil && plan != nil && !overwrite && !bytes.Equal(earlier, plan) {
		return fmt.Errorf("--out %s holds another plan, with its rollbacks; name a new folder, or add --overwrite", dir)
	}
	return nil
}

// writeFolder writes everything beside its place first, so that a full disk leaves an earlier plan whole.
func writeFolder(dir string, files map[string][]byte) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("writing %s: %w", dir, text.Cause(err))
		}
	}()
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
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, content, 0o666)); err != nil {
			return err
		}
	}
	for _, name := range ownEntries() {
		for _, move := range [][2]string{{filepath.Join(dir, name), filepath.Join(draft, "old-"+name)}, {filepath.Join(draft, name), filepath.Join(dir, name)}} {
			if err := os.Rename(move[0], move[1]); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
