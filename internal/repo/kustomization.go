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

func kustomizationNames() []string { return konfig.RecognizedKustomizationFileNames() }

// tree is all that a kustomization reads.
type tree struct {
	// files is in the order in which they take effect, and ends with the kustomization's own.
	files []string
	// problem says why it cannot be rendered from the checkout alone.
	problem error
}

// read follows a kustomization by itself, since Kustomize would fetch what is remote, and so that one that does not render still counts as sharing its bases.
func (c *checkout) read(path string, t *tree, above ...string) {
	f, err := c.open(path)
	if err == nil && slices.Contains(above, path) {
		err = fmt.Errorf("%s includes itself", c.name(path))
	}
	if err != nil {
		t.problem = err
		return
	}
	var others []string
	for _, d := range f.documents {
		if yamltext.Get(d.Value, yamltext.Path{"helmCharts"}) != nil {
			t.problem = fmt.Errorf("%s has helmCharts; map that release with --helm instead", c.name(path))
		}
		for _, key := range []string{"bases", "resources", "components"} {
			entries, _ := yamltext.Get(d.Value, yamltext.Path{key}).([]any)
			for _, entry := range entries {
				c.follow(path, fmt.Sprint(entry), t, above)
			}
		}
		for _, key := range []string{
			"crds", "openapi", "configurations", "configMapGenerator", "secretGenerator", "generators", "patchesStrategicMerge", "patches", "patchesJson6902", "replacements", "transformers", "validators",
		} {
			yamltext.Walk(yamltext.Get(d.Value, yamltext.Path{key}), func(at yamltext.Path, value any) {
				if entry, isText := value.(string); isText && (len(at) == 1 || at[len(at)-1] == "path" || slices.Contains(at, "files") || slices.Contains(at, "envs")) && !strings.Contains(entry, "\n") {
					others = append(others, entry[strings.IndexByte(entry, '=')+1:])
				}
			})
		}
	}
	for _, entry := range others {
		c.follow(path, entry, t, above)
	}
	t.files = append(t.files, path)
}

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
				c.read(filepath.Join(path, name), t, append(above, from)...)
			}
		}
	}
}

// overlays renders the kustomizations in the folder that no other includes. It also returns every file that any kustomization reads.
func (c *checkout) overlays(kustomizations []string) (objects []*object, used map[string]bool) {
	trees, included := map[string]*tree{}, map[string]string{}
	for _, path := range kustomizations {
		trees[path] = &tree{}
		c.read(path, trees[path])
		for _, file := range trees[path].files {
			if file != path {
				included[file] = path
			}
		}
	}
	used, readers := map[string]bool{}, map[string]int{}
	var tops []string
	for _, path := range kustomizations {
		// A component that nothing includes, such as one that plan --out wrote, is not deployed.
		isTop := included[path] == "" && (c.files[path] == nil || !slices.ContainsFunc(c.files[path].documents, func(d *yamltext.Document) bool { return refOf(d.Value).Kind == "Component" }))
		for _, file := range slices.Compact(slices.Sorted(slices.Values(trees[path].files))) {
			if used[file] = true; isTop {
				readers[file]++
			}
		}
		if isTop && c.holds(path) {
			tops = append(tops, path)
		} else if filepath.Dir(path) == c.dir && included[path] != "" {
			// The user has named it, so it is this cluster's, unless several overlays build on it.
			tops = append(tops, path)
		}
	}
	for _, path := range tops {
		o := &overlay{checkout: c, path: path, patched: map[cluster.Ref]bool{}}
		err := trees[path].problem
		if err == nil && readers[path] > 1 {
			err = fmt.Errorf("it is a base that %d overlays share; name one of them", readers[path])
		}
		if err == nil {
			o.before, err = o.render()
		}
		if err != nil {
			c.warn("%s is passed over: %v", c.name(path), err)
			continue
		}
		o.findSources(trees[path].files, readers)
		for _, ref := range slices.SortedFunc(maps.Keys(o.before), cluster.CompareRefs) {
			objects = append(objects, &object{ref: ref, value: o.before[ref], from: o, where: c.name(path)})
		}
	}
	return objects, used
}
