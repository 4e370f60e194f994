package simulator

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/verdict"
)

// checkedOptions turn the fast path off, and check a simulation's invariants each time that it has settled.
func checkedOptions(t *testing.T) options {
	t.Helper()
	return options{noFastPath: true, afterSettle: func(s *simulation) {
		c := &invariantChecker{sim: s}
		for _, w := range s.workloads {
			c.checkWorkload(w)
		}
		c.checkBudgets()
		for _, n := range s.nodes {
			c.checkNode(n)
		}
		if len(c.violations) > 0 && !t.Failed() {
			t.Errorf("at %s: %v", s.now, errors.Join(c.violations...))
		}
	}}
}

// invariantChecker recounts from the pods everything that a simulation keeps as a running total.
type invariantChecker struct {
	sim        *simulation
	violations []error
}

func (c *invariantChecker) require(holds bool, format string, args ...any) {
	if !holds {
		c.violations = append(c.violations, fmt.Errorf(format, args...))
	}
}

func (c *invariantChecker) checkWorkload(w *workload) {
	s := c.sim
	var active, ready int
	for _, p := range w.pods {
		if p.phase < terminating {
			active++
		}
		if p.ready {
			ready++
		}
		on := placement.Nowhere
		if p.node != nil {
			on = p.node.id
		}
		c.require(s.pods[p.id] == p && s.model.NodeOf(p.id) == on, "the scheduler has %s elsewhere", p)
		c.require(s.model.Pod(p.id).Shape == p.shape, "the scheduler has another size for %s", p)
		c.require(slices.Contains(s.scheduler.queue, p) == (p.phase == pending), "%s is in the wrong queue", p)
		c.require(!p.ready || (p.phase == started && p.running && p.node.state == up), "%s is ready and does not run", p)
	}
	c.require(active == w.active && ready == w.ready,
		"%s has %d active and %d ready pods, and counts %d and %d", w.Ref, active, ready, w.active, w.ready)
	if !w.perNode && !w.bare && w.rollout == nil && w.Workload != s.scenario.Batch {
		noSurplus := w.active <= w.desired || (w.Intermittent && w.active-w.pending <= w.desired)
		c.require(w.replicas() >= w.desired && noSurplus, "%s has %d pods and wants %d", w.Ref, w.active, w.desired)
	}
}

func (c *invariantChecker) checkBudgets() {
	healthy := map[*cluster.Budget]int{}
	for _, w := range c.sim.workloads {
		for _, p := range w.pods {
			for _, b := range p.Budgets {
				if p.ready {
					healthy[b]++
				}
			}
		}
	}
	for spec, b := range c.sim.budgets {
		c.require(b.healthy == healthy[spec], "budget %s has %d healthy pods, and counts %d", b.Name, healthy[spec], b.healthy)
	}
}

func (c *invariantChecker) checkNode(n *node) {
	now, k := c.sim.now, &n.kubelet
	// A kubelet acts on a limit within a millisecond of its being crossed.
	overdue := func(r ramp, limit float64) bool {
		return r.levelAfter(now-k.updatedAt) > limit+max(0, r.rate)*(2*time.Millisecond).Seconds()+1 && k.nextCheck != now
	}
	var requests cluster.Amounts
	var granted, used float64
	for _, p := range n.pods {
		if p.phase == started {
			requests = requests.Plus(p.shape.Requests)
		}
		granted += p.cpu.granted
		used += memoryOf(p)
		c.require(p.cpu.granted <= p.cpu.wanted && p.cpu.wanted <= p.cpu.demand, "%s gets more CPU than it asks for", p)
		c.require(!p.running || n.state == up, "%s runs on a node that is not up", p)
		for _, container := range p.containers {
			c.require(!overdue(container.memory, container.limits[memory]), "%s is over its memory limit", p)
		}
	}
	if n.state != up {
		return
	}
	c.require(requests.Within(n.view.Advertised()), "%s runs more requests than it has", n.spec.Name)
	c.require(granted <= float64(n.spec.Allocatable[cpu])+1e-6, "%s gives out more CPU than it has", n.spec.Name)
	c.require(math.Abs(used-k.use[kubelet.Memory].level) < 1024, "%s has lost count of its memory", n.spec.Name)
	c.require(!overdue(k.use[kubelet.Memory], k.thresholds.Ceiling), "%s holds more memory than it has", n.spec.Name)
	c.require(k.eviction.victim == nil || kubelet.Evictable(k.eviction.victim.Pod), "%s evicts a critical pod", n.spec.Name)
}

// checkOutcome requires a timeline in order, with causes, that agrees with the totals and the verdict.
func checkOutcome(t *testing.T, o *v1alpha1.Outcome) {
	t.Helper()
	var counted v1alpha1.Casualties
	var first *v1alpha1.Event
	for i, e := range o.Timeline {
		verdict.Count(&counted, &e)
		if e.Cause == "" || (i > 0 && e.After < o.Timeline[i-1].After) || (e.New && !e.Kind.Incident()) {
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
