package usage

import (
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	// sustainedDuration is how long usage must last to count as a level rather than a spike.
	sustainedDuration = time.Hour
	// startupDuration is how long after its first sample a container counts as starting.
	startupDuration = 10 * time.Minute
	day             = 24 * time.Hour
	// HeavyThrottling is the share of throttled periods that makes a step count as throttled.
	HeavyThrottling = 0.25
)

// Profile summarises the usage history of one container of a workload, over all the pods that ran it. CPU is in
// millicores and memory in bytes. The window is the part of the history that is summarised, and a step is one sampling
// interval.
type Profile struct {
	Workload  *cluster.Workload
	Container string

	// All covers the window. Early covers only its first two thirds, so that sizes which are fitted on those can be
	// tested on the rest.
	All, Early [cluster.Resources]Levels
	// Current is what the container is sized on. It is All, unless the level has shifted or the replicas are unequal.
	Current [cluster.Resources]Levels
	// Shifts holds the lasting rise or fall in use that is in force, if there is one.
	Shifts [cluster.Resources]*Shift
	// Uneven is whether the busiest replica uses far more CPU than the others, as a leader does.
	Uneven bool
	// MissesWeekdays is whether some hours of the day in which the container runs have been seen only at weekends.
	MissesWeekdays bool
	// LatePeak is the highest memory use after the early part.
	LatePeak float64
	// PeakEver is the highest memory use, in the window or before it.
	PeakEver float64
	// PeakRSS is the most memory that was not page cache, or 0 if that is unknown.
	PeakRSS int64
	// StartupCPU is the highest use in any pod's first minutes.
	StartupCPU float64
	// StartupWork is the most CPU that a pod used in its first minutes, in millicore-seconds. It is 0 if no pod was
	// seen to start.
	StartupWork float64
	// KillsUnknown is whether a pod that is gone ran the container while OOM kills were not recorded.
	KillsUnknown bool
	// HiddenRestarts is whether the container has restarted for reasons that neither its status nor the history gives.
	HiddenRestarts bool

	// Samples counts the samples in the window, over all the pods.
	Samples int
	// Pods counts the pods that have samples in the window.
	Pods int
	// OOMKills counts the kills in the window, and LiveOOMKills counts those of pods that still run.
	OOMKills, LiveOOMKills int
	// Throttling covers all the pods. LiveThrottling covers only those that still run, and so have today's limit.
	Throttling, LiveThrottling Throttling
	// Leak is set if memory grows steadily and does not level off.
	Leak *Leak
	// Days divides the window into 24-hour periods, oldest first. The last one ends with the window.
	Days []Day

	// wrongUnit is whether this container's memory, like most other containers', seems to be given in KiB or MiB
	// instead of bytes.
	wrongUnit bool
	// stale says why the container's samples are too old to use, or is "".
	stale string

	// index is the profile's position in Usage.profiles.
	index      int
	levelStats [cluster.Resources]levelStats
	// hourly holds the busiest replica's mean use in each hour. It is freed once the history has been read.
	hourly [cluster.Resources]hourly
	// memoryHour is the fullest replica's memory in the hour that is being read.
	memoryHour partialHour
	// basePods is the number of pods that are taken to run at all times, and extraPods counts the pods beyond that
	// number at each step.
	basePods  int32
	extraPods timelineBuilder
	// presentPods counts the pods up to basePods at each step. It is nil unless scale-downs are looked for.
	presentPods *timelineBuilder
	// growth summarises the trends of the pods' memory.
	growth growth
	// coupling holds the sums for a regression of each pod's memory on its own CPU use.
	coupling moments
}

// Throttling summarises the throttled share of CFS periods.
type Throttling struct {
	Samples int
	// Heavy counts the samples in which a quarter or more of the periods were throttled.
	Heavy int
	// sum adds up the throttled shares of the samples.
	sum float64
}

func (t *Throttling) add(share float32) {
	t.Samples++
	t.sum += float64(share)
	if share >= HeavyThrottling {
		t.Heavy++
	}
}

// Mean returns the mean throttled share. Samples must not be zero.
func (t *Throttling) Mean() float64 { return t.sum / float64(t.Samples) }

// Day is a container's use over 24 hours.
type Day struct {
	// From is when the day starts. Steps counts its steps that have a sample, and Peak is its highest sample.
	From  time.Time
	Steps [cluster.Resources]int
	Peak  [cluster.Resources]float64

	// sum adds up the level of each step, and floor is the lowest level of memory. A step's level is the replicas' mean
	// CPU, or their highest memory.
	sum   [cluster.Resources]float64
	floor float64
}

// lowerFloor updates the floor with more levels of memory. It must be called before they are counted in Steps.
func (d *Day) lowerFloor(levels []float32) {
	known := d.Steps[cluster.Memory] > 0
	for _, level := range levels {
		if !IsGap(level) && (!known || float64(level) < d.floor) {
			d.floor = float64(level)
			known = true
		}
	}
}

// Mean returns the day's mean use. Steps[r] must not be zero.
func (d *Day) Mean(r cluster.Resource) float64 { return d.sum[r] / float64(d.Steps[r]) }

// Quantile returns a quantile of the window's use. All[r].Steps must not be zero.
func (p *Profile) Quantile(r cluster.Resource, q float64) float64 {
	return p.levelStats[r].histogram.Quantile(q)
}

// Steady reports whether the history of a resource describes any replica as it is today: the level has not shifted,
// and the replicas are alike.
func (p *Profile) Steady(r cluster.Resource) bool {
	return p.Shifts[r] == nil && (r == cluster.Memory || !p.Uneven)
}

// Throttled reports whether a CPU limit, in millicores, has been holding the container back, so that its usage is only
// a lower bound on its demand. The signs are a record of throttling, or usage that stays at the limit.
func (p *Profile) Throttled(limit int64) bool { return p.throttled(p.Throttling, limit) }

// StillThrottled is Throttled without the record of pods that are gone, which may have had a lower limit. For a Job
// those pods do count, because all its pods end.
func (p *Profile) StillThrottled(limit int64) bool {
	return p.throttled(p.LiveThrottling, limit) || (p.Workload.RunsToCompletion && p.Throttled(limit))
}

func (p *Profile) throttled(t Throttling, limit int64) bool {
	if limit == 0 {
		return false
	}
	const (
		leastMeanShare = 0.05 // of CFS periods that were throttled
		nearLimit      = 0.95 // P99 use as a share of the limit
	)
	oftenHeavy := t.Heavy*100 > t.Samples // in over 1% of the samples
	if t.Samples > 0 && (t.Mean() >= leastMeanShare || oftenHeavy) {
		return true
	}
	return p.All[cluster.CPU].Steps > 0 && p.Quantile(cluster.CPU, 0.99) >= nearLimit*float64(limit)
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
