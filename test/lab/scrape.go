package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	scrapesPerStep = 4
	// lingerSteps is how long the series of a container that has restarted is still scraped.
	lingerSteps = 1
)

// Scrape says how a history would have been recorded by scraping cAdvisor and kube-state-metrics.
type Scrape struct {
	History usage.History
	// Pods gives the owners of the pods whose series name none.
	Pods []*corev1.Pod
	// End is the time that the history's last step is moved to.
	End time.Time
	// Twice is a node whose kubelet two Services point at.
	Twice string
	// Restarts names a namespace whose containers all restart once a day.
	Restarts string
	// Nothing is scraped in the steps in [GapFrom, GapTo).
	GapFrom, GapTo int
}

// Load writes a scrape into the store.
func (s *Store) Load(ctx context.Context, scrape Scrape) (err error) {
	containers := make([]container, len(scrape.History.Series()))
	for i, series := range scrape.History.Series() {
		if at := slices.IndexFunc(scrape.Pods, func(p *corev1.Pod) bool { return p.Name == series.Pod }); at >= 0 && series.OwnerName == "" {
			series.OwnerKind, series.OwnerName = scrape.Pods[at].OwnerReferences[0].Kind, scrape.Pods[at].OwnerReferences[0].Name
		}
		containers[i] = container{Scrape: &scrape, Series: series}
	}
	scanErr := scrape.History.Scan(0, scrape.History.Grid().Steps, func(b usage.Block) {
		for rows := range slices.Chunk(b.Rows, 100) {
			var all []Series
			for _, row := range rows {
				all = append(all, containers[row.Series].record(row, b.First)...)
			}
			if err == nil {
				err = s.Write(ctx, all)
			}
		}
	})
	return errors.Join(scanErr, err, s.Flush(ctx))
}

// container is the state of one container's counters.
type container struct {
	*Scrape
	usage.Series
	restarts, kills         int
	cpu, periods, throttled float64
}

// incarnation is the samples of a container between two restarts, by metric.
type incarnation map[string][]Sample

func (c *container) record(row usage.Row, first int) (all []Series) {
	grid := c.History.Grid()
	now, state := incarnation{}, incarnation{}
	for i, memory := range row.Use[cluster.Memory] {
		step := first + i
		if usage.IsGap(memory) || (step >= c.GapFrom && step < c.GapTo) {
			continue
		}
		end := c.End.Add(-grid.Span(grid.Steps - 1 - step))
		c.scrapeStep(row, i, end, now)
		killed := row.OOMKills != nil && row.OOMKills[i] > 0
		if killed || (c.Namespace == c.Restarts && step%grid.StepsIn(24*time.Hour) == 100) {
			all = append(all, c.cadvisor(now.lingering(grid))...)
			now = incarnation{}
			c.restarts++
			c.cpu = 0
			c.periods = 0
			c.throttled = 0
		}
		if killed {
			c.kills++
		}
		c.scrapeState(end.Add(-time.Second), row.OOMKills != nil, state)
	}
	return slices.Concat(all, c.cadvisor(now), c.stateMetrics(state))
}

// scrapeStep shows the step's memory peak in only one of its scrapes, and not the last.
func (c *container) scrapeStep(row usage.Row, i int, end time.Time, into incarnation) {
	interval := c.History.Grid().Step / scrapesPerStep
	for scrape := range scrapesPerStep {
		at, memory := end.Add(-7*time.Second-time.Duration(scrapesPerStep-1-scrape)*interval), float64(row.Use[cluster.Memory][i])
		if scrape != 1 {
			memory *= 0.7
		}
		c.cpu += float64(row.Use[cluster.CPU][i]) / cluster.Core * interval.Seconds()
		into.add("container_cpu_usage_seconds_total", at, c.cpu)
		into.add("container_memory_working_set_bytes", at, memory)
		if row.Throttled != nil {
			c.periods, c.throttled = c.periods+10*interval.Seconds(), c.throttled+10*interval.Seconds()*float64(row.Throttled[i])
			into.add("container_cpu_cfs_periods_total", at, c.periods)
			into.add("container_cpu_cfs_throttled_periods_total", at, c.throttled)
		}
	}
}

func (c *container) scrapeState(at time.Time, recordsKills bool, into incarnation) {
	// These never change, so a few samples an hour are as good as all.
	due := len(into) == 0 || at.Minute()%15 == 14
	if c.OwnerName != "" && c.Container == "app" && due {
		into.add("kube_pod_owner", at, 1)
		into.add("kube_pod_info", at, 1)
	}
	if c.Namespace == c.Restarts || recordsKills || due {
		into.add("kube_pod_container_status_restarts_total", at, float64(c.restarts))
	}
	if c.restarts > 0 {
		into.add("kube_pod_container_status_last_terminated_reason", at, 1)
	}
}

func (in incarnation) add(metric string, at time.Time, value float64) {
	in[metric] = append(in[metric], Sample{at, value})
}

// lingering repeats each metric's last value for a while, as cAdvisor does.
func (in incarnation) lingering(grid usage.Grid) incarnation {
	for metric, samples := range in {
		last := samples[len(samples)-1]
		for i := range lingerSteps * scrapesPerStep {
			in.add(metric, last.Time.Add(time.Duration(i+1)*grid.Step/scrapesPerStep), last.Value)
		}
	}
	return in
}

func (c *container) cadvisor(in incarnation) (all []Series) {
	labels := Labels{"job": "kubelet", "service": "kubelet", "namespace": c.Namespace, "pod": c.Pod, "container": c.Container, "id": fmt.Sprint(c.restarts)}
	for metric, samples := range in {
		named := labels.With("__name__", metric)
		all = append(all, Series{named, samples})
		if c.Node == c.Twice && c.Container == "app" {
			// These are the pod's own cgroup and its sandbox, which must not be counted.
			all = append(all, Series{named.With("service", "another"), samples}, Series{named.With("container", ""), samples}, Series{named.With("container", "POD"), samples})
		}
	}
	return all
}

func (c *container) stateMetrics(in incarnation) (all []Series) {
	for metric, samples := range in {
		labels := Labels{"__name__": metric, "namespace": c.Namespace, "pod": c.Pod}
		switch metric {
		case "kube_pod_owner":
			labels = labels.With("owner_kind", c.OwnerKind, "owner_name", c.OwnerName, "owner_is_controller", "true")
		case "kube_pod_info":
			labels = labels.With("node", c.Node)
		case "kube_pod_container_status_last_terminated_reason":
			labels = labels.With("container", c.Container, "reason", "Error")
			if c.kills > 0 {
				labels["reason"] = "OOMKilled"
			}
		default:
			labels = labels.With("container", c.Container)
		}
		all = append(all, Series{labels, samples})
	}
	return all
}
