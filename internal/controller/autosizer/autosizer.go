// Package autosizer is the part of the controller that runs Autosizers. It reads usage, asks package autosize what each
// workload's sizes should be, records that in a WorkloadSize, and resizes the pods. It also serves the webhook that sizes
// new pods.
package autosizer

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	promclient "github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/source/kube"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
)

// Options say where usage comes from, and how often.
type Options struct {
	// Enabled is whether the chart has given the controller its webhook and its rights. Without them, an Autosizer only
	// gets a condition that says so.
	Enabled bool
	// Step is the time between two samples of usage.
	Step time.Duration
	// Prometheus returns a client. It is nil if usage comes from metrics-server.
	Prometheus func() (*prometheus.Client, error)
}

// Shared is what the rest of the controller provides.
type Shared struct {
	// Namespace is the controller's own.
	Namespace string
	// Cache returns the cache of the whole cluster.
	Cache    func(context.Context) (*kube.Cache, error)
	Events   record.EventRecorder
	Registry promclient.Registerer
	Log      *slog.Logger
}

// reconciler handles all Autosizers in one run, which is called a pass. A pass covers the namespaces in which something has
// happened, and at each interval all of them.
type reconciler struct {
	client.Client
	Options
	Shared
	live  client.Reader
	core  typedcorev1.CoreV1Interface
	usage *usageReader
	// retries spaces out the attempts that keep failing, by failure.attempt.
	retries *flowcontrol.Backoff
	metrics *collector
	// fullModel lets only one worker at a time build a model of the whole cluster, which takes much memory.
	fullModel sync.Mutex

	// workloads has what is remembered of each workload, by the key of its WorkloadSize. A new leader starts without it.
	workloads map[client.ObjectKey]*workloadState
	// nodeRoom and the name of the node autoscaler are from the last pass over all namespaces, which began at lastFullPass.
	nodeRoom     sizing.NodeRoom
	autoscaler   string
	lastFullPass time.Time

	// mu guards dirty, which has the namespaces that need a pass. metav1.NamespaceAll stands for all of them.
	mu    sync.Mutex
	dirty sets.Set[string]
}

// Add registers the webhook, the reconciler, the reader of usage and the metrics with a manager.
func Add(ctx context.Context, manager ctrl.Manager, o Options, shared Shared) error {
	core, err := typedcorev1.NewForConfig(manager.GetConfig())
	if err != nil {
		return err
	}
	const firstRetry, longestRetry = 2 * time.Second, 10 * time.Minute
	r := &reconciler{
		Client: manager.GetClient(), Options: o, Shared: shared, live: manager.GetAPIReader(), core: core,
		usage:     newUsageReader(manager, o, shared),
		retries:   flowcontrol.NewBackOff(firstRetry, longestRetry),
		workloads: map[client.ObjectKey]*workloadState{},
		dirty:     sets.New[string](),
	}
	r.metrics = newCollector(r.usage)
	// A replica that is not the leader sizes new pods too, so it needs these kinds in its cache from the start.
	for _, kind := range []client.Object{&v1alpha1.Autosizer{}, &v1alpha1.WorkloadSize{}} {
		if _, err := manager.GetCache().GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	manager.GetWebhookServer().Register("/autosize", &admission.Webhook{Handler: &webhook{cache: manager.GetCache()}})
	return errors.Join(r.register(manager), manager.Add(r.usage), shared.Registry.Register(r.metrics))
}

func (r *reconciler) register(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).Named("autosizers").
		Watches(&v1alpha1.Autosizer{}, r.markDirty(allNamespaces), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Pod{}, r.markDirty(namespaceIfAutosized)).
		Watches(&v1alpha1.ColocationNode{}, r.markDirty(namespacesOfGrowing)).
		WatchesRawSource(r.onStart()).
		Complete(r)
}

func allNamespaces(client.Object) []string { return []string{metav1.NamespaceAll} }

func namespaceIfAutosized(pod client.Object) []string {
	if _, autosized := pod.GetAnnotations()[v1alpha1.AutosizedAnnotation]; autosized {
		return []string{pod.GetNamespace()}
	}
	return nil
}

func namespacesOfGrowing(node client.Object) (namespaces []string) {
	if report := node.(*v1alpha1.ColocationNode).Status.Agent; report != nil {
		for _, growing := range report.Growing {
			namespaces = append(namespaces, growing.Namespace)
		}
	}
	return slices.DeleteFunc(namespaces, func(namespace string) bool { return namespace == metav1.NamespaceAll })
}

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// settleTime is the wait between an event and its pass. A burst of events then causes only one.
const settleTime = 500 * time.Millisecond

// markDirty returns a handler that marks the namespaces which an object concerns, and queues a pass.
func (r *reconciler) markDirty(namespacesOf func(client.Object) []string) handler.Funcs {
	mark := func(object client.Object, q queue) {
		if namespaces := namespacesOf(object); len(namespaces) > 0 {
			r.addDirty(namespaces...)
			q.AddAfter(ctrl.Request{}, settleTime)
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { mark(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { mark(e.ObjectNew, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { mark(e.Object, q) },
	}
}

// onStart queues a first pass, which restores the pods of any Autosizer that was deleted while no controller led.
func (*reconciler) onStart() source.Func {
	return func(_ context.Context, q queue) error {
		q.Add(ctrl.Request{})
		return nil
	}
}

func (r *reconciler) addDirty(namespaces ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dirty.Insert(namespaces...)
}

func (r *reconciler) takeDirty() sets.Set[string] {
	r.mu.Lock()
	defer r.mu.Unlock()
	dirty := r.dirty
	r.dirty = sets.New[string]()
	return dirty
}
