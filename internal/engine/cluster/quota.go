package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Quota is the part of a ResourceQuota that bounds pods, CPU and memory.
type Quota struct {
	Name string
	// Requests and Limits hold the hard limits in millicores and bytes, and Pods holds the hard limit on pods. Each
	// is nil if it is not set.
	Requests, Limits [Resources]*int64
	Pods             *int64
	// Used is what the quota's status reports as charged.
	Used Size

	scopes []corev1.ScopedResourceSelectorRequirement
}

func newQuota(object *corev1.ResourceQuota) *Quota {
	quota := &Quota{Name: object.Name}
	for r := range Resources {
		// A quota can name one hard limit in two ways, such as cpu and requests.cpu. The lower one counts.
		read := func(key corev1.ResourceName, ceiling **int64, used *int64) {
			if q, ok := object.Spec.Hard[key]; ok && (*ceiling == nil || r.Amount(q) < **ceiling) {
				*ceiling = new(r.Amount(q))
				*used = r.Amount(object.Status.Used[key])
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

// QuotaApplies reports whether a quota's scopes would select a pod if it had the given priority class and were, or
// were not, BestEffort.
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
