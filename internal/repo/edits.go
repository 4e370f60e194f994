package repo

import (
	"errors"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

// edit is one value that an object must come to have.
type edit struct {
	*object
	workload *v1alpha1.WorkloadPlan
	path     yamltext.Path
	value    any
	// holder is the part of path that a source must have to take the edit: the container, or the HPA's target.
	holder yamltext.Path
}

// finder matches a plan's workloads to objects. A source often leaves its namespace to whatever applies it.
type finder struct {
	objects map[cluster.Ref][]*object
	// namesakes counts the plan's workloads by kind and name.
	namesakes map[cluster.Ref]int
	planned   map[cluster.Ref]bool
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

// find does not guess between two sources, by their sizes or otherwise: one may be another cluster's.
func (f *finder) find(ref cluster.Ref) (*object, error) {
	ref.APIVersion = ""
	found := f.objects[ref]
	if anywhere := (cluster.Ref{Kind: ref.Kind, Name: ref.Name}); len(found) == 0 {
		if found = f.objects[anywhere]; len(found) > 0 && f.namesakes[anywhere] > 1 {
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

// edits returns none for a workload that has its planned values.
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
			return nil, fmt.Errorf("%s: HPA %q does not have the target of %d%% that the plan was made against", hpa.where, t.Name, t.PreviousTargetPercent)
		case now != fmt.Sprint(t.TargetPercent):
			edits = append(edits, &edit{object: hpa, workload: w, path: path, value: int(t.TargetPercent), holder: path})
		}
	}
	return edits, nil
}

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
		// An absent request follows its limit, and an absent limit that does not change is a LimitRange's.
		follows := slices.ContainsFunc(settings, func(limit manifest.Setting) bool {
			return limit.Container == s.Container && limit.Resource == s.Resource && limit.Key == "limits" && limit.New == s.New && (limit.Key == s.Key) == (limit.Old == limit.New)
		})
		switch {
		case now == s.New || (written == nil && follows):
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

// targetPath leads to a target in any version of an HPA. It is nil if there is none.
func targetPath(hpa any, t v1alpha1.HPATarget) yamltext.Path {
	paths := []yamltext.Path{{"spec", "targetCPUUtilizationPercentage"}}
	metrics, _ := yamltext.Get(hpa, yamltext.Path{"spec", "metrics"}).([]any)
	for i := range metrics {
		source := yamltext.Path{"spec", "metrics", i, manifest.MetricSource(t)}
		if container, _ := yamltext.Get(hpa, source.To("container")).(string); container == t.Container && yamltext.Get(hpa, source.To("name")) == string(t.Resource) {
			paths = append(paths, source.To("target", "averageUtilization"), source.To("targetAverageUtilization"))
		}
	}
	if i := slices.IndexFunc(paths, func(path yamltext.Path) bool { return yamltext.Get(hpa, path) != nil }); i >= 0 {
		return paths[i]
	}
	return nil
}
