package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"
)

// files holds the contents of files, by slash-separated path.
type files map[string][]byte

// fixedTime is the time of every entry in an archive, so that the same files always give the same bytes.
var fixedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// readFiles reads files and whole folders of the checkout.
func readFiles(roots ...string) (files, error) {
	all := files{}
	for _, root := range roots {
		err := fs.WalkDir(os.DirFS("."), root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				all[path], err = os.ReadFile(path)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// tarball returns a .tar.gz of the files, in which only the file named program is executable.
func tarball(all files, program string) ([]byte, error) {
	var buffer bytes.Buffer
	compressed := gzip.NewWriter(&buffer)
	w := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		header := &tar.Header{Name: name, Mode: 0o644, Size: int64(len(all[name])), ModTime: fixedTime}
		if name == program {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(all[name]); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	err := compressed.Close()
	return buffer.Bytes(), err
}

// zipArchive returns a .zip of the files. It has the signature of tarball, but Windows needs no executable bit.
func zipArchive(all files, _ string) ([]byte, error) {
	var buffer bytes.Buffer
	w := zip.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		file, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: fixedTime})
		if err != nil {
			return nil, err
		}
		if _, err := file.Write(all[name]); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return buffer.Bytes(), err
}
