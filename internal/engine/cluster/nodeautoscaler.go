package cluster

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The node autoscalers that are recognised.
const (
	Karpenter         = "Karpenter"
	ClusterAutoscaler = "Cluster Autoscaler"
)

// findAutoscalers detects Karpenter and Cluster Autoscaler from nodes and workloads. seen names an autoscaler that was
// detected while the objects were read, or is "". A cluster can run both, each for its own nodes.
func (b *builder) findAutoscalers(seen string) {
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

var clusterAutoscalerImage = regexp.MustCompile(`^(.+-)?cluster-autoscaler(-(amd64|arm64|s390x))?$`)

// isClusterAutoscaler reports whether a workload runs Cluster Autoscaler. It goes mainly by the image, because the pods
// that overprovision for it, dashboards and helpers often have the autoscaler in their names.
func isClusterAutoscaler(w *Workload) bool {
	usualName := w.Namespace == metav1.NamespaceSystem && w.Name == "cluster-autoscaler"
	return w.Replicas() > 0 && (usualName || slices.ContainsFunc(w.Shape.Containers, func(c Container) bool {
		return clusterAutoscalerImage.MatchString(ImageName(c.Image))
	}))
}

// AutoscalerOf returns the autoscaler that may remove a node, or "". Cluster Autoscaler's node groups are not read,
// so it is assumed to manage every node that Karpenter does not.
func (c *Cluster) AutoscalerOf(node *Node) string {
	switch {
	case node.FromKarpenter():
		return Karpenter
	case c.runsClusterAutoscaler:
		return ClusterAutoscaler
	default:
		return ""
	}
}

// FromKarpenter reports whether Karpenter made the node.
func (n *Node) FromKarpenter() bool {
	return n.Labels["karpenter.sh/nodepool"] != "" || n.Labels["karpenter.sh/provisioner-name"] != ""
}
