package simulator

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
)

// nodeKubelet is one simulated node's kubelet, together with its kernel. It starts the node's pods, follows what they use,
// and enforces limits and eviction thresholds.
//
// Use is not updated continuously. Sync computes the rates of change, and advance applies them to the time that has passed.
// A ramp is an amount of use with its rate of change. The kubelet does this only for its tracked pods. The others are on
// the fast path, which sums their recorded use for it.
type nodeKubelet struct {
	sim        *simulation
	node       *node
	thresholds kubelet.Thresholds

	// updatedAt is the moment at which the ramps of the kubelet and of its tracked pods have their level.
	updatedAt time.Duration
	// use is the bytes of memory and of disk that all pods use.
	use [kubelet.Signals]ramp
	// bestEffortMemory is the bytes that the BestEffort pods use. It is followed only if the node runs Plimsoll's agent,
	// which limits it.
	bestEffortMemory ramp
	// nextCheck is when a limit or a threshold is crossed or a batch job ends, if nothing changes first. It is the constant
	// never if that is not in the current step, which is one sampling interval of the history.
	nextCheck time.Duration

	eviction evictionState
	// lacksDaemon is set if one of the node's DaemonSet pods could not be started.
	lacksDaemon bool
}

// advance moves the use of the node and of its tracked pods to the current moment, and accounts for the time that has passed.
func (k *nodeKubelet) advance() {
	s, n := k.sim, k.node
	elapsed := s.now - k.updatedAt
	k.updatedAt = s.now
	if elapsed == 0 || n.state != up {
		return
	}
	for _, p := range n.trackedPods {
		if !p.running {
			continue
		}
		for i := range p.containers {
			p.containers[i].memory.advance(elapsed)
		}
		p.memory.advance(elapsed)
		p.disk.advance(elapsed)
		if !p.cpu.satisfied() {
			k.accountCPUShortage(p, elapsed)
		}
	}
	if s.batch != nil {
		s.batch.accountWork(n, elapsed)
	}
	for signal := range kubelet.Signals {
		k.use[signal].advance(elapsed)
	}
	k.bestEffortMemory.advance(elapsed)
	s.meter.observeUse(n, memory, k.use[kubelet.Memory].level)
}

// sync computes what the pods use from now on, and sets a timer for the next check. The kubelet must have been advanced.
func (k *nodeKubelet) sync() {
	s, n := k.sim, k.node
	cpuWanted, fastPathMemory := s.fastPath.useOn(n)
	k.use = [kubelet.Signals]ramp{kubelet.Memory: fastPathMemory}
	k.bestEffortMemory = ramp{}
	if n.state != up {
		k.nextCheck = never
		return
	}
	if s.onlinePool != nil {
		s.onlinePool.advertise(n)
	}
	untilKill, untilDiskLimit := never, never
	for _, p := range n.trackedPods {
		if !p.running {
			continue
		}
		p.updateCPU()
		untilMemoryLimit := p.updateMemory(&s.clock)
		untilKill = min(untilKill, untilMemoryLimit)
		untilOwnDiskLimit := p.updateDisk()
		untilDiskLimit = min(untilDiskLimit, untilOwnDiskLimit)
		cpuWanted += p.roundedCPU()
		k.use[kubelet.Memory].add(p.memory)
		k.use[kubelet.Disk].add(p.disk)
		if n.agent != nil && p.shape.QoS == corev1.PodQOSBestEffort {
			k.bestEffortMemory.add(p.memory)
		}
	}
	k.shareCPU(cpuWanted)

	wait := min(untilKill, k.use[kubelet.Memory].timeToExceed(k.thresholds.Ceiling), k.bestEffortMemory.timeToExceed(k.bestEffortCap()))
	if n.inColocationPool() {
		wait = min(wait, timeToFinishJob(n))
	}
	k.scheduleCheck(min(s.now+wait, k.nextEvictionPass(untilDiskLimit)))
}

// scheduleCheck replaces the next check. One after the current step is dropped, because each step begins with a sync.
func (k *nodeKubelet) scheduleCheck(moment time.Duration) {
	if moment > k.sim.stepEnd {
		moment = never
	}
	if moment != k.nextCheck && moment != never {
		k.sim.at(moment, k.check)
	}
	k.nextCheck = moment
}

// check acts on the limits and the thresholds that have been crossed. It does nothing if its timer has been replaced.
func (k *nodeKubelet) check() {
	s, n := k.sim, k.node
	if k.nextCheck != s.now || n.state != up {
		return
	}
	k.nextCheck = never
	s.dirtyNodes.mark(n)
	s.fastPath.leaveAll(n)
	if n.inColocationPool() {
		s.batch.finishJobs(n)
	}
	k.enforceMemoryLimits()
	if s.now%kubelet.Period == 0 && s.now > k.eviction.lastPass {
		k.runEvictionPass()
	}
}

// bestEffortCap returns the memory limit that the agent has set on the BestEffort cgroup, or infinity.
func (k *nodeKubelet) bestEffortCap() float64 {
	if a := k.node.agent; a != nil && a.memoryCap != 0 {
		return float64(a.memoryCap)
	}
	return math.Inf(1)
}

// startPod starts a bound pod, unless the node is not up, or the pod has to wait for the room of pods that it preempted.
func (k *nodeKubelet) startPod(p *pod) {
	s, n := k.sim, k.node
	awaitsVictim := slices.ContainsFunc(n.trackedPods, func(other *pod) bool { return other.phase == terminating && other.Priority < p.Priority })
	overfull := !cluster.Amounts{}.Within(s.model.Free(n.id))
	if n.state != up || (awaitsVictim && overfull) {
		return
	}
	s.dirtyNodes.mark(n)
	p.phase = started
	p.running = true
	p.everStarted = true
	if p.isNew() {
		p.Started = s.date()
	}
	for i := range p.containers {
		k.startContainer(p, &p.containers[i])
	}
}

// startContainer starts a container. The pod becomes ready once all its containers have run for the scenario's PodStart.
func (k *nodeKubelet) startContainer(p *pod, c *container) {
	s := k.sim
	s.dirtyNodes.mark(k.node)
	c.running = true
	c.startedAt = s.now
	c.targetMemory = noTarget
	s.after(s.scenario.PodStart, func() {
		starting := func(c container) bool { return !c.running || s.now < c.startedAt+s.scenario.PodStart }
		if p.phase == started && p.running && !p.unreadyInInput && !slices.ContainsFunc(p.containers, starting) {
			s.setReady(p, true)
		}
	})
}

func (k *nodeKubelet) startWaitingPods() {
	for _, p := range k.node.trackedPods {
		if p.phase == bound {
			k.startPod(p)
		}
	}
}

// podRemoved starts what was waiting for a pod's room, and goes on evicting if the pod was the last victim.
func (k *nodeKubelet) podRemoved(p *pod) {
	k.startWaitingPods()
	if k.eviction.victim == p {
		k.eviction.victim = nil
		k.sim.afterUnlessChanged(k.node, 0, k.runEvictionPass)
	}
	if p.PerNode || k.lacksDaemon {
		k.sim.afterUnlessChanged(k.node, kubelet.Period, k.startDaemons)
	}
}

// startDaemons creates and starts each DaemonSet pod and static pod that the node lacks, if the kubelet would admit it.
func (k *nodeKubelet) startDaemons() {
	s, n := k.sim, k.node
	k.lacksDaemon = false
	for _, slot := range n.daemons {
		if slices.ContainsFunc(n.pods, func(p *pod) bool { return p.slot == slot }) {
			continue
		}
		requests := s.shapes.Reserved(slot.Pod).Requests
		fits := requests == cluster.Amounts{} || requests.Within(s.model.Free(n.id))
		if !fits || k.eviction.signals[kubelet.Disk].tainted || toleratedFor(slot.Pod, n) == 0 {
			k.lacksDaemon = true
			continue
		}
		p := s.createPod(slot)
		s.bindPod(p, n)
		k.startPod(p)
	}
}
