// Package repo writes a plan's sizes into the sources that a cluster is deployed from.
//
// Every edit is made in memory and checked by rendering before any file is written.
// A workload changes whole, with its HPAs, or not at all.
package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/repo/yamltext"
)

// Options say where to write.
type Options struct {
	// Dir is a checkout, or the folder in one that is this cluster's. Nothing outside it is changed.
	Dir      string
	Releases []Release
}

// Result is what became of each workload.
type Result struct {
	// Files lists those that were written, relative to the folder.
	Files []string
	// Edited and Current count the workloads that were changed, and that had their sizes already.
	Edited, Current int
	ByHand          []ByHand
	Warnings        []string
}

// ByHand is a workload that was left as it is.
type ByHand struct {
	Plan *v1alpha1.WorkloadPlan
	Why  string
}

// origin is something that gives objects: plain files, an overlay or a Helm release.
type origin interface {
	// write makes the edits in memory, and says why it could not for some.
	write(context.Context, []*edit) map[*edit]error
}

// object is one as it would be applied.
type object struct {
	ref   cluster.Ref
	value any
	from  origin
	// where names it for people, and release is NAMESPACE/NAME for one that Helm gives.
	where, release string
}

// errAgain says that an edit may work the next time, in another way.
var errAgain = errors.New("try again")

// Write gives the workloads, which are some of the plan's, their planned sizes.
func Write(ctx context.Context, o Options, plan *v1alpha1.Plan, workloads []*v1alpha1.WorkloadPlan) (*Result, error) {
	c, err := openCheckout(o.Dir)
	if err != nil {
		return nil, err
	}
	objects, err := c.objects(ctx, o.Releases)
	if err != nil {
		return nil, err
	}
	result, f := &Result{}, newFinder(objects, plan)
	var edits []*edit
	for _, w := range workloads {
		own, err := f.edits(w)
		switch edits = append(edits, own...); {
		case err != nil:
			result.ByHand = append(result.ByHand, ByHand{w, err.Error()})
		case len(own) == 0:
			result.Current++
		}
	}
	edits = result.settle(ctx, c, edits)
	if i := slices.IndexFunc(edits, func(e *edit) bool { return e.ref.Namespace == "" }); i >= 0 {
		c.warn("Sources that name no namespace, such as %s, were matched by kind and name alone. Check that they are this cluster's.", edits[i].where)
	}
	for _, release := range o.Releases {
		if !slices.ContainsFunc(objects, func(o *object) bool { return o.release == release.Namespace+"/"+release.Name && f.planned[o.ref] }) {
			c.warn("Release %s/%s gives none of the plan's workloads. Are its name and namespace right?", release.Namespace, release.Name)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(result.ByHand, func(a, b ByHand) int { return cluster.CompareRefs(a.Plan.ObjectRef, b.Plan.ObjectRef) })
	result.Files, err = c.save()
	result.Edited, result.Warnings = len(workloads)-result.Current-len(result.ByHand), c.warnings
	return result, err
}

// settle makes the edits afresh, without the workloads that have failed, until all that are left hold. It returns those.
func (r *Result) settle(ctx context.Context, c *checkout, edits []*edit) []*edit {
	for failed := true; failed; {
		c.reset()
		var origins []origin
		byOrigin := map[origin][]*edit{}
		for _, e := range edits {
			if byOrigin[e.from] = append(byOrigin[e.from], e); len(byOrigin[e.from]) == 1 {
				origins = append(origins, e.from)
			}
		}
		failures := map[*edit]error{}
		for _, from := range origins {
			maps.Copy(failures, from.write(ctx, byOrigin[from]))
		}
		dropped := map[*v1alpha1.WorkloadPlan]bool{}
		for _, e := range edits {
			if err := failures[e]; err != nil && !errors.Is(err, errAgain) && !dropped[e.workload] {
				dropped[e.workload], r.ByHand = true, append(r.ByHand, ByHand{e.workload, fmt.Sprintf("%s: %v", e.where, err)})
			}
		}
		edits, failed = slices.DeleteFunc(edits, func(e *edit) bool { return dropped[e.workload] }), len(failures) > 0
	}
	return edits
}

// objectsIn returns a document's object, or those of a List, each with its path.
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

// refOf leaves the API version out, as a source's may be older than the cluster's.
func refOf(value any) cluster.Ref {
	text := func(keys ...string) string {
		s, _ := yamltext.Get(value, yamltext.Keys(keys...)).(string)
		return s
	}
	return cluster.Ref{Kind: text("kind"), Namespace: text("metadata", "namespace"), Name: text("metadata", "name")}
}

// parseObjects reads what a tool has rendered, by reference.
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

// expected returns objects as they should render after the edits.
func expected(before map[cluster.Ref]any, edits []*edit) map[cluster.Ref]any {
	after := maps.Clone(before)
	for _, e := range edits {
		after[e.ref] = yamltext.With(after[e.ref], e.path, e.value)
	}
	return after
}

func failAll(edits []*edit, err error) map[*edit]error {
	failures := map[*edit]error{}
	for _, e := range edits {
		failures[e] = err
	}
	return failures
}
