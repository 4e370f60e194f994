package prometheus

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// The names of the queries whose absence is worth a note.
const (
	queryCPU        = "CPU"
	queryRestarts   = "restart counters"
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

// queries lists what to ask, memory first.
func (c *collector) queries() []query {
	return slices.Concat(c.usageQueries(), c.killQueries(), c.podQueries())
}

// usageQueries takes the maximum over every label but the container's own. A
// restart starts a new series while the old one lingers, a kubelet may be
// scraped twice, and a store may hold two replicas: a sum would count each twice.
func (c *collector) usageQueries() []query {
	b, labels := c.batch, c.usageLabels
	by := labels.maxBy()
	if c.PodLevel {
		by = fmt.Sprintf("max by (%s,%s)", labels.namespace, labels.pod)
	}
	rate := func(metric, namespaces string, step time.Duration) string {
		return fmt.Sprintf("rate(%s[%s])", c.cadvisor(metric, namespaces), seconds(c.rateWindow(step)))
	}
	return []query{
		{name: "memory", store: b.column(labels, 1, memoryColumn), text: func(namespaces string, step time.Duration) string {
			// A plain range query would give the value at each step, and miss the peaks between.
			return fmt.Sprintf("%s (max_over_time(%s[%s]))", by, c.cadvisor(MemoryMetric, namespaces), seconds(max(step, c.Scrape)))
		}},
		{name: queryCPU, store: b.column(labels, cluster.Core, cpuColumn), text: func(namespaces string, step time.Duration) string {
			return fmt.Sprintf("%s (%s)", by, rate(CPUMetric, namespaces, step))
		}},
		{name: "CPU of brief containers", store: b.column(labels, cluster.Core, runningCPUColumn), text: func(namespaces string, step time.Duration) string {
			return fmt.Sprintf("%s (%s)", by, c.runningCPU(namespaces, step))
		}},
		{name: "throttling", store: b.column(labels, 1, throttledColumn), text: func(namespaces string, step time.Duration) string {
			return fmt.Sprintf("%s (%s / %s)", by, rate(ThrottledMetric, namespaces, step), rate(PeriodsMetric, namespaces, step))
		}},
		{name: "resident memory", once: true, store: b.resident(labels), text: func(namespaces string, span time.Duration) string {
			return fmt.Sprintf("%s (max_over_time(%s[%s]))", by, c.cadvisor(residentMetric, namespaces), seconds(span))
		}},
	}
}

// rateWindow is long enough to give a rate even if a scrape fails.
func (s *Store) rateWindow(step time.Duration) time.Duration { return max(step, 4*s.Scrape) }

// runningCPU gives the CPU use of the containers that start or end within a window, over the time for which they ran.
// PromQL's rate divides by the whole window, and deriv only by the time between the samples.
func (c *collector) runningCPU(namespaces string, step time.Duration) string {
	counter, window := c.cadvisor(CPUMetric, namespaces), c.rateWindow(step)
	edge := max(time.Second, c.Scrape*3/2)
	atEnd := fmt.Sprintf("count_over_time(%s[%s])", counter, seconds(edge))
	atStart := fmt.Sprintf("count_over_time(%s[%s] offset %s)", counter, seconds(edge), seconds(max(time.Second, window-edge)))
	return fmt.Sprintf("deriv(%s[%s]) unless (%s and %s)", counter, seconds(window), atStart, atEnd)
}

// podQueries asks kube-state-metrics what each pod requested, what owned it, and where it ran.
func (c *collector) podQueries() []query {
	b, labels := c.batch, c.stateLabels
	requests := query{name: "requests", once: true, store: b.request(labels), text: func(namespaces string, span time.Duration) string {
		return forAllContainers(func(family metricFamily) string {
			selector := c.state(family.requests(), namespaces, `resource=~"cpu|memory|.+_gpu"`)
			return fmt.Sprintf("%s (max_over_time(%s[%s]))", labels.maxBy("resource"), selector, seconds(span))
		})
	}}
	ask := func(name, metric, by string, store func(labels map[string]string)) query {
		return query{name: name, once: true, store: func(s *series) { store(s.Metric) }, text: func(namespaces string, span time.Duration) string {
			return fmt.Sprintf("max by (%s,%s) (max_over_time(%s[%s]))", labels.namespace, by, c.state(metric, namespaces), seconds(span))
		}}
	}
	owners := func(name, metric, kind, label string) query {
		return ask(name, metric, label+",owner_kind,owner_name,owner_is_controller", func(l map[string]string) {
			if owner := l["owner_name"]; owner != "" && owner != "<none>" && l["owner_is_controller"] != "false" {
				b.owners[object{l[labels.namespace], kind, l[label]}] = object{l[labels.namespace], l["owner_kind"], owner}
			}
		})
	}
	// Grafana's and kube-prometheus's recording rule outlives the raw metric in some stores.
	rule := ask(queryRuleOwners, ownerRule, labels.pod+",workload,workload_type", func(l map[string]string) {
		b.owners[object{l[labels.namespace], "Pod", l[labels.pod]}] = object{l[labels.namespace], l["workload_type"], l["workload"]}
	})
	rule.needed = func() bool { return !slices.Contains(c.answered, queryPodOwners) }
	return []query{
		requests,
		owners(queryPodOwners, PodOwnerMetric, "Pod", labels.pod),
		rule,
		owners("ReplicaSets' owners", replicaSetOwnerMetric, "ReplicaSet", "replicaset"),
		owners("Jobs' owners", jobOwnerMetric, "Job", "job_name"),
		ask("pods' nodes", PodInfoMetric, labels.pod+",node,"+exported+"node", func(l map[string]string) {
			if node := cmp.Or(l[exported+"node"], l["node"]); node != "" {
				b.nodes[object{l[labels.namespace], "Pod", l[labels.pod]}] = node
			}
		}),
	}
}
