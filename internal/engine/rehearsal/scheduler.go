package rehearsal

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// enqueue keeps the queue in the scheduler's order: by priority, and then by age.
func (s *sim) enqueue(p *pod) {
	at, _ := slices.BinarySearchFunc(s.pending, p, func(queued, p *pod) int { return cmp.Or(cmp.Compare(p.Priority, queued.Priority), -1) })
	s.pending, s.retry = slices.Insert(s.pending, at, p), true
	p.workload.queued++
	s.watch(p)
}

// dequeue accounts for a pod's wait.
func (s *sim) dequeue(p *pod) {
	s.touch(p.workload)
	if p.workload.queued--; !p.workload.colocated && !p.workload.Placeholder() {
		s.totals.PendingSeconds += (s.now - p.created).Seconds()
	}
}

// likeness is equal for pods that the scheduler cannot tell apart.
type likeness struct {
	constraints *cluster.Constraints
	shape       *cluster.Shape
	// seat is set for a pod with volumes.
	seat *seat
}

func (p *pod) likeness() likeness {
	if len(p.Volumes) > 0 {
		return likeness{p.Constraints, p.shape, p.seat}
	}
	return likeness{p.Constraints, p.shape, nil}
}

// runScheduler tries each Pending pod. One that is placed may let in another that seeks it, so that means another round.
func (s *sim) runScheduler() {
	if !s.retry {
		return
	}
	s.retry = false
	if len(s.pending) == 0 {
		return
	}
	refused := map[likeness]bool{}
	for _, p := range s.pending {
		if p.Obstacle == nil && !refused[p.likeness()] && (s.place(p) || s.preempt(p)) {
			s.retry = true
		} else {
			refused[p.likeness()] = true
		}
	}
	if s.pending = slices.DeleteFunc(s.pending, func(p *pod) bool { return p.phase != pending }); s.retry {
		return
	}
	reasons := map[likeness]string{}
	for _, p := range s.pending {
		if p.refused || p.workload.colocated {
			continue
		}
		if reasons[p.likeness()] == "" {
			reasons[p.likeness()] = s.refusal(p)
		}
		p.refused = true
		s.note(v1alpha1.EventPending, p, "%s", reasons[p.likeness()])
	}
	s.fleetWanted()
}

func (s *sim) refusal(p *pod) string {
	if p.Obstacle != nil {
		return p.Obstacle.Message
	}
	return s.model.Explain(p.id).String()
}

func (s *sim) place(p *pod) bool {
	id := s.model.Schedule(p.id)
	if id != placement.Nowhere {
		s.assign(p, s.nodes[id])
	}
	return id != placement.Nowhere
}

func (s *sim) assign(p *pod, n *node) {
	s.dequeue(p)
	s.bind(p, n)
	if p.ailing = false; p.origin != "" {
		n.arrival = p
		s.note(v1alpha1.EventPlaced, p, "it %s", p.origin)
	} else if p.refused {
		s.note(v1alpha1.EventPlaced, p, "it has been Pending for %s", s.since(p.created))
	}
	s.timeToleration(p)
	s.launch(p)
}

// preempt binds the pod at once, which holds its room as a nomination does. It starts when its victims have gone.
func (s *sim) preempt(p *pod) bool {
	if p.NeverPreempts || p.Priority <= s.lowest {
		return false
	}
	options, _ := s.model.Preemptions(p.id)
	if len(options) == 0 {
		return false
	}
	for _, id := range options[0].Victims {
		if victim := s.pods[id]; victim.phase != leaving {
			s.harm(v1alpha1.EventPreempted, victim, "%s fits nowhere else, and has priority %d against its %d", p, p.Priority, victim.Priority)
			s.stop(victim, s.podStop, "was preempted")
		}
	}
	s.assign(p, s.nodes[options[0].Node])
	return true
}
