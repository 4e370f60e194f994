package simulator

import "plimsoll.dev/plimsoll/internal/engine/placement"

// dirtyNodes queues the nodes whose kubelet must recompute what its pods use.
type dirtyNodes struct {
	sim   *simulation
	queue []placement.NodeID
	// queued is indexed by node ID.
	queued []bool
}

// mark brings a node's use up to the current moment, and queues the node. It must be called before anything on the node changes.
func (d *dirtyNodes) mark(n *node) {
	if n.state == absent {
		return
	}
	d.sim.fastPath.wakeNode(n)
	if !d.queued[n.id] {
		d.add(n.id)
	}
}

// markUsageChanged queues a node whose pods on the fast path have new samples. Those are the pods whose use is only added
// to the node's totals. A node that has no other pods can be idle, which means that its kubelet does not run. Unlike mark,
// this leaves an idle node idle, and sync wakes that node only if its new totals cross a threshold.
func (d *dirtyNodes) markUsageChanged(id placement.NodeID) {
	if d.queued[id] {
		return
	}
	if idle := &d.sim.fastPath.idle[id]; idle.active {
		if !idle.absent {
			d.add(id)
		}
	} else if n := d.sim.nodes[id]; n.state != absent {
		d.add(id)
		n.kubelet.advance()
	}
}

func (d *dirtyNodes) add(id placement.NodeID) {
	d.queued[id] = true
	d.queue = append(d.queue, id)
}

// sync runs the kubelet of each queued node that cannot stay idle, and empties the queue.
func (d *dirtyNodes) sync() {
	s := d.sim
	for _, id := range d.queue {
		d.queued[id] = false
		if !s.fastPath.staysIdle(id) {
			s.fastPath.wakeNode(s.nodes[id])
			s.nodes[id].kubelet.sync()
		}
	}
	d.queue = d.queue[:0]
}
