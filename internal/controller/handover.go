package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/reservation"
	"plimsoll.dev/plimsoll/internal/eviction"
)

// retryUnfit is how long an owner that cannot take a reservation is left alone, since finding out reads the whole cluster.
const retryUnfit = 2 * time.Minute

type match struct{ reservation, owner types.UID }

// offer claims a reservation for an owner that the scheduler has turned away. It reports whether one waits that cannot take it now.
func (r *reservationReconciler) offer(ctx context.Context, held *v1alpha1.Reservation) (waiting bool, err error) {
	maps.DeleteFunc(r.unfit, func(_ match, at time.Time) bool { return time.Since(at) >= retryUnfit })
	owners, err := r.turnedAway(ctx, held)
	if err != nil || !slices.ContainsFunc(owners, func(pod corev1.Pod) bool { return r.unfit[match{held.UID, pod.UID}].IsZero() }) {
		return len(owners) > 0, err
	}
	var all v1alpha1.ReservationList
	if err := r.live.List(ctx, &all); err != nil { // the cache may lack the last claim
		return false, fmt.Errorf("listing reservations: %w", err)
	}
	owners = slices.DeleteFunc(owners, func(pod corev1.Pod) bool {
		return slices.ContainsFunc(all.Items, func(other v1alpha1.Reservation) bool {
			return other.Status.Owner != nil && other.Status.Owner.UID == pod.UID
		})
	})
	if len(owners) == 0 {
		return true, nil
	}
	scene, err := r.scenery.read(ctx)
	if err != nil {
		return false, fmt.Errorf("reading the cluster for a hand-over: %w", err)
	}
	if owner := scene.heir(scene.Pod(r.namespace, reservation.PlaceholderName(held)), owners); owner != nil {
		err := r.tolerate(ctx, owner)
		if err == nil {
			return false, r.record(ctx, held, reservation.Claim(time.Now(), held, v1alpha1.ReservationOwner{Name: owner.Name, UID: owner.UID}).ReservationStatus)
		}
		r.events.Eventf(eviction.Resource(v1alpha1.KindReservation, held), corev1.EventTypeWarning, "HandOverRefused", "Pod %s cannot be given its toleration: %v", owner.Name, err)
	}
	for _, pod := range owners {
		r.unfit[match{held.UID, pod.UID}] = time.Now()
	}
	return true, nil
}

func (r *reservationReconciler) tolerate(ctx context.Context, owner *corev1.Pod) error {
	if slices.Contains(owner.Spec.Tolerations, reservation.Toleration()) {
		return nil
	}
	changed := owner.DeepCopy()
	changed.Spec.Tolerations = append(changed.Spec.Tolerations, reservation.Toleration())
	return r.Patch(ctx, changed, client.MergeFrom(owner)) // the API server refuses a list that lacks one that it has
}

// turnedAway leaves out an owner that has preempted, and waits for its victims to go.
func (r *reservationReconciler) turnedAway(ctx context.Context, held *v1alpha1.Reservation) ([]corev1.Pod, error) {
	var pods corev1.PodList
	if err := r.List(ctx, &pods, client.InNamespace(held.Spec.Owners.Namespace), client.MatchingFields{byNode: ""}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		nominated, state := pod.Status.NominatedNodeName, describe(&pod)
		return state.Refusal == "" || state.Leaving || state.Ended || (nominated != "" && nominated != held.Status.Node) || !reservation.Selects(held, pod.Namespace, pod.Labels)
	}), nil
}

func (s *scene) heir(placeholder *cluster.Pod, owners []corev1.Pod) *corev1.Pod {
	holder, modelled := s.ids[placeholder]
	byID := map[placement.PodID]*corev1.Pod{}
	for i, owner := range owners {
		if id, modelled := s.ids[s.Pod(owner.Namespace, owner.Name)]; modelled && s.model.Pod(id).UID == owner.UID {
			byID[id] = &owners[i]
		}
	}
	if !modelled {
		return nil
	}
	if id, found := reservation.Heir(s.model, holder, slices.Sorted(maps.Keys(byID))); found {
		return byID[id]
	}
	return nil
}

// handOver reports whether the node has its taint yet. The scheduler's one watch of pods sees the two writes in their order.
func (r *reservationReconciler) handOver(ctx context.Context, name string, placeholder, owner *corev1.Pod) (fenced bool, err error) {
	var node corev1.Node
	if err := r.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil || !hasTaint(node.Spec.Taints, v1alpha1.HandOverTaint) {
		return false, client.IgnoreNotFound(err)
	}
	if placeholder != nil || owner.Status.NominatedNodeName != name {
		patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}, "status": {"nominatedNodeName": %q}}`, owner.ResourceVersion, name)
		if err := r.Status().Patch(ctx, owner, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return true, client.IgnoreNotFound(err)
		}
	}
	if placeholder == nil {
		return true, nil
	}
	return true, release(ctx, r, placeholder)
}
