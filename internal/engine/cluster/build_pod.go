package cluster

import (
	"cmp"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// This file converts Kubernetes pods to the model's Pods. The builder holds the Cluster that is being built.

// builtPod pairs a pod with the object that it was built from.
type builtPod struct {
	object *corev1.Pod
	pod    *Pod
}

// addPod builds a pod, and adds it to the cluster, to its workload and to its node.
func (b *builder) addPod(object *corev1.Pod) {
	ns := b.namespace(object.Namespace)
	neverAdmitted := object.UID == "" && object.CreationTimestamp.IsZero() && object.Status.Phase == ""
	if neverAdmitted {
		object = admit(object, ns)
	} else {
		object = withAPIDefaults(object)
	}
	_, mirror := object.Annotations[corev1.MirrorPodAnnotationKey]
	ownerChain := b.owners.chainOf(object)
	pod := &Pod{
		Index:        len(b.Pods),
		Namespace:    object.Namespace,
		Name:         object.Name,
		UID:          object.UID,
		CrashLooping: isCrashLooping(&object.Status),
		Autosized:    metav1.HasAnnotation(object.ObjectMeta, v1alpha1.AutosizedAnnotation),
		Evicted:      object.Status.Reason == "Evicted",
		Labels:       object.Labels,
		NodeName:     object.Spec.NodeName,
		Node:         b.nodes[object.Spec.NodeName],
		Phase:        object.Status.Phase,
		Ready:        isReady(object),
		Terminating:  object.DeletionTimestamp != nil,
		PerNode:      mirror || ownerChain.static,
		Deadline:     object.Spec.ActiveDeadlineSeconds != nil,
		Created:      object.CreationTimestamp.Time,
		OOMKilled:    oomKills(&object.Status),
		class:        ClassOf(&object.ObjectMeta),
		ignores:      ignoredRulesOf(&object.ObjectMeta),
	}
	if object.Status.StartTime != nil {
		pod.Started = object.Status.StartTime.Time
	}
	pod.UnexplainedRestarts = unexplainedRestarts(&object.Status)
	pod.readSpec(&object.Spec)
	b.setPriority(pod, &object.Spec)
	if len(ownerChain.links) > 0 {
		pod.Controller = ownerChain.links[0]
		pod.PerNode = pod.Controller.Kind == "DaemonSet" || object.Annotations[daemonSetPod] == "true"
		pod.template = b.owners.template(ownerChain)
	}
	pod.Workload = b.workloadOf(pod, ownerChain)
	pod.Workload.Pods = append(pod.Workload.Pods, pod)
	pod.Workload.Static = pod.PerNode && len(ownerChain.links) == 0
	b.setShapeAndConstraints(pod, object)
	pod.QoS = cmp.Or(object.Status.QOSClass, pod.Shape.QoS)

	if pod.Live() {
		b.addPinsAndVolumes(pod, object)
	}
	if pod.Bound() && pod.Node != nil {
		pod.Node.Pods = append(pod.Node.Pods, pod)
	}
	b.Pods = append(b.Pods, pod)
	b.pods[name{pod.Namespace, pod.Name}] = pod
}

// addPinsAndVolumes records what restricts moving a live pod: its persistent volumes, and its pins, which are reasons
// not to evict it. A DaemonSet's pod or a static pod never moves, so only its annotations matter.
func (b *builder) addPinsAndVolumes(pod *Pod, object *corev1.Pod) {
	pod.pinByAnnotations(object.Annotations)
	if pod.PerNode {
		return
	}
	pod.pinIfEvictionLosesWork(object)
	pod.pinIfNotModelled(&object.Spec, pod.template)
	b.storage.attach(pod, object)
}

// readSpec sets the fields that depend on the pod spec alone, for a pod or a template.
func (p *Pod) readSpec(spec *corev1.PodSpec) {
	p.NeverRestarts = spec.RestartPolicy == corev1.RestartPolicyNever
	p.Finite = p.NeverRestarts || spec.RestartPolicy == corev1.RestartPolicyOnFailure
	p.WritesToHost = writesToHost(spec)
	if spec.OS != nil {
		p.Platform.OS = string(spec.OS.Name)
	}
}

// setShapeAndConstraints gives a pod its Shape (its containers and resources) and its Constraints (its scheduling
// rules). Where the previous replica has equal ones, the two pods share them.
func (b *builder) setShapeAndConstraints(pod *Pod, object *corev1.Pod) {
	key := ownerKeyOf(pod.Controller)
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

// sameResources reports whether two pods would have equal Shapes.
func sameResources(a, b *corev1.Pod) bool {
	same := func(x, y corev1.Container) bool {
		return x.Name == y.Name && x.Image == y.Image && reflect.DeepEqual(x.Resources, y.Resources) &&
			reflect.DeepEqual(x.RestartPolicy, y.RestartPolicy) && slices.Equal(x.ResizePolicy, y.ResizePolicy) &&
			// These decide the container's Heap and Settings.
			startupSeconds(&x) == startupSeconds(&y) &&
			slices.Equal(x.Command, y.Command) && slices.Equal(x.Args, y.Args) &&
			reflect.DeepEqual(x.Env, y.Env) && len(x.EnvFrom) == len(y.EnvFrom)
	}
	return slices.EqualFunc(a.Spec.Containers, b.Spec.Containers, same) &&
		slices.EqualFunc(a.Spec.InitContainers, b.Spec.InitContainers, same) &&
		reflect.DeepEqual(a.Spec.Overhead, b.Spec.Overhead) && reflect.DeepEqual(a.Spec.Resources, b.Spec.Resources) &&
		slices.EqualFunc(a.Spec.Volumes, b.Spec.Volumes, sameMemoryVolume) && !isResizing(a) && !isResizing(b)
}

// sameMemoryVolume reports whether two volumes are equal in what matters to memory. Volumes that are not
// memory-backed always are.
func sameMemoryVolume(a, b corev1.Volume) bool {
	return (!isInMemory(a) && !isInMemory(b)) || reflect.DeepEqual(a, b)
}

// isBlocker reports whether a pod is one that Plimsoll creates to keep other pods off an overcommitted node. Such a
// pod is left out of the model: it requests nothing, it is never moved, and it is deleted as soon as its node has
// room.
func isBlocker(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == v1alpha1.KindColocationNode && pod.Labels[v1alpha1.BlockerLabel] != ""
}
