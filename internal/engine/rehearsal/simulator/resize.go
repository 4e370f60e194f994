package simulator

import (
	"errors"
	"fmt"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// errNoRoom is the reason why a kubelet defers a resize.
var errNoRoom = errors.New("no room")

// resizePod gives the named containers of a running pod new requests and limits, without restarting them. It changes
// nothing and returns the reason if the API server or the kubelet would not carry the resize out now. It does not
// change the size of a pod that replaces this one later.
func (s *simulation) resizePod(p *pod, sizes map[string]cluster.Size) error {
	if p.phase != started || !p.running {
		return errors.New("the pod is not running")
	}
	for name := range sizes {
		if p.shape.Container(name) == nil {
			return errors.New("the pod lacks a container that is to be resized")
		}
	}
	n := p.node
	s.dirtyNodes.mark(n)
	s.fastPath.leave(p)
	shape := p.shape.Resized(sizes)
	if err := n.kubelet.admitResize(p, shape); err != nil {
		return err
	}

	p.shape = shape
	p.reserved = shape
	p.agentView = nil
	for i := range p.containers {
		c := &p.containers[i]
		c.Container = shape.Container(c.Name)
		c.limits = cgroupLimits(c.Limits)
	}
	s.model.Remove(p.id)
	s.addToModel(p)
	s.model.Bind(p.id, n.id)
	s.fastPath.requestsChanged(p)

	s.controller.enqueue(p.workload) // Its HPA measures use against the new requests.
	s.scheduler.retry = true
	s.autoscaler.scheduleScaleDown()
	return nil
}

// admitResize returns why a running pod cannot take new requests and limits. It reads the containers' memory. Call
// fastPath.leave first, because the simulator does not update that for a pod that only follows its history.
func (k *nodeKubelet) admitResize(p *pod, shape *cluster.Shape) error {
	for i := range p.containers {
		c := &p.containers[i]
		size := shape.Container(c.Name).Size
		if err := size.Check(); err != nil {
			return fmt.Errorf("container %q: %w", c.Name, err)
		}
		if c.memory.level > cgroupLimits(size.Limits)[memory] {
			return fmt.Errorf("container %q uses more memory than its new limit", c.Name)
		}
	}
	if shape.QoS != p.shape.QoS {
		return fmt.Errorf("the pod's QoS class would change from %s to %s", p.shape.QoS, shape.QoS)
	}
	free := k.sim.model.Free(k.node.id)
	for r, growth := range shape.Requests.Minus(p.reserved.Requests) {
		if growth > max(0, free[r]) {
			return fmt.Errorf("%w: node %s has too little %s left", errNoRoom, k.node.spec.Name, cluster.Resource(r))
		}
	}
	return nil
}
