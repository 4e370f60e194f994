package plan

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
)

// searchInput is everything that a search for nodes to retire has to keep room for.
type searchInput struct {
	inputs
	pods []placement.Pod
	// demand has the pods that run only at other times than now.
	demand demand
	// keepAll is why no node may be retired, or "".
	keepAll string
}

func (p *Plan) searchInput() searchInput {
	return searchInput{inputs: p.inputs, pods: p.pods, demand: p.demand, keepAll: p.withdrawn}
}

// withTodaysSizes returns the input with no pod resized, to find what packing alone would save.
// The result has its own copy of the pods, so it can be searched while the plan goes on changing.
func (in searchInput) withTodaysSizes() searchInput {
	in.pods = slices.Clone(in.pods)
	for i := range in.pods {
		in.pods[i].Shape = in.pods[i].Pod.Shape
		in.pods[i].Load = cluster.Amounts{}
	}
	return in
}

// run searches today's cluster, with its pools and kubelet settings as they are.
func (in searchInput) run() *retirement.Result {
	search := in.newSearch(in.cluster, in.pods)
	search.Settle()
	return search.Run(in.info.Incomplete)
}

// newSearch returns a search on today's cluster and the input's pods, or on copies of them with new pools or kubelet settings.
func (in searchInput) newSearch(c *cluster.Cluster, pods []placement.Pod) *retirement.Search {
	search := retirement.New(c, in.policy, pods)
	search.Bounds = in.headroomBounds()
	search.Pins = map[int][]cluster.Pin{}
	for i, node := range in.cluster.Nodes {
		search.Pins[i] = slices.Clone(in.cluster.AutoscalerPins(node))
		if pin, pinned := in.demand.pins[i]; pinned {
			search.Pins[i] = append(search.Pins[i], pin)
		}
	}
	search.KeepAll = in.keepAll
	search.SetDemand(in.demand.overTime, in.demand.unseen)
	return search
}

// headroomBounds returns the bound that keeps the policy's headroom over the pods' use, if the policy asks for any.
// Headroom is a pool's allocatable divided by the sum of its pods' P99 use, each with a safety margin.
func (in searchInput) headroomBounds() []retirement.Bound {
	headroom := in.policy.Pools.Headroom
	if headroom == (v1alpha1.Ratios{}) {
		return nil
	}
	const unbounded = math.MaxFloat32
	multiple := [...]float64{unbounded, unbounded}
	for r, floor := range []*float64{headroom.CPU, headroom.Memory} {
		if floor != nil {
			multiple[r] = 1 / *floor
		}
	}
	inEveryPool := func(string) [cluster.Resources]float64 { return multiple }
	paddedUse := func(pod placement.Pod) cluster.Amounts { return in.usage.HeadroomUse(pod.Pod, pod.Shape) }
	return []retirement.Bound{in.bound("headroom floor", inEveryPool, paddedUse)}
}

// bound returns a bound that keeps the sum of claim(pod) over each pool within a multiple of the pool's allocatable.
// Colocated batch pods count for nothing, since they run on what the other pods leave idle and give way to them.
func (in searchInput) bound(
	name string, multiple func(pool string) [cluster.Resources]float64, claim func(placement.Pod) cluster.Amounts,
) retirement.Bound {
	bound := retirement.Bound{Name: name, Multiple: multiple, Claims: make([]cluster.Amounts, len(in.pods))}
	for i, pod := range in.pods {
		if !pod.Shape.Colocated() {
			bound.Claims[i] = claim(pod)
		}
	}
	return bound
}
