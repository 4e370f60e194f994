package simulator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
)

type nodeState int

const (
	// absent nodes have been removed, or have not been ordered yet. They cost nothing.
	absent nodeState = iota
	// booting nodes have been ordered, and the scheduler does not see them yet.
	booting
	up
	// down nodes are still in the API, and run nothing.
	down
)

// node is a simulated machine and its Node object.
type node struct {
	sim *simulation
	id  placement.NodeID
	// spec is the real machine. View is the simulation's own copy that the scheduler sees:
	// it has the current taints and cordon, and the advertised allocatable.
	spec, view *cluster.Node
	// allocatable repeats spec.Allocatable, so that the many reads of it follow no pointer.
	allocatable cluster.Amounts
	pool        string
	monthlyCost float64
	// bounds has the least and the greatest size of each set of nodes that the node counts in.
	bounds []policy.SizeBound
	// autoscaled is whether the simulated autoscaler may remove the node.
	autoscaled bool
	// daemons has the slots of the DaemonSet pods and the static pods, which begin and end with the node. A slot has a
	// pod's template and its recorded use.
	daemons []*replay.Slot

	state nodeState
	// generation counts the changes of state, so that a timer can tell that it is out of date.
	generation int
	// pods is in the order of binding. trackedPods has, in the same order, those that the kubelet follows one by one. The
	// others are only summed, by fastPath.
	pods, trackedPods []*pod
	// lastPodChange is when a pod was last bound to the node or removed from it.
	lastPodChange time.Duration
	// lastReplacement is the last pod bound here that replaces one which was lost, or nil.
	lastReplacement *pod

	kubelet nodeKubelet
	// agent is Plimsoll's node agent. It is nil until a batch event's ColocationPool selects the node, or an OnlinePool
	// first syncs.
	agent *nodeAgent
}

// addNode adds an absent node, which the model must already have under the ID.
func (s *simulation) addNode(id placement.NodeID, spec, view *cluster.Node, daemons []*replay.Slot) *node {
	view.Taints = slices.Clone(view.Taints)
	view.Other = maps.Clone(view.Other)
	n := &node{
		sim: s, id: id, spec: spec, view: view, allocatable: spec.Allocatable, daemons: daemons,
		pool: s.scenario.Policy.Pool(spec), monthlyCost: s.scenario.Policy.NodeCost(spec), bounds: s.scenario.Policy.SizeBounds(spec),
	}
	n.kubelet = nodeKubelet{sim: s, node: n, thresholds: s.scenario.Thresholds(spec), nextCheck: never}
	s.nodes = append(s.nodes, n)
	s.dirtyNodes.queued = append(s.dirtyNodes.queued, false)
	s.fastPath.addNode()
	return n
}

// addNodeLike adds an absent node like an example. Until the node
// is up and runs its DaemonSet pods, their requests are taken off what the scheduler sees of it.
func (s *simulation) addNodeLike(example *cluster.Node, daemons []*replay.Slot) *node {
	spec := example.Sibling(fmt.Sprint("probe-", len(s.nodes)))
	view := spec.Scaled(s.variant.Overcommit)
	for _, slot := range daemons {
		view.Allocatable = view.Allocatable.Minus(s.shapes.Reserved(slot.Pod).Requests)
		view.PodSlots--
	}
	return s.addNode(s.model.AddNode(view), spec, view, daemons)
}

// nodesWhere returns a new slice of the nodes that match, in the order of their IDs.
func (s *simulation) nodesWhere(matches func(*node) bool) (nodes []*node) {
	for _, n := range s.nodes {
		if matches(n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// registered reports whether the API has the Node.
func (n *node) registered() bool { return n.state == up || n.state == down }

// requested returns the sum of the requests of the node's pods, as the scheduler counts it.
func (n *node) requested() cluster.Amounts { return n.view.Advertised().Minus(n.sim.model.Free(n.id)) }

// evictablePods returns a new slice of the pods that a drain has to move.
func (n *node) evictablePods() []*pod {
	return slices.DeleteFunc(slices.Clone(n.pods), func(p *pod) bool { return p.PerNode })
}

// setState changes the node's state, and updates the scheduler's model and the cluster's cost.
func (n *node) setState(state nodeState) {
	s := n.sim
	s.meter.billUntil(s.now)
	s.fastPath.wakeNode(n)
	if n.state != absent {
		s.meter.removeNode(n)
		s.dirtyNodes.mark(n)
	}
	n.state = state
	n.generation++
	if state != absent {
		s.meter.addNode(n)
	}
	s.model.SetStatus(n.id, placement.Gone)
	if n.registered() {
		s.model.SetStatus(n.id, placement.Open)
	}
	s.scheduler.retry = true
}

// setTaint puts a taint on the node or takes it off, and reports whether that changed anything.
func (n *node) setTaint(taint corev1.Taint, on bool) (changed bool) {
	s := n.sim
	matches := func(t corev1.Taint) bool { return t.MatchTaint(&taint) }
	if slices.ContainsFunc(n.view.Taints, matches) == on {
		return false
	}
	n.view.Taints = slices.DeleteFunc(n.view.Taints, matches)
	if on {
		n.view.Taints = append(n.view.Taints, taint)
	}
	s.model.UpdateNode(n.id)
	s.scheduler.retry = true
	if taint.Effect == corev1.TaintEffectNoExecute {
		for _, p := range n.pods {
			s.lifecycle.enforceTaints(p)
		}
	}
	if !on && n.state == up && n.kubelet.lacksDaemon {
		n.kubelet.startDaemons()
	}
	return true
}

// setCordon cordons or uncordons the node. It never uncordons a node that is cordoned in the input.
func (n *node) setCordon(on bool) {
	n.view.Cordoned = on || n.spec.Cordoned
	n.setTaint(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}, n.view.Cordoned)
	n.sim.model.UpdateNode(n.id)
}

// powerOff ends every process on the node. Its pods stay in the API.
func (n *node) powerOff() {
	n.setState(down)
	for _, p := range n.pods {
		n.sim.stopProcesses(p)
		if p.phase == started {
			p.phase = bound
		}
	}
	for signal := range kubelet.Signals {
		n.setTaint(pressureTaint(signal), false)
	}
	n.kubelet.eviction = evictionState{}
	n.kubelet.lacksDaemon = false
}

// powerOn starts the kubelet, which catches up with the pods that were deleted or bound while it was away.
func (n *node) powerOn() {
	s := n.sim
	n.setState(up)
	for _, p := range slices.Clone(n.pods) {
		if p.phase == terminating {
			s.removePod(p)
		}
	}
	n.kubelet.startWaitingPods()
	n.kubelet.startDaemons()
	s.dirtyNodes.mark(n)
	s.autoscaler.scheduleScaleDown()
}

// provision names an absent node and boots it. Then it calls done, which may be nil, even if the boot has failed.
func (n *node) provision(why string, done func()) {
	s := n.sim
	s.lifecycle.provisioned++
	n.spec.Name = fmt.Sprint("new-node-", s.lifecycle.provisioned)
	n.setState(booting)
	s.log.nodeEvent(v1alpha1.EventNodeOrdered, n, "%s for pool %s, %s", describeMachine(n.spec), n.pool, why)
	s.after(s.scenario.NodeBoot, func() {
		n.finishBoot()
		if done != nil {
			done()
		}
	})
}

func (n *node) finishBoot() {
	s := n.sim
	if s.lifecycle.zoneIsDown(n.spec.Zone) {
		n.remove(0, "it cannot boot in a zone that is lost")
		return
	}
	n.view.Allocatable = n.spec.Scaled(s.variant.Overcommit).Allocatable
	n.view.PodSlots = n.spec.PodSlots
	s.model.UpdateNodeSize(n.id)
	n.powerOn()
	s.log.nodeEvent(v1alpha1.EventNodeUp, n, "it has booted")
}

func describeMachine(spec *cluster.Node) string {
	size := fmt.Sprintf("%s CPU and %s", cpu.Format(float64(spec.Allocatable[cpu])), memory.Format(float64(spec.Allocatable[memory])))
	text := cmp.Or(spec.InstanceType, size)
	if spec.Zone != "" {
		text += " in " + spec.Zone
	}
	return text
}

// remove deletes the node now, and its pods after a delay.
func (n *node) remove(podDelay time.Duration, cause string) {
	s := n.sim
	n.powerOff()
	n.setState(absent)
	s.log.nodeEvent(v1alpha1.EventNodeRemoved, n, "%s", cause)
	s.after(podDelay, func() {
		for _, p := range slices.Clone(n.pods) {
			if p.phase != terminating && !p.PerNode {
				s.log.podEvent(v1alpha1.EventDeleted, p, "its node is gone")
			}
			s.deletePod(p, 0, "went with node "+n.spec.Name)
			s.removePod(p)
		}
	})
}
