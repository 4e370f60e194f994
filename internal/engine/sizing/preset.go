package sizing

import (
	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// preset holds the parameters behind a policy's preset, which says how much risk the user accepts. They bound the
// margins. A margin turns a container's usage into a request: its Reach picks a level of usage, from busy-time use up
// to the peak, and its Factor multiplies that level. A backtest replays the usage history to choose one margin for each
// resource.
type preset struct {
	name   v1alpha1.Preset
	ranges [cluster.Resources]marginRange
	// coversMemory is whether every memory request is above the container's peak.
	coversMemory bool
	// countsOnSpare is whether CPU peaks may use a part of the room that is kept for a node failure.
	countsOnSpare bool
	// memoryCaution is the share of extra nodes that a memory margin may cost, compared with the cheapest one
	// that passed the backtest. Where CPU fills the nodes first, a wider memory margin costs nothing.
	memoryCaution float64
}

func presetOf(name v1alpha1.Preset) preset {
	p := preset{
		name: name,
		ranges: [cluster.Resources]marginRange{
			cluster.CPU: {
				leanest: Margin{Reach: reachBusy, Factor: 1}, widest: Margin{Reach: reachPeak, Factor: 1.3},
				tolerance: 0.001, maxBurst: 0.25,
			},
			cluster.Memory: {
				leanest: Margin{Reach: 0.5, Factor: 1.05}, widest: Margin{Reach: reachPeak, Factor: 1.15},
				maxBurst: 0.125,
			},
		},
		countsOnSpare: true,
		memoryCaution: 0.01,
	}
	cpu, memory := &p.ranges[cluster.CPU], &p.ranges[cluster.Memory]
	switch name {
	case v1alpha1.PresetSafe:
		p.coversMemory = true
		p.countsOnSpare = false
		cpu.leanest = Margin{Reach: reachHigh, Factor: 1.1}
		cpu.tolerance = 0.0001
		cpu.maxBurst = 0.125
	case v1alpha1.PresetDense:
		p.memoryCaution = 0
		cpu.tolerance = 0.01
		cpu.maxBurst = 0.5
		memory.leanest = Margin{Reach: reachBusy, Factor: 1}
		memory.maxBurst = 0.25
	case v1alpha1.PresetBalanced:
	}
	return p
}

// boundBy narrows the ranges to one side of the balanced preset's margins. The safe preset then gives no
// container less than the balanced preset does, and the dense preset gives no container more.
func (p *preset) boundBy(balanced [cluster.Resources]Margin) {
	for r, m := range balanced {
		allowed := &p.ranges[r]
		if p.name == v1alpha1.PresetSafe {
			allowed.leanest = Margin{Reach: max(allowed.leanest.Reach, m.Reach), Factor: max(allowed.leanest.Factor, m.Factor)}
		} else {
			allowed.widest = m
		}
	}
}

// marginRange is the set of margins that a backtest may choose from for one resource, and the risk that it may accept.
type marginRange struct {
	// leanest gives the smallest requests, and widest gives the largest.
	leanest, widest Margin
	// tolerance is the share of samples, over all nodes and times, in which a full node may run short.
	tolerance float64
	// maxBurst is the most that one container may use above its request, as a share of its node.
	// The other pods on a node leave room for small peaks, but not for large ones.
	maxBurst float64
}

// These are the distances between neighbouring candidate margins, in Reach and in Factor.
const (
	reachStep  = 0.25
	factorStep = 0.01
)

// candidates lists the margins in the range, sorted by reach and then by factor.
func (mr marginRange) candidates() []Margin {
	var margins []Margin
	leanestPercent := int(100*mr.leanest.Factor + 0.5)
	for reach := mr.leanest.Reach; reach <= mr.widest.Reach; reach += reachStep {
		for i := 0; mr.leanest.Factor+float64(i)*factorStep < mr.widest.Factor+factorStep/2; i++ {
			margins = append(margins, Margin{Reach: reach, Factor: float64(leanestPercent+i) / 100})
		}
	}
	return margins
}

// burstFloor returns the least request that keeps a container's peak within maxBurst of a node with that allocatable.
// It returns 0 if the allocatable is unknown.
func (mr marginRange) burstFloor(levels usage.Levels, allocatable int64) float64 {
	if allocatable == 0 {
		return 0
	}
	return levels.Peak - mr.maxBurst*float64(allocatable)
}
