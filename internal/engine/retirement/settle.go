package retirement

import (
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Settle brings the cluster to where it would be once the new sizes are rolled
// out, with every node still there: no node is overfilled by a raise, and each
// Pending pod that fits has a place. It returns the workloads whose raises found no room.
func (s *Search) Settle() []*cluster.Workload {
	// These pods have to run whatever the policy would prefer.
	s.model.Caps = placement.Caps{}
	defer func() { s.model.Caps = s.caps }()

	var crowded []*cluster.Workload
	d := &drain{Search: s}
	for i := range s.cluster.Nodes {
		if n := nodeID(i); !d.relieve(n) {
			for _, p := range s.model.PodsOn(n) {
				if w := s.model.Pod(p).Workload; s.grown[p] && !slices.Contains(crowded, w) {
					crowded = append(crowded, w)
				}
			}
		}
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(p podID) bool { return s.placeable(p) && d.placeWithinCapsIfPossible(p) })

	for i := range s.pins {
		p := podID(i)
		if s.model.NodeOf(p) != nowhere && s.travels(p) && seeksCompany(s.model.Pod(p).Constraints) && s.model.Accompanied(p) {
			s.seekers = append(s.seekers, p)
		}
	}
	return crowded
}

// placeable reports whether the model knows all that decides where a pod can run.
func (s *Search) placeable(p podID) bool { return !s.pinnedBy(p, cluster.RuleUnknownConstraint) }

func seeksCompany(c *cluster.Constraints) bool {
	return slices.ContainsFunc(c.Terms, func(t cluster.Term) bool { return !t.Anti && t.Weight == 0 })
}

// overfilled reports whether a node lacks room for a resource that the plan raised on it.
func (s *Search) overfilled(n nodeID) bool {
	free := s.model.Free(n)
	for r := range cluster.Resources {
		if free[r] < 0 && slices.ContainsFunc(s.model.PodsOn(n), func(p podID) bool {
			pod := s.model.Pod(p)
			return pod.Shape.Requests[r] > pod.Pod.Shape.Requests[r]
		}) {
			return true
		}
	}
	return false
}

// relieve moves pods off an overfilled node: first those that grew, since a
// rollout replaces them anyway, then others. It reports whether that sufficed.
func (d *drain) relieve(n nodeID) bool {
	if !d.overfilled(n) {
		return true
	}
	mark := d.model.Mark()
	pods := slices.DeleteFunc(d.travellersOn(n), func(p podID) bool { return !d.movable(p) })
	grown := slices.DeleteFunc(slices.Clone(pods), func(p podID) bool { return !d.grown[p] })
	others := slices.DeleteFunc(pods, func(p podID) bool { return d.grown[p] })

	d.model.SetStatus(n, placement.Closed)
	var moved []podID
	for _, p := range slices.Concat(grown, others) {
		d.model.Bind(p, nowhere)
		if !d.placeWithinCapsIfPossible(p) {
			d.model.Bind(p, n)
			continue
		}
		if moved = append(moved, p); !d.overfilled(n) {
			d.model.SetStatus(n, placement.Open)
			for _, p := range moved {
				d.displaced[p] = true
			}
			return true
		}
	}
	d.model.Undo(mark)
	return false
}

func (d *drain) placeWithinCapsIfPossible(p podID) bool {
	d.model.Caps = d.caps
	placed := d.schedule(p)
	d.model.Caps = placement.Caps{}
	return placed || d.place(p)
}
