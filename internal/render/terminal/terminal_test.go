package terminal

import (
	"slices"
	"strings"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
)

func TestAnUnsafePlanOffersNoSteps(t *testing.T) {
	for verdict, wantSteps := range map[v1alpha1.Verdict]bool{v1alpha1.VerdictSafe: true, v1alpha1.VerdictUnsafe: false} {
		plan := &v1alpha1.Plan{Workloads: []v1alpha1.WorkloadPlan{{Changed: true}}, Rehearsal: &v1alpha1.PlanRehearsal{}}
		plan.Rehearsal.Verdict = verdict
		var out strings.Builder
		if err := Plan(&out, plan, render.Options{Format: render.Table}); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(out.String(), "Resize 1 workload") != wantSteps || strings.Contains(out.String(), "Do not carry") == wantSteps {
			t.Errorf("a plan that is %s gives:\n%s", verdict, &out)
		}
	}
}

func TestFindingsAreCutShortForEachRule(t *testing.T) {
	findings := append(slices.Repeat([]v1alpha1.Finding{{Rule: "common"}}, 5), v1alpha1.Finding{Rule: "rare"})
	for all, wantLines := range map[bool]int{false: 3, true: 5} {
		out := render.NewBuilder(render.Options{Format: render.Table, All: all})
		listFindings(out, findings)
		text := out.String()
		if strings.Count(text, "common:") != wantLines || strings.Contains(text, "3 more") == all || !strings.Contains(text, "rare:") {
			t.Errorf("all is %t, and the findings are:\n%s", all, text)
		}
	}
}

func TestTheTimelineStartsAtTheFirstNewIncident(t *testing.T) {
	at := func(hours time.Duration, cause string, isNew bool) v1alpha1.Event {
		return v1alpha1.Event{Kind: "OOMKilled", After: v1alpha1.Duration(hours * time.Hour), Cause: cause, New: isNew}
	}
	out := render.NewBuilder(render.Options{Format: render.Table})
	timeline(out, "Timeline", &v1alpha1.Outcome{Timeline: []v1alpha1.Event{
		at(1, "too early", false), at(10, "first", true), at(11, "soon after", false), at(30, "too late", false),
		at(40, "late but new", true),
	}})
	for cause, want := range map[string]bool{"too early": false, "first": true, "soon after": true, "too late": false,
		"late but new": true} {
		if strings.Contains(out.String(), cause) != want {
			t.Errorf("%q should be shown: %t. The timeline is:\n%s", cause, want, out)
		}
	}
}
