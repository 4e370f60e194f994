package prometheus

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file has the PromQL for a usage history. A collector is one download of that history, and its Store is the Prometheus
// that it asks. It reads one batch, a stretch of time, after another. A step is the time between two samples.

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
	// once is whether the query is an instant query whose span is all the time that is being read. Otherwise it is a range
	// query, with a point for each step.
	once bool
	// needed reports whether to send the query. If it is nil, the query is always sent.
	needed func() bool
	// store adds one result to the batch.
	store func(*series)
}

// queries lists all the queries for a batch. The one for memory comes first.
func (c *collector) queries() []query {
	return slices.Concat(c.usageQueries(), c.killQueries(), c.podQueries())
}

// usageQueries asks for cAdvisor's metrics. Each query takes the maximum over all labels but the container's own.
// A sum would count a container twice when a restart starts a new series while the old one lingers,
// when a kubelet is scraped twice, or when a store holds two replicas.
func (c *collector) usageQueries() []query {
	b, labels := c.batch, c.usageLabels
	maxBy := labels.maxBy()
	if c.PodLevel {
		maxBy = fmt.Sprintf("max by (%s,%s)", labels.namespace, labels.pod)
	}
	rate := func(metric, namespaces string, step time.Duration) string {
		return fmt.Sprintf("rate(%s[%s])", c.cadvisorSelector(metric, namespaces), seconds(c.rateWindow(step)))
	}
	memory := func(namespaces string, step time.Duration) string {
		// A plain range query would give the value at each step, and miss the peaks between steps.
		return fmt.Sprintf("%s (max_over_time(%s[%s]))", maxBy, c.cadvisorSelector(MemoryMetric, namespaces), seconds(max(step, c.Scrape)))
	}
	cpu := func(namespaces string, step time.Duration) string {
		return fmt.Sprintf("%s (%s)", maxBy, rate(CPUMetric, namespaces, step))
	}
	briefCPU := func(namespaces string, step time.Duration) string {
		return fmt.Sprintf("%s (%s)", maxBy, c.runningCPU(namespaces, step))
	}
	throttling := func(namespaces string, step time.Duration) string {
		return fmt.Sprintf("%s (%s / %s)", maxBy, rate(ThrottledMetric, namespaces, step), rate(PeriodsMetric, namespaces, step))
	}
	resident := func(namespaces string, span time.Duration) string {
		return fmt.Sprintf("%s (max_over_time(%s[%s]))", maxBy, c.cadvisorSelector(residentMetric, namespaces), seconds(span))
	}
	return []query{
		{name: "memory", text: memory, store: b.columnStorer(labels, 1, memoryColumn)},
		{name: queryCPU, text: cpu, store: b.columnStorer(labels, cluster.Core, cpuColumn)},
		{name: "CPU of brief containers", text: briefCPU, store: b.columnStorer(labels, cluster.Core, runningCPUColumn)},
		{name: "throttling", text: throttling, store: b.columnStorer(labels, 1, throttledColumn)},
		{name: "resident memory", text: resident, once: true, store: b.residentStorer(labels)},
	}
}

// rateWindow returns the range of a rate: a step, or four scrapes if that is longer, so that one failed scrape leaves no gap.
func (s *Store) rateWindow(step time.Duration) time.Duration { return max(step, 4*s.Scrape) }

// runningCPU returns PromQL for the CPU use of the containers that start or end within a window, over the time for
// which they ran. It uses deriv, which divides by the time between the samples, because rate divides by the whole window.
func (c *collector) runningCPU(namespaces string, step time.Duration) string {
	counter := c.cadvisorSelector(CPUMetric, namespaces)
	window := c.rateWindow(step)
	edge := max(time.Second, c.Scrape*3/2)
	atEnd := fmt.Sprintf("count_over_time(%s[%s])", counter, seconds(edge))
	atStart := fmt.Sprintf("count_over_time(%s[%s] offset %s)", counter, seconds(edge), seconds(max(time.Second, window-edge)))
	return fmt.Sprintf("deriv(%s[%s]) unless (%s and %s)", counter, seconds(window), atStart, atEnd)
}

// podQueries asks kube-state-metrics what each pod requested, what owned it, and where it ran.
func (c *collector) podQueries() []query {
	b, labels := c.batch, c.stateLabels
	requests := query{name: "requests", once: true, store: b.requestStorer(labels), text: func(namespaces string, span time.Duration) string {
		return forAllContainers(func(family metricFamily) string {
			selector := c.stateSelector(family.requests(), namespaces, `resource=~"cpu|memory|.+_gpu"`)
			return fmt.Sprintf("%s (max_over_time(%s[%s]))", labels.maxBy("resource"), selector, seconds(span))
		})
	}}
	// infoQuery reads a metric whose labels hold the information, and whose value means nothing.
	infoQuery := func(name, metric, by string, store func(labels map[string]string)) query {
		text := func(namespaces string, span time.Duration) string {
			return fmt.Sprintf("max by (%s,%s) (max_over_time(%s[%s]))", labels.namespace, by, c.stateSelector(metric, namespaces), seconds(span))
		}
		return query{name: name, text: text, once: true, store: func(s *series) { store(s.Metric) }}
	}
	ownerQuery := func(name, metric, kind, label string) query {
		return infoQuery(name, metric, label+",owner_kind,owner_name,owner_is_controller", func(l map[string]string) {
			if owner := l["owner_name"]; owner != "" && owner != "<none>" && l["owner_is_controller"] != "false" {
				b.owners[object{l[labels.namespace], kind, l[label]}] = object{l[labels.namespace], l["owner_kind"], owner}
			}
		})
	}
	// Some stores keep the recording rule of Grafana and kube-prometheus for longer than the raw metric.
	rule := infoQuery(queryRuleOwners, ownerRule, labels.pod+",workload,workload_type", func(l map[string]string) {
		b.owners[object{l[labels.namespace], "Pod", l[labels.pod]}] = object{l[labels.namespace], l["workload_type"], l["workload"]}
	})
	rule.needed = func() bool { return !slices.Contains(c.answered, queryPodOwners) }
	return []query{
		requests,
		ownerQuery(queryPodOwners, PodOwnerMetric, "Pod", labels.pod),
		rule,
		ownerQuery("ReplicaSets' owners", replicaSetOwnerMetric, "ReplicaSet", "replicaset"),
		ownerQuery("Jobs' owners", jobOwnerMetric, "Job", "job_name"),
		infoQuery("pods' nodes", PodInfoMetric, labels.pod+",node,"+exportedPrefix+"node", func(l map[string]string) {
			if node := cmp.Or(l[exportedPrefix+"node"], l["node"]); node != "" {
				b.nodes[object{l[labels.namespace], "Pod", l[labels.pod]}] = node
			}
		}),
	}
}
