package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/online"
	"plimsoll.dev/plimsoll/internal/eviction"
)

// recheckInterval is how often the controller looks again at what no watch reports: the result of a pool's Prometheus
// query, a missing MutatingAdmissionPolicy, and a pod that waits to take a Reservation's room.
const recheckInterval = 30 * time.Second

// onlineReconciler adjusts the overcommit ratios of all OnlinePools, and evicts pods from their hot nodes, which are
// those whose use has gone over the pool's threshold. A ratio is the allocatable that a node advertises over the one that it has.
//
// In this file, the admission policy is the MutatingAdmissionPolicy that keeps a kubelet from resetting the advertised allocatable.
type onlineReconciler struct {
	client.Client
	snapshots *snapshotReader
	evictor   *eviction.Evictor
	// signal runs a PromQL query. A pool's signal is a figure, such as a latency, that lowers its ratios when it is too high.
	// The function is nil if the controller has no Prometheus.
	signal func(ctx context.Context, query string) (float64, error)
	// allocatableResets counts the times that a kubelet has reset a node's allocatable, which suggests that the admission policy
	// is not in force. The advertiser increments it.
	allocatableResets *atomic.Int64
	// states has what is remembered of each pool, by its UID.
	states map[types.UID]*poolState
}

// poolState is what the reconciler remembers of one OnlinePool: results that are too costly to get again in every run.
// It is dropped when the pool's spec changes, and a new leader starts without it.
type poolState struct {
	// generation is that of the pool's spec.
	generation int64

	// policy is the result of the last probe of the admission policy. probed is when that was,
	// and allocatableResets is the count of lapses at that time.
	policy       online.Policy
	probed       time.Time
	policyLapses int64

	// signal is the last value of the pool's signal, or signalProblem says why there is none. signalled is when it was queried.
	signal        *float64
	signalProblem string
	signalled     time.Time

	// tried has the hot nodes on which the last search looked for pods to move, each with the time at which it turned hot.
	tried map[string]time.Time
	// moveBackoff spaces out the searches for pods to move, each of which builds a model of the cluster.
	moveBackoff backoff
}

func (r *onlineReconciler) register(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).Named("onlinepools").
		Watches(&v1alpha1.OnlinePool{}, debounced()).
		Watches(&v1alpha1.ColocationNode{}, debounced()).
		Watches(&corev1.Node{}, debounced()).
		Complete(r)
}

func (r *onlineReconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var pools v1alpha1.OnlinePoolList
	var colocationNodeList v1alpha1.ColocationNodeList
	var nodes corev1.NodeList
	if err := r.List(ctx, &pools); err != nil || len(pools.Items) == 0 {
		return ctrl.Result{}, err
	}
	err := errors.Join(r.List(ctx, &colocationNodeList, client.UnsafeDisableDeepCopy), r.List(ctx, &nodes, client.UnsafeDisableDeepCopy))
	if err != nil {
		return ctrl.Result{}, err
	}
	colocationNodes := map[string]*v1alpha1.ColocationNode{}
	for i := range colocationNodeList.Items {
		colocationNodes[colocationNodeList.Items[i].Name] = &colocationNodeList.Items[i]
	}
	members := map[*v1alpha1.OnlinePool][]*corev1.Node{}
	for i := range nodes.Items {
		pool := online.PoolOf(pools.Items, nodes.Items[i].Labels)
		members[pool] = append(members[pool], &nodes.Items[i])
	}

	states := map[types.UID]*poolState{}
	for i := range pools.Items {
		pool := &pools.Items[i]
		state := r.states[pool.UID]
		if state == nil || state.generation != pool.Generation {
			state = &poolState{generation: pool.Generation, policy: online.PolicyUntried}
		}
		states[pool.UID] = state
		failure := r.reconcile(ctx, pool, members[pool], colocationNodes, state)
		// After a conflict or a deletion, the change that caused it brings another run.
		if failure != nil && !apierrors.IsConflict(failure) && !apierrors.IsNotFound(failure) {
			err = errors.Join(err, fmt.Errorf("pool %s: %w", pool.Name, failure))
		}
	}
	r.states = states
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: recheckInterval}, nil
}

// reconcile updates one pool's status, and then evicts from its hot nodes. nodes are the pool's, and colocationNodes are the
// whole cluster's.
func (r *onlineReconciler) reconcile(
	ctx context.Context, pool *v1alpha1.OnlinePool, nodes []*corev1.Node, colocationNodes map[string]*v1alpha1.ColocationNode, state *poolState,
) error {
	if err := r.refreshPolicy(ctx, pool, nodes, state); err != nil {
		return err
	}
	r.refreshSignal(ctx, pool, state)
	facts := &online.Facts{Policy: state.policy, Signal: state.signal, SignalProblem: state.signalProblem}
	for _, node := range nodes {
		member := online.Member{ColocationNode: &v1alpha1.ColocationNode{}, Advertised: cluster.AmountsOf(node.Status.Allocatable)}
		if colocationNode := colocationNodes[node.Name]; colocationNode != nil {
			member.ColocationNode = new(*colocationNode)
		}
		// The labels and the amounts come from the Node, because its ColocationNode is updated a moment later.
		member.Name = node.Name
		member.Spec.Allocatable = cluster.RealAllocatable(node).Total()
		member.FromKarpenter = (&cluster.Node{Labels: node.Labels}).FromKarpenter()
		facts.Members = append(facts.Members, member)
	}
	if err := r.write(ctx, pool, online.Review(time.Now(), pool, facts)); err != nil {
		return err
	}
	return r.makeMoves(ctx, pool, facts.Nodes(), colocationNodes, state)
}

// refreshPolicy probes the admission policy once for each spec. It probes again only while the policy is missing, or
// after allocatableResets has risen.
func (r *onlineReconciler) refreshPolicy(ctx context.Context, pool *v1alpha1.OnlinePool, nodes []*corev1.Node, state *poolState) error {
	policyLapses := r.allocatableResets.Load()
	sized := slices.IndexFunc(nodes, func(n *corev1.Node) bool { return !n.Status.Allocatable.Cpu().IsZero() })
	needsProbe := policyLapses != state.policyLapses
	if state.policy != online.PolicyInForce {
		needsProbe = time.Since(state.probed) >= recheckInterval
	}
	if pool.Spec.Overcommit == nil || sized < 0 || !needsProbe {
		return nil
	}
	policy, err := probePolicy(ctx, r, nodes[sized])
	if err == nil {
		state.policy = policy
		state.probed = time.Now()
		state.policyLapses = policyLapses
	}
	return err
}

// refreshSignal queries a pool's signal if the last value is old. While queries fail it keeps the first error's text,
// since a text that changed would cause a status write each time.
func (r *onlineReconciler) refreshSignal(ctx context.Context, pool *v1alpha1.OnlinePool, state *poolState) {
	const timeout = 10 * time.Second
	o := pool.Spec.Overcommit
	if o == nil || o.Signal == nil || time.Since(state.signalled) < min(recheckInterval, o.BusyFor.Duration) {
		return
	}
	if r.signal == nil {
		state.signalProblem = "the controller has no Prometheus; set the chart's controller.prometheus"
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, err := r.signal(ctx, o.Signal.Query)
	state.signalled = time.Now()
	switch {
	case err == nil:
		state.signal = &value
		state.signalProblem = ""
	case state.signalProblem == "":
		state.signal = nil
		state.signalProblem = err.Error()
	}
}

// write updates a pool's status if it has changed, and records an Event if its Overcommitting condition has.
func (r *onlineReconciler) write(ctx context.Context, pool *v1alpha1.OnlinePool, status v1alpha1.OnlinePoolStatus) error {
	status.Conditions = mergeConditions(status.Conditions, pool.Status.Conditions, pool.Generation)
	if equality.Semantic.DeepEqual(pool.Status, status) {
		return nil
	}
	was := meta.FindStatusCondition(pool.Status.DeepCopy().Conditions, v1alpha1.ConditionOvercommitting)
	pool.Status = status
	if err := r.Status().Update(ctx, pool); err != nil {
		return fmt.Errorf("writing its status: %w", err)
	}
	is := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionOvercommitting)
	if pool.Spec.Overcommit != nil && (was == nil || was.Message != is.Message) {
		kind := corev1.EventTypeNormal
		if online.Refused(is) {
			kind = corev1.EventTypeWarning
		}
		r.evictor.Events.Event(eviction.Resource("OnlinePool", pool), kind, "Overcommit"+is.Reason, is.Message)
	}
	return nil
}
