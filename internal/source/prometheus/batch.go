package prometheus

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file turns the results of Prometheus queries into one row of samples for each container. A row has a column for each
// measure, such as CPU, and a column has a value for each step of time. A gap is a step with no sample. A usage.Series
// identifies a container, whereas a series is one result of a query. "The store" is the Prometheus that is asked.

// object identifies a Kubernetes object.
type object struct{ namespace, kind, name string }

// maxValue is far above any real sample. Values from there on are dropped.
const maxValue = 1 << 50

// batch gathers the answers for one stretch of time.
type batch struct {
	grid usage.Grid
	// partial lists the parts, each some steps in some namespaces, for which an answer lacked some of the store's data.
	// Their usage becomes gaps.
	partial []part
	// The keys of rows, rss and states have only a namespace, a pod and a container.
	rows map[usage.Series]*row
	// owners gives the controller of each pod, ReplicaSet and Job, and nodes gives the node of each pod.
	owners map[object]object
	nodes  map[object]string
	// rss is each container's highest resident memory, in bytes.
	rss map[usage.Series]float64
	// states holds what kube-state-metrics says of each container.
	states map[usage.Series]containerState
}

func newBatch(grid usage.Grid) *batch {
	return &batch{
		grid: grid, rows: map[usage.Series]*row{}, owners: map[object]object{}, nodes: map[object]string{},
		rss: map[usage.Series]float64{}, states: map[usage.Series]containerState{},
	}
}

// row is a container's samples, with two more columns that finish merges into them.
type row struct {
	usage.Row
	// runningCPU is the CPU use over the part of a step for which the container ran.
	runningCPU []float32
	// firstKill marks the steps in which it first shows an OOM kill.
	firstKill []float32
}

// containerState is what kube-state-metrics says of a container.
type containerState struct {
	requests cluster.Amounts
	gpus     int64
	// kills is empty if the container has no counter of restarts.
	kills usage.KillRecord
}

// killRecordStorer returns a function that adds the given record to the container of a series.
func (b *batch) killRecordStorer(labels containerLabels, record usage.KillRecord) func(*series) {
	return func(s *series) {
		key := labels.of(s)
		state := b.states[key]
		state.kills = state.kills.With(record)
		b.states[key] = state
	}
}

// requestStorer returns a function that stores a series as its container's request for one resource.
func (b *batch) requestStorer(labels containerLabels) func(*series) {
	return func(s *series) {
		key := labels.of(s)
		amount := s.Value.value
		if plausible := amount >= 0 && amount < maxValue; !plausible {
			return
		}
		state := b.states[key]
		switch s.Metric["resource"] {
		case "cpu":
			state.requests[cluster.CPU] = max(state.requests[cluster.CPU], int64(math.Round(amount*cluster.Core)))
		case "memory":
			state.requests[cluster.Memory] = max(state.requests[cluster.Memory], int64(amount))
		default:
			state.gpus = max(state.gpus, int64(amount))
		}
		b.states[key] = state
	}
}

// podStates sums the containers' states by pod, for a store that has only whole pods' usage.
func (b *batch) podStates() map[usage.Series]containerState {
	pods := map[usage.Series]containerState{}
	for key, state := range b.states {
		key.Container = ""
		sum := pods[key]
		pods[key] = containerState{sum.requests.Plus(state.requests), sum.gpus + state.gpus, sum.kills.With(state.kills)}
	}
	return pods
}

// These functions each select one column of a row, for columnStorer.

func cpuColumn(r *row) *[]float32        { return &r.Use[cluster.CPU] }
func runningCPUColumn(r *row) *[]float32 { return &r.runningCPU }
func memoryColumn(r *row) *[]float32     { return &r.Use[cluster.Memory] }
func throttledColumn(r *row) *[]float32  { return &r.Throttled }
func killsColumn(r *row) *[]float32      { return &r.OOMKills }
func firstKillColumn(r *row) *[]float32  { return &r.firstKill }

// residentStorer returns a function that stores a series as its container's highest resident memory.
func (b *batch) residentStorer(labels containerLabels) func(*series) {
	return func(s *series) {
		if key := labels.of(s); s.Value.value > b.rss[key] && s.Value.value < maxValue {
			b.rss[key] = s.Value.value
		}
	}
}

// columnStorer returns a function that stores a series' points, multiplied by scale, in one column of its container's
// row. If the store has only whole pods' usage, the row is the pod's.
func (b *batch) columnStorer(labels containerLabels, scale float64, of func(*row) *[]float32) func(*series) {
	return func(s *series) {
		key := labels.of(s)
		if key.Pod == "" {
			return
		}
		r := cmp.Or(b.rows[key], b.rows[usage.Series{Namespace: key.Namespace, Pod: key.Pod}])
		if r == nil {
			r = &row{Row: usage.Row{Use: [cluster.Resources][]float32{usage.Gaps(b.grid.Steps), usage.Gaps(b.grid.Steps)}}}
			b.rows[key] = r
		}
		column := of(r)
		if *column == nil {
			*column = usage.Gaps(b.grid.Steps)
		}
		for _, p := range s.Values {
			i := int(math.Round((p.seconds - float64(b.grid.Start.Unix())) / b.grid.Step.Seconds()))
			if i >= 0 && i < b.grid.Steps && p.value >= 0 && p.value < maxValue { // NaN fails both comparisons.
				(*column)[i] = usage.Sample(p.value * scale)
			}
		}
	}
}

// useRunningCPU gives a container that ran for at most briefSteps the CPU that it used while it ran, in place of its
// mean over whole steps. A longer-lived container keeps its means, because its first seconds would look like a
// sustained peak.
func (r *row) useRunningCPU(briefSteps int) {
	if r.runningCPU == nil || len(slices.DeleteFunc(slices.Clone(r.Use[cluster.Memory]), usage.IsGap)) > briefSteps {
		return
	}
	for i, running := range r.runningCPU {
		if mean := r.Use[cluster.CPU][i]; usage.IsGap(mean) || running > mean {
			r.Use[cluster.CPU][i] = running
		}
	}
}

// countFirstKills adds the kills in firstKill to OOMKills, unless a restart in the same step or the next already counts them.
func (r *row) countFirstKills() {
	for i, first := range r.firstKill {
		if usage.IsGap(first) {
			continue
		}
		if r.OOMKills == nil {
			r.OOMKills = usage.Gaps(len(r.firstKill))
		}
		if !slices.ContainsFunc(r.OOMKills[i:min(i+2, len(r.OOMKills))], func(kills float32) bool { return kills > 0 }) {
			r.OOMKills[i] = 1
		}
	}
}

// finish returns the samples, with the series in order of name. A container counts as brief if it has at most
// briefSteps samples.
func (b *batch) finish(briefSteps int) usage.Batch {
	result := usage.Batch{Grid: b.grid}
	maps.Copy(b.states, b.podStates())
	for _, series := range slices.SortedFunc(maps.Keys(b.rows), usage.CompareSeries) {
		b.rows[series].useRunningCPU(briefSteps)
		b.rows[series].countFirstKills()
		row := b.rows[series].Row
		for _, p := range b.partial {
			if p.namespaces == nil || slices.Contains(p.namespaces, series.Namespace) {
				copy(row.Use[cluster.Memory][p.first:], usage.Gaps(p.steps))
			}
		}
		// A rate goes on for one window after its container ends, with ever lower values. Memory shows when the container ran.
		for i, memory := range row.Use[cluster.Memory] {
			if usage.IsGap(memory) {
				row.Use[cluster.CPU][i] = usage.Gap()
			}
		}
		pod := object{series.Namespace, "Pod", series.Pod}
		owner := b.owners[pod]
		if parent, known := b.owners[owner]; known {
			owner = parent
		}
		state := b.states[series]
		series.PeakRSS = int64(b.rss[series])
		series.Requests = state.requests
		series.GPUs = state.gpus
		series.Kills = cmp.Or(state.kills, usage.KillsMissing)
		series.OwnerKind = owner.kind
		series.OwnerName = owner.name
		series.Node = b.nodes[pod]
		row.Series = len(result.Series)
		result.Series = append(result.Series, series)
		result.Rows = append(result.Rows, row)
	}
	return result
}
