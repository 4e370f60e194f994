package instancetype

import (
	"cmp"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file finds the cheapest set of nodes whose summed room covers a pool's demand. With two resources, the cheapest set
// has at most two types, apart from rounding. So a mix has a main type, a second one, and perhaps one smaller node for the remainder.

const (
	// shortlist is how many types are considered for each purpose: as the cheapest for CPU, for memory, and for the whole demand.
	shortlist = 5
	// countsTried bounds how many numbers of main nodes are tried for one pair of types.
	countsTried = 48
	// remainderUpTo is the most nodes for which it pays to buy a smaller last one.
	remainderUpTo = 30
	// usualWaste is the room that packing leaves unused on each node, in typical pods.
	usualWaste = 0.2
)

// Mix is a set of nodes to buy for a pool.
type Mix struct {
	// Cost is the monthly cost of the nodes.
	Cost float64
	// Cores is the number of CPUs of the main type.
	Cores int64
	// parts starts with the main type. A type may be in it more than once.
	parts []part
}

type part struct {
	*candidate
	nodes int
}

// candidate is an instance type as it would serve one pool.
type candidate struct {
	node  *cluster.Node
	cost  float64
	cores int64
	// room is what is left after the DaemonSets, and usable is that less what packing wastes.
	room, usable size
	fitsEveryPod bool
}

// Types returns the mix's instance types, sorted.
func (m *Mix) Types() (types []string) {
	for _, p := range m.parts {
		types = append(types, p.node.InstanceType)
	}
	return slices.Compact(slices.Sorted(slices.Values(types)))
}

// weightedCost is the cost with a surcharge for what sums do not show. Each further type is one more node group to run.
// And the further apart the types' ratios of memory to CPU are, the less the scheduler's placement balances them.
func (m *Mix) weightedCost() float64 {
	const forEachType, forEachDoubling = 0.005, 0.015
	ratio := func(p part) float64 { return math.Log2(p.room[cluster.Memory] / p.room[cluster.CPU]) }
	var doublings float64
	for _, p := range m.parts {
		doublings = max(doublings, math.Abs(ratio(p)-ratio(m.parts[0])))
	}
	return m.Cost * (1 + forEachType*float64(len(m.parts)) + forEachDoubling*doublings)
}

// interleaved returns the type of each of the mix's nodes, and of a twentieth more. Any run from the first has the mix's proportions.
func (m *Mix) interleaved() (types []string) {
	const nodesForEachExtra = 20
	taken := make([]int, len(m.parts))
	count := 0
	for _, p := range m.parts {
		count += p.nodes
	}
	progress := func(i int) float64 { return (float64(taken[i]) + 0.5) / float64(m.parts[i].nodes) }
	for range count + count/nodesForEachExtra {
		next := 0
		for i := range m.parts {
			if progress(i) < progress(next) {
				next = i
			}
		}
		taken[next]++
		types = append(types, m.parts[next].node.InstanceType)
	}
	return types
}

// MeanNode returns the mean allocatable of the mix's nodes.
func (m *Mix) MeanNode() cluster.Amounts {
	var total cluster.Amounts
	var nodes int64
	for _, p := range m.parts {
		total = total.Plus(p.node.Allocatable.Times(p.nodes))
		nodes += int64(p.nodes)
	}
	return cluster.Amounts{total[cluster.CPU] / nodes, total[cluster.Memory] / nodes}
}

// solver finds mixes for one pool and its demand.
type solver struct {
	// candidates is sorted by cost.
	candidates []*candidate
	// need is the demand that the pinned nodes leave, and largestPinned the room that one of those could lose.
	need, largestPinned size
	survivesNode        bool
	fewest, most        int
}

// newSolver considers some types. Waste is the room that packing is taken to leave unused on each node, in typical pods.
func (p *Pool) newSolver(d *Demand, types []*cluster.Node, waste float64) *solver {
	survive := p.policy.Nodes.Survive
	s := &solver{need: d.total, survivesNode: survive != v1alpha1.SurviveNone, fewest: d.fewestNodes(), most: math.MaxInt}
	zones := len(p.zones())
	if survive == v1alpha1.SurviveZone && zones > 1 {
		s.need = s.need.plus(1/float64(zones-1), s.need)
		s.survivesNode = false
	}
	if survive != v1alpha1.SurviveNone {
		s.fewest++
	}
	if !p.policy.Nodes.EmptyZones {
		s.fewest = max(s.fewest, zones)
	}
	for _, bound := range p.policy.SizeBounds(p.example) {
		s.fewest = max(s.fewest, bound.Min)
		if !bound.OfAutoscaler {
			s.most = min(s.most, bound.Max)
		}
	}
	s.fewest -= len(d.Pinned)
	s.most -= len(d.Pinned)
	for _, node := range d.Pinned {
		pinned := p.newCandidate(d, node, waste)
		s.need = s.need.plus(-1, pinned.usable)
		s.largestPinned = s.largestPinned.max(pinned.usable)
	}
	var largestToday cluster.Amounts
	for _, node := range p.Nodes {
		largestToday = largestToday.Max(node.Allocatable)
	}
	for _, node := range types {
		c := p.newCandidate(d, node, waste)
		isToday := node.InstanceType == node.Like.InstanceType
		if (size{1, 1, 1}).within(c.usable) && (isToday || !d.trapsAPod(c.room, node.Allocatable, largestToday)) {
			s.candidates = append(s.candidates, c)
		}
	}
	slices.SortStableFunc(s.candidates, func(a, b *candidate) int { return cmp.Compare(a.cost, b.cost) })
	return s
}

func (p *Pool) newCandidate(d *Demand, node *cluster.Node, waste float64) *candidate {
	rules := p.policy.Nodes
	full := node.Scaled([...]float64{*cmp.Or(rules.MaxCommitment.CPU, new(1.0)), *cmp.Or(rules.MaxCommitment.Memory, new(1.0))}).Allocatable
	slots := min(node.PodSlots, cmp.Or(rules.MaxPods, math.MaxInt))
	room := sizeOf(full.Minus(d.Daemons), slots-d.DaemonPods, node.Other)
	return &candidate{
		node: node, cost: p.policy.NodeCost(node), cores: (node.Capacity[cluster.CPU] + cluster.Core - 1) / cluster.Core,
		room: room, usable: room.plus(-waste, d.typicalPod()), fitsEveryPod: d.fitsEveryPod(room),
	}
}

// mixes returns the cheapest mix for each size of main type, cheapest first.
func (s *solver) mixes() (mixes []*Mix) {
	var sizes []int64
	for _, c := range s.candidates {
		sizes = append(sizes, c.cores)
	}
	for _, cores := range slices.Compact(slices.Sorted(slices.Values(sizes))) {
		if mix := s.cheapestWith(cores); mix != nil {
			mixes = append(mixes, mix)
		}
	}
	slices.SortStableFunc(mixes, func(a, b *Mix) int { return cmp.Compare(a.Cost, b.Cost) })
	return mixes
}

// cheapestWith returns the cheapest mix whose main type has some number of cores, or nil if there is none.
// The second type has between half and twice as many, and makes up at most about half of the mix, so that one margin suits both.
func (s *solver) cheapestWith(cores int64) (best *Mix) {
	mains := s.shortlist(func(c *candidate) bool { return c.fitsEveryPod && c.cores == cores })
	seconds := s.shortlist(func(c *candidate) bool {
		return 2*c.cores >= cores && c.cores <= 2*cores
	})
	consider := func(mix *Mix) {
		if mix != nil && (best == nil || mix.weightedCost() < best.weightedCost()) {
			best = mix
		}
	}
	for _, main := range mains {
		alone := s.complete(part{main, 0}, main)
		if alone == nil {
			continue
		}
		consider(alone)
		most := int(math.Round(alone.Cost / main.cost))
		for _, second := range seconds {
			for nodes := most; 2*nodes >= most; nodes -= 1 + most/countsTried {
				consider(s.complete(part{main, nodes}, second))
			}
		}
	}
	if best != nil {
		best.Cores = cores
	}
	return best
}

// shortlist returns those of the wanted candidates that are among the cheapest for CPU, for memory, or for the whole demand.
func (s *solver) shortlist(wanted func(*candidate) bool) (list []*candidate) {
	all := slices.DeleteFunc(slices.Clone(s.candidates), func(c *candidate) bool { return !wanted(c) })
	for _, need := range []size{s.need, {cluster.CPU: 1}, {cluster.Memory: 1}} {
		slices.SortStableFunc(all, func(a, b *candidate) int {
			return cmp.Compare(a.cost*need.share(a.usable), b.cost*need.share(b.usable))
		})
		for _, c := range all[:min(shortlist, len(all))] {
			if !slices.Contains(list, c) {
				list = append(list, c)
			}
		}
	}
	return list
}

// complete adds nodes of a second type to some main nodes until they cover the need. It returns nil if no number would do.
func (s *solver) complete(main part, second *candidate) *Mix {
	left := s.need.plus(-float64(main.nodes), main.usable)
	if s.survivesNode {
		left = left.plus(1, s.largestPinned.max(main.usable).max(second.usable))
	}
	count := max(math.Ceil(left.share(second.usable)), float64(s.fewest-main.nodes), 1)
	if count > float64(s.most-main.nodes) {
		return nil
	}
	parts := []part{main, {second, int(count)}}
	if main.nodes > 0 && main.nodes+int(count) <= remainderUpTo {
		remainder := left.plus(1-count, second.usable)
		i := slices.IndexFunc(s.candidates, func(c *candidate) bool { return c.cost >= second.cost || remainder.within(c.usable) })
		if smaller := s.candidates[i]; smaller.cost < second.cost {
			parts = []part{main, {second, int(count) - 1}, {smaller, 1}}
		}
	}
	mix := &Mix{parts: slices.DeleteFunc(parts, func(p part) bool { return p.nodes == 0 })}
	for _, p := range mix.parts {
		mix.Cost += float64(p.nodes) * p.cost
	}
	return mix
}
