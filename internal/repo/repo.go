// Package repo writes a plan's sizes, which are requests and limits, into the sources that a cluster is deployed from: plain
// manifests, Kustomize overlays and Helm values.
//
// Every edit is made in memory and checked by rendering before any file is written.
// A workload is changed completely, together with its HPAs, or not at all.
package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Options say where to write.
type Options struct {
	// Dir is a checkout, or the folder within one that holds this cluster's sources. Nothing outside it is changed.
	Dir string
	// Releases are the Helm releases whose values may be edited.
	Releases []Release
}

// Result is what became of each workload.
type Result struct {
	// Files lists the files that were written, relative to the folder.
	Files []string
	// Edited and Current count the workloads that were changed, and those that already had their planned sizes.
	Edited, Current int
	ByHand          []ByHand
	Warnings        []string
}

// ByHand is a workload whose sources could not be edited, and the reason.
type ByHand struct {
	Plan *v1alpha1.WorkloadPlan
	Why  string
}

// errRetry says that an edit has failed, and that its origin will try another method in the next round of applyEdits. An
// edit is a new value for one field of an object, and its origin is the manifest, overlay or release that gives the object.
var errRetry = errors.New("try again")

// Write gives some of a plan's workloads their planned sizes. A workload that cannot be edited is listed in the result, and is no error.
func Write(ctx context.Context, o Options, plan *v1alpha1.Plan, workloads []*v1alpha1.WorkloadPlan) (*Result, error) {
	c, err := openCheckout(o.Dir)
	if err != nil {
		return nil, err
	}
	objects, err := c.objects(ctx, o.Releases)
	if err != nil {
		return nil, err
	}
	result := &Result{}
	f := newFinder(objects, plan)
	var edits []*edit
	for _, w := range workloads {
		needed, err := f.edits(w)
		edits = append(edits, needed...)
		switch {
		case err != nil:
			result.ByHand = append(result.ByHand, ByHand{w, err.Error()})
		case len(needed) == 0:
			result.Current++
		}
	}
	edits = result.applyEdits(ctx, c, edits)
	c.warnOfLooseMatch(edits)
	c.warnOfUnusedReleases(o.Releases, objects, f.planned)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(result.ByHand, func(a, b ByHand) int { return cluster.CompareRefs(a.Plan.ObjectRef, b.Plan.ObjectRef) })
	result.Files, err = c.save()
	result.Edited = len(workloads) - result.Current - len(result.ByHand)
	result.Warnings = c.warnings
	return result, err
}

// applyEdits makes the edits in memory, in rounds. Each round starts from the original files, and leaves
// out the workloads that have failed, which it adds to ByHand. It returns the edits of the first round with no failure.
func (r *Result) applyEdits(ctx context.Context, c *checkout, edits []*edit) []*edit {
	for {
		c.reset()
		failures := writeByOrigin(ctx, edits)
		if len(failures) == 0 {
			return edits
		}
		dropped := map[*v1alpha1.WorkloadPlan]bool{}
		for _, e := range edits {
			if err := failures[e]; err != nil && !errors.Is(err, errRetry) && !dropped[e.workload] {
				dropped[e.workload] = true
				r.ByHand = append(r.ByHand, ByHand{e.workload, fmt.Sprintf("%s: %v", e.where, err)})
			}
		}
		edits = slices.DeleteFunc(edits, func(e *edit) bool { return dropped[e.workload] })
	}
}

// writeByOrigin hands each origin all of its edits at once, and returns the error of each edit that fails.
func writeByOrigin(ctx context.Context, edits []*edit) map[*edit]error {
	var origins []origin // in the order of their first edits
	byOrigin := map[origin][]*edit{}
	for _, e := range edits {
		if byOrigin[e.from] == nil {
			origins = append(origins, e.from)
		}
		byOrigin[e.from] = append(byOrigin[e.from], e)
	}
	failures := map[*edit]error{}
	for _, from := range origins {
		maps.Copy(failures, from.write(ctx, byOrigin[from]))
	}
	return failures
}

// warnOfLooseMatch warns once if any edited source was matched without a namespace.
func (c *checkout) warnOfLooseMatch(edits []*edit) {
	if i := slices.IndexFunc(edits, func(e *edit) bool { return e.ref.Namespace == "" }); i >= 0 {
		c.warn("Sources that name no namespace, such as %s, were matched by kind and name alone. Check that they are this cluster's.",
			edits[i].where)
	}
}

// warnOfUnusedReleases warns of each release that renders none of the planned workloads, which suggests a mistyped --helm.
func (c *checkout) warnOfUnusedReleases(releases []Release, objects []*object, planned map[cluster.Ref]bool) {
	for _, release := range releases {
		if !slices.ContainsFunc(objects, func(o *object) bool { return o.release == release.id() && planned[o.ref] }) {
			c.warn("Release %s gives none of the plan's workloads. Are its name and namespace right?", release.id())
		}
	}
}
