package demo

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/robfig/cron/v3"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file generates the demo cluster's usage history. A service is one of its workloads, and a replica is one of today's
// pods. Time is counted in steps of five minutes. A row has one container's samples, in one column for each measure, with
// one value for each step. A gap is a step with no sample.

// activity returns the load at a time, as a share of the usual daily peak.
func (r loadPattern) activity(t time.Time) float64 {
	hour := float64(t.Hour()) + float64(t.Minute())/60
	// peakAt is a smooth daily cycle that is 1 at the hour peak, and falls to trough twelve hours later.
	peakAt := func(peak, trough float64) float64 {
		closeness := (1 + math.Cos(2*math.Pi*(hour-peak)/24)) / 2
		return trough + (1-trough)*closeness*closeness
	}
	weekend := t.Weekday() == time.Saturday || t.Weekday() == time.Sunday
	switch {
	case r == steady:
		return 0.9
	case r == night:
		return peakAt(3, 0.25)
	case r == evening:
		return peakAt(19, 0.35)
	case r == friday && t.Weekday() == time.Friday && hour >= 18 && hour < 20:
		return 2
	case weekend:
		return 0.7 * peakAt(14, 0.4)
	default:
		return peakAt(14, 0.3)
	}
}

// noise returns a random factor around 1, whose standard deviation is spread.
func (g *generator) noise(spread float64) float64 { return max(0.1, 1+spread*g.random.NormFloat64()) }

// history simulates every pod's usage, scales it to each node's target, and adds the pods that have ended.
func (g *generator) history() usage.History {
	rows := map[*replica]usage.Row{}
	for i := range g.services {
		s := &g.services[i]
		// Replicas share their traffic, and its slow drift.
		traffic := make([]float64, steps)
		drift := 0.0
		for t := range traffic {
			drift = 0.98*drift + 0.008*g.random.NormFloat64()
			traffic[t] = s.pattern.activity(grid().Time(t)) * (1 + drift)
		}
		for _, r := range g.replicas {
			if r.service == s && r.node >= 0 {
				rows[r] = g.simulate(r, traffic)
			}
		}
	}
	for node := range nodeCount {
		g.calibrate(node, cluster.CPU, nodeCPUUse*g.noise(0.01))
		g.calibrate(node, cluster.Memory, nodeMemoryUse*g.noise(0.01))
	}

	table := usage.NewTable(grid())
	for _, r := range g.replicas {
		if r.node >= 0 {
			g.record(table, r, rows[r])
		}
	}
	for i := range g.services {
		if s := &g.services[i]; s.schedule != "" {
			g.recordRuns(table, s)
		} else if s.officeReplicas > 0 {
			g.recordOfficeHours(table, s)
		}
	}
	return table
}

// simulate returns a replica's usage, as if it had run for the whole history.
func (g *generator) simulate(r *replica, traffic []float64) usage.Row {
	row := usage.Row{Use: [cluster.Resources][]float32{make([]float32, steps), make([]float32, steps)}}
	switch r.fault {
	case throttled:
		row.Throttled = make([]float32, steps)
	case leaks, killed:
		row.OOMKills = make([]float32, steps)
	case healthy:
	}
	swing := 0.2 // how much of its memory follows the load
	if r.javaOpts != "" || r.kind == "StatefulSet" {
		swing = 0.05
	}
	leaked := 0.7 * g.random.Float64()
	for t, busy := range traffic {
		cpu := r.cpuUse * busy * g.noise(0.07)
		memory := r.memoryUse * (1 - swing + swing*busy) * g.noise(0.008)
		if t >= steps-r.doubledDaysAgo*daySteps || (r.leader && r.ordinal == 0) {
			cpu *= 2
		}
		if r.javaOpts != "" && r.rolledOutDaysAgo > 0 && t == steps-r.rolledOutDaysAgo*daySteps {
			cpu = 0.9 // A JVM compiles as it starts.
		}
		if r.fault == throttled && cpu > 1 {
			row.Throttled[t] = float32(min(1, 2*(cpu-1)))
			cpu = 1
		}
		if r.fault == leaks {
			leaked += 0.2 / float64(daySteps)
			memory += leaked
		}
		if row.OOMKills != nil && memory >= 1 {
			memory = 1
			if r.fault == leaks || t-r.lastKill > daySteps/2 {
				row.OOMKills[t] = 1
				r.lastKill = t
				leaked = 0
			}
		}
		row.Use[cluster.CPU][t] = float32(cpu * r.cpu * cluster.Core)
		row.Use[cluster.Memory][t] = float32(memory * r.memory * cluster.GiB)
	}
	r.use = row.Use
	return row
}

// calibrate scales a node's ordinary pods, by a few percent, until the node's P99 is the target.
func (g *generator) calibrate(node int, res cluster.Resource, target float64) {
	for range 3 {
		total := make([]float64, steps)
		var ordinary [][]float32
		for _, r := range g.replicas {
			if r.node != node {
				continue
			}
			for t, v := range r.use[res] {
				total[t] += float64(v)
			}
			if r.fault == healthy && r.javaOpts == "" && r.kind == "Deployment" {
				ordinary = append(ordinary, r.use[res])
			}
		}
		slices.Sort(total)
		factor := float32(target / total[steps*99/100])
		for _, column := range ordinary {
			for t := range column {
				column[t] *= factor
			}
		}
	}
}

// record adds a replica's usage to the table. The part before a rollout is recorded under the pod that the replica replaced.
func (g *generator) record(table *usage.Table, r *replica, row usage.Row) {
	series := usage.Series{Namespace: r.namespace, Pod: r.name, Node: nodeName(r.node)}
	start := 0
	if age := max(r.rolledOutDaysAgo, r.createdDaysAgo); age > 0 {
		start = steps - age*daySteps
	}
	g.recordPod(table, r, series, row, start, steps)
	if r.rolledOutDaysAgo > 0 {
		series.OwnerKind = "ReplicaSet"
		series.OwnerName = r.replicaSet(1)
		series.Pod = series.OwnerName + "-" + g.suffix()
		g.recordPod(table, r, series, row, 0, start)
	}
}

// recordPod adds the series of one pod's containers, with samples only at the steps in [from, to).
func (g *generator) recordPod(table *usage.Table, r *replica, series usage.Series, row usage.Row, from, to int) {
	for res, column := range row.Use {
		row.Use[res] = gaps()
		copy(row.Use[res][from:to], column[from:to])
	}
	series.Container = appContainer
	table.Add(series, row)
	if !r.withSidecar {
		return
	}
	series.Container = sidecarContainer
	table.Add(series, g.flatUsage(from, to, 20, 40*cluster.MiB))
	if from > 0 {
		series.Container = initContainer
		table.Add(series, g.flatUsage(from-3, from, 150, 90*cluster.MiB))
	}
}

// recordRuns adds a pod that runs for an hour at each time on a CronJob's schedule.
func (g *generator) recordRuns(table *usage.Table, s *service) {
	schedule, err := cron.ParseStandard("TZ=UTC " + s.schedule)
	if err != nil {
		panic(err) // The catalogue is constant, so this is a bug.
	}
	for at := schedule.Next(grid().Start); at.Before(grid().Time(steps)); at = schedule.Next(at) {
		job := fmt.Sprintf("%s-%d", s.name, at.Unix()/60)
		from := int(at.Sub(grid().Start)/step) + 1
		table.Add(
			usage.Series{Namespace: s.namespace, Pod: job + "-" + g.suffix(), Container: appContainer, OwnerKind: "Job", OwnerName: job},
			g.flatUsage(from, from+daySteps/24, s.cpuUse*s.cpu*cluster.Core, s.memoryUse*s.memory*cluster.GiB))
	}
}

// recordOfficeHours adds the pods that ran from 08:00 to 18:00 on each weekday.
func (g *generator) recordOfficeHours(table *usage.Table, s *service) {
	const hourSteps = daySteps / 24
	for day := 0; day < steps; day += daySteps {
		if weekday := grid().Time(day).Weekday(); weekday == time.Saturday || weekday == time.Sunday {
			continue
		}
		for range s.officeReplicas {
			set := s.replicaSet(0)
			table.Add(
				usage.Series{Namespace: s.namespace, Pod: set + "-" + g.suffix(), Container: appContainer, OwnerKind: "ReplicaSet", OwnerName: set},
				g.flatUsage(day+8*hourSteps, day+18*hourSteps, s.cpuUse*s.cpu*cluster.Core, s.memoryUse*s.memory*cluster.GiB))
		}
	}
}

// flatUsage returns constant usage, with noise, at the steps in [from, to). cpu is in millicores, and memory is in bytes.
func (g *generator) flatUsage(from, to int, cpu, memory float64) usage.Row {
	row := usage.Row{Use: [cluster.Resources][]float32{gaps(), gaps()}}
	for t := from; t < to; t++ {
		row.Use[cluster.CPU][t] = float32(cpu * g.noise(0.1))
		row.Use[cluster.Memory][t] = float32(memory * g.noise(0.02))
	}
	return row
}

func gaps() []float32 { return usage.Gaps(steps) }
