package runbook_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/plan"
	fx "plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/runbook"
)

func TestAnUnsafePlansFolderHasStepsOnlyOnRequest(t *testing.T) {
	b := fx.New()
	b.AddNodes(6, "8/32Gi")
	b.Deploy("web", fx.Spec("4/8Gi", "-/-"), "n1", "n4").Use(fx.Flat(0.2, 500))
	c, u, p := b.Build(t)
	made, err := plan.Make(c, u, p, plan.Options{Rehearse: true})
	if err != nil {
		t.Fatal(err)
	}
	made.Document.Rehearsal.Verdict = v1alpha1.VerdictUnsafe
	for _, allowed := range []bool{false, true} {
		folder, err := runbook.Files(made.Document, allowed)
		if err != nil {
			t.Fatal(err)
		}
		names := slices.Sorted(maps.Keys(folder))
		hasSteps := slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "steps/") })
		if hasSteps != allowed || !strings.Contains(string(folder[render.RunbookFile]), "--allow-unsafe") {
			t.Errorf("allowed is %t, and the folder has %v with the runbook:\n%s", allowed, names, folder[render.RunbookFile])
		}
	}
}
