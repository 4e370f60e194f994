package prometheus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// The metrics that are read.
const (
	MemoryMetric    = "container_memory_working_set_bytes"
	CPUMetric       = "container_cpu_usage_seconds_total"
	ThrottledMetric = "container_cpu_cfs_throttled_periods_total"
	PeriodsMetric   = "container_cpu_cfs_periods_total"
	RestartsMetric  = "kube_pod_container_status_restarts_total"
	ReasonMetric    = "kube_pod_container_status_last_terminated_reason"
	EndReasonMetric = "kube_pod_container_status_terminated_reason"
	PodOwnerMetric  = "kube_pod_owner"
	PodInfoMetric   = "kube_pod_info"

	residentMetric        = "container_memory_rss"
	replicaSetOwnerMetric = "kube_replicaset_owner"
	jobOwnerMetric        = "kube_job_owner"
	ownerRule             = "namespace_workload_pod:kube_pod_owner:relabel"
)

// Store is a client together with what probing found out about its series.
type Store struct {
	*Client
	// Scrape is the usual time between a container's samples.
	Scrape time.Duration
	// Seen is the latest of the probed times at which there were samples.
	Seen time.Time
	// PodLevel is whether the runtime leaves containers unnamed, so that only whole pods can be read.
	PodLevel bool

	// cluster is the name of the label that tells clusters apart.
	cluster string
	// usageLabels are those of cAdvisor's series, and stateLabels those of kube-state-metrics'.
	usageLabels, stateLabels containerLabels
}

// ErrSeveralClusters is returned for a store in which pods of one name could be different pods.
var ErrSeveralClusters = errors.New("it holds several clusters")

// Identity returns text that is the same for the same series of the same store.
func (s *Store) Identity() string { return fmt.Sprint(s.base, s.options.Headers, s.Selection()) }

// Selection returns text that is the same for the same series, at whichever address they are read.
func (s *Store) Selection() string {
	return fmt.Sprint(s.options.Cluster, " ", s.cluster, " ", s.usageLabels, " ", s.PodLevel)
}

const (
	// probeWindow is long enough to hold a few of the rarest scrapes.
	probeWindow = 30 * time.Minute
	// stateProbeWindow is longer, so that a short outage of kube-state-metrics does not hide its labels.
	stateProbeWindow = 2 * time.Hour
)

// Probe finds how the store labels container metrics, and checks that it has
// one cluster's. It looks back in growing strides, in case scraping has stopped.
func (c *Client) Probe(ctx context.Context, now time.Time) (*Store, error) {
	label := func(role, usual string) string { return cmp.Or(c.options.Labels[role], usual) }
	usual := Store{Client: c, cluster: label("cluster", "cluster")}
	usual.usageLabels = containerLabels{label("namespace", "namespace"), label("pod", "pod"), label("container", "container")}
	older, podLevel := usual, usual
	older.usageLabels.pod, older.usageLabels.container = label("pod", "pod_name"), label("container", "container_name")
	podLevel.PodLevel = true

	const day = 24 * time.Hour
	for _, ago := range []time.Duration{0, 2 * time.Hour, 12 * time.Hour, day, 3 * day, 7 * day, 13 * day} {
		for _, s := range []Store{usual, older, podLevel} {
			s.Seen = now.Add(-ago)
			result, err := s.countScrapes(ctx)
			if err != nil && !errors.Is(err, errPartial) {
				return nil, c.failed(err)
			}
			if len(result) > 0 {
				return &s, s.accept(ctx, result)
			}
		}
	}
	return nil, c.failed(usual.explainAbsence(ctx, now))
}

func (c *Client) failed(err error) error {
	return fmt.Errorf("reading Prometheus at %s: %w", c.Name, err)
}

// countScrapes returns, for each cluster, the most samples that a series has in the probe's window.
func (s *Store) countScrapes(ctx context.Context) ([]series, error) {
	return s.sample(ctx, s.Seen, func(namespaces string) string {
		return fmt.Sprintf("max by (%s) (count_over_time(%s[%s]))", s.cluster, s.cadvisor(MemoryMetric, namespaces), seconds(probeWindow))
	})
}

// countLastingScrapes returns the samples that the median series has in a window that it outlasts on both sides.
// A brief pod has few samples however often it is scraped, and so has any series at the end of a store that lags.
func (s *Store) countLastingScrapes(ctx context.Context) ([]series, error) {
	return s.sample(ctx, s.Seen, func(namespaces string) string {
		return fmt.Sprintf("quantile(0.5, count_over_time(%[1]s[%[2]s] offset %[2]s) and count_over_time(%[1]s[%[2]s] offset %[3]s) and count_over_time(%[1]s[%[2]s]))",
			s.cadvisor(MemoryMetric, namespaces), seconds(probeWindow), seconds(2*probeWindow))
	})
}

// sample asks about all namespaces, or if that is too much, about one that every cluster has.
func (s *Store) sample(ctx context.Context, at time.Time, query func(namespaces string) string) ([]series, error) {
	result, err := s.instant(ctx, query(""), at)
	if errors.Is(err, errTooLarge) {
		if some, narrowErr := s.instant(ctx, query("kube-system"), at); narrowErr == nil && len(some) > 0 {
			return some, nil
		}
	}
	return result, err
}

func (s *Store) accept(ctx context.Context, byCluster []series) error {
	if len(byCluster) > 1 {
		return s.failed(fmt.Errorf("%w (%s); choose one with --prometheus-cluster", ErrSeveralClusters, labelValues(byCluster, s.cluster)))
	}
	lasting, err := s.countLastingScrapes(ctx)
	if err != nil && !errors.Is(err, errPartial) && !errors.Is(err, errTooLarge) {
		return s.failed(err)
	}
	scrapes := byCluster[0].Value.value
	if len(lasting) > 0 {
		scrapes = lasting[0].Value.value
	}
	s.Scrape = time.Duration(float64(probeWindow) / max(1, scrapes)).Round(time.Second)
	if err := s.findStateLabels(ctx); err != nil {
		return s.failed(err)
	}
	return nil
}

func labelValues(result []series, label string) string {
	const most = 10
	var values []string
	for _, s := range result {
		values = append(values, strconv.Quote(s.Metric[label]))
	}
	slices.Sort(values)
	return strings.Join(values[:min(len(values), most)], ", ")
}

// explainAbsence tells a metric that is missing from one that is labelled in some other way.
func (s *Store) explainAbsence(ctx context.Context, now time.Time) error {
	recent := fmt.Sprintf("count_over_time(%s[%s])", MemoryMetric, seconds(probeWindow))
	clusters, err := s.instant(ctx, fmt.Sprintf("count by (%s) (%s)", s.cluster, recent), now)
	switch {
	case err != nil:
		return err
	case len(clusters) == 0:
		return fmt.Errorf("it has no %s; have it scrape the kubelets' /metrics/cadvisor", MemoryMetric)
	case s.options.Cluster != "" && !slices.ContainsFunc(clusters, func(c series) bool { return c.Metric[s.cluster] == s.options.Cluster }):
		return fmt.Errorf("it has no cluster %q; its label %q has %s", s.options.Cluster, s.cluster, labelValues(clusters, s.cluster))
	}
	example, err := s.instant(ctx, "topk(1, "+recent+")", now)
	if err != nil || len(example) == 0 {
		return cmp.Or(err, errPartial)
	}
	return fmt.Errorf("its %s lacks the labels %s, %s and %s; name its own with --prometheus-label, such as pod=k8s_pod_name (one series has: %s)",
		MemoryMetric, s.usageLabels.namespace, s.usageLabels.pod, s.usageLabels.container, strings.Join(slices.Sorted(maps.Keys(example[0].Metric)), ", "))
}

// cadvisor selects a metric's series for containers. An empty container is a
// pod's or a parent's cgroup, and "POD" is the sandbox.
func (s *Store) cadvisor(metric, namespaces string) string {
	labels := s.usageLabels
	matchers := []string{labels.container + `!=""`, labels.container + `!="POD"`}
	if s.PodLevel {
		matchers = nil // the pod's own cgroup is the largest of its series, and the largest is taken
	}
	return s.selector(metric, labels.namespace, namespaces, append(matchers, labels.pod+`!=""`, labels.namespace+`!=""`)...)
}

// state selects a metric of kube-state-metrics.
func (s *Store) state(metric, namespaces string, matchers ...string) string {
	return s.selector(metric, s.stateLabels.namespace, namespaces, matchers...)
}

func (s *Store) selector(metric, namespaceLabel, namespaces string, matchers ...string) string {
	if namespaces != "" {
		matchers = append(matchers, namespaceLabel+"=~"+strconv.Quote(namespaces))
	}
	if s.options.Cluster != "" {
		matchers = append(matchers, s.cluster+"="+strconv.Quote(s.options.Cluster))
	}
	return metric + "{" + strings.Join(matchers, ",") + "}"
}

// Has reports whether a metric had any series in the half hour before a time.
func (s *Store) Has(ctx context.Context, metric string, at time.Time) (bool, error) {
	result, err := s.sample(ctx, at, func(namespaces string) string {
		selector := s.state(metric, namespaces)
		if strings.HasPrefix(metric, "container_") {
			selector = s.cadvisor(metric, namespaces)
		}
		return fmt.Sprintf("count(count_over_time(%s[%s]))", selector, seconds(probeWindow))
	})
	if err != nil {
		return false, s.failed(err)
	}
	return len(result) > 0, nil
}

// Firing runs a query as an alerting rule would. It describes one of its results, or returns "" if it has none.
func (c *Client) Firing(ctx context.Context, query string, at time.Time) (string, error) {
	result, err := c.instant(ctx, query, at)
	if err != nil {
		return "", c.failed(err)
	}
	if len(result) == 0 {
		return "", nil
	}
	return fmt.Sprintf("{%s} is %g", labels.Set(result[0].Metric), result[0].Value.value), nil
}

// Highest returns the highest value of an instant query. It is an error if there is none.
func (c *Client) Highest(ctx context.Context, query string, at time.Time) (float64, error) {
	result, err := c.instant(ctx, query, at)
	if err != nil {
		return 0, c.failed(err)
	}
	result = slices.DeleteFunc(result, func(s series) bool { return math.IsNaN(s.Value.value) })
	if len(result) == 0 {
		return 0, errors.New("the query has no result")
	}
	return slices.MaxFunc(result, func(a, b series) int { return cmp.Compare(a.Value.value, b.Value.value) }).Value.value, nil
}
