package usage

import (
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file detects memory leaks in a usage history. A Profile summarises one container of a workload, over all its
// pods. A step is one sampling interval, and a column is a slice with a sample for each step, or NaN for a gap.

// Leak describes memory that grows steadily and does not level off.
type Leak struct {
	BytesPerDay float64
}

// These constants define a ramp: a trend of one pod's memory that rises steadily until it ends.
const (
	// restartDrop is the share of the previous sample below which a sample counts as a restart, and starts a new trend.
	restartDrop = 0.6
	// minFit is the least R² of a straight line through a ramp, and minRampSamples is its least number of samples.
	minFit         = 0.85
	minRampSamples = 6
	// The line must end at least minGrowth times as high as it starts, and at least minGrowthBytes higher.
	minGrowth      = 1.25
	minGrowthBytes = 32 * cluster.MiB
	// A sample is a new high if it is more than newHighFactor times the previous high.
	newHighFactor = 1.02
	// stillRising is the share of a ramp that must have passed at its last new high. It rules out memory that levels off.
	stillRising = 0.75

	// minRamp is the least length of a ramp that counts. A shorter one may be a morning's traffic or a garbage
	// collector's cycle.
	minRamp = 12 * time.Hour
	// minKilledRamp replaces minRamp for a container that has had OOM kills.
	minKilledRamp = 30 * time.Minute
	// longRamp is the length at which one ongoing ramp is a leak by itself, even in one replica of many.
	longRamp = 3 * day
)

// memoryTrend fits a straight line to one pod's memory since its last restart.
type memoryTrend struct {
	// first and last are the steps of its first and latest samples.
	first, last int
	// regression has the steps since first as x, and bytes as y.
	regression
	// previous is the latest sample.
	previous float64
	// high is the last new high, and highStep is its step.
	high     float64
	highStep int
}

// growth summarises the finished memory trends of all a profile's pods.
type growth struct {
	// samples counts the samples of all the trends.
	samples float64
	// long and short count the samples in ramps of at least minRamp and of at least minKilledRamp.
	long, short float64
	// ongoing is whether a ramp of at least longRamp lasts until the end of the history.
	ongoing bool
	// slope divided by weight is the mean growth of the ramps in bytes per step, weighted by their samples.
	slope, weight float64
}

// add adds a sample of y bytes. If the sample shows a restart, the trend so far is ended first.
func (s *memoryTrend) add(step int, y float64, grid Grid, into *growth) {
	if s.n > 0 && y < restartDrop*s.previous {
		s.end(grid, into, false)
	}
	if s.n == 0 {
		s.first = step
	}
	s.regression.add(float64(step-s.first), y)
	s.last = step
	s.previous = y
	if y > s.high*newHighFactor {
		s.high = y
		s.highStep = step
	}
}

// addAll is add for each sample of a column that starts at the step first. Nearly all samples take the faster addSteady.
func (s *memoryTrend) addAll(first int, column []float32, grid Grid, into *growth) {
	for i := 0; i < len(column); i++ {
		if !IsGap(column[i]) {
			s.add(first+i, float64(column[i]), grid, into)
			i += s.addSteady(column[i+1:])
		}
	}
}

// addSteady adds the samples that directly follow the latest, until it meets a gap, a restart or a new high. It
// returns the number that it added.
func (s *memoryTrend) addSteady(column []float32) (added int) {
	// The sums are copied so that they stay in registers.
	sx := s.x
	sxx := s.xx
	sy := s.y
	sxy := s.xy
	syy := s.yy
	x := float64(s.last - s.first)
	previous := s.previous
	ceiling := s.high * newHighFactor
	for _, sample := range column {
		y := float64(sample)
		if steady := y >= restartDrop*previous && y <= ceiling; !steady {
			break
		}
		x++
		previous = y
		added++
		sx += x
		sxx += x * x
		sy += y
		sxy += x * y
		syy += y * y
	}
	s.regression = regression{s.n + float64(added), sx, sxx, sy, sxy, syy}
	s.last += added
	s.previous = previous
	return added
}

// end adds the trend to a profile's summary, and starts a new trend. ongoing is whether the trend lasts until the end
// of the history.
func (s *memoryTrend) end(grid Grid, into *growth, ongoing bool) {
	into.samples += s.n
	if length := grid.Span(s.last - s.first + 1); length >= minKilledRamp {
		if slope, rising := s.rise(); rising {
			into.short += s.n
			if length >= minRamp {
				into.long += s.n
			}
			into.ongoing = into.ongoing || (ongoing && length >= longRamp)
			into.slope += slope * s.n
			into.weight += s.n
		}
	}
	*s = memoryTrend{}
}

// rise returns the growth in bytes per step, and whether the trend is a ramp.
func (s *memoryTrend) rise() (slope float64, rising bool) {
	m := s.moments()
	if s.n < minRampSamples || !m.rises(minFit) {
		return 0, false
	}
	slope = m.xy / m.xx
	steps := float64(s.last - s.first)
	start := (s.y - slope*s.x) / s.n
	return slope, slope*steps >= max(minGrowthBytes, (minGrowth-1)*start) &&
		float64(s.highStep-s.first) >= stillRising*steps
}

// findLeak returns the profile's leak, or nil. It first looks for ramps that fill most of the pods' lives. It then
// looks for a daily minimum that keeps rising, which shows a leak under a daily cycle, or a leak that a recent release brought.
func (p *Profile) findLeak(grid Grid) *Leak {
	const most = 0.6 // This share of the samples must be in ramps.
	r := &p.growth
	perDay := grid.StepsIn(day)
	if r.ongoing || r.long > most*r.samples || (p.OOMKills > 0 && r.short > most*r.samples) {
		return &Leak{BytesPerDay: r.slope / r.weight * float64(perDay)}
	}

	const minDays = 4
	last := len(p.Days) - 1
	first := last
	measured := func(d int) bool { return p.Days[d].Steps[cluster.Memory]*2 > perDay }
	for first > 0 && measured(first) && measured(first-1) && p.Days[first].floor > newHighFactor*p.Days[first-1].floor {
		first--
	}
	risen := p.Days[last].floor - p.Days[first].floor
	if last-first >= minDays && risen >= max(minGrowthBytes, (minGrowth-1)*p.Days[first].floor) {
		return &Leak{BytesPerDay: risen / float64(last-first)}
	}
	return nil
}
