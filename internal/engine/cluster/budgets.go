package cluster

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Budget is a PodDisruptionBudget.
type Budget struct {
	Name string
	// Allowed is how many of its pods may be disrupted now.
	Allowed int
}

// attachBudgets pins the pods that the Eviction API would refuse to evict.
// A budget that allows one disruption allows a whole drain, a pod at a time.
func (b *builder) attachBudgets(budgets []*policyv1.PodDisruptionBudget) {
	index := NewLabelIndex[*Pod]()
	for _, pod := range b.Pods {
		if pod.Live() {
			index.Add(pod, pod.Namespace, pod.Labels)
		}
	}
	covering := map[*Pod]string{}
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			selector = labels.Everything() // which pods it guards is unknown, so it guards all
		}
		pods := index.Select(budget.Namespace, selector)
		health := b.healthOf(budget, pods)
		pin := Pin{Rule: RuleBudget, Object: Ref{APIVersion: "policy/v1", Kind: "PodDisruptionBudget", Namespace: budget.Namespace, Name: budget.Name}}
		allowance := &Budget{Name: budget.Name, Allowed: health.allowed}
		for _, pod := range pods {
			// To preemption, unlike to eviction, an empty selector matches nothing.
			if !selector.Empty() && len(pod.Labels) > 0 {
				pod.Budgets = append(pod.Budgets, allowance)
			}
			other := covering[pod]
			covering[pod] = budget.Name
			switch {
			case pod.PerNode || (pod.Phase == corev1.PodPending && !pod.Waiting()):
				continue // it is never evicted, or is deleted with no check
			case other != "":
				pin.Message = fmt.Sprintf("it covers the same pods as %q, and the API refuses to evict a pod that has two budgets", other)
				pin.Fix = "keep one budget for those pods"
			case !health.allowsEvicting(pod, budget):
				pin.Message = fmt.Sprintf("it allows no disruption (healthy pods: %d, required: %d)", health.healthy, health.desired)
				pin.Fix = "add a replica, repair the unready pods, or relax the budget"
			default:
				continue
			}
			pod.Pins = append(pod.Pins, pin)
		}
	}
}

type health struct{ healthy, desired, allowed int }

func (h health) allowsEvicting(pod *Pod, budget *policyv1.PodDisruptionBudget) bool {
	if h.allowed > 0 {
		return true
	}
	// A waiting pod is judged as it will be once placed: healthy, and one more.
	if pod.Waiting() {
		return h.healthy+1 > h.desired
	}
	if pod.Ready {
		return false
	}
	always := budget.Spec.UnhealthyPodEvictionPolicy != nil && *budget.Spec.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow
	return always || (h.healthy >= h.desired && h.desired > 0)
}

// healthOf takes the disruption controller's own count where it is current,
// and otherwise counts as that controller would.
func (b *builder) healthOf(budget *policyv1.PodDisruptionBudget, pods []*Pod) health {
	if s := budget.Status; (s.ObservedGeneration > 0 || s.ExpectedPods > 0) && s.ObservedGeneration >= budget.Generation {
		return health{healthy: int(s.CurrentHealthy), desired: int(s.DesiredHealthy), allowed: int(s.DisruptionsAllowed)}
	}
	var h health
	for _, pod := range pods {
		if pod.Ready {
			h.healthy++
		}
	}
	expected, scalable := b.expectedPods(pods)
	scaled := func(value *intstr.IntOrString) int {
		count, err := intstr.GetScaledValueFromIntOrPercent(value, expected, true)
		scalable = scalable && err == nil
		return count
	}
	switch least, most := budget.Spec.MinAvailable, budget.Spec.MaxUnavailable; {
	case most != nil:
		h.desired = max(0, expected-scaled(most))
	case least != nil && least.Type == intstr.Int:
		h.desired, scalable = least.IntValue(), true
	case least != nil:
		h.desired = scaled(least)
	}
	if scalable {
		h.allowed = max(0, h.healthy-h.desired)
	}
	return h
}

// expectedPods sums the scale of the pods' owners. The controller gives up, and
// allows nothing, if one of them has no scale.
func (b *builder) expectedPods(pods []*Pod) (expected int, scalable bool) {
	counts := map[*Workload]int{}
	scalable = true
	for _, pod := range pods {
		counts[pod.Workload]++
		scalable = scalable && pod.Controller.Kind != "Job" && pod.Controller.Kind != "DaemonSet"
	}
	for w, count := range counts {
		if top := b.owners.controllers[ownerOf(w.Ref)]; top != nil && top.Replicas != nil {
			count = int(*top.Replicas)
		}
		expected += count
	}
	return expected, scalable
}
