package simulator

import (
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file simulates the memory and disk that containers use. The history has one sample for each step, or sampling
// interval, and memory moves towards it in a straight line. All amounts are in bytes.

const (
	// minFillTime is the least time that memory takes to follow a start or a change of load, unless a step is shorter.
	minFillTime = time.Minute
	// noTarget is the targetMemory of a container that has just started. It differs from every real target.
	noTarget = -1
	// justOverLimit multiplies a declared limit to give the least demand that crosses the cgroup's limit.
	justOverLimit = 1 + 1.1*roundoff
)

// fillDeadline returns when memory reaches a target that is set now, at the earliest.
func (c *clock) fillDeadline() time.Duration { return c.now + min(c.stepLength, minFillTime) }

// updateMemory sets the rate at which each container's memory moves towards its demand.
// It returns how long it takes until a container or the whole pod is over its limit.
func (p *pod) updateMemory(clock *clock) time.Duration {
	wait := never
	leaker := p.leakingContainer()
	p.memory = ramp{}
	for i := range p.containers {
		c := &p.containers[i]
		if !c.running {
			continue
		}
		target := c.memoryDemand(p.node, clock)
		if c.alreadyWarm { // The memory that its request guarantees was certainly there before the start.
			c.alreadyWarm = false
			c.memory.level = min(target, float64(c.Requests[memory]))
		}
		if target != c.targetMemory {
			c.targetMemory = target
			c.targetTime = clock.fillDeadline()
		}
		arrival := max(c.targetTime, clock.stepEnd)
		if c.awaitsRecordedKill(clock) {
			// The history does not say when in the step the kill was, so the kills of replicas are spread over the step.
			arrival = max(clock.now+time.Millisecond, clock.stepEnd-time.Duration(float64(clock.stepLength)*p.slot.Position))
		}
		if c == leaker && !p.workload.leak.disk {
			target += p.workload.leak.bytesBetween(c.startedAt, arrival)
		}
		c.memory.rate = 0
		if arrival > clock.now {
			c.memory.rate = (target - c.memory.level) / (arrival - clock.now).Seconds()
		}
		p.memory.add(c.memory)
		if target > c.limits[memory] || c.memory.level > c.limits[memory] {
			wait = min(wait, c.memory.timeToExceed(c.limits[memory]))
		}
	}
	return min(wait, p.memory.timeToExceed(p.limits[memory]))
}

// memoryDemand returns the bytes that the container needs at its current load, without any leak. With no history
// that is its request. In a step in which the history has an OOM kill, it is just over the limit of that time.
func (c *container) memoryDemand(n *node, clock *clock) float64 {
	sample := c.sample.Current()
	var demand float64
	if usage.IsGap(sample.Use[memory]) {
		demand = float64(c.Requests[memory])
	} else {
		demand = sample.MemoryUnderLoad(min(c.cpu, float64(n.allocatable[cpu])), c.memoryPerCPU)
	}
	if sample.Killed && c.killedInStep != clock.stepEnd {
		demand = max(demand, float64(c.recordedLimits[memory])*justOverLimit)
	}
	return demand
}

// awaitsRecordedKill reports whether the history has an OOM kill in this step
// that has not happened yet, and the container still has the limit at which it was killed.
func (c *container) awaitsRecordedKill(clock *clock) bool {
	return c.sample.Current().Killed && c.killedInStep != clock.stepEnd && c.Limits[memory] > 0 && c.Limits[memory] == c.recordedLimits[memory]
}

// updateDisk sets the rate at which the pod fills its ephemeral storage, which only a leak does.
// It returns how long it takes until the pod is over its limit.
func (p *pod) updateDisk() time.Duration {
	p.disk.rate = 0
	if p.leakingContainer() != nil && p.workload.leak.disk {
		p.disk.rate = p.workload.leak.bytesPerSecond
	}
	if p.disk == (ramp{}) || p.shape.DiskLimit == 0 || p.phase == terminating {
		return never
	}
	return p.disk.timeToExceed(float64(p.shape.DiskLimit))
}

// leak is a leak of memory or disk that a scenario has begun in one workload.
type leak struct {
	beganAt        time.Duration
	bytesPerSecond float64
	disk           bool
	// slots has the replicas that leak. A slot stands for one of today's pods, and for any pod that replaces it.
	slots map[*replay.Slot]bool
}

// bytesBetween returns how much a container has leaked from its start until a moment.
func (l *leak) bytesBetween(containerStart, moment time.Duration) float64 {
	return l.bytesPerSecond * (moment - max(containerStart, l.beganAt)).Seconds()
}

// leakingContainer returns the first container that is not a sidecar if the pod leaks, and otherwise nil.
func (p *pod) leakingContainer() *container {
	if l := p.workload.leak; l == nil || !l.slots[p.slot] {
		return nil
	}
	i := slices.IndexFunc(p.containers, func(c container) bool { return c.Type == v1alpha1.ContainerApp })
	if i < 0 {
		return nil
	}
	return &p.containers[i]
}
