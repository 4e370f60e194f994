package prometheus

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// The names of the queries whose absence is worth a note.
const (
	queryCPU        = "CPU"
	queryPodOwners  = "pods' owners"
	queryRuleOwners = "pods' workloads"
)

// query is one thing to ask about every container or pod.
type query struct {
	name string
	// text returns the PromQL for some namespaces, in which each point covers a span of time.
	text func(namespaces string, span time.Duration) string
	// once is whether one point for the whole part is enough.
	once bool
	// needed, if set, says whether to ask at all.
	needed func() bool
	store  func(*series)
}

// queries takes the maximum over every label but the container's own. A
// restart starts a new series while the old one lingers, a kubelet may be
// scraped twice, and a store may hold two replicas: a sum would count each twice.
func (c *collector) queries() []query {
	by := fmt.Sprintf("max by (%s,%s,%s)", c.namespace, c.pod, c.container)
	if c.PodLevel {
		by = fmt.Sprintf("max by (%s,%s)", c.namespace, c.pod)
	}
	rate := func(metric, namespaces string, step time.Duration) string {
		return fmt.Sprintf("rate(%s[%s])", c.cadvisor(metric, namespaces), seconds(max(step, 4*c.Scrape)))
	}
	b, labels := c.batch, [3]string{c.namespace, c.pod, c.container}
	return append([]query{
		{name: "memory", store: b.column(labels, 1, memoryColumn), text: func(namespaces string, step time.Duration) string {
			// A plain range query would give the value at each step, and miss the peaks between.
			return fmt.Sprintf("%s (max_over_time(%s[%s]))", by, c.cadvisor(MemoryMetric, namespaces), seconds(max(step, c.Scrape)))
		}},
		{name: queryCPU, store: b.column(labels, cluster.Core, cpuColumn), text: func(namespaces string, step time.Duration) string {
			return fmt.Sprintf("%s (%s)", by, rate(CPUMetric, namespaces, step))
		}},
		{name: "throttling", store: b.column(labels, 1, throttledColumn), text: func(namespaces string, step time.Duration) string {
			return fmt.Sprintf("%s (%s / %s)", by, rate(ThrottledMetric, namespaces, step), rate(PeriodsMetric, namespaces, step))
		}},
		{name: "resident memory", once: true, store: b.resident(labels), text: func(namespaces string, span time.Duration) string {
			return fmt.Sprintf("%s (max_over_time(%s[%s]))", by, c.cadvisor(residentMetric, namespaces), seconds(span))
		}},
		{name: "OOM kills", store: b.column(stateLabels, 1, killsColumn), text: c.killsQuery},
		{name: "restart counters", once: true, store: b.storeCounter, text: func(namespaces string, span time.Duration) string {
			return fmt.Sprintf("max by (namespace,pod,container) (max_over_time(%s[%s]))", c.state(RestartsMetric, namespaces), seconds(span))
		}},
		{name: "requests", once: true, store: b.storeRequest, text: func(namespaces string, span time.Duration) string {
			selector := c.state(requestsMetric, namespaces, `resource=~"cpu|memory|.+_gpu"`)
			return fmt.Sprintf("max by (namespace,pod,container,resource) (max_over_time(%s[%s]))", selector, seconds(span))
		}},
	}, c.ownerQueries()...)
}

// killsQuery counts the restarts during a step of a container whose last end was
// an OOM kill. That reason lingers, so it is no count by itself, and cAdvisor's
// own counter dies with the container.
func (c *collector) killsQuery(namespaces string, step time.Duration) string {
	latest := func(selector, offset string) string {
		return fmt.Sprintf("max by (namespace,pod,container) (max_over_time(%s[%s]%s))", selector, seconds(max(step, c.Scrape)), offset)
	}
	restarts := c.state(RestartsMetric, namespaces)
	return fmt.Sprintf("(%s - %s > 0) and (%s > 0)",
		latest(restarts, ""), latest(restarts, " offset "+seconds(step)), latest(c.state(ReasonMetric, namespaces, `reason="OOMKilled"`), ""))
}

func (c *collector) ownerQueries() []query {
	b := c.batch
	ask := func(name, metric, labels string, store func(labels map[string]string)) query {
		return query{name: name, once: true, store: func(s *series) { store(s.Metric) }, text: func(namespaces string, span time.Duration) string {
			return fmt.Sprintf("max by (namespace,%s) (max_over_time(%s[%s]))", labels, c.state(metric, namespaces), seconds(span))
		}}
	}
	owners := func(name, metric, kind, label string) query {
		return ask(name, metric, label+",owner_kind,owner_name,owner_is_controller", func(l map[string]string) {
			if owner := l["owner_name"]; owner != "" && owner != "<none>" && l["owner_is_controller"] != "false" {
				b.owners[object{l["namespace"], kind, l[label]}] = object{l["namespace"], l["owner_kind"], owner}
			}
		})
	}
	// Grafana's and kube-prometheus's recording rule outlives the raw metric in some stores.
	rule := ask(queryRuleOwners, ownerRule, "pod,workload,workload_type", func(l map[string]string) {
		b.owners[object{l["namespace"], "Pod", l["pod"]}] = object{l["namespace"], l["workload_type"], l["workload"]}
	})
	rule.needed = func() bool { return !slices.Contains(c.answered, queryPodOwners) }
	return []query{
		owners(queryPodOwners, PodOwnerMetric, "Pod", "pod"),
		rule,
		owners("ReplicaSets' owners", replicaSetOwnerMetric, "ReplicaSet", "replicaset"),
		owners("Jobs' owners", jobOwnerMetric, "Job", "job_name"),
		ask("pods' nodes", PodInfoMetric, "pod,node", func(l map[string]string) {
			if l["node"] != "" {
				b.nodes[object{l["namespace"], "Pod", l["pod"]}] = l["node"]
			}
		}),
	}
}

type object struct{ namespace, kind, name string }

// batch gathers the answers for one stretch of time.
type batch struct {
	grid usage.Grid
	// doubtful lists the parts for which some answer was partial.
	doubtful []part
	rows     map[usage.Series]*usage.Row
	owners   map[object]object
	nodes    map[object]string
	rss      map[usage.Series]float64
	// states holds what kube-state-metrics says of each container.
	states map[usage.Series]containerState
}

func newBatch(grid usage.Grid) *batch {
	return &batch{
		grid: grid, rows: map[usage.Series]*usage.Row{}, owners: map[object]object{}, nodes: map[object]string{},
		rss: map[usage.Series]float64{}, states: map[usage.Series]containerState{},
	}
}

type containerState struct {
	requests cluster.Amounts
	gpus     int64
	// hasCounter is whether there is a counter of its restarts, without which no kill is seen.
	hasCounter bool
}

// stateLabels are the labels with which kube-state-metrics names a container.
var stateLabels = [3]string{"namespace", "pod", "container"}

func (b *batch) storeCounter(s *series) {
	key := s.container(stateLabels)
	state := b.states[key]
	state.hasCounter = true
	b.states[key] = state
}

func (b *batch) storeRequest(s *series) {
	key, amount := s.container(stateLabels), s.Value.value
	if plausible := amount >= 0 && amount < 1<<50; !plausible {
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

// podStates sums the containers' states by pod, for a store that has only whole pods' usage.
func (b *batch) podStates() map[usage.Series]containerState {
	pods := map[usage.Series]containerState{}
	for key, state := range b.states {
		key.Container = ""
		sum := pods[key]
		pods[key] = containerState{sum.requests.Plus(state.requests), sum.gpus + state.gpus, sum.hasCounter || state.hasCounter}
	}
	return pods
}

func cpuColumn(row *usage.Row) *[]float32       { return &row.Use[cluster.CPU] }
func memoryColumn(row *usage.Row) *[]float32    { return &row.Use[cluster.Memory] }
func throttledColumn(row *usage.Row) *[]float32 { return &row.Throttled }
func killsColumn(row *usage.Row) *[]float32     { return &row.OOMKills }

func (s *series) container(labels [3]string) usage.Series {
	return usage.Series{Namespace: s.Metric[labels[0]], Pod: s.Metric[labels[1]], Container: s.Metric[labels[2]]}
}

func (b *batch) resident(labels [3]string) func(*series) {
	return func(s *series) {
		if key := s.container(labels); s.Value.value > b.rss[key] && s.Value.value < 1<<50 {
			b.rss[key] = s.Value.value
		}
	}
}

// column returns a function that stores a series' points in one column of its container's row.
func (b *batch) column(labels [3]string, scale float64, of func(*usage.Row) *[]float32) func(*series) {
	return func(s *series) {
		key := s.container(labels)
		row := cmp.Or(b.rows[key], b.rows[usage.Series{Namespace: key.Namespace, Pod: key.Pod}])
		if row == nil {
			row = &usage.Row{Use: [cluster.Resources][]float32{usage.Gaps(b.grid.Steps), usage.Gaps(b.grid.Steps)}}
			b.rows[key] = row
		}
		column := of(row)
		if *column == nil {
			*column = usage.Gaps(b.grid.Steps)
		}
		for _, p := range s.Values {
			i := int(math.Round((p.seconds - float64(b.grid.Start.Unix())) / b.grid.Step.Seconds()))
			if i >= 0 && i < b.grid.Steps && p.value >= 0 && p.value < 1<<50 { // NaN fails both
				(*column)[i] = usage.Sample(p.value * scale)
			}
		}
	}
}

func (b *batch) finish() usage.Batch {
	result := usage.Batch{Grid: b.grid}
	maps.Copy(b.states, b.podStates())
	for _, series := range slices.SortedFunc(maps.Keys(b.rows), usage.CompareSeries) {
		row := *b.rows[series]
		for _, p := range b.doubtful {
			if p.namespaces == nil || slices.Contains(p.namespaces, series.Namespace) {
				copy(row.Use[cluster.Memory][p.first:], usage.Gaps(p.steps))
			}
		}
		// A rate's window outlasts its container, and would trail off as ever lower use.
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
		series.Requests, series.GPUs, series.Kills = state.requests, state.gpus, usage.KillsMissing
		if state.hasCounter {
			series.Kills = usage.KillsRecorded
		}
		series.OwnerKind, series.OwnerName, series.Node = owner.kind, owner.name, b.nodes[pod]
		row.Series = len(result.Series)
		result.Series, result.Rows = append(result.Series, series), append(result.Rows, row)
	}
	return result
}
