// Package change describes a set of changes to a cluster: new sizes, new HPA targets, nodes to remove, nodes to add and
// pods to move. A planner builds a Set, and a rehearsal simulates the cluster with those changes.
package change

import (
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/pools"
)

// Set is a set of changes to one cluster. It points to that cluster's workloads, nodes and pods.
// The zero value changes nothing.
type Set struct {
	// Sizes has the new requests and limits of each container, by workload and container name.
	Sizes map[*cluster.Workload]map[string]cluster.Size
	// Deferred has the workloads whose new sizes wait for their next release. Until then their pods hold today's room.
	Deferred map[*cluster.Workload]bool
	// HPATargets has the new target utilization of HPA metrics, in percent.
	HPATargets map[HPAMetric]int32
	// RemovedNodes has the nodes that are drained and deleted.
	RemovedNodes map[*cluster.Node]bool
	// ReplacedNodes has those of the removed nodes that the user drains, because nodes of another instance type take their place.
	ReplacedNodes map[*cluster.Node]bool
	// AddedNodes lists the nodes that join the cluster. Each runs the DaemonSets of the node that it is like.
	AddedNodes []*cluster.Node
	// Requirements has the new requirements of NodePools, by name.
	Requirements map[string][]cluster.NodeRequirement
	// Lifted is the rule of the autoscaler settings that are taken to be out of the way, such as cluster.RuleNoScaleDown, or "".
	Lifted string
	// Moves has the name of the node that each pod moves to. The node may be one of AddedNodes.
	Moves map[*cluster.Pod]string
	// Layout has the pool labels, taints and kubelet settings that the nodes get. It is nil if they get none.
	Layout *pools.Layout

	// Incomplete is set if the source of the set, a saved plan, has changes that no longer apply to the cluster.
	Incomplete bool
}

// HPAMetric identifies one resource metric of a workload's HPA.
type HPAMetric struct {
	Workload *cluster.Workload
	HPA      string
	Resource cluster.Resource
	// Container is empty for a metric of the whole pod.
	Container string
}

// Empty reports whether the set changes nothing.
func (s *Set) Empty() bool {
	changes := len(s.Sizes) + len(s.HPATargets) + len(s.RemovedNodes) + len(s.AddedNodes) + len(s.Requirements) + len(s.Moves)
	return changes == 0 && s.Lifted == "" && (s.Layout == nil || s.Layout.Empty())
}

// Resize gives the named containers of a workload new sizes. It does nothing if they already have those sizes.
func (s *Set) Resize(w *cluster.Workload, sizes map[string]cluster.Size) {
	if hasSizes(w, sizes) {
		return
	}
	if s.Sizes == nil {
		s.Sizes = map[*cluster.Workload]map[string]cluster.Size{}
	}
	s.Sizes[w] = sizes
}

// Defer records that a workload's new sizes wait for its next release.
func (s *Set) Defer(w *cluster.Workload) {
	if s.Deferred == nil {
		s.Deferred = map[*cluster.Workload]bool{}
	}
	s.Deferred[w] = true
}

func hasSizes(w *cluster.Workload, sizes map[string]cluster.Size) bool {
	for name, size := range sizes {
		if c := w.Shape.Container(name); c == nil || !c.Is(size) {
			return false
		}
	}
	return true
}

// SetTarget gives one of a workload's HPA targets a new utilization. It ignores a percentage that is not positive.
func (s *Set) SetTarget(w *cluster.Workload, target cluster.Target, percent int32) {
	if percent <= 0 {
		return
	}
	if s.HPATargets == nil {
		s.HPATargets = map[HPAMetric]int32{}
	}
	s.HPATargets[metricOf(w, target)] = percent
}

// TargetPercent returns the utilization that one of a workload's HPA targets has after the changes.
func (s *Set) TargetPercent(w *cluster.Workload, target cluster.Target) int32 {
	if percent, ok := s.HPATargets[metricOf(w, target)]; ok {
		return percent
	}
	return target.Percent
}

func metricOf(w *cluster.Workload, target cluster.Target) HPAMetric {
	return HPAMetric{Workload: w, HPA: target.HPA, Resource: target.Resource, Container: target.Container}
}

// RemoveNode adds a node to those that are drained and deleted.
func (s *Set) RemoveNode(node *cluster.Node) {
	if s.RemovedNodes == nil {
		s.RemovedNodes = map[*cluster.Node]bool{}
	}
	s.RemovedNodes[node] = true
}

// ReplaceNode removes a node whose place is taken by nodes of another instance type.
func (s *Set) ReplaceNode(node *cluster.Node) {
	s.RemoveNode(node)
	if s.ReplacedNodes == nil {
		s.ReplacedNodes = map[*cluster.Node]bool{}
	}
	s.ReplacedNodes[node] = true
}

// LeftToAutoscalers returns the changes that the user makes on an autoscaled cluster. It leaves out the nodes
// that an autoscaler would have to add or remove, and the moves of their pods, because it may well decide otherwise.
func (s *Set) LeftToAutoscalers(c *cluster.Cluster) *Set {
	autoscaled := func(node *cluster.Node) bool {
		return node != nil && c.AutoscalerOf(node) != "" && (!s.ReplacedNodes[node] || node.FromKarpenter())
	}
	left := *s
	left.RemovedNodes = maps.Clone(s.RemovedNodes)
	maps.DeleteFunc(left.RemovedNodes, func(node *cluster.Node, _ bool) bool { return autoscaled(node) })
	left.AddedNodes = slices.DeleteFunc(slices.Clone(s.AddedNodes), (*cluster.Node).FromKarpenter)
	left.Moves = maps.Clone(s.Moves)
	// A pod that changes its pool is moved by its new node selector, whoever manages the nodes.
	maps.DeleteFunc(left.Moves, func(pod *cluster.Pod, _ string) bool {
		return autoscaled(pod.Node) && (s.Layout == nil || s.Layout.Belongs(pod, pod.Node))
	})
	return &left
}

// Move sends a pod to the named node. It ignores a DaemonSet pod or a static pod, which cannot leave its node.
func (s *Set) Move(pod *cluster.Pod, node string) {
	if pod.PerNode {
		return
	}
	if s.Moves == nil {
		s.Moves = map[*cluster.Pod]string{}
	}
	s.Moves[pod] = node
}

// Shapes works out the requests and limits that pods have after a set of changes. A Shape is a pod's containers with their
// requests and limits. Pods that share one today share one afterwards too. It is not safe for concurrent use.
type Shapes struct {
	set *Set
	// resized maps a shape of today to the new shape, and reserved maps it to the result of Reserved for a deferred workload.
	resized, reserved map[*cluster.Shape]*cluster.Shape
}

// NewShapes returns the Shapes of a set, whose Sizes must not change afterwards.
func NewShapes(set *Set) *Shapes {
	return &Shapes{set: set, resized: map[*cluster.Shape]*cluster.Shape{}, reserved: map[*cluster.Shape]*cluster.Shape{}}
}

// Of returns the shape of one of today's pods after the changes.
func (s *Shapes) Of(pod *cluster.Pod) *cluster.Shape {
	sizes := s.set.Sizes[pod.Workload]
	if sizes == nil {
		return pod.Shape
	}
	if s.resized[pod.Shape] == nil {
		s.resized[pod.Shape] = pod.Shape.Resized(sizes)
	}
	return s.resized[pod.Shape]
}

// Reserved returns the shape that the scheduler must have room for. For a deferred workload that covers both today's
// requests and the new ones, because its pods may have either. For any other it is the new shape.
func (s *Shapes) Reserved(pod *cluster.Pod) *cluster.Shape {
	if !s.set.Deferred[pod.Workload] {
		return s.Of(pod)
	}
	if s.reserved[pod.Shape] == nil {
		s.reserved[pod.Shape] = pod.Shape.Covering(s.set.Sizes[pod.Workload])
	}
	return s.reserved[pod.Shape]
}
