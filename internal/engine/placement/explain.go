package placement

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file says why a pod does not fit, in kube-scheduler's own words.

// Rejection says why no node takes a pod.
type Rejection struct {
	// Nodes counts the nodes that rejected it.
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

// Explain counts the nodes by the first filter that rejects an unbound pod. It leaves out those that are Closed or Gone.
func (m *Model) Explain(p PodID) Rejection {
	c := m.begin(p, allNodes)
	defer c.end()
	var rejection Rejection
	// Most nodes fail a filter that looks at the node alone, and those results are cached.
	results := c.updateLocalResults()
	for result, nodes := range results.counts {
		if messages := localResult(result).messages(); nodes > 0 && messages != nil {
			rejection.add(nodes, messages...)
		}
	}

	// If topology spread rejects all the other nodes, and no node can fail it for a missing label, none needs filtering.
	lacksLabel := func(s hardSpread) bool { return s.peers.topology.partial }
	if results.counts[needsFilter] == 0 && c.spreadRejectsAll() && !slices.ContainsFunc(c.hardSpreads, lacksLabel) {
		if nodes := results.counts[passesLocally]; nodes > 0 {
			rejection.add(nodes, Spread.String())
		}
		return rejection
	}
	for i, result := range results.byNode {
		if result != passesLocally && result != needsFilter {
			continue
		}
		if failed := c.filter(NodeID(i)); failed != 0 {
			rejection.add(1, m.Messages(p, NodeID(i), failed.First())...)
		}
	}
	return rejection
}

// Shortage is a resource of which a node has too little for a pod.
type Shortage struct {
	Resource corev1.ResourceName
	// The amounts are in the resource's own unit, and in millicores for CPU.
	Requested, Free, Allocatable int64
}

// Shortages returns what a node lacks for an unbound pod.
func (m *Model) Shortages(id PodID, on NodeID) []Shortage {
	n, requested, p := &m.nodes[on], &m.requested[on], &m.pods[id]
	var shortages []Shortage
	if requested.freeSlots <= 0 {
		shortages = append(shortages, Shortage{corev1.ResourcePods, 1, int64(requested.freeSlots), int64(n.PodSlots)})
	}
	for r := range cluster.Resources {
		if requested.lacks(r, p) {
			shortages = append(shortages, Shortage{r.Name(), p.Shape.Requests[r], m.Free(on)[r], requested.advertised[r]})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Shape.Other)) {
		amount, free := p.Shape.Other[name], n.Other[name]-n.otherRequests[name]
		if amount > free {
			shortages = append(shortages, Shortage{name, amount, free, n.Other[name]})
		}
	}
	return shortages
}

// Messages returns the scheduler's words for a filter that a node fails. They depend on the cluster's version.
func (m *Model) Messages(p PodID, n NodeID, reason Reason) []string {
	switch {
	case reason == Resources:
		var messages []string
		for _, shortage := range m.Shortages(p, n) {
			messages = append(messages, shortageMessage(shortage.Resource))
		}
		return messages
	case reason == UntoleratedTaint && m.namesTaints():
		if taints := m.UntoleratedTaints(p, n); len(taints) > 0 {
			return []string{fmt.Sprintf("node(s) had untolerated taint {%s: %s}", taints[0].Key, taints[0].Value)}
		}
	case reason == VolumeNodeAffinity && m.olderThan(33):
		return []string{"node(s) had volume node affinity conflict"}
	}
	return []string{reason.String()}
}

func shortageMessage(resource corev1.ResourceName) string {
	if resource == corev1.ResourcePods {
		return "Too many pods"
	}
	return "Insufficient " + string(resource)
}

// namesTaints reports whether the cluster's scheduler says which taint a pod does not tolerate.
func (m *Model) namesTaints() bool { return m.olderThan(34) }

// olderThan reports whether the cluster is known to run a Kubernetes before 1.minor.
func (m *Model) olderThan(minor int) bool { return m.cluster.Minor > 0 && m.cluster.Minor < minor }
