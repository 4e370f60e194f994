package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Watch tells new trouble from what a cluster had at the start. A workload that
// was already in one kind of trouble is excused that kind, until it is touched.
type Watch struct {
	patience time.Duration
	excused  map[excuse]bool
	// only is set in a placement watch.
	only []cluster.Ref
	// kills holds those that have been seen, and pending when each pod was first seen so.
	kills   map[kill]bool
	pending map[types.UID]time.Time
}

type excuse struct {
	workload cluster.Ref
	kind     troubleKind
}

type troubleKind int

const (
	killed troubleKind = iota
	crashing
	waiting
	kinds
)

type kill struct {
	pod       types.UID
	container string
	at        int64
}

// NewWatch starts from a cluster. A pod is stuck once it has been Pending for the patience.
func NewWatch(c *cluster.Cluster, patience time.Duration) *Watch {
	w := &Watch{patience: patience, excused: map[excuse]bool{}, kills: map[kill]bool{}}
	for _, pod := range c.Pods {
		for kind, has := range [kinds]bool{w.newKill(pod) != "", pod.CrashLooping, isPending(pod)} {
			if has {
				w.excused[excuse{pod.Workload.Ref, troubleKind(kind)}] = true
			}
		}
	}
	return w
}

// Touch ends a workload's excuses: from now on its trouble may be the plan's doing.
func (w *Watch) Touch(workload cluster.Ref) {
	for kind := range kinds {
		delete(w.excused, excuse{workload, kind})
	}
}

// NewPlacementWatch sees no trouble but the Pending pods of some workloads, on which their rollouts would otherwise wait in vain.
func NewPlacementWatch(workloads []cluster.Ref, patience time.Duration) *Watch {
	return &Watch{patience: patience, only: workloads, kills: map[kill]bool{}}
}

func isPending(pod *cluster.Pod) bool {
	return pod.Live() && pod.Phase == corev1.PodPending && !pod.Shape.Colocated() && (pod.Obstacle == nil || !pod.Obstacle.Gated)
}

// newKill returns a container whose last OOM kill has not been seen before, or "".
func (w *Watch) newKill(pod *cluster.Pod) (container string) {
	for _, name := range slices.Sorted(maps.Keys(pod.OOMKilled)) {
		if k := (kill{pod.UID, name, pod.OOMKilled[name].Unix()}); !w.kills[k] {
			w.kills[k], container = true, name
		}
	}
	return container
}

// Trouble describes the first new trouble in the cluster, or returns "".
func (w *Watch) Trouble(c *cluster.Cluster, now time.Time) (trouble string) {
	pending := map[types.UID]time.Time{}
	for _, pod := range c.Pods {
		since, known := w.pending[pod.UID]
		if !known {
			since = now
		}
		if isPending(pod) {
			pending[pod.UID] = since
		}
		counts := func(kind troubleKind) bool {
			return !w.excused[excuse{pod.Workload.Ref, kind}] && (w.only == nil || (kind == waiting && slices.Contains(w.only, pod.Workload.Ref)))
		}
		switch container := w.newKill(pod); {
		case trouble != "" || pod.Shape.Colocated():
		case container != "" && counts(killed):
			trouble = fmt.Sprintf("container %q of pod %s was OOM-killed", container, pod)
		case pod.CrashLooping && pod.Live() && counts(crashing):
			trouble = fmt.Sprintf("pod %s is in a crash loop", pod)
		case isPending(pod) && now.Sub(since) >= w.patience && counts(waiting):
			trouble = fmt.Sprintf("pod %s has been Pending for %s", pod, w.patience)
		}
	}
	w.pending = pending
	return trouble
}

// Settled reports whether the evicted pods have gone, and their workloads have as many ready pods as before.
func Settled(c *cluster.Cluster, evicted []*cluster.Pod) bool {
	ready := func(w *cluster.Workload) int {
		return len(slices.DeleteFunc(w.LivePods(), func(p *cluster.Pod) bool { return !p.Ready }))
	}
	for _, old := range evicted {
		if pod := c.Pod(old.Namespace, old.Name); pod != nil && pod.UID == old.UID && !pod.Finished() {
			return false
		}
		if w := c.Workload(old.Workload.Ref); w != nil && !w.RunsToCompletion && old.Controller.Kind != "" && ready(w) < min(ready(old.Workload), wanted(w)) {
			return false
		}
	}
	return true
}

func wanted(w *cluster.Workload) int {
	if w.Wanted == 0 { // its controller was not read, or has been scaled away
		return w.Replicas()
	}
	return w.Wanted
}

// Moving names a pod that is still on its way to a node, unless its workload is excused. The room that it will take is not yet known.
func Moving(c *cluster.Cluster, w *Watch) string {
	for _, pod := range c.Pods {
		if pod.Waiting() && isPending(pod) && !pod.Workload.RunsToCompletion && !w.excused[excuse{pod.Workload.Ref, waiting}] {
			return fmt.Sprintf("pod %s has no node yet", pod)
		}
	}
	return ""
}
