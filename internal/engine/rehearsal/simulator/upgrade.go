package simulator

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// upgrade simulates a rolling upgrade. It drains and restarts the worker nodes, a few at a time. It skips a node whose
// drain is blocked.
type upgrade struct {
	sim *simulation
	// surge boots a new node before each old one is drained, and removes the old one instead of restarting it.
	surge bool
	// queue has the nodes that have yet to be upgraded.
	queue []*node
	// workers counts the nodes that are being upgraded at the moment. Each worker takes one node after another from the queue.
	workers int
	// done is called when the upgrade has finished.
	done func()
}

func startUpgrade(s *simulation, spec *v1alpha1.Upgrade, done func()) {
	u := &upgrade{sim: s, surge: spec.Surge, queue: s.nodesWhere(func(n *node) bool { return n.spec.Worker() }), done: done}
	u.workers = min(spec.AtOnce, max(1, len(u.queue)))
	for range u.workers {
		u.next()
	}
}

// next gives a free worker the next node that is up, or ends the worker if there is none.
func (u *upgrade) next() {
	u.queue = slices.DeleteFunc(u.queue, func(n *node) bool { return n.state != up })
	if len(u.queue) == 0 {
		u.workers--
		if u.workers == 0 {
			u.done()
		}
		return
	}
	n := u.queue[0]
	u.queue = u.queue[1:]
	if !u.surge {
		u.drain(n)
		return
	}
	replacement := u.sim.addNodeLike(n.spec, n.daemons)
	replacement.autoscaled = n.autoscaled
	replacement.provision("to take the place of "+n.spec.Name, func() { u.drain(n) })
}

func (u *upgrade) drain(n *node) {
	u.sim.drainer.start(n, "for the upgrade", func(blocker string) {
		switch {
		case blocker != "":
			u.sim.drainer.recordBlocked(n, blocker)
			n.setCordon(false)
		case n.state != up:
			n.setCordon(false)
		case u.surge:
			n.remove(0, "a new node has taken its place")
		default:
			u.restart(n)
			return
		}
		u.next()
	})
}

// restart reboots a drained node. The worker goes on afterwards, even if the node has been lost meanwhile.
func (u *upgrade) restart(n *node) {
	s := u.sim
	n.powerOff()
	s.log.nodeEvent(v1alpha1.EventNodeDown, n, "it restarts for the upgrade")
	s.afterUnlessChanged(n, s.scenario.NodeBoot, func() {
		n.powerOn()
		s.log.nodeEvent(v1alpha1.EventNodeUp, n, "it is upgraded")
	})
	s.after(s.scenario.NodeBoot, func() {
		n.setCordon(false)
		u.next()
	})
}
