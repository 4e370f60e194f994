package repo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// checkout holds a folder's files in memory. Its paths are absolute, and have no links.
type checkout struct {
	// top is the root of the Git checkout that dir is in, or dir. Overlays anywhere under it may share a base.
	dir, top string
	files    map[string]*file
	warnings []string
}

type file struct {
	path, original string
	// exists is false for one that is to be created.
	exists    bool
	documents []*yamltext.Document
}

func (f *file) text() string {
	var text strings.Builder
	for _, d := range f.documents {
		text.WriteString(d.Text)
	}
	return text.String()
}

// source is an object as it is written in a file.
type source struct {
	file     *file
	document int
	at       yamltext.Path
	ref      cluster.Ref
}

func (s source) get(path yamltext.Path) any {
	return yamltext.Get(s.file.documents[s.document].Value, s.at.To(path...))
}

func (s source) set(path yamltext.Path, value any) error {
	if err := s.file.documents[s.document].Set(s.at.To(path...), value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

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

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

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

func (c *checkout) name(path string) string {
	relative, _ := filepath.Rel(c.dir, path) // both are absolute
	return filepath.ToSlash(relative)
}

func (c *checkout) holds(path string) bool { return filepath.IsLocal(c.name(path)) }

func (c *checkout) warn(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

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

// reset takes back every edit.
func (c *checkout) reset() {
	maps.DeleteFunc(c.files, func(_ string, f *file) bool { return !f.exists })
	for _, f := range c.files {
		if f.text() != f.original {
			f.documents = yamltext.Split(f.original)
		}
	}
}

// holdsNoSources knows a chart's templates, and the patches of a plan, which look like manifests.
func holdsNoSources(dir string) bool {
	switch filepath.Base(dir) {
	case ".git", "node_modules":
		return true
	case "templates":
		return exists(dir, "..", "Chart.yaml")
	case "steps", "proposals", "drill":
		return exists(dir, "..", manifest.FolderMark)
	default:
		return false
	}
}

// objects finds all that the folder's plain files, its overlays and the releases give.
func (c *checkout) objects(ctx context.Context, releases []Release) ([]*object, error) {
	var paths, kustomizations []string
	err := filepath.WalkDir(c.top, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil && c.holds(path):
			return fmt.Errorf("%s: %w", c.name(path), text.Cause(err))
		case err != nil || (entry.IsDir() && holdsNoSources(path)):
			return filepath.SkipDir
		case !entry.Type().IsRegular():
		case slices.Contains(kustomizationNames(), entry.Name()):
			kustomizations = append(kustomizations, path)
		case c.holds(path) && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	objects, used := c.overlays(kustomizations)
	charted, err := c.releases(ctx, releases)
	if objects = append(objects, charted...); err != nil {
		return nil, err
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return used[path] }) {
		f, err := c.open(path)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(f.documents, func(d *yamltext.Document) bool { return d.Err != nil }); i >= 0 {
			c.warn("%s is passed over, in whole or in part: %v", c.name(path), f.documents[i].Err)
		}
		for _, s := range f.sources() {
			objects = append(objects, &object{ref: s.ref, value: s.get(nil), from: &plain{s}, where: c.name(path)})
		}
	}
	return objects, nil
}

// plain is an object that is applied as it is written.
type plain struct{ source }

func (p *plain) write(_ context.Context, edits []*edit) map[*edit]error {
	for _, e := range edits {
		if err := p.set(e.path, e.value); err != nil {
			return failAll(edits, err)
		}
	}
	return nil
}

// save writes every file beside its place before it replaces any, so that a full disk changes nothing.
func (c *checkout) save() (names []string, err error) {
	const suffix = ".plimsoll-new"
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(c.files)), func(path string) bool { return c.files[path].text() == c.files[path].original })
	for i, path := range paths {
		err := os.WriteFile(path+suffix, []byte(c.files[path].text()), 0o666)
		if info, statErr := os.Stat(path); err == nil && statErr == nil {
			err = os.Chmod(path+suffix, info.Mode())
		}
		if err != nil {
			for _, written := range paths[:i+1] {
				_ = os.Remove(written + suffix) // the first error is the one to report
			}
			return nil, fmt.Errorf("writing %s: %w; nothing has been changed", c.name(path), text.Cause(err))
		}
	}
	for _, path := range paths {
		if f := c.files[path]; strings.Contains(f.original[:min(len(f.original), 500)], "DO NOT EDIT") {
			c.warn("%s says that it is generated, so change what generates it too.", c.name(path))
		}
		names, err = append(names, c.name(path)), errors.Join(err, os.Rename(path+suffix, path))
	}
	return names, err
}
