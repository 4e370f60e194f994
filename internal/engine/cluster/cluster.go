package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Cluster is an immutable view of one cluster. Its slices are sorted by name,
// so nothing derived from it depends on the order of the input.
type Cluster struct {
	Info      v1alpha1.ClusterInfo
	Nodes     []*Node
	Pods      []*Pod
	Workloads []*Workload
	// Namespaces holds every namespace that any object is in.
	Namespaces map[string]*Namespace
	// Minor is the API server's minor version, else the newest kubelet's, else 0.
	Minor int
	// ReadAfter is the latest time at which a pod was created or a node reported its status, so the objects were read
	// after it. It is zero if no object has such a time.
	ReadAfter time.Time
	// Notes are sentences about gaps in the input. They come from the source, which is the code that read the objects.
	Notes []string
	// SetAside lists the objects that could not be read.
	SetAside []SetAside
	// MayLackBudgets and MayLackHPAs are set when files hold none of the kind.
	// The cluster may have none, or they may not have been saved.
	MayLackBudgets, MayLackHPAs bool
	// Candidates holds one pod for each workload that is not in the cluster, and that the user wants to test for fit.
	Candidates []*Pod

	// KubeletConfigs lists the KubeletConfiguration objects that were read from files.
	KubeletConfigs []*KubeletConfig

	// NodePools lists Karpenter's pools. ScaleDown has the flags of Cluster Autoscaler, or their defaults.
	NodePools []*NodePool
	ScaleDown ScaleDown
	// Billing has the prices and the numbers of nodes that Prometheus recorded.
	Billing Billing

	// UsualPlatform is the OS, CPU architecture and capacity type (spot or on-demand) that most Linux worker nodes
	// have.
	UsualPlatform Platform

	// absentKinds marks the kinds of which the input has no object.
	absentKinds map[string]bool
	// whole is whether the source knows that it read the whole cluster.
	whole                 bool
	runsClusterAutoscaler bool
	// knowsScalingGroups is whether any node is known to be in a group of Cluster Autoscaler.
	knowsScalingGroups bool
	priorityClasses    []*schedulingv1.PriorityClass
	nodes              map[string]*Node
	pods               map[name]*Pod
	owners             *owners
	workloads          map[owner]*Workload
}

// Namespace holds a namespace's labels, and the admission rules that apply to its pods.
type Namespace struct {
	Name   string
	Labels map[string]string
	// Class is the value of the plimsoll.dev/class label or annotation, which selects the rules that size a workload.
	Class v1alpha1.Class
	// Ignores holds the globs of the audit rules that the namespace's ignore annotation hides.
	Ignores     []string
	LimitRanges []*LimitRange
	Quotas      []*Quota
}

// CanTrustAbsence reports whether the input would contain the objects of a kind if they existed, so that their absence can
// be trusted. Manifests are taken as complete, but a dump with no object of a kind was probably made without that
// kind.
func (c *Cluster) CanTrustAbsence(kind string) bool {
	setAside := slices.ContainsFunc(c.SetAside, func(aside SetAside) bool { return aside.Object.Kind == kind })
	return c.Forbidden(kind) == "" && !setAside && (c.whole || c.Info.Synthetic || len(c.Pods) == 0 || !c.absentKinds[kind])
}

// HasPriorityClass reports whether a PriorityClass was read, or is built into Kubernetes.
func (c *Cluster) HasPriorityClass(name string) bool {
	_, builtIn := builtInPriorities()[name]
	return builtIn || slices.ContainsFunc(c.priorityClasses, func(class *schedulingv1.PriorityClass) bool { return class.Name == name })
}

// KnowsPriority reports whether a pod's priority is known. It is not for a pod that was never admitted, and that
// names a PriorityClass which was not read.
func (c *Cluster) KnowsPriority(pod *Pod) bool {
	return pod.Priority != 0 || pod.PriorityClass == "" || c.HasPriorityClass(pod.PriorityClass)
}

// WithNodes returns a copy of the cluster with more nodes at the end. It sets the Index of each new node.
func (c *Cluster) WithNodes(nodes []*Node) *Cluster {
	grown := *c
	grown.Nodes = slices.Concat(c.Nodes, nodes)
	grown.nodes = maps.Clone(c.nodes)
	for i, node := range nodes {
		node.Index = len(c.Nodes) + i
		grown.nodes[node.Name] = node
	}
	return &grown
}

// Node returns the node of that name, or nil.
func (c *Cluster) Node(name string) *Node { return c.nodes[name] }

// Workload returns the workload that a reference names, or nil. The reference's API version is ignored.
func (c *Cluster) Workload(ref Ref) *Workload { return c.workloads[ownerKeyOf(ref)] }

// Pod returns the pod of that name, or nil.
func (c *Cluster) Pod(namespace, pod string) *Pod { return c.pods[name{namespace, pod}] }

// ClassOf returns an object's plimsoll.dev/class, such as batch or critical, or "". The annotation wins over the label.
func ClassOf(meta *metav1.ObjectMeta) v1alpha1.Class {
	return v1alpha1.Class(cmp.Or(meta.Annotations[v1alpha1.ClassKey], meta.Labels[v1alpha1.ClassKey]))
}

// ignoredRulesOf returns the globs in an object's ignore annotation, which may be separated by commas or spaces.
func ignoredRulesOf(meta *metav1.ObjectMeta) []string {
	if list := meta.Annotations[v1alpha1.IgnoreKey]; list != "" {
		return strings.Fields(strings.ReplaceAll(list, ",", " "))
	}
	return nil
}
