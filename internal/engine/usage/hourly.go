package usage

import (
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file reduces a container's usage history to one mean for each hour, in which lasting changes of level are later
// looked for. A step is one sampling interval, and a series is the samples of one container of one pod. A column is a
// slice with a sample for each step, and a Gap is the NaN that stands for no sample.

const (
	hoursPerDay  = 24
	hoursPerWeek = 7 * hoursPerDay
	// mostHours bounds how far back hourly means are kept.
	mostHours = 5 * hoursPerWeek
)

// calendar divides the end of a history into hours of the clock, in UTC.
type calendar struct {
	// first is when hour 0 starts, and hours is the number of hours.
	first time.Time
	hours int
	// hourOf gives each step's hour, or -1 if the step is before hour 0.
	hourOf []int32
	// stepsPerHour is at least one.
	stepsPerHour int
}

func newCalendar(grid Grid, from int) *calendar {
	c := &calendar{hourOf: make([]int32, grid.Steps), stepsPerHour: grid.StepsIn(time.Hour)}
	last := grid.Time(grid.Steps - 1).UTC().Truncate(time.Hour)
	c.hours = min(mostHours, 1+int(last.Sub(grid.Time(from).Truncate(time.Hour))/time.Hour))
	c.first = last.Add(-time.Duration(c.hours-1) * time.Hour)
	for step := range c.hourOf {
		c.hourOf[step] = -1
		if since := grid.Time(step).Sub(c.first); since >= 0 {
			c.hourOf[step] = int32(since / time.Hour)
		}
	}
	return c
}

func (c *calendar) time(hour int) time.Time { return c.first.Add(time.Duration(hour) * time.Hour) }

func (c *calendar) hourOfDay(hour int) int { return (c.first.Hour() + hour) % hoursPerDay }

func (c *calendar) isWeekend(hour int) bool {
	weekday := (c.first.Weekday() + time.Weekday((c.first.Hour()+hour)/hoursPerDay)) % 7
	return weekday == time.Saturday || weekday == time.Sunday
}

// hourly holds, for each hour of the calendar, the mean use of the replica that used the most, or a Gap.
type hourly struct {
	// means is nil for a workload that runs only once.
	means []float32
	// leastSamples is the number of samples that a pod needs in an hour for that hour to count.
	leastSamples int32
}

// newHourly returns empty means for a workload. A service's pod must have samples for half of an hour, and a CronJob's
// needs only one.
func newHourly(c *calendar, w *cluster.Workload) hourly {
	switch {
	case w.Kind == "CronJob":
		return hourly{Gaps(max(0, c.hours)), 1}
	case w.Transient(): // The workload runs once, so it has no level that could change.
		return hourly{}
	default:
		return hourly{Gaps(max(0, c.hours)), int32(c.stepsPerHour+1) / 2}
	}
}

// partialHour accumulates the samples of one series in the hour that is being read.
type partialHour struct {
	hour, samples int32
	sum           float64
}

// addAll adds a column of one series, and closes each hour that ends. hourOf starts at the column's first step.
func (h *hourly) addAll(partial *partialHour, hourOf []int32, samples []float32) {
	if h.means == nil {
		return
	}
	now := *partial
	for i, hour := range hourOf[:len(samples)] {
		if hour != now.hour {
			h.close(now)
			now = partialHour{hour: hour}
		}
		if v := samples[i]; !IsGap(v) {
			now.samples++
			now.sum += float64(v)
		}
	}
	*partial = now
}

// close records the mean of a series' hour, once that hour has all its samples.
func (h *hourly) close(partial partialHour) {
	if h.means == nil || partial.hour < 0 || partial.samples < h.leastSamples {
		return
	}
	if mean := float32(partial.sum / float64(partial.samples)); IsGap(h.means[partial.hour]) || mean > h.means[partial.hour] {
		h.means[partial.hour] = mean
	}
}

// seenOnWeekdays reports whether at least nine in ten of the hours of the day that have samples have some on a weekday.
func (h *hourly) seenOnWeekdays(c *calendar) bool {
	var seen, onWeekday [hoursPerDay]bool
	for hour, mean := range h.means {
		if !IsGap(mean) {
			seen[c.hourOfDay(hour)] = true
			onWeekday[c.hourOfDay(hour)] = onWeekday[c.hourOfDay(hour)] || !c.isWeekend(hour)
		}
	}
	all, missing := 0, 0
	for hour := range hoursPerDay {
		if seen[hour] {
			all++
		}
		if seen[hour] && !onWeekday[hour] {
			missing++
		}
	}
	return 10*missing <= all
}
