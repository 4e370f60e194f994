package usage

import (
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Leak describes memory that grows steadily and does not level off.
type Leak struct {
	BytesPerDay float64
}

// What makes a stretch of one pod's memory a ramp.
const (
	restartDrop  = 0.6  // a fall to this share in one step ends the stretch
	minFit       = 0.85 // the least R² of a straight line
	minGrowth    = 1.25 // the line's end over its start
	minGrowthAbs = 32 * cluster.MiB
	markStep     = 1.02 // a new high counts once it is this much above the last that did
	stillRising  = 0.75 // the last such high must come after this share of the stretch

	// A shorter ramp may be a morning's traffic or a collector's cycle, unless it ends in OOM kills.
	minRamp       = 12 * time.Hour
	minKilledRamp = 30 * time.Minute
	// An unbroken ramp this long is a leak by itself, even in one replica of many.
	longRamp = 3 * day
)

// stretch fits a line to one pod's memory since its last restart.
type stretch struct {
	first, last int
	regression
	previous float64
	mark     float64
	markStep int
}

// ramps collects the stretches of a profile's pods.
type ramps struct {
	samples       float64
	long, short   float64 // samples in ramps of at least minRamp and minKilledRamp
	ongoing       bool
	slope, weight float64
}

func (s *stretch) add(step int, y float64, grid Grid, into *ramps) {
	if s.n > 0 && y < restartDrop*s.previous {
		s.end(grid, into, false)
	}
	if s.n == 0 {
		s.first = step
	}
	s.regression.add(float64(step-s.first), y)
	s.last, s.previous = step, y
	if y > s.mark*markStep {
		s.mark, s.markStep = y, step
	}
}

// addAll is add for each of a column's samples. It takes the steady ones, which are nearly all, in a loop of their own.
func (s *stretch) addAll(first int, column []float32, grid Grid, into *ramps) {
	for i := 0; i < len(column); i++ {
		if !IsGap(column[i]) {
			s.add(first+i, float64(column[i]), grid, into)
			i += s.addSteady(column[i+1:])
		}
	}
}

// addSteady adds the samples that follow the last, up to a gap, a restart or a new mark, and returns their number.
func (s *stretch) addSteady(column []float32) (added int) {
	sx, sxx, sy, sxy, syy := s.x, s.xx, s.y, s.xy, s.yy
	x, previous, ceiling := float64(s.last-s.first), s.previous, s.mark*markStep
	for _, sample := range column {
		y := float64(sample)
		if steady := y >= restartDrop*previous && y <= ceiling; !steady {
			break
		}
		x, previous, added = x+1, y, added+1
		sx, sxx, sy, sxy, syy = sx+x, sxx+x*x, sy+y, sxy+x*y, syy+y*y
	}
	s.regression, s.last, s.previous = regression{s.n + float64(added), sx, sxx, sy, sxy, syy}, s.last+added, previous
	return added
}

// end judges the stretch and starts a new one. Ongoing is whether it runs to the end of the history.
func (s *stretch) end(grid Grid, into *ramps, ongoing bool) {
	into.samples += s.n
	if length := grid.Span(s.last - s.first + 1); length >= minKilledRamp {
		if slope, rising := s.rise(); rising {
			into.short += s.n
			if length >= minRamp {
				into.long += s.n
			}
			into.ongoing = into.ongoing || (ongoing && length >= longRamp)
			into.slope, into.weight = into.slope+slope*s.n, into.weight+s.n
		}
	}
	*s = stretch{}
}

// rise returns the growth per step, and whether the stretch is a ramp.
func (s *stretch) rise() (slope float64, rising bool) {
	m := s.moments()
	if s.n < 6 || !m.rises(minFit) {
		return 0, false
	}
	slope = m.xy / m.xx
	steps := float64(s.last - s.first)
	start := (s.y - slope*s.x) / s.n
	return slope, slope*steps >= max(minGrowthAbs, (minGrowth-1)*start) &&
		float64(s.markStep-s.first) >= stillRising*steps
}

// findLeak looks for ramps that fill most of the pods' lives, and then for a
// daily floor that keeps rising, which shows a leak under a daily cycle or
// one that a recent release brought.
func (p *Profile) findLeak(grid Grid) *Leak {
	const most = 0.6
	r, perDay := &p.ramps, grid.StepsIn(day)
	if r.ongoing || r.long > most*r.samples || (p.OOMKills > 0 && r.short > most*r.samples) {
		return &Leak{BytesPerDay: r.slope / r.weight * float64(perDay)}
	}

	const minDays = 4
	last := len(p.Days) - 1
	first := last
	measured := func(d int) bool { return p.Days[d].Steps[cluster.Memory]*2 > perDay }
	for first > 0 && measured(first) && measured(first-1) && p.Days[first].floor > markStep*p.Days[first-1].floor {
		first--
	}
	growth := p.Days[last].floor - p.Days[first].floor
	if last-first >= minDays && growth >= max(minGrowthAbs, (minGrowth-1)*p.Days[first].floor) {
		return &Leak{BytesPerDay: growth / float64(last-first)}
	}
	return nil
}
