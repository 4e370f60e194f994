package simulator

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
)

// This file simulates Plimsoll's node agent, which protects a node's online (not batch) pods from the batch pods that run
// on their idle capacity. A reading is one measurement of the node. Pressure means that online pods are short of CPU or
// memory, and a node is hot if its use is over an OnlinePool's threshold.

const (
	// A real agent reads its node every second. A simulated one reads it once for each report. Under
	// pressure it also reads it every pressureInterval, which is as fast as the agent can escalate its response.
	pressureInterval = 2 * time.Second
	// podSampleInterval is how often each online pod's use is measured. A prediction keeps no finer detail.
	podSampleInterval = 5 * time.Minute
	// calmPodSampleInterval is enough for a node that has no batch and is not hot, because only its predicted peak is needed.
	calmPodSampleInterval = time.Hour

	// agentWorkers is the number of goroutines that share the agents' decisions of one moment.
	agentWorkers = 4
)

// nodeAgent is Plimsoll's agent on one node. It makes its decisions with the code that the real agent runs.
type nodeAgent struct {
	sim  *simulation
	node *node
	// guard decides from each reading which batch pods to throttle, evict or kill.
	guard colocation.Guard
	// object is the node's ColocationNode, through which the agent and the controllers talk to each other.
	object v1alpha1.ColocationNode
	// memoryCap is the limit in bytes on the BestEffort cgroup, or 0 for none.
	memoryCap int64

	lastReading, lastPodSample time.Duration
	// nextPressureReading is when the last extra reading under pressure was due.
	nextPressureReading time.Duration
	// heaviestPods is from the last reading that measured each pod. The reports in between repeat it.
	heaviestPods []v1alpha1.PodUse
	// podReadings is the last reading's slice of pods, kept to reuse its memory.
	podReadings []colocation.PodReading
	// orders has what decide has chosen, until act has carried it out.
	orders *colocation.Orders
}

// ensureAgent starts the node's agent if it has none, as if the agent had last read the node an interval ago.
func (n *node) ensureAgent(interval time.Duration) *nodeAgent {
	if n.agent == nil {
		now := n.sim.now
		n.agent = &nodeAgent{sim: n.sim, node: n, lastReading: now - interval, lastPodSample: now - podSampleInterval}
		n.agent.object.Name = n.spec.Name
		n.agent.object.Spec = v1alpha1.ColocationNodeSpec{Allocatable: n.allocatable.Total(), ColocationSettings: colocation.Defaults()}
	}
	return n.agent
}

func (n *node) inColocationPool() bool { return n.agent != nil && n.agent.object.Spec.Pool != "" }

// runAgents runs the agents of some nodes once, unless they have already run at this moment. After each, it calls then,
// which may be nil. The decisions take most of the time and are independent, so they are made in parallel. They are carried
// out in the order of the nodes.
func runAgents(nodes []*node, then func(*node)) {
	var workers sync.WaitGroup
	for first := range min(agentWorkers, len(nodes)) {
		workers.Go(func() {
			for i := first; i < len(nodes); i += agentWorkers {
				nodes[i].agent.decide()
			}
		})
	}
	workers.Wait()
	for _, n := range nodes {
		n.agent.act()
		if then != nil {
			then(n)
		}
	}
}

// decide reads the node if it is up, and writes the agent's report and orders.
// It changes nothing but the agent's own state, and its view of its pods.
func (a *nodeAgent) decide() {
	if a.node.state != up || a.lastReading == a.sim.now {
		return
	}
	reading := a.read()
	a.orders = a.guard.Decide(&a.object.Spec, reading)
	report := a.guard.Report(&a.object.Spec, reading, a.orders)
	if reading.OnlineSampleSpan > 0 {
		a.heaviestPods = report.Online.Pods
	}
	report.Online.Pods = a.heaviestPods
	report.Enforcing = a.orders.Enforce
	a.object.Status.Agent = report
}

// act carries out the orders from decide, and lets the batch controller act on the report.
// That controller also acts on a node that is down, whose last report grows stale.
func (a *nodeAgent) act() {
	s, n := a.sim, a.node
	orders := a.orders
	a.orders = nil
	if orders != nil {
		s.dirtyNodes.mark(n)
		a.enforce(orders)
		a.scheduleReadingUnderPressure(orders)
	}
	downAndUnread := n.state == down && a.lastReading != s.now
	if n.inColocationPool() && (orders != nil || downAndUnread) {
		s.batch.admit(n)
	}
}

// scheduleReadingUnderPressure sets a timer for an extra reading, if the node
// has batch pods and is under pressure, or will have a memory emergency before the next report.
func (a *nodeAgent) scheduleReadingUnderPressure(orders *colocation.Orders) {
	s, k, settings := a.sim, &a.node.kubelet, &a.object.Spec.ColocationSettings
	if len(orders.Batch) == 0 || a.nextPressureReading > s.now {
		return
	}
	acting := orders.Step != "" && orders.Step != v1alpha1.StepStopAdmission
	memoryAtNextReport := k.use[kubelet.Memory].levelAfter(colocation.ReportInterval(settings)) + k.thresholds.System
	emergencyAhead := 100*memoryAtNextReport > float64(settings.Memory.EmergencyPercent)*float64(a.node.allocatable[memory])
	if acting || emergencyAhead || a.guard.LastPressure.Equal(s.date()) {
		a.nextPressureReading = s.now + pressureInterval
		s.at(a.nextPressureReading, func() {
			a.decide()
			a.act()
		})
	}
}

// read returns what the agent would read from the node's cgroups now. It has no memory stalls (time that pods wait for
// memory) and no page cache, because a history has neither. The result is valid until the next call.
func (a *nodeAgent) read() *colocation.Reading {
	s, n := a.sim, a.node
	system := cluster.Amounts{memory: int64(n.kubelet.thresholds.System)}
	r := &colocation.Reading{Time: s.date(), Span: s.now - a.lastReading, Node: system, System: system, Pods: a.podReadings[:0]}
	a.lastReading = s.now
	interval := podSampleInterval
	if !n.inColocationPool() && a.object.Status.Heat == nil {
		interval = calmPodSampleInterval
	}
	if s.now-a.lastPodSample >= interval {
		r.OnlineSampleSpan = s.now - a.lastPodSample
		a.lastPodSample = s.now
	}
	listsPods := n.inColocationPool() || r.OnlineSampleSpan > 0

	// The kubelet cannot be advanced from here, because that writes to state that all nodes share.
	elapsed := s.now - n.kubelet.updatedAt
	for _, p := range n.pods {
		if !p.running {
			continue
		}
		var bytes float64
		for i := range p.containers {
			bytes += p.containers[i].memory.levelAfter(elapsed)
		}
		use := cluster.Amounts{cpu: int64(p.cpu.granted), memory: int64(bytes)}
		r.Node = r.Node.Plus(use)
		if !listsPods {
			continue
		}
		r.Pods = append(r.Pods, a.readPod(p, use, elapsed))
		if p.shape.QoS == corev1.PodQOSBestEffort {
			r.BestEffortMemory += use[memory]
		}
	}
	a.podReadings = r.Pods
	return r
}

// readPod completes the reading of one pod. Elapsed is the time since the kubelet was last advanced.
func (a *nodeAgent) readPod(p *pod, use cluster.Amounts, elapsed time.Duration) colocation.PodReading {
	reading := colocation.PodReading{Pod: a.view(p), Use: use}
	if p.cpu.wanted > 0 { // What the pod wants is already within its limits, so they cause none of this stall.
		reading.Stall[cpu] = 1 - p.cpu.granted/p.cpu.wanted
	}
	if p.job != nil {
		work := a.sim.batch.workAfter(p, elapsed)
		reading.Work = time.Duration(work / cluster.Core * float64(time.Second))
	}
	return reading
}

// view returns one of the node's pods as package colocation describes pods. Later calls update the same value.
func (a *nodeAgent) view(p *pod) *colocation.Pod {
	if p.agentView == nil {
		p.agentView = &colocation.Pod{
			NamespacedName: types.NamespacedName{Namespace: p.Namespace, Name: p.Name},
			UID:            types.UID(p.String()),
			QoS:            p.shape.QoS,
			Requests:       p.shape.Requests,
			Allocated:      cluster.Amounts{p.shape.Other[v1alpha1.ResourceBatchCPU], p.shape.Other[v1alpha1.ResourceBatchMemory]},
			Batch:          p.job != nil,
		}
		if p.job != nil {
			p.agentView.Limits = a.sim.batch.jobLimits
		}
	}
	v := p.agentView
	v.Leaving = p.phase == terminating
	switch {
	case p.isNew():
		v.Started = p.Started
	case p.running: // The pod ran before the history began, so it is past its warm-up.
		v.Started = a.sim.start.Add(-a.object.Spec.Prediction.WarmUp.Duration)
	default:
		v.Started = time.Time{}
	}
	return v
}

// enforce sets the memory cap and the batch pods' limits, and kills or evicts the batch pods that the orders name.
func (a *nodeAgent) enforce(orders *colocation.Orders) {
	a.memoryCap = 0
	if orders.Enforce {
		a.memoryCap = orders.MemoryCap
	}
	for _, hold := range orders.Batch {
		a.jobOf(hold.Pod).limits = cgroupLimits(hold.Amounts)
	}
	for _, victim := range orders.Kill {
		a.sim.batch.kill(a.jobOf(victim.Pod), victim.Cause)
	}
	for _, victim := range orders.Evict {
		a.sim.batch.evict(a.jobOf(victim.Pod), victim.Cause)
	}
}

// jobOf returns the batch pod that a view describes. The pod must still be on the node.
func (a *nodeAgent) jobOf(view *colocation.Pod) *pod {
	return a.node.pods[slices.IndexFunc(a.node.pods, func(p *pod) bool { return p.job != nil && p.Name == view.Name })]
}
