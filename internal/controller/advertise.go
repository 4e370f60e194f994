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

func holdingsOf(node *corev1.Node, pods []*colocation.Pod, incoming cluster.Amounts, report *v1alpha1.AgentReport) online.Holdings {
	h := online.Holdings{Real: cluster.RealAllocatable(node), Advertised: promised(node), Incoming: incoming}
	for _, pod := range pods {
		h.Add(pod)
	}
	if report != nil {
		h.PinsCPUs = report.PinsCPUs
	}
	return h
}

// advertiser keeps what nodes offer the scheduler.
type advertiser struct {
	writer client.StatusWriter
	live   client.Reader
	settle time.Duration
	// advertisers has an *online.Advertiser by node, which only that node's reconciliation touches.
	advertisers sync.Map
	// lapses counts the times that a kubelet's write has got past the admission policy.
	lapses atomic.Int64
}

// advertise brings a node's allocatable in line with its ratios. It returns the holdings after that.
func (a *advertiser) advertise(ctx context.Context, node *corev1.Node, pods []*colocation.Pod, incoming cluster.Amounts, report *v1alpha1.AgentReport, ratios online.Ratios) (online.Holdings, online.Offer, error) {
	stored, _ := a.advertisers.LoadOrStore(node.Name, &online.Advertiser{})
	decider, h := stored.(*online.Advertiser), holdingsOf(node, pods, incoming, report)
	if h.Advertised != cluster.AmountsOf(node.Status.Allocatable) {
		a.lapses.Add(1)
	}
	offer := decider.Advertise(time.Now(), a.settle, h, ratios)
	if !h.Advertised.Within(offer.Allocatable) { // The cache may lack a pod that has just been placed.
		pods, err := podsOn(ctx, a.live, node.Name)
		if err != nil {
			return h, offer, err
		}
		h = holdingsOf(node, pods, incoming, report)
		offer = decider.Advertise(time.Now(), a.settle, h, ratios)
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

// patchFor returns what puts an offer into a node's allocatable, and into the annotations by which the policy keeps it
// there, or nil. It is not made by comparing two Nodes: those of the cache lack others' annotations, which that would delete.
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
	// The version keeps an old real amount from being restored.
	return json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": node.ResourceVersion, "annotations": annotations},
		"status":   map[string]any{"allocatable": amounts},
	})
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
