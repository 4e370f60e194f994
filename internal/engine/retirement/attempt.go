package retirement

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// outcome is what comes of emptying a set of nodes.
type outcome struct {
	// stuck is not empty if the drain failed. Nothing else is then set.
	stuck []stuck
	// stuckBecause describes the first of them.
	stuckBecause string

	retired []nodeID
	saving  float64
	// spares are the nodes that stand by, and needs says what would happen without each. All but the held ones are emptied.
	spares, held []nodeID
	needs        map[nodeID]string

	placement  []nodeID
	unplaced   map[podID]string
	shortfalls []shortfall
	verdicts   map[nodeID]Verdict
}

// need is room for a workload's pods: for more of them, or after a failure.
type need struct {
	workload *cluster.Workload
	failure  bool
}

// shortfall is a need that no retired node could meet.
type shortfall struct {
	need
	pod     podID
	because string
}

// attempt tries to retire the nodes. It fails if their pods do not drain, or
// take room that other pods have today and that no spare can give back.
// Held nodes keep their pods and take no more.
func (s *Search) attempt(nodes []nodeID, held ...nodeID) *outcome {
	result := s.rehearse(nodes, held...)
	if len(result.shortfalls) == 0 || len(nodes) == 0 {
		return result
	}
	if s.lacking == nil {
		s.lacking = map[need]bool{}
		for _, short := range s.rehearse(nil).shortfalls { // with no node to reopen, leastSaving plays no part
			s.lacking[short.need] = true
		}
	}
	for _, short := range result.shortfalls {
		if s.lacking[short.need] {
			continue
		}
		var intruders []stuck
		for _, p := range s.travellersOn(nodes...) {
			if to := result.placement[p]; to != nowhere && s.model.Eligible(short.pod, to) {
				intruders = append(intruders, stuck{pod: p, node: s.model.NodeOf(p), intrudes: true})
			}
		}
		if len(intruders) > 0 {
			return &outcome{stuck: intruders, stuckBecause: short.because}
		}
	}
	return result
}

// rehearse empties the nodes, reopens those that are still needed, and leaves the model as it found it.
func (s *Search) rehearse(nodes []nodeID, held ...nodeID) *outcome {
	mark := s.model.Mark()
	defer s.model.Undo(mark)
	d := &drain{Search: s, impatient: s.leastSaving > 0}
	empty := d.emptyAfresh
	if s.setStatus(held, placement.Closed); len(held) > 0 {
		empty = d.empty
	}
	if stuck := empty(nodes); len(stuck) > 0 {
		return &outcome{stuck: stuck, stuckBecause: s.describeStuck(stuck[0])}
	}
	s.setStatus(nodes, placement.Gone)
	s.setStatus(held, placement.Open)

	// From here on, pods have to run whatever the policy would prefer.
	s.model.Caps = placement.Caps{}
	defer func() { s.model.Caps = s.caps }()
	r := &reserve{Search: s, outcome: &outcome{retired: slices.Clone(nodes), needs: map[nodeID]string{}, unplaced: map[podID]string{}}}
	slices.SortFunc(r.retired, func(a, b nodeID) int { return cmp.Or(cmp.Compare(s.cost[a], s.cost[b]), cmp.Compare(a, b)) })
	r.keepMinimums()
	r.placeWaiting()
	r.keepBounds()
	r.placePeaks()
	for _, domain := range r.failureDomains() {
		spares := len(r.spares)
		if r.absorb(domain); len(r.spares) > spares && s.costOf(r.retired) < s.leastSaving {
			return &outcome{}
		}
	}

	r.placement = make([]nodeID, len(s.pins))
	for i := range r.placement {
		n := s.model.NodeOf(podID(i))
		if n != nowhere && (s.model.Pod(podID(i)).Extra || r.unplaced[podID(i)] != "" || s.model.Status(n) == placement.Gone) {
			n = nowhere
		}
		r.placement[i] = n
	}
	r.saving = s.costOf(r.retired)
	return r.outcome
}

func (s *Search) costOf(nodes []nodeID) (cost float64) {
	for _, n := range nodes {
		cost += s.cost[n]
	}
	return cost
}

func (s *Search) setStatus(nodes []nodeID, status placement.Status) {
	for _, n := range nodes {
		s.model.SetStatus(n, status)
	}
}
