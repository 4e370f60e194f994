package agent

import (
	"time"

	"plimsoll.dev/plimsoll/internal/agent/cgroup"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file tells apart the waiting that a pod's own limits cause from the waiting that its neighbours may cause. The
// receiver, groupSampler, reads one pod's cgroup and keeps its latest measurements.

// cpuPeriod is the kubelet's default period for CPU limits.
const cpuPeriod = 100 * time.Millisecond

// limitCounts are the counters that tell how much of a stall a pod's own limits explain. A stall is the share
// of time, from 0 to 1, in which a pod waited for CPU or memory, as the kernel's pressure stall information (PSI) gives it.
type limitCounts struct {
	at time.Time
	// periods is read for CPU. It counts the CFS periods in which the pod was throttled.
	periods cgroup.Periods
	// reclaims and machineScanned are read for memory. machineScanned counts the pages that the kernel
	// scanned for reclaim because the whole node was short of memory.
	reclaims       cgroup.Reclaims
	machineScanned int64
}

// measureStall updates a pod's stall on a resource, and the part of it that the pod's own limits explain. It reads the
// counters for that part only while the stall is over the threshold. At the first reading over the threshold, the whole
// stall is put down to the pod's own limits, because the counters show nothing until they have been read twice.
func (g *groupSampler) measureStall(now time.Time, r cluster.Resource, thresholdPercent int32, proc *cgroup.Meter) error {
	total, err := g.Meter.Stall(string(r.Name()))
	if err != nil {
		return err
	}
	stall, _ := g.stalls[r].rate(now, total)
	before := g.limits[r]
	g.PodReading.Stall[r] = stall
	g.OwnStall[r] = 0
	g.limits[r] = limitCounts{}
	if 100*stall <= float64(thresholdPercent) {
		return nil
	}
	after := limitCounts{at: now}
	if r == cluster.CPU {
		after.periods, err = g.group.Periods()
	} else {
		after.reclaims, err = g.Reclaims()
		after.machineScanned = proc.MachineScanned()
	}
	g.limits[r] = after
	switch {
	case before.at.IsZero():
		g.OwnStall[r] = stall
	case r == cluster.CPU:
		g.OwnStall[r] = min(stall, throttledShare(before, after))
	default:
		g.OwnStall[r] = stall * limitReclaimShare(before, after)
	}
	return err
}

// throttledShare returns the most of the time between two readings that a pod can have waited for its own CPU limit.
func throttledShare(before, after limitCounts) float64 {
	byPeriods := time.Duration(after.periods.Throttled-before.periods.Throttled) * cpuPeriod
	byTime := after.periods.ThrottledTime - before.periods.ThrottledTime
	return max(0, min(byPeriods, byTime).Seconds()/after.at.Sub(before.at).Seconds())
}

// limitReclaimShare returns the share of the reclaim between two readings that was for a pod's own limit, and not for the node.
func limitReclaimShare(before, after limitCounts) float64 {
	overHigh := after.reclaims.High > before.reclaims.High
	atMax := after.reclaims.Max > before.reclaims.Max
	inPod := max(0, after.reclaims.Scanned-before.reclaims.Scanned)
	forMachine := max(0, after.machineScanned-before.machineScanned)
	switch {
	case overHigh && forMachine == 0: // The kernel slows a pod that is over memory.high, even if it has nothing to reclaim.
		return 1
	case (!overHigh && !atMax) || inPod == 0:
		return 0
	default:
		return float64(inPod) / float64(inPod+forMachine)
	}
}
