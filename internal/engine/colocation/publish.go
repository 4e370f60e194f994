package colocation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Converts reports whether pods that are labelled batch are converted: once any pool is past Observe mode.
func Converts(pools []v1alpha1.ColocationPool) bool {
	return slices.ContainsFunc(pools, func(p v1alpha1.ColocationPool) bool { return p.Spec.Mode != v1alpha1.ModeObserve })
}

// BatchResources lists those that a node may offer.
func BatchResources() []corev1.ResourceName {
	return []corev1.ResourceName{v1alpha1.ResourceBatchCPU, v1alpha1.ResourceBatchMemory, v1alpha1.ResourceBatchPods}
}

// Publish returns the batch resources that a Node shows of a decision, and whether
// it has the NoBatchTaint. In Observe mode it shows only what running batch still holds.
func Publish(mode v1alpha1.ColocationMode, a *v1alpha1.Admission, podSlots resource.Quantity) (offer corev1.ResourceList, tainted bool) {
	acting, amounts := mode != v1alpha1.ModeObserve, cluster.AmountsIn(a.Allocated)
	if acting {
		amounts = cluster.AmountsIn(a.Capacity)
	}
	offer = corev1.ResourceList{}
	if acting || amounts != (cluster.Amounts{}) {
		for r := range cluster.Resources {
			offer[batchResource(r)] = BatchQuantity(r, amounts[r])
		}
	}
	if acting && a.State.Admits() {
		offer[v1alpha1.ResourceBatchPods] = podSlots
	}
	return offer, acting && a.State == v1alpha1.StateHot
}

// Narrow drops the soft limits that are only to be reported: in Observe mode, and
// on a kernel without PSI, where a hang under one would not show.
func (o *Orders) Narrow(mode v1alpha1.ColocationMode, kernel v1alpha1.Kernel) {
	if mode == v1alpha1.ModeObserve || !kernel.Pressure {
		o.SoftLimits, o.Lifted = nil, nil
	}
}

// Stranded reports whether a pod is converted and has no node, while no pool can offer it one.
func Stranded(pod *corev1.Pod, pools []v1alpha1.ColocationPool) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !Ended(pod) && IsConverted(pod) && !Converts(pools)
}
