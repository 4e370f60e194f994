// Dist builds a release into one folder: archives, images, the chart, a krew manifest, the policy's schema, and their checksums.
package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// release is one release while it is being built.
type release struct {
	version, baseURL, out string
	// scratch is a temporary folder.
	scratch string
	// sums has the SHA-256 of each file that has been written, by name.
	sums map[string]string
	// platforms has an entry of the krew manifest for each archive.
	platforms []any
}

func main() {
	r := &release{sums: map[string]string{}}
	flag.StringVar(&r.version, "version", "", "such as v1.2.3; by default the checkout's tag, or else its commit as Go names it")
	flag.StringVar(&r.baseURL, "base-url", "", "where the archives will be served, for the krew manifest")
	flag.StringVar(&r.out, "out", "dist", "the folder to write")
	targets := flag.String("targets", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64", "the systems to build for")
	flag.Parse()
	log.SetFlags(0)
	if err := r.build(strings.Split(*targets, ",")); err != nil {
		log.Fatal(err)
	}
}

var semanticVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// build writes every file of the release. A target is GOOS/GOARCH.
func (r *release) build(targets []string) (err error) {
	r.scratch, err = os.MkdirTemp("", "dist-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.scratch)) }()
	if r.version == "" {
		r.version, err = r.versionOfCheckout()
		if err != nil {
			return err
		}
	}
	if !semanticVersion.MatchString(r.version) {
		return fmt.Errorf("%q is no version; set VERSION to one such as v1.2.3", r.version)
	}
	if err := os.MkdirAll(r.out, 0o777); err != nil {
		return err
	}
	for _, target := range targets {
		system, arch, _ := strings.Cut(target, "/")
		if err := r.writeTarget(system, arch); err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	schema, err := os.ReadFile("docs/policy.schema.json")
	if err != nil {
		return err
	}
	if err := r.write("policy.schema.json", schema); err != nil {
		return err
	}
	if err := r.writeChart(); err != nil {
		return err
	}
	if err := r.writeKrewManifest(); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(r.sums)) {
		fmt.Fprintf(&sums, "%s  %s\n", r.sums[name], name)
	}
	return r.write("checksums.txt", sums.Bytes())
}

// versionOfCheckout builds a small program and reads the version that Go recorded in it, so that a release and
// go install agree. The plus of "+dirty" is replaced, because an image's tag cannot have one.
func (r *release) versionOfCheckout() (string, error) {
	probe := filepath.Join(r.scratch, "probe")
	if err := goTool(nil, "build", "-o", probe, "./test/lab/workload"); err != nil {
		return "", err
	}
	info, err := buildinfo.ReadFile(probe)
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(info.Main.Version, "+", "-"), nil
}

// goTool runs the go command without cgo, with more environment variables.
func goTool(env []string, args ...string) error {
	cmd := exec.Command("go", args...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{"CGO_ENABLED=0"})
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// writeTarget writes one system's archive, and for Linux also its image.
func (r *release) writeTarget(system, arch string) error {
	program := "plimsoll"
	suffix := ".tar.gz"
	pack := tarball
	if system == "windows" {
		program = "plimsoll.exe"
		suffix = ".zip"
		pack = zipArchive
	}
	built := filepath.Join(r.scratch, program)
	linker := "-ldflags=-s -w -X plimsoll.dev/plimsoll/internal/cli.release=" + r.version
	if err := goTool([]string{"GOOS=" + system, "GOARCH=" + arch}, "build", linker, "-o", built, "./cmd/plimsoll"); err != nil {
		return err
	}
	files, err := readFiles("README.md", "docs", "deploy")
	if err != nil {
		return err
	}
	files[program], err = os.ReadFile(built)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("plimsoll_%s_%s_%s%s", r.version, system, arch, suffix)
	archive, err := pack(files, program)
	if err != nil {
		return err
	}
	if err := r.write(name, archive); err != nil {
		return err
	}
	r.addKrewPlatform(system, arch, name, program)
	if system != "linux" {
		return nil
	}
	image := filepath.Join(r.scratch, "image")
	if err := goTool(nil, "run", "./hack/image", "-binary", built, "-tag", "plimsoll:"+r.version, "-arch", arch, "-out",
		image); err != nil {
		return err
	}
	content, err := os.ReadFile(image)
	if err != nil {
		return err
	}
	return r.write(fmt.Sprintf("plimsoll-image_%s_linux_%s.tar", r.version, arch), content)
}

// write adds a file to the release, and records its checksum.
func (r *release) write(name string, content []byte) error {
	r.sums[name] = fmt.Sprintf("%x", sha256.Sum256(content))
	log.Print("Writing ", filepath.Join(r.out, name))
	return os.WriteFile(filepath.Join(r.out, name), content, 0o666)
}
