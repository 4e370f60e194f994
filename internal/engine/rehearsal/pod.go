package rehearsal

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

type phase int

const (
	pending phase = iota
	// bound pods wait for their node to come up, or for those that they preempted to go.
	bound
	started
	leaving
	gone
)

// pod has first what each step reads. In a large cluster, the time goes on fetching that from memory.
type pod struct {
	// running is whether it has processes. It is false on a node that is down.
	running, ready bool
	// rides is whether it is its node's passenger.
	rides bool
	// asRecorded marks one that is restarting after a kill in the history. Its siblings' samples already hold its load.
	asRecorded bool
	seat       *seat
	workload   *workload
	node       *node
	// turn orders the pods of a node by when they were bound.
	turn int

	containers []container
	// limits are those on the pod as a whole.
	limits [cluster.Resources]float64
	appetite
	memory, disk ramp
	// only holds the containers if there is just one.
	only [1]container

	// Pod is the seat's own, or a copy with another name. Its Shape and Node are today's.
	*cluster.Pod
	id    placement.PodID
	shape *cluster.Shape
	phase phase
	// ran is whether it has ever had any process.
	ran bool
	// ailing marks a pod that was Pending or not ready in the input, and still is.
	ailing bool
	// outdated marks one that a rollout replaces.
	outdated bool
	// created is when it was made, and changed when it last stopped being ready.
	created, changed time.Duration
	// expires is when its toleration of a NoExecute taint does, or 0.
	expires time.Duration
	// origin says which pod it replaces, if any. Refused is whether the scheduler has turned it away.
	origin  string
	refused bool
	// job is set for a pod of a flood.
	job *job
}

type container struct {
	up bool
	// warm marks one that ran before the rehearsal began, until its memory is first set.
	warm bool
	tap
	limits [cluster.Resources]float64
	cpu    float64
	// Its memory heads for goal, and gets there at due.
	memory ramp
	goal   float64
	due    time.Duration
	// memoryPerCPU is how its memory follows its load.
	memoryPerCPU float64

	*cluster.Container
	// today is its limits as the history saw them.
	today            cluster.Amounts
	started, backoff time.Duration
	// killedIn is the end of the last step in which it was killed.
	killedIn time.Duration
}

// bounds makes a missing limit infinite. A sample may be rounded up past a limit that it only reached.
func bounds(limits cluster.Amounts) (bounds [cluster.Resources]float64) {
	for r, limit := range limits {
		if bounds[r] = float64(limit) * (1 + roundoff); limit == 0 {
			bounds[r] = math.Inf(1)
		}
	}
	return bounds
}

const roundoff = 1e-6

func (p *pod) ref() cluster.Ref {
	return cluster.Ref{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name}
}

// newPod adds a pod that has no node, and is in no queue.
func (s *sim) newPod(seat *seat, identity *cluster.Pod) *pod {
	w := s.workloads[seat.demand.Index]
	p := &pod{Pod: identity, shape: s.setup.shapeOf(seat.pod), seat: seat, workload: w, created: s.now}
	p.limits, p.containers = bounds(p.shape.PodLevelSize().Limits), p.only[:0]
	for i := range p.shape.Containers {
		c, today := &p.shape.Containers[i], seat.pod.Shape.Containers[i].Limits
		if c.Type == v1alpha1.ContainerInit {
			continue
		}
		p.containers = append(p.containers, container{Container: c, tap: tap{seat.frame, int32(seat.first + i)}, limits: bounds(c.Limits), today: today})
		if profile := s.usage.Profile(seat.demand.Workload, c.Name); profile != nil && seat.samples()[i].played() {
			p.containers[len(p.containers)-1].memoryPerCPU = profile.MemoryPerCPU()
		}
	}
	if p.id = s.model.Add(placement.Pod{Pod: s.setup.layout.Pod(identity), Shape: p.shape}); int(p.id) == len(s.pods) {
		s.pods = append(s.pods, nil)
	}
	s.pods[p.id] = p
	w.pods, w.active = append(w.pods, p), w.active+1
	if w.seated[seat]++; w.scaler != nil {
		w.addRiders(p)
	}
	s.touch(w)
	return p
}

// create makes a new pod for a seat.
func (s *sim) create(seat *seat) *pod {
	w, identity := s.workloads[seat.demand.Index], *seat.pod
	identity.Started, identity.Terminating = time.Time{}, false
	if !w.stateful || w.seated[seat] > 0 {
		s.named.pods++
		identity.Name = fmt.Sprintf("%s-new-%d", w.Name, s.named.pods)
	}
	if w.stateful && w.seated[seat] > 0 {
		identity.Volumes = nil // it gets volumes of its own, wherever it lands
	}
	p := s.newPod(seat, &identity)
	if len(w.losses) > 0 {
		p.origin, w.losses = w.losses[0], w.losses[1:]
	}
	if seat.demand == s.queue {
		s.flood.equip(p)
	}
	return p
}

func (s *sim) bind(p *pod, n *node) {
	s.stir(n)
	s.model.Bind(p.id, n.id)
	s.turns++
	p.node, p.turn, p.phase, n.changed = n, s.turns, bound, s.now
	n.pods, n.awake = append(n.pods, p), append(n.awake, p)
	s.fleetChanged()
}

// launch starts a bound pod if its node is up and has room.
func (s *sim) launch(p *pod) {
	n := p.node
	preempting := slices.ContainsFunc(n.awake, func(other *pod) bool { return other.phase == leaving && other.Priority < p.Priority })
	if n.state != up || (preempting && !(cluster.Amounts{}).Within(s.model.Free(n.id))) {
		return
	}
	s.stir(n)
	if p.phase, p.running, p.ran = started, true, true; p.Pod != p.seat.pod {
		p.Started = s.origin.Add(s.now)
	}
	for i := range p.containers {
		s.startContainer(p, &p.containers[i])
	}
}

func (s *sim) startContainer(p *pod, c *container) {
	s.stir(p.node)
	c.up, c.started, c.goal = true, s.now, -1
	s.after(s.podStart, func() {
		if p.phase == started && p.running && !p.ailing && !slices.ContainsFunc(p.containers, func(c container) bool { return !c.up || s.now < c.started+s.podStart }) {
			s.setReady(p, true)
		}
	})
}

// halt ends a pod's processes.
func (s *sim) halt(p *pod) {
	if p.running {
		s.stir(p.node)
		s.wake(p)
		s.interrupt(p)
	}
	p.running, p.appetite, p.memory = false, appetite{}, ramp{}
	for i := range p.containers {
		p.containers[i].up, p.containers[i].memory = false, ramp{}
	}
	s.setReady(p, false)
}

func (s *sim) setReady(p *pod, ready bool) {
	if p.ready == ready {
		return
	}
	delta := 1
	if p.ready, p.asRecorded = ready, false; !ready {
		delta = -1
		s.watch(p)
	}
	p.workload.ready += delta
	for _, b := range p.Budgets {
		s.budgets[b].healthy += delta
		s.fleetChanged()
	}
	s.touch(p.workload)
	s.stir(p.node)
	s.wake(p)
	s.retryDrain = true
}

// stop deletes a pod, which has a while to end. Fate says what became of it, for
// its replacement. It is empty for a pod that its own controller no longer wants.
func (s *sim) stop(p *pod, grace time.Duration, fate string) {
	if p.phase >= leaving {
		return
	}
	w, waited := p.workload, p.phase == pending
	if fate != "" && !w.perNode && !w.colocated {
		w.losses = append(w.losses, fmt.Sprintf("replaces %s, which %s", p.Name, fate))
	}
	if w.active--; !w.stateful {
		w.seated[p.seat]--
	}
	s.touch(w)
	if p.phase = leaving; waited {
		s.dequeue(p)
		s.pending = slices.DeleteFunc(s.pending, func(other *pod) bool { return other == p })
		s.remove(p)
		return
	}
	s.wake(p)
	s.setReady(p, false)
	s.model.Terminate(p.id)
	s.retry = true
	s.after(grace, func() {
		if p.phase == leaving && p.node.state == up { // only its kubelet can confirm that it has ended
			s.remove(p)
		}
	})
}

// remove takes a pod that is leaving out of the cluster.
func (s *sim) remove(p *pod) {
	s.halt(p)
	w, n := p.workload, p.node
	is := func(other *pod) bool { return other == p }
	if w.pods, p.phase = slices.DeleteFunc(w.pods, is), gone; w.stateful {
		w.seated[p.seat]--
	}
	w.removeRiders(p)
	s.model.Remove(p.id)
	s.touch(w)
	if n == nil {
		return
	}
	s.stir(n)
	n.pods, n.awake, n.changed = slices.DeleteFunc(n.pods, is), slices.DeleteFunc(n.awake, is), s.now
	s.retry, s.retryDrain = true, true
	s.fleetChanged()
	if n.state == up {
		s.tend(n, p)
	}
}

// watch makes it an incident if a pod that is not ready stays so for too long.
func (s *sim) watch(p *pod) {
	w, since := p.workload, s.now
	if p.changed = since; w.colocated || w.perNode || w.Placeholder() || (p.phase == leaving && !w.stateful) {
		return
	}
	var look func()
	look = func() {
		replaced := p.phase == gone || (p.phase == leaving && !w.stateful)
		if p.changed != since || p.ready || replaced || (p.node != nil && p.node.state == up) {
			return
		}
		cause, cramped := s.whyStuck(p)
		if cramped || !s.withinBudgets(p) || !s.disrupted() {
			e := s.harm(v1alpha1.EventStranded, p, "%s", cause)
			e.excused = p.ailing && p.Waiting()
			if p.phase == pending {
				e.deficit = s.deficit(p)
			}
			return
		}
		if s.now == since+s.patience {
			s.note(v1alpha1.EventWaiting, p, "%s; its disruption budget allows for that", cause)
		}
		s.after(s.patience, look)
	}
	s.after(s.patience, look)
}

// disrupted reports whether something has taken nodes away for a while. A budget allows for that, and not for a lasting loss.
func (s *sim) disrupted() bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool {
		return n.state == booting || (n.state == down && n.spec.Ready) || (n.present() && hardTaints(n.view) > hardTaints(n.spec))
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

// whyStuck also reports whether the pod lacks only room.
func (s *sim) whyStuck(p *pod) (cause string, cramped bool) {
	waited := s.since(p.changed)
	switch {
	case p.phase == leaving:
		return fmt.Sprintf("out of reach for %s; a StatefulSet replaces it only once its node is back or deleted", waited), false
	case p.node != nil:
		return fmt.Sprintf("out of reach for %s, and nothing has deleted it", waited), false
	}
	cramped = p.Obstacle == nil && slices.ContainsFunc(s.nodes, func(n *node) bool {
		return n.state == up && s.model.Check(p.id, n.id) == 1<<placement.Resources
	})
	return fmt.Sprintf("Pending for %s: %s", waited, s.refusal(p)), cramped
}
