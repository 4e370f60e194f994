package simulator

import (
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
)

// This file has a simulation's writes to Pod objects. Each one keeps the counts right, and queues work for the simulated
// controllers and kubelets. Every pod has a slot, which stands for one of today's pods and supplies its template and its
// recorded use.

// addPod adds a pod that has no node and is in no queue. The identity supplies its name and its constraints.
func (s *simulation) addPod(slot *replay.Slot, identity *cluster.Pod) *pod {
	w := s.workloads[slot.Demand.Index]
	p := &pod{Pod: identity, shape: s.shapes.Of(slot.Pod), reserved: s.shapes.Reserved(slot.Pod), slot: slot, workload: w, createdAt: s.now}
	if w.autosized.sizes != nil {
		p.shape = p.shape.Resized(w.autosized.sizes)
		p.reserved = p.shape
	}
	p.limits = cgroupLimits(p.shape.PodLevelSize().Limits)
	p.containers = p.soleContainer[:0]
	for i := range p.shape.Containers {
		spec := &p.shape.Containers[i]
		if spec.Type == v1alpha1.ContainerInit {
			continue
		}
		c := container{Container: spec, sample: slot.Sample(i), limits: cgroupLimits(spec.Limits), recordedLimits: slot.Pod.Shape.Containers[i].Limits}
		if profile := s.scenario.Usage.Profile(w.Workload, spec.Name); profile != nil && c.sample.Current().HasHistory() {
			c.memoryPerCPU = profile.MemoryPerCPU()
		}
		p.containers = append(p.containers, c)
	}
	s.addToModel(p)
	w.pods = append(w.pods, p)
	w.active++
	w.podsInSlot[slot]++
	s.fastPath.addPod(p)
	s.controller.enqueue(w)
	return p
}

// addToModel adds a pod at its current size to the scheduler's model, unbound, and sets the pod's ID.
func (s *simulation) addToModel(p *pod) {
	p.id = s.model.Add(placement.Pod{Pod: s.layout.Pod(p.Pod), Shape: p.reserved})
	if int(p.id) == len(s.pods) {
		s.pods = append(s.pods, nil)
	}
	s.pods[p.id] = p
}

// createPod adds a new pod for a slot. A StatefulSet's pod keeps the slot's name and volumes, unless another pod has them.
func (s *simulation) createPod(slot *replay.Slot) *pod {
	w := s.workloads[slot.Demand.Index]
	identity := *slot.Pod
	identity.Started = time.Time{}
	identity.Terminating = false
	identity.Zones = nil
	slotTaken := w.podsInSlot[slot] > 0
	if !w.stateful || slotTaken {
		s.podsNamed++
		identity.Name = fmt.Sprintf("%s-new-%d", w.Name, s.podsNamed)
	}
	if w.stateful && slotTaken {
		identity.Volumes = nil // The pod gets new volumes wherever it is placed.
	}
	p := s.addPod(slot, &identity)
	if len(w.unreplaced) > 0 {
		p.replaces = w.unreplaced[0]
		w.unreplaced = w.unreplaced[1:]
	}
	if w.Workload == s.scenario.Batch {
		s.batch.assignJob(p)
	}
	return p
}

func (s *simulation) bindPod(p *pod, n *node) {
	s.dirtyNodes.mark(n)
	s.model.Bind(p.id, n.id)
	s.podsBound++
	p.node = n
	p.bindOrder = s.podsBound
	p.phase = bound
	n.pods = append(n.pods, p)
	n.trackedPods = append(n.trackedPods, p)
	n.lastPodChange = s.now
	s.autoscaler.scheduleScaleDown()
}

func (s *simulation) setReady(p *pod, ready bool) {
	if p.ready == ready {
		return
	}
	p.ready = ready
	p.inRecordedRestart = false
	delta := 1
	if !ready {
		delta = -1
		s.stranded.watch(p)
	}
	p.workload.ready += delta
	for _, spec := range p.Budgets {
		s.budgets[spec].healthy += delta
		s.autoscaler.scheduleScaleDown()
	}
	s.controller.enqueue(p.workload)
	s.dirtyNodes.mark(p.node)
	s.fastPath.leave(p)
	s.drainer.retry = true
}

// stopProcesses ends all of a pod's processes at once. The pod stays in the API.
func (s *simulation) stopProcesses(p *pod) {
	if p.running {
		s.dirtyNodes.mark(p.node)
		s.fastPath.leave(p)
		if p.job != nil {
			s.batch.interrupt(p.job)
		}
	}
	p.running = false
	p.cpu = podCPU{}
	p.memory = ramp{}
	for i := range p.containers {
		p.containers[i].running = false
		p.containers[i].memory = ramp{}
	}
	s.setReady(p, false)
}

// deletePod deletes a pod, which then has a grace period to end. The fate, such as "was preempted", is
// shown when the pod's replacement is placed. It is empty for a pod that its own controller no longer wants.
func (s *simulation) deletePod(p *pod, grace time.Duration, fate string) {
	if p.phase >= terminating {
		return
	}
	w := p.workload
	if fate != "" && !w.perNode && !w.colocated {
		w.unreplaced = append(w.unreplaced, fmt.Sprintf("replaces %s, which %s", p.Name, fate))
	}
	w.active--
	if !w.stateful {
		w.podsInSlot[p.slot]--
	}
	s.controller.enqueue(w)
	wasPending := p.phase == pending
	p.phase = terminating
	if wasPending {
		s.scheduler.dequeue(p)
		s.removePod(p)
		return
	}
	s.fastPath.leave(p)
	s.setReady(p, false)
	s.model.Terminate(p.id)
	s.scheduler.retry = true
	s.after(grace, func() {
		if p.phase == terminating && p.node.state == up { // Only the kubelet can confirm that the pod has ended.
			s.removePod(p)
		}
	})
}

// removePod takes a terminating pod out of the cluster.
func (s *simulation) removePod(p *pod) {
	s.stopProcesses(p)
	p.phase = removed
	w := p.workload
	w.pods = without(w.pods, p)
	if w.stateful {
		w.podsInSlot[p.slot]--
	}
	s.fastPath.removePod(p)
	s.model.Remove(p.id)
	s.controller.enqueue(w)

	n := p.node
	if n == nil {
		return
	}
	s.dirtyNodes.mark(n)
	n.pods = without(n.pods, p)
	n.trackedPods = without(n.trackedPods, p)
	n.lastPodChange = s.now
	s.scheduler.retry = true
	s.drainer.retry = true
	s.autoscaler.scheduleScaleDown()
	if n.state == up {
		n.kubelet.podRemoved(p)
	}
}
