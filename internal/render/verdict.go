package render

import (
	"fmt"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Unsafety says in one line why a plan is unsafe.
func Unsafety(plan *v1alpha1.Plan) string {
	r := plan.Rehearsal
	if r.FirstVictim == nil {
		return Printable(r.Reason)
	}
	return Printable(fmt.Sprintf("%s; the first is %s of %s", r.Reason, r.FirstVictim.Kind, subject(r.FirstVictim)))
}

// planVerdict gives the verdict on a plan, and what was taken out of the plan to reach it.
func (p *page) planVerdict(plan *v1alpha1.Plan) {
	r := plan.Rehearsal
	if r == nil {
		return
	}
	p.headingIn(verdictStyle(r.Verdict), "Rehearsal: %s; %s.", strings.ToLower(verdictWord(r.Verdict)), r.Reason)
	if r.Today != nil && r.Planned != nil {
		p.note("This plan was played on %s of history:", span(r.Replayed))
		p.totalsTable(r.Today, r.Planned)
	}
	p.victim(r.FirstVictim)
	var repairs []string
	for rest := r.Repairs; len(rest) > 0; {
		repair, alike := rest[0], 1
		for alike < len(rest) && repair.Action == v1alpha1.RepairKeepNode && rest[alike].Incident == repair.Incident {
			alike++
		}
		repairs = append(repairs, describeRepair(repair, alike-1))
		rest = rest[alike:]
	}
	p.section("What the rehearsal changed in the plan", repairs)
}

// describeRepair words a repair, and counts the other nodes that were kept for the same incident.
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
			what = fmt.Sprintf("%s and %s more stay", r.Object, number(others))
		}
	default:
		what = "Every change was withdrawn"
	}
	return fmt.Sprintf("%s. Without that, %s.", what, r.Incident)
}

func (p *page) totalsTable(today, planned *v1alpha1.Totals) {
	row := func(label string, t *v1alpha1.Totals) []string {
		return []string{
			label, number(t.Nodes), number(t.OOMKills + t.KernelKills), number(t.Evictions + t.Preemptions),
			podTime(t.ThrottledSeconds), podTime(t.StarvedSeconds), podTime(t.PendingSeconds),
		}
	}
	p.table("|>NODES|>KILLED|>EVICTED|>THROTTLED|>SQUEEZED|>PENDING", [][]string{row("Today", today), row("Planned", planned)})
}

func (p *page) forecast(h *v1alpha1.HeldOut) { p.note("%s", describeForecast(h)) }

// describeForecast avoids the words of a verdict, because a forecast is about another plan.
func describeForecast(h *v1alpha1.HeldOut) string {
	const label = "Forecast, which is not part of the verdict: "
	if h.Planned == nil {
		return label + "there is none, because " + h.Reason + "."
	}
	outcome := "no new incident"
	if h.Verdict != v1alpha1.VerdictSafe {
		outcome = h.Reason
	}
	text := fmt.Sprintf("%sanother plan, made from only the first %s and played on the last %s, had %s.", label, span(h.Fitted), span(h.Replayed), outcome)
	if first := h.FirstVictim; first != nil {
		text += fmt.Sprintf(" The first was %s, of %s.", first.Kind, subject(first))
	}
	return text
}

// describeLimits says how far memory limits are overcommitted, and whom a leak would harm.
func (p *page) describeLimits(plan *v1alpha1.Plan) (sentences []string) {
	if after := plan.After.LimitOvercommit.Memory; after != nil && *after > 1 {
		sentences = append(sentences, fmt.Sprintf("Memory limits add up to %s of allocatable, against %s today.", percent(after), percent(plan.Before.LimitOvercommit.Memory)))
	}
	if plan.Leaks == nil {
		return sentences
	}
	names := func(refs []v1alpha1.ObjectRef) string {
		var all []string
		for _, ref := range refs {
			all = append(all, name(ref))
		}
		return p.list(all, 3)
	}
	if refs := plan.Leaks.Confined; len(refs) > 0 {
		sentences = append(sentences, fmt.Sprintf("The memory limits of %s are lowered, so that a leak there takes no other pod.", names(refs)))
	}
	if refs := plan.Leaks.Unconfined; len(refs) > 0 {
		sentences = append(sentences, fmt.Sprintf("A memory leak in %s would have another pod evicted first.", names(refs)))
	}
	return sentences
}
