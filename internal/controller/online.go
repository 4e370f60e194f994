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

// lookEvery is how often a pool's signal is read, and a policy that is missing is looked for.
const lookEvery = 30 * time.Second

// onlineReconciler steers the ratios of all OnlinePools, and moves pods off their hot nodes.
type onlineReconciler struct {
	client.Client
	snapshots *snapshotReader
	evictor   *eviction.Evictor
	signal    func(ctx context.Context, query string) (float64, error)
	// lapses is the advertiser's.
	lapses *atomic.Int64
	// asked has, by pool, the answers that are too dear to get in every run. A new leader asks again.
	asked map[types.UID]*answers
}

type answers struct {
	generation, lapses int64
	probed, signalled  time.Time
	policy             online.Policy
	signal             *float64
	signalProblem      string
	// tried has the nodes of the last try at moves, with when they turned hot.
	tried    map[string]time.Time
	modelled backoff
}

func (r *onlineReconciler) register(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).Named("onlinepools").
		Watches(&v1alpha1.OnlinePool{}, anyChange()).
		Watches(&v1alpha1.ColocationNode{}, anyChange()).
		Watches(&corev1.Node{}, anyChange()).
		Complete(r)
}

func (r *onlineReconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var pools v1alpha1.OnlinePoolList
	var twinList v1alpha1.ColocationNodeList
	var nodes corev1.NodeList
	if err := r.List(ctx, &pools); err != nil || len(pools.Items) == 0 {
		return ctrl.Result{}, err
	}
	err := errors.Join(r.List(ctx, &twinList, client.UnsafeDisableDeepCopy), r.List(ctx, &nodes, client.UnsafeDisableDeepCopy))
	if err != nil {
		return ctrl.Result{}, err
	}
	twins := map[string]*v1alpha1.ColocationNode{}
	for i := range twinList.Items {
		twins[twinList.Items[i].Name] = &twinList.Items[i]
	}
	members := map[*v1alpha1.OnlinePool][]*corev1.Node{}
	for i := range nodes.Items {
		pool := online.PoolOf(pools.Items, nodes.Items[i].Labels)
		members[pool] = append(members[pool], &nodes.Items[i])
	}

	asked := map[types.UID]*answers{}
	for i := range pools.Items {
		pool := &pools.Items[i]
		known := r.asked[pool.UID]
		if known == nil || known.generation != pool.Generation {
			known = &answers{generation: pool.Generation, policy: online.PolicyUntried}
		}
		asked[pool.UID] = known
		// After a conflict or a deletion, the change that caused it brings another run.
		if failure := r.reconcile(ctx, pool, members[pool], twins, known); failure != nil && !apierrors.IsConflict(failure) && !apierrors.IsNotFound(failure) {
			err = errors.Join(err, fmt.Errorf("pool %s: %w", pool.Name, failure))
		}
	}
	if r.asked = asked; err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: lookEvery}, nil
}

func (r *onlineReconciler) reconcile(ctx context.Context, pool *v1alpha1.OnlinePool, nodes []*corev1.Node, twins map[string]*v1alpha1.ColocationNode, known *answers) error {
	if err := r.askPolicy(ctx, pool, nodes, known); err != nil {
		return err
	}
	r.askSignal(ctx, pool, known)
	facts := &online.Facts{Policy: known.policy, Signal: known.signal, SignalProblem: known.signalProblem}
	for _, node := range nodes {
		member := online.Member{ColocationNode: &v1alpha1.ColocationNode{}, Advertised: cluster.AmountsOf(node.Status.Allocatable)}
		if twin := twins[node.Name]; twin != nil {
			member.ColocationNode = new(*twin)
		}
		// The node's own labels and amounts count, since its ColocationNode follows them a moment later.
		member.Name, member.Spec.Allocatable = node.Name, cluster.RealAllocatable(node).Total()
		member.FromKarpenter = (&cluster.Node{Labels: node.Labels}).FromKarpenter()
		facts.Members = append(facts.Members, member)
	}
	if err := r.write(ctx, pool, online.Review(time.Now(), pool, facts)); err != nil {
		return err
	}
	return r.cool(ctx, pool, facts.Nodes(), twins, known)
}

// askPolicy tries the policy once for a spec, and again only while it is missing, or when a node has shown signs of that.
func (r *onlineReconciler) askPolicy(ctx context.Context, pool *v1alpha1.OnlinePool, nodes []*corev1.Node, known *answers) error {
	lapses, sized := r.lapses.Load(), slices.IndexFunc(nodes, func(n *corev1.Node) bool { return !n.Status.Allocatable.Cpu().IsZero() })
	doubt := lapses != known.lapses
	if known.policy != online.PolicyInForce {
		doubt = time.Since(known.probed) >= lookEvery
	}
	if pool.Spec.Overcommit == nil || sized < 0 || !doubt {
		return nil
	}
	policy, err := probePolicy(ctx, r, nodes[sized])
	if err == nil {
		known.policy, known.probed, known.lapses = policy, time.Now(), lapses
	}
	return err
}

// askSignal keeps the first words of a failure while it lasts, since they may differ each time.
func (r *onlineReconciler) askSignal(ctx context.Context, pool *v1alpha1.OnlinePool, known *answers) {
	const timeout = 10 * time.Second
	o := pool.Spec.Overcommit
	if o == nil || o.Signal == nil || time.Since(known.signalled) < min(lookEvery, o.BusyFor.Duration) {
		return
	}
	if r.signal == nil {
		known.signalProblem = "the controller has no Prometheus; set the chart's controller.prometheus"
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, err := r.signal(ctx, o.Signal.Query)
	switch known.signalled = time.Now(); {
	case err == nil:
		known.signal, known.signalProblem = &value, ""
	case known.signalProblem == "":
		known.signal, known.signalProblem = nil, err.Error()
	}
}

func (r *onlineReconciler) write(ctx context.Context, pool *v1alpha1.OnlinePool, status v1alpha1.OnlinePoolStatus) error {
	status.Conditions = dated(status.Conditions, pool.Status.Conditions, pool.Generation)
	if equality.Semantic.DeepEqual(pool.Status, status) {
		return nil
	}
	was := meta.FindStatusCondition(pool.Status.DeepCopy().Conditions, v1alpha1.ConditionOvercommitting)
	pool.Status = status
	if err := r.Status().Update(ctx, pool); err != nil {
		return fmt.Errorf("writing its status: %w", err)
	}
	if is := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionOvercommitting); pool.Spec.Overcommit != nil && (was == nil || was.Message != is.Message) {
		kind := corev1.EventTypeNormal
		if online.Refused(is) {
			kind = corev1.EventTypeWarning
		}
		r.evictor.Events.Event(eviction.Resource("OnlinePool", pool), kind, "Overcommit"+is.Reason, is.Message)
	}
	return nil
}
