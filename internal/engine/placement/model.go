// Package placement models the default kube-scheduler: which nodes can take a
// pod, and which of them it would choose.
//
// A Model is a what-if. Pods are bound and unbound, nodes are closed and
// removed, and any run of changes can be undone.
package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// PodID is a pod's position in the slice given to New.
type PodID int32

// NodeID is a node's position in Cluster.Nodes.
type NodeID int32

// Nowhere is the node of a pod that is not bound.
const Nowhere NodeID = -1

// Pod is a pod as it is to be placed.
type Pod struct {
	*cluster.Pod
	// Shape replaces the pod's own, so that new sizes can be tried.
	Shape *cluster.Shape
	// Load is what the pod is expected to use, where that is more than it requests.
	Load cluster.Amounts
	// Extra marks a replica that does not exist yet. It starts unbound.
	Extra bool
}

// Status says whether a node is part of the cluster.
type Status uint8

const (
	// Open nodes are as they were read, which may be cordoned.
	Open Status = iota
	// Closed nodes take no pods but still count in topologies, as during a drain.
	Closed
	// Gone nodes, and the pods still bound to them, count for nothing.
	Gone
)

// Caps are limits on moves beyond the scheduler's own, and go by real allocatable. The zero value sets none.
type Caps struct {
	// Pods is the most on one node.
	Pods int
	// Commitment is the highest share of allocatable that may be requested.
	Commitment [cluster.Resources]float64
	// Load keeps the pods' expected use within allocatable.
	Load bool
}

// Model is a cluster's nodes with pods bound to them.
type Model struct {
	// Caps applies to every later query.
	Caps Caps
	// Allowed, if set, gives the disruptions that a budget allows now, instead of those that it was read with.
	Allowed func(*cluster.Budget) int

	// platformPolicy is nil unless KeepPlatforms was called.
	platformPolicy *policy.Policy

	cluster *cluster.Cluster
	nodes   []node
	// The next three are by node too, and compact.
	gauges   []gauge
	rooms    []room
	merits   merits
	refusals refusals
	// zeros has one for each node.
	zeros []int64
	// open lists the nodes that are, in order.
	open    []NodeID
	pods    []pod
	journal []change
	// next is where the search for feasible nodes starts. Like the scheduler's,
	// it rotates so that a large cluster's nodes are all tried in turn.
	next int

	// vacant lists the IDs that Remove has freed.
	vacant []PodID

	// classes is by constraints, which only pods with equal labels share.
	classes    map[*cluster.Constraints]*class
	topologies map[string]*topology
	// whole is the topology of a label that no node has.
	whole   *topology
	statics map[staticID]*static
	images  images
	rivals  rivals
	cycle   cycle
}

type node struct {
	*cluster.Node
	load, allocatable cluster.Amounts
	// pods is in no order.
	pods  []PodID
	other map[corev1.ResourceName]int64
	ports []cluster.HostPort
	// claims counts the pods that use each claim, and attached the claims of each driver.
	claims   map[string]int
	attached map[string]int
	// object is for upstream's node selectors.
	object *corev1.Node
}

type pod struct {
	Pod
	node        NodeID
	class       *class
	static      *static
	terminating bool
	// plain is whether it holds nothing of a node but CPU, memory and a slot.
	plain bool
}

// change records what one call altered: a pod's node, or if pod is negative, a node's status.
type change struct {
	pod    PodID
	node   NodeID
	status Status
}

// New binds each pod to the node that it is on today, whether or not it fits there.
func New(c *cluster.Cluster, pods []Pod) *Model {
	m := &Model{
		cluster:    c,
		pods:       make([]pod, len(pods)),
		classes:    map[*cluster.Constraints]*class{},
		topologies: map[string]*topology{},
		statics:    map[staticID]*static{},
	}
	for _, n := range c.Nodes {
		m.addNode(n)
	}
	for i, p := range pods {
		m.pods[i] = newPod(p)
	}
	m.whole = m.topology("\x00")
	m.classify()
	for i, p := range pods {
		if p.Node != nil && !p.Extra {
			m.move(PodID(i), NodeID(p.Node.Index))
		}
	}
	return m
}

func newPod(p Pod) pod {
	for r := range cluster.Resources {
		p.Load[r] = max(p.Load[r], p.Shape.Requests[r])
	}
	return pod{Pod: p, node: Nowhere, terminating: p.Terminating, plain: len(p.Shape.Other)+len(p.Constraints.HostPorts)+len(p.Volumes) == 0}
}

// KeepPlatforms makes the model refuse the nodes that package disruption does not let a pod move to.
// The real scheduler has no such rule. It must be called before the first query.
func (m *Model) KeepPlatforms(p *policy.Policy) { m.platformPolicy = p }

// Pod returns a pod as it was given to New, with its load at least its requests.
func (m *Model) Pod(p PodID) *Pod { return &m.pods[p].Pod }

// Replicate adds an unbound copy of a pod. Undo unbinds it, but does not remove it.
func (m *Model) Replicate(p PodID) PodID {
	replica := m.pods[p]
	replica.node, replica.Extra = Nowhere, true
	m.pods = append(m.pods, replica)
	return PodID(len(m.pods) - 1)
}

// Node returns a node as it was given.
func (m *Model) Node(n NodeID) *cluster.Node { return m.nodes[n].Node }

// Disruptions returns how many a budget allows now.
func (m *Model) Disruptions(b *cluster.Budget) int {
	if m.Allowed != nil {
		return m.Allowed(b)
	}
	return b.Allowed
}

// NodeOf returns where a pod is bound.
func (m *Model) NodeOf(p PodID) NodeID { return m.pods[p].node }

// PodsOn returns the pods bound to a node, in order.
func (m *Model) PodsOn(n NodeID) []PodID {
	slices.Sort(m.nodes[n].pods) // in place, so that it takes little the next time
	return slices.Clone(m.nodes[n].pods)
}

// Free returns what a node advertises and is not requested. It is negative if the node is over-full.
func (m *Model) Free(n NodeID) cluster.Amounts {
	return m.gauges[n].offered.Minus(m.gauges[n].allocated)
}

// Status returns a node's status.
func (m *Model) Status(n NodeID) Status { return m.gauges[n].status }

// Bind puts a pod on a node, or with Nowhere takes it off its node. It checks nothing.
func (m *Model) Bind(p PodID, n NodeID) {
	m.journal = append(m.journal, change{pod: p, node: m.pods[p].node})
	m.move(p, n)
}

// SetStatus opens, closes or removes a node.
func (m *Model) SetStatus(n NodeID, status Status) {
	m.journal = append(m.journal, change{pod: -1, node: n, status: m.gauges[n].status})
	m.setStatus(n, status)
}

// Mark is a point that a Model can return to.
type Mark struct{ changes, next int }

// Mark returns the present point.
func (m *Model) Mark() Mark { return Mark{len(m.journal), m.next} }

// Undo reverses every change since the mark.
func (m *Model) Undo(mark Mark) {
	for _, c := range slices.Backward(m.journal[mark.changes:]) {
		if c.pod < 0 {
			m.setStatus(c.node, c.status)
		} else {
			m.move(c.pod, c.node)
		}
	}
	m.journal, m.next = m.journal[:mark.changes], mark.next
}

// Run is a run of changes that can be made again.
type Run struct {
	// changes holds what each pod or node came to.
	changes []change
	next    int
}

// Since returns the changes that have been made since the mark.
func (m *Model) Since(mark Mark) Run {
	run := Run{next: m.next}
	for _, c := range m.journal[mark.changes:] {
		if c.pod < 0 {
			run.changes = append(run.changes, change{pod: -1, node: c.node, status: m.Status(c.node)})
		} else if now := m.NodeOf(c.pod); now != c.node {
			run.changes = append(run.changes, change{pod: c.pod, node: now})
		}
	}
	return run
}

// Redo makes them again. The model must be as it was at the mark.
func (m *Model) Redo(run Run) {
	for _, c := range run.changes {
		if c.pod < 0 {
			m.SetStatus(c.node, c.status)
		} else if m.NodeOf(c.pod) != c.node {
			m.Bind(c.pod, c.node)
		}
	}
	m.next = run.next
}

func (m *Model) move(id PodID, to NodeID) {
	p := &m.pods[id]
	if p.node != Nowhere {
		n := &m.nodes[p.node]
		last := len(n.pods) - 1
		at := last
		for n.pods[at] != id { // from the end, where Undo finds it
			at--
		}
		n.pods[at], n.pods = n.pods[last], n.pods[:last]
		m.account(p, -1)
	}
	if p.node = to; to != Nowhere {
		m.nodes[to].pods = append(m.nodes[to].pods, id)
		m.account(p, +1)
	}
}

// account adds what a pod holds to its node's totals, or with sign -1 takes it away.
func (m *Model) account(p *pod, sign int) {
	n, g := &m.nodes[p.node], &m.gauges[p.node]
	for r := range cluster.Resources {
		g.allocated[r] += int64(sign) * p.Shape.Requests[r]
		g.scored[r] += int64(sign) * p.Shape.Scored[r]
		n.load[r] += int64(sign) * p.Load[r]
	}
	g.slots -= int32(sign)
	m.remeasure(p.node)
	m.rivals.move(p.class, p.node, int32(sign))
	if p.class.count(p.node, int32(sign), p.terminating); !p.plain {
		n.accountOthers(p, sign)
	}
}

func (n *node) accountOthers(p *pod, sign int) {
	for name, amount := range p.Shape.Other {
		if n.other == nil {
			n.other = map[corev1.ResourceName]int64{}
		}
		n.other[name] += amount * int64(sign)
	}
	for _, port := range p.Constraints.HostPorts {
		if sign > 0 {
			n.ports = append(n.ports, port)
		} else {
			at := slices.Index(n.ports, port)
			n.ports = slices.Delete(n.ports, at, at+1)
		}
	}
	for _, v := range p.Volumes {
		if n.claims == nil {
			n.claims, n.attached = map[string]int{}, map[string]int{}
		}
		before := n.claims[v.Claim]
		if n.claims[v.Claim] += sign; before == 0 || n.claims[v.Claim] == 0 {
			n.attached[v.Driver] += sign
		}
	}
}
