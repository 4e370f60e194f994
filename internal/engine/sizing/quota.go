package sizing

import (
	"cmp"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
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

// fitNamespace holds back one workload's raise, and reports whether it had to.
func (s *Sizes) fitNamespace(quotas []*cluster.Quota, workloads []*Workload) bool {
	for _, quota := range quotas {
		for r := range cluster.Resources {
			for _, limits := range []bool{false, true} {
				if w, share := overQuota(quota, workloads, r, limits); w != nil {
					w.holdBack(quota, r, limits, share)
					s.size(w)
					return true
				}
			}
		}
	}
	return false
}

// holdBack first cuts a raise to the share that fits, then takes it back, and at last leaves the workload as it is.
func (w *Workload) holdBack(quota *cluster.Quota, r cluster.Resource, limits bool, share float64) {
	before := w.ceilings[r]
	next := ceiling{why: fmt.Sprintf("ResourceQuota %q has no room for more and for its rollout", quota.Name), quota: quota.Name, limits: limits || before.limits}
	switch {
	case before.why == "":
		next.share, next.limitShare = share, share
	case before.share == 0 && (before.limits || !limits):
		w.frozen = next.why // A later constraint brings the raise back.
	}
	w.ceilings[r] = next
}

// overQuota returns the workload with the largest raise, and the share of that raise which would fit, if the plan takes
// the quota's requests or limits past the ceiling. A rollout that must start a new pod before it stops an old one counts too.
func overQuota(quota *cluster.Quota, workloads []*Workload, r cluster.Resource, limits bool) (largest *Workload, share float64) {
	hard, amount := quota.Requests[r], func(s cluster.Size) int64 { return s.Requests[r] }
	if limits {
		hard, amount = quota.Limits[r], func(s cluster.Size) int64 { return s.Limits[r] }
	}
	if hard == nil {
		return nil, 0
	}
	var charged, later, change, surge int64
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
			if pace, _ := disruption.Paced(w.Workload); pace.Unavailable == 0 && !w.Transient() && w.Replicas() > 0 {
				surge = max(surge, amount(w.Shape.Size))
			}
		}
	}
	excess := max(charged, amount(quota.Used)) + later + change + surge - *hard
	if len(raised) == 0 || excess <= 0 || (change <= 0 && surge == 0) {
		return nil, 0
	}
	largest = slices.MaxFunc(raised, func(x, y *Workload) int { return cmp.Compare(raises[x], raises[y]) })
	return largest, max(0, 1-float64(excess)/float64(raises[largest]))
}
