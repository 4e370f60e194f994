package rehearsal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// schedule sets the scenario's events to happen in a sim.
func (s *sim) schedule() {
	if spec := s.Assume.Online; spec != nil {
		s.steward = &steward{pool: v1alpha1.OnlinePool{ObjectMeta: metav1.ObjectMeta{Name: "online"}, Spec: *spec}}
		s.at(0, s.tickOnline)
	}
	for i := range s.Events {
		e := &s.Events[i]
		s.at(time.Duration(*e.At), func() {
			s.noteScenario("%s", Describe(e))
			if undo := s.begin(e); undo != nil && e.For > 0 {
				s.after(time.Duration(e.For), undo)
			}
		})
		if e.Batch != nil {
			s.prepareFlood(e)
		}
	}
}

// begin starts an event, and returns what ends it, if anything has to.
func (s *sim) begin(e *v1alpha1.ScenarioEvent) (undo func()) {
	switch {
	case e.Traffic != nil:
		return s.beginTraffic(e.Traffic)
	case e.Leak != nil:
		return s.beginLeak(e.Leak)
	case e.LoseNode != "":
		for _, n := range s.pick(e.LoseNode) {
			s.lose(n, e, "the scenario loses it")
		}
	case e.LoseZone != "":
		return s.loseZone(e)
	case len(e.Drain) > 0:
		return s.beginDrain(s.pick(e.Drain...))
	case e.Taint != nil:
		return s.beginTaint(e.Taint)
	case e.Upgrade != nil:
		s.beginUpgrade(e.Upgrade)
	case e.Rollout != "":
		for _, w := range s.matching(e.Rollout, rollsOut) {
			s.beginRollout(w)
		}
	case e.Reserve != nil:
		s.book(e.Reserve)
	}
	return nil
}

func (s *sim) matching(glob string, eligible func(*cluster.Workload) bool) []*workload {
	return slices.DeleteFunc(slices.Clone(s.workloads), func(w *workload) bool { return !names(glob, w.Workload) || !eligible(w.Workload) })
}

// pick finds those of the nodes that are up. The fullest stands in for one that is absent,
// since a plan must not come through the loss of a node merely by having retired it.
func (s *sim) pick(names ...string) (picked []*node) {
	var missing []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		switch spec := s.cluster.Node(name); {
		case spec == nil || s.nodes[spec.Index].state == absent:
			missing = append(missing, name)
		case s.nodes[spec.Index].state == up:
			picked = append(picked, s.nodes[spec.Index])
		}
	}
	requested := func(n *node) float64 { return n.view.Advertised().Minus(s.model.Free(n.id)).Share(s.allocatable) }
	for _, name := range missing {
		others := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool {
			return n.state != up || cluster.Pinned(n.spec.Pins, cluster.RuleNotAMachine) || slices.Contains(picked, n)
		})
		if len(others) == 0 {
			break
		}
		n := slices.MaxFunc(others, func(a, b *node) int { return cmp.Compare(requested(a), requested(b)) })
		picked, s.standIns = append(picked, n), append(s.standIns, v1alpha1.StandIn{Named: name, Node: n.spec.Name})
		if name != v1alpha1.FullestNode {
			s.noteScenario("%s is not in this cluster now, so the fullest node, %s, stands in", name, n.spec.Name)
		}
	}
	return picked
}

func (s *sim) beginTraffic(t *v1alpha1.Traffic) (undo func()) {
	multiply := func(factor float64) {
		for _, w := range s.matching(cmp.Or(t.Workload, "*"), takesTraffic) {
			if w.traffic *= factor; w.traffic > 1-roundoff && w.traffic < 1+roundoff {
				w.traffic = 1
			}
			s.touch(w)
		}
	}
	multiply(t.Factor)
	return func() {
		multiply(1 / t.Factor)
		s.noteScenario("traffic is back to what it was")
	}
}

func (s *sim) beginLeak(spec *v1alpha1.Leak) (undo func()) {
	workloads := s.matching(spec.Workload, takesTraffic)
	set := func(w *workload, l *leak) {
		s.rouse(w)
		w.leak = l
	}
	for _, w := range workloads {
		l := &leak{began: s.now, rate: spec.PerHour.AsApproximateFloat64() / time.Hour.Seconds(), disk: spec.Disk, seats: map[*seat]bool{}}
		for _, seat := range w.seats[:min(len(w.seats), cmp.Or(spec.Pods, len(w.seats)))] {
			l.seats[seat] = true
		}
		set(w, l)
	}
	return func() {
		for _, w := range workloads {
			set(w, nil)
		}
		s.noteScenario("the leak is fixed")
	}
}

func (s *sim) loseZone(e *v1alpha1.ScenarioEvent) (undo func()) {
	if s.outages.zones == nil {
		s.outages.zones = map[string]int{}
	}
	s.outages.zones[e.LoseZone]++
	for _, n := range s.nodes {
		if n.spec.Zone == e.LoseZone && n.present() {
			s.lose(n, e, "its zone is lost")
		}
	}
	return func() {
		s.outages.zones[e.LoseZone]--
		s.retry = true
	}
}

func (s *sim) beginDrain(nodes []*node) (undo func()) {
	over := false
	for _, n := range nodes {
		s.drain(n, "by the scenario", func(blocker string) {
			if blocker != "" {
				s.blocked(n, blocker)
			}
			s.setCordon(n, !over)
		})
	}
	return func() {
		over = true
		for _, n := range nodes {
			if !slices.ContainsFunc(s.drains, func(d *drain) bool { return d.node == n }) {
				s.setCordon(n, false)
			}
		}
		s.noteScenario("the nodes that have been drained are uncordoned")
	}
}

func (s *sim) beginTaint(spec *v1alpha1.NodeTaint) (undo func()) {
	nodes, taint := s.pick(spec.Node), corev1.Taint{Key: spec.Key, Value: spec.Value, Effect: spec.Effect}
	set := func(kind v1alpha1.EventKind, cause string) {
		for _, n := range nodes {
			s.setTaint(n, taint, kind == v1alpha1.EventTainted)
			s.noteNode(kind, n, "the scenario %s %s", cause, taint.ToString())
		}
	}
	set(v1alpha1.EventTainted, "sets")
	return func() { set(v1alpha1.EventUntainted, "removes") }
}

// Describe puts an event of a Rehearsal's scenario into words.
func Describe(e *v1alpha1.ScenarioEvent) string {
	var text string
	switch {
	case e.Traffic != nil:
		text = fmt.Sprintf("traffic x %g on %s", e.Traffic.Factor, cmp.Or(e.Traffic.Workload, "every workload"))
	case e.Leak != nil:
		what := map[bool]string{false: "memory", true: "disk"}[e.Leak.Disk]
		text = fmt.Sprintf("%s leaks %s of %s an hour", e.Leak.Workload, memory.Format(e.Leak.PerHour.AsApproximateFloat64()), what)
	case e.LoseNode != "":
		text = "the loss of " + nodeWords(e.LoseNode)
	case e.LoseZone != "":
		text = "the loss of zone " + e.LoseZone
	case len(e.Drain) > 0:
		text = "a drain of " + nodeWords(e.Drain...)
	case e.Taint != nil:
		text = fmt.Sprintf("the taint %s:%s on %s", e.Taint.Key, e.Taint.Effect, nodeWords(e.Taint.Node))
	case e.Upgrade != nil:
		text = fmt.Sprintf("a rolling upgrade, %s at a time", plural(e.Upgrade.AtOnce, "node"))
	case e.Rollout != "":
		text = "a rollout of " + e.Rollout
	case e.Batch != nil:
		text = fmt.Sprintf("a flood of %s of %s each", plural(e.Batch.Pods, "batch job"), e.Batch.Work)
	case e.Reserve != nil:
		text = fmt.Sprintf("a reservation of %s for %s", strings.TrimSuffix(colocation.Describe(cluster.AmountsOf(e.Reserve.Requests)), " and 0"), v1alpha1.Duration(e.Reserve.TTL.Duration))
	}
	if e.For > 0 {
		text += " for " + e.For.String()
	}
	return text
}

func nodeWords(names ...string) string {
	if slices.Equal(names, []string{v1alpha1.FullestNode}) {
		return "the fullest node"
	}
	return strings.Join(names, ", ")
}
