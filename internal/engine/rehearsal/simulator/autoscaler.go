package simulator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
)

const (
	// scaleUpLag is how long an autoscaler takes to notice a Pending pod.
	scaleUpLag = 10 * time.Second
	// scaleDownLag is the time from a change in the cluster to the next scan for nodes to remove.
	scaleDownLag = time.Minute
	// maxScaleDownCandidates bounds the nodes that one scan tries to empty, as both autoscalers do.
	maxScaleDownCandidates = 100
	// maxNodes is Kubernetes' own limit. It bounds a pool that has no maximum.
	maxNodes = 5000
)

// autoscalerStrategy has the decisions in which Cluster Autoscaler and Karpenter differ.
type autoscalerStrategy interface {
	// provisionsFor reports whether a pod matters enough to add or keep a node for it.
	provisionsFor(p *pod) bool
	// rank rates a new node that would leave some pods Pending, and have some room free. The lowest rank wins.
	rank(n *node, podsLeft int, free cluster.Amounts) float64
	// scaleDown is one scan for nodes to remove or replace.
	scaleDown()
}

// nodeAutoscaler has what Cluster Autoscaler and Karpenter share: the node groups, scaling up, and the trial removals for
// scaling down. Trials, or what-ifs, run on the scheduler's model and are then undone.
type nodeAutoscaler struct {
	sim *simulation
	// strategy is nil if the scenario has no autoscaler. Name is its name in package cluster.
	strategy autoscalerStrategy
	name     string
	// groups is empty if there is no autoscaler, or it manages no node. Then it does nothing.
	groups []*nodeGroup
	// managedPools has the pools that have a group.
	managedPools map[string]bool

	// scaleUpScheduled and scaleDownScheduled are set while a timer for that scan runs.
	scaleUpScheduled, scaleDownScheduled bool
	// lastScaleUp is when a node was last ordered.
	lastScaleUp time.Duration
	// removals counts the nodes that are being drained or replaced.
	removals int
}

// nodeGroup is a kind of node that can be ordered: one instance type, in one zone of one pool.
type nodeGroup struct {
	key      nodeGroupKey
	template whatif.NodeTemplate
	// daemons has a template for each DaemonSet pod and static pod that a new node runs.
	daemons []*replay.Slot
	// next is the node, not yet part of the cluster, that the next order boots, or nil if none has been needed yet. Pods
	// are tried on it in what-ifs.
	next *node
	// ordered counts the nodes that have been ordered from the group.
	ordered int
}

type nodeGroupKey struct{ pool, zone, instanceType string }

// start sets up the scenario's autoscaler, with a group for each kind of node that it manages.
func (a *nodeAutoscaler) start() {
	s := a.sim
	a.managedPools = map[string]bool{}
	a.lastScaleUp = -never
	workers := s.nodesWhere(func(n *node) bool { return n.spec.Worker() })
	switch s.scenario.Spec.Assume.Autoscaler {
	case v1alpha1.AutoscalerKarpenter:
		a.name = cluster.Karpenter
		a.strategy = newKarpenter(a, workers)
	case v1alpha1.AutoscalerCluster:
		a.name = cluster.ClusterAutoscaler
		a.strategy = newClusterAutoscaler(a, workers)
	default:
	}
	a.scheduleScaleDown()
}

// addGroup adds a group of nodes like the template, with the pool and the DaemonSets of an existing node, unless there is
// such a group.
func (a *nodeAutoscaler) addGroup(existing *node, template whatif.NodeTemplate) {
	key := nodeGroupKey{pool: existing.pool, zone: template.Example.Zone, instanceType: template.Example.InstanceType}
	if key.instanceType == "" {
		key.instanceType = fmt.Sprint(template.Example.Capacity)
	}
	if !slices.ContainsFunc(a.groups, func(g *nodeGroup) bool { return g.key == key }) {
		a.groups = append(a.groups, &nodeGroup{key: key, template: template, daemons: existing.daemons})
		a.managedPools[existing.pool] = true
	}
}

// needsNode reports whether the autoscaler makes sure that a pod has a node.
// It does not do so for a pod that the scheduler tries on no node, nor for a batch pod that runs only on idle capacity.
func (a *nodeAutoscaler) needsNode(p *pod) bool {
	return p.Obstacle == nil && !p.workload.colocated && a.strategy.provisionsFor(p)
}

// poolSize counts a pool's nodes, including those that are booting.
func (a *nodeAutoscaler) poolSize(pool string) (nodes int) {
	for _, n := range a.sim.nodes {
		if n.state != absent && n.pool == pool {
			nodes++
		}
	}
	return nodes
}

func (a *nodeAutoscaler) mayGrow(pool string) bool {
	limit := a.sim.scenario.Policy.Nodes.Groups[pool].Max
	return a.sim.meter.totals.FinalNodes < maxNodes && (limit == nil || a.poolSize(pool) < *limit)
}

// mayShrink reports whether a pool can lose a node besides those that are already chosen for removal.
func (a *nodeAutoscaler) mayShrink(pool string, alreadyChosen int) bool {
	return a.poolSize(pool)-alreadyChosen > a.sim.scenario.Policy.Nodes.Groups[pool].Min
}

// scheduleScaleUp sets the timer for a scale-up, if a Pending pod needs a node.
func (a *nodeAutoscaler) scheduleScaleUp() {
	if len(a.groups) > 0 && !a.scaleUpScheduled && slices.ContainsFunc(a.sim.scheduler.queue, a.needsNode) {
		a.scaleUpScheduled = true
		a.sim.after(scaleUpLag, a.scaleUp)
	}
}

// scaleUp orders nodes for the Pending pods that the booting nodes will not hold.
func (a *nodeAutoscaler) scaleUp() {
	s := a.sim
	a.scaleUpScheduled = false
	waiting := slices.DeleteFunc(slices.Clone(s.scheduler.queue), func(p *pod) bool { return !a.needsNode(p) })
	s.sortLargestFirst(waiting)
	retryWasDue := s.scheduler.retry
	mark := s.model.Mark()
	for _, n := range s.nodes {
		if n.state == booting {
			waiting = a.pack(waiting, n)
		}
	}
	for len(waiting) > 0 {
		group := a.bestGroup(waiting, func(n *node, _ int) bool { return a.mayGrow(n.pool) })
		if group == nil {
			break
		}
		n := group.next
		left := a.pack(waiting, n)
		example := waiting[slices.IndexFunc(waiting, func(p *pod) bool { return s.model.NodeOf(p.id) == n.id })]
		a.order(group, fmt.Sprintf("to hold %d of the Pending pods, such as %s", len(waiting)-len(left), example), nil)
		s.model.SetStatus(n.id, placement.Open) // The node's pods count in the topologies by which the next node is chosen.
		waiting = left
	}
	s.model.Undo(mark)
	s.scheduler.retry = retryWasDue // An order changes nothing for the scheduler until the node has booted.
}

// order boots the group's next node, and then calls done, which may be nil.
func (a *nodeAutoscaler) order(group *nodeGroup, why string, done func()) {
	n := group.next
	group.next = nil
	group.ordered++
	a.lastScaleUp = a.sim.now
	n.provision(why, done)
}

// pack opens a node in the model, binds to it the pods that fit, and returns the others. The caller undoes that.
func (a *nodeAutoscaler) pack(pods []*pod, n *node) (left []*pod) {
	model := a.sim.model
	model.SetStatus(n.id, placement.Open)
	for _, p := range pods {
		if model.FirstFit(p.id, []placement.NodeID{n.id}, nil) == placement.Nowhere {
			left = append(left, p)
		} else {
			model.Bind(p.id, n.id)
		}
	}
	return left
}

// bestGroup tries the pods on a new node of each group. It returns the best group whose node takes some of them
// and is acceptable, or nil. Of groups with the same rank it prefers the cheapest, and then the least used.
func (a *nodeAutoscaler) bestGroup(pods []*pod, acceptable func(n *node, podsLeft int) bool) (best *nodeGroup) {
	s := a.sim
	var bestRank []float64
	for _, group := range a.groups {
		if s.lifecycle.zoneIsDown(group.template.Example.Zone) {
			continue
		}
		if group.next == nil {
			group.next = s.addNodeFrom(group.template, group.daemons)
		}
		n := group.next
		mark := s.model.Mark()
		left := a.pack(pods, n)
		free := s.model.Free(n.id)
		s.model.Undo(mark)
		if len(left) == len(pods) || !acceptable(n, len(left)) {
			continue
		}
		rank := []float64{a.strategy.rank(n, len(left), free), n.monthlyCost, float64(group.ordered)}
		if best == nil || slices.Compare(rank, bestRank) < 0 {
			best, bestRank = group, rank
		}
	}
	return best
}

// scheduleScaleDown sets the timer for a scan. It must be called after any change that may let a node be removed.
func (a *nodeAutoscaler) scheduleScaleDown() {
	if len(a.groups) == 0 || a.scaleDownScheduled {
		return
	}
	a.scaleDownScheduled = true
	a.sim.after(scaleDownLag, func() {
		a.scaleDownScheduled = false
		a.strategy.scaleDown()
	})
}

// utilization returns the requested share of the node's CPU or of its memory, whichever is higher.
func (n *node) utilization() float64 { return n.requested().Share(n.view.Advertised()) }

// scaleDownCandidates returns the eligible nodes that nothing forbids the autoscaler to drain, emptiest first.
func (a *nodeAutoscaler) scaleDownCandidates(eligible func(*node) bool) []*node {
	nodes := a.sim.nodesWhere(func(n *node) bool {
		return n.state == up && a.managedPools[n.pool] && !n.view.Cordoned && eligible(n) &&
			len(disruption.NodeBlockers(a.sim.scenario.Policy, n.spec)) == 0 && !a.hasBlockingPod(n)
	})
	slices.SortStableFunc(nodes, func(x, y *node) int { return cmp.Compare(x.utilization(), y.utilization()) })
	return nodes[:min(len(nodes), maxScaleDownCandidates)]
}

// hasBlockingPod reports whether one of a node's pods forbids a drain. If the pod does so only for a time, another scan is
// scheduled.
func (a *nodeAutoscaler) hasBlockingPod(n *node) bool {
	s := a.sim
	for _, p := range n.pods {
		if p.isNew() && disruption.AutoscalerWaits(a.name, p.Pod, s.now-p.createdAt) {
			a.scheduleScaleDown()
			return true
		}
		if !p.PerNode && s.budgets.whyNotEvictable(p) != "" {
			return true
		}
		if len(disruption.WithoutBudgets(disruption.EvictionBlockersUnder(a.name, s.scenario.Policy, p.Pod))) > 0 {
			return true
		}
	}
	return false
}

// simulateRemoval takes a node out of the model, schedules its pods, and returns those that fit nowhere. The caller undoes that.
func (a *nodeAutoscaler) simulateRemoval(n *node) (unplaced []*pod) {
	s := a.sim
	s.model.SetStatus(n.id, placement.Gone)
	pods := n.evictablePods()
	for _, id := range s.model.PodsOn(n.id) {
		if p := s.pods[id]; p.node != n { // An earlier what-if has put the pod here.
			pods = append(pods, p)
		}
	}
	pods = slices.DeleteFunc(pods, func(p *pod) bool { return p.phase == terminating || !a.needsNode(p) })
	s.sortLargestFirst(pods)
	for _, p := range pods {
		if !s.model.Evict(p.id) {
			unplaced = append(unplaced, p)
		}
	}
	return unplaced
}

// drainAndRemove removes a node once it is empty, or uncordons it if the drain is blocked.
// The caller must have counted the node in a.removals, and either outcome takes it off that count.
func (a *nodeAutoscaler) drainAndRemove(n *node, cause string) {
	a.sim.drainer.start(n, "by the autoscaler", func(blocker string) {
		a.removals--
		if blocker != "" {
			n.setCordon(false)
			a.sim.log.nodeEvent(v1alpha1.EventUntainted, n, "the autoscaler has given up: %s", blocker)
		} else if n.state != absent {
			n.remove(0, cause)
		}
		a.scheduleScaleDown()
	})
}
