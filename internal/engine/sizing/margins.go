package sizing

import (
	"fmt"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// margin turns a container's usage into a request.
type margin struct {
	// reach picks a level: 0 is Busy, 1 is High and 2 is Peak, with straight lines between.
	reach  float64
	factor float64
}

func (m margin) level(l usage.Levels) float64 {
	if m.reach <= 1 {
		return l.Busy + m.reach*(l.High-l.Busy)
	}
	return l.High + (m.reach-1)*(l.Peak-l.High)
}

// describe words the level, with the figures that it comes from.
func (m margin) describe(r cluster.Resource, l usage.Levels) string {
	busy, high, peak := "busy-time use "+r.Format(l.Busy), "high "+r.Format(l.High), "peak "+r.Format(l.Peak)
	switch {
	case m.reach == 0:
		return busy
	case m.reach < 1:
		return fmt.Sprintf("(%s + %.0f%% of the way to %s)", busy, 100*m.reach, high)
	case m.reach == 1:
		return high
	case m.reach < 2:
		return fmt.Sprintf("(%s + %.0f%% of the way to %s)", high, 100*(m.reach-1), peak)
	default:
		return peak
	}
}

// margins is what the backtest settles.
type margins struct {
	request [cluster.Resources]margin
	// limit is the least factor between a service's memory peak and a lowered limit.
	limit float64
}

// ladder is the range of margins that a backtest may choose from for one resource.
type ladder struct {
	leanest, widest margin
	// tolerance is the share of node-steps in which a full node may run short.
	tolerance float64
	// burst is the most that one container may use above its request, as a
	// share of its node. Neighbours can absorb small peaks but not large ones.
	burst float64
}

const (
	reachStep  = 0.25
	factorStep = 0.01
)

// rungs lists the ladder's margins, by reach and then by factor.
func (l ladder) rungs() []margin {
	var rungs []margin
	for reach := l.leanest.reach; reach <= l.widest.reach; reach += reachStep {
		for i := 0; l.leanest.factor+float64(i)*factorStep < l.widest.factor+factorStep/2; i++ {
			rungs = append(rungs, margin{reach, float64(int(100*l.leanest.factor+0.5)+i) / 100})
		}
	}
	return rungs
}

// unlessNeverExceeded keeps a margin from raising a request that has always been enough.
func unlessNeverExceeded(request float64, levels usage.Levels, today float64) float64 {
	if levels.Peak <= today {
		return min(request, today)
	}
	return request
}

// burstFloor is the least request that keeps a container's peak within the ladder's burst.
func (l ladder) burstFloor(r cluster.Resource, levels usage.Levels, node cluster.Amounts) float64 {
	if node[r] == 0 {
		return 0
	}
	return levels.Peak - l.burst*float64(node[r])
}

// preset is an appetite for risk.
type preset struct {
	name    v1alpha1.Preset
	ladders [cluster.Resources]ladder
	// coversMemory is whether every memory request is above the peak.
	coversMemory bool
	// countsOnSpare is whether CPU peaks may use a part of the room that is kept for a failure.
	countsOnSpare bool
	// caution is the share of nodes that memory margins may cost beyond the
	// leanest that held. Where CPU fills the nodes first, wider ones are free.
	caution float64
}

// fittedPreset is a preset with the margins that the backtest chose for it.
type fittedPreset struct {
	preset
	margins [cluster.Resources]margin
}

// keepOnItsSideOf narrows the ladders so that the safe preset gives no container less than the balanced one does, and the dense one no more.
func (f *fittedPreset) keepOnItsSideOf(balanced [cluster.Resources]margin) {
	for r, m := range balanced {
		l := &f.ladders[r]
		if f.name == v1alpha1.PresetSafe {
			l.leanest = margin{max(l.leanest.reach, m.reach), max(l.leanest.factor, m.factor)}
		} else {
			l.widest = m
		}
	}
}

func presetOf(name v1alpha1.Preset) preset {
	p := preset{
		name: name,
		ladders: [cluster.Resources]ladder{
			cluster.CPU:    {leanest: margin{0, 1}, widest: margin{2, 1.3}, tolerance: 0.001, burst: 0.25},
			cluster.Memory: {leanest: margin{0.5, 1.05}, widest: margin{2, 1.15}, burst: 0.125},
		},
		countsOnSpare: true, caution: 0.01,
	}
	cpu, memory := &p.ladders[cluster.CPU], &p.ladders[cluster.Memory]
	switch name {
	case v1alpha1.PresetSafe:
		p.coversMemory, p.countsOnSpare = true, false
		cpu.leanest, cpu.tolerance, cpu.burst = margin{1, 1.1}, 0.0001, 0.125
	case v1alpha1.PresetDense:
		p.caution = 0
		cpu.tolerance, cpu.burst = 0.01, 0.5
		memory.leanest, memory.burst = margin{0, 1}, 0.25
	case v1alpha1.PresetBalanced:
	}
	return p
}

// chooseMargins runs the backtest. Where there is nothing to replay, the widest margins stand.
func (s *Sizes) chooseMargins() error {
	s.margins.limit = s.policy.Sizing.LimitMargin
	for r := range cluster.Resources {
		s.margins.request[r] = s.preset.ladders[r].widest
	}
	if s.usage == nil || s.policy.Sizing.Method != v1alpha1.MethodBacktest {
		return nil
	}
	b := newBacktest(s)
	if len(b.nodes) == 0 {
		return nil
	}
	if err := b.replay(); err != nil {
		return fmt.Errorf("backtesting margins: %w", err)
	}
	own := fittedPreset{preset: s.preset}
	if own.name != v1alpha1.PresetBalanced {
		balanced := fittedPreset{preset: presetOf(v1alpha1.PresetBalanced)}
		b.choose(&balanced)
		own.keepOnItsSideOf(balanced.margins)
	}
	s.Backtest = b.choose(&own)
	s.margins.request = own.margins
	s.chooseLimitMargin()
	return nil
}

// chooseLimitMargin widens the limit margin until limits fitted on the earlier
// history are outgrown by at most one container in a hundred in the later.
func (s *Sizes) chooseLimitMargin() {
	const tolerance, widenings, widening = 0.01, 2, 0.1
	result := s.Backtest
	for i := 0; i <= widenings; i++ {
		s.margins.limit = float64(int(100*(s.policy.Sizing.LimitMargin+float64(i)*widening)+0.5)) / 100
		result.LimitMargin, result.Limits, result.Outgrown = s.margins.limit, 0, 0
		for _, w := range s.Workloads {
			for _, c := range w.Containers {
				if !s.backtested(w, c, cluster.Memory) || c.Profile.Early[cluster.Memory].Steps == 0 {
					continue
				}
				early := c.Profile.Early[cluster.Memory]
				result.Limits++
				if limit, _ := roomyLimit(early.Peak, early.Median, s.margins.limit); c.Profile.LatePeak > limit {
					result.Outgrown++
				}
			}
		}
		if float64(result.Outgrown) <= tolerance*float64(result.Limits) {
			break
		}
	}
	if s.policy.Sizing.MemoryLimits != v1alpha1.LimitsTighten { // The plan does not set the limits that were tried.
		result.Limits, result.Outgrown = 0, 0
	}
}
