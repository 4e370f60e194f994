package prometheus

import (
	"context"
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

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

// forAllContainers joins the queries for both families. Google's managed service does not take a pattern for a metric's name.
func forAllContainers(query func(metricFamily) string) string {
	return fmt.Sprintf("(%s) or (%s)", query(appContainers), query(initContainers))
}

const oomKilled = `reason="OOMKilled"`

// killQueries asks kube-state-metrics, because cAdvisor's own counter of OOM kills ends with the container.
func (c *collector) killQueries() []query {
	b, labels := c.batch, c.stateLabels
	var queries []query
	for _, family := range []metricFamily{appContainers, initContainers} {
		queries = append(queries,
			query{name: "OOM kills in " + family.restarts(), store: b.column(labels, 1, killsColumn), text: func(namespaces string, step time.Duration) string {
				return c.restartsAfterKills(family, namespaces, step)
			}},
			query{name: "OOM kills in " + family.reason(), store: b.column(labels, 1, firstKillColumn), text: func(namespaces string, step time.Duration) string {
				return c.firstKills(family, namespaces, step)
			}})
	}
	return append(queries,
		query{name: queryRestarts, once: true, store: b.killRecord(labels, usage.KillsRecorded), text: func(namespaces string, span time.Duration) string {
			return forAllContainers(func(family metricFamily) string { return c.highest(c.state(family.restarts(), namespaces), span, 0) })
		}},
		query{name: "restarts with no reason", once: true, store: b.killRecord(labels, usage.KillsUnexplained), text: func(namespaces string, span time.Duration) string {
			return forAllContainers(func(family metricFamily) string {
				restarts := c.state(family.restarts(), namespaces)
				// VictoriaMetrics' changes function counts a series' first sample too.
				return fmt.Sprintf("%[1]s (max_over_time(%[2]s[%[3]s]) > min_over_time(%[2]s[%[3]s])) unless %[4]s",
					labels.maxBy(), restarts, seconds(span), c.highest(c.state(family.lastReason(), namespaces), span, 0))
			})
		}})
}

// highest gives each container's highest value of a kube-state-metrics series in a window.
func (s *Store) highest(selector string, window, offset time.Duration) string {
	samples := fmt.Sprintf("%s[%s]", selector, seconds(max(window, s.Scrape)))
	if offset > 0 {
		samples += " offset " + seconds(offset)
	}
	return fmt.Sprintf("%s (max_over_time(%s))", s.stateLabels.maxBy(), samples)
}

// restartsAfterKills counts the restarts, during a step, of a container whose last end was an OOM kill.
// That reason stays until the next end, so it is no count by itself.
func (c *collector) restartsAfterKills(family metricFamily, namespaces string, step time.Duration) string {
	restarts := c.state(family.restarts(), namespaces)
	return fmt.Sprintf("(%s - %s > 0) and (%s > 0)",
		c.highest(restarts, step, 0), c.highest(restarts, step, step), c.highest(c.state(family.lastReason(), namespaces, oomKilled), step, 0))
}

// firstKills is 1 in the step in which a container first shows an OOM kill. That finds the kills
// after which nothing restarts, as in a Job, and those that come before the first count of restarts.
func (c *collector) firstKills(family metricFamily, namespaces string, step time.Duration) string {
	killed := func(namespaces string, window, offset time.Duration) string {
		return fmt.Sprintf("(%s > 0 or %s > 0)",
			c.highest(c.state(family.reason(), namespaces, oomKilled), window, offset),
			c.highest(c.state(family.lastReason(), namespaces, oomKilled), window, offset))
	}
	// Looking back for an hour keeps a few failed scrapes from making an old kill look new.
	return killed(namespaces, step, 0) + " unless " + killed("", max(step, time.Hour), step)
}

// Join says how well a metric of kube-state-metrics matches the containers that cAdvisor measures.
type Join struct {
	// Measured counts cAdvisor's containers, Described the metric's, and Both those that are in both.
	Measured, Described, Both int
}

// JoinWith compares the containers of a metric with those whose memory is measured, at the time of the probe.
func (s *Store) JoinWith(ctx context.Context, metric string) (Join, error) {
	list := func(labels containerLabels, selector func(namespaces string) string) (map[usage.Series]bool, error) {
		result, err := s.sample(ctx, s.Seen, func(namespaces string) string {
			return fmt.Sprintf("%s (count_over_time(%s[%s]))", labels.maxBy(), selector(namespaces), seconds(probeWindow))
		})
		containers := map[usage.Series]bool{}
		for i := range result {
			key := labels.of(&result[i])
			if s.PodLevel {
				key.Container = ""
			}
			containers[key] = true
		}
		return containers, err
	}
	measured, err := list(s.usageLabels, func(namespaces string) string { return s.cadvisor(MemoryMetric, namespaces) })
	if err != nil {
		return Join{}, s.failed(err)
	}
	described, err := list(s.stateLabels, func(namespaces string) string { return s.state(metric, namespaces) })
	if err != nil {
		return Join{}, s.failed(err)
	}
	join := Join{Measured: len(measured), Described: len(described)}
	for key := range described {
		if measured[key] {
			join.Both++
		}
	}
	return join, nil
}
