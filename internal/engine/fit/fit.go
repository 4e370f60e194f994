package fit

import (
	"cmp"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// Count says how many pods like the candidate fit today and after a plan,
// without preempting any. If wanted is more than that, it says which nodes to add.
func Count(c *cluster.Cluster, p *policy.Policy, planned Scene, candidate *cluster.Pod, wanted int) *v1alpha1.Fit {
	return &v1alpha1.Fit{
		TypeMeta: v1alpha1.NewTypeMeta(v1alpha1.KindFit), Cluster: c.Info, Prices: p.PriceBasis(c),
		Workload: candidate.Workload.Ref, Requests: candidate.Shape.Requests.Total(), Wanted: wanted,
		Room: room(c, p, Today(c), candidate, wanted), AfterPlan: room(c, p, planned, candidate, wanted),
		QuotaReplicas: quotaReplicas(c, candidate), Warnings: slices.Concat(c.Notes, caveats(c), unknowns(candidate)),
	}
}

func room(c *cluster.Cluster, p *policy.Policy, scene Scene, candidate *cluster.Pod, wanted int) v1alpha1.Room {
	f := newFiller(c, scene, candidate)
	room := v1alpha1.Room{Replicas: f.fill(math.MaxInt)}
	room.Limit = f.model.Explain(f.next()).String()
	if wanted > room.Replicas {
		room.Add, room.Unmet = grow(c, p, scene, candidate, wanted, wanted-room.Replicas)
	}
	return room
}

// filler adds replicas of a candidate to a model.
type filler struct {
	model *placement.Model
	// replicas holds the candidate and its copies. The first placed of them are bound.
	replicas []placement.PodID
	placed   int
}

// newFiller first gives the Pending pods their places, since they are ahead in the queue.
func newFiller(c *cluster.Cluster, scene Scene, candidate *cluster.Pod, more ...placement.Pod) *filler {
	f := &filler{replicas: []placement.PodID{placement.PodID(len(scene.pods))}}
	f.model = scene.model(c, slices.Concat([]placement.Pod{{Pod: candidate, Shape: candidate.Shape, Extra: true}}, more)...)
	var waiting []placement.PodID
	for i, pod := range scene.pods {
		if scene.on == nil && pod.Waiting() && len(unknowns(pod.Pod)) == 0 {
			waiting = append(waiting, placement.PodID(i))
		}
	}
	slices.SortStableFunc(waiting, func(a, b placement.PodID) int { return cmp.Compare(scene.pods[b].Priority, scene.pods[a].Priority) })
	for _, p := range waiting {
		f.model.Bind(p, f.model.Schedule(p))
	}
	return f
}

// next returns a replica that is not bound.
func (f *filler) next() placement.PodID {
	if f.placed == len(f.replicas) {
		f.replicas = append(f.replicas, f.model.Replicate(f.replicas[0]))
	}
	return f.replicas[f.placed]
}

// bind reports whether there is a node to put the next replica on.
func (f *filler) bind(n placement.NodeID) bool {
	if n != placement.Nowhere {
		f.model.Bind(f.next(), n)
		f.placed++
	}
	return n != placement.Nowhere
}

// fill schedules replicas until there are enough or none fits, and returns how many there are.
func (f *filler) fill(enough int) int {
	for f.placed < enough && f.bind(f.model.Schedule(f.next())) {
		continue
	}
	return f.placed
}

// quotaReplicas returns nil if no quota bounds the candidate.
func quotaReplicas(c *cluster.Cluster, candidate *cluster.Pod) (replicas *int) {
	for _, quota := range c.Namespaces[candidate.Namespace].Quotas {
		if !quota.Charges(candidate) {
			continue
		}
		var charged cluster.Size
		var pods int64
		for _, pod := range c.Pods {
			if pod.Namespace == candidate.Namespace && !pod.Finished() && quota.Charges(pod) {
				pods++
				charged = cluster.Size{Requests: charged.Requests.Plus(pod.Shape.Requests), Limits: charged.Limits.Plus(pod.Shape.Limits)}
			}
		}
		bound := func(hard *int64, used, each int64) {
			if hard == nil {
				return
			}
			admitted := 0 // a quota refuses a pod that does not declare what it bounds
			if each > 0 {
				admitted = int(max(0, *hard-used) / each)
			}
			replicas = new(min(admitted, *cmp.Or(replicas, &admitted)))
		}
		bound(quota.Pods, pods, 1)
		for r := range cluster.Resources {
			bound(quota.Requests[r], max(charged.Requests[r], quota.Used.Requests[r]), candidate.Shape.Requests[r])
			bound(quota.Limits[r], max(charged.Limits[r], quota.Used.Limits[r]), candidate.Shape.Limits[r])
		}
	}
	return replicas
}
