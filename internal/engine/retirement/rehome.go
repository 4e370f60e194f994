package retirement

import (
	"fmt"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// MoveToPools prepares a search, in place of Settle, when nodes and pods have been given other pools, or nodes less
// allocatable. It moves every pod off a node on which it does not belong. Then it calls Settle, which moves pods off
// overfilled nodes and places the Pending ones. It returns what could not be done.
//
// It keeps the order that the plan's runbook gives an operator: it first moves other pods out of the dedicated (tainted)
// pools, and then moves in the pods that select those pools.
func (s *Search) MoveToPools(belongs func(*cluster.Pod, *cluster.Node) bool) (obstacles []string) {
	// capped keeps to the policy's limits on how full a node may get, and uncapped is the fallback that ignores them.
	capped, uncapped := s.newPlacers()
	for _, members := range []bool{false, true} {
		misplaced := s.misplacedPods(belongs, members)
		for _, p := range misplaced {
			s.model.Bind(p, nowhere)
		}
		for _, p := range misplaced {
			if !capped.place(p) && !uncapped.place(p) {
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

// misplacedPods returns the evictable pods that do not belong on their node, largest first.
// Members chooses between the pods that select a dedicated pool, and all the others.
func (s *Search) misplacedPods(belongs func(*cluster.Pod, *cluster.Node) bool, members bool) (misplaced []podID) {
	for i, node := range s.cluster.Nodes {
		for _, p := range s.model.PodsOn(nodeID(i)) {
			pod := s.pods[p].Pod
			isMember := pod.Constraints.NodeSelector[v1alpha1.PoolKey] != ""
			if isMember == members && s.evictable(p) && !belongs(pod, node) {
				misplaced = append(misplaced, p)
			}
		}
	}
	s.model.SortLargestFirst(misplaced)
	return misplaced
}
