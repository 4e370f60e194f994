package simulator

import (
	"cmp"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
)

// memoryTolerance is how many bytes a container's memory may have drifted from its target by rounding.
const memoryTolerance = 1

// fastPath skips the work for pods and nodes on which nothing happens. It changes no result.
//
// A step is one sampling interval of the history, and the feed has each container's sample for it. At most steps, most pods
// use exactly what the history says, within their limits. Such a pod is on the fast path: its samples are added straight to
// its node's totals, and its own cpu and memory fields are not updated. Code that reads or changes those fields must call
// leave first. A pod can enter again at the end of a step.
//
// A node whose pods are all on the fast path is idle. Its kubelet does not run until the totals cross a threshold.
//
// The pods of autoscaled workloads use a multiple of their samples, and are handled in fastpath_scaled.go.
type fastPath struct {
	sim  *simulation
	feed *replay.Feed
	// disabled is set if the simulation has node agents, which read every pod at every tick.
	disabled bool

	// entries and owners are indexed like the feed's samples, so that a step reads both in order.
	// They have the container on the fast path that uses each sample, and its pod.
	entries []fastPathEntry
	owners  []*pod
	// totals and idle are indexed by node ID.
	totals []nodeTotals
	idle   []idleState
	// loadChanged lists the autoscaled workloads whose load factor has changed at the current moment.
	loadChanged []*workload
}

// fastPathEntry is all that a step needs to know of a container on the fast path.
type fastPathEntry struct {
	// node is Nowhere if the entry is unused.
	node placement.NodeID
	// limits are at most the container's.
	limits [cluster.Resources]float32
}

// nodeTotals sums the use of one node's containers on the fast path, in the current step.
type nodeTotals struct {
	// cpu adds up float32 values, so it is exact in any order.
	cpu                        float64
	memoryAtStart, memoryAtEnd float64
}

// idleState is all that a step needs to know of an idle node.
type idleState struct {
	// active is whether the node is idle. The other fields are valid only while it is.
	active      bool
	absent      bool
	allocatable [cluster.Resources]float64
	// memoryThreshold is the least memory use at which the kubelet or the kernel acts.
	memoryThreshold float64
}

func newFastPath(s *simulation, feed *replay.Feed) fastPath {
	return fastPath{
		sim: s, feed: feed,
		disabled: s.options.noFastPath || s.scenario.Batch != nil || s.scenario.Spec.Assume.Online != nil,
		entries:  slices.Repeat([]fastPathEntry{{node: placement.Nowhere}}, len(feed.Samples)),
		owners:   make([]*pod, len(feed.Samples)),
	}
}

func (f *fastPath) addNode() {
	f.totals = append(f.totals, nodeTotals{})
	f.idle = append(f.idle, idleState{})
}

func newFastPathEntry(n *node, c *container) fastPathEntry {
	return fastPathEntry{node: n.id, limits: [...]float32{float32(c.limits[cpu] / (1 + roundoff)), float32(c.limits[memory] / (1 + roundoff))}}
}

// admits reports whether a sample is within the limits. A gap is NaN, and so is not.
func (e *fastPathEntry) admits(s *replay.Sample) bool {
	return !s.Killed && !s.Throttled && s.Use[cpu] <= e.limits[cpu] && s.Use[memory] <= e.limits[memory]
}

// add adds a sample to the totals, or with a sign of -1 subtracts it.
func (t *nodeTotals) add(s *replay.Sample, sign float64) {
	t.cpu += sign * float64(s.Use[cpu])
	t.memoryAtStart += sign * float64(s.PreviousMemory)
	t.memoryAtEnd += sign * float64(s.Use[memory])
}

// useOn returns the millicores and the memory that a node's pods on the fast path use from now on.
func (f *fastPath) useOn(n *node) (millicores float64, bytes ramp) {
	t := &f.totals[n.id]
	return t.cpu, f.sim.rampInStep(t.memoryAtStart, t.memoryAtEnd)
}

// beginStep sums the new samples by node, and takes the pods off the fast path that cross a limit in this step.
func (f *fastPath) beginStep() {
	clear(f.totals)
	var leaving []*pod
	samples, totals := f.feed.Samples[:len(f.entries)], f.totals
	for i := range f.entries {
		e := &f.entries[i]
		if e.node == placement.Nowhere {
			continue
		}
		totals[e.node].add(&samples[i], +1)
		if !e.admits(&samples[i]) {
			leaving = append(leaving, f.owners[i])
		}
	}
	for _, p := range leaving {
		f.leave(p)
	}
}

// endStep advances the nodes that are not idle to the end of the step. Then every pod that can enters the fast path.
func (f *fastPath) endStep() {
	for id, n := range f.sim.nodes {
		if f.idle[id].active {
			continue
		}
		n.kubelet.advance()
		if !f.disabled {
			f.enterAll(n)
			f.tryIdle(n)
		}
	}
}

// enterAll moves those of a node's pods to the fast path that have caught up with their samples.
func (f *fastPath) enterAll(n *node) {
	anyEntered := false
	for _, p := range n.trackedPods {
		w := p.workload
		switch {
		case w.leak != nil || w.scenarioPlaceholder || !isQuiet(p):
		case w.hpa != nil && p.ready:
			f.tryEnterScaled(p)
		case w.hpa == nil && w.loadFactor == 1:
			f.tryEnter(p)
		}
		anyEntered = anyEntered || p.onFastPath
	}
	if anyEntered {
		n.trackedPods = slices.DeleteFunc(n.trackedPods, func(p *pod) bool { return p.onFastPath })
	}
}

// isQuiet reports whether a pod runs with enough CPU, uses no disk, and has no limit on the pod as a whole.
func isQuiet(p *pod) bool {
	return p.phase == started && p.running && p.cpu.satisfied() && p.disk == (ramp{}) && math.IsInf(min(p.limits[cpu], p.limits[memory]), 1)
}

// tryEnter moves a pod that is not autoscaled to the fast path, if each container uses exactly its sample and no other pod
// on the fast path uses the same samples.
func (f *fastPath) tryEnter(p *pod) {
	for i := range p.containers {
		c := &p.containers[i]
		sample, entry := c.sample.Current(), newFastPathEntry(p.node, c)
		atSample := c.targetTime <= f.sim.now && c.targetMemory == float64(sample.Use[memory]) &&
			math.Abs(c.memory.level-c.targetMemory) <= memoryTolerance
		if !c.running || !atSample || !entry.admits(sample) || f.entries[c.sample.Index].node != placement.Nowhere {
			return
		}
	}
	p.onFastPath = true
	for i := range p.containers {
		c := &p.containers[i]
		f.entries[c.sample.Index] = newFastPathEntry(p.node, c)
		f.owners[c.sample.Index] = p
	}
}

// leave takes a pod off the fast path, if it is on it, and brings the pod's use up to date.
func (f *fastPath) leave(p *pod) {
	if !p.onFastPath {
		return
	}
	n := p.node
	f.wakeNode(n)
	f.restore(p)
	at, _ := slices.BinarySearchFunc(n.trackedPods, p, func(a, b *pod) int { return cmp.Compare(a.bindOrder, b.bindOrder) })
	n.trackedPods = slices.Insert(n.trackedPods, at, p)
}

// leaveAll takes all of a node's pods off the fast path. The node's kubelet must have been advanced.
func (f *fastPath) leaveAll(n *node) {
	for _, p := range n.pods {
		if p.onFastPath {
			f.restore(p)
		}
	}
	n.trackedPods = append(n.trackedPods[:0], n.pods...)
}

// restore moves a pod's use from its node's totals back to the pod's own fields.
func (f *fastPath) restore(p *pod) {
	if p.workload.hpa != nil {
		f.restoreScaledContainers(p)
	} else {
		f.restoreContainers(p)
	}
	p.onFastPath = false
	p.memory = ramp{}
	var millicores float64
	for i := range p.containers {
		p.memory.add(p.containers[i].memory)
		millicores += p.containers[i].cpu
	}
	p.cpu = podCPU{demand: millicores, wanted: millicores, granted: millicores}
}

func (f *fastPath) restoreContainers(p *pod) {
	for i := range p.containers {
		c := &p.containers[i]
		sample := c.sample.Current()
		f.entries[c.sample.Index].node = placement.Nowhere
		f.owners[c.sample.Index] = nil
		f.totals[p.node.id].add(sample, -1)
		c.cpu = float64(sample.Use[cpu])
		c.targetMemory = float64(sample.Use[memory])
		c.memory = f.sim.rampInStep(float64(sample.PreviousMemory), c.targetMemory)
	}
}

// tryIdle makes a node idle if it is absent, or if all its pods are on the fast path and its kubelet has no pressure to watch.
func (f *fastPath) tryIdle(n *node) {
	k := &n.kubelet
	memoryLine, diskLine := &k.thresholds.Lines[kubelet.Memory], &k.thresholds.Lines[kubelet.Disk]
	underPressure := k.eviction.signals[kubelet.Memory].tainted || k.eviction.signals[kubelet.Disk].tainted || min(diskLine.Hard, diskLine.Soft) < 0
	nothingToDo := n.state == up && len(n.trackedPods) == 0 && k.nextCheck == never && !underPressure
	if !nothingToDo && n.state != absent {
		return
	}
	f.idle[n.id] = idleState{
		active:          true,
		absent:          n.state == absent,
		allocatable:     [...]float64{float64(n.allocatable[cpu]), float64(n.allocatable[memory])},
		memoryThreshold: min(memoryLine.Hard, memoryLine.Soft, k.thresholds.Ceiling),
	}
	k.use = [kubelet.Signals]ramp{}
}

// staysIdle reports whether a node is idle, and its totals neither cross a threshold nor set a new peak for the cluster.
func (f *fastPath) staysIdle(id placement.NodeID) bool {
	idle, t, peak := &f.idle[id], &f.totals[id], &f.sim.meter.peak
	return idle.active && t.cpu <= idle.allocatable[cpu]*min(1, peak[cpu]) &&
		max(t.memoryAtStart, t.memoryAtEnd)*(1+roundoff) <= min(idle.memoryThreshold, idle.allocatable[memory]*peak[memory])
}

// wakeNode ends a node's idleness, if it is idle, and advances its kubelet to the current moment.
func (f *fastPath) wakeNode(n *node) {
	f.idle[n.id].active = false
	n.kubelet.advance()
}

// isSteady reports whether no step of the history can give a workload's controller work, or change its load factor, which
// multiplies its pods' recorded CPU.
func (f *fastPath) isSteady(w *workload) bool {
	s := f.sim
	if s.options.noFastPath || w.Autoscaled || w.PodsVary() || w.Workload == s.scenario.Batch {
		return false
	}
	if w.rollout != nil || w.pending > 0 || w.availability.degraded {
		return false
	}
	if !w.sharesLoad {
		return true
	}
	differsFromHistory := func(slot *replay.Slot) bool { return !slot.Pod.Ready || w.podsInSlot[slot] != 1 }
	return w.ready == len(w.pods) && len(w.pods) == len(w.Slots) && !slices.ContainsFunc(w.Slots, differsFromHistory)
}
