package repo

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

// This file finds the kustomizations that are deployed, and the files that each reads. Its methods are those of checkout,
// which holds the files of the user's repository. "The folder" is the one that --repo names, and only it may be changed.

// kustomizationNames returns the file names that Kustomize looks for in a folder.
func kustomizationNames() []string { return konfig.RecognizedKustomizationFileNames() }

// The fields of a kustomization that name other files: lists of resources, and fields that take effect after those.
var (
	resourceFields = []string{"bases", "resources", "components"}
	modifierFields = []string{
		"crds", "openapi", "configurations", "configMapGenerator", "secretGenerator", "generators",
		"patchesStrategicMerge", "patches", "patchesJson6902", "replacements", "transformers", "validators",
	}
)

// tree is everything that a kustomization reads, directly or through the kustomizations that it includes.
type tree struct {
	// files is in the order in which the files take effect, and ends with the kustomization itself.
	files []string
	// problem says why the kustomization cannot be rendered from the checkout alone, or is nil.
	problem error
}

// readTree adds a kustomization and all that it reads to a tree. Above lists the kustomizations that include this one, to detect a cycle.
//
// Kustomize is not asked, for two reasons: it would fetch remote bases, and
// a kustomization that fails to render must still count as sharing its bases.
func (c *checkout) readTree(path string, t *tree, above ...string) {
	f, err := c.open(path)
	if err == nil && slices.Contains(above, path) {
		err = fmt.Errorf("%s includes itself", c.name(path))
	}
	if err != nil {
		t.problem = err
		return
	}
	var modifiers []string
	for _, d := range f.documents {
		if yamltext.Get(d.Value, yamltext.Path{"helmCharts"}) != nil {
			t.problem = fmt.Errorf("%s has helmCharts; map that release with --helm instead", c.name(path))
		}
		for _, key := range resourceFields {
			entries, _ := yamltext.Get(d.Value, yamltext.Path{key}).([]any)
			for _, entry := range entries {
				c.follow(path, fmt.Sprint(entry), t, above)
			}
		}
		modifiers = append(modifiers, modifierFiles(d.Value)...)
	}
	for _, entry := range modifiers {
		c.follow(path, entry, t, above)
	}
	t.files = append(t.files, path)
}

// modifierFiles returns the relative paths that a kustomization gives in its modifierFields.
func modifierFiles(kustomization any) (paths []string) {
	for _, key := range modifierFields {
		yamltext.Walk(yamltext.Get(kustomization, yamltext.Path{key}), func(at yamltext.Path, value any) {
			entry, isText := value.(string)
			if !isText || strings.Contains(entry, "\n") { // Text of several lines is an inline patch.
				return
			}
			if len(at) == 1 || at[len(at)-1] == "path" || slices.Contains(at, "files") || slices.Contains(at, "envs") {
				// A generator's entry may be KEY=PATH.
				paths = append(paths, entry[strings.IndexByte(entry, '=')+1:])
			}
		})
	}
	return paths
}

// follow adds to a tree one entry of the kustomization at the path from. The entry is a file, or a folder with a kustomization.
func (c *checkout) follow(from, entry string, t *tree, above []string) {
	path, err := resolve(filepath.Join(filepath.Dir(from), entry))
	switch {
	case err != nil:
		t.problem = fmt.Errorf("%s names %s, which is not in the checkout, and nothing is fetched", c.name(from), entry)
	case !isDir(path):
		t.files = append(t.files, path)
	default:
		for _, name := range kustomizationNames() {
			if exists(path, name) {
				c.readTree(filepath.Join(path, name), t, append(above, from)...)
			}
		}
	}
}

// overlays renders the folder's kustomizations that are deployed, and returns their objects.
// It also returns every file that any of the kustomizations reads, deployed or not.
func (c *checkout) overlays(kustomizations []string) (objects []*object, used map[string]bool) {
	trees := map[string]*tree{}
	included := map[string]bool{} // the files that a kustomization reads, other than itself
	for _, path := range kustomizations {
		trees[path] = &tree{}
		c.readTree(path, trees[path])
		for _, file := range trees[path].files {
			if file != path {
				included[file] = true
			}
		}
	}
	used = map[string]bool{}
	readers := map[string]int{} // how many root kustomizations read each file
	var deployed []string
	for _, path := range kustomizations {
		// A component that nothing includes, such as one that plan --out wrote, is not deployed.
		isRoot := !included[path] && !c.isComponent(path)
		for _, file := range slices.Compact(slices.Sorted(slices.Values(trees[path].files))) {
			used[file] = true
			if isRoot {
				readers[file]++
			}
		}
		// A base whose folder the user has named is taken to be this cluster's.
		isNamedBase := included[path] && filepath.Dir(path) == c.dir
		if (isRoot && c.contains(path)) || isNamedBase {
			deployed = append(deployed, path)
		}
	}
	for _, path := range deployed {
		o, err := c.openOverlay(path, trees[path], readers)
		if err != nil {
			c.warn("%s is passed over: %v", c.name(path), err)
			continue
		}
		for _, ref := range slices.SortedFunc(maps.Keys(o.before), cluster.CompareRefs) {
			objects = append(objects, &object{ref: ref, value: o.before[ref], from: o, where: c.name(path)})
		}
	}
	return objects, used
}

// isComponent reports whether a kustomization that has been read is of the kind Component.
func (c *checkout) isComponent(path string) bool {
	f := c.files[path]
	return f != nil && slices.ContainsFunc(f.documents, func(d *yamltext.Document) bool { return refOf(d.Value).Kind == "Component" })
}
