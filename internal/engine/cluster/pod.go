package cluster

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Pod is one pod, in any phase.
type Pod struct {
	// Index is the pod's position in Cluster.Pods.
	Index           int
	Namespace, Name string
	UID             types.UID
	Labels          map[string]string
	Workload        *Workload
	// Controller is the direct owner. It is zero for a bare pod.
	Controller Ref

	// NodeName is empty while the pod waits for a node. Node is also nil if
	// the named node was not read.
	NodeName string
	Node     *Node

	Phase       corev1.PodPhase
	Ready       bool
	Terminating bool
	// PerNode marks static pods, and the pods of DaemonSets and of controllers that
	// act like one. They never move: they begin and end with their node.
	PerNode       bool
	Priority      int32
	PriorityClass string
	// NeverPreempts is whether its preemptionPolicy is Never.
	NeverPreempts bool
	// Deadline is whether activeDeadlineSeconds is set, which quotas can select on.
	Deadline bool
	// NeverRestarts is whether the pod fails when a container does.
	NeverRestarts bool
	// Finite is whether the pod ends when its containers have succeeded.
	Finite bool
	// WritesToHost is whether it can write to a folder of its node that is not one of the system's.
	WritesToHost bool
	// Platform is its node's. For a pod with no node, it is the likeliest one.
	Platform Platform
	Created  time.Time
	// Started is zero until a kubelet has started the pod.
	Started time.Time

	QoS         corev1.PodQOSClass
	Shape       *Shape
	Constraints *Constraints
	Volumes     []Volume
	// Pins lists the facts that may forbid evicting the pod. Package disruption decides which of them do.
	Pins []Pin
	// Obstacle is set if the scheduler turns a Pending pod away before it looks at any node.
	Obstacle *Obstacle
	// Budgets lists those that select the pod.
	Budgets []*Budget
	// OOMKilled gives the time of the last OOM kill, by container. The time is
	// zero if the status does not say.
	OOMKilled map[string]time.Time
	// UnexplainedRestarts names the containers that have restarted more often than their status gives reasons for.
	UnexplainedRestarts []string
	// CrashLooping is whether a container waits to be restarted yet again.
	CrashLooping bool
	// Evicted is whether its kubelet ended it under pressure.
	Evicted bool

	safeToEvict bool
	class       v1alpha1.Class
	ignores     []string
	template    *corev1.PodTemplateSpec // dropped once the cluster is built
}

// Obstacle is why no node is even tried for a pod.
type Obstacle struct {
	// Message is in the scheduler's words.
	Message, Fix string
	// Gated is whether the pod has not reached the scheduler at all.
	Gated bool
}

// Finished reports whether the pod has ended, and so holds nothing.
func (p *Pod) Finished() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// Live reports whether the pod runs or waits to, and is meant to go on.
func (p *Pod) Live() bool { return !p.Finished() && !p.Terminating }

// Bound reports whether the pod holds room on a node.
func (p *Pod) Bound() bool { return !p.Finished() && p.NodeName != "" }

// Waiting reports whether the pod needs a node.
func (p *Pod) Waiting() bool { return p.Live() && p.NodeName == "" }

// String returns "namespace/name".
func (p *Pod) String() string { return p.Namespace + "/" + p.Name }

type builtPod struct {
	object *corev1.Pod
	pod    *Pod
}

func (b *builder) addPod(object *corev1.Pod) {
	ns := b.namespace(object.Namespace)
	if object.UID == "" && object.CreationTimestamp.IsZero() && object.Status.Phase == "" {
		object = admit(object, ns)
	} else {
		object = withAPIDefaults(object)
	}
	_, mirror := object.Annotations[corev1.MirrorPodAnnotationKey]
	chain := b.owners.chainOf(object)
	pod := &Pod{
		Index:        len(b.Pods),
		Namespace:    object.Namespace,
		Name:         object.Name,
		UID:          object.UID,
		CrashLooping: slices.ContainsFunc(object.Status.InitContainerStatuses, crashLooping) || slices.ContainsFunc(object.Status.ContainerStatuses, crashLooping),
		Evicted:      object.Status.Reason == "Evicted",
		Labels:       object.Labels,
		NodeName:     object.Spec.NodeName,
		Node:         b.nodes[object.Spec.NodeName],
		Phase:        object.Status.Phase,
		Ready:        isReady(object),
		Terminating:  object.DeletionTimestamp != nil,
		PerNode:      mirror || chain.static,
		Deadline:     object.Spec.ActiveDeadlineSeconds != nil,
		Created:      object.CreationTimestamp.Time,
		OOMKilled:    oomKills(&object.Status),
		class:        ClassOf(&object.ObjectMeta),
		ignores:      ignoresOf(&object.ObjectMeta),
	}
	if object.Status.StartTime != nil {
		pod.Started = object.Status.StartTime.Time
	}
	pod.UnexplainedRestarts = unexplainedRestarts(&object.Status)
	pod.readSpec(&object.Spec)
	b.prioritise(pod, &object.Spec)
	if len(chain.links) > 0 {
		pod.Controller = chain.links[0]
		pod.PerNode = pod.Controller.Kind == "DaemonSet" || object.Annotations[daemonSetPod] == "true"
		pod.template = b.owners.template(chain)
	}
	pod.Workload = b.workloadOf(pod, chain)
	pod.Workload.Pods = append(pod.Workload.Pods, pod)
	pod.Workload.Static = pod.PerNode && len(chain.links) == 0
	b.describe(pod, object)
	pod.QoS = cmp.Or(object.Status.QOSClass, pod.Shape.QoS)

	if pod.Live() {
		pod.pinByAnnotations(object.Annotations)
	}
	if pod.Live() && !pod.PerNode {
		pod.pinByLoss(object)
		pod.pinByUnknowns(&object.Spec, pod.template)
		b.storage.attach(pod, object)
	}
	if pod.Bound() && pod.Node != nil {
		pod.Node.Pods = append(pod.Node.Pods, pod)
	}
	b.Pods = append(b.Pods, pod)
	b.pods[name{pod.Namespace, pod.Name}] = pod
}

// readSpec takes the plain facts that pods and templates have in common.
func (p *Pod) readSpec(spec *corev1.PodSpec) {
	p.NeverRestarts = spec.RestartPolicy == corev1.RestartPolicyNever
	p.Finite = p.NeverRestarts || spec.RestartPolicy == corev1.RestartPolicyOnFailure
	p.WritesToHost = writesToHost(spec)
	if spec.OS != nil {
		p.Platform.OS = string(spec.OS.Name)
	}
}

// describe gives the pod its Shape and Constraints, or its sibling's if they are the same.
func (b *builder) describe(pod *Pod, object *corev1.Pod) {
	key := ownerOf(pod.Controller)
	sibling, known := b.latest[key]
	known = known && pod.Controller.Kind != ""
	if known && sameResources(sibling.object, object) {
		pod.Shape = sibling.pod.Shape
	} else {
		pod.Shape = b.newShape(object)
	}
	if known && sameConstraints(sibling.object, object) {
		pod.Constraints = sibling.pod.Constraints
	} else {
		pod.Constraints = b.newConstraints(pod, object)
	}
	b.latest[key] = builtPod{object, pod}
}

func sameResources(a, b *corev1.Pod) bool {
	same := func(x, y corev1.Container) bool {
		return x.Name == y.Name && x.Image == y.Image && reflect.DeepEqual(x.Resources, y.Resources) &&
			reflect.DeepEqual(x.RestartPolicy, y.RestartPolicy) &&
			// These decide the container's Heap and Settings.
			startupSeconds(&x) == startupSeconds(&y) &&
			slices.Equal(x.Command, y.Command) && slices.Equal(x.Args, y.Args) && reflect.DeepEqual(x.Env, y.Env) && len(x.EnvFrom) == len(y.EnvFrom)
	}
	all := func(x, y []corev1.Container) bool { // replicas that were read from a file share theirs
		return len(x) == len(y) && (len(x) == 0 || &x[0] == &y[0] || slices.EqualFunc(x, y, same))
	}
	return all(a.Spec.Containers, b.Spec.Containers) && all(a.Spec.InitContainers, b.Spec.InitContainers) &&
		reflect.DeepEqual(a.Spec.Overhead, b.Spec.Overhead) && reflect.DeepEqual(a.Spec.Resources, b.Spec.Resources) &&
		slices.EqualFunc(a.Spec.Volumes, b.Spec.Volumes, sameMemoryVolume) && !resizing(a) && !resizing(b)
}

// isReady takes a hand-written pod with a node and no conditions as ready.
func isReady(pod *corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue
		}
	}
	return pod.Spec.NodeName != "" && (pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == "")
}

func crashLooping(c corev1.ContainerStatus) bool {
	return c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff"
}

func oomKills(status *corev1.PodStatus) map[string]time.Time {
	var kills map[string]time.Time
	for _, statuses := range [...][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range statuses {
			c := &statuses[i]
			for _, end := range []*corev1.ContainerStateTerminated{c.LastTerminationState.Terminated, c.State.Terminated} {
				if end == nil || end.Reason != "OOMKilled" {
					continue
				}
				if kills == nil {
					kills = map[string]time.Time{}
				}
				kills[c.Name] = end.FinishedAt.Time
			}
		}
	}
	return kills
}

func sameMemoryVolume(a, b corev1.Volume) bool {
	return (!isInMemory(a) && !isInMemory(b)) || reflect.DeepEqual(a, b)
}

// unexplainedRestarts returns the containers that have restarted for a reason that the status no longer shows.
func unexplainedRestarts(status *corev1.PodStatus) (containers []string) {
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		explained := int32(0)
		if c.LastTerminationState.Terminated != nil {
			explained = 1
		}
		if c.RestartCount > explained {
			containers = append(containers, c.Name)
		}
	}
	return containers
}

// isBlocker reports whether a pod only keeps others off an overcommitted node. It is left out of
// the cluster: it requests nothing, it is never moved, and it goes as soon as its node has room.
func isBlocker(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == v1alpha1.KindColocationNode && pod.Labels[v1alpha1.BlockerLabel] != ""
}
