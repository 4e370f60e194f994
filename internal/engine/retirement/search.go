package retirement

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// This file has the outer loop of a Search for nodes to retire. The candidates are the nodes that may be retired.

// A search is thorough if it has at most this many candidates. It then tries several orders of
// them, and a whole drain for each node that it keeps. With more, a cheaper test comes first.
const thoroughUpTo = 150

// epsilon keeps the order in which prices are summed from deciding anything.
const epsilon = 1e-6

// search finds the set of candidates to retire. Choosing it exactly is bin packing, so for each of a few orders of the
// candidates it starts from as many nodes as the total room and requests allow, shrinks the set until it drains, and then
// grows it again.
func (s *Search) search(candidates []nodeID) *outcome {
	thorough := len(candidates) <= thoroughUpTo
	// A node that does not drain by itself drains in no set.
	verdicts := map[nodeID]Verdict{}
	var drainable []nodeID
	for _, n := range candidates {
		if why := s.whyStuck(n, thorough); why != "" {
			verdicts[n] = Verdict{Cause: v1alpha1.CauseNoFit, Reason: why}
		} else {
			drainable = append(drainable, n)
		}
	}

	var best *outcome
	for _, order := range s.orders(drainable, thorough) {
		set := &setSearch{Search: s, order: order, totals: s.totals(), verdicts: maps.Clone(verdicts)}
		set.keepZones()
		set.shrink()
		set.grow(thorough)
		set.emptyFewerSpares()
		if best == nil || set.best.saving > best.saving+epsilon {
			best = set.conclude()
		}
	}
	return best
}

// whyStuck drains one node and returns why that failed, or "". It leaves the model as it found it.
// Unless thorough, any place for each pod will do, and not only the one that the scheduler would choose.
func (s *Search) whyStuck(n nodeID, thorough bool) string {
	defer s.model.Undo(s.model.Mark())
	if !thorough && s.fitsOnNextNodes(n) {
		return ""
	}
	drain := s.newDrain()
	drain.FailFast = true
	if stuck := drain.Run(n); len(stuck) > 0 {
		return s.describeStuck(stuck[0])
	}
	return ""
}

// fitsOnNextNodes reports whether a node's pods fit on the nodes that follow it by name. It leaves the model as it found it.
func (s *Search) fitsOnNextNodes(n nodeID) bool {
	const nodesToTry = 200
	defer s.model.Undo(s.model.Mark())
	s.model.SetStatus(n, placement.Closed)
	next := make([]nodeID, 0, nodesToTry)
	for i := range min(nodesToTry, len(s.cluster.Nodes)) {
		if other := nodeID((int(n) + i) % len(s.cluster.Nodes)); s.model.Status(other) == placement.Open {
			next = append(next, other)
		}
	}
	for _, p := range s.model.PodsToDrain(n) {
		s.model.Bind(p, nowhere)
		to := s.model.FirstFit(p, next, nil)
		if to == nowhere {
			return false
		}
		s.model.Bind(p, to)
	}
	return true
}

// candidateTraits are what the orders of candidates go by.
type candidateTraits struct {
	// priceLevel rises with the node's cost for each unit of the scarcer resource. It is infinite for a cordoned node.
	priceLevel float64
	// largestPod and allPods are the largest and the summed size of the pods that a drain would move. A pod's size is its
	// requests as a share of the cluster's allocatable.
	largestPod, allPods float64
}

func (s *Search) traitsOf(n nodeID, scarce cluster.Resource) candidateTraits {
	// Levels are 2% apart, so that small differences between like nodes do not outrank their pods. tiny keeps the level
	// finite for a node that costs nothing.
	const levelsPerLog, tiny = 50, 1e-300
	node := s.cluster.Nodes[n]
	unitCost := s.cost[n] / float64(max(1, node.Allocatable[scarce]))
	traits := candidateTraits{priceLevel: math.Round(levelsPerLog * math.Log(unitCost+tiny))}
	if node.Cordoned {
		traits.priceLevel = math.Inf(1)
	}
	for _, p := range s.model.PodsToDrain(n) {
		traits.largestPod = max(traits.largestPod, s.model.Size(p))
		traits.allPods += s.model.Size(p)
	}
	return traits
}

// orders returns a few distinct orders of the candidates, best to retire first. The best nodes cost
// the most for the room that they give, and among equals have the pods that are easiest to place.
func (s *Search) orders(candidates []nodeID, thorough bool) [][]nodeID {
	scarce := s.totals().scarcerResource()
	traits := map[nodeID]candidateTraits{}
	for _, n := range candidates {
		traits[n] = s.traitsOf(n, scarce)
	}
	byPriceLevel := func(a, b nodeID) int { return cmp.Compare(traits[b].priceLevel, traits[a].priceLevel) }
	byLargestPod := func(a, b nodeID) int { return cmp.Compare(traits[a].largestPod, traits[b].largestPod) }
	byAllPods := func(a, b nodeID) int { return cmp.Compare(traits[a].allPods, traits[b].allPods) }
	byPreference := func(a, b nodeID) int { return cmp.Compare(s.Preferred[int(b)], s.Preferred[int(a)]) }
	rankings := []func(a, b nodeID) int{
		func(a, b nodeID) int {
			return cmp.Or(byPreference(a, b), byPriceLevel(a, b), byLargestPod(a, b), byAllPods(a, b))
		},
		func(a, b nodeID) int { return cmp.Or(byPriceLevel(a, b), byAllPods(a, b)) },
		func(a, b nodeID) int { return cmp.Or(cmp.Compare(s.cost[b], s.cost[a]), byAllPods(a, b)) },
	}
	if !thorough {
		rankings = rankings[:1]
	}
	var orders [][]nodeID
	for _, ranking := range rankings {
		order := slices.SortedStableFunc(slices.Values(candidates), func(a, b nodeID) int {
			return cmp.Or(cmp.Compare(min(1, s.Preferred[int(a)]), min(1, s.Preferred[int(b)])), ranking(a, b))
		})
		if !slices.ContainsFunc(orders, func(known []nodeID) bool { return slices.Equal(known, order) }) {
			orders = append(orders, order)
		}
	}
	return orders
}

// totals holds the room on all nodes, and the requests of all the pods that a drain would move.
// Comparing the two rules out a set of nodes without placing any pod.
type totals struct {
	room, requests cluster.Amounts
}

func (s *Search) totals() totals {
	var t totals
	for _, room := range s.room {
		t.room = t.room.Plus(room)
	}
	for i, pod := range s.pods {
		if p := podID(i); s.model.NeedsAnotherNode(p) && s.model.NodeOf(p) != nowhere {
			t.requests = t.requests.Plus(pod.Shape.Requests)
		}
	}
	return t
}

// scarcerResource returns the resource of which the larger share is requested.
func (t totals) scarcerResource() cluster.Resource {
	share := func(r cluster.Resource) float64 { return float64(t.requests[r]) / float64(max(1, t.room[r])) }
	if share(cluster.Memory) > share(cluster.CPU) {
		return cluster.Memory
	}
	return cluster.CPU
}
