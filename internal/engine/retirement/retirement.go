// Package retirement decides which nodes a cluster can do without.
//
// A set of nodes is retired only if the placement model drains it the way an operator would: close them all, then evict the
// largest pods first and let the scheduler's scoring place each one. The kept nodes must then still have room for Pending
// pods, for the pods that ran at any time in the usage history, and for the failure of a node or a zone if the policy asks
// for that. Any drained node that is needed for that stays in the cluster, and is called a spare.
package retirement

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
)

type (
	podID  = placement.PodID
	nodeID = placement.NodeID
)

const nowhere = placement.Nowhere

// Making room for a large pod is a search of its own, which these bound.
const (
	// roomCandidates is the number of nodes that are compared for one pod.
	roomCandidates = 64
	// roomAttempts is the number of those on which the moves are tried.
	roomAttempts = 4
)

// Result is a set of nodes to retire, and a placement that does without them.
type Result struct {
	// Nodes is indexed like Cluster.Nodes.
	Nodes []Verdict
	// Placement gives each pod's node, indexed like the pods given to New. The
	// pods that end with a retired node are Nowhere, and so are the extra pods, which do not exist today.
	Placement []placement.NodeID
	// Unplaced gives the reason for each Pending pod that no node can take.
	Unplaced map[placement.PodID]string
	// Displaced holds the pods that left a node which raised requests had overfilled.
	Displaced map[placement.PodID]bool
	// Shortfalls describes the room that is lacking and that no retired node could supply, once for each workload.
	Shortfalls []string
}

// Verdict is the decision on one node.
type Verdict struct {
	Cause  v1alpha1.NodeCause
	Reason string
	// Pins lists everything that forbids retiring the node, without repeats.
	Pins []cluster.Pin
	// Emptied marks a spare whose pods move to other nodes, so that its room is free when it is uncordoned.
	Emptied bool
	// Held marks a spare that keeps its pods. It is closed during the drain, so that it takes no more.
	Held bool
}

// Retired reports whether the node goes.
func (v Verdict) Retired() bool { return v.Cause == v1alpha1.CauseDrained }

// Search finds the nodes to retire in one cluster. Call New, then Settle, then Run.
type Search struct {
	// Bounds, which may be set before Run, are limits on how full a pool may get.
	Bounds []Bound
	// KeepAll, which may be set before Run, is why every node stays: a simulation of the plan has shown harm.
	KeepAll string
	// Pins, which may be set before Run, holds more reasons to keep nodes, by node index.
	Pins map[int][]cluster.Pin
	// Preferred, which may be set before Run, ranks the nodes of the instance types that a plan has chosen from 1, by index.
	// They are retired only after all the others, the highest rank first. To retire one that does not exist yet means not to buy it.
	Preferred map[int]int

	cluster *cluster.Cluster
	policy  *policy.Policy
	model   *whatif.Model
	// caps are the policy's limits on how full a node may get when pods are moved to it.
	caps      placement.Caps
	roomRules whatif.RoomRules

	// pods and podPins are indexed by pod. podPins lists what forbids evicting each.
	pods    []placement.Pod
	podPins [][]cluster.Pin
	// pending lists the pods that have no node, in the order of the scheduler's queue.
	pending []podID
	// futureReplicas lists the replicas that do not exist today, largest first.
	futureReplicas []podID
	overTime       demandOverTime
	// withAffinity lists the pods whose required pod affinity holds before any drain.
	withAffinity []podID
	// displaced holds the pods that Settle has moved off overfilled nodes.
	displaced map[podID]bool

	// cost and room are indexed by node. cost is monthly, and room is allocatable less the requests of the node's DaemonSet
	// and static pods.
	cost []float64
	room []cluster.Amounts
	// sizeBounds, which is indexed by node too, has the bounds on the sizes of the node's groups.
	sizeBounds [][]policy.SizeBound

	// unmetToday holds the workloads' needs for room that are unmet even with every node kept. It is nil until first needed.
	unmetToday map[need]bool
	// leastSaving, if not zero, lets an attempt stop with no saving as soon as it is sure to fail or to save less.
	leastSaving float64
	// neverStopEarly keeps leastSaving at zero. Tests set it, to show that stopping early changes no result.
	neverStopEarly bool
}

// New sets up a search. The pods are those that hold or need room, at their planned sizes.
// It does not count on what nodes advertise beyond their allocatable, because that can be withdrawn.
func New(c *cluster.Cluster, p *policy.Policy, pods []placement.Pod) *Search {
	c = c.WithoutSurplus()
	s := &Search{
		cluster: c, policy: p, model: whatif.Layout{Pods: pods}.Build(c), caps: capsOf(p),
		pods: pods, podPins: make([][]cluster.Pin, len(pods)), displaced: map[podID]bool{},
	}
	s.model.Caps = s.caps
	s.model.KeepPlatforms(p)
	for _, node := range c.Nodes {
		s.cost = append(s.cost, p.NodeCost(node))
		s.room = append(s.room, node.Allocatable)
		s.sizeBounds = append(s.sizeBounds, p.SizeBounds(node))
	}
	for i, pod := range pods {
		s.podPins[i] = disruption.EvictionBlockers(p, pod.Pod)
		switch {
		case pod.Extra:
			s.futureReplicas = append(s.futureReplicas, podID(i))
		case pod.Waiting():
			s.pending = append(s.pending, podID(i))
		case pod.PerNode && pod.Node != nil:
			s.room[pod.Node.Index] = s.room[pod.Node.Index].Minus(pod.Shape.Requests)
		}
	}
	s.roomRules = s.newRoomRules()
	s.model.SortLargestFirst(s.futureReplicas)
	s.model.SortLargestFirst(s.pending)
	slices.SortStableFunc(s.pending, func(a, b podID) int { return cmp.Compare(pods[b].Priority, pods[a].Priority) })
	return s
}

func capsOf(p *policy.Policy) placement.Caps {
	caps := placement.Caps{Pods: p.Nodes.MaxPods, Load: true}
	for r, share := range []*float64{p.Nodes.MaxCommitment.CPU, p.Nodes.MaxCommitment.Memory} {
		if share != nil {
			caps.MaxRequestedShare[r] = *share
		}
	}
	return caps
}

// newRoomRules lets only the pods that the plan resizes be moved to make room.
// A rollout replaces those anyway, so it does not matter where they run today.
func (s *Search) newRoomRules() whatif.RoomRules {
	mayMove := make([]bool, len(s.pods))
	for i, pod := range s.pods {
		resized := pod.Shape != pod.Pod.Shape
		mayMove[i] = resized && !pod.Extra && s.evictable(podID(i))
	}
	if !slices.Contains(mayMove, true) {
		return whatif.RoomRules{}
	}
	return whatif.RoomRules{MayMove: func(p podID) bool { return mayMove[p] }, Candidates: roomCandidates, Attempts: roomAttempts, Nested: true}
}

// newDrain returns a drain that makes room where it must, and keeps every required pod affinity that holds today.
func (s *Search) newDrain() *whatif.Drain {
	drain := s.model.NewDrain(s.roomRules)
	drain.KeepAffinity = s.withAffinity
	return drain
}

// evictable reports whether a pod may be evicted and placed again.
func (s *Search) evictable(p podID) bool {
	return s.model.NeedsAnotherNode(p) && len(s.podPins[p]) == 0
}

// grown reports whether the plan raises any of a pod's requests.
func (s *Search) grown(p podID) bool {
	pod := &s.pods[p]
	return !pod.Shape.Requests.Within(pod.Pod.Shape.Requests)
}

// pinnedBy reports whether any of the rules forbids evicting a pod.
func (s *Search) pinnedBy(p podID, rules ...string) bool {
	return cluster.Pinned(s.podPins[p], rules...)
}

// withCaps runs a function with other caps on the model.
func (s *Search) withCaps(caps placement.Caps, run func()) {
	before := s.model.Caps
	s.model.Caps = caps
	run()
	s.model.Caps = before
}

// nodePins returns what forbids retiring a node, with the pods that the model has on it now.
func (s *Search) nodePins(n nodeID) []cluster.Pin {
	pins := append(disruption.NodeBlockers(s.policy, s.cluster.Nodes[n]), s.Pins[int(n)]...)
	for _, p := range s.model.PodsOn(n) {
		for _, pin := range s.podPins[p] {
			if !slices.Contains(pins, pin) {
				pins = append(pins, pin)
			}
		}
	}
	return pins
}

// Run searches for the set of nodes to retire that saves the most. Call Settle first.
// If incomplete is not empty, it says why the pod list cannot be trusted, and every node is kept.
func (s *Search) Run(incomplete string) *Result {
	verdicts := make([]Verdict, len(s.cluster.Nodes))
	var candidates []nodeID
	for i := range verdicts {
		n, v := nodeID(i), &verdicts[i]
		v.Pins = s.nodePins(n)
		switch {
		case incomplete != "":
			v.Cause, v.Reason = v1alpha1.CauseIncomplete, "the pod list is incomplete: "+incomplete
		case len(v.Pins) > 0:
			v.Cause, v.Reason = v1alpha1.CauseBlocked, describePins(v.Pins)
		case s.KeepAll != "":
			v.Cause, v.Reason = v1alpha1.CauseRehearsal, s.KeepAll
		default:
			candidates = append(candidates, n)
		}
	}
	best := s.search(candidates)
	s.placeEveryStep(best)
	for _, n := range candidates {
		verdicts[n] = best.verdicts[n]
	}
	result := &Result{Nodes: verdicts, Placement: best.placement, Unplaced: best.unplaced, Displaced: s.displaced}
	reported := map[need]bool{}
	for _, short := range best.shortfalls {
		if !reported[short.need] {
			reported[short.need] = true
			result.Shortfalls = append(result.Shortfalls, short.message)
		}
	}
	return result
}
