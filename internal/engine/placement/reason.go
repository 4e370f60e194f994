package placement

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Reason is the first filter that turns a pod away from a node.
type Reason uint8

// The reasons, in the order in which the filters run.
const (
	Fits Reason = iota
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
	// The rest are not the scheduler's, but those of Caps.
	PodCap
	CommitmentCap
	LoadCap
)

// String returns the reason as kube-scheduler words it.
func (r Reason) String() string {
	return [...]string{
		Fits:                 "node(s) fit",
		Unschedulable:        "node(s) were unschedulable",
		UntoleratedTaint:     "node(s) had untolerated taint(s)",
		NodeAffinity:         "node(s) didn't match Pod's node affinity/selector",
		HostPorts:            "node(s) didn't have free ports for the requested pod ports",
		Resources:            "node(s) had insufficient resources",
		AttachLimit:          "node(s) exceed max volume count",
		VolumeNodeAffinity:   "node(s) didn't match PersistentVolume's node affinity",
		VolumeZone:           "node(s) had no available volume zone",
		SpreadLabel:          "node(s) didn't match pod topology spread constraints (missing required label)",
		Spread:               "node(s) didn't match pod topology spread constraints",
		PodAffinity:          "node(s) didn't match pod affinity rules",
		PodAntiAffinity:      "node(s) didn't match pod anti-affinity rules",
		ExistingAntiAffinity: "node(s) didn't satisfy existing pods anti-affinity rules",
		PodCap:               "node(s) reached the policy's maxPods",
		CommitmentCap:        "node(s) would pass the policy's maxCommitment",
		LoadCap:              "node(s) would run short by measured usage",
	}[r]
}

// Rejection says why no node takes a pod.
type Rejection struct {
	// Nodes counts those that were tried.
	Nodes int
	// Reasons counts the nodes by cause. A node that is short of several
	// resources counts once for each.
	Reasons map[string]int
}

// String returns the rejection in the form of a FailedScheduling event.
func (r Rejection) String() string {
	var parts []string
	for reason := range maps.Keys(r.Reasons) {
		parts = append(parts, fmt.Sprintf("%d %s", r.Reasons[reason], reason))
	}
	slices.Sort(parts)
	if len(parts) == 0 {
		return "no nodes available to schedule pods"
	}
	return fmt.Sprintf("%d/%d nodes are available: %s", r.Reasons[Fits.String()], r.Nodes, strings.Join(parts, ", "))
}

// Explain counts the open nodes by the reason that they turn an unbound pod away.
func (m *Model) Explain(p PodID) Rejection {
	c := m.begin(p)
	defer c.end()
	var byReason [LoadCap + 1]int
	var short shortages
	rejection := Rejection{Reasons: map[string]int{}}
	for i := range m.nodes {
		if n := &m.nodes[i]; n.status == Open {
			rejection.Nodes++
			reason := c.filter(NodeID(i))
			if byReason[reason]++; reason == Resources {
				short.add(n, c.pod, rejection.Reasons)
			}
		}
	}
	byReason[Resources] = 0
	note := func(reason string, nodes int) {
		if nodes > 0 {
			rejection.Reasons[reason] = nodes
		}
	}
	for reason, nodes := range byReason {
		note(Reason(reason).String(), nodes)
	}
	note("Too many pods", short.slots)
	for r := range cluster.Resources {
		note("Insufficient "+string(r.Name()), short.resources[r])
	}
	return rejection
}

type shortages struct {
	slots     int
	resources [cluster.Resources]int
}

// add counts what a node lacks. Resources other than the usual go straight into reasons.
func (s *shortages) add(n *node, p *pod, reasons map[string]int) {
	if len(n.pods) >= n.PodSlots {
		s.slots++
	}
	for r := range cluster.Resources {
		if n.lacks(r, p) {
			s.resources[r]++
		}
	}
	for name, amount := range p.Shape.Other {
		if amount > n.Other[name]-n.other[name] {
			reasons["Insufficient "+string(name)]++
		}
	}
}
