package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	// ReadAfter is the latest time at which a pod was made or a node reported. It is zero if no object says.
	ReadAfter time.Time
	// Notes are the source's sentences about gaps in the input.
	Notes []string
	// SetAside lists the objects that could not be read.
	SetAside []SetAside
	// MayLackBudgets and MayLackHPAs are set when files hold none of the kind.
	// The cluster may have none, or they may not have been saved.
	MayLackBudgets, MayLackHPAs bool
	// Candidates holds a pod of each of Objects.Candidates.
	Candidates []*Pod

	// KubeletConfigs are those that were read from files.
	KubeletConfigs []*KubeletConfig

	// UsualPlatform is the one that most worker nodes have.
	UsualPlatform Platform

	// lacking holds the kinds of which the input has no object.
	lacking               map[string]bool
	whole                 bool
	runsClusterAutoscaler bool
	priorityClasses       []*schedulingv1.PriorityClass
	nodes                 map[string]*Node
	pods                  map[name]*Pod
	owners                *owners
	workloads             map[owner]*Workload
}

// Namespace holds what admission applies to a namespace's pods.
type Namespace struct {
	Name   string
	Labels map[string]string
	// Class is the value of the class label or annotation.
	Class v1alpha1.Class
	// Ignores holds the rules that its annotation hides.
	Ignores     []string
	LimitRanges []*LimitRange
	Quotas      []*Quota
}

// builder holds the indexes that are needed only while a Cluster is built.
type builder struct {
	*Cluster
	storage  *storage
	services map[string][]*corev1.Service
	// latest is the pod last built for each direct owner. Its siblings are
	// usually identical, and then share its Shape and Constraints.
	latest map[owner]builtPod
	// settingsUnrecorded is Provenance.SettingsUnrecorded.
	settingsUnrecorded bool
}

// Build derives the model. It applies the API server's defaults to objects
// that never went through one, and does not change its argument.
func Build(objects *Objects) *Cluster {
	b := &builder{
		Cluster: &Cluster{
			Namespaces: map[string]*Namespace{},
			nodes:      map[string]*Node{},
			pods:       make(map[name]*Pod, len(objects.Pods)),
			owners:     newOwners(objects.Controllers),
			workloads:  map[owner]*Workload{},

			SetAside:       objects.SetAside,
			KubeletConfigs: objects.KubeletConfigs, priorityClasses: sorted(objects.PriorityClasses), whole: objects.Whole,
			lacking: map[string]bool{
				"LimitRange": len(objects.LimitRanges) == 0, "ResourceQuota": len(objects.Quotas) == 0,
				"PriorityClass": len(objects.PriorityClasses) == 0, "PodDisruptionBudget": len(objects.Budgets) == 0,
			},
		},
		storage:  newStorage(objects),
		services: map[string][]*corev1.Service{},
		latest:   map[owner]builtPod{},

		settingsUnrecorded: objects.SettingsUnrecorded,
	}
	b.addNamespaces(objects)
	b.addNodes(objects)
	for _, pod := range sorted(objects.Pods) {
		if isBlocker(pod) {
			continue
		}
		b.addPod(pod)
	}
	b.pinSharedVolumes()
	b.pinNodesWithVolumes(objects)
	b.finishWorkloads(objects)
	b.findAbsentMembers(objects.Claims)
	b.pinJobsWithoutRetries()
	b.assignPlatforms()
	b.attachBudgets(sorted(objects.Budgets))

	b.Info.Nodes, b.Info.Pods, b.Info.Workloads = len(b.Nodes), len(b.Pods), len(b.Workloads)
	b.Info.ID, b.Info.Synthetic = objects.ClusterID(), objects.Synthetic
	b.Info.SkippedKinds, b.Info.SkippedFiles = objects.SkippedKinds, objects.SkippedFiles
	b.ReadAfter = objects.latestTime()
	b.findAutoscalers(objects.Autoscaler)
	b.Info.Forbidden, b.Info.Incomplete, b.Notes = objects.Forbidden, objects.Incomplete, objects.Notes
	if !objects.Whole {
		b.Info.Incomplete = cmp.Or(objects.Incomplete, b.missingPods(objects.Controllers), b.missingNamespaces(objects.Namespaces))
		b.MayLackBudgets, b.MayLackHPAs = len(objects.Budgets) == 0, len(objects.HPAs) == 0
	}
	b.applySetAside()
	b.pinByUnread()
	for _, candidate := range objects.Candidates {
		b.namespace(candidate.Namespace)
		b.Candidates = append(b.Candidates, b.podFrom(&Workload{Ref: candidate.ref()}, candidate.Template))
	}
	return b.Cluster
}

// WouldShow reports whether an object of a kind that is not in the input can be taken not to exist.
// Manifests are judged as they are, but a dump with none of a kind was probably made without it.
func (c *Cluster) WouldShow(kind string) bool {
	setAside := slices.ContainsFunc(c.SetAside, func(aside SetAside) bool { return aside.Object.Kind == kind })
	return c.Forbidden(kind) == "" && !setAside && (c.whole || c.Info.Synthetic || len(c.Pods) == 0 || !c.lacking[kind])
}

// HasPriorityClass reports whether one was read, or is built in.
func (c *Cluster) HasPriorityClass(name string) bool {
	_, builtIn := builtInPriorities()[name]
	return builtIn || slices.ContainsFunc(c.priorityClasses, func(class *schedulingv1.PriorityClass) bool { return class.Name == name })
}

// KnowsPriority is false for a pod that was never admitted, and names a class that was not read.
func (c *Cluster) KnowsPriority(pod *Pod) bool {
	return pod.Priority != 0 || pod.PriorityClass == "" || c.HasPriorityClass(pod.PriorityClass)
}

// WithNodes returns the cluster with more nodes after its own, and numbers them.
func (c *Cluster) WithNodes(nodes []*Node) *Cluster {
	grown := *c
	grown.Nodes = slices.Concat(c.Nodes, nodes)
	for i, node := range nodes {
		node.Index = len(c.Nodes) + i
	}
	return &grown
}

// Node returns the node of that name, or nil.
func (c *Cluster) Node(name string) *Node { return c.nodes[name] }

// Workload returns the one that a reference names, whatever its API version, or nil.
func (c *Cluster) Workload(ref Ref) *Workload { return c.workloads[ownerOf(ref)] }

// Pod returns the pod of that name, or nil.
func (c *Cluster) Pod(namespace, pod string) *Pod { return c.pods[name{namespace, pod}] }

func (b *builder) addNamespaces(objects *Objects) {
	for _, object := range objects.Namespaces {
		ns := b.namespace(object.Name)
		maps.Copy(ns.Labels, object.Labels)
		ns.Class, ns.Ignores = ClassOf(&object.ObjectMeta), ignoresOf(&object.ObjectMeta)
	}
	for _, object := range sorted(objects.LimitRanges) {
		ns := b.namespace(object.Namespace)
		ns.LimitRanges = append(ns.LimitRanges, newLimitRanges(object)...)
	}
	for _, object := range sorted(objects.Quotas) {
		ns := b.namespace(object.Namespace)
		ns.Quotas = append(ns.Quotas, newQuota(object))
	}
	for _, object := range sorted(objects.Services) {
		b.services[object.Namespace] = append(b.services[object.Namespace], object)
	}
}

func (b *builder) namespace(name string) *Namespace {
	ns := b.Namespaces[name]
	if ns == nil {
		ns = &Namespace{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}
		b.Namespaces[name] = ns
	}
	return ns
}

// ClassOf returns the class that an object is marked with, or "". The annotation wins over the label.
func ClassOf(meta *metav1.ObjectMeta) v1alpha1.Class {
	return v1alpha1.Class(cmp.Or(meta.Annotations[v1alpha1.ClassKey], meta.Labels[v1alpha1.ClassKey]))
}

func ignoresOf(meta *metav1.ObjectMeta) []string {
	if list := meta.Annotations[v1alpha1.IgnoreKey]; list != "" {
		return strings.Fields(strings.ReplaceAll(list, ",", " "))
	}
	return nil
}

func sorted[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), compareObjects)
}
