package rehearsal

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// At most steps, most pods use just what the history says, within their limits. Such a pod rides: its node adds up
// its samples, and its own ramps and appetite are left as they were. Whatever reads or changes those wakes it first.

// passenger is a container of a pod that rides.
type passenger struct {
	sample *sample
	// limits are no more than the container's.
	limits [cluster.Resources]float32
	pod    *pod
}

func (p *passenger) quiet() bool {
	s := p.sample
	return !s.killed && !s.throttled && s.use[cpu] <= p.limits[cpu] && s.use[memory] <= p.limits[memory] // and neither is a gap
}

func passengerOf(p *pod, c *container) passenger {
	limits := [...]float32{float32(c.limits[cpu] / (1 + roundoff)), float32(c.limits[memory] / (1 + roundoff))}
	return passenger{c.sample, limits, p}
}

// board lets ride those of a node's pods that have caught up with the history, at the end of a step.
func (s *sim) board(n *node) {
	if s.plain || s.queue != nil || s.Assume.Online != nil { // agents read every pod
		return
	}
	boarded := false
	for _, p := range n.awake {
		if w := p.workload; w.scaler == nil && w.leak == nil && w.factor == 1 && s.caughtUp(p) {
			p.rides, boarded = true, true
			for i := range p.containers {
				n.passengers = append(n.passengers, passengerOf(p, &p.containers[i]))
			}
		}
	}
	if boarded {
		n.awake = slices.DeleteFunc(n.awake, func(p *pod) bool { return p.rides })
	}
}

func (s *sim) caughtUp(p *pod) bool {
	if !p.running || p.hungry > 0 || p.got < p.want || p.disk != (ramp{}) || !math.IsInf(min(p.limits[cpu], p.limits[memory]), 1) {
		return false
	}
	for i := range p.containers {
		c := &p.containers[i]
		const slack = 1 // byte
		if passenger := passengerOf(p, c); !c.up || !passenger.quiet() || c.due > s.now ||
			c.goal != float64(c.sample.use[memory]) || math.Abs(c.memory.level-c.goal) > slack {
			return false
		}
	}
	return true
}

// carried returns the CPU and the memory of a node's passengers, once it has woken those that are no longer quiet.
func (s *sim) carried(n *node) (want float64, held ramp) {
	var before, after float64
	for i := range n.passengers {
		p := &n.passengers[i]
		if !p.quiet() {
			s.wake(p.pod)
			return s.carried(n)
		}
		want, before, after = want+float64(p.sample.use[cpu]), before+float64(p.sample.before), after+float64(p.sample.use[memory])
	}
	return want, s.between(before, after)
}

// between returns the present part of a ramp that lasts for this step.
func (s *sim) between(before, after float64) ramp {
	r := ramp{before, (after - before) / s.stride.Seconds()}
	r.level = r.in(s.now - (s.stepEnd - s.stride))
	return r
}

// wake brings a pod up to the present, so that it can be read or changed. Its node must be there already.
func (s *sim) wake(p *pod) {
	if n := p.node; p.rides {
		s.alight(p)
		n.passengers = slices.DeleteFunc(n.passengers, func(other passenger) bool { return other.pod == p })
		n.awake = slices.DeleteFunc(append(n.awake[:0], n.pods...), func(p *pod) bool { return p.rides })
	}
}

// wakeAll does that for every pod of a node.
func (s *sim) wakeAll(n *node) {
	for _, passenger := range n.passengers {
		if passenger.pod.rides {
			s.alight(passenger.pod)
		}
	}
	n.passengers, n.awake = n.passengers[:0], append(n.awake[:0], n.pods...)
}

func (s *sim) alight(p *pod) {
	p.rides, p.appetite, p.memory = false, appetite{}, ramp{}
	for i := range p.containers {
		c := &p.containers[i]
		c.cpu, c.goal = float64(c.sample.use[cpu]), float64(c.sample.use[memory])
		c.memory = s.between(float64(c.sample.before), c.goal)
		p.memory.add(c.memory)
		p.demand += c.cpu
	}
	p.want, p.got = p.demand, p.demand
}

// steady reports whether no step of the history can make the workload's controller do anything, or change its pods' share of the load.
func (s *sim) steady(w *workload) bool {
	if s.plain || w.MaxReplicas > 0 || w.runs || w.rollout != nil || w.demand == s.queue || w.queued > 0 || w.short {
		return false
	}
	if !w.serves() {
		return true
	}
	return w.ready == len(w.pods) && len(w.pods) == len(w.seats) &&
		!slices.ContainsFunc(w.seats, func(seat *seat) bool { return !seat.pod.Ready || w.seated[seat] != 1 })
}
