package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// ceiling holds back the raises of one resource. The zero value holds back none.
type ceiling struct {
	why string
	// share is how much of each raise in a request is allowed.
	share float64
	// limits is whether raised limits are held back too, and limitShare how much of each is then allowed.
	limits     bool
	limitShare float64
	// quota names the ResourceQuota that it comes from, if one.
	quota string
}

func (w *Workload) applyCeilings(ceilings [cluster.Resources]ceiling) {
	for r := range cluster.Resources {
		if ceiling := ceilings[r]; ceiling.why != "" {
			for _, c := range w.Containers {
				c.applyCeiling(r, ceiling)
			}
		}
	}
	w.reshape()
}

func (c *Container) applyCeiling(r cluster.Resource, ceiling ceiling) {
	v := &c.Values[r]
	request, limit := v.Request, v.Limit
	if today := c.Requests[r]; request > today {
		request = max(today, roundDown(r, today+int64(ceiling.share*float64(request-today)), v.whole))
	}
	if ceiling.limits && (limit > c.Limits[r] || c.Limits[r] == 0) {
		today := c.Limits[r]
		limit = max(today, roundDown(r, today+int64(ceiling.limitShare*float64(limit-today)), v.whole))
		if today == 0 {
			limit = 0
		}
	}
	if request == v.Request && limit == v.Limit {
		return
	}
	v.Quota = cmp.Or(ceiling.quota, v.Quota)
	if limit > 0 {
		request = min(request, limit)
	}
	if v.tied && limit > 0 {
		limit = request
	}
	if (limit > 0 && (limit < v.leastLimit || limit < min(v.Limit, c.Limits[r]))) || request == 0 {
		c.hold(r, "%s", ceiling.why)
		return
	}
	v.Request, v.Limit, v.held = request, limit, true
	v.note("raise held back: %s", ceiling.why)
}

func roundDown(r cluster.Resource, amount int64, whole bool) int64 {
	switch {
	case r == cluster.Memory:
		return amount - amount%cluster.MiB
	case whole:
		return amount - amount%cluster.Core
	default:
		return amount
	}
}

// roomsByPool lists, for each pool and under "" for the whole cluster, the
// distinct amounts that a node has left once its per-node pods are running.
func (s *Sizes) roomsByPool() map[string][]cluster.Amounts {
	rooms := map[string][]cluster.Amounts{}
	for _, node := range s.cluster.Nodes {
		room := node.Allocatable
		for _, pod := range node.Pods {
			if pod.PerNode {
				room = room.Minus(pod.Shape.Requests)
			}
		}
		for _, pool := range []string{s.policy.Pool(node), ""} {
			if !slices.Contains(rooms[pool], room) {
				rooms[pool] = append(rooms[pool], room)
			}
		}
	}
	return rooms
}

// fitNode cuts raises back until the pod fits the node of its pool that suits it best.
func (s *Sizes) fitNode(w *Workload) {
	pool := ""
	if node := w.Replica.Node; node != nil {
		pool = s.policy.Pool(node)
	}
	rooms := s.rooms[pool]
	if len(rooms) == 0 || !w.Changed() {
		return
	}
	room := slices.MinFunc(rooms, func(x, y cluster.Amounts) int {
		return cmp.Compare(w.After.Requests.Share(x), w.After.Requests.Share(y))
	})
	var ceilings [cluster.Resources]ceiling
	for r := range cluster.Resources {
		why := fmt.Sprintf("no node has more than %s for it", r.Format(float64(room[r])))
		var raised int64
		for _, c := range w.Containers {
			v := &c.Values[r]
			raised += max(0, v.Request-c.Requests[r])
			if most := max(roundDown(r, room[r], v.whole), c.Limits[r], v.leastLimit, v.Request); v.Limit > most {
				v.Limit = most
				v.note("limit cut to %s: %s", r.Format(float64(most)), why)
			}
		}
		if excess := w.After.Requests[r] - max(room[r], w.Shape.Requests[r]); excess > 0 {
			ceilings[r] = ceiling{why: why, share: max(0, 1-float64(excess)/float64(raised))}
		}
	}
	w.applyCeilings(ceilings)
	for r := range cluster.Resources {
		if w.After.Requests[r] > max(room[r], w.Shape.Requests[r]) {
			w.hold(r, "%s", ceilings[r].why)
		}
	}
}

// fitLimitRanges moves values into their namespace's bounds where that is safe.
func (s *Sizes) fitLimitRanges(w *Workload) {
	ranges := s.cluster.Namespaces[w.Namespace].LimitRanges
	if len(ranges) == 0 {
		return
	}
	for r := range cluster.Resources {
		for _, c := range w.Containers {
			for _, lr := range ranges {
				if !lr.PerPod && c.changed(r) {
					c.clamp(r, lr)
				}
			}
		}
		w.reshape()
		if name := s.violation(w, r); name != "" {
			w.hold(r, "LimitRange %q would refuse the new size", name)
		}
	}
}

func (c *Container) clamp(r cluster.Resource, lr *cluster.LimitRange) {
	v := &c.Values[r]
	request, limit := max(v.Request, lr.Min[r]), v.Limit
	if limit > 0 {
		limit = max(limit, request)
	}
	if most := lr.Max[r]; most > 0 {
		request, limit = min(request, most), min(limit, most)
	}
	if ratio := lr.MaxRatio[r]; ratio > 0 && float64(limit) > ratio*float64(request) {
		request = min(limit, roundUp(r, math.Ceil(float64(limit)/ratio)))
	}
	switch {
	case request == v.Request && limit == v.Limit:
	case (limit > 0 && limit < v.leastLimit) || (v.whole && request%cluster.Core != 0):
		c.hold(r, "LimitRange %q does not allow the size that it needs", lr.Name)
	default:
		v.held = v.held || request < v.Request
		v.Request, v.Limit = request, limit
		v.note("moved within LimitRange %q", lr.Name)
	}
}

// violation returns the name of a LimitRange that would refuse a changed value, or "".
func (s *Sizes) violation(w *Workload, r cluster.Resource) string {
	for _, lr := range s.cluster.Namespaces[w.Namespace].LimitRanges {
		if lr.PerPod && !allows(lr, r, w.After.Requests[r], w.After.Limits[r]) {
			return lr.Name
		}
		for _, c := range w.Containers {
			if !lr.PerPod && c.changed(r) && !allows(lr, r, c.Values[r].Request, c.Values[r].Limit) {
				return lr.Name
			}
		}
	}
	return ""
}

func allows(lr *cluster.LimitRange, r cluster.Resource, request, limit int64) bool {
	return request >= lr.Min[r] &&
		(lr.Max[r] == 0 || (limit > 0 && limit <= lr.Max[r])) &&
		(lr.MaxRatio[r] == 0 || (limit > 0 && float64(limit) <= lr.MaxRatio[r]*float64(request)))
}
