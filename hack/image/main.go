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

// nonRootUser is the user ID that distroless images call nonroot.
const nonRootUser = "65532"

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

// build writes the image of a main package. Built is the path of its binary, or "" to compile one.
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
		Config: v1.Config{Entrypoint: []string{"/" + path.Base(program)}, User: nonRootUser},
	})
	if err != nil {
		return err
	}
	image, err = mutate.AppendLayers(image, layer)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(out), 0o755); err != nil {
		return err
	}
	return tarball.WriteToFile(out, reference, image)
}

// compile returns the contents of the binary at built, or else compiles the program for Linux.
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
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "binary"))
}

// layerOf returns a layer that holds one executable file.
func layerOf(file string, content []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.WriteHeader(&tar.Header{Name: file, Mode: 0o555, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if _, err := w.Write(content); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching, tarball.WithCompressionLevel(gzip.BestSpeed))
}
