package retirement

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Bound keeps a sum over each pool's pods within a multiple of its allocatable. A node is not retired past it.
type Bound struct {
	// Name completes "pool x would be past its".
	Name string
	// Claims is indexed like the pods given to New.
	Claims   []cluster.Amounts
	Multiple func(pool string) [cluster.Resources]float64
}

// keepBounds reopens the cheapest retired nodes of each pool that is past a bound.
func (r *reserve) keepBounds() {
	for _, bound := range r.Bounds {
		claimed, allocatable := map[string]cluster.Amounts{}, map[string]cluster.Amounts{}
		add := func(n nodeID) {
			pool := r.policy.Pool(r.cluster.Nodes[n])
			allocatable[pool] = allocatable[pool].Plus(r.cluster.Nodes[n].Allocatable)
			for _, p := range r.model.PodsOn(n) {
				claimed[pool] = claimed[pool].Plus(bound.Claims[p])
			}
		}
		for i := range r.cluster.Nodes {
			if r.model.Status(nodeID(i)) == placement.Open {
				add(nodeID(i))
			}
		}
		for _, n := range slices.Clone(r.retired) {
			pool := r.policy.Pool(r.cluster.Nodes[n])
			for resource, multiple := range bound.Multiple(pool) {
				if float64(claimed[pool][resource]) > multiple*float64(allocatable[pool][resource]) {
					add(n)
					r.reopen(n, fmt.Sprintf("pool %q would be past its %s for %s", pool, bound.Name, cluster.Resource(resource)))
					break
				}
			}
		}
	}
}

// Rehome takes the place of Settle where nodes and pods have been given other pools, or nodes less allocatable. It says what
// could not be done. As the runbook does, it first clears the dedicated pools of others' pods, and then sends their members in.
func (s *Search) Rehome(belongs func(*cluster.Pod, *cluster.Node) bool) (obstacles []string) {
	capped, uncapped := &drain{Search: s}, &drain{Search: s}
	for _, members := range []bool{false, true} {
		var strays []podID
		for i, node := range s.cluster.Nodes {
			for _, p := range s.model.PodsOn(nodeID(i)) {
				if pod := s.model.Pod(p).Pod; s.movable(p) && !belongs(pod, node) && members == (pod.Constraints.NodeSelector[v1alpha1.PoolKey] != "") {
					strays = append(strays, p)
					s.model.Bind(p, nowhere)
				}
			}
		}
		s.largestFirst(strays)
		for _, p := range strays {
			if !capped.placeWithin(s.caps, p) && !uncapped.placeWithin(placement.Caps{}, p) {
				return []string{fmt.Sprintf("pod %s would have nowhere to go: %s", s.model.Pod(p), s.model.Explain(p))}
			}
		}
	}
	for _, w := range s.Settle() {
		obstacles = append(obstacles, fmt.Sprintf("no node would have room for the raised requests of %s", w.Ref))
	}
	for i, node := range s.cluster.Nodes {
		if s.overfilled(nodeID(i), placement.Caps{}) {
			obstacles = append(obstacles, fmt.Sprintf("the pods of node %s would not fit on it, nor on the others", node.Name))
		}
	}
	return obstacles
}
