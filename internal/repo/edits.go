package repo

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

// This file works out which values in a Git checkout must change to give workloads a plan's requests, limits and HPA
// targets. An object is a Kubernetes object as Kustomize or Helm renders it, and a source is the YAML that it comes from.

// edit is one value that a rendered object must be given.
type edit struct {
	*object
	// workload is the one that the edit is for. The object is that workload or one of its HPAs.
	workload *v1alpha1.WorkloadPlan
	path     yamltext.Path
	value    any
	// holder is a prefix of path, which leads to the container or to the HPA's target. A source can take the edit only if it
	// already has a value there.
	holder yamltext.Path
}

// finder matches a plan's workloads to the objects in a checkout. Its keys have no API version.
type finder struct {
	// objects has an empty namespace in the key of an object whose source leaves the namespace to whatever applies it.
	objects map[cluster.Ref][]*object
	// namesakes counts the plan's workloads by kind and name, across namespaces.
	namesakes map[cluster.Ref]int
	// planned has the kind, namespace and name of each of the plan's workloads.
	planned map[cluster.Ref]bool
}

func newFinder(objects []*object, plan *v1alpha1.Plan) *finder {
	f := &finder{objects: map[cluster.Ref][]*object{}, namesakes: map[cluster.Ref]int{}, planned: map[cluster.Ref]bool{}}
	for _, o := range objects {
		f.objects[o.ref] = append(f.objects[o.ref], o)
	}
	for _, w := range plan.Workloads {
		f.namesakes[cluster.Ref{Kind: w.Kind, Name: w.Name}]++
		f.planned[cluster.Ref{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}] = true
	}
	return f
}

// find returns the only object that matches a reference. An object with no namespace matches if no other planned
// workload has its kind and name.
// Two matches are an error, and are not told apart by their sizes, because one of them may belong to another cluster.
func (f *finder) find(ref cluster.Ref) (*object, error) {
	ref.APIVersion = ""
	found := f.objects[ref]
	if unqualified := (cluster.Ref{Kind: ref.Kind, Name: ref.Name}); len(found) == 0 {
		found = f.objects[unqualified]
		if len(found) > 0 && f.namesakes[unqualified] > 1 {
			return nil, fmt.Errorf("%s names no namespace, and several have a %s of this name", found[0].where, ref.Kind)
		}
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("nothing here gives %s; if Helm does, map its release with --helm", ref)
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("both %s and %s give %s; name this cluster's folder with --repo", found[0].where, found[1].where, ref)
	}
}

// edits returns the edits that a workload and its HPAs need. There are none if the sources already have the planned values.
func (f *finder) edits(w *v1alpha1.WorkloadPlan) ([]*edit, error) {
	if _, _, err := cluster.PlannedSizes(w); err != nil {
		return nil, err
	}
	o, err := f.find(w.ObjectRef)
	if err != nil {
		return nil, err
	}
	edits, err := sizeEdits(o, w)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.where, err)
	}
	for _, t := range w.HPAs {
		if t.TargetPercent == t.PreviousTargetPercent {
			continue
		}
		hpa, err := f.find(manifest.HPA(w.ObjectRef, t))
		if err != nil {
			return nil, fmt.Errorf("its HPA has to change with it, and %w", err)
		}
		path := targetPath(hpa.value, t)
		switch now := fmt.Sprint(yamltext.Get(hpa.value, path)); {
		case path == nil || (now != fmt.Sprint(t.TargetPercent) && now != fmt.Sprint(t.PreviousTargetPercent)):
			return nil, fmt.Errorf("%s: HPA %q does not have the target of %d%% that the plan was made against", hpa.where, t.Name,
				t.PreviousTargetPercent)
		case now != fmt.Sprint(t.TargetPercent):
			edits = append(edits, &edit{object: hpa, workload: w, path: path, value: int(t.TargetPercent), holder: path})
		}
	}
	return edits, nil
}

// podSpecPath returns where an object of a kind has its pod spec. An unknown kind is assumed to have it where a Deployment does.
func podSpecPath(kind string) yamltext.Path {
	switch path := manifest.TemplatePath(kind); {
	case path != nil:
		return yamltext.Keys(path...).To("spec")
	case kind == "Pod":
		return yamltext.Path{"spec"}
	default:
		return yamltext.Path{"spec", "template", "spec"}
	}
}

// sizeEdits returns the edits of a workload's requests and limits. It fails if the source has neither the old nor the new value of one.
func sizeEdits(o *object, w *v1alpha1.WorkloadPlan) (edits []*edit, err error) {
	settings := manifest.Settings(w)
	for _, s := range settings {
		container := podSpecPath(w.Kind).To(s.List, yamltext.Named(s.Container))
		path := container.To(yamltext.Keys(s.Path()...)...)
		if yamltext.Get(o.value, container) == nil {
			return nil, fmt.Errorf("it has no container %q", s.Container)
		}
		written := yamltext.Get(o.value, path)
		var now int64
		if q, err := cluster.ParseQuantity(fmt.Sprint(written)); err == nil {
			now = s.Resource.Amount(q)
		} else if written != nil {
			return nil, fmt.Errorf("%s is %q, which is not an amount", path, fmt.Sprint(written))
		}
		switch {
		case now == s.New || (written == nil && isImplied(s, settings)):
		case now != s.Old && written != nil:
			return nil, fmt.Errorf("the plan is stale, as %s is %v and it was made against %v", path, written, s.Value(s.Old))
		case s.New == 0:
			return nil, errors.New("the plan removes a value, and only setting one is done for you")
		default:
			edits = append(edits, &edit{object: o, workload: w, path: path, value: s.Value(s.New), holder: container})
		}
	}
	return edits, nil
}

// isImplied reports whether a setting gets its planned value without being written. An absent request defaults to its limit,
// which suffices if that limit changes to the same value. An absent limit that the plan does not change comes from a
// LimitRange. A setting is one request or limit of one container.
func isImplied(s manifest.Setting, settings []manifest.Setting) bool {
	if s.Key == "limits" {
		return s.Old == s.New
	}
	return slices.ContainsFunc(settings, func(limit manifest.Setting) bool {
		isItsLimit := limit.Container == s.Container && limit.Resource == s.Resource && limit.Key == "limits"
		return isItsLimit && limit.New == s.New && limit.Old != limit.New
	})
}

// targetPath returns the path of a utilization target in an HPA of any API version, or nil if the HPA has no such target.
func targetPath(hpa any, t v1alpha1.HPATarget) yamltext.Path {
	paths := []yamltext.Path{{"spec", "targetCPUUtilizationPercentage"}}
	metrics, _ := yamltext.Get(hpa, yamltext.Path{"spec", "metrics"}).([]any)
	for i := range metrics {
		source := yamltext.Path{"spec", "metrics", i, manifest.MetricSource(t)}
		container, _ := yamltext.Get(hpa, source.To("container")).(string)
		if container == t.Container && yamltext.Get(hpa, source.To("name")) == string(t.Resource) {
			paths = append(paths, source.To("target", "averageUtilization"), source.To("targetAverageUtilization"))
		}
	}
	if i := slices.IndexFunc(paths, func(path yamltext.Path) bool { return yamltext.Get(hpa, path) != nil }); i >= 0 {
		return paths[i]
	}
	return nil
}

// firstListStep returns the position in a path of the first step into a list, or -1 if the path has only keys.
func firstListStep(path yamltext.Path) int {
	return slices.IndexFunc(path, func(step any) bool {
		_, isKey := step.(string)
		return !isKey
	})
}

// expected returns the objects as they should render after the edits.
func expected(before map[cluster.Ref]any, edits []*edit) map[cluster.Ref]any {
	after := maps.Clone(before)
	for _, e := range edits {
		after[e.ref] = yamltext.With(after[e.ref], e.path, e.value)
	}
	return after
}

// failAll gives every edit the same error.
func failAll(edits []*edit, err error) map[*edit]error {
	failures := map[*edit]error{}
	for _, e := range edits {
		failures[e] = err
	}
	return failures
}
