package simulator

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// These are the defaults of the controller manager and the API server.
const (
	// monitorGrace is how long a node may be silent before it is unreachable. It was shorter before Kubernetes 1.32.
	monitorGrace         = 50 * time.Second
	oldMonitorGrace      = 40 * time.Second
	monitorGraceRaisedIn = 32

	// taintInterval is the time between two NoExecute taints on the unreachable nodes of one zone.
	taintInterval = 10 * time.Second
	// A zone is partly disrupted if at least minDisruptedNodes and disruptedShare of its nodes are lost, but not all.
	// Tainting then slows down to slowTaintInterval, or stops if the zone has no more than smallZone nodes.
	minDisruptedNodes = 3
	disruptedShare    = 0.55
	slowTaintInterval = 100 * time.Second
	smallZone         = 50

	// defaultToleration is how long admission lets a pod tolerate an unreachable node.
	defaultToleration = 300 * time.Second
	// orphanedPodDelay is how long the pods of a deleted node stay in the API.
	orphanedPodDelay = time.Minute
)

// nodeLifecycle simulates the node lifecycle controller with its taint manager, and the cloud's view of zones and machines.
type nodeLifecycle struct {
	sim *simulation
	// taintQueues has the unreachable nodes that wait for their NoExecute taint, by zone. A zone has an entry while its timer runs.
	taintQueues map[string][]*node
	// zoneOutages counts the current outages of each whole zone.
	zoneOutages map[string]int
	// provisioned counts the nodes that have been ordered, to name them.
	provisioned int
}

// zoneIsDown reports whether no node can boot in a zone.
func (l *nodeLifecycle) zoneIsDown(zone string) bool { return l.zoneOutages[zone] > 0 }

func unreachableTaint(effect corev1.TaintEffect) corev1.Taint {
	return corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: effect}
}

// loseNode stops a node with no warning. Pods are still scheduled to it until the control plane notices.
// The event says whether the node is deleted or comes back, and when.
func (l *nodeLifecycle) loseNode(n *node, e *v1alpha1.ScenarioEvent, cause string) {
	s := l.sim
	grace := monitorGrace
	if minor := s.scenario.Cluster.Minor; minor > 0 && minor < monitorGraceRaisedIn {
		grace = oldMonitorGrace
	}
	n.powerOff()
	s.log.nodeEvent(v1alpha1.EventNodeDown, n, "%s", cause)
	s.afterUnlessChanged(n, grace, func() {
		n.setTaint(unreachableTaint(corev1.TaintEffectNoSchedule), true)
		s.log.nodeEvent(v1alpha1.EventTainted, n, "it has not reported for %s", v1alpha1.Duration(grace))
		l.queueForTaint(n)
	})
	if e.DeleteAfter > 0 {
		s.afterUnlessChanged(n, time.Duration(e.DeleteAfter), func() { n.remove(orphanedPodDelay, "its machine is gone") })
		return
	}
	s.afterUnlessChanged(n, time.Duration(e.For), func() {
		n.setTaint(unreachableTaint(corev1.TaintEffectNoSchedule), false)
		n.setTaint(unreachableTaint(corev1.TaintEffectNoExecute), false)
		n.powerOn()
		s.log.nodeEvent(v1alpha1.EventNodeUp, n, "it is back after %s", e.For)
	})
}

// loseZone stops every node of the event's zone. It returns the function that lets nodes boot there again.
func (l *nodeLifecycle) loseZone(e *v1alpha1.ScenarioEvent) (end func()) {
	l.zoneOutages[e.LoseZone]++
	for _, n := range l.sim.nodes {
		if n.spec.Zone == e.LoseZone && n.registered() {
			l.loseNode(n, e, "its zone is lost")
		}
	}
	return func() {
		l.zoneOutages[e.LoseZone]--
		l.sim.scheduler.retry = true
	}
}

func (l *nodeLifecycle) queueForTaint(n *node) {
	zone := n.spec.Zone
	_, timerRuns := l.taintQueues[zone]
	l.taintQueues[zone] = append(l.taintQueues[zone], n)
	if !timerRuns {
		l.sim.after(0, func() { l.taintNext(zone) })
	}
}

// taintNext puts the NoExecute taint on the first queued node of a zone, and sets the timer for the next.
func (l *nodeLifecycle) taintNext(zone string) {
	queue := slices.DeleteFunc(l.taintQueues[zone], func(n *node) bool { return n.state != down })
	if len(queue) == 0 {
		delete(l.taintQueues, zone)
		return
	}
	wait := l.taintIntervalIn(zone)
	if wait == never {
		wait = taintInterval // Tainting is suspended, so only look again later.
	} else {
		queue[0].setTaint(unreachableTaint(corev1.TaintEffectNoExecute), true)
		queue = queue[1:]
	}
	l.taintQueues[zone] = queue
	l.sim.after(wait, func() { l.taintNext(zone) })
}

// taintIntervalIn returns the time between two NoExecute taints in a zone. It returns never if so many nodes are lost that
// the controller suspects its own network, and evicts nothing.
func (l *nodeLifecycle) taintIntervalIn(zone string) time.Duration {
	var nodes, lost int
	anyUp := false
	for _, n := range l.sim.nodes {
		anyUp = anyUp || n.state == up
		if n.registered() && n.spec.Zone == zone {
			nodes++
			if n.state == down {
				lost++
			}
		}
	}
	switch {
	case !anyUp:
		return never
	case lost == nodes || lost < minDisruptedNodes || float64(lost) < disruptedShare*float64(nodes):
		return taintInterval
	case nodes > smallZone:
		return slowTaintInterval
	default:
		return never
	}
}

// toleratedFor returns how long a pod may stay under a node's NoExecute taints, or never.
// The taints that the node has in the input do not count.
func toleratedFor(pod *cluster.Pod, n *node) time.Duration {
	stay := never
	for _, taint := range n.view.Taints {
		if taint.Effect != corev1.TaintEffectNoExecute || pod.Workload.Static || slices.Contains(n.spec.Taints, taint) {
			continue
		}
		toleration := pod.Constraints.Tolerating(taint)
		switch {
		case toleration != nil && toleration.TolerationSeconds != nil:
			seconds := min(max(0, *toleration.TolerationSeconds), int64(never/time.Second))
			stay = min(stay, time.Duration(seconds)*time.Second)
		case toleration != nil:
		case taint.Key != corev1.TaintNodeUnreachable:
			stay = 0
		case !pod.PerNode: // A pod from a manifest lacks the toleration that admission adds.
			stay = min(stay, defaultToleration)
		}
	}
	return stay
}

// enforceTaints sets, keeps or cancels the timer that deletes a bound pod
// when its toleration of a NoExecute taint expires. That is no eviction, so disruption budgets do not apply.
func (l *nodeLifecycle) enforceTaints(p *pod) {
	s := l.sim
	stay := toleratedFor(p.Pod, p.node)
	if stay == never {
		p.tolerationExpiry = 0
		return
	}
	expiry := s.now + stay + 1 // The extra nanosecond keeps it from being 0, which means none.
	if p.tolerationExpiry != 0 && p.tolerationExpiry <= expiry {
		return
	}
	p.tolerationExpiry = expiry
	cause := "it does not tolerate its node's NoExecute taint"
	if stay > 0 {
		cause = "it tolerates its node's NoExecute taint for only " + v1alpha1.Duration(stay).String()
	}
	s.after(stay, func() {
		if p.tolerationExpiry == expiry && p.phase < terminating {
			s.log.podEvent(v1alpha1.EventDeleted, p, "%s", cause)
			s.deletePod(p, s.scenario.PodStop, "was deleted from "+p.node.spec.Name)
		}
	})
}
