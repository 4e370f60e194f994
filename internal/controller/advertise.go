package controller

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/online"
)

// policyName is that of the chart's MutatingAdmissionPolicy, and of its binding.
const policyName = "plimsoll-overcommit"

func policyKind() schema.GroupKind {
	return schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingAdmissionPolicy"}
}

// promised returns what a node advertises while the policy is in force.
func promised(node *corev1.Node) cluster.Amounts {
	amounts := cluster.AmountsOf(node.Status.Allocatable)
	for r := range cluster.Resources {
		if amount, annotated := r.Parse(node.Annotations[r.AdvertisedAnnotation()]); annotated {
			amounts[r] = amount
		}
	}
	return amounts
}

func holdingsOf(node *corev1.Node, pods []*colocation.Pod, report *v1alpha1.AgentReport) online.Holdings {
	h := online.Holdings{Real: cluster.RealAllocatable(node), Advertised: promised(node)}
	for _, pod := range pods {
		h.Add(pod)
	}
	if report != nil {
		h.PinsCPUs = report.PinsCPUs
	}
	return h
}

// advertise brings what a node offers in line with its ratios, and returns its holdings after that.
func (r *nodeReconciler) advertise(ctx context.Context, node *corev1.Node, pods []*colocation.Pod, report *v1alpha1.AgentReport, ratios online.Ratios) (online.Holdings, error) {
	h := holdingsOf(node, pods, report)
	if h.Advertised != cluster.AmountsOf(node.Status.Allocatable) {
		r.lapses.Add(1)
	}
	offer := online.Advertise(h, ratios)
	if !h.Advertised.Within(offer) { // the cache may lack a pod that has just been placed
		pods, err := podsOn(ctx, r.live, node.Name)
		if err != nil {
			return h, err
		}
		h = holdingsOf(node, pods, report)
		offer = online.Advertise(h, ratios)
	}
	before := node.DeepCopy()
	if show(node, h.Real, offer); maps.Equal(before.Annotations, node.Annotations) && cluster.AmountsOf(before.Status.Allocatable) == offer {
		return h, nil
	}
	// One write has both, so that the policy and the status never disagree. The lock keeps an old real amount from being restored.
	if err := r.Status().Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return h, fmt.Errorf("advertising %s: %w", colocation.Describe(offer), err)
	}
	h.Advertised = offer
	return h, nil
}

// show puts an offer into a node's allocatable, and into the annotations by which the policy keeps it there.
func show(node *corev1.Node, allocatable, offer cluster.Amounts) {
	for r := range cluster.Resources {
		if cluster.AmountsOf(node.Status.Allocatable)[r] != offer[r] && node.Status.Allocatable != nil {
			node.Status.Allocatable[r.Name()] = *r.Quantity(offer[r])
		}
		if offer[r] == allocatable[r] {
			delete(node.Annotations, r.AdvertisedAnnotation())
			delete(node.Annotations, r.RealAnnotation())
			continue
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, r.AdvertisedAnnotation(), r.Quantity(offer[r]).String())
		if recorded, _ := r.Parse(node.Annotations[r.RealAnnotation()]); recorded != allocatable[r] {
			node.Annotations[r.RealAnnotation()] = r.Quantity(allocatable[r]).String()
		}
	}
}

// probePolicy finds out by a dry run whether the API server would hold a node to its annotation.
func probePolicy(ctx context.Context, c client.Client, node *corev1.Node) (online.Policy, error) {
	probe, mark := node.DeepCopy(), promised(node)[cluster.CPU]+1
	metav1.SetMetaDataAnnotation(&probe.ObjectMeta, cluster.CPU.AdvertisedAnnotation(), cluster.CPU.Quantity(mark).String())
	if err := c.Status().Patch(ctx, probe, client.MergeFrom(node), client.DryRunAll); err != nil {
		return 0, fmt.Errorf("trying the admission policy on node %s: %w", node.Name, err)
	}
	if cluster.AmountsOf(probe.Status.Allocatable)[cluster.CPU] == mark {
		return online.PolicyInForce, nil
	}
	if _, err := c.RESTMapper().RESTMapping(policyKind()); meta.IsNoMatchError(err) {
		return online.PolicyUnsupported, nil
	}
	return online.PolicyMissing, nil
}
