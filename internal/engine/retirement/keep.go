package retirement

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// This file corrects a search's Result afterwards, when a simulation of the plan has shown that more nodes must stay. An
// emptied node is one that the result drains but does not retire.

// Keep returns a copy of a result in which some of the retired or emptied nodes stay with their pods, each for
// the given reason. Nothing else changes, so the other nodes only lose pods. A pod that can no longer
// run on its old node stays where the result moved it. Neither Settle nor Run may have been called on the search.
func (s *Search) Keep(result *Result, reasons map[placement.NodeID]string) *Result {
	kept := *result
	kept.Nodes, kept.Placement = slices.Clone(result.Nodes), slices.Clone(result.Placement)
	var retired []nodeID
	for i, verdict := range result.Nodes {
		if why := reasons[nodeID(i)]; why != "" {
			kept.Nodes[i] = Verdict{Cause: v1alpha1.CauseRehearsal, Reason: why}
		} else if verdict.Retired() {
			retired = append(retired, nodeID(i))
		}
	}
	s.restore(result.Placement, retired)
	s.withAffinity = s.model.PodsWithAffinity()
	for i, pod := range s.pods {
		if pod.Node == nil || pod.Extra || reasons[nodeID(pod.Node.Index)] == "" {
			continue
		}
		p, origin := podID(i), nodeID(pod.Node.Index)
		if !s.model.NeedsAnotherNode(p) || s.moveBack(p, origin) {
			kept.Placement[i] = origin
		} else {
			kept.Nodes[origin].Emptied = true
		}
	}
	return &kept
}

// moveBack puts a pod on its old node if that breaks no constraint, and reports whether it did.
// Topology spread is ignored, because the pod would simply never leave.
func (s *Search) moveBack(p podID, origin nodeID) bool {
	mark := s.model.Mark()
	s.model.Bind(p, nowhere)
	fits := s.model.Check(p, origin)&^(1<<placement.Spread) == 0
	s.model.Bind(p, origin)
	affinityBroken := func(other podID) bool {
		return (other == p || s.model.AffinitySelects(other, p)) && !s.model.AffinityHolds(other)
	}
	if !fits || slices.ContainsFunc(s.withAffinity, affinityBroken) {
		s.model.Undo(mark)
		return false
	}
	return true
}

// SpareFor returns the cheapest node that a result retires and that could take a pod, or Nowhere. Skip leaves nodes out.
func (s *Search) SpareFor(p placement.PodID, result *Result, skip func(placement.NodeID) bool) placement.NodeID {
	best := nowhere
	for i, verdict := range result.Nodes {
		n := nodeID(i)
		if verdict.Retired() && !skip(n) && (best == nowhere || s.cost[n] < s.cost[best]) &&
			s.pods[p].Shape.Requests.Within(s.room[n]) && s.model.Eligible(p, n) && !s.lacksExtendedResources(p, n) {
			best = n
		}
	}
	return best
}

func (s *Search) lacksExtendedResources(p podID, n nodeID) bool {
	for name, amount := range s.pods[p].Shape.Other {
		if amount > s.cluster.Nodes[n].Other[name] {
			return true
		}
	}
	return false
}
