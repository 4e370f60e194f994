package controller

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// trim keeps the cache small. Nodes are only ever patched, so what it drops is not lost.
func trim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Pod:
		return trimPod(o), nil
	case *corev1.Node:
		maps.DeleteFunc(o.Annotations, func(key, _ string) bool {
			return !strings.HasPrefix(key, v1alpha1.AdvertisedAnnotationPrefix) && !strings.HasPrefix(key, v1alpha1.RealAnnotationPrefix)
		})
		o.Status = corev1.NodeStatus{Capacity: o.Status.Capacity, Allocatable: o.Status.Allocatable}
	}
	return cache.TransformStripManagedFields()(object)
}

// trimPod also keeps what a Reservation needs of its placeholder, and what is needed of a pod that has no node.
func trimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := colocation.TrimPod(pod)
	if pod.Spec.NodeName == "" || pod.Labels[v1alpha1.ReservationLabel] != "" {
		trimmed.Labels, trimmed.OwnerReferences, trimmed.Spec.Tolerations = pod.Labels, pod.OwnerReferences, pod.Spec.Tolerations
		trimmed.Finalizers = pod.Finalizers
		if colocation.IsDaemon(pod) { // Its affinity names its node.
			trimmed.Spec.Affinity = pod.Spec.Affinity
		}
		trimmed.Status.Conditions, trimmed.Status.NominatedNodeName = pod.Status.Conditions, pod.Status.NominatedNodeName
	}
	return trimmed
}

// podsOn returns a node's pods that have not ended. The name "" gives those that wait for the scheduler.
func podsOn(ctx context.Context, reader client.Reader, node string) (pods []*colocation.Pod, err error) {
	var list corev1.PodList
	if err := reader.List(ctx, &list, client.MatchingFields{byNode: node}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; !colocation.Ended(pod) && len(pod.Spec.SchedulingGates) == 0 {
			pods = append(pods, colocation.ReadPod(pod))
		}
	}
	return pods, nil
}

// anyChange is for a reconciler that has one key, and runs at most once a second.
func anyChange() handler.Funcs {
	type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	soon := func(q queue) { q.AddAfter(ctrl.Request{}, time.Second) }
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { soon(q) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q queue) { soon(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { soon(q) },
	}
}

// wasUnplaced passes the events of a pod that has no node, and the one in which it gets one.
func wasUnplaced() predicate.Funcs {
	unplaced := func(pod client.Object) bool { return pod.(*corev1.Pod).Spec.NodeName == "" }
	p := predicate.NewPredicateFuncs(unplaced)
	p.UpdateFunc = func(e event.UpdateEvent) bool { return unplaced(e.ObjectOld) }
	return p
}
