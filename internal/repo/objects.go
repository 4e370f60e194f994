package repo

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// This file finds the Kubernetes objects that a checkout of the user's repository defines. "The folder" is the part of the
// checkout that --repo names, and an edit is a new value for one field of an object.

// origin is what produces objects: a plain manifest, a Kustomize overlay or a Helm release.
type origin interface {
	// write makes the edits in memory, and returns the error of each edit that it could not make.
	write(context.Context, []*edit) map[*edit]error
}

// object is a Kubernetes object as it would be applied, after any rendering.
type object struct {
	ref cluster.Ref
	// value is the object's decoded YAML.
	value any
	from  origin
	// where is the file that messages name for the object.
	where string
	// release is NAMESPACE/NAME for an object from Helm, and otherwise empty.
	release string
}

// objects finds every object that the folder's overlays, the releases and the folder's other manifests produce.
func (c *checkout) objects(ctx context.Context, releases []Release) ([]*object, error) {
	manifests, kustomizations, err := c.listFiles()
	if err != nil {
		return nil, err
	}
	objects, readByKustomize := c.overlays(kustomizations)
	fromHelm, err := c.releases(ctx, releases)
	if err != nil {
		return nil, err
	}
	objects = append(objects, fromHelm...)
	for _, path := range manifests {
		if readByKustomize[path] {
			continue
		}
		f, err := c.open(path)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(f.documents, func(d *yamltext.Document) bool { return d.Err != nil }); i >= 0 {
			c.warn("%s is passed over, in whole or in part: %v", c.name(path), f.documents[i].Err)
		}
		for _, s := range f.sources() {
			objects = append(objects, &object{ref: s.ref, value: s.get(nil), from: &plainManifest{s}, where: c.name(path)})
		}
	}
	return objects, nil
}

// listFiles returns the YAML and JSON files in the folder, and the kustomizations in the whole Git checkout.
func (c *checkout) listFiles() (manifests, kustomizations []string, err error) {
	err = filepath.WalkDir(c.top, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil && c.contains(path):
			return fmt.Errorf("%s: %w", c.name(path), text.Cause(err))
		case err != nil || (entry.IsDir() && holdsNoSources(path)):
			return filepath.SkipDir
		case !entry.Type().IsRegular():
		case slices.Contains(kustomizationNames(), entry.Name()):
			kustomizations = append(kustomizations, path)
		case c.contains(path) && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			manifests = append(manifests, path)
		}
		return nil
	})
	return manifests, kustomizations, err
}

// holdsNoSources reports whether a folder is to be skipped. A chart's templates and
// the patches that plan --out wrote look like manifests, but are not deployed as they are.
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

// plainManifest is the origin of an object that is applied as it is written.
type plainManifest struct{ source }

func (p *plainManifest) write(_ context.Context, edits []*edit) map[*edit]error {
	for _, e := range edits {
		if err := p.set(e.path, e.value); err != nil {
			return failAll(edits, err)
		}
	}
	return nil
}

// objectsIn returns the path of each object in a document: the empty path, or the path of each item if the document is a List.
func objectsIn(document any) (paths []yamltext.Path) {
	kind, _ := yamltext.Get(document, yamltext.Path{"kind"}).(string)
	items, _ := yamltext.Get(document, yamltext.Path{"items"}).([]any)
	if !strings.HasSuffix(kind, "List") {
		return []yamltext.Path{nil}
	}
	for i := range items {
		paths = append(paths, yamltext.Path{"items", i})
	}
	return paths
}

// refOf identifies an object. It leaves the API version out, because a source may use an older one than the cluster reports.
func refOf(value any) cluster.Ref {
	text := func(keys ...string) string {
		s, _ := yamltext.Get(value, yamltext.Keys(keys...)).(string)
		return s
	}
	return cluster.Ref{Kind: text("kind"), Namespace: text("metadata", "namespace"), Name: text("metadata", "name")}
}

// parseObjects decodes the YAML that Kustomize or Helm has rendered.
func parseObjects(text string) map[cluster.Ref]any {
	objects := map[cluster.Ref]any{}
	for _, d := range yamltext.Split(text) {
		for _, path := range objectsIn(d.Value) {
			if value := yamltext.Get(d.Value, path); value != nil {
				objects[refOf(value)] = value
			}
		}
	}
	return objects
}
