package wording

import (
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
)

// This file has sentences about a rehearsal, which simulates the planned cluster under the recorded usage. An incident is
// harm, such as an OOM kill. One that today's cluster does not have makes the verdict unsafe, and the first such incident is
// called the first victim.

// Verdict returns a verdict as the opening words of a sentence, such as "Not enough data".
func Verdict(v v1alpha1.Verdict) string { return Capitalize(strings.ReplaceAll(string(v), "-", " ")) }

// IncidentKind counts one kind of incident on today's cluster and on the planned one.
type IncidentKind struct {
	Name           string
	Today, Planned int
}

// LongPending names the incident of a pod that waits too long, in a rehearsal in which no node goes down.
const LongPending = "Pending for too long"

// LongWait names the incident of a pod that waits too long. If a node goes down, its pods can wait without being Pending.
func LongWait(r *v1alpha1.Rehearsal) string {
	nodeDown := func(e v1alpha1.Event) bool { return e.Kind == v1alpha1.EventNodeDown }
	if slices.ContainsFunc(r.Today.Timeline, nodeDown) || slices.ContainsFunc(r.Planned.Timeline, nodeDown) {
		return "Pending or on a lost node for too long"
	}
	return LongPending
}

// IncidentKinds lists the kinds of incident that a workload has on either cluster. longWait is LongPending or a result of LongWait.
func IncidentKinds(w v1alpha1.WorkloadIncidents, longWait string) []IncidentKind {
	kinds := []IncidentKind{
		{"OOM kill at its limit", w.Today.OOMKills, w.Planned.OOMKills},
		{"OOM kill on a full node", w.Today.KernelKills, w.Planned.KernelKills},
		{"Eviction", w.Today.Evictions, w.Planned.Evictions},
		{"Preemption", w.Today.Preemptions, w.Planned.Preemptions},
		{"Short of CPU for too long", w.Today.Starved, w.Planned.Starved},
		{longWait, w.Today.Stranded, w.Planned.Stranded},
		{"Outage", w.Today.Outages, w.Planned.Outages},
		{"Blocked drain", w.Today.BlockedDrains, w.Planned.BlockedDrains},
	}
	return slices.DeleteFunc(kinds, func(kind IncidentKind) bool { return kind.Today+kind.Planned == 0 })
}

// WhyUnsafe says in one line why a plan is unsafe. The plan must have been rehearsed.
func WhyUnsafe(plan *v1alpha1.Plan) string {
	r := plan.Rehearsal
	if r.FirstVictim == nil {
		return render.Printable(r.Reason)
	}
	return render.Printable(fmt.Sprintf("%s; the first is %s of %s", r.Reason, r.FirstVictim.Kind, EventSubject(r.FirstVictim)))
}

// EventSubject names what an event happened to: a node, or an object with its namespace and, if known, its node.
func EventSubject(e *v1alpha1.Event) string {
	switch {
	case e.Object.Namespace == "":
		return e.Object.Name
	case e.Node != "":
		return Name(e.Object) + " on " + e.Node
	default:
		return Name(e.Object)
	}
}

// Victim says in a sentence what an incident was, when it happened and why.
func Victim(e *v1alpha1.Event) string {
	return fmt.Sprintf("%s, %s at %s: %s.", EventSubject(e), e.Kind, EventTime(e), e.Cause)
}

// Forecast describes how a plan that was made from the early part of the history did on the rest.
// It avoids the words "safe" and "unsafe", because a forecast is about another plan than the one that is shown.
func Forecast(h *v1alpha1.HeldOut) string {
	const label = "Extra check, on days that the planner has not seen: "
	if h.Planned == nil {
		return label + "it was not possible, because " + h.Reason + "."
	}
	outcome := "no new incident"
	if h.Verdict != v1alpha1.VerdictSafe {
		outcome = h.Reason
	}
	text := fmt.Sprintf("%splanning from only the first %s, and rehearsing the last %s, gave %s.", label, Span(h.Fitted),
		Span(h.Replayed), outcome)
	if first := h.FirstVictim; first != nil {
		text += fmt.Sprintf(" The first was %s, of %s. This is only a warning, about another plan than the one that is shown.", first.Kind, EventSubject(first))
	}
	return text
}
