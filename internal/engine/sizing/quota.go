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
				why := fmt.Sprintf("ResourceQuota %q has no room for more", quota.Name)
				if c := w.ceilings[r]; c.why != "" && (c.limits || !limits) {
					w.frozen = why // a later constraint brings the raise back
				}
				w.ceilings[r] = ceiling{why: why, limits: limits || w.ceilings[r].limits}
				s.size(w)
				return true
			}
		}
	}
	return false
}

// overQuota returns the workload with the largest raise, if the plan
// takes the quota's requests or limits past the ceiling.
func overQuota(quota *cluster.Quota, workloads []*Workload, r cluster.Resource, limits bool) *Workload {
	hard, amount := quota.Requests[r], func(s cluster.Size) int64 { return s.Requests[r] }
	if limits {
		hard, amount = quota.Limits[r], func(s cluster.Size) int64 { return s.Limits[r] }
	}
	if hard == nil {
		return nil
	}
	var charged, later, change int64
	raises := map[*Workload]int64{}
	var raised []*Workload
	for _, w := range workloads {
		for _, pod := range w.Pods {
			if !pod.Finished() && quota.Charges(pod) {
				charged += amount(pod.Shape.Size)
				raises[w] += amount(w.ShapeOf(pod.Shape).Size) - amount(pod.Shape.Size)
			}
		}
		// The pods that it has at other times have to be admitted too.
		if absent := int64(max(w.ExtraReplicas(), w.Declared)); quota.Charges(w.Replica) {
			later += absent * amount(w.Shape.Size)
			raises[w] += absent * max(0, amount(w.After.Size)-amount(w.Shape.Size))
		}
		if change += raises[w]; raises[w] > 0 {
			raised = append(raised, w)
		}
	}
	if change <= 0 || max(charged, amount(quota.Used))+later+change <= *hard {
		return nil
	}
	return slices.MaxFunc(raised, func(x, y *Workload) int { return cmp.Compare(raises[x], raises[y]) })
}
