package rehearsal

import (
	"math"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	// fed is the share of its demand under which a pod is short of CPU.
	fed = 0.9
	// relief is how many seconds of plenty make up for one of hunger, so that a shortage that comes and goes adds up too.
	relief = 4
)

// appetite is a pod's CPU, in millicores: its demand, what its limits let it want, and what it gets.
type appetite struct {
	demand, want, got float64
	throttled         bool
	// hungry is how long it has been short, less its relief since.
	hungry  time.Duration
	episode *episode
}

// aimCPU gives each container its seat's use, scaled by the share of the workload's load that falls to a replica.
func (s *sim) aimCPU(p *pod) {
	factor := 1.0
	if p.ready {
		factor = p.workload.factor
	}
	p.demand, p.want, p.throttled = 0, 0, false
	for i := range p.containers {
		c := &p.containers[i]
		if c.cpu = 0; !c.up {
			continue
		}
		demand := float64(c.sample().use[cpu]) * factor
		if usage.IsGap(c.sample().use[cpu]) {
			demand = float64(c.Requests[cpu])
		}
		c.cpu = min(demand, c.limits[cpu])
		p.demand, p.want = p.demand+demand, p.want+c.cpu
		p.throttled = p.throttled || (c.sample().throttled && c.Limits[cpu] > 0 && c.Limits[cpu] <= c.today[cpu])
	}
	p.want = min(p.want, p.limits[cpu])
	p.got, p.throttled = p.want, p.throttled || p.want < p.demand
}

// coarseWant takes each container no finer than a sample, so that a node's sum is the same in any order, and whoever rides.
func (p *pod) coarseWant() (want float64) {
	for i := range p.containers {
		want += float64(float32(p.containers[i].cpu))
	}
	return min(want, float64(float32(p.limits[cpu])))
}

// shareCPU divides allocatable, as if the system used all that is reserved for it.
func (s *sim) shareCPU(n *node, want float64) {
	s.notePeak(n, cpu, want)
	capacity := float64(n.allocatable[cpu])
	if want <= capacity || !n.spec.Sized() {
		return
	}
	s.wakeAll(n)
	claims := make([]kubelet.Claim, len(n.pods))
	for i, p := range n.pods {
		claims[i] = kubelet.Claim{QoS: p.shape.QoS, Request: p.shape.Requests[cpu], Want: p.want}
	}
	kubelet.ShareCPU(capacity, claims)
	for i, p := range n.pods {
		p.got = claims[i].Got
	}
}

func (s *sim) accountHunger(p *pod, elapsed time.Duration) {
	if p.workload.colocated {
		return
	}
	if p.throttled {
		s.totals.ThrottledSeconds += elapsed.Seconds()
	}
	starved := p.got < fed*p.want
	if starved {
		s.totals.StarvedSeconds += elapsed.Seconds()
	}
	if p.got >= fed*p.demand || p.workload.RunsToCompletion { // a Job only takes longer
		if p.hungry = max(0, p.hungry-elapsed/relief); p.hungry == 0 {
			p.episode = nil
		}
		return
	}
	if p.hungry = min(p.hungry+elapsed, s.patience); p.hungry < s.patience || (p.episode != nil && p.episode.step == s.stepEnd) {
		return
	}
	if p.episode == nil {
		p.episode = &episode{}
	}
	why := "its limit allows no more"
	if starved {
		why = "the node's CPU is used up, and is shared by requests"
	}
	p.episode.step = s.stepEnd
	e := s.harm(v1alpha1.EventStarved, p, "short of CPU for %s: it gets %s of the %s that it needs, as %s",
		s.Assume.Patience, cpu.Format(math.Round(p.got)), cpu.Format(math.Round(p.demand)), why)
	e.episode, e.served, e.crowded = p.episode, p.got/p.demand, starved
}
