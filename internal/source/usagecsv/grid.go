package usagecsv

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file infers the times at which a CSV's usage samples were meant to be taken. The result is a grid: a run of equal
// steps of time. A series is the samples of one container, and a rowStore holds all the parsed rows.

const (
	// finestStep is the shortest step that a grid may have. Samples that are closer together are merged.
	finestStep = time.Minute
	// assumedStep is the step of a history in which no container has two samples.
	assumedStep = 5 * time.Minute
	// longestSpan is longer than any real history. A history that spans more has a wrong timestamp.
	longestSpan = 2 * 366 * 24 * time.Hour
	// probedSeries is how many series the step is inferred from.
	probedSeries = 48
)

// grid maps times to steps.
type grid struct {
	usage.Grid
	// merges is whether the file's samples are finer than the grid, so that a step combines several.
	merges bool
	// Step i takes the Unix times in [fromMillis + i*stepMillis, fromMillis + (i+1)*stepMillis).
	fromMillis, stepMillis int64
}

func (g *grid) stepOf(millis int64) int { return int((millis - g.fromMillis) / g.stepMillis) }

// inferGrid finds the step and the phase that the timestamps were meant to have, despite gaps, duplicates and jitter.
// order lists the series IDs in order of name.
func inferGrid(r *rowStore, order []int32) (*grid, error) {
	if span := time.Duration(r.last.millis-r.first.millis) * time.Millisecond; span > longestSpan {
		day := func(m timeAt) string { return time.UnixMilli(m.millis).UTC().Format(time.DateOnly) }
		return nil, fmt.Errorf("%s: the history runs from %s here to %s at %s, which is over two years; one of those timestamps is wrong",
			r.first.at, day(r.first), day(r.last), r.last.at)
	}
	times, err := probeTimes(r, order)
	if err != nil {
		return nil, err
	}
	var intervals []time.Duration
	for _, series := range times {
		if interval := typicalInterval(series); interval > 0 {
			intervals = append(intervals, interval)
		}
	}
	step := assumedStep
	if len(intervals) > 0 {
		slices.Sort(intervals)
		step = roundStep(intervals[len(intervals)/2])
	}

	g := &grid{merges: step < finestStep}
	g.Step = max(step, finestStep)
	g.stepMillis = g.Step.Milliseconds()
	// A sample belongs to the nearest step. If samples are merged, it belongs to the next step instead.
	// lead is how long before its own time a step starts to take samples.
	phase := int64(0)
	lead := g.stepMillis - 1
	if !g.merges {
		phase = phaseOf(times, g.stepMillis)
		lead = g.stepMillis / 2
	}
	start := (r.first.millis+lead-phase)/g.stepMillis*g.stepMillis + phase
	g.Start = time.UnixMilli(start).UTC()
	g.fromMillis = start - lead
	g.Steps = g.stepOf(r.last.millis) + 1
	return g, nil
}

// probeTimes returns the sorted, distinct times of about probedSeries series. The chance that a series is chosen is
// proportional to its number of samples.
func probeTimes(r *rowStore, order []int32) ([][]int64, error) {
	slot := slices.Repeat([]int{-1}, len(r.series))
	var times [][]int64
	passed := 0
	for _, id := range order {
		samples := r.series[id].samples
		if (passed+samples)*probedSeries/r.count > passed*probedSeries/r.count {
			slot[id] = len(times)
			times = append(times, nil)
		}
		passed += samples
	}
	err := r.each(r.first.millis, r.last.millis, func(batch []row) {
		for i := range batch {
			if s := slot[batch[i].series]; s >= 0 {
				times[s] = append(times[s], batch[i].millis)
			}
		}
	})
	for i := range times {
		slices.Sort(times[i])
		times[i] = slices.Compact(times[i])
	}
	return times, err
}

// typicalInterval returns the median time between samples, or zero if there are too few. It ignores intervals under a
// fifth of the upper quartile, because those come from one sample that was scraped twice.
func typicalInterval(times []int64) time.Duration {
	var intervals []int64
	for i := 1; i < len(times); i++ {
		intervals = append(intervals, times[i]-times[i-1])
	}
	if len(intervals) == 0 {
		return 0
	}
	if pair := alternation(intervals); pair > 0 {
		return time.Duration(pair) * time.Millisecond
	}
	slices.Sort(intervals)
	duplicates, _ := slices.BinarySearch(intervals, intervals[(len(intervals)-1)*3/4]/5)
	intervals = intervals[duplicates:]
	return time.Duration(intervals[(len(intervals)-1)/2]) * time.Millisecond
}

// alternation detects short and long intervals that alternate, as they do when two scrapers record one container. It
// returns the length of a pair of them in milliseconds, or zero if they do not alternate.
func alternation(intervals []int64) int64 {
	const leastIntervals = 8
	if len(intervals) < leastIntervals {
		return 0
	}
	// median returns the median absolute value of a function of each interval's position.
	median := func(of func(i int) int64) int64 {
		values := make([]int64, len(intervals)-2)
		for i := range values {
			values[i] = max(of(i), -of(i))
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	pair := median(func(i int) int64 { return intervals[i] + intervals[i+1] })
	neighboursDiffer := median(func(i int) int64 { return intervals[i] - intervals[i+1] }) > pair/5
	pairsRepeat := median(func(i int) int64 { return intervals[i] - intervals[i+2] }) < pair/20
	if neighboursDiffer && pairsRepeat {
		return pair
	}
	return 0
}

// roundStep rounds an interval to a step that people commonly configure, if one is near. Otherwise it rounds to a second.
func roundStep(interval time.Duration) time.Duration {
	const near = 0.12 // a share of the step
	off := func(step time.Duration) float64 { return math.Abs(float64(interval-step)) / float64(step) }
	var usual []time.Duration
	for _, minutes := range []time.Duration{1, 2, 3, 4, 5, 6, 10, 15, 20, 30, 60, 120, 180, 240, 360, 720, 1440} {
		usual = append(usual, minutes*time.Minute)
	}
	if nearest := slices.MinFunc(usual, func(a, b time.Duration) int { return cmp.Compare(off(a), off(b)) }); off(nearest) <= near {
		return nearest
	}
	return interval.Round(time.Second)
}

// phaseOf returns the offset within a step, in milliseconds, around which the samples gather. It is their circular
// mean, and may be negative. An offset near zero is rounded to zero.
func phaseOf(times [][]int64, step int64) int64 {
	const near = 0.15 // a share of the step
	var x, y float64
	for _, series := range times {
		for _, millis := range series {
			sin, cos := math.Sincos(2 * math.Pi * float64(millis%step) / float64(step))
			x += cos
			y += sin
		}
	}
	turn := math.Atan2(y, x) / (2 * math.Pi)
	if math.Abs(turn) < near {
		return 0
	}
	return int64(math.Round(turn*float64(step)/1000)) * 1000
}
