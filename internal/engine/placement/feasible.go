package placement

import "slices"

// This file finds the nodes that pass every filter. The receiver cycle is one attempt to place one pod.

// feasibleNodesToFind is the number of feasible nodes after which the scheduler stops looking, by its own formula.
func feasibleNodesToFind(nodeCount int) int {
	const leastNodes, leastPercent = 100, 5
	percent := max(leastPercent, 50-nodeCount/125)
	return max(leastNodes, nodeCount*percent/100)
}

// findFeasible fills c.feasible with nodes that pass every filter. It tries the nodes whose status is Open, starting at
// nextStart and wrapping around, and stops when it has found as many as feasibleNodesToFind returns.
func (c *cycle) findFeasible() {
	const leastBatch = 64
	c.feasible = c.feasible[:0]
	if c.spreadRejectsAll() {
		return
	}
	enough := feasibleNodesToFind(len(c.nodes))
	start, _ := slices.BinarySearch(c.open, NodeID(c.nextStart))
	for _, untried := range [...][]NodeID{c.open[start:], c.open[:start]} {
		for len(untried) > 0 {
			found := len(c.feasible)
			batch := min(len(untried), max(leastBatch, enough-found))
			c.feasible = append(c.feasible, untried[:batch]...)
			untried = untried[batch:]
			found += len(c.keepFeasible(c.feasible[found:]))
			c.feasible = c.feasible[:min(found, enough)]
			if found >= enough {
				c.nextStart = (int(c.feasible[enough-1]) + 1) % len(c.nodes)
				return
			}
		}
	}
}

// keepFeasible keeps, in place, the nodes that pass every filter. It gives the same answer as calling filter
// for each node, but runs one filter at a time over all of them, and skips the filters that no node can fail.
func (c *cycle) keepFeasible(nodes []NodeID) []NodeID {
	nodes = c.keepWithRoom(nodes)
	if c.static.anyFails {
		nodes = c.static.keepPassing(nodes)
	}
	if len(c.antiAffinity.conflicts) > 0 {
		nodes = c.antiAffinity.keepWithoutConflict(nodes)
	}
	for _, counts := range c.ownAntiAffinity {
		nodes = counts.keepAtMost(nodes, 0, true)
	}
	for _, counts := range c.existingAntiAffinity {
		nodes = counts.keepAtMost(nodes, 0, true)
	}
	for _, s := range c.hardSpreads {
		nodes = s.peers.keepAtMost(nodes, s.maxPeers, false)
	}
	// The steps above do not check host ports, attach limits or extended resources, none of which a plain pod uses. Nor do
	// they check pod affinity, or the policy's limits on a node's pod count and requests. keepWithRoom has checked the
	// limit on expected use, Caps.Load.
	capsBesidesLoad := c.Caps != Caps{Load: c.Caps.Load}
	if !c.pod.onlyCPUAndMemory || len(c.affinity) > 0 || capsBesidesLoad {
		nodes = slices.DeleteFunc(nodes, func(n NodeID) bool { return c.filter(n) != 0 })
	}
	return nodes
}

// keepPassing keeps, in place, the nodes that fail no static filter. A static filter is one whose result
// does not depend on other pods, such as a node selector or a taint.
func (s *static) keepPassing(nodes []NodeID) []NodeID {
	kept := 0
	for _, n := range nodes {
		nodes[kept] = n
		kept += oneIf(s.nodes[n].failed == 0)
	}
	return nodes[:kept]
}

// keepAtMost keeps, in place, the nodes whose topology domain has a count of at most limit. It keeps the nodes that lack
// the topology's label only if keepUnlabelled is true.
func (s *domainSums) keepAtMost(nodes []NodeID, limit int64, keepUnlabelled bool) []NodeID {
	domainOf, sums, kept := s.topology.domainOf, s.sums, 0
	for _, n := range nodes {
		nodes[kept] = n
		if domain := domainOf[n]; domain != noDomain {
			kept += oneIf(sums[domain] <= limit)
		} else {
			kept += oneIf(keepUnlabelled)
		}
	}
	return nodes[:kept]
}

// oneIf compiles without a branch. The loops above use it because a processor cannot predict which nodes pass.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
