package rehearsal

import (
	"fmt"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// drainTimeout is how long a drain waits for disruption budgets.
const drainTimeout = time.Hour

// budget is a PodDisruptionBudget with its present counts.
type budget struct {
	*cluster.Budget
	healthy   int
	workloads []*workload
}

func (s *sim) join(w *workload, budgets []*cluster.Budget) {
	for _, spec := range budgets {
		if s.budgets[spec] == nil {
			s.budgets[spec] = &budget{Budget: spec}
		}
		if b := s.budgets[spec]; !slices.Contains(b.workloads, w) {
			b.workloads = append(b.workloads, w)
		}
	}
}

func (b *budget) health() cluster.Health {
	expected := 0
	for _, w := range b.workloads {
		expected += w.wanted
	}
	return b.Health(b.healthy, expected)
}

// withinBudgets reports whether a pod has budgets, and they have the pods that they ask for.
func (s *sim) withinBudgets(p *pod) bool {
	return len(p.Budgets) > 0 && p.workload.ready > 0 && !slices.ContainsFunc(p.Budgets, func(b *cluster.Budget) bool {
		h := s.budgets[b].health()
		return h.Healthy < h.Desired
	})
}

// refusesEviction returns why the Eviction API would not take a pod, or "".
func (s *sim) refusesEviction(p *pod) string {
	switch {
	case len(p.Budgets) == 0 || !p.ran:
		return ""
	case len(p.Budgets) > 1:
		return fmt.Sprintf("%s has two disruption budgets, so the API refuses to evict it", p)
	}
	b := s.budgets[p.Budgets[0]]
	if h := b.health(); !b.Lets(h, p.ready) {
		return fmt.Sprintf("disruption budget %q keeps %s (healthy pods: %d, required: %d)", b.Name, p, h.Healthy, h.Desired)
	}
	return ""
}

// drain is a cordoned node whose pods are being evicted.
type drain struct {
	node *node
	why  string
	// done gets what blocks the drain, or "" once the node is empty or gone.
	done func(blocker string)
	over bool
}

func (s *sim) drain(n *node, why string, done func(blocker string)) {
	d := &drain{node: n, why: why, done: done}
	s.setCordon(n, true)
	s.noteNode(v1alpha1.EventTainted, n, "cordoned %s", why)
	s.drains, s.retryDrain = append(s.drains, d), true
	s.after(drainTimeout, func() {
		if d.over {
			return
		}
		blocker := "its pods cannot end while it is down"
		for _, p := range n.travellers() {
			if refusal := s.refusesEviction(p); refusal != "" && p.phase != leaving {
				blocker = refusal
			}
		}
		s.endDrain(d, blocker)
	})
}

func (s *sim) endDrain(d *drain, blocker string) {
	d.over, s.drains = true, slices.DeleteFunc(s.drains, func(other *drain) bool { return other == d })
	d.done(blocker)
}

// travellers returns the pods that a drain has to move.
func (n *node) travellers() []*pod {
	return slices.DeleteFunc(slices.Clone(n.pods), func(p *pod) bool { return p.PerNode })
}

// runDrains evicts all that the budgets allow, largest first.
func (s *sim) runDrains() {
	if !s.retryDrain {
		return
	}
	s.retryDrain = false
	var pods []*pod
	reasons := map[*node]string{}
	for _, d := range slices.Clone(s.drains) {
		if left := d.node.travellers(); len(left) == 0 || d.node.state == absent {
			s.endDrain(d, "")
		} else if reasons[d.node] == "" {
			pods, reasons[d.node] = append(pods, left...), d.why
		}
	}
	s.largestFirst(pods)
	for _, p := range pods {
		if p.phase < leaving && s.refusesEviction(p) == "" {
			s.note(v1alpha1.EventDrained, p, "its node is drained %s", reasons[p.node])
			s.stop(p, s.podStop, "was drained from "+p.node.spec.Name)
		}
	}
}

func (s *sim) blocked(n *node, blocker string) {
	s.record(nil, v1alpha1.Event{
		Kind: v1alpha1.EventDrainBlocked, Object: n.spec.Ref(), Node: n.spec.Name,
		Cause: fmt.Sprintf("after %s, %s", v1alpha1.Duration(drainTimeout), blocker),
	})
}

// upgrade takes nodes through a drain and a restart, a few at a time. It skips one whose drain is blocked.
type upgrade struct {
	*sim
	surge bool
	queue []*node
	// lanes counts the nodes that are being worked on.
	lanes int
}

func (s *sim) beginUpgrade(spec *v1alpha1.Upgrade) {
	u := &upgrade{sim: s, surge: spec.Surge, queue: slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return !n.spec.Worker() })}
	u.lanes = min(spec.AtOnce, max(1, len(u.queue)))
	s.tasks++
	for range u.lanes {
		u.next()
	}
}

func (u *upgrade) next() {
	u.queue = slices.DeleteFunc(u.queue, func(n *node) bool { return n.state != up })
	if len(u.queue) == 0 {
		if u.lanes--; u.lanes == 0 {
			u.tasks--
			u.noteScenario("the upgrade has finished")
		}
		return
	}
	n := u.queue[0]
	if u.queue = u.queue[1:]; u.surge {
		u.order(u.addNode(n.spec, n.daemons), "to take the place of "+n.spec.Name, func() { u.replace(n) })
	} else {
		u.replace(n)
	}
}

func (u *upgrade) replace(n *node) {
	u.drain(n, "for the upgrade", func(blocker string) {
		switch {
		case blocker != "":
			u.blocked(n, blocker)
			u.setCordon(n, false)
		case n.state != up:
			u.setCordon(n, false)
		case u.surge:
			u.discard(n, 0, "a new node has taken its place")
		default:
			u.restart(n)
			return
		}
		u.next()
	})
}

func (u *upgrade) restart(n *node) {
	u.powerOff(n)
	u.noteNode(v1alpha1.EventNodeDown, n, "it restarts for the upgrade")
	u.later(n, u.nodeBoot, func() {
		u.powerOn(n)
		u.noteNode(v1alpha1.EventNodeUp, n, "it is upgraded")
	})
	u.after(u.nodeBoot, func() {
		u.setCordon(n, false)
		u.next()
	})
}
