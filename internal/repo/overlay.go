package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

// overlay is a kustomization that is deployed. It edits the file that decides a value
// if no other overlay reads that file, and otherwise adds a patch of its own.
type overlay struct {
	*checkout
	path   string
	before map[cluster.Ref]any
	// sources lists, by kind, its resources and patches in the order in which they take effect. Own marks the files that it may change.
	sources map[string][]source
	own     map[*file]bool
	// patched marks the objects that editing in place has not worked for.
	patched map[cluster.Ref]bool
}

// drafts is the disk, with the edits that are in memory laid over it.
type drafts struct {
	filesys.FileSystem
	files map[string]*file
}

func (d drafts) ReadFile(path string) ([]byte, error) {
	if f := d.files[path]; f != nil {
		return []byte(f.text()), nil
	}
	return d.FileSystem.ReadFile(path)
}

func (d drafts) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if d.files[path] != nil {
		return filesys.ConfirmedDir(filepath.Dir(path)), filepath.Base(path), nil
	}
	return d.FileSystem.CleanedAbs(path)
}

// render runs no plugin and no Helm. Like Flux, it lets a kustomization read files above its folder.
func (o *overlay) render() (map[cluster.Ref]any, error) {
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone
	resources, err := krusty.MakeKustomizer(options).Run(drafts{filesys.MakeFsOnDisk(), o.files}, filepath.Dir(o.path))
	if err != nil {
		return nil, err
	}
	text, err := resources.AsYaml()
	return parseObjects(string(text)), err
}

func (o *overlay) findSources(paths []string, readers map[string]int) {
	o.sources, o.own = map[string][]source{}, map[*file]bool{}
	for _, path := range paths {
		f, err := o.open(path)
		if err != nil {
			continue // it has just been rendered, so it is no manifest
		}
		o.own[f] = readers[path] == 1 && o.holds(path)
		for _, s := range f.sources() {
			o.sources[s.ref.Kind] = append(o.sources[s.ref.Kind], s)
		}
	}
}

// sourcesOf goes by name, to which an overlay may have added a prefix and a suffix. Rendering shows whether that was right.
func (o *overlay) sourcesOf(ref cluster.Ref) []source {
	longest := 0
	found := slices.DeleteFunc(slices.Clone(o.sources[ref.Kind]), func(s source) bool { return !strings.Contains(ref.Name, s.ref.Name) })
	for _, s := range found {
		longest = max(longest, len(s.ref.Name))
	}
	found = slices.DeleteFunc(found, func(s source) bool { return len(s.ref.Name) < longest })
	if elsewhere := func(s source) bool { return s.ref.Namespace != ref.Namespace && s.ref.Namespace != "" }; slices.ContainsFunc(found, func(s source) bool { return s.ref.Namespace == ref.Namespace && ref.Namespace != "" }) {
		return slices.DeleteFunc(found, elsewhere)
	}
	return found
}

func (o *overlay) write(_ context.Context, edits []*edit) map[*edit]error {
	byObject := map[cluster.Ref][]*edit{}
	for _, e := range edits {
		byObject[e.ref] = append(byObject[e.ref], e)
	}
	failures := map[*edit]error{}
	fail := func(ref cluster.Ref, err error) {
		if !o.patched[ref] {
			o.patched[ref], err = true, errAgain
		}
		maps.Copy(failures, failAll(byObject[ref], err))
	}
	refs := slices.SortedFunc(maps.Keys(byObject), cluster.CompareRefs)
	for _, ref := range refs {
		change := o.editInPlace
		if o.patched[ref] {
			change = o.addPatch
		}
		if err := change(byObject[ref]); err != nil {
			fail(ref, err)
		}
	}
	if len(failures) > 0 {
		return failures
	}

	after, err := o.render()
	var strays []cluster.Ref
	for ref, want := range expected(o.before, edits) {
		switch {
		case err != nil || maps.Equal(yamltext.Leaves(want), yamltext.Leaves(after[ref])):
		case byObject[ref] != nil:
			fail(ref, errors.New("patchesJson6902, replacements or a transformer decides its sizes, after any patch that could be edited"))
		default:
			strays = append(strays, ref)
		}
	}
	if len(strays) > 0 && len(failures) == 0 {
		err = fmt.Errorf("the edits would also change %s", slices.MinFunc(strays, cluster.CompareRefs))
	}
	if err != nil { // which edit is the cause is not known
		if inPlace := slices.DeleteFunc(slices.Clone(refs), func(ref cluster.Ref) bool { return o.patched[ref] }); len(inPlace) > 0 {
			refs = inPlace
		}
		for _, ref := range refs {
			fail(ref, err)
		}
	}
	return failures
}

// editInPlace changes the last source that sets each value, or else the last that has its container, unless something shared comes after.
func (o *overlay) editInPlace(edits []*edit) error {
	sources := o.sourcesOf(edits[0].ref)
	for _, e := range edits {
		var chosen *source
		for i, s := range sources {
			sets := s.get(e.path) != nil
			if o.own[s.file] && (sets || (s.get(e.holder) != nil && (chosen == nil || chosen.get(e.path) == nil))) {
				chosen = &sources[i]
			} else if sets {
				chosen = nil
			}
		}
		if chosen == nil {
			return errAgain
		}
		if err := chosen.set(e.path, e.value); err != nil {
			return err
		}
	}
	return nil
}

var unsafeInFileName = regexp.MustCompile(`[^a-z0-9.-]+`)

// addPatch names the object as its first source does, since patches take effect before an overlay renames anything.
func (o *overlay) addPatch(edits []*edit) error {
	rendered, ref := edits[0].object.value, edits[0].ref
	if sources := o.sourcesOf(ref); len(sources) > 0 {
		ref = sources[0].ref
	}
	ref.APIVersion, _ = yamltext.Get(rendered, yamltext.Path{"apiVersion"}).(string)
	var patch any = manifest.New(ref, manifest.Object{}, "spec")
	for _, e := range edits {
		// Kustomize moves the containers that a patch names to the front, and replaces an HPA's metrics whole.
		if at := slices.IndexFunc(e.path, func(step any) bool { _, isKey := step.(string); return !isKey }); at >= 0 && yamltext.Get(patch, e.path[:at]) == nil {
			items, _ := yamltext.Get(rendered, e.path[:at]).([]any)
			if items = slices.Clone(items); ref.Kind != "HorizontalPodAutoscaler" {
				for i, item := range items {
					items[i] = manifest.Object{"name": yamltext.Get(item, yamltext.Path{"name"})}
				}
			}
			patch = yamltext.With(patch, e.path[:at], items)
		}
		patch = yamltext.With(patch, e.path, e.value)
	}
	content, err := yaml.Marshal(patch)
	if err != nil {
		return err
	}

	stem := filepath.Join(filepath.Dir(o.path), unsafeInFileName.ReplaceAllString(strings.ToLower("plimsoll-"+ref.Kind+"-"+edits[0].ref.Name), "-"))
	path := stem + ".yaml"
	for n := 2; o.files[path] != nil || exists(path); n++ {
		path = fmt.Sprintf("%s-%d.yaml", stem, n)
	}
	o.files[path] = &file{path: path, documents: yamltext.Split(string(content))}
	documents := o.files[o.path].documents
	kustomization := documents[max(0, slices.IndexFunc(documents, func(d *yamltext.Document) bool { return d.Value != nil }))]
	patches, _ := yamltext.Get(kustomization.Value, yamltext.Path{"patches"}).([]any)
	return kustomization.Set(yamltext.Path{"patches", len(patches), "path"}, filepath.Base(path))
}
