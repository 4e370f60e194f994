package usage

import (
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file finds lasting changes in a container's use, from its hourly means, so that the container is sized for the
// level that it has now. A Profile summarises one container of a workload. A step is one sampling interval, and a Gap
// is the NaN that stands for an hour with no sample.

// Shift is a lasting change in a container's level of use, as after a release.
type Shift struct {
	Time time.Time
	// Factor is the use since then over the use at the same times of day before.
	Factor float64
}

// These constants say when a change of level counts as a Shift.
const (
	// leastFactor is how much higher the higher of the two levels must be.
	leastFactor = 1.25
	// At least this share of the hours since the change must differ from the usual by leastHourFactor.
	leastAgreement  = 0.85
	leastHourFactor = 1.1
	// leastHoursBefore is the number of hours with samples that must come before any change.
	leastHoursBefore = hoursPerDay
	// leastHoursRisen is how long a rise must have lasted. It is short, because to miss a rise is dangerous.
	leastHoursRisen = 2
	// leastHoursFallen is how long a fall must have lasted, so that the new level has been seen on every day of the week.
	leastHoursFallen = hoursPerWeek
	// leastHoursToFall is how much history must come before a fall.
	leastHoursToFall = 2 * hoursPerDay
	// unevenFactor is how much more than the mean the busiest replica must use for replicas to count as unequal.
	unevenFactor = 1.3
)

// leastChange returns the smallest difference in use that counts as a change, in millicores or bytes.
func leastChange(r cluster.Resource) float64 {
	if r == cluster.CPU {
		return 10
	}
	return 16 * cluster.MiB
}

// levelSeries is one resource of one container, hour by hour.
type levelSeries struct {
	*calendar
	// means holds the mean use of the busiest replica in each hour, in millicores or bytes.
	means []float32
	// busy counts, for each hour, the steps in which the whole cluster was at its busiest.
	busy []float64
	// least is the resource's leastChange.
	least float64
}

// findCurrentLevels sets Current, the usage that the container is sized on, for a resource. It starts from All, the
// usage over the whole summarised history. It sets Shifts if the level has changed, and Uneven if one replica uses far
// more CPU than the mean.
func (p *Profile) findCurrentLevels(r cluster.Resource, series levelSeries) {
	all := p.All[r]
	p.Current[r] = all
	if all.Steps == 0 || (r == cluster.Memory && p.Leak != nil) {
		return
	}
	whole := series.summarise(series.means)
	if r == cluster.CPU && p.Pods > 1 {
		p.Uneven = whole.mean > unevenFactor*p.levelStats[r].sum/float64(all.Steps)+series.least
	}
	current := &p.Current[r]
	change := series.findChange()
	switch {
	case change != nil && change.factor() > 1:
		expected := series.summarise(change.expectedHours())
		current.Busy = max(all.Busy, expected.busy)
		current.High = max(all.High, expected.highest)
		current.Peak = max(all.Peak, current.High)
	case change != nil:
		since := series.summarise(slices.Concat(Gaps(change.hour), series.means[change.hour:]))
		current.Peak = max(since.highest, p.peakSince(r, series.time(change.hour)))
		current.Busy = since.busy
		current.High = min(max(since.highest, all.High*change.factor()), current.Peak)
		current.Median = min(all.Median, since.mean)
	case r == cluster.CPU && p.Uneven:
		current.Busy = max(all.Busy, whole.busy)
		current.High = max(all.High, whole.highest)
	}
	if change != nil {
		p.Shifts[r] = &Shift{Time: series.time(change.hour), Factor: change.factor()}
	}
}

// peakSince returns the highest sample of the days that began after a time.
func (p *Profile) peakSince(r cluster.Resource, t time.Time) (peak float64) {
	for _, d := range p.Days {
		if d.From.After(t) {
			peak = max(peak, d.Peak[r])
		}
	}
	return peak
}

// summary is the mean, the mean in the cluster's busy steps, and the highest of some hourly means.
type summary struct{ mean, busy, highest float64 }

func (s levelSeries) summarise(means []float32) (result summary) {
	var hours, busySteps float64
	for hour, mean := range means {
		if IsGap(mean) {
			continue
		}
		hours++
		busySteps += s.busy[hour]
		result.mean += float64(mean)
		result.busy += s.busy[hour] * float64(mean)
		result.highest = max(result.highest, float64(mean))
	}
	result.mean /= max(1, hours)
	if busySteps == 0 { // There is no sample in a busy step, so the worst is assumed.
		result.busy = result.highest
	} else {
		result.busy = max(result.mean, result.busy/busySteps)
	}
	return result
}

// findChange returns the change of level that holds at the end of the series, or nil. Over a whole history a recent
// change fits poorly, so the last three days, the last day and the last six hours are also searched by themselves.
func (s levelSeries) findChange() *change {
	residuals := s.residuals()
	tried := -1
	for _, horizon := range []int{len(s.means), 3 * hoursPerDay, hoursPerDay, 6} {
		hour := bestSplit(residuals, len(s.means)-horizon)
		if hour < 0 || hour == tried {
			continue
		}
		tried = hour
		if c := s.compareAt(hour); c.rose() || c.fell() {
			return c
		}
	}
	return nil
}

// residuals returns the logarithm of each hour's use, minus the mean logarithm for that time of day. It is NaN for a gap.
func (s levelSeries) residuals() []float64 {
	residuals := make([]float64, len(s.means))
	var sums, counts [hoursPerDay]float64
	for hour, mean := range s.means {
		residuals[hour] = math.Log(float64(mean) + s.least)
		if !IsGap(mean) {
			sums[hour%hoursPerDay] += residuals[hour]
			counts[hour%hoursPerDay]++
		}
	}
	for hour := range residuals {
		residuals[hour] -= sums[hour%hoursPerDay] / counts[hour%hoursPerDay]
	}
	return residuals
}

// bestSplit returns the hour, from first on, at which a step function fits the residuals best, or -1 if no step is
// large enough. The residuals add up to zero, so the sum of those after a split gives the means on both sides.
func bestSplit(residuals []float64, first int) (best int) {
	var hours, after, sum, bestFit float64
	for _, v := range residuals {
		if !math.IsNaN(v) {
			hours++
		}
	}
	best = -1
	for hour := len(residuals) - 1; hour >= max(0, first); hour-- {
		if math.IsNaN(residuals[hour]) {
			continue
		}
		after++
		sum += residuals[hour]
		before := hours - after
		if after < leastHoursRisen || before < leastHoursBefore {
			continue
		}
		step := sum/after + sum/before
		if fit := step * step * after * before; math.Abs(step) >= math.Log(leastHourFactor) && fit > bestFit {
			best = hour
			bestFit = fit
		}
	}
	return best
}

// change compares the hours from one on with the usual use at the same times before it.
type change struct {
	levelSeries
	hour int
	// usual is the median use before the change by hour of the day, on weekdays and at weekends. It may be a Gap.
	usual [2][hoursPerDay]float32
	// hours counts the hours since the change that have both a sample and a usual value. higher and lower count those of
	// them that differ from the usual value by leastHourFactor.
	hours, higher, lower int
	// sum adds up the use in those hours, and usualSum adds up their usual values.
	sum, usualSum float64
	// lastIsHigher is whether the latest of those hours is one of the higher ones.
	lastIsHigher bool
}

// compareAt supposes that the level changed at an hour, and measures that change.
func (s levelSeries) compareAt(hour int) *change {
	c := &change{levelSeries: s, hour: hour}
	var before [2][hoursPerDay][]float32
	for earlier, mean := range s.means[:hour] {
		if !IsGap(mean) {
			values := &before[s.dayKind(earlier)][s.hourOfDay(earlier)]
			*values = append(*values, mean)
		}
	}
	for kind := range before {
		for hourOfDay, values := range before[kind] {
			if len(values) == 0 {
				values = before[1-kind][hourOfDay]
			}
			c.usual[kind][hourOfDay] = median(values)
		}
	}
	for later := hour; later < len(s.means); later++ {
		mean := float64(s.means[later])
		usual := float64(c.usualAt(later))
		if math.IsNaN(mean + usual) {
			continue
		}
		c.hours++
		c.sum += mean
		c.usualSum += usual
		c.lastIsHigher = mean > leastHourFactor*usual
		if c.lastIsHigher {
			c.higher++
		} else if usual > leastHourFactor*mean {
			c.lower++
		}
	}
	return c
}

// dayKind returns 0 for an hour of a weekday, and 1 for one of a weekend.
func (s levelSeries) dayKind(hour int) int {
	if s.isWeekend(hour) {
		return 1
	}
	return 0
}

func median(values []float32) float32 {
	if len(values) == 0 {
		return Gap()
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func (c *change) usualAt(hour int) float32 { return c.usual[c.dayKind(hour)][c.hourOfDay(hour)] }

// factor returns the use since the change, divided by the usual use.
func (c *change) factor() float64 { return c.sum / max(c.usualSum, 1) }

// difference returns by how much the mean use has risen.
func (c *change) difference() float64 { return (c.sum - c.usualSum) / float64(c.hours) }

// rose reports whether the change is a lasting rise.
func (c *change) rose() bool {
	return c.hours >= leastHoursRisen && c.factor() >= leastFactor && c.difference() >= c.least &&
		c.lastIsHigher && float64(c.higher) >= leastAgreement*float64(c.hours) && !c.repeatsLastWeek()
}

// repeatsLastWeek reports whether the same hours were about as high a week earlier, before the change.
func (c *change) repeatsLastWeek() bool {
	var now, then float64
	for hour := max(c.hour, hoursPerWeek); hour < min(len(c.means), c.hour+hoursPerWeek); hour++ {
		if !IsGap(c.means[hour] + c.means[hour-hoursPerWeek]) {
			now += float64(c.means[hour])
			then += float64(c.means[hour-hoursPerWeek])
		}
	}
	return then > 0 && now < leastHourFactor*then
}

// fell reports whether the change is a lasting fall, after which the use has never come back near its usual peak.
func (c *change) fell() bool {
	if len(c.means)-c.hour < leastHoursFallen || c.hour < leastHoursToFall || c.hours < hoursPerDay {
		return false
	}
	highestUsual := float32(0)
	for _, usual := range slices.Concat(c.usual[0][:], c.usual[1][:]) {
		if usual > highestUsual {
			highestUsual = usual
		}
	}
	neverBack := !slices.ContainsFunc(c.means[c.hour:], func(mean float32) bool { return leastFactor*mean > highestUsual })
	return neverBack && leastFactor*c.factor() <= 1 && -c.difference() >= c.least && float64(c.lower) >= leastAgreement*float64(c.hours)
}

// expectedHours returns the hourly means as they would be if the higher level had always held. Until that level has
// been seen for a week, each hour before the rise is its usual value times the factor, so that a rise at night or at a
// weekend counts for the busy hours too. A rise from a low level has a large factor, so no hour grows by more than a
// few times the mean rise.
func (c *change) expectedHours() []float32 {
	const mostDifferences = 4
	expected := slices.Concat(Gaps(c.hour), c.means[c.hour:])
	if len(c.means)-c.hour >= hoursPerWeek {
		return expected
	}
	for hour := range c.hour {
		usual := float64(c.usualAt(hour))
		expected[hour] = float32(min(usual*c.factor(), usual+mostDifferences*c.difference()))
	}
	return expected
}
