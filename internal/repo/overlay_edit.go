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

	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

// This file writes edits into an overlay, which is a kustomization that is deployed. An edit is a new value for one field of
// a rendered object, and a source is a piece of YAML that defines or patches that object.

// write implements origin. It makes the edits in memory, and returns the error of each that fails. The first time that an
// object fails, its edits fail with errRetry. The caller then starts again from the original files, and in that round the
// object gets a patch.
func (o *overlay) write(_ context.Context, edits []*edit) map[*edit]error {
	byObject := map[cluster.Ref][]*edit{}
	for _, e := range edits {
		byObject[e.ref] = append(byObject[e.ref], e)
	}
	refs := slices.SortedFunc(maps.Keys(byObject), cluster.CompareRefs)
	failed := map[cluster.Ref]error{}
	for _, ref := range refs {
		change := o.editInPlace
		if o.needsPatch[ref] {
			change = o.addPatch
		}
		if err := change(byObject[ref]); err != nil {
			failed[ref] = err
		}
	}
	if len(failed) == 0 {
		failed = o.verify(refs, edits)
	}
	failures := map[*edit]error{}
	for ref, err := range failed {
		if !o.needsPatch[ref] {
			o.needsPatch[ref] = true
			err = errRetry
		}
		maps.Copy(failures, failAll(byObject[ref], err))
	}
	return failures
}

// verify renders the overlay with its edits, and returns an error for each edited object that is to blame if the result is not as expected.
func (o *overlay) verify(edited []cluster.Ref, edits []*edit) map[cluster.Ref]error {
	after, err := o.render()
	if err != nil {
		return o.blameAll(edited, err)
	}
	failed := map[cluster.Ref]error{}
	var alsoChanged []cluster.Ref
	for ref, want := range expected(o.before, edits) {
		switch {
		case maps.Equal(yamltext.Leaves(want), yamltext.Leaves(after[ref])):
		case slices.Contains(edited, ref):
			failed[ref] = errors.New("patchesJson6902, replacements or a transformer decides its sizes, " +
				"after any patch that could be edited")
		default:
			alsoChanged = append(alsoChanged, ref)
		}
	}
	if len(failed) == 0 && len(alsoChanged) > 0 {
		return o.blameAll(edited, fmt.Errorf("the edits would also change %s", slices.MinFunc(alsoChanged, cluster.CompareRefs)))
	}
	return failed
}

// blameAll assigns an error whose cause could be any of the edited objects.
// It blames those that were edited in place, which can still be patched instead, or else all of them.
func (o *overlay) blameAll(edited []cluster.Ref, err error) map[cluster.Ref]error {
	suspects := slices.DeleteFunc(slices.Clone(edited), func(ref cluster.Ref) bool { return o.needsPatch[ref] })
	if len(suspects) == 0 {
		suspects = edited
	}
	failed := map[cluster.Ref]error{}
	for _, ref := range suspects {
		failed[ref] = err
	}
	return failed
}

// editInPlace makes one object's edits in its existing sources. It returns errRetry if no editable source decides a value.
func (o *overlay) editInPlace(edits []*edit) error {
	sources := o.sourcesOf(edits[0].ref)
	for _, e := range edits {
		chosen := o.decidingSource(sources, e)
		if chosen == nil {
			return errRetry
		}
		if err := chosen.set(e.path, e.value); err != nil {
			return err
		}
	}
	return nil
}

// decidingSource returns the last editable source that sets an edit's value, or else the last that has the edit's container.
// A source does not count if a later one, which may not be edited, overrides it. The result is nil if no source is left.
func (o *overlay) decidingSource(sources []source, e *edit) *source {
	var chosen *source
	for i, s := range sources {
		sets := s.get(e.path) != nil
		chosenSets := chosen != nil && chosen.get(e.path) != nil
		switch {
		case o.editable[s.file] && (sets || (s.get(e.holder) != nil && !chosenSets)):
			chosen = &sources[i]
		case sets:
			chosen = nil
		}
	}
	return chosen
}

var unsafeInFileName = regexp.MustCompile(`[^a-z0-9.-]+`)

// addPatch makes one object's edits in a new patch file, which it lists last in the kustomization's patches.
func (o *overlay) addPatch(edits []*edit) error {
	ref := edits[0].ref
	content, err := yaml.Marshal(o.patchFor(edits))
	if err != nil {
		return err
	}

	name := unsafeInFileName.ReplaceAllString(strings.ToLower("plimsoll-"+ref.Kind+"-"+ref.Name), "-")
	stem := filepath.Join(filepath.Dir(o.path), name)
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

// patchFor returns a strategic merge patch with one object's edits. The patch names the object
// as its first source does, because patches take effect before an overlay renames anything.
func (o *overlay) patchFor(edits []*edit) any {
	rendered := edits[0].object.value
	ref := edits[0].ref
	if sources := o.sourcesOf(ref); len(sources) > 0 {
		ref = sources[0].ref
	}
	ref.APIVersion, _ = yamltext.Get(rendered, yamltext.Path{"apiVersion"}).(string)
	var patch any = manifest.New(ref, manifest.Object{}, "spec")
	for _, e := range edits {
		// Kustomize moves the containers that a patch names to the front, so the patch names all of them, in order.
		// It replaces an HPA's metrics as a whole, so the patch repeats all of them.
		if at := firstListStep(e.path); at >= 0 && yamltext.Get(patch, e.path[:at]) == nil {
			items, _ := yamltext.Get(rendered, e.path[:at]).([]any)
			items = slices.Clone(items)
			if ref.Kind != "HorizontalPodAutoscaler" {
				for i, item := range items {
					items[i] = manifest.Object{"name": yamltext.Get(item, yamltext.Path{"name"})}
				}
			}
			patch = yamltext.With(patch, e.path[:at], items)
		}
		patch = yamltext.With(patch, e.path, e.value)
	}
	return patch
}
