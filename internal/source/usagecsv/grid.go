package usagecsv

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	// finestStep is the grid's least. Finer samples are merged.
	finestStep = time.Minute
	// assumedStep is used when no container has two samples to tell it from.
	assumedStep = 5 * time.Minute
	// longestSpan is more than any history has. A longer one has a wrong timestamp.
	longestSpan = 2 * 366 * 24 * time.Hour
	// probes is how many series the step is inferred from.
	probes = 48
)

// grid maps times to steps.
type grid struct {
	usage.Grid
	// merges is whether a step takes in several of the file's.
	merges bool
	// Step i takes the times in [from + i x step, from + (i+1) x step), in Unix milliseconds.
	from, step int64
}

func (g *grid) stepOf(millis int64) int { return int((millis - g.from) / g.step) }

// inferGrid finds the step and the phase that the timestamps were meant to
// have, through gaps, duplicates and jitter. Order lists the series by name.
func inferGrid(r *rows, order []int32) (*grid, error) {
	if span := time.Duration(r.last.millis-r.first.millis) * time.Millisecond; span > longestSpan {
		day := func(m moment) string { return time.UnixMilli(m.millis).UTC().Format(time.DateOnly) }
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
	g.step = g.Step.Milliseconds()
	// A time goes to the nearest step, or where several merge, to the next.
	phase, lead := int64(0), g.step-1
	if !g.merges {
		phase, lead = phaseOf(times, g.step), g.step/2
	}
	start := (r.first.millis+lead-phase)/g.step*g.step + phase
	g.Start, g.from = time.UnixMilli(start).UTC(), start-lead
	g.Steps = g.stepOf(r.last.millis) + 1
	return g, nil
}

// probeTimes returns the sorted times of series chosen in proportion to their samples.
func probeTimes(r *rows, order []int32) ([][]int64, error) {
	slot := slices.Repeat([]int{-1}, len(r.series))
	var times [][]int64
	passed := 0
	for _, id := range order {
		samples := r.series[id].samples
		if (passed+samples)*probes/r.count > passed*probes/r.count {
			slot[id], times = len(times), append(times, nil)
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

// typicalInterval returns the median time between samples, or zero. Samples
// much closer than the rest are one sample scraped twice.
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
	twice, _ := slices.BinarySearch(intervals, intervals[(len(intervals)-1)*3/4]/5)
	intervals = intervals[twice:]
	return time.Duration(intervals[(len(intervals)-1)/2]) * time.Millisecond
}

// alternation returns the length of a pair of intervals if short and long ones
// take turns, as they do when two scrapers record one container. Otherwise it returns zero.
func alternation(intervals []int64) int64 {
	if len(intervals) < 8 {
		return 0
	}
	median := func(of func(i int) int64) int64 {
		values := make([]int64, len(intervals)-2)
		for i := range values {
			values[i] = max(of(i), -of(i))
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	pair := median(func(i int) int64 { return intervals[i] + intervals[i+1] })
	if median(func(i int) int64 { return intervals[i] - intervals[i+1] }) > pair/5 &&
		median(func(i int) int64 { return intervals[i] - intervals[i+2] }) < pair/20 {
		return pair
	}
	return 0
}

// roundStep returns the step that people would have configured, if one is near.
func roundStep(interval time.Duration) time.Duration {
	const near = 0.12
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

// phaseOf returns where within a step the samples gather, as a mean on the
// circle. One near the step's edge is taken as meant to be on it.
func phaseOf(times [][]int64, step int64) int64 {
	const near = 0.15
	var x, y float64
	for _, series := range times {
		for _, millis := range series {
			sin, cos := math.Sincos(2 * math.Pi * float64(millis%step) / float64(step))
			x, y = x+cos, y+sin
		}
	}
	turn := math.Atan2(y, x) / (2 * math.Pi)
	if math.Abs(turn) < near {
		return 0
	}
	return int64(math.Round(turn*float64(step)/1000)) * 1000
}
