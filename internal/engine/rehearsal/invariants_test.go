package rehearsal

import (
	"errors"
	"slices"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// invariants returns what checks a sim each time that it has settled. It recounts everything the slow way.
func invariants(t *testing.T) func(*sim) {
	t.Helper()
	return func(s *sim) {
		var p problems
		checkCounts(&p, s)
		for _, n := range s.nodes {
			checkNode(&p, s, n)
		}
		if len(p) > 0 && !t.Failed() {
			t.Errorf("at %s: %v", s.now, errors.Join(p...))
		}
	}
}

func checkCounts(p *problems, s *sim) {
	healthy := map[*cluster.Budget]int{}
	for _, w := range s.workloads {
		active, ready := 0, 0
		for _, pod := range w.pods {
			if pod.phase < leaving {
				active++
			}
			if pod.ready {
				ready++
				for _, b := range pod.Budgets {
					healthy[b]++
				}
			}
			on := placement.Nowhere
			if pod.node != nil {
				on = pod.node.id
			}
			p.unless(s.pods[pod.id] == pod && s.model.NodeOf(pod.id) == on, "the scheduler has %s elsewhere", pod)
			p.unless(slices.Contains(s.pending, pod) == (pod.phase == pending), "%s is in the wrong queue", pod)
			p.unless(!pod.ready || (pod.phase == started && pod.running && pod.node.state == up), "%s is ready and does not run", pod)
		}
		p.unless(active == w.active && ready == w.ready, "%s has %d active and %d ready pods, and counts %d and %d", w.Ref, active, ready, w.active, w.ready)
		if !w.perNode && !w.bare && w.rollout == nil && w.demand != s.queue {
			p.unless(w.occupied() >= w.wanted && (w.active <= w.wanted || (w.runs && w.active-w.queued <= w.wanted)), "%s has %d pods and wants %d", w.Ref, w.active, w.wanted)
		}
	}
	for spec, b := range s.budgets {
		p.unless(b.healthy == healthy[spec], "budget %s has %d healthy pods, and counts %d", b.Name, healthy[spec], b.healthy)
	}
}

func checkNode(p *problems, s *sim, n *node) {
	var requests cluster.Amounts
	var got, used float64
	// A mark is noticed within a millisecond of being passed.
	late := func(r ramp, mark float64) bool {
		return r.in(s.now-n.clock) > mark+max(0, r.rate)*(2*time.Millisecond).Seconds()+1 && n.alarm != s.now
	}
	for _, pod := range n.pods {
		if pod.phase == started {
			requests = requests.Plus(pod.shape.Requests)
		}
		got, used = got+pod.got, used+held(pod)
		p.unless(pod.got <= pod.want && pod.want <= pod.demand, "%s gets more CPU than it asks for", pod)
		p.unless(!pod.running || n.state == up, "%s runs on a node that is not up", pod)
		for _, c := range pod.containers {
			p.unless(!late(c.memory, c.limits[memory]), "%s is over its memory limit", pod)
		}
	}
	if n.state != up {
		return
	}
	p.unless(requests.Within(n.view.Advertised()), "%s runs more requests than it has", n.spec.Name)
	p.unless(got <= float64(n.spec.Allocatable[cpu])+1e-6, "%s gives out more CPU than it has", n.spec.Name)
	p.unless(max(used-n.use[kubelet.Memory].level, n.use[kubelet.Memory].level-used) < 1024, "%s has lost count of its memory", n.spec.Name)
	p.unless(!late(n.use[kubelet.Memory], n.Ceiling), "%s holds more memory than it has", n.spec.Name)
	p.unless(n.manager.victim == nil || kubelet.Evictable(n.manager.victim.Pod), "%s evicts a critical pod", n.spec.Name)
}

// checkOutcome requires a timeline in order, with causes, that agrees with the totals and the verdict.
func checkOutcome(t *testing.T, o *v1alpha1.Outcome) {
	t.Helper()
	var counted v1alpha1.Casualties
	var first *v1alpha1.Event
	for i, e := range o.Timeline {
		if count(&counted, &entry{Event: e}); e.Cause == "" || (i > 0 && e.After < o.Timeline[i-1].After) || (e.New && !e.Kind.Incident()) {
			t.Errorf("event %d has no cause, is out of order, or is new and no incident: %+v", i, e)
		}
		if e.New && first == nil {
			first = &o.Timeline[i]
		}
	}
	if o.Omitted == 0 && counted != o.Totals.Casualties {
		t.Errorf("the timeline has %+v, and the totals %+v", counted, o.Totals.Casualties)
	}
	if unsafe := o.Verdict == v1alpha1.VerdictUnsafe; unsafe != (first != nil) || (unsafe && *o.FirstVictim != *first) {
		t.Errorf("the verdict is %+v, and the first new incident %+v", o.Judgement, first)
	}
}
