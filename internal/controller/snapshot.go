package controller

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
	"plimsoll.dev/plimsoll/internal/source/kube"
)

// cacheIdleTimeout is how long the cache of the whole cluster is kept after its last use.
// It is longer than the longest wait between two attempts to give a Reservation to a pod.
const cacheIdleTimeout = 20 * time.Minute

// snapshotReader reads the whole cluster into a model of the scheduler (the placement model). That is needed only to move
// pods off a node that is too busy, or to hand a Reservation's room to a pod.
//
// The manager's cache cannot serve: it lacks most kinds, and its pods lack their scheduling constraints. So this reader
// has a kube.Cache. That starts at the first read and is freed when idle, so a cluster pays for it only while it is in use.
// Autosizers use the same cache.
type snapshotReader struct {
	config *rest.Config

	// mu guards cache and idle, which are nil until the first read.
	mu    sync.Mutex
	cache *kube.Cache
	// idle stops the cache when it fires.
	idle *time.Timer
}

// snapshot is the cluster at one moment, with a placement model of the pods that hold room or wait for it.
type snapshot struct {
	*cluster.Cluster
	model *placement.Model
	// ids has the ID of each pod that is in the model.
	ids map[*cluster.Pod]placement.PodID
}

// read returns a snapshot that has every change made before the call, including the controller's own.
func (r *snapshotReader) read(ctx context.Context) (*snapshot, error) {
	cache, err := r.useCache(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := cache.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	if len(objects.Forbidden) > 0 {
		return nil, fmt.Errorf("listing %s is forbidden; upgrade the chart", strings.Join(objects.Forbidden, ", "))
	}
	return newSnapshot(cluster.Build(withoutHandOverTaints(objects))), nil
}

// useCache returns the cache, and restarts its idle timer.
func (r *snapshotReader) useCache(ctx context.Context) (*kube.Cache, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cache != nil {
		r.idle.Reset(cacheIdleTimeout)
		return r.cache, nil
	}
	client, err := kube.Connect(ctx, r.config)
	if err != nil {
		return nil, err
	}
	r.cache = kube.NewCache(client)
	r.idle = time.AfterFunc(cacheIdleTimeout, r.cache.Stop)
	return r.cache, nil
}

// Start implements manager.Runnable. It stops the cache when the manager stops.
func (r *snapshotReader) Start(ctx context.Context) error {
	<-ctx.Done()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cache != nil {
		r.idle.Stop()
		r.cache.Stop()
	}
	return nil
}

// withoutHandOverTaints removes the taint that a node has while a Reservation's room is handed to a pod. It
// lasts only for seconds, and so should not keep a pod off the node in the model. The nodes that change are
// copied, because they belong to the cache.
func withoutHandOverTaints(objects *cluster.Objects) *cluster.Objects {
	for i, node := range objects.Nodes {
		if hasTaint(node.Spec.Taints, v1alpha1.HandOverTaint) {
			objects.Nodes[i] = node.DeepCopy()
			objects.Nodes[i].Spec.Taints = withTaint(node.Spec.Taints, v1alpha1.HandOverTaint, "", false)
		}
	}
	return objects
}

// newSnapshot builds the placement model of a cluster.
func newSnapshot(c *cluster.Cluster) *snapshot {
	layout := whatif.Today(c)
	ids := map[*cluster.Pod]placement.PodID{}
	for id, pod := range layout.Pods {
		ids[pod.Pod] = placement.PodID(id)
	}
	return &snapshot{Cluster: c, model: layout.Build(c).Model, ids: ids}
}
