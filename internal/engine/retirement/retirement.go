// Package retirement decides which nodes a cluster can do without.
//
// A set of nodes is retired only if the placement model drains it the way an
// operator would: close them all, then evict the largest pods first and let the
// scheduler's scoring place each one. The kept nodes must then still have room
// for Pending pods, for the pods of every step of the history, and for the failure
// that the policy names. Any drained node that is needed for that stays as a spare.
package retirement

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

type (
	podID  = placement.PodID
	nodeID = placement.NodeID
)

const nowhere = placement.Nowhere

// Result is a set of nodes to retire, and a placement that does without them.
type Result struct {
	// Nodes is indexed like Cluster.Nodes.
	Nodes []Verdict
	// Placement gives each pod's node, indexed like the pods given to New. The
	// pods that end with a retired node are Nowhere, and so are extra pods.
	Placement []placement.NodeID
	// Unplaced gives the reason for each Pending pod that no node can take.
	Unplaced map[placement.PodID]string
	// Displaced holds the pods that left a node which raised requests had overfilled.
	Displaced map[placement.PodID]bool
	// Shortfalls describes the room that is lacking even though no retired node could
	// supply it, once for each workload.
	Shortfalls []string
}

// Verdict is the decision on one node.
type Verdict struct {
	Cause  v1alpha1.NodeCause
	Reason string
	// Pins lists all that blocks the node, without repeats.
	Pins []cluster.Pin
	// Emptied marks a kept node whose pods move all the same, so that it can stand by.
	Emptied bool
	// Held marks one that stands by with the pods that it has: it is closed during the drain.
	Held bool
}

// Retired reports whether the node goes.
func (v Verdict) Retired() bool { return v.Cause == v1alpha1.CauseDrained }

// Search holds one cluster's what-if.
type Search struct {
	// Bounds may be set before Run.
	Bounds []Bound
	// KeepAll may be set before Run to the incident for which the rehearsal keeps every node.
	KeepAll string
	// Pins may be set before Run too. It holds more reasons to keep nodes, by their index.
	Pins map[int]cluster.Pin

	cluster *cluster.Cluster
	policy  *policy.Policy
	model   *placement.Model
	caps    placement.Caps

	// These are indexed by pod.
	pods                      []placement.Pod
	pins                      [][]cluster.Pin
	size                      []float64
	resized, grown, traveller []bool
	// yields marks those that may be moved to make room.
	yields []bool

	// bySize lists them all, largest first, and rank is each one's position there.
	bySize, rank []podID

	waiting, extras []podID
	overTime        demandOverTime
	// seekers have required pod affinity that holds before the drain.
	seekers   []podID
	displaced map[podID]bool
	// cost and room are indexed by node. Room is allocatable less the per-node pods' requests.
	cost []float64
	room []cluster.Amounts

	// lacking holds the room that is missing even with every node kept. It is worked out when first needed.
	lacking map[need]bool

	// leastSaving, if set, lets an attempt stop with no saving as soon as it is sure to fail or to save less.
	leastSaving float64
	// past holds the latest drains that worked.
	past []pastDrain
	// twin is set while a large search runs.
	twin *twin
	// plain, which tests set, takes every attempt in turn, from its start to its end.
	plain bool

	// effort counts the pods tried, and bounds the search without a clock.
	effort int
}

// New sets up a search. The pods are those that hold or need room, at their planned sizes.
// It does not count on what nodes advertise beyond their allocatable, which can be withdrawn.
func New(c *cluster.Cluster, p *policy.Policy, pods []placement.Pod) *Search {
	c = c.WithoutSurplus()
	s := &Search{
		cluster: c, policy: p, model: placement.New(c, pods), pods: pods, displaced: map[podID]bool{},
		caps: placement.Caps{Pods: p.Nodes.MaxPods, Load: true},
	}
	for r, ceiling := range []*float64{p.Nodes.MaxCommitment.CPU, p.Nodes.MaxCommitment.Memory} {
		if ceiling != nil {
			s.caps.Commitment[r] = *ceiling
		}
	}
	s.model.Caps = s.caps
	s.model.KeepPlatforms(p)

	var total cluster.Amounts
	for _, node := range c.Nodes {
		total = total.Plus(node.Allocatable)
		s.cost, s.room = append(s.cost, p.NodeCost(node)), append(s.room, node.Allocatable)
	}
	s.pins, s.size = make([][]cluster.Pin, len(pods)), make([]float64, len(pods))
	for i, pod := range pods {
		s.pins[i], s.size[i] = disruption.EvictionBlockers(p, pod.Pod), pod.Shape.Requests.Share(total)
		s.resized = append(s.resized, pod.Shape != pod.Pod.Shape)
		s.grown = append(s.grown, !pod.Shape.Requests.Within(pod.Pod.Shape.Requests))
		s.traveller = append(s.traveller, pod.Extra || (!pod.PerNode && !pod.Terminating))
		s.yields = append(s.yields, s.resized[i] && s.movable(podID(i)) && !pod.Extra)
		switch {
		case pod.Extra:
			s.extras = append(s.extras, podID(i))
		case pod.Waiting():
			s.waiting = append(s.waiting, podID(i))
		case pod.PerNode && pod.Node != nil:
			s.room[pod.Node.Index] = s.room[pod.Node.Index].Minus(pod.Shape.Requests)
		}
	}
	s.rankBySize()
	s.largestFirst(s.extras)
	s.largestFirst(s.waiting)
	slices.SortStableFunc(s.waiting, func(a, b podID) int { return cmp.Compare(s.model.Pod(b).Priority, s.model.Pod(a).Priority) })
	return s
}

// travels reports whether a pod needs another node when its own goes.
func (s *Search) travels(p podID) bool { return s.traveller[p] }

// movable reports whether a pod may be evicted and placed again.
func (s *Search) movable(p podID) bool { return s.travels(p) && len(s.pins[p]) == 0 }

// pinnedBy reports whether any of the rules pins a pod.
func (s *Search) pinnedBy(p podID, rules ...string) bool {
	return cluster.Pinned(s.pins[p], rules...)
}

// travellersOn returns the pods of the nodes that would need another, largest first.
func (s *Search) travellersOn(nodes ...nodeID) []podID {
	var pods []podID
	for _, n := range nodes {
		for _, p := range s.model.PodsOn(n) {
			if s.travels(p) {
				pods = append(pods, p)
			}
		}
	}
	s.largestFirst(pods)
	return pods
}

// rankBySize orders all the pods once, so that sorting any of them compares only numbers.
func (s *Search) rankBySize() {
	s.bySize, s.rank = make([]podID, len(s.size)), make([]podID, len(s.size))
	for i := range s.bySize {
		s.bySize[i] = podID(i)
	}
	slices.SortFunc(s.bySize, func(a, b podID) int { return cmp.Or(cmp.Compare(s.size[b], s.size[a]), cmp.Compare(a, b)) })
	for rank, p := range s.bySize {
		s.rank[p] = podID(rank)
	}
}

func (s *Search) largestFirst(pods []podID) {
	for i, p := range pods {
		pods[i] = s.rank[p]
	}
	slices.Sort(pods)
	for i, rank := range pods {
		pods[i] = s.bySize[rank]
	}
}

// blockers returns what forbids retiring a node, as its pods stand now.
func (s *Search) blockers(n nodeID) []cluster.Pin {
	pins := disruption.NodeBlockers(s.policy, s.cluster.Nodes[n])
	if pin, pinned := s.Pins[int(n)]; pinned {
		pins = append(pins, pin)
	}
	for _, p := range s.model.PodsOn(n) {
		for _, pin := range s.pins[p] {
			if !slices.Contains(pins, pin) {
				pins = append(pins, pin)
			}
		}
	}
	return pins
}

// Run searches for the dearest set of nodes to retire. Call Settle first.
// With incomplete set to a reason, every node is kept.
func (s *Search) Run(incomplete string) *Result {
	verdicts := make([]Verdict, len(s.cluster.Nodes))
	var candidates []nodeID
	for i := range verdicts {
		n, v := nodeID(i), &verdicts[i]
		switch v.Pins = s.blockers(n); {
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
			reported[short.need], result.Shortfalls = true, append(result.Shortfalls, short.because)
		}
	}
	return result
}
