package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/reservation"
	"plimsoll.dev/plimsoll/internal/eviction"
)

const (
	// An owner that did not get a reservation is tried again after a wait that doubles, since each try reads the whole cluster.
	leastRetry, mostRetry = time.Minute, 16 * time.Minute
	// shareFor is how long one read serves, so that the many hand-overs of a failover need few.
	shareFor = 5 * time.Second
)

type match struct{ reservation, owner types.UID }

// offer claims a reservation for an owner that the scheduler has turned away. It reports whether one waits that does not get it now.
func (r *reservationReconciler) offer(ctx context.Context, held *v1alpha1.Reservation) (waiting bool, err error) {
	now := time.Now()
	maps.DeleteFunc(r.tried, func(_ match, b *backoff) bool { return now.Sub(b.last) > 2*mostRetry })
	owners, err := r.turnedAway(ctx, held)
	waiting, owners = len(owners) > 0, slices.DeleteFunc(owners, func(pod corev1.Pod) bool { return !cmp.Or(r.tried[match{held.UID, pod.UID}], &backoff{}).over(now) })
	if err != nil || len(owners) == 0 {
		return waiting, err
	}
	var all v1alpha1.ReservationList
	if err := r.live.List(ctx, &all); err != nil { // the cache may lack the last claim
		return false, fmt.Errorf("listing reservations: %w", err)
	}
	claims := slices.DeleteFunc(all.Items, func(other v1alpha1.Reservation) bool {
		return other.Status.Owner == nil || (other.Status.Phase != v1alpha1.ReservationClaimed && other.Status.Phase != v1alpha1.ReservationUsed)
	})
	if owners = slices.DeleteFunc(owners, func(pod corev1.Pod) bool {
		return slices.ContainsFunc(claims, func(other v1alpha1.Reservation) bool { return other.Status.Owner.UID == pod.UID })
	}); len(owners) == 0 {
		return true, nil
	}
	snapshot, err := r.snapshotWith(ctx, held, owners)
	if err != nil {
		return false, fmt.Errorf("reading the cluster for a hand-over: %w", err)
	}
	defer snapshot.model.Undo(snapshot.model.Mark())
	snapshot.carryOut(r.namespace, claims)
	return true, r.claim(ctx, held, snapshot, owners)
}

// snapshotWith returns one that is recent, and has a reservation's placeholder in its place, and its owners.
func (r *reservationReconciler) snapshotWith(ctx context.Context, held *v1alpha1.Reservation, owners []corev1.Pod) (*snapshot, error) {
	if s := r.recent.Load(); s != nil && !slices.ContainsFunc(owners, func(pod corev1.Pod) bool { return s.Pod(pod.Namespace, pod.Name) == nil }) {
		if placeholder := s.Pod(r.namespace, reservation.PlaceholderName(held)); placeholder != nil && placeholder.NodeName == held.Status.Node {
			return s, nil
		}
	}
	s, err := r.snapshots.read(ctx)
	r.recent.Store(s)
	time.AfterFunc(shareFor, func() { r.recent.CompareAndSwap(s, nil) })
	return s, err
}

// carryOut puts each owner that has yet to be placed into the room that it has claimed.
func (s *snapshot) carryOut(namespace string, claims []v1alpha1.Reservation) {
	for _, claim := range claims {
		owner, node := s.Pod(claim.Spec.Owners.Namespace, claim.Status.Owner.Name), s.Node(claim.Status.Node)
		if id, modelled := s.ids[owner]; modelled && node != nil && owner.UID == claim.Status.Owner.UID {
			s.model.Bind(id, placement.NodeID(node.Index))
		}
		if id, modelled := s.ids[s.Pod(namespace, reservation.PlaceholderName(&claim))]; modelled {
			s.model.Bind(id, placement.Nowhere)
		}
	}
}

func (r *reservationReconciler) claim(ctx context.Context, held *v1alpha1.Reservation, s *snapshot, owners []corev1.Pod) error {
	holder, modelled := s.ids[s.Pod(r.namespace, reservation.PlaceholderName(held))]
	byID := map[placement.PodID]*corev1.Pod{}
	for i, owner := range owners {
		if id, modelled := s.ids[s.Pod(owner.Namespace, owner.Name)]; modelled && s.model.Pod(id).UID == owner.UID {
			byID[id] = &owners[i]
		}
	}
	if !modelled {
		return nil
	}
	ids := slices.Sorted(maps.Keys(byID))
	putOff := func(owner *corev1.Pod, why string) {
		key := match{held.UID, owner.UID}
		r.tried[key] = cmp.Or(r.tried[key], &backoff{})
		if r.tried[key].extend(time.Now(), leastRetry, mostRetry); why != "" {
			r.events.Eventf(eviction.Resource(v1alpha1.KindReservation, held), corev1.EventTypeWarning, "OwnerWaits", "Pod %s cannot take it: %s", owner.Name, why)
		}
	}
	heir, found := reservation.Heir(s.model, holder, ids)
	if !found {
		for _, id := range ids {
			putOff(byID[id], reservation.Obstacle(s.model, holder, id))
		}
		return nil
	}
	owner := byID[heir]
	if err := r.tolerate(ctx, owner); err != nil {
		putOff(owner, fmt.Sprint("it cannot be given its toleration: ", err))
		return nil
	}
	err := r.record(ctx, held, reservation.Claim(time.Now(), held, owner.Name, owner.UID))
	if err == nil {
		putOff(owner, "") // in case the claim lapses
	}
	return err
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

// handOver relies on the order of its two writes, in which the scheduler's one watch of pods sees them too.
func (r *reservationReconciler) handOver(ctx context.Context, node string, placeholder, owner *corev1.Pod) error {
	if placeholder != nil || owner.Status.NominatedNodeName != node {
		patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}, "status": {"nominatedNodeName": %q}}`, owner.ResourceVersion, node)
		if err := r.Status().Patch(ctx, owner, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if placeholder == nil {
		return nil
	}
	return release(ctx, r, placeholder)
}
