package controller

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// onlineTaints says which of the taints that are aimed at ordinary pods a node needs. hot is for a node whose use is too
// high, and handingOver for one on which a Reservation's room is being given to a pod.
type onlineTaints struct{ hot, handingOver bool }

// publish writes Plimsoll's taints to a Node, with the extended resources that it offers to batch pods (the batch
// resources). a is the controller's decision on how much batch the node takes.
func (r *nodeReconciler) publish(
	ctx context.Context, node *corev1.Node, mode v1alpha1.ColocationMode, a *v1alpha1.Admission, wanted onlineTaints,
) error {
	offer, tainted := colocation.Publish(mode, a, node.Status.Capacity[corev1.ResourcePods])
	if err := r.setResources(ctx, node, offer); err != nil {
		return fmt.Errorf("publishing batch resources: %w", err)
	}
	taints := withTaint(node.Spec.Taints, v1alpha1.NoBatchTaint, corev1.TaintEffectPreferNoSchedule, tainted)
	taints = withTaint(taints, v1alpha1.HotTaint, corev1.TaintEffectPreferNoSchedule, wanted.hot)
	taints = withTaint(taints, v1alpha1.HandOverTaint, corev1.TaintEffectNoSchedule, wanted.handingOver)
	if err := r.setTaints(ctx, node, taints); err != nil {
		return fmt.Errorf("setting the taints: %w", err)
	}
	return nil
}

// setResources writes the batch resources into a node's capacity and its allocatable. The kubelet would copy them from
// the first to the second, but only seconds later.
func (r *nodeReconciler) setResources(ctx context.Context, node *corev1.Node, offer corev1.ResourceList) error {
	before := node.DeepCopy()
	for _, list := range []*corev1.ResourceList{&node.Status.Capacity, &node.Status.Allocatable} {
		for _, name := range colocation.BatchResources() {
			amount, offered := offer[name]
			switch {
			case !offered:
				delete(*list, name)
			case *list == nil:
				*list = corev1.ResourceList{name: amount}
			default:
				(*list)[name] = amount
			}
		}
	}
	if equality.Semantic.DeepEqual(before.Status, node.Status) {
		return nil
	}
	return r.Status().Patch(ctx, node, client.MergeFrom(before))
}

func hasTaint(taints []corev1.Taint, key string) bool {
	return slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// withTaint returns the taints with one added or removed, as wanted says. It does not change its argument.
func withTaint(taints []corev1.Taint, key string, effect corev1.TaintEffect, wanted bool) []corev1.Taint {
	switch {
	case hasTaint(taints, key) == wanted:
		return taints
	case wanted:
		return append(slices.Clone(taints), corev1.Taint{Key: key, Effect: effect})
	default:
		return slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool { return taint.Key == key })
	}
}

func (r *nodeReconciler) setTaints(ctx context.Context, node *corev1.Node, taints []corev1.Taint) error {
	if equality.Semantic.DeepEqual(taints, node.Spec.Taints) {
		return nil
	}
	before := node.DeepCopy()
	node.Spec.Taints = taints
	// The patch replaces the whole list, so it must fail if another writer has changed the node.
	return r.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
