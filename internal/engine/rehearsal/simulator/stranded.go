package simulator

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// strandedDetector finds the pods that stay Pending, or on a node that is down, for as long as the scenario's Patience. It
// records an incident for each, which is an event that counts as harm in the verdict.
type strandedDetector struct{ sim *simulation }

// watch must be called when a pod is queued for the scheduler, and when it stops being ready.
func (d strandedDetector) watch(p *pod) {
	s, w := d.sim, p.workload
	p.unreadySince = s.now
	if w.colocated || w.perNode || w.Placeholder() || p.replaceable() {
		return
	}
	d.checkLater(p, s.now)
}

// replaceable reports whether the pod is far enough gone for its controller to create another.
func (p *pod) replaceable() bool {
	return p.phase == removed || (p.phase == terminating && !p.workload.stateful)
}

func (d strandedDetector) checkLater(p *pod, unreadySince time.Duration) {
	d.sim.after(d.sim.scenario.Patience, func() { d.check(p, unreadySince) })
}

// check records the incident if the pod has been stuck since the given moment. It lets the pod go on waiting if nodes are
// temporarily away, its disruption budgets are still met, and free room alone would not place it.
func (d strandedDetector) check(p *pod, unreadySince time.Duration) {
	s := d.sim
	if p.unreadySince != unreadySince || p.ready || p.replaceable() || (p.node != nil && p.node.state == up) {
		return
	}
	cause, lacksOnlyRoom := d.whyStuck(p)
	if lacksOnlyRoom || !s.budgets.tolerateLossOf(p) || !d.nodesTemporarilyAway() {
		r := s.log.podEvent(v1alpha1.EventStranded, p, "%s", cause)
		r.Excused = p.unreadyInInput && p.Waiting()
		if p.phase == pending {
			r.Deficit = d.deficit(p)
		}
		return
	}
	if s.now == unreadySince+s.scenario.Patience {
		s.log.podEvent(v1alpha1.EventWaiting, p, "%s; its disruption budget allows for that", cause)
	}
	d.checkLater(p, unreadySince)
}

func (d strandedDetector) whyStuck(p *pod) (cause string, lacksOnlyRoom bool) {
	s := d.sim
	waited := s.since(p.unreadySince)
	switch {
	case p.phase == terminating:
		return fmt.Sprintf("its node has been unreachable for %s; a StatefulSet replaces it only once its node is back or deleted", waited), false
	case p.node != nil:
		return fmt.Sprintf("its node has been unreachable for %s, and nothing has deleted the pod", waited), false
	}
	lacksOnlyRoom = p.Obstacle == nil && slices.ContainsFunc(s.nodes, func(n *node) bool {
		return n.state == up && s.model.Check(p.id, n.id) == 1<<placement.Resources
	})
	return fmt.Sprintf("Pending for %s: %s", waited, s.scheduler.whyUnschedulable(p)), lacksOnlyRoom
}

// nodesTemporarilyAway reports whether a node is booting, has gone down, or has been tainted or cordoned during the simulation.
func (d strandedDetector) nodesTemporarilyAway() bool {
	return slices.ContainsFunc(d.sim.nodes, func(n *node) bool {
		return n.state == booting || (n.state == down && n.spec.Ready) || (n.registered() && hardTaints(n.view) > hardTaints(n.spec))
	})
}

func hardTaints(n *cluster.Node) (count int) {
	for _, taint := range n.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			count++
		}
	}
	return count
}

// deficit returns a pod's requests minus a node's free room, summed over the nodes whose status is Open.
func (d strandedDetector) deficit(p *pod) (deficit cluster.Amounts) {
	model := d.sim.model
	for _, n := range d.sim.nodes {
		if model.Status(n.id) == placement.Open {
			deficit = deficit.Plus(p.reserved.Requests).Minus(model.Free(n.id))
		}
	}
	return deficit
}
