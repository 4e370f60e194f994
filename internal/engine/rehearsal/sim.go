package rehearsal

import (
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// sim is one cluster in virtual time.
//
// Whatever changes its state only marks what that concerns. Settle then lets
// each controller react, until none has anything left to do at this moment.
type sim struct {
	*script
	clock
	journal
	setup *setup
	model *placement.Model
	// stepEnd is when the feed's present samples end.
	stepEnd time.Duration

	// nodes, pods, cargoes and pulses are indexed by the model's IDs.
	nodes   []*node
	pods    []*pod
	cargoes []cargo
	pulses  []pulse
	// tickets and passengers are indexed like the feed's samples.
	tickets    []ticket
	passengers []*pod

	workloads []*workload
	// steady marks those of them to which a new step means nothing.
	steady  []bool
	budgets map[*cluster.Budget]*budget
	// lowest is the lowest priority of any pod.
	lowest int32

	pending []*pod
	drains  []*drain
	scalers scalers
	outages outages
	fleet   fleet
	// flood is nil unless the scenario has one.
	flood *flood
	// steward is nil unless it has an OnlinePool.
	steward  *steward
	bookings []*booking
	// standIns lists the nodes that were picked for names in the scenario.
	standIns []v1alpha1.StandIn
	// tasks counts the upgrades and rollouts that are under way.
	tasks int
	// turns counts the pods that have been bound.
	turns int
	// named counts the pods and the nodes that have been given a name.
	named struct{ pods, nodes int }

	// What is marked: workloads, nodes, the Pending pods and the drains.
	touched, shifted  []*workload
	stirred           []placement.NodeID
	retry, retryDrain bool
	// handled is the memory that touched had last.
	handled []*workload
}

// step plays one step of the feed.
func (s *sim) step() {
	s.stepEnd = s.now + s.stride
	s.carry()
	for i, w := range s.workloads {
		if s.steady[i] {
			continue
		}
		s.touch(w)
		if w.scaler == nil && w.history != nil && len(w.seats) > 0 {
			w.wanted = w.podsAt(s.from + int(s.now/s.stride))
		}
	}
	for id := range s.nodes {
		s.nudge(placement.NodeID(id))
	}
	for s.settle(); s.tick(s.stepEnd); {
		s.settle()
	}
	s.endStep()
}

func (s *sim) advanceAll() {
	for _, n := range s.nodes {
		s.advance(n)
	}
}

func (s *sim) settle() {
	for again := true; again; again = s.marked() {
		for s.marked() {
			s.runControllers()
			s.runDrains()
			s.runScheduler()
			s.runBookings()
		}
		for _, w := range s.shifted {
			s.aimRiders(w)
		}
		s.shifted = s.shifted[:0]
		s.refreshStirred()
		s.runScalers()
	}
	s.model.Commit()
	if s.inspect != nil {
		s.inspect(s)
	}
}

func (s *sim) marked() bool { return len(s.touched) > 0 || s.retry || s.retryDrain }

func (s *sim) touch(w *workload) {
	if !w.touched {
		w.touched, s.touched = true, append(s.touched, w)
	}
}

// busy reports whether something that the scenario began has yet to end.
func (s *sim) busy() bool {
	return s.tasks > 0 || len(s.drains) > 0 || (s.flood != nil && !s.flood.over)
}
