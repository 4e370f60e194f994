package colocation

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/kubectl/pkg/util/qos"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// systemPriority is the lowest of Kubernetes' own critical classes.
const systemPriority = 2_000_000_000

// Pod is what colocation needs to know of a pod.
type Pod struct {
	types.NamespacedName
	UID types.UID
	// CgroupUID names its cgroup. It is not UID for a static pod.
	CgroupUID types.UID
	QoS       corev1.PodQOSClass
	// Batch is true for a converted pod. A label alone makes no pod batch.
	Batch bool
	// Daemon is true for a DaemonSet's pod.
	Daemon bool
	// Priority is the one it declared.
	Priority int32

	// Requests are of ordinary CPU and memory, with what a resize has yet to give back, and Allocated of the batch resources.
	Requests, Allocated cluster.Amounts
	// Granted is what its kubelet has admitted: nothing before it has seen the pod, and no resize that still waits.
	Granted cluster.Amounts
	// Exclusive is the millicores of Requests that a static CPU manager would give CPUs of their own.
	Exclusive int64
	// Limits are those that it declared for the whole pod. Zero is none.
	Limits cluster.Amounts
	// ContainerLimits are a batch pod's, by the runtime's container ID.
	ContainerLimits map[string]cluster.Amounts
	// TakesSoftLimit is true for a Burstable pod that is neither critical nor
	// exempt, and requests memory for all its containers.
	TakesSoftLimit bool

	// Created is when the API server took it.
	Created time.Time
	// Started is when its newest running container started, and zero if none runs.
	Started time.Time
	// Leaving is true once it has been deleted or evicted.
	Leaving bool
}

// Ended reports whether a pod has given up its place on its node.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// ReadPod picks out what colocation needs. It reads only what TrimPod keeps.
func ReadPod(pod *corev1.Pod) *Pod {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	p := &Pod{
		NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name},
		UID:            pod.UID,
		CgroupUID:      cmp.Or(types.UID(pod.Annotations[corev1.MirrorPodAnnotationKey]), pod.UID),
		QoS:            qos.GetPodQOS(pod),
		Requests:       cluster.AmountsOf(requests),
		Allocated:      BatchAmounts(requests),
		Granted:        granted(pod, requests),
		Daemon:         IsDaemon(pod),
		Created:        pod.CreationTimestamp.Time,
		Leaving:        pod.DeletionTimestamp != nil,
	}
	// Anyone can write a mirror pod that names another's cgroup, so none is ever acted on.
	own := p.CgroupUID == p.UID
	p.Batch = own && p.QoS == corev1.PodQOSBestEffort && p.Allocated != cluster.Amounts{}
	declared := declarationOf(pod, nil)
	if p.Batch {
		declared = declarationOf(pod, earlierDeclaration(pod))
		p.ContainerLimits = map[string]cluster.Amounts{}
	}
	p.Priority, p.Limits = declared.Priority, podLimits(pod, declared)
	p.TakesSoftLimit = own && p.QoS == corev1.PodQOSBurstable && p.Priority < systemPriority && pod.Annotations[v1alpha1.SoftLimitAnnotation] != "off"
	for _, size := range declared.Containers {
		p.TakesSoftLimit = p.TakesSoftLimit && size.Requests.Memory != nil
		if cpu := cluster.AmountsIn(size.Requests)[cluster.CPU]; p.QoS == corev1.PodQOSGuaranteed && cpu%cluster.Core == 0 {
			p.Exclusive = min(p.Exclusive+cpu, p.Requests[cluster.CPU]) // an init container hands its CPUs on
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		running := status.State.Running
		if running == nil {
			continue
		}
		if running.StartedAt.After(p.Started) {
			p.Started = running.StartedAt.Time
		}
		if _, id, ok := strings.Cut(status.ContainerID, "://"); ok && p.Batch {
			p.ContainerLimits[id] = cluster.AmountsIn(declared.Containers[status.Name].Limits)
		}
	}
	return p
}

func granted(pod *corev1.Pod, requests corev1.ResourceList) cluster.Amounts {
	if pod.Status.StartTime == nil {
		return cluster.Amounts{}
	}
	if statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses); slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Resources != nil }) {
		held := &corev1.Pod{Spec: *pod.Spec.DeepCopy()}
		for _, c := range containers(held) {
			if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name && s.Resources != nil }); i >= 0 {
				c.Resources.Requests = cluster.AmountsOf(statuses[i].Resources.Requests).Max(cluster.AmountsOf(statuses[i].AllocatedResources)).List()
			}
		}
		requests = resourcehelper.PodRequests(held, resourcehelper.PodResourcesOptions{})
	}
	return cluster.AmountsOf(requests)
}

// newAt reports whether too little has been seen of a pod to go by its use.
func (p *Pod) newAt(now time.Time, s *v1alpha1.ColocationSettings) bool {
	return p.Started.IsZero() || now.Sub(p.Started) < s.Prediction.WarmUp.Duration
}

// batchResource returns the extended resource that stands for r.
func batchResource(r cluster.Resource) corev1.ResourceName {
	if r == cluster.CPU {
		return v1alpha1.ResourceBatchCPU
	}
	return v1alpha1.ResourceBatchMemory
}

// BatchAmounts picks the batch resources out of a list.
func BatchAmounts(list corev1.ResourceList) (a cluster.Amounts) {
	for r := range cluster.Resources {
		q := list[batchResource(r)]
		a[r] = q.Value()
	}
	return a
}

// earlierDeclaration returns nil if the pod has none that can be read.
func earlierDeclaration(pod *corev1.Pod) *v1alpha1.Declaration {
	var declared v1alpha1.Declaration
	text := pod.Annotations[v1alpha1.DeclaredAnnotation] // which anyone who makes a pod can write
	words := strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(`{}":,`, r) })
	if slices.ContainsFunc(slices.Collect(words), cluster.AbsurdQuantity) || json.Unmarshal([]byte(text), &declared) != nil {
		return nil
	}
	return &declared
}

// declarationOf returns what a pod asks for. What an earlier conversion has zeroed comes from earlier.
func declarationOf(pod *corev1.Pod, earlier *v1alpha1.Declaration) *v1alpha1.Declaration {
	declared := &v1alpha1.Declaration{Containers: map[string]v1alpha1.Size{}}
	if pod.Spec.Priority != nil {
		declared.Priority = *pod.Spec.Priority
	}
	if earlier == nil {
		earlier = &v1alpha1.Declaration{}
	} else if pod.Spec.PriorityClassName == v1alpha1.BatchPriorityClass {
		declared.Priority = earlier.Priority
	}
	for _, c := range containers(pod) {
		declared.Containers[c.Name] = sizeOf(&c.Resources, earlier.Containers[c.Name])
	}
	if declared.Pod = earlier.Pod; pod.Spec.Resources != nil {
		if size := sizeOf(pod.Spec.Resources, v1alpha1.Size{}); size != (v1alpha1.Size{}) {
			declared.Pod = &size
		}
	}
	return declared
}

func sizeOf(now *corev1.ResourceRequirements, earlier v1alpha1.Size) v1alpha1.Size {
	size := cluster.Size{Requests: cluster.AmountsOf(now.Requests), Limits: cluster.AmountsOf(now.Limits)}
	for r := range cluster.Resources {
		size.Requests[r] = cmp.Or(size.Requests[r], cluster.AmountsIn(earlier.Requests)[r])
		size.Limits[r] = cmp.Or(size.Limits[r], cluster.AmountsIn(earlier.Limits)[r])
	}
	return size.Declared()
}

// containers returns the init containers, and then the others.
func containers(pod *corev1.Pod) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// asDeclared returns a pod that has only the containers and sizes of a declaration.
func asDeclared(pod *corev1.Pod, declared *v1alpha1.Declaration) *corev1.Pod {
	list := func(amounts v1alpha1.Resources) corev1.ResourceList { return cluster.AmountsIn(amounts).List() }
	plain := &corev1.Pod{Spec: corev1.PodSpec{InitContainers: slices.Clone(pod.Spec.InitContainers), Containers: slices.Clone(pod.Spec.Containers)}}
	for _, c := range containers(plain) {
		size := declared.Containers[c.Name]
		c.Resources = corev1.ResourceRequirements{Requests: list(size.Requests), Limits: list(size.Limits)}
	}
	if declared.Pod != nil {
		plain.Spec.Resources = &corev1.ResourceRequirements{Requests: list(declared.Pod.Requests), Limits: list(declared.Pod.Limits)}
	}
	return plain
}

// podLimits follows the kubelet: a pod is limited by its own limit, or if every container has one.
func podLimits(pod *corev1.Pod, declared *v1alpha1.Declaration) cluster.Amounts {
	plain := asDeclared(pod, declared)
	plain.Spec.Overhead = pod.Spec.Overhead
	limits := cluster.AmountsOf(resourcehelper.PodLimits(plain, resourcehelper.PodResourcesOptions{}))
	for r := range cluster.Resources {
		if declared.Pod != nil && cluster.AmountsIn(declared.Pod.Limits)[r] != 0 {
			continue
		}
		for _, size := range declared.Containers {
			if cluster.AmountsIn(size.Limits)[r] == 0 {
				limits[r] = 0
			}
		}
	}
	return limits
}
