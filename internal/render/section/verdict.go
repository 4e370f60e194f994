package section

import (
	"fmt"
	"math"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// PlanVerdict gives the verdict of a plan's own rehearsal, which simulates the planned cluster under the recorded usage. It
// also lists the repairs: corrections that were made to the plan because an earlier rehearsal showed a new incident, such as
// an OOM kill. It writes nothing for a plan that was not rehearsed.
func PlanVerdict(out *render.Builder, plan *v1alpha1.Plan) {
	r := plan.Rehearsal
	if r == nil {
		return
	}
	out.StyledHeading(verdictStyle(r.Verdict), "Rehearsal: %s; %s.", strings.ToLower(wording.Verdict(r.Verdict)), r.Reason)
	if r.Today != nil && r.Planned != nil {
		out.Note("A rehearsal replays %s of recorded use on today's cluster and on the planned one. Both rows are simulated:", wording.Span(r.Replayed))
		today, planned := *r.Today, *r.Planned
		if bill := plan.Bill; bill != nil {
			today.Nodes, planned.Nodes = int(math.Round(bill.Today.MeanNodes)), int(math.Round(bill.Planned.MeanNodes))
		}
		totalsTable(out, &today, &planned)
	}
	firstVictim(out, r.FirstVictim)
	out.Section("What the rehearsal changed in the plan", describeRepairs(r.Repairs))
}

// describeRepairs returns a sentence for each repair. Consecutive nodes that were kept for the same incident share one.
func describeRepairs(repairs []v1alpha1.Repair) (sentences []string) {
	for len(repairs) > 0 {
		first := repairs[0]
		alike := 1
		for alike < len(repairs) && first.Action == v1alpha1.RepairKeepNode && repairs[alike].Incident == first.Incident {
			alike++
		}
		sentences = append(sentences, describeRepair(first, alike-1))
		repairs = repairs[alike:]
	}
	return sentences
}

// describeRepair says what a repair did and which incident it prevents. Others counts the further nodes that were kept for that incident.
func describeRepair(r v1alpha1.Repair, others int) string {
	var what string
	switch r.Action {
	case v1alpha1.RepairCoverPeak:
		what = fmt.Sprintf("%s requests its peak use", r.Object)
	case v1alpha1.RepairWithdraw:
		what = fmt.Sprintf("%s keeps today's sizes", r.Object)
	case v1alpha1.RepairKeepNode:
		what = fmt.Sprintf("%s stays", r.Object)
		if others > 0 {
			what = fmt.Sprintf("%s and %s more stay", r.Object, wording.Number(others))
		}
	default:
		what = "Every change was withdrawn"
	}
	return fmt.Sprintf("%s. Without that, %s.", what, r.Incident)
}

// totalsTable compares the harm to pods today with that under the plan, in one row each.
func totalsTable(out *render.Builder, today, planned *v1alpha1.Totals) {
	row := func(label string, t *v1alpha1.Totals) []string {
		return []string{
			label, wording.Number(t.Nodes), wording.Number(t.Incidents),
			wording.PodTime(t.ThrottledSeconds), wording.PodTime(t.StarvedSeconds), wording.PodTime(t.PendingSeconds),
		}
	}
	out.Table("|>NODES|>INCIDENTS|>THROTTLED|>SHORT OF CPU|>PENDING", [][]string{row("Today", today), row("Planned", planned)})
	out.Note("An incident is harm, such as an OOM kill, an eviction, or a pod that is Pending for 10 minutes or more. \"Safe\" means that the plan " +
		"adds none. A pod is throttled by its own CPU limit, and short of CPU when its node has none left.")
}

func verdictStyle(v v1alpha1.Verdict) render.Style {
	switch v {
	case v1alpha1.VerdictSafe:
		return render.Good
	case v1alpha1.VerdictUnsafe:
		return render.Bad
	case v1alpha1.VerdictNotEnoughData:
		return render.Strong
	default:
		return render.Plain
	}
}

// firstVictim describes the first new incident of a rehearsal. The event is nil if there was none.
func firstVictim(out *render.Builder, e *v1alpha1.Event) {
	if e != nil {
		out.Note("The first new incident: %s", wording.Victim(e))
	}
}
