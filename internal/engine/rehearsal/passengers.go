package rehearsal

import (
	"cmp"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// At most steps, most pods use just what the history says, within their limits. Such a pod rides: its node adds up
// its samples, and its own ramps and appetite are left as they were. Whatever reads or changes those wakes it first.

// ticket lets one container ride. A sim has a place for one beside each of the feed's samples, and so reads both in order.
type ticket struct {
	// node is Nowhere if the place is free.
	node placement.NodeID
	// limits are no more than the container's.
	limits [cluster.Resources]float32
}

func ticketFor(n *node, c *container) ticket {
	return ticket{n.id, [...]float32{float32(c.limits[cpu] / (1 + roundoff)), float32(c.limits[memory] / (1 + roundoff))}}
}

func (t *ticket) covers(s *sample) bool {
	return !s.killed && !s.throttled && s.use[cpu] <= t.limits[cpu] && s.use[memory] <= t.limits[memory] // and neither is a gap
}

// cargo sums what a node's passengers use. Their CPU has so few digits that it is exact, in any order.
type cargo struct{ cpu, before, after float64 }

func (c *cargo) add(s *sample, sign float64) {
	c.cpu, c.before, c.after = c.cpu+sign*float64(s.use[cpu]), c.before+sign*float64(s.before), c.after+sign*float64(s.use[memory])
}

// board lets ride those of a node's pods that have caught up with the history, at the end of a step.
func (s *sim) board(n *node) {
	boarded := false
	for _, p := range n.awake {
		switch w := p.workload; {
		case w.leak != nil || w.reserved || !p.calm():
		case w.scaler != nil && p.ready:
			s.mount(p)
		case w.scaler == nil && w.factor == 1 && s.caughtUp(p):
			p.rides = true
			for i := range p.containers {
				c := &p.containers[i]
				s.tickets[c.place], s.passengers[c.place] = ticketFor(n, c), p
			}
		}
		boarded = boarded || p.rides
	}
	if boarded {
		n.awake = slices.DeleteFunc(n.awake, func(p *pod) bool { return p.rides })
	}
}

// calm reports whether the pod as a whole has no account to keep, and no limit to pass.
func (p *pod) calm() bool {
	return p.phase == started && p.running && p.hungry == 0 && !p.throttled && p.got >= p.want && p.disk == (ramp{}) && math.IsInf(min(p.limits[cpu], p.limits[memory]), 1)
}

// memorySlack is how many bytes a ramp may have drifted by.
const memorySlack = 1

func (s *sim) caughtUp(p *pod) bool {
	for i := range p.containers {
		c := &p.containers[i]
		if t := ticketFor(p.node, c); !c.up || s.tickets[c.place].node != placement.Nowhere || !t.covers(c.sample()) || c.due > s.now ||
			c.goal != float64(c.sample().use[memory]) || math.Abs(c.memory.level-c.goal) > memorySlack {
			return false
		}
	}
	return true
}

// carry loads each node with its passengers' samples at the start of a step, and wakes those that pass a limit in it.
func (s *sim) carry() {
	clear(s.cargoes)
	var restless []*pod
	samples, cargoes := s.feed.samples[:len(s.tickets)], s.cargoes
	for i := range s.tickets {
		if t := &s.tickets[i]; t.node != placement.Nowhere {
			if cargoes[t.node].add(&samples[i], +1); !t.covers(&samples[i]) {
				restless = append(restless, s.passengers[i])
			}
		}
	}
	for _, p := range restless {
		s.wake(p)
	}
}

// between returns the present part of a ramp that lasts for this step.
func (s *sim) between(before, after float64) ramp {
	r := ramp{before, (after - before) / s.stride.Seconds()}
	r.level = r.in(s.now - (s.stepEnd - s.stride))
	return r
}

// wake brings a pod up to the present, so that it can be read or changed.
func (s *sim) wake(p *pod) {
	if n := p.node; p.rides {
		s.rise(n)
		s.alight(p)
		at, _ := slices.BinarySearchFunc(n.awake, p.turn, func(p *pod, turn int) int { return cmp.Compare(p.turn, turn) })
		n.awake = slices.Insert(n.awake, at, p)
	}
}

// wakeAll does that for every pod of a node that is awake.
func (s *sim) wakeAll(n *node) {
	for _, p := range n.pods {
		if p.rides {
			s.alight(p)
		}
	}
	n.awake = append(n.awake[:0], n.pods...)
}

func (s *sim) alight(p *pod) {
	if p.workload.scaler != nil {
		s.dismount(p)
	} else {
		s.returnTickets(p)
	}
	p.rides, p.appetite, p.memory = false, appetite{}, ramp{}
	for i := range p.containers {
		p.memory.add(p.containers[i].memory)
		p.demand += p.containers[i].cpu
	}
	p.want, p.got = p.demand, p.demand
}

func (s *sim) returnTickets(p *pod) {
	for i := range p.containers {
		c := &p.containers[i]
		s.tickets[c.place].node, s.passengers[c.place] = placement.Nowhere, nil
		s.cargoes[p.node.id].add(c.sample(), -1)
		c.cpu, c.goal = float64(c.sample().use[cpu]), float64(c.sample().use[memory])
		c.memory = s.between(float64(c.sample().before), c.goal)
	}
}

// isSteady reports whether no step of the history can make the workload's controller do anything, or change its pods' share of the load.
func (s *sim) isSteady(w *workload) bool {
	if s.plain || w.autoscaled || w.history != nil || w.rollout != nil || w.demand == s.queue || w.queued > 0 || w.short {
		return false
	}
	if !w.serves {
		return true
	}
	return w.ready == len(w.pods) && len(w.pods) == len(w.seats) &&
		!slices.ContainsFunc(w.seats, func(seat *seat) bool { return !seat.pod.Ready || w.seated[seat] != 1 })
}
