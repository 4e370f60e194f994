package retirement

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Settle brings the cluster to where it would be once the new sizes are rolled
// out, with every node still there: no node is overfilled by a raise, and each
// Pending pod that fits has a place. These pods have to run, so the policy's caps
// hold only where they can. It returns the workloads whose raises found no room.
func (s *Search) Settle() []*cluster.Workload {
	var crowded []*cluster.Workload
	blame := func(pods ...podID) {
		for _, p := range pods {
			if w := s.model.Pod(p).Workload; s.grown[p] && !slices.Contains(crowded, w) {
				crowded = append(crowded, w)
			}
		}
	}
	capped, uncapped := &drain{Search: s}, &drain{Search: s}
	for i := range s.cluster.Nodes {
		if n := nodeID(i); !capped.relieve(n, s.caps) && !uncapped.relieve(n, placement.Caps{}) {
			blame(s.model.PodsOn(n)...)
		}
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(p podID) bool {
		return s.placeable(p) && (capped.placeWithin(s.caps, p) || uncapped.placeWithin(placement.Caps{}, p))
	})
	for _, p := range slices.Concat(s.waiting, s.extras) {
		if s.grown[p] && !s.fitsAnEmptyNode(p) {
			blame(p)
		}
	}

	s.findSeekers()
	return crowded
}

func (s *Search) findSeekers() {
	for i := range s.pins {
		p := podID(i)
		if s.model.NodeOf(p) != nowhere && s.travels(p) && seeksCompany(s.model.Pod(p).Constraints) && s.model.Accompanied(p) {
			s.seekers = append(s.seekers, p)
		}
	}
}

func (s *Search) fitsAnEmptyNode(p podID) bool {
	for n, room := range s.room {
		if s.model.Pod(p).Shape.Requests.Within(room) && s.model.Eligible(p, nodeID(n)) {
			return true
		}
	}
	return false
}

// placeable reports whether the model knows all that decides where a pod can run.
func (s *Search) placeable(p podID) bool { return !s.pinnedBy(p, cluster.RuleUnknownConstraint) }

func seeksCompany(c *cluster.Constraints) bool {
	return slices.ContainsFunc(c.Terms, func(t cluster.Term) bool { return !t.Anti && t.Weight == 0 })
}

// overfilled reports whether a node is past its allocatable, or the cap on its
// commitment, in a resource that the plan raised on it or took from it.
func (s *Search) overfilled(n nodeID, caps placement.Caps) bool {
	free := s.model.Free(n)
	for r := range cluster.Resources {
		reserved := (1 - cmp.Or(caps.Commitment[r], 1)) * float64(s.cluster.Nodes[n].Allocatable[r])
		if float64(free[r]) < reserved && slices.ContainsFunc(s.model.PodsOn(n), func(p podID) bool {
			pod := s.model.Pod(p)
			shrunk := pod.Node != nil && pod.Node.Index == int(n) && pod.Node.Allocatable[r] > s.cluster.Nodes[n].Allocatable[r]
			return shrunk || pod.Shape.Requests[r] > pod.Pod.Shape.Requests[r]
		}) {
			return true
		}
	}
	return false
}

// relieve moves pods off an overfilled node: first those that grew, since a
// rollout replaces them anyway, then others. It reports whether that sufficed.
func (d *drain) relieve(n nodeID, caps placement.Caps) bool {
	if !d.overfilled(n, caps) {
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
		if !d.placeWithin(caps, p) {
			d.model.Bind(p, n)
			continue
		}
		if moved = append(moved, p); !d.overfilled(n, caps) {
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

func (d *drain) placeWithin(caps placement.Caps, p podID) bool {
	defer func(before placement.Caps) { d.model.Caps = before }(d.model.Caps)
	d.model.Caps = caps
	return d.place(p)
}
