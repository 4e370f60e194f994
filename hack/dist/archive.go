package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"
)

// files has contents by slash-separated path. Archives of them have one fixed time, so the same files give the same bytes.
type files map[string][]byte

var fixedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// gather reads files and folders of the checkout.
func gather(roots ...string) (all files, err error) {
	all = files{}
	for _, root := range roots {
		err = errors.Join(err, fs.WalkDir(os.DirFS("."), root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				all[path], err = os.ReadFile(path)
			}
			return err
		}))
	}
	return all, err
}

func tarball(all files, program string) (archive []byte, err error) {
	var buffer bytes.Buffer
	compressed := gzip.NewWriter(&buffer)
	w := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		header := &tar.Header{Name: name, Mode: 0o644, Size: int64(len(all[name])), ModTime: fixedTime}
		if name == program {
			header.Mode = 0o755
		}
		headerErr := w.WriteHeader(header)
		_, writeErr := w.Write(all[name])
		err = errors.Join(err, headerErr, writeErr)
	}
	err = errors.Join(err, w.Close(), compressed.Close())
	return buffer.Bytes(), err
}

func zipped(all files, _ string) ([]byte, error) {
	var buffer bytes.Buffer
	w := zip.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		file, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: fixedTime})
		if err == nil {
			_, err = file.Write(all[name])
		}
		if err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return buffer.Bytes(), err
}
