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

// Watch finds trouble in a cluster that was not there at the start: OOM kills, crash loops and pods that stay Pending.
// A workload that already had one kind of trouble is excused that kind, until plimsoll apply changes the workload.
type Watch struct {
	// patience is how long a pod may be Pending before that is trouble.
	patience time.Duration
	excused  map[excuse]bool
	// only, if not nil, narrows the watch to the Pending pods of these workloads.
	only []cluster.Ref
	// kills holds the OOM kills that have been seen.
	kills map[oomKill]bool
	// pendingSince gives the time at which each Pending pod was first seen.
	pendingSince map[types.UID]time.Time
}

// excuse is one kind of trouble of one workload.
type excuse struct {
	workload cluster.Ref
	kind     troubleKind
}

type troubleKind int

const (
	killed troubleKind = iota
	crashing
	waiting
	// troubleKinds is the number of kinds.
	troubleKinds
)

// oomKill identifies one OOM kill.
type oomKill struct {
	pod       types.UID
	container string
	unixTime  int64
}

// NewWatch returns a watch that excuses the trouble that a cluster has now.
func NewWatch(c *cluster.Cluster, patience time.Duration) *Watch {
	w := &Watch{patience: patience, excused: map[excuse]bool{}, kills: map[oomKill]bool{}}
	for _, pod := range c.Pods {
		for kind, has := range [troubleKinds]bool{w.newKill(pod) != "", pod.CrashLooping, isPending(pod)} {
			if has {
				w.excused[excuse{pod.Workload.Ref, troubleKind(kind)}] = true
			}
		}
	}
	return w
}

// MarkChanged ends a workload's excuses: from now on its trouble may be the plan's doing.
func (w *Watch) MarkChanged(workload cluster.Ref) {
	for kind := range troubleKinds {
		delete(w.excused, excuse{workload, kind})
	}
}

// NewPlacementWatch returns a watch that reports only the Pending pods of some workloads. Their rollouts would otherwise
// wait for ever.
func NewPlacementWatch(workloads []cluster.Ref, patience time.Duration) *Watch {
	return &Watch{patience: patience, only: workloads, kills: map[oomKill]bool{}}
}

// isPending reports whether a pod is Pending and should not be. A colocated batch pod, which runs on idle capacity, and a
// pod with a scheduling gate may wait.
func isPending(pod *cluster.Pod) bool {
	return pod.Live() && pod.Phase == corev1.PodPending && !pod.Shape.Colocated() && (pod.Obstacle == nil || !pod.Obstacle.Gated)
}

// newKill records a pod's OOM kills. It returns the name of a container whose last kill had not been seen before, or "".
func (w *Watch) newKill(pod *cluster.Pod) (container string) {
	for _, name := range slices.Sorted(maps.Keys(pod.OOMKilled)) {
		if k := (oomKill{pod.UID, name, pod.OOMKilled[name].Unix()}); !w.kills[k] {
			w.kills[k] = true
			container = name
		}
	}
	return container
}

// Trouble describes the first new trouble in the cluster, or returns "".
func (w *Watch) Trouble(c *cluster.Cluster, now time.Time) (trouble string) {
	pending := map[types.UID]time.Time{}
	for _, pod := range c.Pods {
		since, known := w.pendingSince[pod.UID]
		if !known {
			since = now
		}
		if isPending(pod) {
			pending[pod.UID] = since
		}
		counts := func(kind troubleKind) bool {
			return !w.excused[excuse{pod.Workload.Ref, kind}] && (w.only == nil || (kind == waiting && slices.Contains(w.only, pod.Workload.Ref)))
		}
		container := w.newKill(pod)
		switch {
		case trouble != "" || pod.Shape.Colocated():
		case container != "" && counts(killed):
			trouble = fmt.Sprintf("container %q of pod %s was OOM-killed", container, pod)
		case pod.CrashLooping && pod.Live() && counts(crashing):
			trouble = fmt.Sprintf("pod %s is in a crash loop", pod)
		case isPending(pod) && now.Sub(since) >= w.patience && counts(waiting):
			trouble = fmt.Sprintf("pod %s has been Pending for %s", pod, w.patience)
		}
	}
	w.pendingSince = pending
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

// wanted returns the number of pods that a workload should have.
func wanted(w *cluster.Workload) int {
	if w.SpecReplicas == 0 { // Its controller was not read, or has been scaled to zero.
		return w.Replicas()
	}
	return w.SpecReplicas
}

// UnplacedPod names a pod that is still on its way to a node, unless its workload is excused. The room that it will take is
// not yet known.
func UnplacedPod(c *cluster.Cluster, w *Watch) string {
	for _, pod := range c.Pods {
		if pod.Waiting() && isPending(pod) && !pod.Workload.RunsToCompletion && !w.excused[excuse{pod.Workload.Ref, waiting}] {
			return fmt.Sprintf("pod %s has no node yet", pod)
		}
	}
	return ""
}
