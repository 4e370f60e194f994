package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/repo"
)

// Repo writes what became of a checkout, and what is left to set by hand. That includes the suggestions of some workloads.
func Repo(w io.Writer, r *repo.Result, suggested []*v1alpha1.WorkloadPlan) error {
	p := &page{Options: Options{Format: Table, All: true}}
	p.heading("Workloads edited: %d. Already as planned: %d. Left to set by hand: %d.", r.Edited, r.Current, len(r.ByHand))
	p.section("Files written", r.Files)
	var byHand, elsewhere []string
	for _, left := range r.ByHand {
		var values []string
		for _, s := range manifest.Settings(left.Plan) {
			values = append(values, fmt.Sprintf("%s %s.%s=%v", s.Container, s.Key, s.Resource.Name(), cmp.Or(s.Value(s.New), "none")))
		}
		for _, t := range left.Plan.HPAs {
			if t.TargetPercent != t.PreviousTargetPercent {
				values = append(values, fmt.Sprintf("HPA %s %s=%d%%", t.Name, t.Resource, t.TargetPercent))
			}
		}
		byHand = append(byHand, fmt.Sprintf("%s: %s. Set %s.", left.Plan.ObjectRef, left.Why, strings.Join(values, ", ")))
	}
	for _, w := range suggested {
		elsewhere = append(elsewhere, suggestions(w)...)
	}
	p.section("To set by hand", byHand)
	p.section("To set elsewhere", elsewhere)
	p.warnings(r.Warnings)
	_, err := io.WriteString(w, p.String())
	return err
}
