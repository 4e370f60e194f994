package controller

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/reservation"
	"plimsoll.dev/plimsoll/internal/eviction"
)

// reservationReconciler keeps each Reservation's placeholder, and hands its room over. It takes one at a time, so that no owner gets two.
type reservationReconciler struct {
	client.Client
	live             client.Reader
	snapshots        *snapshotReader
	events           record.EventRecorder
	namespace, image string
	// tried spaces out the offers of a reservation to an owner.
	tried map[match]*backoff
	// recent is the last scene, for a few seconds.
	recent atomic.Pointer[snapshot]
}

func (r *reservationReconciler) register(manager ctrl.Manager) error {
	r.tried = map[match]*backoff{}
	forOwners := func(ctx context.Context, pod client.Object) (requests []ctrl.Request) {
		var all v1alpha1.ReservationList
		if err := r.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Could not list reservations")
		}
		for i := range all.Items {
			if reservation.Selects(&all.Items[i], pod.GetNamespace(), pod.GetLabels()) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: all.Items[i].Name}})
			}
		}
		return requests
	}
	return ctrl.NewControllerManagedBy(manager).
		For(&v1alpha1.Reservation{}).Owns(&corev1.Pod{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(forOwners), builder.WithPredicates(wasUnplaced())).
		Complete(r)
}

func (r *reservationReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var held v1alpha1.Reservation
	if err := r.Get(ctx, request.NamespacedName, &held); err != nil || held.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // its placeholder goes with it
	}
	recheck, err := r.reconcile(ctx, &held)
	if apierrors.IsConflict(err) { // the cache is a moment behind
		return ctrl.Result{RequeueAfter: time.Second}, nil
	}
	return ctrl.Result{RequeueAfter: recheck}, err
}

func (r *reservationReconciler) reconcile(ctx context.Context, held *v1alpha1.Reservation) (recheck time.Duration, err error) {
	placeholder, err := r.pod(ctx, r.namespace, reservation.PlaceholderName(held))
	owner, ownerErr := r.claimant(ctx, held)
	var node corev1.Node
	if err := errors.Join(err, ownerErr, client.IgnoreNotFound(r.Get(ctx, client.ObjectKey{Name: held.Status.Node}, &node))); err != nil {
		return 0, err
	}
	step := reservation.Decide(time.Now(), held, reservation.Sight{
		Placeholder: describe(placeholder), Owner: describe(owner), Fenced: hasTaint(node.Spec.Taints, v1alpha1.HandOverTaint),
	})
	if step.Action == reservation.Hold {
		if err := r.Create(ctx, r.placeholder(held)); client.IgnoreAlreadyExists(err) != nil {
			step.Message, step.Recheck = "its placeholder was refused: "+err.Error(), min(step.Recheck, lookEvery)
		}
	}
	if err := r.record(ctx, held, step.ReservationStatus); err != nil {
		return 0, err
	}
	switch step.Action {
	case reservation.Release:
		err = release(ctx, r, placeholder)
	case reservation.Offer:
		var waiting bool
		if waiting, err = r.offer(ctx, held); waiting {
			step.Recheck = min(step.Recheck, lookEvery)
		}
	case reservation.HandOver:
		err = r.handOver(ctx, held.Status.Node, placeholder, owner)
	default:
	}
	return step.Recheck, err
}

// pod returns nil if there is none.
func (r *reservationReconciler) pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	var pod corev1.Pod
	if err := r.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &pod); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &pod, nil
}

func (r *reservationReconciler) claimant(ctx context.Context, held *v1alpha1.Reservation) (*corev1.Pod, error) {
	owner := held.Status.Owner
	if owner == nil {
		return nil, nil
	}
	pod, err := r.pod(ctx, held.Spec.Owners.Namespace, owner.Name)
	if pod == nil || pod.UID != owner.UID {
		return nil, err
	}
	return pod, nil
}

func describe(pod *corev1.Pod) *reservation.Pod {
	if pod == nil {
		return nil
	}
	described := &reservation.Pod{Node: pod.Spec.NodeName, Created: pod.CreationTimestamp.Time, Ended: colocation.Ended(pod), Leaving: pod.DeletionTimestamp != nil}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			described.Refusal = c.Message
		}
	}
	return described
}

// placeholder has a deadline, so that it expires even with the controller down.
func (r *reservationReconciler) placeholder(held *v1alpha1.Reservation) *corev1.Pod {
	pod := reservation.Placeholder(held, r.namespace)
	pod.Spec.ActiveDeadlineSeconds = new(max(1, int64(math.Ceil(time.Until(reservation.Expiry(held)).Seconds()))))
	makeIdle(pod, r.image)
	return pod
}

// makeIdle makes a pod run a program that only waits, with no rights. The chart's policy admits no other kind of pod from the controller.
func makeIdle(pod *corev1.Pod, image string) {
	spec, container := &pod.Spec, &pod.Spec.Containers[0]
	spec.ServiceAccountName, spec.AutomountServiceAccountToken, spec.EnableServiceLinks = "plimsoll-placeholder", new(false), new(false)
	container.Image, container.Args = image, []string{"controller", "hold"}
	container.SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(65532)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// release deletes a placeholder or a blocker at once. It uses nothing, so there is no need to wait for its kubelet.
func release(ctx context.Context, c client.Writer, pod *corev1.Pod) error {
	if err := c.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}); err != nil && !eviction.Gone(err) {
		return fmt.Errorf("deleting pod %s: %w", pod.Name, err)
	}
	return nil
}

func (r *reservationReconciler) record(ctx context.Context, held *v1alpha1.Reservation, status v1alpha1.ReservationStatus) error {
	if equality.Semantic.DeepEqual(held.Status, status) {
		return nil
	}
	previous := held.Status.Phase
	held.Status = *status.DeepCopy()
	if err := r.Status().Update(ctx, held); err != nil {
		return fmt.Errorf("recording the decision: %w", err)
	}
	if previous != status.Phase && previous != "" {
		r.events.Event(eviction.Resource(v1alpha1.KindReservation, held), corev1.EventTypeNormal, "Reservation"+string(status.Phase), status.Message)
	}
	return nil
}
