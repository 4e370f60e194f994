package cluster

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// The node autoscalers that are recognised.
const (
	Karpenter         = v1alpha1.Karpenter
	ClusterAutoscaler = v1alpha1.ClusterAutoscaler
)

// findAutoscalers detects Karpenter and Cluster Autoscaler, and reads their settings. A cluster can run both, each for its own nodes.
func (b *builder) findAutoscalers(objects *Objects) {
	seen := objects.Autoscaler
	b.addNodePools(objects.NodePools)
	groups := b.readAutoscalerFlags(objects.Pods)
	if len(objects.ScalingGroups) > 0 {
		groups = objects.ScalingGroups
	}
	b.assignScalingGroups(groups)
	tainted := func(node *Node) bool {
		return slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool { return strings.HasSuffix(t.Key, "ClusterAutoscaler") })
	}
	b.runsClusterAutoscaler = seen == ClusterAutoscaler ||
		slices.ContainsFunc(b.Workloads, isClusterAutoscaler) || slices.ContainsFunc(b.Nodes, tainted)
	switch {
	case slices.ContainsFunc(b.Nodes, (*Node).FromKarpenter):
		b.Info.Autoscaler = Karpenter
	case b.runsClusterAutoscaler:
		b.Info.Autoscaler = ClusterAutoscaler
	default:
		b.Info.Autoscaler = seen
	}
}

// addNodePools links each of Karpenter's nodes to its NodePool, and records the settings that keep it.
func (b *builder) addNodePools(pools []*NodePool) {
	b.NodePools = sortedByName(pools)
	for _, pool := range b.NodePools {
		pins, emptyGoes := pool.holds()
		for _, node := range b.Nodes {
			if node.Labels[NodePoolLabel] != pool.Name {
				continue
			}
			node.NodePool = pool
			if !emptyGoes || slices.ContainsFunc(node.Pods, func(pod *Pod) bool { return pod.Live() && !pod.PerNode }) {
				node.nodePoolPins = pins
			}
		}
	}
}

var clusterAutoscalerImage = regexp.MustCompile(`^(.+-)?cluster-autoscaler(-(amd64|arm64|s390x))?$`)

// isClusterAutoscaler reports whether a workload runs Cluster Autoscaler. It goes mainly by the image, because the pods
// that overprovision for it, dashboards and helpers often have the autoscaler in their names.
func isClusterAutoscaler(w *Workload) bool {
	usualName := w.Namespace == metav1.NamespaceSystem && w.Name == "cluster-autoscaler"
	return w.Replicas() > 0 && (usualName || slices.ContainsFunc(w.Shape.Containers, func(c Container) bool {
		return clusterAutoscalerImage.MatchString(ImageName(c.Image))
	}))
}

// AutoscalerOf returns the autoscaler that may remove a node, or "". If no node is known to be in a group of
// Cluster Autoscaler, that is assumed to manage every worker node that Karpenter does not.
func (c *Cluster) AutoscalerOf(node *Node) string {
	switch {
	case node.FromKarpenter():
		return Karpenter
	case c.runsClusterAutoscaler && node.Worker() && (node.ScalingGroup != nil || !c.knowsScalingGroups):
		return ClusterAutoscaler
	default:
		return ""
	}
}

// AutoscalerPins returns the settings that keep a node's autoscaler from removing it, however idle it is.
func (c *Cluster) AutoscalerPins(node *Node) []Pin {
	if c.ScaleDown.Disabled && c.AutoscalerOf(node) == ClusterAutoscaler {
		return []Pin{{Rule: RuleNoScaleDown, Message: "Cluster Autoscaler runs with --scale-down-enabled=false", Fix: "remove that flag"}}
	}
	return node.nodePoolPins
}

// GroupLabels returns the labels in which Karpenter, the clouds and node managers name a node's group.
func GroupLabels() []string {
	return []string{
		NodePoolLabel, "karpenter.sh/provisioner-name",
		"eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name",
		"cloud.google.com/gke-nodepool",
		"kubernetes.azure.com/agentpool", "agentpool",
		"kops.k8s.io/instancegroup", "doks.digitalocean.com/node-pool", "alibabacloud.com/nodepool-id",
	}
}

// GroupLabel returns the value of the first of the GroupLabels that the node has, or "".
func (n *Node) GroupLabel() string {
	for _, key := range GroupLabels() {
		if group := n.Labels[key]; group != "" {
			return group
		}
	}
	return ""
}

// FromKarpenter reports whether Karpenter made the node.
func (n *Node) FromKarpenter() bool {
	return n.Labels[NodePoolLabel] != "" || n.Labels["karpenter.sh/provisioner-name"] != ""
}
