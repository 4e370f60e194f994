package placement

import (
	"fmt"
	"iter"
	"maps"
	"math/bits"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Reason is a filter that turns a pod away from a node.
type Reason uint8

// The reasons, in the order in which the scheduler's filters run.
const (
	NotNamed Reason = iota
	Unschedulable
	UntoleratedTaint
	NodeAffinity
	HostPorts
	Resources
	AttachLimit
	VolumeNodeAffinity
	VolumeZone
	SpreadLabel
	Spread
	PodAffinity
	PodAntiAffinity
	ExistingAntiAffinity
	// The rest are not the scheduler's. OtherPlatform needs Model.KeepPlatforms, and the others need Caps.
	OtherPlatform
	PodCap
	CommitmentCap
	LoadCap
)

type wording struct{ plugin, message string }

func (r Reason) wording() wording {
	return [...]wording{
		NotNamed:             {"NodeAffinity", "node(s) didn't satisfy plugin(s) [NodeAffinity]"},
		Unschedulable:        {"NodeUnschedulable", "node(s) were unschedulable"},
		UntoleratedTaint:     {"TaintToleration", "node(s) had untolerated taint(s)"},
		NodeAffinity:         {"NodeAffinity", "node(s) didn't match Pod's node affinity/selector"},
		HostPorts:            {"NodePorts", "node(s) didn't have free ports for the requested pod ports"},
		Resources:            {"NodeResourcesFit", "node(s) had insufficient resources"},
		AttachLimit:          {"NodeVolumeLimits", "node(s) exceed max volume count"},
		VolumeNodeAffinity:   {"VolumeBinding", "node(s) didn't match PersistentVolume's node affinity"},
		VolumeZone:           {"VolumeZone", "node(s) had no available volume zone"},
		SpreadLabel:          {"PodTopologySpread", "node(s) didn't match pod topology spread constraints (missing required label)"},
		Spread:               {"PodTopologySpread", "node(s) didn't match pod topology spread constraints"},
		PodAffinity:          {"InterPodAffinity", "node(s) didn't match pod affinity rules"},
		PodAntiAffinity:      {"InterPodAffinity", "node(s) didn't match pod anti-affinity rules"},
		ExistingAntiAffinity: {"InterPodAffinity", "node(s) didn't satisfy existing pods anti-affinity rules"},
		OtherPlatform:        {"Policy", "node(s) had another OS, architecture or capacity type than the pod has now"},
		PodCap:               {"Policy", "node(s) reached the policy's maxPods"},
		CommitmentCap:        {"Policy", "node(s) would pass the policy's maxCommitment"},
		LoadCap:              {"Policy", "node(s) would run short by measured usage"},
	}[r]
}

// Plugin returns the name of the scheduler's plugin that gives the reason.
func (r Reason) Plugin() string { return r.wording().plugin }

// String returns the reason as kube-scheduler words it.
func (r Reason) String() string { return r.wording().message }

// Reasons is a set of them. It is zero for a node that fits.
type Reasons uint32

// when returns the set of this reason if the condition holds, and otherwise the empty set.
func (r Reason) when(condition bool) Reasons {
	if condition {
		return 1 << r
	}
	return 0
}

// Has reports whether the reason is in the set.
func (s Reasons) Has(r Reason) bool { return s&r.when(true) != 0 }

// First returns the reason at which the scheduler stops. The set must not be empty.
func (s Reasons) First() Reason { return Reason(bits.TrailingZeros32(uint32(s))) }

// All yields the reasons in order.
func (s Reasons) All() iter.Seq[Reason] {
	return func(yield func(Reason) bool) {
		for ; s != 0 && yield(s.First()); s &= s - 1 {
			continue
		}
	}
}

// Shortage is a resource of which a node has too little for a pod.
type Shortage struct {
	Resource corev1.ResourceName
	// The amounts are in the resource's own unit, and millicores for CPU.
	Requested, Free, Allocatable int64
}

// Shortages returns what a node lacks for an unbound pod.
func (m *Model) Shortages(id PodID, on NodeID) []Shortage {
	n, g, p := &m.nodes[on], &m.gauges[on], &m.pods[id]
	var short []Shortage
	if g.slots <= 0 {
		short = append(short, Shortage{corev1.ResourcePods, 1, int64(g.slots), int64(n.PodSlots)})
	}
	for r := range cluster.Resources {
		if g.lacks(r, p) {
			short = append(short, Shortage{r.Name(), p.Shape.Requests[r], g.offered[r] - g.allocated[r], g.offered[r]})
		}
	}
	if len(p.Shape.Other) == 0 {
		return short
	}
	for _, name := range slices.Sorted(maps.Keys(p.Shape.Other)) {
		if amount, free := p.Shape.Other[name], n.Other[name]-n.other[name]; amount > free {
			short = append(short, Shortage{name, amount, free, n.Other[name]})
		}
	}
	return short
}

// Messages returns the scheduler's words for a filter that a node fails.
func (m *Model) Messages(p PodID, n NodeID, reason Reason) []string {
	switch minor := m.cluster.Minor; {
	case reason == Resources:
		var messages []string
		for _, short := range m.Shortages(p, n) {
			if short.Resource == corev1.ResourcePods {
				messages = append(messages, "Too many pods")
			} else {
				messages = append(messages, "Insufficient "+string(short.Resource))
			}
		}
		return messages
	case reason == UntoleratedTaint && minor > 0 && minor < 34: // it has since stopped naming the taint
		if taints := m.UntoleratedTaints(p, n); len(taints) > 0 {
			return []string{fmt.Sprintf("node(s) had untolerated taint {%s: %s}", taints[0].Key, taints[0].Value)}
		}
	case reason == VolumeNodeAffinity && minor > 0 && minor < 33:
		return []string{"node(s) had volume node affinity conflict"}
	}
	return []string{reason.String()}
}

// Rejection says why no node takes a pod.
type Rejection struct {
	// Nodes counts those that were tried.
	Nodes int
	// Reasons counts the nodes by message. A node that is short of several resources counts once for each.
	Reasons map[string]int
}

func (r *Rejection) add(nodes int, messages ...string) {
	if r.Reasons == nil {
		r.Reasons = map[string]int{}
	}
	r.Nodes += nodes
	for _, message := range messages {
		r.Reasons[message] += nodes
	}
}

// String returns the rejection in the form of a FailedScheduling event.
func (r Rejection) String() string {
	if r.Nodes == 0 {
		return "no nodes available to schedule pods"
	}
	var parts []string
	for reason, nodes := range r.Reasons {
		parts = append(parts, fmt.Sprintf("%d %s", nodes, reason))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s", r.Nodes, strings.Join(parts, ", "))
}

// Explain counts the open nodes by the first filter that turns an unbound pod away.
func (m *Model) Explain(p PodID) Rejection {
	c := m.begin(p, many)
	defer c.end()
	// Most nodes of a full cluster lack only CPU, memory or a slot. Those that lack the same are worded once.
	var alike [8]struct {
		node  NodeID
		count int
	}
	var rejection Rejection
	for i := range m.gauges {
		n, g := NodeID(i), &m.gauges[i]
		switch {
		case g.status != Open:
		case c.pod.plain && c.static.nodes[n].failed == 0 && !c.pod.Shape.Requests.Within(m.rooms[n].gap):
			kind := &alike[bit(g.slots <= 0)|bit(g.lacks(cluster.CPU, c.pod))<<1|bit(g.lacks(cluster.Memory, c.pod))<<2]
			kind.node, kind.count = n, kind.count+1
		default:
			if failed := c.filter(n); failed != 0 {
				rejection.add(1, m.Messages(p, n, failed.First())...)
			}
		}
	}
	for _, kind := range alike {
		if kind.count > 0 {
			rejection.add(kind.count, m.Messages(p, kind.node, Resources)...)
		}
	}
	return rejection
}
