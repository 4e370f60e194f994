package simulator

import (
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/verdict"
)

// finish ends a simulation. It closes the batch queue, and adds the Pending time and the node cost that have not been
// counted yet.
func (s *simulation) finish() {
	if s.batch != nil {
		s.batch.close()
	}
	for _, p := range s.scheduler.queue {
		s.scheduler.endWait(p)
	}
	// A DaemonSet wants one pod on each of its nodes that exists at the end.
	for _, w := range s.workloads {
		if w.perNode {
			w.desired = 0
		}
	}
	for _, n := range s.nodesWhere((*node).registered) {
		for _, slot := range n.daemons {
			s.workloads[slot.Demand.Index].desired++
		}
	}
	s.meter.billUntil(s.now)
}

// result sums up a simulation that has finished, and whose events have all been compared with those of today's cluster.
// The argument is how much of the cluster had samples, from 0 to 1.
func (s *simulation) result(measuredShare float64) Result {
	journal := s.log.journal
	o := v1alpha1.Outcome{
		Judgement: journal.Judgement(verdict.Evidence{Scenario: s.scenario, Changes: s.variant.Changes, MeasuredShare: measuredShare}),
		Totals:    s.meter.roundedTotals(),
		Timeline:  append([]v1alpha1.Event{}, journal.Timeline...),
		Omitted:   journal.Omitted,
		StandIns:  s.events.standIns,
	}
	o.Totals.Casualties = journal.Casualties
	if s.scenario.Usage == nil {
		o.Totals.Peak = v1alpha1.Ratios{}
	}
	for _, w := range s.workloads {
		addWorkloadOutcome(&o, w, journal.CasualtiesOf(w.Workload))
	}
	if s.batch != nil {
		o.Batch = &s.batch.outcome
	}
	if s.onlinePool != nil {
		o.Online = &s.onlinePool.outcome
	}
	return Result{Outcome: o, Incidents: journal.Incidents, NodeHours: s.meter.nodeHours()}
}

// addWorkloadOutcome adds a workload to an outcome, if it has ever lacked a ready pod or had an incident, which is a
// harmful event such as an OOM kill. Casualties counts its incidents.
func addWorkloadOutcome(o *v1alpha1.Outcome, w *workload, casualties v1alpha1.Casualties) {
	a := &w.availability
	if a.lowest == nil && casualties.Incidents == 0 {
		return
	}
	own := v1alpha1.WorkloadOutcome{
		ObjectRef: w.Ref, Casualties: casualties, Recovery: v1alpha1.Duration(a.longestRecovery.Round(time.Second)),
		Wanted: w.desired, Ready: w.ready, Terminating: len(w.pods) - w.active,
	}
	for _, p := range w.pods {
		if p.phase == pending {
			own.Pending++
		}
	}
	if a.lowest != nil {
		own.LowestReady = &a.lowest.Ready
		if lessReady(a.lowest, o.Totals.LowestReady) {
			o.Totals.LowestReady = a.lowest
		}
	}
	if a.degraded {
		o.Totals.Unrecovered++
	}
	o.Totals.Recovery = max(o.Totals.Recovery, own.Recovery)
	o.Workloads = append(o.Workloads, own)
}
