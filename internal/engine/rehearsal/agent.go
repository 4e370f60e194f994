package rehearsal

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
	"plimsoll.dev/plimsoll/internal/engine/online"
)

const (
	// A real agent reads its node every second. Here a calm one is read once for each
	// report, and one that is pressed, or about to be, as often as its steps can follow each other.
	alertEvery = 2 * time.Second
	// censusEvery is how often online pods are measured one by one, which is as finely as a prediction keeps them.
	censusEvery = 5 * time.Minute
	// calmCensusEvery is enough for a node with no batch that is not hot. Only its predicted peak is asked for.
	calmCensusEvery = time.Hour
)

// agent is a node's agent, and what the controller keeps for it.
type agent struct {
	guard      colocation.Guard
	twin       v1alpha1.ColocationNode
	advertiser online.Advertiser
	// heaviest is from the last census, since other readings may leave the pods out.
	heaviest []v1alpha1.PodUse
	// read and counted are the times of the last reading and census, and next that of an extra reading.
	read, counted, next time.Duration
	memoryCap           int64
}

// agentOf starts a node's agent if it has none, as if it had last read the node an interval ago.
func (s *sim) agentOf(n *node, interval time.Duration) *agent {
	if n.agent == nil {
		n.agent = &agent{read: s.now - interval, counted: s.now - censusEvery}
		n.agent.twin.Name = n.spec.Name
		n.agent.twin.Spec = v1alpha1.ColocationNodeSpec{Allocatable: n.spec.Allocatable.Total(), ColocationSettings: colocation.Defaults()}
	}
	return n.agent
}

func (n *node) colocated() bool { return n.agent != nil && n.agent.twin.Spec.Pool != "" }

// tickAgents runs every agent of the pool once, and sets the next round.
func (s *sim) tickAgents() {
	if s.flood.over {
		return
	}
	interval := colocation.ReportInterval(&s.pool.ColocationSettings)
	for _, n := range s.nodes {
		if n.state == up && !n.colocated() && colocation.PoolOf([]v1alpha1.ColocationPool{{Spec: *s.pool}}, n.spec.Labels) != nil {
			spec := &s.agentOf(n, interval).twin.Spec
			spec.Pool, spec.ColocationSettings = "batch", s.pool.ColocationSettings
		}
		if n.colocated() {
			s.runAgent(n)
		}
	}
	if !s.flood.active {
		interval = max(interval, min(censusEvery, s.flood.began-s.now))
	}
	s.after(interval, s.tickAgents)
}

// runAgent does what the agent does with one reading, and what the controller does with its report.
func (s *sim) runAgent(n *node) {
	a := n.agent
	if a == nil || !n.present() || a.read == s.now {
		return
	}
	if n.state == up {
		s.stir(n)
		settings, reading := &a.twin.Spec.ColocationSettings, s.reading(n)
		orders := a.guard.Decide(&a.twin.Spec, reading)
		a.twin.Status.Agent = a.guard.Report(&a.twin.Spec, reading, orders)
		if reading.Census > 0 {
			a.heaviest = a.twin.Status.Agent.Online.Pods
		}
		a.twin.Status.Agent.Online.Pods = a.heaviest
		a.twin.Status.Agent.Enforcing = orders.Enforce
		s.obey(n, orders)

		ahead := n.use[kubelet.Memory].in(colocation.ReportInterval(settings)) + n.System
		pressed := (orders.Step != "" && orders.Step != v1alpha1.StepStopAdmission) || a.guard.Pressed.Equal(reading.Time) ||
			100*ahead > float64(settings.Memory.EmergencyPercent)*float64(n.spec.Allocatable[memory])
		if pressed && len(orders.Batch) > 0 && a.next <= s.now {
			a.next = s.now + alertEvery
			s.at(a.next, func() { s.runAgent(n) })
		}
	}
	if !n.colocated() {
		return
	}
	pods := make([]*colocation.Pod, len(n.pods))
	for i, p := range n.pods {
		pods[i] = s.describe(p)
	}
	decision := colocation.Admit(s.origin.Add(s.now), &a.twin, pods)
	a.twin.Status.Admission = &decision.Admission
	offer, tainted := colocation.Publish(a.twin.Spec.Mode, &decision.Admission, *resource.NewQuantity(int64(n.spec.PodSlots), resource.DecimalSI))
	s.publish(n, offer, tainted)
	for _, victim := range decision.Evict[:decision.Quota] {
		s.dropBatch(n, victim, false, decision.Message)
	}
}

func (s *sim) describe(p *pod) *colocation.Pod {
	described := &colocation.Pod{
		NamespacedName: types.NamespacedName{Namespace: p.Namespace, Name: p.Name}, UID: types.UID(p.String()),
		QoS: p.shape.QoS, Requests: p.shape.Requests, Leaving: p.phase == leaving,
		Allocated: cluster.Amounts{p.shape.Other[v1alpha1.ResourceBatchCPU], p.shape.Other[v1alpha1.ResourceBatchMemory]},
	}
	if described.Batch = p.job != nil; described.Batch {
		described.Limits = cluster.AmountsIn(s.flood.Limits)
	}
	if p.Pod != p.seat.pod {
		described.Started = p.Started
	} else if p.running {
		described.Started = s.origin.Add(-p.node.agent.twin.Spec.Prediction.WarmUp.Duration) // it ran before the history began
	}
	return described
}

// reading has no stall on memory and no page cache, of which a history says nothing.
func (s *sim) reading(n *node) *colocation.Reading {
	a, system := n.agent, cluster.Amounts{memory: int64(n.System)}
	r := &colocation.Reading{Time: s.origin.Add(s.now), Span: s.now - a.read, Node: system, System: system}
	every := censusEvery
	if !n.colocated() && a.twin.Status.Heat == nil {
		every = calmCensusEvery
	}
	if a.read = s.now; s.now-a.counted >= every {
		r.Census, a.counted = s.now-a.counted, s.now
	}
	for _, p := range n.pods {
		if !p.running {
			continue
		}
		pr := colocation.PodReading{Use: cluster.Amounts{int64(p.got), int64(held(p))}}
		if r.Node = r.Node.Plus(pr.Use); !n.colocated() && r.Census == 0 {
			continue
		}
		pr.Pod = s.describe(p)
		if p.want > 0 { // What it wants is already within its limits, so none of this stall is its own.
			pr.Stall[cpu] = 1 - p.got/p.want
		}
		if p.job != nil {
			pr.Work = time.Duration(p.job.done / cluster.Core * float64(time.Second))
		}
		if r.Pods = append(r.Pods, pr); p.shape.QoS == corev1.PodQOSBestEffort {
			r.Tier += pr.Use[memory]
		}
	}
	return r
}

func (s *sim) obey(n *node, orders *colocation.Orders) {
	if n.agent.memoryCap = orders.MemoryCap; !orders.Enforce {
		n.agent.memoryCap = 0
	}
	for _, hold := range orders.Batch {
		n.pods[slices.IndexFunc(n.pods, func(p *pod) bool { return p.job != nil && p.Name == hold.Pod.Name })].limits = bounds(hold.Amounts)
	}
	for _, victim := range orders.Kill {
		s.dropBatch(n, victim.Pod, true, victim.Cause)
	}
	for _, victim := range orders.Evict {
		s.dropBatch(n, victim.Pod, false, victim.Cause)
	}
}

func (s *sim) publish(n *node, offer corev1.ResourceList, tainted bool) {
	if n.view.Other == nil {
		n.view.Other = map[corev1.ResourceName]int64{}
	}
	for _, name := range colocation.BatchResources() {
		amount := offer[name]
		s.retry = s.retry || amount.Value() > n.view.Other[name]
		n.view.Other[name] = amount.Value()
	}
	s.setTaint(n, corev1.Taint{Key: v1alpha1.NoBatchTaint, Effect: corev1.TaintEffectPreferNoSchedule}, tainted)
}
