package sizing

import (
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// The methods in this file change a workload's sizes after the plan has found a fault in them.

// CoverPeak raises a workload's requests for a resource to its peak use, so that it does not depend on
// what its neighbours leave unused. It reports whether that raised the pod's request.
func (s *Sizes) CoverPeak(workload *cluster.Workload, r cluster.Resource, why string) bool {
	w := s.Workloads[workload.Index]
	if w.coverPeak[r] != "" {
		return false
	}
	before := w.After.Requests[r]
	w.coverPeak[r] = why
	s.size(w)
	s.fitQuotas()
	return w.After.Requests[r] > before
}

// Withdraw leaves workloads as they are today. It returns those that had a change.
func (s *Sizes) Withdraw(why string, workloads ...*cluster.Workload) (withdrawn []*cluster.Workload) {
	for _, workload := range workloads {
		if w := s.Workloads[workload.Index]; w.Changed() {
			w.frozen = why
			s.size(w)
			withdrawn = append(withdrawn, workload)
		}
	}
	s.fitQuotas()
	return withdrawn
}

// Confine lowers a workload's memory limits towards its usage, if a check accepts the pod's
// resulting limit and no request changes. It reports whether it did.
func (s *Sizes) Confine(workload *cluster.Workload, why string, enough func(limit int64) bool) bool {
	w := s.Workloads[workload.Index]
	before := w.After
	if w.confined != "" || before.Unbounded[cluster.Memory] {
		return false
	}
	w.confined = why
	s.size(w)
	limit := w.After.Limits[cluster.Memory]
	if limit < before.Limits[cluster.Memory] && w.After.Requests == before.Requests && enough(limit) {
		return true
	}
	w.confined = ""
	s.size(w)
	return false
}

// Confined reports whether Confine has lowered the workload's memory limit.
func (w *Workload) Confined() bool {
	return w.confined != "" && w.After.Limits[cluster.Memory] < w.Shape.Limits[cluster.Memory]
}
