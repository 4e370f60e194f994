package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/online"
	"plimsoll.dev/plimsoll/internal/engine/reservation"
	"plimsoll.dev/plimsoll/internal/eviction"
)

// nodeReconciler keeps each node's ColocationNode, batch resources, advertised allocatable, taints and blocker.
type nodeReconciler struct {
	client.Client
	*advertiser
	evictor *eviction.Evictor
	figures *ledger
	// namespace and image are those of the pods that the controller creates.
	namespace, image string
	// attempted has, by node, the []v1alpha1.EvictionRequest that have been tried.
	attempted sync.Map
}

func (r *nodeReconciler) register(manager ctrl.Manager) error {
	changed := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		was, is := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
		return !maps.Equal(was.Labels, is.Labels) || !maps.Equal(was.Annotations, is.Annotations) ||
			!equality.Semantic.DeepEqual(was.Spec, is.Spec) || !equality.Semantic.DeepEqual(was.Status, is.Status)
	}}
	steered := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		was, is := e.ObjectOld.(*v1alpha1.OnlinePool), e.ObjectNew.(*v1alpha1.OnlinePool)
		return was.Generation != is.Generation || online.InForce(was) != online.InForce(is)
	}}
	itsNode := func(_ context.Context, object client.Object) []ctrl.Request {
		var node string
		switch o := object.(type) {
		case *corev1.Pod:
			node = cmp.Or(o.Spec.NodeName, targetNode(o))
		case *v1alpha1.Reservation:
			node = o.Status.Node
		}
		if node == "" {
			return nil
		}
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: node}}}
	}
	everyNode := func(ctx context.Context, _ client.Object) (requests []ctrl.Request) {
		var nodes corev1.NodeList
		if err := r.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Could not list nodes")
		}
		for i := range nodes.Items {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: nodes.Items[i].Name}})
		}
		return requests
	}
	return ctrl.NewControllerManagedBy(manager).
		For(&corev1.Node{}, builder.WithPredicates(changed)).
		Watches(&v1alpha1.ColocationNode{}, &handler.EnqueueRequestForObject{}).
		Watches(&v1alpha1.PodInventory{}, &handler.EnqueueRequestForObject{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(itsNode)).
		Watches(&v1alpha1.Reservation{}, handler.EnqueueRequestsFromMapFunc(itsNode)).
		Watches(&v1alpha1.ColocationPool{}, handler.EnqueueRequestsFromMapFunc(everyNode), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.OnlinePool{}, handler.EnqueueRequestsFromMapFunc(everyNode), builder.WithPredicates(steered)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		Complete(r)
}

func (r *nodeReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	recheck, err := r.reconcile(ctx, request.Name)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) { // the cache is a moment behind
		return ctrl.Result{RequeueAfter: time.Second}, nil
	}
	return ctrl.Result{RequeueAfter: recheck}, err
}

// reconcile records a decision before it acts on it, so that a stale cache
// cannot repeat one, and closes a node before it evicts, so that no pod comes straight back.
func (r *nodeReconciler) reconcile(ctx context.Context, name string) (recheck time.Duration, err error) {
	var node corev1.Node
	if err := r.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
		r.figures.forget(name)
		r.advertisers.Delete(name)
		r.attempted.Delete(name)
		return 0, client.IgnoreNotFound(err) // its ColocationNode goes with it
	}
	pods, podsErr := podsOn(ctx, r, name)
	incoming, incomingErr := r.incomingTo(ctx, name)
	var pools v1alpha1.OnlinePoolList
	var reservations v1alpha1.ReservationList
	if err := errors.Join(podsErr, incomingErr, r.List(ctx, &pools, client.UnsafeDisableDeepCopy), r.List(ctx, &reservations, client.UnsafeDisableDeepCopy)); err != nil {
		return 0, err
	}
	pool := online.PoolOf(pools.Items, node.Labels)
	twin, briefErr := r.brief(ctx, &node, pool)
	inventoryErr := r.writeInventory(ctx, &node, &twin.Spec, pods)
	now := time.Now()
	ratios := online.RatiosFor(now, twin, online.InForce(pool))
	// Running pods may depend on this, so nothing else that fails holds it up.
	holdings, offer, err := r.advertise(ctx, &node, pods, incoming.requests, twin.Status.Agent, ratios)
	if err := errors.Join(briefErr, inventoryErr, err); err != nil {
		return 0, err
	}
	decision, heat := colocation.Admit(now, twin, pods), online.Heat(now, twin)
	if err := r.record(ctx, twin, &decision.Admission, heat); err != nil {
		return 0, err
	}
	r.figures.keep(twin, holdings, pods)
	if err := r.publish(ctx, &node, twin.Spec.Mode, &decision.Admission, marks{
		hot:         heat != nil && pool.Spec.Mode == v1alpha1.ModeEnforce,
		handingOver: slices.ContainsFunc(reservations.Items, func(held v1alpha1.Reservation) bool { return reservation.Fences(&held, name) }),
	}); err != nil {
		return 0, err
	}
	r.evict(ctx, decision)
	r.evictForAgent(ctx, now, twin, pods)
	if pool != nil && twin.Status.Agent != nil { // Its heat and its ratios lapse with the report.
		decision.Recheck = cmp.Or(decision.Recheck, colocation.StaleAfter(&twin.Spec.ColocationSettings))
	}
	// A nominated pod has preempted others, or owns a reservation, so it is let in.
	// A cordoned node takes no pods anyway, and a blocker would only get in the way of its drain.
	blocked := offer.Blocked && !incoming.nominated && !node.Spec.Unschedulable && !metav1.HasAnnotation(twin.ObjectMeta, uninstallingAnnotation)
	retry, err := r.setBlocker(ctx, twin, blocked)
	if err != nil {
		return 0, err
	}
	return soonest(decision.Recheck, offer.Recheck, retry), nil
}

// soonest returns the shortest wait that is not zero, or zero if there is none.
func soonest(waits ...time.Duration) (shortest time.Duration) {
	for _, wait := range waits {
		if wait != 0 && (shortest == 0 || wait < shortest) {
			shortest = wait
		}
	}
	return shortest
}

func (r *nodeReconciler) evict(ctx context.Context, decision *colocation.Decision) {
	kind, evicted := colocation.HotNode, 0
	if decision.State == v1alpha1.StateEvacuating {
		kind = colocation.Evacuation
	}
	for _, pod := range decision.Evict {
		if evicted == decision.Quota {
			break
		}
		if err := r.evictor.Evict(ctx, colocation.Verdict{Pod: pod, Cause: decision.Message, Kind: kind}); err != nil {
			ctrl.LoggerFrom(ctx).Info("Batch stays for now", "reason", err.Error())
		} else {
			evicted++
		}
	}
}

// brief gives a node's agent the settings of its pools. It returns what it has read even with an error.
func (r *nodeReconciler) brief(ctx context.Context, node *corev1.Node, onlinePool *v1alpha1.OnlinePool) (*v1alpha1.ColocationNode, error) {
	twin := &v1alpha1.ColocationNode{}
	twin.Name = node.Name
	var pools v1alpha1.ColocationPoolList
	if err := r.List(ctx, &pools); err != nil {
		return twin, fmt.Errorf("listing pools: %w", err)
	}
	spec := v1alpha1.ColocationNodeSpec{Allocatable: cluster.RealAllocatable(node).Total(), ColocationSettings: colocation.Defaults()}
	if pool := colocation.PoolOf(pools.Items, node.Labels); pool != nil {
		spec.Pool, spec.ColocationSettings = pool.Name, pool.Spec.ColocationSettings
	}
	if onlinePool != nil {
		spec.OnlinePool, spec.HotNodes = onlinePool.Name, onlinePool.Spec.HotNodes.DeepCopy()
	}
	_, err := controllerutil.CreateOrUpdate(ctx, r, twin, func() error {
		twin.Spec = spec
		if onlinePool != nil && onlinePool.Spec.Mode == v1alpha1.ModeEnforce { // An uninstall has been given up.
			delete(twin.Annotations, uninstallingAnnotation)
		}
		return controllerutil.SetOwnerReference(node, twin, r.Scheme())
	})
	if err != nil {
		return twin, fmt.Errorf("writing the ColocationNode: %w", err)
	}
	return twin, nil
}

func (r *nodeReconciler) record(ctx context.Context, twin *v1alpha1.ColocationNode, admission *v1alpha1.Admission, heat *v1alpha1.Heat) error {
	previous := twin.Status
	if twin.Spec.Pool == "" {
		admission = nil
	}
	if equality.Semantic.DeepEqual(previous.Admission, admission) && equality.Semantic.DeepEqual(previous.Heat, heat) {
		return nil
	}
	previous = *previous.DeepCopy() // the answer is decoded into it
	twin.Status.Admission, twin.Status.Heat = admission.DeepCopy(), heat.DeepCopy()
	if err := r.Status().Update(ctx, twin); err != nil {
		return fmt.Errorf("recording the decision: %w", err)
	}
	switch node := eviction.Node(twin.Name); {
	case heat != nil && previous.Heat == nil:
		r.evictor.Events.Eventf(node, corev1.EventTypeWarning, "NodeHot", "It is hot: %s", heat.Message)
	case heat == nil && previous.Heat != nil:
		r.evictor.Events.Event(node, corev1.EventTypeNormal, "NodeCool", "It is no longer known to be hot")
	}
	r.announce(twin, previous.Admission, admission)
	return nil
}

func (r *nodeReconciler) announce(twin *v1alpha1.ColocationNode, previous, admission *v1alpha1.Admission) {
	if admission == nil || (previous != nil && (previous.State == admission.State || (previous.State.Admits() && admission.State.Admits()))) {
		return
	}
	kind, verb := corev1.EventTypeWarning, "Admits no batch"
	if admission.State.Admits() {
		verb = "Admits batch"
	}
	if admission.State.Admits() || admission.State == v1alpha1.StateLearning || admission.State == v1alpha1.StateFull {
		kind = corev1.EventTypeNormal
	}
	if twin.Spec.Mode == v1alpha1.ModeObserve {
		kind, verb = corev1.EventTypeNormal, verb+" once pool "+twin.Spec.Pool+" is in Enforce mode"
	}
	r.evictor.Events.Eventf(eviction.Node(twin.Name), kind, "Batch"+string(admission.State), "%s: %s", verb, admission.Message)
}
