// Package whatif asks what-if questions of the placement model, which models kube-scheduler: where the pods would go if
// nodes were drained, which pods must move to make room for a large one, and what a new node would hold.
//
// The planner, the simulator, plimsoll apply and the controller all ask them here, so that they get the same answers.
package whatif

import (
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Layout says which pods a model is to have, and how it differs from the cluster of today.
// Its methods return a changed copy, and leave the original as it is.
type Layout struct {
	// Pods start on the nodes that they are on today. A pod's ID in the model is its position here.
	Pods []placement.Pod
	// Moves are then made, in order.
	Moves []Move
	// NewNodes get the IDs that follow those of the cluster's own nodes.
	NewNodes []*cluster.Node
	// Gone lists the nodes that start with the status Gone, so that they count for nothing.
	Gone []placement.NodeID
}

// Move puts a pod on a node, or with placement.Nowhere takes it off its node.
type Move struct {
	Pod placement.PodID
	To  placement.NodeID
}

// Today returns the layout of the pods that hold room on a node or wait for one, in the cluster's order of pods.
func Today(c *cluster.Cluster) Layout {
	var l Layout
	for _, pod := range c.Pods {
		if (pod.Bound() && pod.Node != nil) || pod.Waiting() {
			l.Pods = append(l.Pods, placement.Pod{Pod: pod, Shape: pod.Shape})
		}
	}
	return l
}

// Bound returns the layout of the pods that hold room on a node, in the cluster's order of nodes.
func Bound(c *cluster.Cluster) Layout {
	l := Layout{Pods: make([]placement.Pod, 0, len(c.Pods))}
	for _, node := range c.Nodes {
		for _, pod := range node.Pods {
			l.Pods = append(l.Pods, placement.Pod{Pod: pod, Shape: pod.Shape})
		}
	}
	return l
}

// WithReplica adds an unbound replica of a pod, with the requests and limits of the given shape. It returns the replica's
// ID too.
func (l Layout) WithReplica(pod *cluster.Pod, shape *cluster.Shape) (Layout, placement.PodID) {
	id := placement.PodID(len(l.Pods))
	l.Pods = append(slices.Clip(l.Pods), placement.Pod{Pod: pod, Shape: shape, Extra: true})
	return l, id
}

// Without leaves a pod out. It must be called before any move is added, because it changes the IDs of later pods.
func (l Layout) Without(pod *cluster.Pod) Layout {
	l.Pods = slices.DeleteFunc(slices.Clone(l.Pods), func(p placement.Pod) bool { return p.Pod == pod })
	return l
}

// Build returns a model of a cluster's nodes with this layout.
func (l Layout) Build(c *cluster.Cluster) *Model {
	if len(l.NewNodes) > 0 {
		c = c.WithNodes(l.NewNodes)
	}
	m := &Model{Model: placement.New(c, l.Pods), builtPods: len(l.Pods)}
	for _, node := range c.Nodes {
		m.allocatable = m.allocatable.Plus(node.Allocatable)
	}
	for _, move := range l.Moves {
		m.Bind(move.Pod, move.To)
	}
	m.SetStatuses(l.Gone, placement.Gone)
	return m
}
