package simulator

import (
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// drainTimeout is how long a drain waits for disruption budgets.
const drainTimeout = time.Hour

// drainer empties nodes through the Eviction API, as kubectl drain does.
type drainer struct {
	sim *simulation
	// drains lists those that are under way.
	drains []*drain
	// retry is set by any change that may let a drain go on.
	retry bool
}

// drain is a cordoned node whose pods are being evicted.
type drain struct {
	node *node
	// why completes "the node is drained", as in "for the upgrade".
	why string
	// done is called once: with "" when the node is empty or gone, or at the timeout with what blocks the drain.
	done func(blocker string)
}

// start cordons a node and begins to drain it. The arguments are the fields of a drain.
func (d *drainer) start(n *node, why string, done func(blocker string)) {
	s := d.sim
	n.setCordon(true)
	s.log.nodeEvent(v1alpha1.EventTainted, n, "cordoned %s", why)
	current := &drain{node: n, why: why, done: done}
	d.drains = append(d.drains, current)
	d.retry = true
	s.after(drainTimeout, func() {
		if slices.Contains(d.drains, current) {
			d.end(current, d.blockerOn(n))
		}
	})
}

// blockerOn says why a node still has pods to evict.
func (d *drainer) blockerOn(n *node) string {
	for _, p := range slices.Backward(n.evictablePods()) {
		if why := d.sim.budgets.whyNotEvictable(p); why != "" && p.phase != terminating {
			return why
		}
	}
	return "its pods cannot end while it is down"
}

func (d *drainer) end(ended *drain, blocker string) {
	d.drains = slices.DeleteFunc(d.drains, func(other *drain) bool { return other == ended })
	ended.done(blocker)
}

func (d *drainer) isDraining(n *node) bool {
	return slices.ContainsFunc(d.drains, func(other *drain) bool { return other.node == n })
}

// run ends the drains that are complete, and evicts all the pods that the budgets allow, largest first.
func (d *drainer) run() {
	if !d.retry {
		return
	}
	d.retry = false
	s := d.sim
	var pods []*pod
	// A node that is drained twice at once keeps the reason of the first drain.
	reasons := map[*node]string{}
	for _, current := range slices.Clone(d.drains) {
		n := current.node
		if left := n.evictablePods(); len(left) == 0 || n.state == absent {
			d.end(current, "")
		} else if reasons[n] == "" {
			reasons[n] = current.why
			pods = append(pods, left...)
		}
	}
	s.sortLargestFirst(pods)
	for _, p := range pods {
		if p.phase < terminating && s.budgets.whyNotEvictable(p) == "" {
			s.log.podEvent(v1alpha1.EventDrained, p, "its node is drained %s", reasons[p.node])
			s.deletePod(p, s.scenario.PodStop, "was drained from "+p.node.spec.Name)
		}
	}
}

// recordBlocked records that a drain has timed out, which counts as harm in the verdict.
func (d *drainer) recordBlocked(n *node, blocker string) {
	d.sim.log.nodeEvent(v1alpha1.EventDrainBlocked, n, "after %s, %s", v1alpha1.Duration(drainTimeout), blocker)
}
