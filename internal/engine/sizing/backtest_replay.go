package sizing

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file sums the usage history on the simulated nodes of a backtest, which tests how far above its usage a
// container's request has to be. The history is read in blocks of consecutive steps, and a step is one sampling
// interval.

// replay reads the history once, and records each simulated node's load, which is its containers' summed use at each
// step. lateLoad gets only the later part of the history, on which sizes from the earlier part are tested.
func (b *backtest) replay() error {
	u := b.usage
	for _, node := range b.nodes {
		for r := range cluster.Resources {
			node.load[r] = make([]float32, u.Grid.Steps-u.From)
		}
	}
	player := usage.ReplayVisitor{Add: b.addUsage, Wanted: make([]bool, len(b.nodesOfPod))}
	for pod, nodes := range b.nodesOfPod {
		player.Wanted[pod] = len(nodes) > 0
	}
	// Two visitors read blocks of the history at once. They need no lock, because no two blocks share a step.
	if err := u.Replay(usage.FromSiblings, player, player); err != nil {
		return err
	}
	for _, node := range b.nodes {
		for r := range cluster.Resources {
			node.lateLoad[r] = sortedLoads(node.load[r][u.Split-u.From:])
			node.load[r] = sortedLoads(node.load[r])
		}
	}
	return nil
}

// addUsage adds one block of one container's usage, with a series for each pod, to the nodes that hold those pods.
// The block starts at the step first.
func (b *backtest) addUsage(first int, series []usage.PodSeries) {
	if len(series) == 0 || b.byProfile[series[0].Profile] == nil {
		return
	}
	takesPart := b.byProfile[series[0].Profile].takesPart
	for i := range series {
		for _, node := range b.nodesOfPod[series[i].PodIndex] {
			for r := range cluster.Resources {
				if takesPart[r] {
					addSamples(node.load[r][first-b.usage.From:], series[i].Use[r])
				}
			}
		}
	}
}

func addSamples(sums, samples []float32) {
	sums = sums[:len(samples)]
	for i, v := range samples {
		if !usage.IsGap(v) {
			sums[i] += v
		}
	}
}

// sortedLoads returns a sorted copy of a node's loads. It leaves out the steps with no load at all,
// because those are gaps in the history and must not count as steps without overload.
func sortedLoads(loads []float32) []float32 {
	return radixSort(slices.DeleteFunc(slices.Clone(loads), func(load float32) bool { return load == 0 }))
}

// radixSort sorts positive numbers, overwriting its argument. With slices.Sort in its place,
// planning a small cluster takes about a fifth longer.
//
// Positive floats are in the same order as their bits. So four stable counting sorts,
// one for each byte from the lowest to the highest, put them in order.
func radixSort(values []float32) []float32 {
	sorted := make([]float32, len(values))
	for shift := 0; shift < 32; shift += 8 {
		byteOf := func(v float32) uint8 { return uint8(math.Float32bits(v) >> shift) }
		var counts [256]int
		for _, v := range values {
			counts[byteOf(v)]++
		}
		// next holds, for each byte, the position of the next value that has it.
		var next [256]int
		for b := 1; b < len(next); b++ {
			next[b] = next[b-1] + counts[b-1]
		}
		for _, v := range values {
			b := byteOf(v)
			sorted[next[b]] = v
			next[b]++
		}
		values, sorted = sorted, values
	}
	return values
}
