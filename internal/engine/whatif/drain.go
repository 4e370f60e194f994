package whatif

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// maxRoomFailures is the number of pods for which a drain fails to make room before it stops trying. Each try is a search
// of its own.
const maxRoomFailures = 16

// Drain is one run of evictions in a model of the scheduler, made as an operator would: close (cordon) all the nodes,
// and then evict the largest pods first and let the scheduler place each one.
type Drain struct {
	// FailFast ends the drain at the first stuck pod, unless the moves of other pods could still let it in.
	FailFast bool
	// KeepAffinity lists the pods whose required pod affinity must still hold afterwards.
	KeepAffinity []placement.PodID

	model        *Model
	room         RoomMaker
	roomFailures int
}

// NewDrain returns a drain that makes room by some rules for the pods that fit nowhere.
func (m *Model) NewDrain(rules RoomRules) *Drain {
	return &Drain{model: m, room: RoomMaker{Model: m, Rules: rules}}
}

// Stuck is a pod that keeps a node from being drained.
type Stuck struct {
	Pod placement.PodID
	// Node is the node that it was on.
	Node placement.NodeID
	// BreaksAffinityOf is nil if the pod has nowhere to go. Otherwise the pod was placed, but
	// the required pod affinity of this pod, which may be the same one, no longer holds.
	BreaksAffinityOf *placement.PodID
}

// Run closes the nodes and evicts their pods. It goes on past the pods that find no place, leaves those unbound, and
// returns them.
func (d *Drain) Run(nodes ...placement.NodeID) []Stuck {
	m := d.model
	m.SetStatuses(nodes, placement.Closed)
	origins := map[placement.PodID]placement.NodeID{}
	var stuck []Stuck
	for _, p := range m.PodsToDrain(nodes...) {
		origin := m.NodeOf(p)
		if len(d.KeepAffinity) > 0 {
			origins[p] = origin
		}
		m.Bind(p, placement.Nowhere)
		if d.Place(p) {
			continue
		}
		if d.FailFast && !mayFitLater(m.Pod(p).Constraints) {
			return []Stuck{{Pod: p, Node: origin}}
		}
		stuck = append(stuck, Stuck{Pod: p, Node: origin})
	}
	stuck = d.retry(stuck)
	if len(stuck) > 0 {
		return stuck
	}
	return d.brokenAffinities(nodes, origins)
}

// Place binds an unbound pod where the scheduler would, and makes room for it if no node has any. It reports whether that
// worked.
func (d *Drain) Place(p placement.PodID) bool {
	if d.model.Place(p) {
		return true
	}
	if d.roomFailures >= maxRoomFailures {
		return false
	}
	if _, placed := d.room.Place(p); placed {
		return true
	}
	d.roomFailures++
	return false
}

// retry tries the stuck pods again, as the scheduler would, until a whole round places none. It returns those that are left.
func (d *Drain) retry(stuck []Stuck) []Stuck {
	for {
		var left []Stuck
		for _, s := range stuck {
			if !mayFitLater(d.model.Pod(s.Pod).Constraints) || !d.model.Place(s.Pod) {
				left = append(left, s)
			}
		}
		if len(left) == len(stuck) {
			return left
		}
		stuck = left
	}
}

// mayFitLater reports whether the moves of other pods could let a Pending pod in. Those only ever take room
// and host ports away, so the pod must have a rule about other pods that a move can come to satisfy.
func mayFitLater(c *cluster.Constraints) bool {
	hardSpread := func(s cluster.Spread) bool { return s.Hard }
	satisfiableTerm := func(t cluster.Term) bool { return t.Weight == 0 && (!t.Anti || t.TopologyKey != corev1.LabelHostname) }
	return slices.ContainsFunc(c.Spreads, hardSpread) || slices.ContainsFunc(c.Terms, satisfiableTerm)
}

// brokenAffinities returns an entry for each pod of KeepAffinity whose affinity would not hold once the nodes are gone.
// Origins gives the node that each evicted pod came from.
func (d *Drain) brokenAffinities(nodes []placement.NodeID, origins map[placement.PodID]placement.NodeID) []Stuck {
	if len(d.KeepAffinity) == 0 {
		return nil
	}
	m := d.model
	defer m.Undo(m.Mark())
	m.SetStatuses(nodes, placement.Gone)
	moved := slices.Sorted(maps.Keys(origins))
	var stuck []Stuck
	for _, p := range d.KeepAffinity {
		if m.AffinityHolds(p) {
			continue
		}
		// If no evicted pod is the cause, the last node is blamed.
		cause := Stuck{Pod: p, Node: nodes[len(nodes)-1], BreaksAffinityOf: &p}
		if i := slices.IndexFunc(moved, func(other placement.PodID) bool { return other == p || m.AffinitySelects(p, other) }); i >= 0 {
			cause.Pod, cause.Node = moved[i], origins[moved[i]]
		}
		stuck = append(stuck, cause)
	}
	return stuck
}

// PodsWithAffinity returns the bound pods that have a required pod affinity which holds now, and that a drain would move.
func (m *Model) PodsWithAffinity() (pods []placement.PodID) {
	requiresAffinity := func(t cluster.Term) bool { return !t.Anti && t.Weight == 0 }
	for p := range placement.PodID(m.builtPods) {
		if m.NodeOf(p) != placement.Nowhere && m.NeedsAnotherNode(p) && slices.ContainsFunc(m.Pod(p).Constraints.Terms, requiresAffinity) && m.AffinityHolds(p) {
			pods = append(pods, p)
		}
	}
	return pods
}
