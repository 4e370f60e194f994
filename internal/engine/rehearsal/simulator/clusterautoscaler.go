package simulator

import (
	"fmt"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// expendableBelow is the priority under which Cluster Autoscaler, by default, adds or keeps no node for a pod.
const expendableBelow = -10

// clusterAutoscaler makes the simulated decisions of Cluster Autoscaler, with the least-waste expander.
type clusterAutoscaler struct {
	shared   *nodeAutoscaler
	settings cluster.ScaleDown
	// unneededSince has the nodes whose pods have fitted elsewhere in every scan since the given moment.
	unneededSince map[*node]time.Duration
}

// newClusterAutoscaler returns an autoscaler that can order nodes like the examples. Shared orders and drains the nodes for it.
func newClusterAutoscaler(shared *nodeAutoscaler, examples []*node) *clusterAutoscaler {
	for _, n := range examples {
		shared.addGroup(n.spec, n.daemons)
	}
	c := &clusterAutoscaler{shared: shared, settings: shared.sim.scenario.Cluster.ScaleDown}
	switch shared.sim.variant.Changes.Lifted {
	case cluster.RuleNoScaleDown:
		c.settings.Disabled = false
	case cluster.RuleScaleDownThreshold:
		c.settings.Threshold = max(c.settings.Threshold, cluster.AdvisedThreshold)
	}
	return c
}

func (c *clusterAutoscaler) provisionsFor(p *pod) bool { return p.Priority >= expendableBelow }

func (c *clusterAutoscaler) sortPending(pods []*pod) { c.shared.sim.sortLargestFirst(pods) }

// chooseGroup prefers the node that leaves the least of its CPU and memory unused, then the cheapest, and then the least ordered.
func (c *clusterAutoscaler) chooseGroup(pods []*pod) (best *nodeGroup) {
	var bestRank []float64
	for _, group := range c.shared.groups {
		if !c.shared.mayOrder(group) {
			continue
		}
		left, free := c.shared.tryGroup(group, pods)
		allocatable := group.next.allocatable
		waste := float64(free[cpu])/float64(allocatable[cpu]) + float64(free[memory])/float64(allocatable[memory])
		rank := []float64{waste, group.monthlyCost, float64(group.ordered)}
		if len(left) < len(pods) && (best == nil || slices.Compare(rank, bestRank) < 0) {
			best, bestRank = group, rank
		}
	}
	return best
}

// scaleDown drains a node that has been unneeded for long enough. It drains one node at a time.
func (c *clusterAutoscaler) scaleDown() {
	if c.settings.Disabled {
		return
	}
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
		if a.removals == 0 && s.now-since >= c.settings.UnneededTime && s.now-a.lastScaleUp >= c.settings.DelayAfterAdd {
			a.removals++
			a.drainAndRemove(n, fmt.Sprintf("it is %.0f%% requested, and for %s its pods have fitted elsewhere", 100*n.utilization(), s.since(since)))
		}
	}
}

// findUnneeded returns the underused nodes whose pods fit on the other nodes, if each is removed alone.
func (c *clusterAutoscaler) findUnneeded() (unneeded []*node) {
	a, model := c.shared, c.shared.sim.model
	underused := func(n *node) bool { return n.utilization() < c.settings.Threshold }
	for _, n := range a.scaleDownCandidates(underused, (*node).utilization) {
		mark := model.Mark()
		unplaced := a.simulateRemoval(n)
		model.Undo(mark)
		if len(unplaced) == 0 && a.mayRemove([]*node{n}, nil) {
			unneeded = append(unneeded, n)
		}
	}
	return unneeded
}
