package sizing

import (
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// The methods in this file change a workload's sizes after the plan has found a fault in them. Sizes holds the new
// requests and limits of every workload. Each of its methods here records a constraint on a workload and sizes it
// again, and why is the reason that users see.

// CoverPeak raises a workload's requests for a resource to its peak use, so that the workload does not depend on what
// other pods leave unused. It reports whether the pod's request rose.
func (s *Sizes) CoverPeak(workload *cluster.Workload, r cluster.Resource, why string) bool {
	w := s.Workloads[workload.Index]
	if w.coverPeak[r] != "" {
		return false
	}
	before := w.After.Requests[r]
	w.coverPeak[r] = why
	s.recommender.size(w)
	s.fitQuotas()
	return w.After.Requests[r] > before
}

// Withdraw returns workloads to today's sizes. Its result lists the workloads that had a change to undo.
func (s *Sizes) Withdraw(why string, workloads ...*cluster.Workload) (withdrawn []*cluster.Workload) {
	for _, workload := range workloads {
		if w := s.Workloads[workload.Index]; w.Changed() {
			w.frozen = why
			s.recommender.size(w)
			withdrawn = append(withdrawn, workload)
		}
	}
	s.fitQuotas()
	return withdrawn
}

// LowerMemoryLimit lowers a workload's memory limits towards its usage, to protect the other pods on its nodes. The
// change is kept only if no request changes, and if the function enough returns true for the pod's new limit in bytes.
// LowerMemoryLimit reports whether it was kept.
func (s *Sizes) LowerMemoryLimit(workload *cluster.Workload, why string, enough func(limit int64) bool) bool {
	w := s.Workloads[workload.Index]
	before := w.After
	if w.lowerLimitReason != "" || before.Unbounded[cluster.Memory] {
		return false
	}
	w.lowerLimitReason = why
	s.recommender.size(w)
	limit := w.After.Limits[cluster.Memory]
	if limit < before.Limits[cluster.Memory] && w.After.Requests == before.Requests && enough(limit) {
		return true
	}
	w.lowerLimitReason = ""
	s.recommender.size(w)
	return false
}

// LimitLowered reports whether LowerMemoryLimit has lowered the workload's memory limit.
func (w *Workload) LimitLowered() bool {
	return w.lowerLimitReason != "" && w.After.Limits[cluster.Memory] < w.Shape.Limits[cluster.Memory]
}

// TakeBackRaises takes back a workload's raised requests. If no raise is left, it takes back all of the workload's changes,
// because a pod from before the last rollout can grow even though the template does not.
func (s *Sizes) TakeBackRaises(workload *cluster.Workload, why string) {
	w := s.Workloads[workload.Index]
	raised := false
	for r := range cluster.Resources {
		if w.After.Requests[r] > w.Shape.Requests[r] && w.ceilings[r].why == "" {
			w.ceilings[r] = ceiling{why: why}
			raised = true
		}
	}
	if !raised {
		w.frozen = why
	}
	s.recommender.size(w)
	s.fitQuotas()
}
