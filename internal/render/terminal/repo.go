package terminal

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/section"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// RepoEdits is what apply --repo did when it wrote a plan's requests and limits ("sizes") into a Git checkout.
type RepoEdits struct {
	// Files lists the files that were written.
	Files []string
	// Edited and Current count the workloads that were changed, and those that already had their planned sizes.
	Edited, Current int
	ByHand          []ManualEdit
	// Selected lists every workload that was asked for. The output includes those of their sizes that have to be set in an
	// object other than the workload.
	Selected []*v1alpha1.WorkloadPlan
	Warnings []string
}

// ManualEdit is a workload whose sources could not be edited, and the reason.
type ManualEdit struct {
	Plan *v1alpha1.WorkloadPlan
	Why  string
}

// Repo writes which files were edited, and which values are left to set by hand.
func Repo(w io.Writer, r RepoEdits) error {
	out := render.NewBuilder(render.Options{Format: render.Table, All: true})
	out.Heading("Workloads edited: %d. Already as planned: %d. Left to set by hand: %d.", r.Edited, r.Current, len(r.ByHand))
	out.Section("Files written", r.Files)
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
	for _, w := range r.Selected {
		elsewhere = append(elsewhere, wording.Suggestions(w)...)
	}
	out.Section("To set by hand", byHand)
	out.Section("To set elsewhere", elsewhere)
	section.Warnings(out, r.Warnings)
	_, err := io.WriteString(w, out.String())
	return err
}
