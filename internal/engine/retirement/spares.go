package retirement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// reserve checks that the kept nodes have room for more than today's pods.
type reserve struct {
	*Search
	*outcome
	// open lists the kept nodes, emptiest first.
	open []nodeID
}

// spareFor returns the cheapest retired node that can take a pod, or nowhere.
// It prefers one with the given room, so that a single spare is enough.
func (r *reserve) spareFor(p podID, room cluster.Amounts, skip func(nodeID) bool) nodeID {
	small := func(n nodeID) bool { return !room.Within(r.room[n]) || (skip != nil && skip(n)) }
	if n := r.model.FirstFit(p, r.retired, small); n != nowhere {
		return n
	}
	return r.model.FirstFit(p, r.retired, skip)
}

func (r *reserve) reopen(n nodeID, otherwise string) {
	r.model.SetStatus(n, placement.Open)
	r.retired = slices.DeleteFunc(r.retired, func(other nodeID) bool { return other == n })
	r.spares, r.needs[n] = append(r.spares, n), otherwise
	r.open = slices.Insert(r.open, 0, n)
}

// placeOrReopen schedules a pod, on a spare if need be.
func (r *reserve) placeOrReopen(p podID, otherwise string) bool {
	return r.schedule(p) || r.placeOnSpare(p, otherwise)
}

// placeOnSpare reopens a retired node for a pod, and reports whether any would take it.
func (r *reserve) placeOnSpare(p podID, otherwise string) bool {
	n := r.spareFor(p, cluster.Amounts{}, nil)
	if n != nowhere {
		r.reopen(n, otherwise)
		r.model.Bind(p, n)
	}
	return n != nowhere
}

// keepMinimums leaves each pool its group's minimum, and the cluster one node.
func (r *reserve) keepMinimums() {
	kept := map[string]int{}
	names := func(n nodeID) []string {
		return slices.Compact([]string{r.policy.Group(r.cluster.Nodes[n]), r.policy.Pool(r.cluster.Nodes[n])})
	}
	count := func(n nodeID) {
		for _, pool := range names(n) {
			kept[pool]++
		}
	}
	for i := range r.cluster.Nodes {
		if len(r.policy.Nodes.Groups) > 0 && r.model.Status(nodeID(i)) == placement.Open {
			count(nodeID(i))
		}
	}
	for _, n := range slices.Clone(r.retired) {
		if i := slices.IndexFunc(names(n), func(pool string) bool { return kept[pool] < r.policy.Nodes.Groups[pool].Min }); i >= 0 {
			count(n)
			r.reopen(n, fmt.Sprintf("pool %q would be under its minimum", names(n)[i]))
		}
	}
	if len(r.retired) > 0 && len(r.retired) == len(r.cluster.Nodes) {
		r.reopen(r.retired[0], "the cluster would have no node")
	}
}

func (r *reserve) placeWaiting() {
	for _, p := range r.waiting {
		pod := r.model.Pod(p)
		if pod.PerNode && slices.ContainsFunc(r.retired, func(n nodeID) bool { return r.model.Eligible(p, n) }) {
			continue // its node is retired
		}
		if !r.placeOrReopen(p, fmt.Sprintf("Pending pod %s would have nowhere to go", pod)) {
			r.unplaced[p] = r.model.Explain(p).String()
		}
		// Room is kept for such a pod, but the plan cannot promise that it will be placed there.
		if i := slices.IndexFunc(r.pins[p], func(pin cluster.Pin) bool { return pin.Rule == cluster.RuleUnknownConstraint }); i >= 0 {
			r.unplaced[p] = r.pins[p][i].Message
		}
	}
}

// domain is a set of nodes that fail together.
type domain struct {
	name  string
	nodes []nodeID
	// zone is set if the domain is a whole zone, retired nodes included.
	zone string
}

func (r *reserve) failureDomains() []domain {
	r.open = nil
	for i := range r.cluster.Nodes {
		if r.model.Status(nodeID(i)) == placement.Open {
			r.open = append(r.open, nodeID(i))
		}
	}
	spare := func(n nodeID) float64 {
		free, all := r.model.Free(n), r.cluster.Nodes[n].Allocatable
		return min(float64(free[cluster.CPU])/float64(max(1, all[cluster.CPU])), float64(free[cluster.Memory])/float64(max(1, all[cluster.Memory])))
	}
	var domains []domain
	zones := map[string][]nodeID{}
	for _, n := range r.open {
		if node := r.cluster.Nodes[n]; r.policy.Nodes.Survive != v1alpha1.SurviveNone {
			domains = append(domains, domain{name: "node " + node.Name, nodes: []nodeID{n}})
			zones[node.Zone] = append(zones[node.Zone], n)
		}
	}
	slices.SortStableFunc(r.open, func(a, b nodeID) int { return cmp.Compare(spare(b), spare(a)) })
	if r.policy.Nodes.Survive != v1alpha1.SurviveZone {
		return domains
	}
	var wide []domain
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		if zone != "" {
			wide = append(wide, domain{name: "zone " + zone, nodes: zones[zone], zone: zone})
		}
	}
	return append(wide, domains...)
}

// absorb reopens nodes until the pods of a failed domain fit on the others, or
// until no retired node would help.
func (r *reserve) absorb(d domain) {
	because := func(p podID) string {
		return fmt.Sprintf("pod %s would have nowhere to go if %s failed", r.model.Pod(p), d.name)
	}
	spare, stranded := r.fail(d)
	for ; spare != nowhere; spare, stranded = r.fail(d) {
		r.reopen(spare, because(stranded[0]))
	}
	for _, p := range stranded {
		r.shortfalls = append(r.shortfalls, shortfall{need{r.model.Pod(p).Workload, true}, p, because(p)})
	}
}

// fail tries a failure and undoes it. It returns a spare with the pod that
// needs it, or if none would help, all the pods that are left without a node.
func (r *reserve) fail(d domain) (spare nodeID, stranded []podID) {
	mark := r.model.Mark()
	defer r.model.Undo(mark)
	lost := func(n nodeID) bool { return d.zone != "" && r.cluster.Nodes[n].Zone == d.zone }
	for _, n := range slices.Concat(d.nodes, slices.DeleteFunc(slices.Clone(r.spares), func(n nodeID) bool { return !lost(n) })) {
		r.model.SetStatus(n, placement.Gone)
	}
	gone := func(n nodeID) bool { return r.model.Status(n) == placement.Gone }

	// A failure does not ask budgets or annotations. Only what is bound to the node stays behind.
	queue := slices.DeleteFunc(r.travellersOn(d.nodes...), func(p podID) bool {
		return r.pinnedBy(p, cluster.RuleBarePod, cluster.RuleLocalVolume, cluster.RuleUnknownConstraint)
	})
	for before := len(queue) + 1; len(queue) < before; {
		before = len(queue)
		queue = slices.DeleteFunc(queue, func(p podID) bool {
			r.effort++
			r.model.Bind(p, nowhere)
			n := r.model.FirstFit(p, r.open, gone)
			r.model.Bind(p, n)
			return n != nowhere
		})
	}
	for _, p := range queue {
		if n := r.spareFor(p, r.room[d.nodes[0]], lost); n != nowhere {
			return n, []podID{p}
		}
	}
	return nowhere, queue
}
