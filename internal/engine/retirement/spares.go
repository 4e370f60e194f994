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

// outcome is what comes of emptying a set of nodes.
type outcome struct {
	// stuck is not empty if the drain failed. Nothing else is then set.
	stuck []stuck
	// stuckBecause describes the first of them.
	stuckBecause string

	retired []nodeID
	saving  float64
	// spares are the emptied nodes that turned out to be needed, and needs says what for.
	spares []nodeID
	needs  map[nodeID]string

	placement  []nodeID
	unplaced   map[podID]string
	shortfalls []string
	verdicts   map[nodeID]Verdict
}

// attempt empties the nodes, reopens those that are still needed, and leaves the model as it found it.
func (s *Search) attempt(nodes []nodeID) *outcome {
	mark := s.model.Mark()
	defer s.model.Undo(mark)
	if stuck := (&drain{Search: s}).empty(nodes); len(stuck) > 0 {
		return &outcome{stuck: stuck, stuckBecause: s.describeStuck(stuck[0])}
	}
	for _, n := range nodes {
		s.model.SetStatus(n, placement.Gone)
	}

	// From here on, pods have to run whatever the policy would prefer.
	s.model.Caps = placement.Caps{}
	defer func() { s.model.Caps = s.caps }()
	r := &reserve{Search: s, outcome: &outcome{retired: slices.Clone(nodes), needs: map[nodeID]string{}, unplaced: map[podID]string{}}}
	slices.SortFunc(r.retired, func(a, b nodeID) int { return cmp.Or(cmp.Compare(s.cost[a], s.cost[b]), cmp.Compare(a, b)) })
	r.placeWaiting()
	r.placeExtras()
	for _, domain := range r.failureDomains() {
		r.absorb(domain)
	}

	r.placement = make([]nodeID, len(s.pins))
	for i := range r.placement {
		n := s.model.NodeOf(podID(i))
		if n != nowhere && (s.model.Pod(podID(i)).Extra || s.model.Status(n) == placement.Gone) {
			n = nowhere
		}
		r.placement[i] = n
	}
	for _, n := range r.retired {
		r.saving += s.cost[n]
	}
	return r.outcome
}

// reserve checks that the kept nodes have room for more than today's pods.
type reserve struct {
	*Search
	*outcome
	// open lists the kept nodes, emptiest first.
	open []nodeID
	// exposed counts the failures that cannot be absorbed.
	exposed int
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

func (r *reserve) reopen(n nodeID, need string) {
	r.model.SetStatus(n, placement.Open)
	r.retired = slices.DeleteFunc(r.retired, func(other nodeID) bool { return other == n })
	r.spares, r.needs[n] = append(r.spares, n), need
	r.open = slices.Insert(r.open, 0, n)
}

// placeOrReopen schedules a pod, on a spare if need be.
func (r *reserve) placeOrReopen(p podID, need string) bool {
	if r.schedule(p) {
		return true
	}
	n := r.spareFor(p, cluster.Amounts{}, nil)
	if n != nowhere {
		r.reopen(n, need)
		r.model.Bind(p, n)
	}
	return n != nowhere
}

func (r *reserve) placeWaiting() {
	for _, p := range r.waiting {
		switch pod := r.model.Pod(p); {
		case !r.placeable(p):
			i := slices.IndexFunc(r.pins[p], func(pin cluster.Pin) bool { return pin.Rule == cluster.RuleUnknownConstraint })
			r.unplaced[p] = r.pins[p][i].Message
		case pod.PerNode && !r.hasEligibleNode(p): // its node is retired
		case !r.placeOrReopen(p, fmt.Sprintf("Pending pod %s needs its room", pod)):
			r.unplaced[p] = r.model.Explain(p).String()
		}
	}
}

func (r *reserve) hasEligibleNode(p podID) bool {
	return !slices.ContainsFunc(r.retired, func(n nodeID) bool { return r.model.Eligible(p, n) })
}

func (r *reserve) placeExtras() {
	short := map[*cluster.Workload]bool{}
	for _, p := range r.extras {
		w := r.model.Pod(p).Workload
		if !short[w] && !r.placeOrReopen(p, fmt.Sprintf("%s needs its room when it runs more pods than it does now", w.Ref)) {
			short[w] = true
			r.shortfalls = append(r.shortfalls, fmt.Sprintf("%s has no room for as many pods as it has run before: %s.", w.Ref, r.model.Explain(p)))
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
	for {
		spare, stranded := r.fail(d)
		if spare == nowhere {
			if stranded != nil {
				r.expose(d, *stranded)
			}
			return
		}
		r.reopen(spare, fmt.Sprintf("if %s failed, pod %s would have nowhere to go without it", d.name, r.model.Pod(*stranded)))
	}
}

// fail tries a failure and undoes it. It returns the first pod left without a
// node that a spare could take, with that spare, or else any pod left without one.
func (r *reserve) fail(d domain) (spare nodeID, stranded *podID) {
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
			return n, &p
		}
	}
	if len(queue) > 0 {
		return nowhere, &queue[0]
	}
	return nowhere, nil
}

// expose notes a failure that cannot be absorbed. After a few, they are only counted.
func (r *reserve) expose(d domain, p podID) {
	const listed = 3
	switch r.exposed++; {
	case r.exposed <= listed:
		r.shortfalls = append(r.shortfalls, fmt.Sprintf(
			"If %s failed, pod %s would have nowhere to go. No node that the plan retires could take it.", d.name, r.model.Pod(p)))
	case r.exposed == listed+1:
		r.shortfalls = append(r.shortfalls, "")
		fallthrough
	default:
		r.shortfalls[len(r.shortfalls)-1] = fmt.Sprintf("The same holds for %d more.", r.exposed-listed)
	}
}
