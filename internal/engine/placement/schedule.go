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

	// The first entry is for the nodes that are in no zone, and the rest are for the zones in order.
	var zoneOf []int32
	entries := 1
	if zonePeers != nil {
		zoneOf = zonePeers.topology.domainOf
		entries += zonePeers.topology.domains
	}
	c.domainBest = resized(c.domainBest, entries)
	clear(c.domainBest)
	// bounds has a cheap upper bound on each node's resource score, which saves computing most of the exact ones.
	totals, bounds, domainBest := c.totals, c.scoreBounds.byNode, c.domainBest
	for i, n := range c.feasible {
		best := &domainBest[0]
		if zoneOf != nil {
			best = &domainBest[zoneOf[n]+1]
		}
		mayBeatBest := rankOf(totals[i]+int64(bounds[n]), n) > *best
		// Where each node is a domain, a node's ID is also the number of its domain.
		hasPeers := nodePeers != nil && nodePeers.sums[n] != 0
		switch {
		case hasPeers && mayBeatBest:
			c.finalists = append(c.finalists, exactRank(i))
		case hasPeers: // It cannot win, but its raw spread score is part of the range that scales the others.
			c.spreadScorer.observe(n)
		case mayBeatBest:
			*best = max(*best, exactRank(i))
		}
	}
	for _, best := range domainBest {
		if best != 0 {
			c.finalists = append(c.finalists, best)
		}
	}
}
