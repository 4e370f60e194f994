package cluster

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// This file repeats the API server's defaulting, and its LimitRanger and Priority admission plugins, for pods and
// templates that never went through an API server.

// LimitRange is one Container or Pod item of a LimitRange object. Zero means not set.
type LimitRange struct {
	Name string
	// PerPod is whether the bounds apply to a pod's sum instead of to each container.
	PerPod   bool
	Min, Max Amounts
	// MaxRatio bounds limit / request.
	MaxRatio [Resources]float64

	// defaultLimits and defaultRequests are given to a container that sets none of its own.
	defaultLimits, defaultRequests corev1.ResourceList
}

// newLimitRanges converts a LimitRange's Container and Pod items, and fills in their defaults as the API server does.
func newLimitRanges(object *corev1.LimitRange) []*LimitRange {
	var ranges []*LimitRange
	for _, item := range object.Spec.Limits {
		if item.Type != corev1.LimitTypeContainer && item.Type != corev1.LimitTypePod {
			continue
		}
		lr := &LimitRange{Name: object.Name, PerPod: item.Type == corev1.LimitTypePod, Min: AmountsOf(item.Min), Max: AmountsOf(item.Max)}
		for r := range Resources {
			ratio := item.MaxLimitRequestRatio[r.Name()]
			lr.MaxRatio[r] = ratio.AsApproximateFloat64()
		}
		if !lr.PerPod {
			lr.defaultLimits = mergeLists(item.Default, item.Max)
			lr.defaultRequests = mergeLists(item.DefaultRequest, lr.defaultLimits, item.Min)
		}
		ranges = append(ranges, lr)
	}
	return ranges
}

// mergeLists returns the union of the lists. Where several have a resource, the earliest wins.
func mergeLists(lists ...corev1.ResourceList) corev1.ResourceList {
	union := corev1.ResourceList{}
	for _, list := range slices.Backward(lists) {
		maps.Copy(union, list)
	}
	return union
}

// withAPIDefaults returns the pod with the defaults that an API server gives
// on decoding. A pod that already has them is returned as it is.
func withAPIDefaults(pod *corev1.Pod) *corev1.Pod {
	if !lacksDefaults(pod) {
		return pod
	}
	pod = pod.DeepCopy()
	for _, c := range allContainers(&pod.Spec) {
		c.Resources.Requests = mergeLists(c.Resources.Requests, c.Resources.Limits)
	}
	if podLevel := pod.Spec.Resources; podLevel != nil && len(podLevel.Limits) > 0 {
		summed := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
		for name := range summed {
			if !resourcehelper.IsSupportedPodLevelResource(name) {
				delete(summed, name)
			}
		}
		podLevel.Requests = mergeLists(podLevel.Requests, summed, podLevel.Limits)
	}
	return pod
}

// lacksDefaults reports whether a pod has a limit without the request that the API server would derive from it.
func lacksDefaults(pod *corev1.Pod) bool {
	lacks := func(r *corev1.ResourceRequirements) bool {
		for name := range r.Limits {
			if _, ok := r.Requests[name]; !ok {
				return true
			}
		}
		return false
	}
	return (pod.Spec.Resources != nil && lacks(pod.Spec.Resources)) ||
		slices.ContainsFunc(allContainers(&pod.Spec), func(c *corev1.Container) bool { return lacks(&c.Resources) })
}

// admit returns the pod as it would be stored if it were created in the
// namespace. API defaults come first, so a lone limit becomes the request
// before a LimitRange can supply one.
func admit(pod *corev1.Pod, ns *Namespace) *corev1.Pod {
	pod = withAPIDefaults(pod)
	if len(ns.LimitRanges) == 0 {
		return pod
	}
	pod = pod.DeepCopy()
	for _, c := range allContainers(&pod.Spec) {
		for _, lr := range ns.LimitRanges {
			c.Resources.Limits = mergeLists(c.Resources.Limits, lr.defaultLimits)
			c.Resources.Requests = mergeLists(c.Resources.Requests, lr.defaultRequests)
		}
	}
	return pod
}

func builtInPriorities() map[string]int32 {
	return map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
}

// setPriority gives a pod the priority that it has, or that admission would give it.
func (b *builder) setPriority(pod *Pod, spec *corev1.PodSpec) {
	priority, policy := spec.Priority, spec.PreemptionPolicy
	pod.PriorityClass = spec.PriorityClassName
	for _, class := range b.priorityClasses {
		if priority == nil && (class.Name == pod.PriorityClass || (pod.PriorityClass == "" && class.GlobalDefault)) {
			priority = &class.Value
			policy = cmp.Or(policy, class.PreemptionPolicy)
			pod.PriorityClass = class.Name
		}
	}
	pod.Priority = *cmp.Or(priority, new(builtInPriorities()[pod.PriorityClass]))
	pod.NeverPreempts = policy != nil && *policy == corev1.PreemptNever
}
