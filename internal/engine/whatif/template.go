package whatif

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// NodeTemplate describes a node that does not exist yet. As an autoscaler does, it takes an existing node as the example.
type NodeTemplate struct {
	// Example has the size, labels and taints that a new node would have.
	Example *cluster.Node
	// Daemons are the pods that would start on a new node by themselves: those of DaemonSets, and static pods.
	Daemons []placement.Pod
}

// TemplateOf returns the template for nodes like an existing one. The daemons have the sizes that they have in the layout,
// which lists the pods and nodes that a model is to be built with.
func (l Layout) TemplateOf(node *cluster.Node) NodeTemplate {
	template := NodeTemplate{Example: node}
	for _, pod := range l.Pods {
		if pod.PerNode && pod.Node == node && !pod.Terminating {
			template.Daemons = append(template.Daemons, pod)
		}
	}
	return template
}

// NewNode returns a node that is Ready and has no pods. It lacks the taints that describe only the example's state.
func (t NodeTemplate) NewNode(name string) *cluster.Node { return t.Example.Sibling(name) }

// WithInstanceType returns the template for another instance type, in the same zone and with the same system reservations
// and overcommit. It names the nodes' group, because a node with no group label counts in one named after its instance type.
func (t NodeTemplate) WithInstanceType(instanceType, group string, allocatable cluster.Amounts) NodeTemplate {
	like := t.Example
	node := t.NewNode(like.Name)
	node.Allocatable = allocatable
	node.Capacity = allocatable.Plus(like.Capacity.Minus(like.Allocatable))
	for r := range cluster.Resources {
		node.Surplus[r] = int64(float64(like.Surplus[r]) / float64(max(1, like.Allocatable[r])) * float64(allocatable[r]))
	}
	node.InstanceType = instanceType
	node.Labels[corev1.LabelInstanceTypeStable] = instanceType
	node.Group = group
	return NodeTemplate{Example: node, Daemons: t.Daemons}
}

// WithNewNodes adds nodes from a template to the layout of a cluster, with their daemons. They start with the status Gone,
// in which they count for nothing, so that the caller can open as many as it needs. It returns their IDs too.
func (l Layout) WithNewNodes(c *cluster.Cluster, template NodeTemplate, count int) (Layout, []placement.NodeID) {
	l.Pods = slices.Clip(l.Pods)
	l.Moves = slices.Clip(l.Moves)
	l.NewNodes = slices.Clip(l.NewNodes)
	var ids []placement.NodeID
	for range count {
		id := placement.NodeID(len(c.Nodes) + len(l.NewNodes))
		ids = append(ids, id)
		l.NewNodes = append(l.NewNodes, template.NewNode(fmt.Sprint("new-node-", id)))
		for _, daemon := range template.Daemons {
			daemon.Extra = true
			l.Moves = append(l.Moves, Move{Pod: placement.PodID(len(l.Pods)), To: id})
			l.Pods = append(l.Pods, daemon)
		}
	}
	l.Gone = slices.Concat(l.Gone, ids)
	return l, ids
}
