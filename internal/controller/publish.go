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

// publish makes a Node show a decision.
func (r *nodeReconciler) publish(ctx context.Context, node *corev1.Node, mode v1alpha1.ColocationMode, a *v1alpha1.Admission) error {
	offer, tainted := colocation.Publish(mode, a, node.Status.Capacity[corev1.ResourcePods])
	if err := r.setResources(ctx, node, offer); err != nil {
		return fmt.Errorf("publishing batch resources: %w", err)
	}
	if err := r.setTaint(ctx, node, tainted); err != nil {
		return fmt.Errorf("setting the taint: %w", err)
	}
	return nil
}

// setResources writes capacity, which the kubelet keeps, and allocatable, which it would copy only seconds later.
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

func (r *nodeReconciler) setTaint(ctx context.Context, node *corev1.Node, tainted bool) error {
	ours := func(taint corev1.Taint) bool { return taint.Key == v1alpha1.NoBatchTaint }
	if slices.ContainsFunc(node.Spec.Taints, ours) == tainted {
		return nil
	}
	before := node.DeepCopy()
	if node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, ours); tainted {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: v1alpha1.NoBatchTaint, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	// The patch replaces the whole list, so it must not pass over another writer's change.
	return r.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
