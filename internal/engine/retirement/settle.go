package retirement

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
)

// This file prepares a Search for nodes to retire, by applying the planned requests to today's placement of the pods.

// Settle brings the cluster to where it would be once the new sizes are rolled out, with every node still
// there: no node is overfilled by raised requests, and each Pending pod that fits has a place.
// It returns the workloads whose raised requests found no room.
func (s *Search) Settle() (withoutRoom []*cluster.Workload) {
	// blame adds to withoutRoom the workload of each of the pods whose requests the plan raises.
	blame := func(pods ...podID) {
		for _, p := range pods {
			if w := s.pods[p].Workload; s.grown(p) && !slices.Contains(withoutRoom, w) {
				withoutRoom = append(withoutRoom, w)
			}
		}
	}
	capped, uncapped := s.newPlacers()
	for i := range s.cluster.Nodes {
		if n := nodeID(i); !capped.relieve(n) && !uncapped.relieve(n) {
			blame(s.model.PodsOn(n)...)
		}
	}
	var stillPending []podID
	for _, p := range s.pending {
		// The model cannot tell where a pod would go if one of its scheduling constraints is not modelled.
		if s.pinnedBy(p, cluster.RuleUnknownConstraint) || (!capped.place(p) && !uncapped.place(p)) {
			stillPending = append(stillPending, p)
		}
	}
	s.pending = stillPending
	// The future replicas do not exist today. They and the Pending pods count as without room only if
	// their raised requests would not fit even on an empty node.
	for _, p := range slices.Concat(s.pending, s.futureReplicas) {
		if s.grown(p) && !s.fitsAnEmptyNode(p) {
			blame(p)
		}
	}
	s.withAffinity = s.model.PodsWithAffinity()
	return withoutRoom
}

func (s *Search) fitsAnEmptyNode(p podID) bool {
	for n, room := range s.room {
		if s.pods[p].Shape.Requests.Within(room) && s.model.Eligible(p, nodeID(n)) {
			return true
		}
	}
	return false
}

// overfilled reports whether the plan has made a node's requests exceed its allocatable, or the share of it that the policy
// lets be requested (caps.Commitment). A resource counts only if the plan raises a request for it on the node, or lowers
// the node's allocatable.
func (s *Search) overfilled(n nodeID, caps placement.Caps) bool {
	free, allocatable := s.model.Free(n), s.cluster.Nodes[n].Allocatable
	for r := range cluster.Resources {
		mustStayFree := (1 - cmp.Or(caps.MaxRequestedShare[r], 1)) * float64(allocatable[r])
		if float64(free[r]) >= mustStayFree {
			continue
		}
		for _, p := range s.model.PodsOn(n) {
			pod := &s.pods[p]
			nodeShrunk := pod.Node != nil && pod.Node.Index == int(n) && pod.Node.Allocatable[r] > allocatable[r]
			if nodeShrunk || pod.Shape.Requests[r] > pod.Pod.Shape.Requests[r] {
				return true
			}
		}
	}
	return false
}

// placer places pods under one set of caps, which are limits on how full a node may get.
// If a pod fits nowhere, the placer may move smaller pods to make room for it.
type placer struct {
	search *Search
	drain  *whatif.Drain
	caps   placement.Caps
}

// newPlacers returns one placer with the policy's caps, and one with none. Pods that have to run get the second if the
// first fails.
func (s *Search) newPlacers() (capped, uncapped placer) {
	return placer{s, s.newDrain(), s.caps}, placer{s, s.newDrain(), placement.Caps{}}
}

// place binds an unbound pod, and reports whether any node took it.
func (x placer) place(p podID) (placed bool) {
	x.search.withCaps(x.caps, func() { placed = x.drain.Place(p) })
	return placed
}

// relieve moves pods off a node until it is no longer overfilled, and reports whether that worked. If not, it moves none.
// It takes first the pods that have grown, since a rollout replaces them anyway.
func (x placer) relieve(n nodeID) bool {
	s := x.search
	if !s.overfilled(n, x.caps) {
		return true
	}
	var grown, others, moved []podID
	for _, p := range s.model.PodsToDrain(n) {
		switch {
		case !s.evictable(p):
		case s.grown(p):
			grown = append(grown, p)
		default:
			others = append(others, p)
		}
	}
	mark := s.model.Mark()
	s.model.SetStatus(n, placement.Closed)
	for _, p := range slices.Concat(grown, others) {
		s.model.Bind(p, nowhere)
		if !x.place(p) {
			s.model.Bind(p, n)
			continue
		}
		moved = append(moved, p)
		if !s.overfilled(n, x.caps) {
			s.model.SetStatus(n, placement.Open)
			for _, p := range moved {
				s.displaced[p] = true
			}
			return true
		}
	}
	s.model.Undo(mark)
	return false
}
