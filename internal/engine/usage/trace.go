package usage

import (
	"fmt"
	"math"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Trace is a container's use in millicores and bytes, reduced to few enough points to draw. It covers the window, which
// is the summarised part of the usage history. A point with no sample is NaN.
type Trace struct {
	// Mean is the mean over a point's steps, or sampling intervals, and over the replicas. Peak is the highest sample
	// of any replica.
	Mean, Peak [cluster.Resources][]float32
	// Kills gives the number of OOM kills at each point that has any.
	Kills map[int]int

	// samples counts the samples that each point of Mean averages.
	samples [cluster.Resources][]int32
}

// Traces returns a trace of at most maxPoints points for each of the profiles, which each stand for one container of a
// workload, and the time that one point covers. The first point begins with the window.
func (u *Usage) Traces(profiles []*Profile, maxPoints int) (map[*Profile]*Trace, time.Duration, error) {
	steps := u.Grid.Steps - u.From
	stepsPerPoint := max(1, (steps+maxPoints-1)/maxPoints)
	points := (steps + stepsPerPoint - 1) / stepsPerPoint
	traces := map[*Profile]*Trace{}
	for _, p := range profiles {
		traces[p] = newTrace(points)
	}
	var buffer rowBuffer
	err := u.read(Pass{From: u.From, To: u.Grid.Steps}, func(block *groupedBlock) {
		pointOf := func(step int) int { return (block.First + step - u.From) / stepsPerPoint }
		for _, p := range u.profiles {
			t := traces[p]
			if t == nil {
				continue
			}
			buffer.addUp(block, p.index, func(row *Row) { t.addKills(row, pointOf) }, cluster.CPU, cluster.Memory)
			for r := range cluster.Resources {
				t.addUse(r, &buffer.totals[r], pointOf)
			}
		}
	})
	if err != nil {
		return nil, 0, fmt.Errorf("reading the usage history: %w", err)
	}
	for p, t := range traces {
		if len(t.Kills) > 0 {
			continue // The pods' statuses would repeat a kill that the history already has.
		}
		for _, pod := range p.Workload.Pods {
			if at := pod.OOMKilled[p.Container]; !at.IsZero() && u.inWindow(at) {
				point := int(at.Sub(u.Began()) / u.Grid.Span(stepsPerPoint))
				t.Kills[max(0, min(points-1, point))]++
			}
		}
	}
	return traces, u.Grid.Span(stepsPerPoint), nil
}

func newTrace(points int) *Trace {
	t := &Trace{Kills: map[int]int{}}
	for r := range cluster.Resources {
		t.Mean[r] = Gaps(points)
		t.Peak[r] = Gaps(points)
		t.samples[r] = make([]int32, points)
	}
	return t
}

// addUse adds one block's totals. pointOf maps a step within the block to its point.
func (t *Trace) addUse(r cluster.Resource, totals *stepTotals, pointOf func(step int) int) {
	for step, pods := range totals.pods {
		if pods == 0 {
			continue
		}
		i := pointOf(step)
		before := float64(t.samples[r][i])
		if before == 0 {
			t.Mean[r][i] = 0
			t.Peak[r][i] = 0
		}
		t.samples[r][i] += pods
		t.Mean[r][i] = float32((before*float64(t.Mean[r][i]) + totals.sum[step]) / float64(t.samples[r][i]))
		t.Peak[r][i] = larger(t.Peak[r][i], totals.peak[step])
	}
}

func (t *Trace) addKills(row *Row, pointOf func(step int) int) {
	for step, kills := range row.OOMKills {
		if kills > 0 {
			t.Kills[pointOf(step)] += int(math.Ceil(float64(kills)))
		}
	}
}
