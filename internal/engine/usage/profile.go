package usage

import (
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	// sustained is how long usage must last to count as a level rather than a spike.
	sustained = time.Hour
	// startup is how long after its first sample a container counts as starting.
	startup = 10 * time.Minute
	day     = 24 * time.Hour
	// HeavyThrottling is the share of throttled periods that makes a step count as throttled.
	HeavyThrottling = 0.25
)

// Levels summarises a container's use of one resource over a stretch of history.
//
// CPU is pooled over the replicas. Memory is that of the fullest replica at
// each step, since one size has to hold every one of them.
type Levels struct {
	// Steps counts those with a sample. The rest is meaningless if it is zero.
	Steps  int
	Median float64
	// Busy is the mean use in the cluster's busiest steps, and at least the overall mean.
	Busy float64
	// High is the larger of P99 and the highest hourly mean, and at least Busy.
	// The hour keeps a weekly peak that P99 would drop.
	High float64
	Peak float64
}

// Profile is the history of one container of a workload, over all the pods that ran it.
type Profile struct {
	Workload  *cluster.Workload
	Container string

	// All covers the window, and Early the part of it that a backtest fits on.
	All, Early [cluster.Resources]Levels
	// Current is what the container is sized on. It is All, unless the level has shifted or the replicas are unequal.
	Current [cluster.Resources]Levels
	// Shifts holds the change of level that is in force, if there is one.
	Shifts [cluster.Resources]*Shift
	// Uneven is whether the busiest replica uses far more CPU than the others, as a leader does.
	Uneven bool
	// MissesWeekdays is whether some of the hours in which it runs have been seen only at weekends.
	MissesWeekdays bool
	// LatePeak is the highest memory use after the early part.
	LatePeak float64
	// PeakEver is the highest memory use, in the window or before it.
	PeakEver float64
	// PeakRSS is the most memory that was not page cache, or 0 if that is unknown.
	PeakRSS int64
	// StartupCPU is the highest use in any pod's first minutes.
	StartupCPU float64
	// StartupWork is the most CPU that a pod used in its first minutes, in millicore-seconds. It is 0 if no pod was seen to start.
	StartupWork float64
	// KillsUnknown is whether a pod that is gone ran the container while OOM kills were not recorded.
	KillsUnknown bool
	// HiddenRestarts is whether it has restarted for reasons that neither its status nor the history gives.
	HiddenRestarts bool

	Samples int
	// Pods counts those with samples.
	Pods int
	// OOMKills counts those in the window, and LiveOOMKills those of pods that still run.
	OOMKills, LiveOOMKills int
	// LiveThrottling is that of the pods that still run, and so under today's limit.
	Throttling, LiveThrottling Throttling
	// Leak is set if memory grows steadily and does not level off.
	Leak *Leak
	// Days divides the window into days that end when it does, oldest first.
	Days []Day

	// wrongUnit is whether its memory, and most other containers', seems to be in a larger unit than bytes.
	wrongUnit bool
	// stale says why its samples are too old, or is "".
	stale string

	index  int
	meters [cluster.Resources]meter
	hourly [cluster.Resources]hourly
	// memoryHour is the fullest replica's memory in the hour that is being read.
	memoryHour partialHour
	// extraPods counts the pods beyond basePods, which is Demand.Base.
	basePods  int32
	extraPods counter
	ramps     ramps
	// coupling sums the moments of each pod's memory against its own CPU.
	coupling moments
}

// Throttling summarises the throttled share of CFS periods.
type Throttling struct {
	Samples int
	// Heavy counts the samples in which a quarter or more of the periods were throttled.
	Heavy int
	sum   float64
}

func (t *Throttling) add(share float32) {
	if t.Samples, t.sum = t.Samples+1, t.sum+float64(share); share >= HeavyThrottling {
		t.Heavy++
	}
}

// Mean returns the mean throttled share. Samples must not be zero.
func (t *Throttling) Mean() float64 { return t.sum / float64(t.Samples) }

// Day is a container's use over 24 hours.
type Day struct {
	From  time.Time
	Steps [cluster.Resources]int
	Peak  [cluster.Resources]float64

	sum   [cluster.Resources]float64
	floor float64 // the least memory
}

// lowerFloor takes levels of memory that Steps does not count yet.
func (d *Day) lowerFloor(levels []float32) {
	known := d.Steps[cluster.Memory] > 0
	for _, level := range levels {
		if !IsGap(level) && (!known || float64(level) < d.floor) {
			d.floor, known = float64(level), true
		}
	}
}

// Mean returns the day's mean use. Steps[r] must not be zero.
func (d *Day) Mean(r cluster.Resource) float64 { return d.sum[r] / float64(d.Steps[r]) }

// Quantile returns a quantile of the window's use. All[r].Steps must not be zero.
func (p *Profile) Quantile(r cluster.Resource, q float64) float64 {
	return p.meters[r].histogram.Quantile(q)
}

// Steady reports whether the history of a resource can be replayed as it is for any replica at today's level.
func (p *Profile) Steady(r cluster.Resource) bool {
	return p.Shifts[r] == nil && (r == cluster.Memory || !p.Uneven)
}

// Throttled reports whether a CPU limit has been holding the container back,
// so that its usage is only a lower bound on its demand. Without a record of
// throttling, usage that sits at the limit is the sign.
func (p *Profile) Throttled(limit int64) bool { return p.throttled(p.Throttling, limit) }

// StillThrottled leaves out the record of pods that are gone, which may have had a lower limit. All of a Job's are.
func (p *Profile) StillThrottled(limit int64) bool {
	return p.throttled(p.LiveThrottling, limit) || (p.Workload.RunsToCompletion && p.Throttled(limit))
}

func (p *Profile) throttled(t Throttling, limit int64) bool {
	if limit == 0 {
		return false
	}
	if t.Samples > 0 && (t.Mean() >= 0.05 || t.Heavy*100 > t.Samples) {
		return true
	}
	return p.All[cluster.CPU].Steps > 0 && p.Quantile(cluster.CPU, 0.99) >= 0.95*float64(limit)
}

// MemoryPerCPU returns the bytes by which a pod's memory rises with each
// millicore of use, or 0 if its load explains under a quarter of its memory's swings.
func (p *Profile) MemoryPerCPU() float64 {
	const leastFit = 0.25
	if !p.coupling.rises(leastFit) {
		return 0
	}
	return p.coupling.xy / p.coupling.xx
}

// meter accumulates one resource's Levels.
type meter struct {
	histogram Histogram
	steps     int
	sum       float64
	hour      movingMean
	bestHour  float64
}

func (m *meter) levels() Levels {
	if m.steps == 0 {
		return Levels{}
	}
	return Levels{
		Steps:  m.steps,
		Median: m.histogram.Quantile(0.5),
		Busy:   m.sum / float64(m.steps),
		High:   min(max(m.histogram.Quantile(0.99), m.bestHour), m.histogram.Peak()),
		Peak:   m.histogram.Peak(),
	}
}

// movingMean is the mean of the last few steps. It starts again after a gap as long as itself.
type movingMean struct {
	ring        []float32
	added, next int
	last        int
	sum         float64
}

// addAll takes the steps from the first on, and returns the highest mean of a full ring among them, or zero.
func (m *movingMean) addAll(first int, values []float32) float64 {
	ring, added, next, last, sum, highest := m.ring, m.added, m.next, m.last, m.sum, 0.0
	for i, v := range values {
		if IsGap(v) {
			continue
		}
		if first+i-last > len(ring) {
			added, next, sum = 0, 0, 0
		}
		if added >= len(ring) {
			sum -= float64(ring[next])
		}
		ring[next], last, sum = v, first+i, sum+float64(v)
		if next++; next == len(ring) {
			next = 0
		}
		if added++; added >= len(ring) && sum > highest {
			highest = sum
		}
	}
	m.added, m.next, m.last, m.sum = added, next, last, sum
	return highest / float64(len(ring))
}
