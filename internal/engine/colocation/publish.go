package colocation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Converts reports whether the webhook converts pods that are labelled batch, so that they request the batch resources in
// place of CPU and memory. It does so while any pool is in a mode other than Observe.
func Converts(pools []v1alpha1.ColocationPool) bool {
	return slices.ContainsFunc(pools, func(p v1alpha1.ColocationPool) bool { return p.Spec.Mode != v1alpha1.ModeObserve })
}

// BatchResources lists the extended resources that a node may offer to batch pods.
func BatchResources() []corev1.ResourceName {
	return []corev1.ResourceName{v1alpha1.ResourceBatchCPU, v1alpha1.ResourceBatchMemory, v1alpha1.ResourceBatchPods}
}

// Publish returns the batch resources that a Node should have, and whether it should have the NoBatchTaint. a is the
// controller's decision on how much batch the node takes, and podSlots is the node's capacity for pods. In Observe mode a
// node has only what its running batch pods still request.
func Publish(mode v1alpha1.ColocationMode, a *v1alpha1.Admission, podSlots resource.Quantity) (offer corev1.ResourceList, tainted bool) {
	acting := mode != v1alpha1.ModeObserve
	amounts := cluster.AmountsIn(a.Allocated)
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

// Stranded reports whether a converted pod waits for a node that it can never get, because every pool is in Observe
// mode.
func Stranded(pod *corev1.Pod, pools []v1alpha1.ColocationPool) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !Ended(pod) && IsConverted(pod) && !Converts(pools)
}
