package section

import (
	"cmp"
	"fmt"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// This file writes the result of a rehearsal, which simulates today's cluster and the planned one under the recorded usage.
// Its scenario adds events, such as the loss of a node. An incident is harm, such as an OOM kill or an eviction. It is new
// if today's cluster does not have it without those events, and the first new one is called the first victim.

// Comparison says which scenario was rehearsed, and how it ended on today's cluster and on the planned one.
func Comparison(out *render.Builder, r *v1alpha1.Rehearsal) {
	subject := Subject(r)
	Scenario(out, r.Scenario)
	standIns(out, "Today", r.Today.StandIns)
	standIns(out, "With "+subject, r.Planned.StandIns)
	out.StyledParagraph(verdictStyle(r.Verdict), "%s with %s: %s.", wording.Verdict(r.Verdict), subject, r.Reason)
	firstVictim(out, r.FirstVictim)
	if len(r.Scenario.Events) > 0 {
		out.StyledParagraph(verdictStyle(r.Today.Verdict), "%s today: %s.", wording.Verdict(r.Today.Verdict), r.Today.Reason)
		firstVictim(out, r.Today.FirstVictim)
	}

	rows := totalRows(r)
	if r.Today.Batch != nil {
		rows = append(rows, batchRows(r.Today.Batch, r.Planned.Batch)...)
	}
	if r.Today.Online != nil {
		rows = append(rows, onlinePoolRows(r.Today.Online, r.Planned.Online)...)
	}
	out.Gap()
	out.Table("|TODAY|"+Column(r), rows)
	if o := r.Today.Online; o != nil {
		if refusal := cmp.Or(o.Refusal, r.Planned.Online.Refusal); refusal != "" {
			out.Note("%s", refusal)
		}
	}
	waitingBatch(out, "Today", r.Today.Batch)
	waitingBatch(out, "With "+subject, r.Planned.Batch)
	out.Note("The counts are for the whole rehearsal. \"Too long\" means %s or more. "+
		"An incident is new if it does not happen when the unchanged history is replayed on today's cluster. "+
		"\"Safe\" means that no incident is new. A rehearsal chooses the node for each new pod itself, so its peaks differ a little from those of a report or a plan.", wording.Span(r.Scenario.Assume.Patience))
	out.Note("The time to recover from a kill or an eviction is not measured. It is the kubelet's restart back-off, if any, plus an assumed %s for a container to get ready.",
		wording.Span(r.Scenario.Assume.PodStart))
	if r.HeldOut != nil {
		out.Note("%s", wording.Forecast(r.HeldOut))
	}
	if r.Autosizing != nil {
		autosizing(out, r)
	}
}

// Subject names what a rehearsal compares with today's cluster.
func Subject(r *v1alpha1.Rehearsal) string {
	if r.Autosizing != nil {
		return "the Autosizer"
	}
	return "the plan"
}

// Column returns the header of the column that has the figures of a rehearsal's subject.
func Column(r *v1alpha1.Rehearsal) string {
	if r.Autosizing != nil {
		return "AUTOSIZED"
	}
	return "PLANNED"
}

// Scenario lists the events and the assumptions of a rehearsal.
func Scenario(out *render.Builder, s v1alpha1.Scenario) {
	var events []string
	for i, e := range s.Events {
		events = append(events, rehearsal.Describe(&s.Events[i]))
		if *e.At > 0 {
			events[i] += ", starting " + wording.ExactDuration(*e.At) + " into the history"
		}
	}
	text := "Scenario: the history as it was."
	if len(events) > 0 {
		text = "Scenario: " + strings.Join(events, "; ") + "."
	}
	if s.Assume.Autoscaler != v1alpha1.AutoscalerNone {
		text += fmt.Sprintf(" Nodes are added and removed by %s.", s.Assume.Autoscaler)
	}
	if s.Assume.Online != nil {
		text += " An online pool runs on both clusters."
	}
	out.Note("%s", text)
}

// standIns says which real node was taken for a node that the scenario names: either "fullest", or one that the cluster lacks.
func standIns(out *render.Builder, when string, picked []v1alpha1.StandIn) {
	for _, s := range picked {
		if s.Named == v1alpha1.FullestNode {
			out.Note("%s the fullest node is %s.", when, s.Node)
		} else {
			out.Note("%s there is no %s, so the fullest node, %s, is used instead.", when, s.Named, s.Node)
		}
	}
}

// waitingBatch says why batch jobs were still waiting when the rehearsal ended, if any were. The outcome may be nil.
func waitingBatch(out *render.Builder, when string, outcome *v1alpha1.BatchOutcome) {
	if outcome != nil && outcome.Waiting != "" {
		out.Note("%s, batch jobs still wait at the end, because %s.", when, outcome.Waiting)
	}
}

// row returns a row of the comparison: a label, a cell for today, and a cell for the plan.
func row[T any](label string, today, planned T, format func(T) string) []string {
	return []string{label, format(today), format(planned)}
}

// totalRows returns the rows that every rehearsal has.
func totalRows(r *v1alpha1.Rehearsal) [][]string {
	today, planned := &r.Today.Totals, &r.Planned.Totals
	currency := r.Prices.Currency
	rows := [][]string{
		row("Nodes", today, planned, nodesCell),
		{"Cost a month", wording.Money(today.MonthlyCost, currency), wording.CostAfter(today.MonthlyCost, planned.MonthlyCost, currency)},
	}
	if today.Peak.CPU != nil {
		rows = append(rows, row("Fullest node at its peak", today.Peak, planned.Peak, func(peak v1alpha1.Ratios) string {
			return fmt.Sprintf("%s CPU, %s memory", wording.Percent(peak.CPU), wording.Percent(peak.Memory))
		}))
	}
	rows = append(rows, incidentRows(today, planned, wording.LongWait(r))...)
	return append(rows,
		row("Throttled at a CPU limit", today.ThrottledSeconds, planned.ThrottledSeconds, wording.PodTime),
		row("Short of CPU on a full node", today.StarvedSeconds, planned.StarvedSeconds, wording.PodTime),
		row("Pending", today.PendingSeconds, planned.PendingSeconds, wording.PodTime),
		row("Worst-hit workload", today, planned, lowestReadyCell),
		row("Longest time to recover", today, planned, recoveryCell),
	)
}

// incidentRows counts the incidents, and then each kind of them. longWait is as for wording.IncidentKinds.
func incidentRows(today, planned *v1alpha1.Totals, longWait string) [][]string {
	// Kills and evictions are listed even when there are none, because a reader looks for them.
	rows := [][]string{
		row("Incidents", today, planned, func(t *v1alpha1.Totals) string {
			return fmt.Sprintf("%s, %s new", wording.Number(t.Incidents), wording.Number(t.NewIncidents))
		}),
		row("  OOM kills at a limit", today.OOMKills, planned.OOMKills, wording.Number),
		row("  OOM kills on a full node", today.KernelKills, planned.KernelKills, wording.Number),
		row("  Evictions", today.Evictions, planned.Evictions, wording.Number),
		row("  Preemptions", today.Preemptions, planned.Preemptions, wording.Number),
	}
	addUnlessZero := func(label string, today, planned int) {
		if today != 0 || planned != 0 {
			rows = append(rows, row(label, today, planned, wording.Number))
		}
	}
	addUnlessZero("  Short of CPU for too long", today.Starved, planned.Starved)
	addUnlessZero("  "+longWait, today.Stranded, planned.Stranded)
	addUnlessZero("  Outages", today.Outages, planned.Outages)
	addUnlessZero("  Blocked drains", today.BlockedDrains, planned.BlockedDrains)
	return rows
}

// nodesCell gives the number of nodes at the start and at the end, and the highest number if that was in between.
func nodesCell(t *v1alpha1.Totals) string {
	text := wording.Change(wording.Number(t.Nodes), wording.Number(t.FinalNodes))
	if t.MostNodes > max(t.Nodes, t.FinalNodes) {
		text += ", at most " + wording.Number(t.MostNodes)
	}
	return text
}

// lowestReadyCell gives the workload that lost the largest share of its ready replicas, and how few it had.
func lowestReadyCell(t *v1alpha1.Totals) string {
	lowest := t.LowestReady
	if lowest == nil {
		return wording.Unknown
	}
	return fmt.Sprintf("%s, down to %d of %d ready", wording.Name(lowest.Workload), lowest.Ready, lowest.Wanted)
}

// recoveryCell gives the longest time that a workload took to get its replicas back.
func recoveryCell(t *v1alpha1.Totals) string {
	switch {
	case t.Unrecovered > 0:
		return "never, for " + wording.Count(t.Unrecovered, "workload")
	case t.LowestReady == nil:
		return wording.Unknown
	default:
		return wording.Duration(t.Recovery)
	}
}

// batchRows returns the rows of a scenario that queues batch jobs. The jobs run on what the other pods, which are called
// online, leave unused.
func batchRows(today, planned *v1alpha1.BatchOutcome) [][]string {
	rows := [][]string{
		row("CPU use with batch", today, planned, func(b *v1alpha1.BatchOutcome) string {
			return wording.Percent(b.OnlineCPU) + " -> " + wording.Percent(b.TotalCPU)
		}),
		row("Batch finished", today, planned, func(b *v1alpha1.BatchOutcome) string {
			return fmt.Sprintf("%s of %s in %s", wording.Number(b.Finished), wording.Number(b.Finished+b.Unfinished),
				wording.Duration(b.Lasted))
		}),
		row("Batch lost", today, planned, func(b *v1alpha1.BatchOutcome) string {
			return fmt.Sprintf("%s, %.1f core-hours", wording.Count(b.Interrupted, "run"), b.LostCoreHours)
		}),
	}
	for i, team := range today.Teams {
		rows = append(rows, row("Team "+team.Name, today.Teams[i], planned.Teams[i], func(t v1alpha1.TeamOutcome) string {
			text := fmt.Sprintf("%s finished, %s lost", wording.Number(t.Finished), wording.Count(t.Interrupted, "run"))
			if t.ContendedShare != nil {
				text += ", " + wording.Percent(t.ContendedShare) + " of batch CPU while all teams waited"
			}
			return text
		}))
	}
	return rows
}

// onlinePoolRows returns the rows of a scenario that assumes an OnlinePool. Such a pool lets nodes advertise their
// allocatable times a ratio, and can move pods off a node that is hot, which means that its use is high.
func onlinePoolRows(today, planned *v1alpha1.OnlineOutcome) [][]string {
	return [][]string{
		row("Final overcommit, CPU / memory", today, planned, func(o *v1alpha1.OnlineOutcome) string {
			return fmt.Sprintf("%g / %g", o.Ratios.CPU, o.Ratios.Memory)
		}),
		row("Times a node turned hot", today.Heated, planned.Heated, wording.Number),
		row("Pods moved off a hot node", today.Moves, planned.Moves, wording.Number),
	}
}
