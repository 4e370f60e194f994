package retirement

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

const (
	// Up to this many candidates, several orders are tried, and each kept node
	// gets a whole drain of its own. Beyond it, a cheaper test comes first.
	thoroughUpTo = 150
	// growthEffort bounds the pods tried while a set that works is being extended.
	growthEffort = 600_000
)

// search finds the set to retire. Choosing it exactly is bin packing, so for
// each of a few orders it starts from as many nodes as the totals allow,
// shrinks the set until it drains, and then grows it a node at a time.
func (s *Search) search(candidates []nodeID) *outcome {
	verdicts := map[nodeID]Verdict{}
	thorough := len(candidates) <= thoroughUpTo
	if !thorough && !s.plain {
		defer s.startTwin()()
	}
	// A node that does not drain by itself drains in no set.
	whys := make([]string, len(s.cluster.Nodes))
	s.share(candidates, func(s *Search, n nodeID) { whys[n] = s.whyStuck(n, thorough) })
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(n nodeID) bool {
		if whys[n] != "" {
			verdicts[n] = Verdict{Cause: v1alpha1.CauseNoFit, Reason: whys[n]}
		}
		return whys[n] != ""
	})

	var best *outcome
	for _, order := range s.orders(candidates, thorough) {
		g := &growth{Search: s, order: order, supply: s.newSupply(), verdicts: maps.Clone(verdicts)}
		g.keepZones()
		g.shrink()
		g.grow(thorough)
		g.simplify()
		if best == nil || g.best.saving > best.saving+epsilon {
			best = g.conclude()
		}
	}
	return best
}

// epsilon keeps the order of summing prices from deciding anything.
const epsilon = 1e-6

// whyStuck drains one node and returns why that failed, or "". It changes nothing.
// Unless thorough, it only looks for any place for each pod.
func (s *Search) whyStuck(n nodeID, thorough bool) string {
	mark := s.model.Mark()
	defer s.model.Undo(mark)
	if !thorough && s.fitsElsewhere(n) {
		return ""
	}
	if stuck := (&drain{Search: s, impatient: true}).empty([]nodeID{n}); len(stuck) > 0 {
		return s.describeStuck(stuck[0])
	}
	return ""
}

// fitsElsewhere reports whether a node's pods fit on the nodes that follow it. It changes nothing.
func (s *Search) fitsElsewhere(n nodeID) bool {
	const neighbours = 200
	mark := s.model.Mark()
	defer s.model.Undo(mark)
	s.model.SetStatus(n, placement.Closed)
	var nearby []nodeID
	for i := range min(neighbours, len(s.cluster.Nodes)) {
		if other := nodeID((int(n) + i) % len(s.cluster.Nodes)); s.model.Status(other) == placement.Open {
			nearby = append(nearby, other)
		}
	}
	return !slices.ContainsFunc(s.travellersOn(n), func(p podID) bool {
		s.model.Bind(p, nowhere)
		s.model.Bind(p, s.model.FirstFit(p, nearby, nil))
		return s.model.NodeOf(p) == nowhere
	})
}

// orders ranks the candidates, best to retire first. The best cost the most for
// the room that they give, and among equals have pods that are easy to place.
func (s *Search) orders(candidates []nodeID, thorough bool) [][]nodeID {
	supply := s.newSupply()
	scarce := cluster.CPU
	if supply.fill(cluster.Memory) > supply.fill(cluster.CPU) {
		scarce = cluster.Memory
	}
	type traits struct{ dearness, largest, load float64 }
	of := map[nodeID]traits{}
	for _, n := range candidates {
		// Rounding keeps small differences between like nodes from outranking their pods.
		t := traits{dearness: math.Round(50 * math.Log(s.cost[n]/float64(max(1, s.cluster.Nodes[n].Allocatable[scarce]))+1e-300))}
		if s.cluster.Nodes[n].Cordoned {
			t.dearness = math.Inf(1)
		}
		for _, p := range s.travellersOn(n) {
			t.largest, t.load = max(t.largest, s.size[p]), t.load+s.size[p]
		}
		of[n] = t
	}
	rankings := []func(a, b nodeID) int{
		func(a, b nodeID) int {
			return cmp.Or(cmp.Compare(of[b].dearness, of[a].dearness), cmp.Compare(of[a].largest, of[b].largest), cmp.Compare(of[a].load, of[b].load))
		},
		func(a, b nodeID) int {
			return cmp.Or(cmp.Compare(of[b].dearness, of[a].dearness), cmp.Compare(of[a].load, of[b].load))
		},
		func(a, b nodeID) int {
			return cmp.Or(cmp.Compare(s.cost[b], s.cost[a]), cmp.Compare(of[a].load, of[b].load))
		},
	}
	if !thorough {
		rankings = rankings[:1]
	}
	var orders [][]nodeID
	for _, ranking := range rankings {
		order := slices.SortedStableFunc(slices.Values(candidates), ranking)
		if !slices.ContainsFunc(orders, func(known []nodeID) bool { return slices.Equal(known, order) }) {
			orders = append(orders, order)
		}
	}
	return orders
}

// supply compares the room on all nodes with the requests of all pods. It rules
// out a set of nodes without placing anything.
type supply struct {
	room, demand cluster.Amounts
}

func (s *Search) newSupply() supply {
	total := supply{demand: s.demand()}
	for _, room := range s.room {
		total.room = total.room.Plus(room)
	}
	return total
}

func (s supply) fill(r cluster.Resource) float64 {
	return float64(s.demand[r]) / float64(max(1, s.room[r]))
}

// growth is the search along one order of the candidates.
type growth struct {
	*Search
	order    []nodeID
	supply   supply
	best     *outcome
	verdicts map[nodeID]Verdict
}

// keepZones takes out of the order the nodes without which a zone would have no pods.
func (g *growth) keepZones() {
	nodes := make([]*cluster.Node, len(g.order))
	for i, n := range g.order {
		nodes[i] = g.cluster.Nodes[n]
	}
	for _, node := range disruption.ZoneKeepers(g.cluster, g.policy, nodes) {
		keeper := nodeID(node.Index)
		g.verdicts[keeper] = Verdict{Cause: v1alpha1.CauseZone, Reason: fmt.Sprintf("zone %s has pods, so one of its nodes stays; nodes.emptyZones lifts that", node.Zone)}
		g.order = slices.DeleteFunc(g.order, func(n nodeID) bool { return n == keeper })
	}
}

// roomWithout returns the room that is left when the nodes are gone.
func (g *growth) roomWithout(nodes ...nodeID) cluster.Amounts {
	room := g.supply.room
	for _, n := range nodes {
		room = room.Minus(g.room[n])
	}
	return room
}

// shrink starts from all the nodes that the totals allow, and gives back those
// whose pods get stuck until the rest drain.
func (g *growth) shrink() {
	var set []nodeID
	room := g.supply.room
	for _, n := range g.order {
		if g.supply.demand.Within(room.Minus(g.room[n])) {
			set, room = append(set, n), room.Minus(g.room[n])
		}
	}
	for least := 1; ; least *= 2 {
		if g.best = g.attempt(set); len(g.best.stuck) == 0 {
			return
		}
		// Give back as much room as the stuck pods take, and more each round, since
		// constraints other than room may be what holds them.
		var short cluster.Amounts
		holding := map[nodeID]bool{}
		for _, s := range g.best.stuck {
			if holding[s.node] = true; !s.intrudes {
				short = short.Plus(g.model.Pod(s.pod).Shape.Requests)
			}
		}
		for i, given := len(set)-1, 0; i >= 0 && (given < least || !short.Within(cluster.Amounts{})); i-- {
			if n := set[i]; holding[n] {
				set, short, given = slices.Delete(set, i, i+1), short.Minus(g.room[n]), given+1
			}
		}
	}
}

// grow offers each remaining candidate to the set, and records why the rest stay.
func (g *growth) grow(thorough bool) {
	deadline := g.effort + growthEffort
	hopeful := slices.DeleteFunc(slices.Clone(g.order), memberOf(g.best.retired))
	batch := 1
	if !thorough {
		hopeful = g.screen(hopeful)
		batch = len(hopeful)
	}
	for len(hopeful) > 0 && g.effort < deadline {
		offered := hopeful[:min(batch, len(hopeful))]
		verdict, accepted := g.offer(offered)
		switch {
		case accepted && !thorough:
			batch *= 2
		case !accepted && len(offered) > 1:
			batch = len(offered) / 2
			continue
		case !accepted:
			g.verdicts[offered[0]] = verdict
		}
		hopeful = hopeful[len(offered):]
	}
}

func memberOf(nodes []nodeID) func(nodeID) bool {
	members := make(map[nodeID]bool, len(nodes))
	for _, n := range nodes {
		members[n] = true
	}
	return func(n nodeID) bool { return members[n] }
}

// screen drains the candidates one after another on top of the best outcome,
// and returns those for which that works. It is far cheaper than a whole drain for each.
func (g *growth) screen(candidates []nodeID) []nodeID {
	start := g.model.Mark()
	defer g.model.Undo(start)
	(&drain{Search: g.Search}).emptyAfresh(slices.Concat(g.best.retired, g.best.spares))
	isSpare := memberOf(g.best.spares)
	return slices.DeleteFunc(candidates, func(n nodeID) bool {
		if isSpare(n) {
			return true
		}
		mark := g.model.Mark()
		stuck := (&drain{Search: g.Search, impatient: true, failures: roomFailures}).empty([]nodeID{n})
		if len(stuck) > 0 {
			g.verdicts[n] = Verdict{Cause: v1alpha1.CauseNoFit, Reason: "with it retired too, " + g.describeStuck(stuck[0])}
			g.model.Undo(mark)
		}
		return len(stuck) > 0
	})
}

// offer tries to retire more nodes: with the spares as any other kept node, and then with them standing by.
func (g *growth) offer(nodes []nodeID) (refusal Verdict, accepted bool) {
	set := slices.Concat(g.best.retired, nodes)
	if room := g.roomWithout(set...); !g.supply.demand.Within(room) {
		return Verdict{Cause: v1alpha1.CauseCapacity, Reason: describeShortage(g.supply.demand, room)}, false
	}
	var withSpares func() *outcome
	others := slices.DeleteFunc(slices.Clone(g.best.spares), memberOf(nodes))
	if len(others) > 0 {
		withSpares = g.attemptLater(slices.Concat(set, others))
	}
	result := g.attempt(set)
	if withSpares != nil && len(result.stuck) == 0 && !g.improves(result) {
		if aided := g.holdIfStuck(withSpares(), set, others); g.improves(aided) {
			result = aided
		}
	}
	switch {
	case g.improves(result):
		g.best = result
		return Verdict{}, true
	case len(result.stuck) > 0:
		return Verdict{Cause: v1alpha1.CauseNoFit, Reason: "with it retired too, " + result.stuckBecause}, false
	case len(result.spares) > 0:
		return Verdict{Cause: v1alpha1.CauseSpare, Reason: "with it retired too, " + result.needs[result.spares[0]]}, false
	default:
		return Verdict{Cause: v1alpha1.CauseUnproven, Reason: "retiring it would save nothing"}, false
	}
}

// holdIfStuck takes the result of emptying the spares too, and if their pods did not fit, holds them as they are. Emptied
// spares may have far more room than a failure needs, which only a second plan would otherwise find.
func (g *growth) holdIfStuck(result *outcome, set, spares []nodeID) *outcome {
	if len(result.stuck) == 0 {
		return result
	}
	if result = g.attempt(set, spares...); len(result.stuck) == 0 {
		result.spares, result.held = slices.Concat(spares, result.spares), spares
		for _, n := range spares {
			result.needs[n] = g.best.needs[n]
		}
	}
	return result
}

func (g *growth) improves(o *outcome) bool {
	return len(o.stuck) == 0 && (o.saving > g.best.saving+epsilon || (o.saving > g.best.saving-epsilon && len(o.retired) > len(g.best.retired)))
}

// simplify empties as few kept nodes as it can for the same saving.
func (g *growth) simplify() {
	if !g.plain {
		g.leastSaving = g.best.saving - 2*epsilon
		defer func() { g.leastSaving = 0 }()
	}
	var sets [][]nodeID
	for count := 0; count < len(g.best.spares); count = max(1, 2*count) {
		sets = append(sets, slices.Concat(g.best.retired, g.best.spares[:count]))
	}
	for pair := range slices.Chunk(sets, 2) {
		var second func() *outcome
		if len(pair) == 2 {
			second = g.attemptLater(pair[1])
		}
		if g.prefer(g.attempt(pair[0])) || (second != nil && g.prefer(second())) {
			return
		}
	}
}

// prefer takes an outcome if it saves as much as the best, and reports whether it did.
func (g *growth) prefer(o *outcome) bool {
	if len(o.stuck) > 0 || o.saving <= g.best.saving-epsilon {
		return false
	}
	for _, n := range g.best.spares {
		g.verdicts[n] = Verdict{Cause: v1alpha1.CauseSpare, Reason: "without it, " + g.best.needs[n]}
	}
	g.best = o
	return true
}

// conclude gives every candidate its verdict.
func (g *growth) conclude() *outcome {
	for _, n := range g.order {
		if _, judged := g.verdicts[n]; !judged {
			g.verdicts[n] = Verdict{Cause: v1alpha1.CauseUnproven, Reason: "the search ended before a drain with this node was shown to work"}
		}
	}
	for _, n := range g.best.spares {
		held := slices.Contains(g.best.held, n)
		g.verdicts[n] = Verdict{Cause: v1alpha1.CauseSpare, Reason: "without it, " + g.best.needs[n], Held: held, Emptied: !held && len(g.travellersOn(n)) > 0}
	}
	for _, n := range g.best.retired {
		g.verdicts[n] = Verdict{Cause: v1alpha1.CauseDrained, Reason: describeDrain(len(g.travellersOn(n)))}
	}
	g.best.verdicts = g.verdicts
	return g.best
}
