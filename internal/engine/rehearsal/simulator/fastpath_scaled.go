package simulator

import (
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// The fast path adds the use of a pod that is within its limits straight to its node's totals, so that the kubelet need not
// track the pod. This file has the fast path for workloads with an HPA. Such a pod uses its recorded CPU multiplied by the
// workload's load factor, which changes at every step (sampling interval) and whenever a replica comes or goes. So each
// workload keeps its containers in one compact list, and a change of the factor reads only that list.

// scaledWorkload is the fast path's state for one workload with an HPA.
type scaledWorkload struct {
	// containers has those of all the workload's pods, on the fast path or not, in the order of the pods.
	containers []scaledContainer
	// summedInStep is the end of the last step in which the containers were added to their nodes' totals.
	summedInStep time.Duration
	// queued is whether the workload is in fastPath.loadChanged.
	queued bool
	// cpuUsed and cpuRequested sum the containers, in millicores. They are valid if
	// cpuSumsValid is set: every container has a CPU request, and has been on the fast path since the sums were taken.
	cpuUsed, cpuRequested float64
	cpuSumsValid          bool
}

// scaledContainer is one container of a workload with an HPA.
type scaledContainer struct {
	pod       *pod
	container *container
	requests  cluster.Amounts
	sample    replay.SampleRef

	// The other fields replace the container's own while onFastPath is set.
	fastPathEntry
	onFastPath bool
	// cpu is in millicores, and memoryPerCPU is the bytes needed for each millicore beyond the recorded use.
	memoryPerCPU, cpu float64
	// Memory changes by memoryRate bytes a second, and is at targetMemory at targetTime.
	targetMemory, memoryRate float64
	targetTime               time.Duration
}

func (c *scaledContainer) memoryAt(moment time.Duration) float64 {
	return c.targetMemory - c.memoryRate*fastSeconds(c.targetTime-moment)
}

// fastSeconds takes a fraction of the time of d.Seconds, and may differ from it in the last bit.
func fastSeconds(d time.Duration) float64 { return float64(d) * 1e-9 }

// containersOf returns the part of w.containers that belongs to a pod.
func (w *scaledWorkload) containersOf(p *pod) []scaledContainer {
	first := 0
	for first < len(w.containers) && w.containers[first].pod != p {
		first++
	}
	return w.containers[first:][:len(p.containers)]
}

// addPod must be called for each pod that is created, removePod for each that is removed, and requestsChanged for each that
// is resized.
func (f *fastPath) addPod(p *pod) {
	if p.workload.hpa == nil {
		return
	}
	w := &p.workload.scaled
	w.cpuSumsValid = false
	for i := range p.containers {
		c := &p.containers[i]
		w.containers = append(w.containers, scaledContainer{pod: p, container: c, requests: c.Requests, sample: c.sample})
	}
}

func (f *fastPath) removePod(p *pod) {
	w := &p.workload.scaled
	w.containers = slices.DeleteFunc(w.containers, func(c scaledContainer) bool { return c.pod == p })
}

func (f *fastPath) requestsChanged(p *pod) {
	if p.workload.hpa == nil {
		return
	}
	w := &p.workload.scaled
	w.cpuSumsValid = false
	containers := w.containersOf(p)
	for i := range containers {
		containers[i].requests = containers[i].container.Requests
	}
}

// tryEnterScaled moves a pod to the fast path if each container is within its limits, and its memory follows one straight line.
func (f *fastPath) tryEnterScaled(p *pod) {
	now := f.sim.now
	containers := p.workload.scaled.containersOf(p)
	for i := range containers {
		fast, c := &containers[i], containers[i].container
		fast.fastPathEntry = newFastPathEntry(p.node, c)
		fast.limits[cpu] = min(fast.limits[cpu], float32(float64(p.node.allocatable[cpu])/(1+roundoff)))
		fast.memoryPerCPU = c.memoryPerCPU
		fast.cpu = c.cpu
		fast.targetMemory = c.targetMemory
		fast.memoryRate = c.memory.rate
		fast.targetTime = max(c.targetTime, now)
		withinLimits := fast.admits(c.sample.Current()) && max(c.targetMemory, c.memory.level) <= c.limits[memory]
		if !c.running || !withinLimits || math.Abs(c.memory.level-fast.memoryAt(now)) > memoryTolerance {
			return
		}
	}
	p.onFastPath = true
	for i := range containers {
		containers[i].onFastPath = true
		f.addScaled(&containers[i], +1)
	}
}

// restoreScaledContainers copies the use of a pod's containers back to their own fields.
func (f *fastPath) restoreScaledContainers(p *pod) {
	w := &p.workload.scaled
	w.cpuSumsValid = false
	containers := w.containersOf(p)
	for i := range containers {
		fast, c := &containers[i], containers[i].container
		fast.onFastPath = false
		if w.summedInStep == f.sim.stepEnd {
			f.addScaled(fast, -1)
		}
		c.cpu = fast.cpu
		c.targetMemory = fast.targetMemory
		c.targetTime = fast.targetTime
		c.memory = ramp{level: max(0, fast.memoryAt(f.sim.now)), rate: fast.memoryRate}
	}
}

// addScaled adds a container to its node's totals, or with a sign of -1 subtracts it.
func (f *fastPath) addScaled(c *scaledContainer, sign float64) {
	t := &f.totals[c.node]
	atEnd := c.memoryAt(f.sim.stepEnd)
	t.cpu += sign * float64(float32(c.cpu))
	t.memoryAtStart += sign * (atEnd - c.memoryRate*fastSeconds(f.sim.stepLength))
	t.memoryAtEnd += sign * atEnd
}

// loadFactorComputed must be called whenever a workload with an HPA has had its load factor computed.
// The first call in a step applies the factor at once, while the containers are still in the processor's cache.
// After a later change the factor is applied by applyLoadChanges, once the controllers have settled.
func (f *fastPath) loadFactorComputed(w *workload, changed bool) {
	if w.scaled.summedInStep != f.sim.stepEnd {
		f.applyLoadFactor(w)
		return
	}
	if !changed {
		return
	}
	if !w.scaled.queued {
		w.scaled.queued = true
		f.loadChanged = append(f.loadChanged, w)
	}
	for i := range w.scaled.containers {
		if c := &w.scaled.containers[i]; c.onFastPath {
			f.sim.dirtyNodes.markUsageChanged(c.node)
		} else if c.pod.running {
			f.sim.dirtyNodes.mark(c.pod.node)
		}
	}
}

func (f *fastPath) applyLoadChanges() {
	for _, w := range f.loadChanged {
		f.applyLoadFactor(w)
	}
	f.loadChanged = f.loadChanged[:0]
}

// applyLoadFactor does for a workload's containers on the fast path what updateCPU and updateMemory
// do for a tracked pod. The pods that would cross a limit leave the fast path.
func (f *fastPath) applyLoadFactor(w *workload) {
	clock, scaled := &f.sim.clock, &w.scaled
	alreadySummed := scaled.summedInStep == clock.stepEnd
	scaled.summedInStep = clock.stepEnd
	scaled.queued = false
	scaled.cpuUsed, scaled.cpuRequested = 0, 0
	scaled.cpuSumsValid = true
	var leaving []*pod
	for i := range scaled.containers {
		c := &scaled.containers[i]
		if !c.onFastPath {
			scaled.cpuSumsValid = false
			continue
		}
		if alreadySummed {
			f.addScaled(c, -1)
		}
		sample := c.sample.Current()
		millicores := float64(float64(sample.Use[cpu]) * w.loadFactor) // The conversion forbids a fused multiply-add.
		target := sample.MemoryUnderLoad(millicores, c.memoryPerCPU)
		if sample.Killed || sample.Throttled || millicores > float64(c.limits[cpu]) || target > float64(c.limits[memory]) {
			leaving = append(leaving, c.pod)
		} else {
			c.cpu = millicores
			c.setTargetMemory(target, clock)
		}
		f.addScaled(c, +1)
		scaled.cpuUsed += c.cpu
		scaled.cpuRequested += float64(c.requests[cpu])
		scaled.cpuSumsValid = scaled.cpuSumsValid && c.requests[cpu] > 0
	}
	for _, p := range leaving {
		f.leave(p)
	}
}

func (c *scaledContainer) setTargetMemory(target float64, clock *clock) {
	level := c.memoryAt(clock.now)
	if target != c.targetMemory {
		c.targetMemory = target
		c.targetTime = clock.fillDeadline()
	}
	c.targetTime = max(c.targetTime, clock.stepEnd)
	c.memoryRate = 0
	if c.targetTime > clock.now {
		c.memoryRate = (target - level) / fastSeconds(c.targetTime-clock.now)
	}
}

// recordedCPU returns the millicores that the samples give to the serving pods of a workload with an HPA.
func (f *fastPath) recordedCPU(w *workload) (millicores float64) {
	for i := range w.scaled.containers {
		c := &w.scaled.containers[i]
		if use := c.sample.Current().Use[cpu]; c.onFastPath || (c.pod.serving() && !usage.IsGap(use)) {
			millicores += float64(use)
		}
	}
	return millicores
}

// measure sums the use and the requests of a workload's ready pods for an HPA metric,
// whether or not they are on the fast path. It returns zeros if a container has no request or no history.
func (f *fastPath) measure(w *workload, metric *hpaMetric) (used, requested float64) {
	if w.scaled.cpuSumsValid && metric.resource == cpu && metric.container == "" {
		return w.scaled.cpuUsed, w.scaled.cpuRequested
	}
	for i := range w.scaled.containers {
		c := &w.scaled.containers[i]
		if (!c.onFastPath && !c.pod.ready) || (metric.container != "" && metric.container != c.container.Name) {
			continue
		}
		if c.requests[metric.resource] == 0 || (!c.onFastPath && usage.IsGap(c.sample.Current().Use[metric.resource])) {
			return 0, 0
		}
		used += c.use(metric.resource, f.sim.now)
		requested += float64(c.requests[metric.resource])
	}
	return used, requested
}

// use returns the millicores or the bytes that the container uses now.
func (c *scaledContainer) use(r cluster.Resource, now time.Duration) float64 {
	switch {
	case c.onFastPath && r == memory:
		return c.memoryAt(now)
	case c.onFastPath:
		return c.cpu
	case r == memory:
		return c.container.memory.levelAfter(now - c.pod.node.kubelet.updatedAt)
	case c.pod.cpu.wanted > 0:
		return c.container.cpu * c.pod.cpu.granted / c.pod.cpu.wanted
	default:
		return 0
	}
}
