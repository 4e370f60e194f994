// Image builds a Go program into a container image, with no Docker engine and no base image.
//
// The archive that it writes can be read by docker load, ctr images import, crane push and skopeo.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	program := flag.String("program", "./cmd/plimsoll", "the main package")
	tag := flag.String("tag", "plimsoll:dev", "the image's name")
	arch := flag.String("arch", runtime.GOARCH, "the nodes' architecture")
	out := flag.String("out", "bin/plimsoll-image.tar", "the archive to write")
	binary := flag.String("binary", "", "the program, if it is already built")
	flag.Parse()
	if err := build(*program, *binary, *tag, *arch, *out); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Wrote %s for linux/%s to %s\n", *tag, *arch, *out)
}

func build(program, built, tag, arch, out string) error {
	reference, err := name.NewTag(tag)
	if err != nil {
		return fmt.Errorf("reading -tag: %w", err)
	}
	binary, err := compile(program, built, arch)
	if err != nil {
		return fmt.Errorf("compiling %s: %w", program, err)
	}
	layer, err := layerOf(path.Base(program), binary)
	if err != nil {
		return err
	}
	// No time is recorded anywhere, so the same binary gives the same image.
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/" + path.Base(program)}, User: "65532"},
	})
	if err == nil {
		image, err = mutate.AppendLayers(image, layer)
	}
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(out), 0o755)); err != nil {
		return err
	}
	return tarball.WriteToFile(out, reference, image)
}

func compile(program, built, arch string) (binary []byte, err error) {
	if built != "" {
		return os.ReadFile(built)
	}
	dir, err := os.MkdirTemp("", "image-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(dir, "binary"), program)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch), os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "binary"))
}

func layerOf(file string, content []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	headerErr := w.WriteHeader(&tar.Header{Name: file, Mode: 0o555, Size: int64(len(content))})
	_, err := w.Write(content)
	if err := errors.Join(headerErr, err, w.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching, tarball.WithCompressionLevel(gzip.BestSpeed))
}
