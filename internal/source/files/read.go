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

// ReadObjects reads the paths, as Reader.ReadPath does.
func ReadObjects(paths []string, stdin io.Reader) (*cluster.Objects, error) {
	r := NewReader()
	for _, path := range paths {
		if err := r.ReadPath(path, stdin); err != nil {
			return nil, err
		}
	}
	return r.Objects()
}

// NewReader returns a reader that has no objects yet.
func NewReader() *Reader { return &Reader{collection: newCollection()} }

// ReadPath reads a file, a folder or, for "-", stdin. A file that is named
// must hold objects. In a folder, those that do not are skipped and counted.
func (r *Reader) ReadPath(path string, stdin io.Reader) (err error) {
	r.stdin = stdin
	r.fromFiles = true
	before := r.found
	if info, statErr := os.Stat(path); path != text.Stdin && statErr == nil && info.IsDir() {
		err = r.readFolder(path, info)
	} else {
		err = r.readFile(path, false)
	}
	if err == nil && r.found == before {
		return fmt.Errorf("%s: no Kubernetes objects found; expected the output of kubectl get -o json or -o yaml, or manifests", text.Name(path))
	}
	return err
}

// ReadList reads a JSON list whose source vouches for it: the list's being one
// of several pages, or of a certain kind, is no sign that pods are missing.
func (r *Reader) ReadList(name string, data []byte) error {
	incomplete, dumped := r.objects.Incomplete, r.dumpedNamespaces
	defer func() { r.objects.Incomplete, r.dumpedNamespaces = incomplete, dumped }()
	return r.readDocument(document{file: &file{name: name, data: data}, json: bytes.TrimSpace(data)}, false)
}

// Reader gathers objects from any number of places, each object once.
type Reader struct {
	*collection
	stdin io.Reader
	// found counts the objects and lists seen, whatever their kind.
	found int
	// above holds the folders that are being read.
	above []fs.FileInfo
	// plain, which tests set, decodes each object by itself and in turn.
	plain bool
}

// readFolder follows symbolic links, but not in circles.
func (r *Reader) readFolder(folder string, info fs.FileInfo) error {
	if slices.ContainsFunc(r.above, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
		return nil
	}
	r.above = append(r.above, info)
	defer func() { r.above = r.above[:len(r.above)-1] }()

	entries, err := os.ReadDir(folder)
	if err != nil {
		return fmt.Errorf("%s: %w", folder, text.Cause(err))
	}
	for _, entry := range entries {
		path, before := filepath.Join(folder, entry.Name()), r.found
		info, statErr := os.Stat(path)
		isFolder := statErr == nil && info.IsDir()
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case isFolder:
			err = r.readFolder(path, info)
		case mayHoldObjects(path) && (statErr != nil || info.Mode().IsRegular()): // reading names the error; a pipe would hang
			err = r.readFile(path, true)
		}
		if err != nil {
			return err
		}
		if !isFolder && r.found == before {
			r.objects.SkippedFiles++
		}
	}
	return nil
}

func mayHoldObjects(path string) bool {
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
	return slices.Contains([]string{".json", ".jsonl", ".yaml", ".yml"}, extension)
}

func (r *Reader) readFile(path string, inFolder bool) error {
	data, err := text.ReadAll(path, r.stdin, maxObjectBytes)
	if err != nil {
		return fmt.Errorf("%s: %w", text.Name(path), err)
	}
	if !bytes.Contains(data, []byte("\n")) { // YAML lets a lone carriage return end a line.
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if inFolder && strings.HasPrefix(filepath.Base(path), "pods-errors") && len(bytes.Trim(data, "[]{} \r\n")) > 0 {
		r.objects.Incomplete = "the support bundle records an error in listing pods"
	}
	file := &file{name: text.Name(path), data: data, kind: kindFromPath(path)}
	if blankLogs(data) {
		r.objects.Incomplete = "the dump is cut short inside a log"
	}
	if inFolder && file.kind == "Pod" && len(bytes.TrimSpace(data)) == 0 {
		r.objects.Incomplete = "a file of pods is empty"
	}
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
