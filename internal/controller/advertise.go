package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/online"
)

// An overcommitted node advertises more allocatable to the scheduler than it really has, by its OnlinePool's ratios. The
// amount (the offer) is written to the Node's status and to its annotations. The admission policy is a
// MutatingAdmissionPolicy that copies it from the annotations into each status update, so that the kubelet cannot reset it.

// policyName is the name of the chart's MutatingAdmissionPolicy, and of its binding.
const policyName = "plimsoll-overcommit"

func policyKind() schema.GroupKind {
	return schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingAdmissionPolicy"}
}

// annotatedAllocatable returns the allocatable that the admission policy holds a node to: the amounts in its
// annotations, or else those in its status.
func annotatedAllocatable(node *corev1.Node) cluster.Amounts {
	amounts := cluster.AmountsOf(node.Status.Allocatable)
	for r := range cluster.Resources {
		if amount, annotated := r.Parse(node.Annotations[r.AdvertisedAnnotation()]); annotated {
			amounts[r] = amount
		}
	}
	return amounts
}

// resourcesOf sums up a node and its pods for package online. incoming is the room kept for pods to come. report may be nil.
func resourcesOf(node *corev1.Node, pods []*colocation.Pod, incoming cluster.Amounts, report *v1alpha1.AgentReport) online.NodeResources {
	h := online.NodeResources{Real: cluster.RealAllocatable(node), Advertised: annotatedAllocatable(node), Incoming: incoming}
	for _, pod := range pods {
		h.Add(pod)
	}
	if report != nil {
		h.PinsCPUs = report.PinsCPUs
	}
	return h
}

// advertiser writes the allocatable that each node shows the scheduler, which is more than the real one on an
// overcommitted node.
type advertiser struct {
	writer client.StatusWriter
	live   client.Reader
	// settle is how long a node whose allocatable is being lowered keeps the room of a pod that has left.
	settle time.Duration
	// advertisers has an *online.Advertiser by node name. Only that node's reconciliation uses it.
	advertisers sync.Map
	// allocatableResets counts the times that a kubelet has reset a node's allocatable, which the admission policy should
	// prevent.
	allocatableResets atomic.Int64
}

// advertise sets a node's allocatable from its ratios and its pods. It returns the node's resources after that
// write, and the offer.
func (a *advertiser) advertise(
	ctx context.Context, node *corev1.Node, pods []*colocation.Pod, incoming cluster.Amounts, report *v1alpha1.AgentReport, ratios online.Ratios,
) (online.NodeResources, online.Offer, error) {
	stored, _ := a.advertisers.LoadOrStore(node.Name, &online.Advertiser{})
	nodeAdvertiser := stored.(*online.Advertiser)
	h := resourcesOf(node, pods, incoming, report)
	if h.Advertised != cluster.AmountsOf(node.Status.Allocatable) {
		a.allocatableResets.Add(1)
	}
	offer := nodeAdvertiser.Advertise(time.Now(), a.settle, h, ratios)
	if !h.Advertised.Within(offer.Allocatable) { // The cache may lack a pod that has just been placed.
		pods, err := podsOn(ctx, a.live, node.Name)
		if err != nil {
			return h, offer, err
		}
		h = resourcesOf(node, pods, incoming, report)
		offer = nodeAdvertiser.Advertise(time.Now(), a.settle, h, ratios)
	}
	patch, err := patchFor(node, h.Real, offer.Allocatable)
	if patch != nil {
		err = a.writer.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch))
	}
	if err != nil {
		return h, offer, fmt.Errorf("advertising %s: %w", colocation.Describe(offer.Allocatable), err)
	}
	h.Advertised = offer.Allocatable
	return h, offer, nil
}

// patchFor returns the merge patch that puts an offer into a node's allocatable, and into the annotations that the
// admission policy reads. It returns nil if nothing would change. The patch is not made by comparing two Nodes,
// because a cached Node lacks other tools' annotations, and such a patch would delete them.
func patchFor(node *corev1.Node, allocatable, offer cluster.Amounts) ([]byte, error) {
	annotations, amounts := map[string]any{}, corev1.ResourceList{}
	for r := range cluster.Resources {
		if cluster.AmountsOf(node.Status.Allocatable)[r] != offer[r] {
			amounts[r.Name()] = *r.Quantity(offer[r])
		}
		for key, amount := range map[string]int64{r.AdvertisedAnnotation(): offer[r], r.RealAnnotation(): allocatable[r]} {
			text, present := node.Annotations[key]
			if recorded, _ := r.Parse(text); offer[r] != allocatable[r] && recorded != amount {
				annotations[key] = r.Quantity(amount).String()
			} else if offer[r] == allocatable[r] && present {
				annotations[key] = nil
			}
		}
	}
	if len(annotations)+len(amounts) == 0 {
		return nil, nil
	}
	// The resourceVersion makes the patch fail if the kubelet has reported another real amount since.
	return json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": node.ResourceVersion, "annotations": annotations},
		"status":   map[string]any{"allocatable": amounts},
	})
}

// probePolicy finds out whether the admission policy is in force. It changes a node's annotation in a dry run, and
// checks whether the allocatable follows.
func probePolicy(ctx context.Context, c client.Client, node *corev1.Node) (online.Policy, error) {
	probe := node.DeepCopy()
	mark := annotatedAllocatable(node)[cluster.CPU] + 1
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
