package rehearsal

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// The defaults of the controller manager and the API server.
const (
	// taintEvery is how often a zone has one more of its lost nodes tainted NoExecute.
	taintEvery = 10 * time.Second
	// In a zone with most of its nodes lost but not all, that slows down, and in a small one it stops.
	slowTaintEvery, disruptedShare, smallZone = 100 * time.Second, 0.55, 50

	defaultToleration = 300 * time.Second
	// orphanWait is how long the pods of a deleted node stay.
	orphanWait = time.Minute
)

// outages is what the node lifecycle controller knows.
type outages struct {
	// queues holds the nodes that wait for their taint, by zone.
	queues map[string][]*node
	// zones counts the outages of whole zones, in which no node can boot.
	zones map[string]int
}

func unreachable(effect corev1.TaintEffect) corev1.Taint {
	return corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: effect}
}

// lose stops a node with no warning. Until the control plane notices, pods are still sent there.
func (s *sim) lose(n *node, e *v1alpha1.ScenarioEvent, cause string) {
	silence := 50 * time.Second
	if minor := s.cluster.Minor; minor > 0 && minor < 32 {
		silence = 40 * time.Second
	}
	s.powerOff(n)
	s.noteNode(v1alpha1.EventNodeDown, n, "%s", cause)
	s.later(n, silence, func() {
		s.setTaint(n, unreachable(corev1.TaintEffectNoSchedule), true)
		s.noteNode(v1alpha1.EventTainted, n, "it has not reported for %s", v1alpha1.Duration(silence))
		s.queueTaint(n)
	})
	if e.DeleteAfter > 0 {
		s.later(n, time.Duration(e.DeleteAfter), func() { s.discard(n, orphanWait, "its machine is gone") })
		return
	}
	s.later(n, time.Duration(e.For), func() {
		s.setTaint(n, unreachable(corev1.TaintEffectNoSchedule), false)
		s.setTaint(n, unreachable(corev1.TaintEffectNoExecute), false)
		s.powerOn(n)
		s.noteNode(v1alpha1.EventNodeUp, n, "it is back after %s", e.For)
	})
}

func (s *sim) queueTaint(n *node) {
	if s.outages.queues == nil {
		s.outages.queues = map[string][]*node{}
	}
	zone := n.spec.Zone
	_, working := s.outages.queues[zone]
	if s.outages.queues[zone] = append(s.outages.queues[zone], n); !working {
		s.after(0, func() { s.taintNext(zone) })
	}
}

func (s *sim) taintNext(zone string) {
	queue := slices.DeleteFunc(s.outages.queues[zone], func(n *node) bool { return n.state != down })
	if len(queue) == 0 {
		delete(s.outages.queues, zone)
		return
	}
	wait := s.taintInterval(zone)
	if wait == never {
		wait = taintEvery
	} else {
		s.setTaint(queue[0], unreachable(corev1.TaintEffectNoExecute), true)
		queue = queue[1:]
	}
	s.outages.queues[zone] = queue
	s.after(wait, func() { s.taintNext(zone) })
}

// taintInterval is never where the controller takes the fault to be its own network's, and deletes nothing.
func (s *sim) taintInterval(zone string) time.Duration {
	nodes, lost, anyUp := 0, 0, false
	for _, n := range s.nodes {
		if anyUp = anyUp || n.state == up; n.present() && n.spec.Zone == zone {
			if nodes++; n.state == down {
				lost++
			}
		}
	}
	switch {
	case !anyUp:
		return never
	case lost == nodes || lost <= 2 || float64(lost) < disruptedShare*float64(nodes):
		return taintEvery
	case nodes > smallZone:
		return slowTaintEvery
	default:
		return never
	}
}

// toleration returns how long a pod may stay under a node's NoExecute taints. Those that it was read with do not count.
func toleration(pod *cluster.Pod, n *node) time.Duration {
	stay := never
	for _, taint := range n.view.Taints {
		if taint.Effect != corev1.TaintEffectNoExecute || pod.Workload.Static || slices.Contains(n.spec.Taints, taint) {
			continue
		}
		switch t := pod.Constraints.Tolerating(taint); {
		case t != nil && t.TolerationSeconds != nil:
			stay = min(stay, time.Duration(min(max(0, *t.TolerationSeconds), int64(never/time.Second)))*time.Second)
		case t != nil:
		case taint.Key != corev1.TaintNodeUnreachable:
			stay = 0
		case !pod.PerNode: // a manifest lacks the tolerations that admission adds
			stay = min(stay, defaultToleration)
		}
	}
	return stay
}

// timeToleration is the taint manager. It deletes, so no disruption budget is asked.
func (s *sim) timeToleration(p *pod) {
	stay := toleration(p.Pod, p.node)
	if stay == never {
		p.expires = 0
		return
	}
	expires := s.now + stay + 1 // so that it is never zero
	if p.expires != 0 && p.expires <= expires {
		return
	}
	cause := "it does not tolerate its node's NoExecute taint"
	if p.expires = expires; stay > 0 {
		cause = "it tolerates its node's NoExecute taint for only " + v1alpha1.Duration(stay).String()
	}
	s.after(stay, func() {
		if p.expires == expires && p.phase < leaving {
			s.note(v1alpha1.EventDeleted, p, "%s", cause)
			s.stop(p, s.podStop, "was deleted from "+p.node.spec.Name)
		}
	})
}
