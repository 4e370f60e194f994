package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/eviction"
)

const nodeResource = "colocationnodes"

// link is the agent's side of the API server. None of its methods waits for it.
// It watches only this node's ColocationNode and PodInventory.
type link struct {
	events          record.EventRecorder
	name            string
	log             *slog.Logger
	plimsoll        *rest.RESTClient
	inventory, node *watched
	reports         mailbox[*v1alpha1.AgentReport]
}

// watched is a cache that knows whether it has changed since it was last read.
type watched struct {
	store    cache.Store
	informer cache.Controller
	read     atomic.Bool
}

func watch(client rest.Interface, resource, name string, example runtime.Object) *watched {
	w, selector := &watched{}, fields.OneTermEqualSelector("metadata.name", name)
	changed := func(any) { w.read.Store(false) }
	w.store, w.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, selector), ObjectType: example,
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, object any) { changed(object) }},
	})
	return w
}

func (w *watched) changed() bool { return w.informer.HasSynced() && !w.read.Swap(true) }

func newLink(ctx context.Context, o Options) (*link, error) {
	config, err := o.Connect()
	if err != nil {
		return nil, err
	}
	config.UserAgent = "plimsoll-agent"
	core, coreErr := typedcorev1.NewForConfig(config)

	scheme := runtime.NewScheme()
	schemeErr := v1alpha1.AddToScheme(scheme)
	config.GroupVersion, config.APIPath, config.NegotiatedSerializer = new(v1alpha1.GroupVersion()), "/apis", serializer.NewCodecFactory(scheme).WithoutConversion()
	plimsoll, err := rest.RESTClientFor(config)
	if err := errors.Join(coreErr, schemeErr, err); err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	return &link{
		events: eviction.NewRecorder(ctx, core, corev1.EventSource{Component: "plimsoll-agent", Host: o.Node}),
		name:   o.Node, log: o.Log, plimsoll: plimsoll,
		node:      watch(plimsoll, nodeResource, o.Node, &v1alpha1.ColocationNode{}),
		inventory: watch(plimsoll, "podinventories", o.Node, &v1alpha1.PodInventory{}),
		reports:   newMailbox[*v1alpha1.AgentReport](),
	}, nil
}

func (l *link) start(ctx context.Context, workers *sync.WaitGroup) {
	workers.Go(func() { l.inventory.informer.RunWithContext(ctx) })
	workers.Go(func() { l.node.informer.RunWithContext(ctx) })
	workers.Go(func() {
		l.reports.each(ctx, func(report *v1alpha1.AgentReport) {
			if err := l.send(ctx, report); err != nil && ctx.Err() == nil {
				l.log.Warn("Could not report", "err", err)
			}
		})
	})
}

// changedPods reports no change while there is no inventory, so that batch is never taken for online pods.
func (l *link) changedPods() (pods []*colocation.Pod, changed bool) {
	if !l.inventory.changed() {
		return nil, false
	}
	for _, object := range l.inventory.store.List() {
		pods, changed = colocation.PodsIn(object.(*v1alpha1.PodInventory).Pods), true
	}
	return pods, changed
}

// changedNode returns nil and true if there is none.
func (l *link) changedNode() (node *v1alpha1.ColocationNode, changed bool) {
	if !l.node.changed() {
		return nil, false
	}
	for _, object := range l.node.store.List() {
		node = object.(*v1alpha1.ColocationNode)
	}
	return node, true
}

func (l *link) send(ctx context.Context, report *v1alpha1.AgentReport) error {
	body, err := json.Marshal(map[string]any{
		"apiVersion": v1alpha1.APIVersion, "kind": "ColocationNode", "metadata": map[string]string{"name": l.name},
		"status": v1alpha1.ColocationNodeStatus{Agent: report},
	})
	if err != nil {
		return err
	}
	return l.plimsoll.Patch(types.ApplyPatchType).Resource(nodeResource).Name(l.name).SubResource("status").
		Param("fieldManager", "plimsoll-agent").Param("force", "true").Body(body).Timeout(10 * time.Second).Do(ctx).Error()
}
