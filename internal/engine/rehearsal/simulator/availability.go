package simulator

import (
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// availability follows a workload's ready replicas as they fall and recover.
type availability struct {
	// lastReady is the number of ready pods at the last update.
	lastReady int
	// degraded is set from when the workload loses a ready pod that it wants, at degradedAt, until it has readyBefore again.
	degraded    bool
	degradedAt  time.Duration
	readyBefore int
	// outageRecorded is whether the current degradation has been recorded as an outage.
	outageRecorded bool

	// longestRecovery is the duration of the longest degradation that has ended.
	longestRecovery time.Duration
	// lowest is the lowest share of ready pods in any degradation. It is nil if there has been none.
	lowest *v1alpha1.Readiness
}

// updateAvailability records an outage when a workload has no ready pod left, and a recovery when it has all again.
// It ignores a workload whose replicas do not serve one load together, such as a DaemonSet or a Job.
func (w *workload) updateAvailability(s *simulation) {
	if !w.sharesLoad {
		return
	}
	a := &w.availability
	if !a.degraded && w.ready < min(a.lastReady, w.desired) {
		a.degraded = true
		a.degradedAt = s.now
		a.readyBefore = a.lastReady
	}
	a.lastReady = w.ready
	if !a.degraded {
		return
	}
	if current := (&v1alpha1.Readiness{Workload: w.Ref, Ready: w.ready, Wanted: w.desired}); lessReady(current, a.lowest) {
		a.lowest = current
	}
	switch {
	case w.ready >= min(a.readyBefore, w.desired):
		ready := fmt.Sprintf("%d of %d replicas are ready", w.ready, w.desired)
		if w.ready < w.desired {
			ready += ", which is as many as before"
		}
		s.log.workloadEvent(v1alpha1.EventRecovered, w, "%s, after %s", ready, s.since(a.degradedAt))
		a.degraded = false
		a.outageRecorded = false
		a.longestRecovery = max(a.longestRecovery, s.now-a.degradedAt)
	case w.ready > 0 || a.outageRecorded:
	case w.bare && w.active == 0 && irreplaceable(w.Slots[0].Pod):
		a.outageRecorded = true
		s.log.workloadEvent(v1alpha1.EventOutage, w, "no controller replaces it")
	case a.readyBefore > 1: // A single replica is expected to be away while it is replaced.
		a.outageRecorded = true
		s.log.workloadEvent(v1alpha1.EventOutage, w, "none of its %d replicas is ready", w.desired)
	}
}

// lessReady reports whether a has a lower share of ready pods than b, or b is nil.
func lessReady(a, b *v1alpha1.Readiness) bool { return b == nil || a.Ready*b.Wanted < b.Ready*a.Wanted }
