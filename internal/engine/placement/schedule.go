package placement

import "math"

// Schedule returns the node that the scheduler would choose for an
// unbound pod, or Nowhere. It does not bind the pod. The scheduler breaks ties
// at random; the model takes the first node by name.
func (m *Model) Schedule(p PodID) NodeID {
	c := m.begin(p, allNodes)
	defer c.end()
	c.findFeasible()
	if len(c.feasible) == 0 {
		return Nowhere
	}
	// The plugins for resources and for spread are the costly ones, so they run only on the nodes that can still win.
	all := plugins()
	c.score(all[:cheapPlugins])
	scorer := &c.spreadScorer
	scorer.begin(c)
	defer scorer.end()
	c.findFinalists()
	for _, finalist := range c.finalists {
		scorer.observe(finalist.node())
	}
	var best nodeRank
	for _, finalist := range c.finalists {
		best = max(best, finalist.plus(spreadWeight*scorer.score(finalist.node())))
	}
	return best.node()
}

// nodeRank packs a score and a node into one number, so that the higher score compares
// as greater, and among equal scores the lower NodeID. Zero stands for no node.
type nodeRank int64

func rankOf(score int64, n NodeID) nodeRank { return nodeRank(score<<32 | int64(math.MaxInt32-n)) }

func (r nodeRank) plus(score int64) nodeRank { return r + nodeRank(score<<32) }

func (r nodeRank) node() NodeID { return math.MaxInt32 - NodeID(r) }

// findFinalists fills c.finalists with the feasible nodes that can win, ranked by every score but spread.
//
// A peer is a pod that one of this pod's topology spread constraints selects. The nodes of one zone that have no peer all
// get the same spread score, so only the best of them can win. A node that has peers gets a lower spread score than those,
// so it can win only if it outranks the best of them.
func (c *cycle) findFinalists() {
	c.finalists = c.finalists[:0]
	exactRank := func(i int) nodeRank { return rankOf(c.totals[i]+c.resourceScore(c.feasible[i]), c.feasible[i]) }
	nodePeers, zonePeers, ok := c.spreadScorer.split(len(c.nodes))
	if !ok || c.pod.Constraints.MostAllocated { // The bounds below hold only for least-allocated scoring.
		for i := range c.feasible {
			c.finalists = append(c.finalists, exactRank(i))
		}
		return
	}

	leaders := zoneLeaders{bounds: c.scoreBounds.byNode}
	entries := 1
	if zonePeers != nil {
		leaders.zoneOf = zonePeers.topology.domainOf
		entries += zonePeers.topology.domains
	}
	if nodePeers != nil {
		leaders.peersOn = nodePeers.sums // Where each node is a domain, a node's ID is also the number of its domain.
	}
	c.domainBest = resized(c.domainBest, entries)
	clear(c.domainBest)
	leaders.best = c.domainBest
	for i := leaders.nextToScore(c.feasible, c.totals, 0); i < len(c.feasible); i = leaders.nextToScore(c.feasible, c.totals, i+1) {
		switch n := c.feasible[i]; {
		case !leaders.hasPeers(n):
			best := leaders.bestBeside(n)
			*best = max(*best, exactRank(i))
		case leaders.mayLead(n, c.totals[i]):
			c.finalists = append(c.finalists, exactRank(i))
		default: // It cannot win, but its raw spread score is part of the range that scales the others.
			c.spreadScorer.observe(n)
		}
	}
	for _, best := range leaders.best {
		if best != 0 {
			c.finalists = append(c.finalists, best)
		}
	}
}

// zoneLeaders tracks, for each zone, the best node so far that has no peer.
type zoneLeaders struct {
	// best has a first entry for the nodes that are in no zone, and then one for each zone.
	best []nodeRank
	// The rest are indexed by node. Bounds has a cheap upper bound on the resource score.
	// ZoneOf and peersOn are nil if the pod is not spread over zones, or over nodes.
	bounds  []uint8
	zoneOf  []int32
	peersOn []int64
}

func (z *zoneLeaders) hasPeers(n NodeID) bool { return z.peersOn != nil && z.peersOn[n] != 0 }

// bestBeside returns the entry of a node's zone.
func (z *zoneLeaders) bestBeside(n NodeID) *nodeRank {
	if z.zoneOf == nil {
		return &z.best[0]
	}
	return &z.best[z.zoneOf[n]+1]
}

// mayLead reports whether a node could outrank the best of its zone. Total is the sum of its other scores.
func (z *zoneLeaders) mayLead(n NodeID, total int64) bool {
	return rankOf(total+int64(z.bounds[n]), n) > *z.bestBeside(n)
}

// nextToScore returns the first position, from start on, of a node that has peers or may lead its zone, or len(nodes).
// Most nodes are passed over, so this loop is kept apart from the scoring.
func (z *zoneLeaders) nextToScore(nodes []NodeID, totals []int64, start int) int {
	for i := start; i < len(nodes); i++ {
		if z.mayLead(nodes[i], totals[i]) || z.hasPeers(nodes[i]) {
			return i
		}
	}
	return len(nodes)
}
