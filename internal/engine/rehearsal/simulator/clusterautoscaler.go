package simulator

import (
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// These are the defaults of Cluster Autoscaler.
const (
	// expendableBelow is the priority under which no node is added or kept for a pod.
	expendableBelow = -10
	// utilizationThreshold is the requested share of a node under which it may be removed.
	utilizationThreshold = 0.5
	// scaleDownDelay is how long a node must have been unneeded, and also how long ago the last scale-up must be.
	scaleDownDelay = 10 * time.Minute
)

// clusterAutoscaler makes the simulated decisions of Cluster Autoscaler, with the least-waste expander.
type clusterAutoscaler struct {
	shared *nodeAutoscaler
	// unneededSince has the nodes whose pods have fitted elsewhere in every scan since the given moment.
	unneededSince map[*node]time.Duration
}

// newClusterAutoscaler returns an autoscaler that manages all worker nodes. Shared orders and drains the nodes for it.
func newClusterAutoscaler(shared *nodeAutoscaler, workers []*node) *clusterAutoscaler {
	for _, n := range workers {
		shared.addGroup(n, n.template())
	}
	return &clusterAutoscaler{shared: shared}
}

func (c *clusterAutoscaler) provisionsFor(p *pod) bool { return p.Priority >= expendableBelow }

// rank prefers the node that leaves the least of its CPU and memory unused.
func (c *clusterAutoscaler) rank(n *node, _ int, free cluster.Amounts) float64 {
	return float64(free[cpu])/float64(n.allocatable[cpu]) + float64(free[memory])/float64(n.allocatable[memory])
}

// scaleDown drains a node that has been unneeded for long enough. It drains one node at a time.
func (c *clusterAutoscaler) scaleDown() {
	a, s := c.shared, c.shared.sim
	unneeded := c.findUnneeded()
	previous := c.unneededSince
	c.unneededSince = map[*node]time.Duration{}
	for _, n := range unneeded {
		since, known := previous[n]
		if !known {
			since = s.now
		}
		c.unneededSince[n] = since
		a.scheduleScaleDown()
		if a.removals == 0 && s.now-max(since, a.lastScaleUp) >= scaleDownDelay {
			a.removals++
			a.drainAndRemove(n, fmt.Sprintf("it is %.0f%% requested, and for %s its pods have fitted elsewhere", 100*n.utilization(), s.since(since)))
		}
	}
}

// findUnneeded returns the underused nodes whose pods fit on the other nodes, if each is removed alone.
func (c *clusterAutoscaler) findUnneeded() (unneeded []*node) {
	a, model := c.shared, c.shared.sim.model
	for _, n := range a.scaleDownCandidates(func(n *node) bool { return n.utilization() < utilizationThreshold }) {
		mark := model.Mark()
		unplaced := a.simulateRemoval(n)
		model.Undo(mark)
		if len(unplaced) == 0 && a.mayShrink(n.pool, 0) {
			unneeded = append(unneeded, n)
		}
	}
	return unneeded
}
