package sizing

import (
	"cmp"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// fitQuotas takes back raises, largest first, until every namespace is within
// its quotas or at least no further over them than it is today.
func (s *Sizes) fitQuotas() {
	// Workloads are sorted by namespace.
	for rest := s.Workloads; len(rest) > 0; {
		namespace := rest[0].Namespace
		end := slices.IndexFunc(rest, func(w *Workload) bool { return w.Namespace != namespace })
		if end < 0 {
			end = len(rest)
		}
		// Taking back one raise can undo another change, so check until nothing moves.
		for s.fitNamespace(s.cluster.Namespaces[namespace].Quotas, rest[:end]) {
			continue
		}
		rest = rest[end:]
	}
}

// fitNamespace takes back one workload's raise, and reports whether it had to.
func (s *Sizes) fitNamespace(quotas []*cluster.Quota, workloads []*Workload) bool {
	for _, quota := range quotas {
		for r := range cluster.Resources {
			for _, limits := range []bool{false, true} {
				w := overQuota(quota, workloads, r, limits)
				if w == nil {
					continue
				}
				w.ceilings[r] = ceiling{why: fmt.Sprintf("ResourceQuota %q has no room for more", quota.Name), limits: limits || w.ceilings[r].limits}
				s.size(w)
				return true
			}
		}
	}
	return false
}

// overQuota returns the workload with the largest raise that can still be
// taken back, if the plan takes the quota's requests or limits past the ceiling.
func overQuota(quota *cluster.Quota, workloads []*Workload, r cluster.Resource, limits bool) *Workload {
	hard, amount := quota.Requests[r], func(s cluster.Size) int64 { return s.Requests[r] }
	if limits {
		hard, amount = quota.Limits[r], func(s cluster.Size) int64 { return s.Limits[r] }
	}
	if hard == nil {
		return nil
	}
	var charged, change int64
	raises := map[*Workload]int64{}
	var raised []*Workload
	for _, w := range workloads {
		for _, pod := range w.Pods {
			if !pod.Finished() && quota.Charges(pod) {
				charged += amount(pod.Shape.Size)
				raises[w] += amount(w.ShapeOf(pod.Shape).Size) - amount(pod.Shape.Size)
			}
		}
		// A workload with no pod today still has to be admitted when it next runs.
		if len(w.LivePods()) == 0 && quota.Charges(w.Replica) {
			raises[w] += max(0, amount(w.After.Size)-amount(w.Shape.Size))
		}
		change += raises[w]
		if c := w.ceilings[r]; raises[w] > 0 && (c.why == "" || (limits && !c.limits)) {
			raised = append(raised, w)
		}
	}
	if change <= 0 || max(charged, amount(quota.Used))+change <= *hard || len(raised) == 0 {
		return nil
	}
	return slices.MaxFunc(raised, func(x, y *Workload) int { return cmp.Compare(raises[x], raises[y]) })
}
