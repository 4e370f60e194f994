// Package files reads Kubernetes objects, policies and saved plans from files.
//
// Its errors name the file, the place and the cause. They never quote an
// object's text, which may hold secrets.
package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// ReadObjects reads files, folders and, for "-", stdin. A file that is named
// must hold objects. In a folder, those that do not are skipped and counted.
func ReadObjects(paths []string, stdin io.Reader) (*cluster.Objects, error) {
	r := &reader{stdin: stdin, collection: newCollection()}
	for _, path := range paths {
		before := r.found
		if info, err := os.Stat(path); path != text.Stdin && err == nil && info.IsDir() {
			if err := r.readFolder(path); err != nil {
				return nil, err
			}
		} else if err := r.readFile(path, false); err != nil {
			return nil, err
		}
		if r.found == before {
			return nil, fmt.Errorf("%s: no Kubernetes objects found; expected the output of kubectl get -o json or -o yaml, or manifests", text.Name(path))
		}
	}
	return r.finish()
}

type reader struct {
	*collection
	stdin io.Reader
	// found counts the objects and lists seen, whatever their kind.
	found int
}

func (r *reader) readFolder(root string) error {
	// The separator makes a root that is a symbolic link count as the folder it points to.
	return filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		switch hidden := err == nil && strings.HasPrefix(entry.Name(), ".") && filepath.Clean(path) != filepath.Clean(root); {
		case err != nil:
			return fmt.Errorf("%s: %w", path, text.Cause(err))
		case entry.IsDir() && hidden:
			return filepath.SkipDir
		case entry.IsDir():
			return nil
		case hidden || !mayHoldObjects(path):
			r.objects.SkippedFiles++
			return nil
		}
		before := r.found
		if err := r.readFile(path, true); err != nil {
			return err
		}
		if r.found == before {
			r.objects.SkippedFiles++
		}
		return nil
	})
}

func mayHoldObjects(path string) bool {
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
	if !slices.Contains([]string{".json", ".jsonl", ".yaml", ".yml"}, extension) {
		return false
	}
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular() // reading will name the error; a pipe would hang
}

func (r *reader) readFile(path string, inFolder bool) error {
	data, err := text.ReadAll(path, r.stdin)
	if err != nil {
		return fmt.Errorf("%s: %w", text.Name(path), err)
	}
	if inFolder && strings.HasPrefix(filepath.Base(path), "pods-errors") && len(bytes.Trim(data, "[]{} \r\n")) > 0 {
		r.objects.Incomplete = "the support bundle records an error in listing pods"
	}
	file := &file{name: text.Name(path), data: blankLogs(data), kind: kindFromPath(path)}
	err = file.documents(func(d document) error { return r.readDocument(d, inFolder) })
	if _, garbled := errors.AsType[*syntaxError](err); garbled && inFolder && !file.resemblesObjects() {
		return nil // a broken file that was never meant for us
	}
	return err
}

// kindFromPath returns the kind of the items in a bare JSON array, which older
// support bundles give only through the file's or its folder's name.
func kindFromPath(path string) string {
	stem, _, _ := strings.Cut(filepath.Base(path), ".")
	for _, plural := range []string{filepath.Base(filepath.Dir(path)), stem} {
		for kind := range decoders() {
			if plural == strings.ToLower(kind)+"s" {
				return kind
			}
		}
		switch plural {
		case "pvcs":
			return "PersistentVolumeClaim"
		case "pvs":
			return "PersistentVolume"
		}
	}
	return ""
}
