package simulator

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
)

// scheduler simulates kube-scheduler's queue of Pending pods. The placement model chooses their nodes, and the pods that
// they preempt.
type scheduler struct {
	sim *simulation
	// queue has the Pending pods, by falling priority and then by age.
	queue []*pod
	// retry is set by any change that may let a Pending pod be placed.
	retry bool
	// lowestPriority is the lowest of any pod that the simulation can have, and at most 0. A pod with no higher priority
	// can preempt nothing.
	lowestPriority int32
}

// equivalenceClass is equal for pods that the scheduler cannot tell apart.
type equivalenceClass struct {
	constraints *cluster.Constraints
	shape       *cluster.Shape
	// slot identifies the replica. It is set only for a pod with volumes, since those decide where it can run.
	slot *replay.Slot
}

func classOf(p *pod) equivalenceClass {
	class := equivalenceClass{constraints: p.Constraints, shape: p.reserved}
	if len(p.Volumes) > 0 {
		class.slot = p.slot
	}
	return class
}

func (q *scheduler) enqueue(p *pod) {
	// The search never finds an equal, so it ends after the last pod of the same priority.
	at, _ := slices.BinarySearchFunc(q.queue, p, func(queued, p *pod) int { return cmp.Or(cmp.Compare(p.Priority, queued.Priority), -1) })
	q.queue = slices.Insert(q.queue, at, p)
	q.retry = true
	p.workload.pending++
	q.sim.stranded.watch(p)
}

// dequeue takes a pod out of the queue without placing it.
func (q *scheduler) dequeue(p *pod) {
	q.endWait(p)
	q.queue = without(q.queue, p)
}

// endWait accounts for the time that a pod has been Pending. The caller takes the pod out of the queue.
func (q *scheduler) endWait(p *pod) {
	s, w := q.sim, p.workload
	s.controller.enqueue(w)
	w.pending--
	if !w.colocated && !w.Placeholder() {
		s.meter.totals.PendingSeconds += (s.now - p.createdAt).Seconds()
	}
}

// run tries each Pending pod once, if a retry is due. A placed pod may satisfy another's affinity, so it makes a retry due
// again.
func (q *scheduler) run() {
	if !q.retry {
		return
	}
	q.retry = false
	if len(q.queue) == 0 {
		return
	}
	if q.sim.batch != nil {
		q.sim.batch.takeTurn()
	}
	failed := map[equivalenceClass]bool{}
	for _, p := range q.queue {
		if p.job != nil && p.job.gated {
			continue
		}
		class := classOf(p)
		var n *node
		if p.Obstacle == nil && !failed[class] {
			n = q.findOrFreeNode(p)
		}
		p.refused = p.refused && (n != nil || failed[class])
		if n != nil && q.sim.model.KubeletRefuses(p.id, n.id) {
			q.refuse(p, n)
			n = nil
		}
		if n == nil {
			failed[class] = true
			continue
		}
		q.assign(p, n)
		q.retry = true
	}
	q.queue = slices.DeleteFunc(q.queue, func(p *pod) bool { return p.phase != pending })
	if !q.retry {
		q.markUnschedulable()
		q.sim.autoscaler.scheduleScaleUp()
	}
}

// findOrFreeNode returns the node for a pod, or nil. If the pod fits nowhere it preempts others, if that helps.
// The pod is then bound at once, which holds its room as a nomination does, and starts when its victims have gone.
func (q *scheduler) findOrFreeNode(p *pod) *node {
	s := q.sim
	if id := s.model.Schedule(p.id); id != placement.Nowhere {
		return s.nodes[id]
	}
	if p.NeverPreempts || p.Priority <= q.lowestPriority {
		return nil
	}
	options, _ := s.model.Preemptions(p.id)
	if len(options) == 0 {
		return nil
	}
	for _, id := range options[0].Victims {
		if victim := s.pods[id]; victim.phase != terminating {
			s.log.podEvent(v1alpha1.EventPreempted, victim, "%s fits nowhere else, and has priority %d while this pod has %d", p, p.Priority, victim.Priority)
			s.deletePod(victim, s.scenario.PodStop, "was preempted")
		}
	}
	return s.nodes[options[0].Node]
}

// refuse records that a kubelet has refused a pod for its NUMA zones. Its controller would make another, which the scheduler
// would send to the same node, so the pod stays in the queue. It is never unschedulable, so no autoscaler adds a node for it.
func (q *scheduler) refuse(p *pod, n *node) {
	for _, alike := range q.queue {
		if classOf(alike) == classOf(p) && alike.phase == pending && !alike.refused {
			alike.refused = true
			q.sim.log.podEvent(v1alpha1.EventPending, alike,
				"%s has enough room in total, but its kubelet cannot align the pod with NUMA zones", n.spec.Name)
		}
	}
}

// assign binds a Pending pod and starts it. The caller takes the pod out of the queue.
func (q *scheduler) assign(p *pod, n *node) {
	s := q.sim
	q.endWait(p)
	s.bindPod(p, n)
	p.unreadyInInput = false
	if p.replaces != "" {
		n.lastReplacement = p
		s.log.podEvent(v1alpha1.EventPlaced, p, "it %s", p.replaces)
	} else if p.unschedulable {
		s.log.podEvent(v1alpha1.EventPlaced, p, "it has been Pending for %s", s.since(p.createdAt))
	}
	s.lifecycle.enforceTaints(p)
	n.kubelet.startPod(p)
}

// markUnschedulable records why each Pending pod has no node, once for each pod. It skips colocated batch pods, which run
// on idle capacity and are expected to wait.
func (q *scheduler) markUnschedulable() {
	reasons := map[equivalenceClass]string{}
	for _, p := range q.queue {
		if p.unschedulable || p.refused || p.workload.colocated {
			continue
		}
		class := classOf(p)
		if reasons[class] == "" {
			reasons[class] = q.whyUnschedulable(p)
		}
		p.unschedulable = true
		q.sim.log.podEvent(v1alpha1.EventPending, p, "%s", reasons[class])
	}
}

func (q *scheduler) whyUnschedulable(p *pod) string {
	if p.Obstacle != nil {
		return p.Obstacle.Message
	}
	if p.refused {
		return "the kubelet cannot align it with NUMA zones (TopologyAffinityError)"
	}
	return q.sim.model.Explain(p.id).String()
}
