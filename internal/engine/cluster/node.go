package cluster

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// The node autoscalers that are recognised.
const (
	Karpenter         = "Karpenter"
	ClusterAutoscaler = "Cluster Autoscaler"
)

// defaultMaxPods is the kubelet's, for hand-written nodes that name no pod slots.
const defaultMaxPods = 110

// Node is a machine that pods can be placed on.
type Node struct {
	// Index is the node's position in Cluster.Nodes.
	Index        int
	Name         string
	Labels       map[string]string
	Zone         string
	InstanceType string
	Platform     Platform

	Capacity Amounts
	// Allocatable is what it really has, and Surplus what it advertises beyond that.
	Allocatable, Surplus Amounts
	PodSlots             int
	// Other is what is allocatable of the remaining resources.
	Other map[corev1.ResourceName]int64
	GPUs  int64
	// Disk is the capacity for ephemeral storage, or 0 if that is unknown.
	Disk int64
	// Kubelet is nil if its settings were not read.
	Kubelet *v1alpha1.Kubelet
	// AttachLimits is the most volumes that each CSI driver can attach.
	AttachLimits map[string]int
	// Images gives the size in bytes of each image on the node, by name.
	Images map[string]int64

	// Ignores holds the rules that its annotation hides.
	Ignores []string

	Taints   []corev1.Taint
	Cordoned bool
	Ready    bool
	// Pins lists what forbids retiring the node, its pods aside.
	Pins []Pin
	// Pods lists those that hold room here.
	Pods []*Pod

	reported bool
}

// Ref returns a reference to the node.
func (n *Node) Ref() Ref { return Ref{APIVersion: "v1", Kind: "Node", Name: n.Name} }

func (b *builder) addNodes(objects *Objects) {
	drivers := byName(objects.CSINodes)
	var newest *version.Version
	for i, object := range sorted(objects.Nodes) {
		node := newNode(object, drivers[name{name: object.Name}])
		node.Index, node.Kubelet = i, objects.Kubelets[object.Name]
		b.Nodes = append(b.Nodes, node)
		b.nodes[node.Name] = node

		kubelet := object.Status.NodeInfo.KubeletVersion
		if v, err := version.ParseGeneric(kubelet); err == nil && (newest == nil || v.GreaterThan(newest)) {
			newest, b.Info.Version, b.Minor = v, kubelet, int(v.Minor())
		}
	}
	if v, err := version.ParseGeneric(objects.ServerVersion); err == nil {
		b.Info.Version, b.Minor = objects.ServerVersion, int(v.Minor())
	}
}

func newNode(object *corev1.Node, drivers *storagev1.CSINode) *Node {
	capacity, allocatable := object.Status.Capacity, object.Status.Allocatable
	if len(allocatable) == 0 {
		allocatable = capacity
	}
	if len(capacity) == 0 {
		capacity = allocatable
	}
	labels := object.Labels
	node := &Node{
		Name:         object.Name,
		Labels:       labels,
		Zone:         cmp.Or(labels[corev1.LabelTopologyZone], labels[corev1.LabelFailureDomainBetaZone]),
		InstanceType: cmp.Or(labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelInstanceType]),
		Platform:     platformOf(labels),
		Capacity:     AmountsOf(capacity),
		Allocatable:  AmountsOf(allocatable),
		PodSlots:     defaultMaxPods,
		Other:        others(allocatable),
		Disk:         capacity.StorageEphemeral().Value(),
		AttachLimits: attachLimits(allocatable, drivers),
		Taints:       object.Spec.Taints,
		Ignores:      ignoresOf(&object.ObjectMeta),
		reported:     len(object.Status.Capacity) > 0 && len(object.Status.Allocatable) > 0 && object.Status.NodeInfo.KubeletVersion != "",
		Cordoned:     object.Spec.Unschedulable,
		Ready: !slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		}),
	}
	node.Surplus = AmountsOf(object.Status.Allocatable).Minus(RealAllocatable(object))
	node.Allocatable = node.Allocatable.Minus(node.Surplus)
	if slots, ok := allocatable[corev1.ResourcePods]; ok {
		node.PodSlots = int(slots.Value())
	}
	for resource, count := range others(capacity) {
		if strings.HasSuffix(string(resource), "/gpu") {
			node.GPUs += count
		}
	}
	if len(object.Status.Images) > 0 {
		node.Images = map[string]int64{}
	}
	for _, image := range object.Status.Images {
		for _, alias := range image.Names {
			node.Images[alias] = image.SizeBytes
		}
	}
	node.Pins = nodePins(object, node)
	return node
}

// autoscaler looks for the marks that node autoscalers leave on a cluster.
// findAutoscalers takes the one that the source saw a sign of, or "". A cluster can have both, each for its own nodes.
func (b *builder) findAutoscalers(seen string) {
	tainted := func(node *Node) bool {
		return slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool { return strings.HasSuffix(t.Key, "ClusterAutoscaler") })
	}
	b.runsClusterAutoscaler = seen == ClusterAutoscaler || slices.ContainsFunc(b.Workloads, isClusterAutoscaler) || slices.ContainsFunc(b.Nodes, tainted)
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

// isClusterAutoscaler goes by the image, because its placeholders, dashboards and helpers share its name.
func isClusterAutoscaler(w *Workload) bool {
	usualName := w.Namespace == metav1.NamespaceSystem && w.Name == "cluster-autoscaler"
	return w.Replicas() > 0 && (usualName || slices.ContainsFunc(w.Shape.Containers, func(c Container) bool {
		return clusterAutoscalerImage.MatchString(ImageName(c.Image))
	}))
}

// AutoscalerOf returns the autoscaler that may remove a node, or "". Cluster Autoscaler's groups are not read, so it may have any node but Karpenter's.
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

// Real reports whether a kubelet on a machine gave the node's capacity and allocatable, so that their difference means something.
func (n *Node) Real() bool {
	return n.reported && !Pinned(n.Pins, RuleNotAMachine)
}

// Worker reports whether the node is a machine that runs no control plane.
func (n *Node) Worker() bool { return !Pinned(n.Pins, RuleControlPlane, RuleNotAMachine) }

// Dedicated reports whether the node is set apart for certain pods, by a GPU or by a taint of its group.
func (n *Node) Dedicated() bool {
	return n.GPUs > 0 || slices.ContainsFunc(n.Taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !describesState(t)
	})
}

// Sized is whether the node reports how much CPU and memory it has.
func (n *Node) Sized() bool {
	return n.Allocatable[CPU] > 0 && n.Allocatable[Memory] > 0
}

// Sibling returns an empty node of another name, such as the same group would supply.
func (n *Node) Sibling(name string) *Node {
	node := *n
	node.Name, node.Cordoned, node.Ready, node.Images, node.Pods, node.Pins = name, false, true, nil, nil, nil
	node.Labels = map[string]string{}
	maps.Copy(node.Labels, n.Labels)
	node.Labels[corev1.LabelHostname] = name
	node.Taints = slices.DeleteFunc(slices.Clone(node.Taints), describesState)
	return &node
}

// describesState reports whether a taint describes the state of one node, and not its group.
func describesState(t corev1.Taint) bool {
	return strings.HasPrefix(t.Key, "node.kubernetes.io/") || strings.HasSuffix(t.Key, "ClusterAutoscaler") ||
		slices.Contains([]string{"karpenter.sh/disrupted", v1alpha1.HotTaint, v1alpha1.NoBatchTaint, v1alpha1.HandOverTaint}, t.Key)
}
