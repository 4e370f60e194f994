package cluster

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// LimitRange is one Container or Pod item of a LimitRange object. Zero means not set.
type LimitRange struct {
	Name string
	// PerPod is whether the bounds apply to a pod's sum instead of to each container.
	PerPod   bool
	Min, Max Amounts
	// MaxRatio bounds limit / request.
	MaxRatio [Resources]float64

	defaultLimits, defaultRequests corev1.ResourceList
}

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
			lr.defaultLimits = filled(item.Default, item.Max)
			lr.defaultRequests = filled(item.DefaultRequest, lr.defaultLimits, item.Min)
		}
		ranges = append(ranges, lr)
	}
	return ranges
}

// filled returns the union of the lists, in which earlier ones win.
func filled(lists ...corev1.ResourceList) corev1.ResourceList {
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
		c.Resources.Requests = filled(c.Resources.Requests, c.Resources.Limits)
	}
	if podLevel := pod.Spec.Resources; podLevel != nil && len(podLevel.Limits) > 0 {
		summed := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
		for name := range summed {
			if !resourcehelper.IsSupportedPodLevelResource(name) {
				delete(summed, name)
			}
		}
		podLevel.Requests = filled(podLevel.Requests, summed, podLevel.Limits)
	}
	return pod
}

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
			c.Resources.Limits = filled(c.Resources.Limits, lr.defaultLimits)
			c.Resources.Requests = filled(c.Resources.Requests, lr.defaultRequests)
		}
	}
	return pod
}

func builtInPriorities() map[string]int32 {
	return map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
}

// prioritise gives a pod the priority that it has, or that admission would give it.
func (b *builder) prioritise(pod *Pod, spec *corev1.PodSpec) {
	priority, policy := spec.Priority, spec.PreemptionPolicy
	pod.PriorityClass = spec.PriorityClassName
	for _, class := range b.priorityClasses {
		if priority == nil && (class.Name == pod.PriorityClass || (pod.PriorityClass == "" && class.GlobalDefault)) {
			priority, policy, pod.PriorityClass = &class.Value, cmp.Or(policy, class.PreemptionPolicy), class.Name
		}
	}
	pod.Priority = *cmp.Or(priority, new(builtInPriorities()[pod.PriorityClass]))
	pod.NeverPreempts = policy != nil && *policy == corev1.PreemptNever
}

// Quota is the part of a ResourceQuota that bounds pods, CPU and memory.
type Quota struct {
	Name string
	// Requests and Limits hold the ceilings that are set.
	Requests, Limits [Resources]*int64
	Pods             *int64
	// Used is what the quota's status reports as charged.
	Used Size

	scopes []corev1.ScopedResourceSelectorRequirement
}

func newQuota(object *corev1.ResourceQuota) *Quota {
	quota := &Quota{Name: object.Name}
	for r := range Resources {
		read := func(key corev1.ResourceName, ceiling **int64, used *int64) {
			if q, ok := object.Spec.Hard[key]; ok && (*ceiling == nil || r.Amount(q) < **ceiling) {
				*ceiling, *used = new(r.Amount(q)), r.Amount(object.Status.Used[key])
			}
		}
		read(r.Name(), &quota.Requests[r], &quota.Used.Requests[r])
		read("requests."+r.Name(), &quota.Requests[r], &quota.Used.Requests[r])
		read("limits."+r.Name(), &quota.Limits[r], &quota.Used.Limits[r])
	}
	for _, key := range []corev1.ResourceName{corev1.ResourcePods, "count/pods"} {
		if q, ok := object.Spec.Hard[key]; ok && (quota.Pods == nil || q.Value() < *quota.Pods) {
			quota.Pods = new(q.Value())
		}
	}
	for _, scope := range object.Spec.Scopes {
		quota.scopes = append(quota.scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if selector := object.Spec.ScopeSelector; selector != nil {
		quota.scopes = append(quota.scopes, selector.MatchExpressions...)
	}
	return quota
}

// Charges reports whether the pod's CPU and memory count against the quota. A
// scope that is not modelled is taken to match.
func (q *Quota) Charges(pod *Pod) bool {
	return scopesMatch(q.scopes, pod.Deadline, false, pod.PriorityClass)
}

// QuotaApplies reports whether a quota's scopes select a pod that has some priority class, and is BestEffort or not.
func QuotaApplies(quota *corev1.ResourceQuota, pod *corev1.Pod, bestEffort bool, priorityClass string) bool {
	return scopesMatch(newQuota(quota).scopes, pod.Spec.ActiveDeadlineSeconds != nil, bestEffort, priorityClass)
}

func scopesMatch(scopes []corev1.ScopedResourceSelectorRequirement, deadline, bestEffort bool, priorityClass string) bool {
	for _, scope := range scopes {
		matches := true
		switch scope.ScopeName {
		case corev1.ResourceQuotaScopeTerminating:
			matches = deadline
		case corev1.ResourceQuotaScopeNotTerminating:
			matches = !deadline
		case corev1.ResourceQuotaScopeBestEffort:
			matches = bestEffort
		case corev1.ResourceQuotaScopeNotBestEffort:
			matches = !bestEffort
		case corev1.ResourceQuotaScopePriorityClass:
			matches = matchesPriorityClass(scope, priorityClass)
		}
		if !matches {
			return false
		}
	}
	return true
}

func matchesPriorityClass(scope corev1.ScopedResourceSelectorRequirement, class string) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpDoesNotExist:
		return class == ""
	default:
		return class != ""
	}
}
