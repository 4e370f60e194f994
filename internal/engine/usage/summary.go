package usage

import (
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file has the summary of a container's use that continuous sizing works from. Unlike a Profile, it is updated one
// step at a time and has a bounded size. A step is one sampling interval, and a period is a run of steps, normally an hour.

const (
	// SummaryPeriods is how many periods a Summary covers, which is normally a week.
	SummaryPeriods = hoursPerWeek
	// busyQuantile is the quantile of the periods' means that is taken as Levels.Busy.
	busyQuantile = 0.8
	// highQuantile is the quantile of the periods' peaks that is taken as Levels.High. With twelve steps in a period,
	// that is about the P99 of the samples.
	highQuantile = 0.9
	// heldPeriods is for how many whole periods a rise in use keeps the levels up.
	heldPeriods = 2
)

// recentMargin multiplies the recent use of a resource, to give the least level.
func recentMargin(r cluster.Resource) float64 {
	if r == cluster.CPU {
		return 1.1
	}
	return 1.15
}

// Summary is the use of one container of a workload over the last SummaryPeriods periods. It is stored as JSON, so the
// names of its fields must not change.
type Summary struct {
	// Periods lists those that have samples, oldest first. The last one may still get more.
	Periods []Period `json:"periods"`

	// recent holds the samples of the last period's length of time, oldest first.
	recent []StepUse
	// settled holds the levels of all the periods but the last. It is nil until they are needed.
	settled *[cluster.Resources]Levels
}

// Period is a container's use during one period. CPU is in millicores and memory in bytes.
type Period struct {
	// Start is in seconds since the Unix epoch.
	Start int64 `json:"start"`
	// Steps counts the steps that have a sample.
	Steps [cluster.Resources]int32   `json:"steps"`
	Mean  [cluster.Resources]float32 `json:"mean"`
	Peak  [cluster.Resources]float32 `json:"peak"`
	// StartupCPU is the highest use of a pod that had just started. Mean and Peak leave such pods' CPU out.
	StartupCPU float32 `json:"startupCPU,omitempty"`
	// PeakRSS is the most memory that was not page cache, or 0 if that is unknown.
	PeakRSS float32 `json:"peakRSS,omitempty"`
	// Throttled counts the steps in which a pod was heavily throttled, and Kills counts OOM kills.
	Throttled int32 `json:"throttled,omitempty"`
	Kills     int32 `json:"kills,omitempty"`
}

// StepUse is what the pods that run a container used in one step.
type StepUse struct {
	Time time.Time
	// Use has the memory of the fullest pod. It has the pods' mean CPU, or the busiest pod's if they are unequal.
	// A resource with no sample is a Gap.
	Use [cluster.Resources]float32
	// Throttled is whether any pod was heavily throttled.
	Throttled bool
	Kills     int32

	startupCPU, rss float32
}

// add appends a step, which must be later than all the others.
func (s *Summary) add(step StepUse, period time.Duration) {
	start := step.Time.Add(-time.Nanosecond).Truncate(period)
	if len(s.Periods) == 0 || s.last().Start != start.Unix() {
		s.forgetBefore(start.Add(-SummaryPeriods * period))
		s.Periods = append(s.Periods, Period{Start: start.Unix()})
	}
	p := s.last()
	for r, use := range step.Use {
		if !IsGap(use) {
			p.Steps[r]++
			p.Mean[r] += (use - p.Mean[r]) / float32(p.Steps[r])
			p.Peak[r] = max(p.Peak[r], use)
		}
	}
	p.StartupCPU = max(p.StartupCPU, step.startupCPU)
	p.PeakRSS = max(p.PeakRSS, step.rss)
	p.Kills += step.Kills
	if step.Throttled {
		p.Throttled++
	}
	expired := func(old StepUse) bool { return step.Time.Sub(old.Time) >= period }
	s.recent = append(slices.DeleteFunc(s.recent, expired), step)
}

func (s *Summary) forgetBefore(oldest time.Time) {
	s.Periods = slices.DeleteFunc(s.Periods, func(p Period) bool { return p.Start < oldest.Unix() })
	s.settled = nil
}

func (s *Summary) last() *Period { return &s.Periods[len(s.Periods)-1] }

// Latest returns the last step that has a sample. Its time is zero if there is none since the summary was loaded, or if s is nil.
func (s *Summary) Latest() StepUse {
	if s == nil || len(s.recent) == 0 {
		return StepUse{}
	}
	return s.recent[len(s.recent)-1]
}

// PeakMemory returns the most memory that any pod has used.
func (s *Summary) PeakMemory() float64 { return s.levels(cluster.Memory).Peak }

// Sustained returns the mean use over the last period's length of time. It works on a nil *Summary.
func (s *Summary) Sustained(r cluster.Resource) float64 {
	if s == nil {
		return 0
	}
	return meanUse(s.recent, r)
}

// RecentLevel returns the least level that the container's latest use calls for. Memory follows the last sample, because
// a shortage kills. CPU follows the last half of a period, so that a brief spike changes nothing.
func (s *Summary) RecentLevel(r cluster.Resource) float64 {
	latest := s.recent[len(s.recent)/2:]
	if r == cluster.Memory {
		latest = s.recent[max(0, len(s.recent)-1):]
	}
	use := meanUse(latest, r)
	whole := s.Periods[:len(s.Periods)-1]
	for _, p := range whole[max(0, len(whole)-heldPeriods):] {
		use = max(use, float64(p.Mean[r]))
	}
	return use * recentMargin(r)
}

func meanUse(steps []StepUse, r cluster.Resource) float64 {
	var sum, samples float64
	for _, step := range steps {
		if !IsGap(step.Use[r]) {
			sum += float64(step.Use[r])
			samples++
		}
	}
	return sum / max(1, samples)
}

// levels returns the levels that the container is sized on.
func (s *Summary) levels(r cluster.Resource) Levels {
	if s.settled == nil {
		whole := s.Periods[:len(s.Periods)-1]
		s.settled = &[cluster.Resources]Levels{levelsOf(whole, cluster.CPU), levelsOf(whole, cluster.Memory)}
	}
	levels := s.settled[r]
	levels.Steps += int(s.last().Steps[r])
	levels.Peak = max(levels.Peak, float64(s.last().Peak[r]))
	levels.Busy = max(levels.Busy, s.RecentLevel(r))
	levels.High = max(levels.High, levels.Busy)
	return levels
}

func levelsOf(periods []Period, r cluster.Resource) (levels Levels) {
	var means, peaks []float32
	for _, p := range periods {
		if p.Steps[r] > 0 {
			levels.Steps += int(p.Steps[r])
			means = append(means, p.Mean[r])
			peaks = append(peaks, p.Peak[r])
		}
	}
	if levels.Steps == 0 {
		return levels
	}
	slices.Sort(means)
	slices.Sort(peaks)
	rank := func(quantile float64) int { return int(math.Ceil(quantile*float64(len(means)))) - 1 }
	levels.Median = float64(means[rank(0.5)])
	levels.Busy = float64(means[rank(busyQuantile)])
	levels.High = float64(peaks[rank(highQuantile)])
	levels.Peak = float64(peaks[rank(1)])
	return levels
}

// profile converts the summary for a sizing.Recommender. Throttling up to the time throttledUntil was under a CPU limit
// that no longer applies.
func (s *Summary) profile(w *cluster.Workload, container string, throttledUntil time.Time) *Profile {
	p := &Profile{Workload: w, Container: container}
	for r := range cluster.Resources {
		p.All[r] = s.levels(r)
	}
	p.Current = p.All
	p.PeakEver = p.All[cluster.Memory].Peak
	p.Samples = p.All[cluster.Memory].Steps
	for _, period := range s.Periods {
		for r := range cluster.Resources {
			if period.Steps[r] > 0 {
				p.levelStats[r].histogram.Add(period.Peak[r])
			}
		}
		p.StartupCPU = max(p.StartupCPU, float64(period.StartupCPU))
		p.PeakRSS = max(p.PeakRSS, int64(period.PeakRSS))
		p.OOMKills += int(period.Kills)
		p.Throttling.Samples += int(period.Steps[cluster.Memory])
		p.Throttling.Heavy += int(period.Throttled)
		if period.Start > throttledUntil.Unix() {
			p.LiveThrottling.Heavy += int(period.Throttled)
		}
	}
	p.LiveThrottling.Samples = p.Throttling.Samples
	return p
}

// Shortened returns a copy of the last few periods to store. Its amounts are rounded up to three digits, so that they compress well.
func (s *Summary) Shortened(periods int) *Summary {
	short := &Summary{Periods: slices.Clone(s.Periods[max(0, len(s.Periods)-periods):])}
	for i := range short.Periods {
		p := &short.Periods[i]
		for _, amount := range []*float32{&p.Mean[cluster.CPU], &p.Mean[cluster.Memory], &p.Peak[cluster.CPU], &p.Peak[cluster.Memory]} {
			if *amount > 0 {
				const roundoff = 1e-3 // Without it, an amount would grow each time that it is stored.
				unit := math.Pow(10, math.Floor(math.Log10(float64(*amount)))-2)
				*amount = float32(math.Ceil(float64(*amount)/unit-roundoff) * unit)
			}
		}
	}
	return short
}
