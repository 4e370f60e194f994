package prometheus

import (
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file builds the PromQL that finds OOM kills. A collector is one download of a usage history, and its Store is the
// Prometheus that it asks. Throughout, namespaces is a regular expression or "" for all, step is the time between the points
// of a range query, and span is the time that an instant query covers.

// metricFamily is the prefix of the metrics in which kube-state-metrics describes one kind of container.
type metricFamily string

const (
	appContainers metricFamily = "kube_pod_container"
	// initContainers includes native sidecars.
	initContainers metricFamily = "kube_pod_init_container"
)

func (f metricFamily) restarts() string   { return string(f) + "_status_restarts_total" }
func (f metricFamily) lastReason() string { return string(f) + "_status_last_terminated_reason" }
func (f metricFamily) reason() string     { return string(f) + "_status_terminated_reason" }
func (f metricFamily) requests() string   { return string(f) + "_resource_requests" }

// forAllContainers joins the queries for both families with "or". One selector with a pattern for the metric's name
// would be shorter, but Google's managed service refuses that.
func forAllContainers(query func(metricFamily) string) string {
	return fmt.Sprintf("(%s) or (%s)", query(appContainers), query(initContainers))
}

const oomKilled = `reason="OOMKilled"`

// killQueries asks kube-state-metrics for OOM kills, because cAdvisor's own counter of them ends with the container.
func (c *collector) killQueries() []query {
	b, labels := c.batch, c.stateLabels
	var queries []query
	for _, family := range []metricFamily{appContainers, initContainers} {
		restarts := func(namespaces string, step time.Duration) string {
			return c.restartsAfterKills(family, namespaces, step)
		}
		firstKills := func(namespaces string, step time.Duration) string { return c.firstKills(family, namespaces, step) }
		queries = append(queries,
			query{name: "OOM kills in " + family.restarts(), text: restarts, store: b.columnStorer(labels, 1, killsColumn)},
			query{name: "OOM kills in " + family.reason(), text: firstKills, store: b.columnStorer(labels, 1, firstKillColumn)})
	}
	return append(queries,
		query{name: queryRestarts, text: c.restartCounters, once: true, store: b.killRecordStorer(labels, usage.KillsRecorded)},
		query{name: "restarts with no reason", text: c.unexplainedRestarts, once: true, store: b.killRecordStorer(labels, usage.KillsUnexplained)})
}

// restartCounters returns PromQL for the containers that have a counter of restarts.
func (c *collector) restartCounters(namespaces string, span time.Duration) string {
	return forAllContainers(func(family metricFamily) string {
		return c.highest(c.stateSelector(family.restarts(), namespaces), span, 0)
	})
}

// unexplainedRestarts returns PromQL for the containers that restarted, and that have no reason for their last termination.
func (c *collector) unexplainedRestarts(namespaces string, span time.Duration) string {
	return forAllContainers(func(family metricFamily) string {
		restarts := c.stateSelector(family.restarts(), namespaces)
		// The function changes is not used, because in VictoriaMetrics it also counts a series' first sample.
		return fmt.Sprintf("%[1]s (max_over_time(%[2]s[%[3]s]) > min_over_time(%[2]s[%[3]s])) unless %[4]s",
			c.stateLabels.maxBy(), restarts, seconds(span), c.highest(c.stateSelector(family.lastReason(), namespaces), span, 0))
	})
}

// highest returns PromQL for each container's highest value of a kube-state-metrics series, in a window that ends offset ago.
func (s *Store) highest(selector string, window, offset time.Duration) string {
	samples := fmt.Sprintf("%s[%s]", selector, seconds(max(window, s.Scrape)))
	if offset > 0 {
		samples += " offset " + seconds(offset)
	}
	return fmt.Sprintf("%s (max_over_time(%s))", s.stateLabels.maxBy(), samples)
}

// restartsAfterKills returns PromQL that counts the restarts, during a step, of each container whose last termination
// was an OOM kill. The reason alone cannot count kills, because it stays until the next termination.
func (c *collector) restartsAfterKills(family metricFamily, namespaces string, step time.Duration) string {
	restarts := c.stateSelector(family.restarts(), namespaces)
	return fmt.Sprintf("(%s - %s > 0) and (%s > 0)",
		c.highest(restarts, step, 0), c.highest(restarts, step, step),
		c.highest(c.stateSelector(family.lastReason(), namespaces, oomKilled), step, 0))
}

// firstKills returns PromQL that is 1 in the step in which a container first shows an OOM kill. It finds the kills
// after which nothing restarts, as in a Job, and the kills that come before the first sample of the restart counter.
func (c *collector) firstKills(family metricFamily, namespaces string, step time.Duration) string {
	killed := func(namespaces string, window, offset time.Duration) string {
		return fmt.Sprintf("(%s > 0 or %s > 0)",
			c.highest(c.stateSelector(family.reason(), namespaces, oomKilled), window, offset),
			c.highest(c.stateSelector(family.lastReason(), namespaces, oomKilled), window, offset))
	}
	// Looking back for an hour keeps a few failed scrapes from making an old kill look new.
	return killed(namespaces, step, 0) + " unless " + killed("", max(step, time.Hour), step)
}
