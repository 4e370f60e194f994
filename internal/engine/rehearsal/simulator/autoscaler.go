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
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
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
	// sortPending puts pods in the order in which they are packed onto new nodes.
	sortPending(pods []*pod)
	// chooseGroup returns the group from which to order the next node for some Pending pods, or nil if none would help.
	chooseGroup(pods []*pod) *nodeGroup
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
	// hasGroup has the key of each group.
	hasGroup map[nodeGroupKey]bool

	// scaleUpScheduled and scaleDownScheduled are set while a timer for that scan runs.
	scaleUpScheduled, scaleDownScheduled bool
	// lastScaleUp is when a node was last ordered.
	lastScaleUp time.Duration
	// removals counts the nodes that are being drained or replaced.
	removals int
}

// nodeGroup is a kind of node that can be ordered: one instance type, in one zone of one pool.
type nodeGroup struct {
	key     nodeGroupKey
	example *cluster.Node
	// daemons has a template for each DaemonSet pod and static pod that a new node runs.
	daemons []*replay.Slot
	// monthlyCost and bounds are those of each node, and room is what its daemons leave for other pods.
	monthlyCost float64
	bounds      []policy.SizeBound
	room        cluster.Amounts
	// next is the node, not yet part of the cluster, that the next order boots, or nil if none has been needed yet. Pods
	// are tried on it in what-ifs.
	next *node
	// ordered counts the nodes that have been ordered from the group.
	ordered int
}

type nodeGroupKey struct {
	nodeSite
	instanceType string
}

// nodeSite is equal for nodes that differ at most in their instance type.
type nodeSite struct {
	pool, group, zone string
	platform          cluster.Platform
}

func (a *nodeAutoscaler) siteOf(spec *cluster.Node) nodeSite {
	rules := a.sim.scenario.Policy
	return nodeSite{pool: rules.Pool(spec), group: rules.Group(spec), zone: spec.Zone, platform: spec.Platform}
}

// start sets up the scenario's autoscaler, with a group for each kind of node that it manages.
func (a *nodeAutoscaler) start() {
	s := a.sim
	a.hasGroup = map[nodeGroupKey]bool{}
	a.lastScaleUp = -never
	switch s.scenario.Spec.Assume.Autoscaler {
	case v1alpha1.AutoscalerKarpenter:
		a.name = cluster.Karpenter
		a.strategy = newKarpenter(a, a.claimNodes())
	case v1alpha1.AutoscalerCluster:
		a.name = cluster.ClusterAutoscaler
		a.strategy = newClusterAutoscaler(a, a.claimNodes())
	default:
	}
	a.scheduleScaleDown()
}

// claimNodes marks the worker nodes that the autoscaler manages, or all of them if it manages none today.
// It returns those whose kind can still be ordered.
func (a *nodeAutoscaler) claimNodes() []*node {
	s := a.sim
	nodes := s.nodesWhere(func(n *node) bool { return n.spec.Worker() && s.scenario.Cluster.AutoscalerOf(n.spec) == a.name })
	if len(nodes) == 0 {
		nodes = s.nodesWhere(func(n *node) bool { return n.spec.Worker() })
	}
	for _, n := range nodes {
		n.autoscaled = true
	}
	return slices.DeleteFunc(nodes, func(n *node) bool {
		return n.state == absent && s.variant.Changes.ReplacedNodes[s.scenario.Cluster.Node(n.spec.Name)]
	})
}

// addGroup adds a group of nodes like an example, with some DaemonSets, unless there is such a group.
func (a *nodeAutoscaler) addGroup(example *cluster.Node, daemons []*replay.Slot) {
	s := a.sim
	spec := example.Sibling("")
	key := nodeGroupKey{nodeSite: a.siteOf(spec), instanceType: spec.TypeName()}
	if a.hasGroup[key] {
		return
	}
	group := &nodeGroup{
		key: key, example: spec, daemons: daemons,
		monthlyCost: s.scenario.Policy.NodeCost(spec), bounds: s.scenario.Policy.SizeBounds(spec),
		room: spec.Scaled(s.variant.Overcommit).Advertised(),
	}
	for _, slot := range daemons {
		group.room = group.room.Minus(s.shapes.Reserved(slot.Pod).Requests)
	}
	a.groups = append(a.groups, group)
	a.hasGroup[key] = true
}

// nextNode returns the node that a group's next order boots.
func (a *nodeAutoscaler) nextNode(group *nodeGroup) *node {
	if group.next == nil {
		group.next = a.sim.addNodeLike(group.example, group.daemons)
		group.next.autoscaled = true
	}
	return group.next
}

// needsNode reports whether the autoscaler makes sure that a pod has a node.
// It does not do so for a pod that the scheduler tries on no node, nor for a batch pod that runs only on idle capacity.
func (a *nodeAutoscaler) needsNode(p *pod) bool {
	return p.Obstacle == nil && !p.workload.colocated && !p.refused && a.strategy.provisionsFor(p)
}

// countsIn reports whether a node counts towards a bound on the size of a group.
func (n *node) countsIn(bound policy.SizeBound) bool {
	return slices.ContainsFunc(n.bounds, bound.SameNodes)
}

// sizeUnder counts the nodes that a bound is about, including those that are booting.
func (a *nodeAutoscaler) sizeUnder(bound policy.SizeBound) int {
	return len(a.sim.nodesWhere(func(n *node) bool { return n.state != absent && n.countsIn(bound) }))
}

// mayOrder reports whether a group's zone is up, and its bounds allow another node once some nodes have left.
func (a *nodeAutoscaler) mayOrder(group *nodeGroup, leaving ...*node) bool {
	full := func(bound policy.SizeBound) bool { return a.sizeUnder(bound)-countIn(bound, leaving) >= bound.Max }
	return a.sim.meter.totals.FinalNodes < maxNodes && !a.sim.lifecycle.zoneIsDown(group.key.zone) && !slices.ContainsFunc(group.bounds, full)
}

// mayRemove reports whether some nodes can all go without a group falling under its minimum. Replacement may be nil.
func (a *nodeAutoscaler) mayRemove(leaving []*node, replacement *nodeGroup) bool {
	underMinimum := func(bound policy.SizeBound) bool {
		left := a.sizeUnder(bound) - countIn(bound, leaving)
		if replacement != nil && slices.ContainsFunc(replacement.bounds, bound.SameNodes) {
			left++
		}
		return left < bound.Min && (!bound.OfAutoscaler || a.sim.variant.Changes.Lifted != cluster.RuleGroupMinimum)
	}
	return !slices.ContainsFunc(leaving, func(n *node) bool { return slices.ContainsFunc(n.bounds, underMinimum) })
}

func countIn(bound policy.SizeBound, nodes []*node) (count int) {
	for _, n := range nodes {
		if n.countsIn(bound) {
			count++
		}
	}
	return count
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
	a.strategy.sortPending(waiting)
	retryWasDue := s.scheduler.retry
	mark := s.model.Mark()
	for _, n := range s.nodes {
		if n.state == booting {
			waiting = a.pack(waiting, n)
		}
	}
	for len(waiting) > 0 {
		group := a.strategy.chooseGroup(waiting)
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
	n := a.nextNode(group)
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

// tryGroup returns the pods that a new node of a group would not hold, and the room that it would have left. It changes nothing.
func (a *nodeAutoscaler) tryGroup(group *nodeGroup, pods []*pod) (left []*pod, free cluster.Amounts) {
	n, model := a.nextNode(group), a.sim.model
	defer model.Undo(model.Mark())
	left = a.pack(pods, n)
	return left, model.Free(n.id)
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

// scaleDownCandidates returns the eligible nodes that nothing forbids the autoscaler to drain, lowest rank first.
func (a *nodeAutoscaler) scaleDownCandidates(eligible func(*node) bool, rank func(*node) float64) []*node {
	ranks := map[*node]float64{}
	nodes := a.sim.nodesWhere(func(n *node) bool {
		return n.state == up && n.autoscaled && !n.view.Cordoned && eligible(n) &&
			len(disruption.NodeBlockers(a.sim.scenario.Policy, n.spec)) == 0 && !a.hasBlockingPod(n)
	})
	for _, n := range nodes {
		ranks[n] = rank(n)
	}
	slices.SortStableFunc(nodes, func(x, y *node) int { return cmp.Compare(ranks[x], ranks[y]) })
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

// simulateRemoval takes nodes out of the model, schedules their pods, and returns those that fit nowhere. The caller undoes that.
func (a *nodeAutoscaler) simulateRemoval(nodes ...*node) (unplaced []*pod) {
	s := a.sim
	var pods []*pod
	for _, n := range nodes {
		s.model.SetStatus(n.id, placement.Gone)
		pods = append(pods, n.evictablePods()...)
		for _, id := range s.model.PodsOn(n.id) {
			if p := s.pods[id]; p.node != n { // An earlier what-if has put the pod here.
				pods = append(pods, p)
			}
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
