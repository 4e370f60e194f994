package repo

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// checkout holds the files that have been read from a folder, with their edits in memory. Its paths are absolute and
// have no symbolic links.
type checkout struct {
	// dir is the folder that may be changed.
	dir string
	// top is the root of the Git checkout that contains dir, or dir if there is none. It is searched for Kustomize overlays,
	// because one outside dir may share a base with one inside.
	top string
	// files has the files that have been read or are to be created, by path.
	files    map[string]*file
	warnings []string
}

// file is a YAML or JSON file that is open for editing.
type file struct {
	path string
	// original is the text on disk.
	original string
	// exists is false for a file that is to be created.
	exists    bool
	documents []*yamltext.Document
}

// text returns the file's text with its edits.
func (f *file) text() string {
	var text strings.Builder
	for _, d := range f.documents {
		text.WriteString(d.Text)
	}
	return text.String()
}

// source is an object, or a patch of one, as it is written in a file.
type source struct {
	file *file
	// document is an index into the file's documents, and at is the object's path in that document.
	document int
	at       yamltext.Path
	ref      cluster.Ref
}

// get returns the value at a path from the top of the object, or nil.
func (s source) get(path yamltext.Path) any {
	return yamltext.Get(s.file.documents[s.document].Value, s.at.To(path...))
}

// set edits the value at a path from the top of the object.
func (s source) set(path yamltext.Path, value any) error {
	if err := s.file.documents[s.document].Set(s.at.To(path...), value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// sources returns everything in the file that has a kind and a name.
func (f *file) sources() (sources []source) {
	for i, d := range f.documents {
		for _, at := range objectsIn(d.Value) {
			if ref := refOf(yamltext.Get(d.Value, at)); ref.Kind != "" && ref.Name != "" {
				sources = append(sources, source{f, i, at, ref})
			}
		}
	}
	return sources
}

// resolve makes a path absolute, and follows its symbolic links.
func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// exists reports whether there is anything at the path that the elements join to.
func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func openCheckout(dir string) (*checkout, error) {
	resolved, err := resolve(dir)
	if err != nil || !isDir(resolved) {
		return nil, fmt.Errorf("--repo %s is not a folder", dir)
	}
	c := &checkout{dir: resolved, top: resolved, files: map[string]*file{}}
	for up := resolved; up != filepath.Dir(up); up = filepath.Dir(up) {
		if exists(up, ".git") {
			c.top = up
			break
		}
	}
	return c, nil
}

// name returns a path as messages give it: relative to the folder, with slashes.
func (c *checkout) name(path string) string {
	relative, _ := filepath.Rel(c.dir, path) // This cannot fail, because both are absolute.
	return filepath.ToSlash(relative)
}

// contains reports whether a path is inside the folder that may be changed.
func (c *checkout) contains(path string) bool { return filepath.IsLocal(c.name(path)) }

func (c *checkout) warn(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

// open reads a file the first time, and after that returns the same one with its edits.
func (c *checkout) open(path string) (*file, error) {
	if c.files[path] == nil {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name(path), text.Cause(err))
		}
		c.files[path] = &file{path: path, original: string(content), exists: true, documents: yamltext.Split(string(content))}
	}
	return c.files[path], nil
}

// reset discards every edit, and every file that was to be created.
func (c *checkout) reset() {
	maps.DeleteFunc(c.files, func(_ string, f *file) bool { return !f.exists })
	for _, f := range c.files {
		if f.text() != f.original {
			f.documents = yamltext.Split(f.original)
		}
	}
}
