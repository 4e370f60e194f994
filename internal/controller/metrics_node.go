package controller

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/online"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/metrics"
)

// nodeMetrics is a node's state as of its last reconciliation. It is kept so that a scrape reads no pod.
type nodeMetrics struct {
	online.NodeResources
	colocationNode *v1alpha1.ColocationNode
	// limits is the sum of the limits of the online (non-batch) pods, and unbounded counts those of them that
	// have no limit.
	limits, unbounded cluster.Amounts
}

// nodeMetricsStore has the nodeMetrics of each node, by name. It is safe for concurrent use.
type nodeMetricsStore struct {
	mu    sync.Mutex
	nodes map[string]*nodeMetrics
}

// set records a node's state. The caller must not change the ColocationNode afterwards.
func (s *nodeMetricsStore) set(colocationNode *v1alpha1.ColocationNode, holdings online.NodeResources, pods []*colocation.Pod) {
	m := &nodeMetrics{NodeResources: holdings, colocationNode: colocationNode}
	colocationNode.ManagedFields = nil
	for _, pod := range pods {
		if pod.Batch {
			continue
		}
		for r := range cluster.Resources {
			m.limits[r] += pod.Limits[r]
			if pod.Limits[r] == 0 {
				m.unbounded[r]++
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.nodes == nil {
		s.nodes = map[string]*nodeMetrics{}
	}
	s.nodes[colocationNode.Name] = m
}

func (s *nodeMetricsStore) forget(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.nodes, node)
}

func (s *nodeMetricsStore) all() []*nodeMetrics {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.nodes))
}

// collect sends a node's series. Those that need its use are left out unless its agent has reported that lately.
func (m *nodeMetrics) collect(to chan<- prometheus.Metric, now time.Time) {
	spec := &m.colocationNode.Spec
	status := &m.colocationNode.Status
	node := m.colocationNode.Name
	pool := cmp.Or(spec.OnlinePool, spec.Pool)
	report := cmp.Or(status.Agent, &v1alpha1.AgentReport{Time: m.colocationNode.CreationTimestamp})
	age := now.Sub(report.Time.Time)
	reportAge.Send(to, age.Seconds(), node, pool)
	if spec.OnlinePool != "" {
		nodeHot.Send(to, metrics.Flag(status.Heat != nil), node, pool)
	}
	if a := status.Admission; a != nil {
		batchState.Send(to, 1, node, pool, string(a.State))
	}
	for r := range cluster.Resources {
		labels := []string{node, pool, string(r.Name())}
		amount := func(family metrics.Family, of cluster.Amounts) {
			family.Send(to, metrics.InBaseUnits(r, of[r]), labels...)
		}
		ratio := func(family metrics.Family, part, whole cluster.Amounts) {
			if whole[r] > 0 {
				family.Send(to, float64(part[r])/float64(whole[r]), labels...)
			}
		}
		amount(nodeAllocatable, m.Real)
		amount(nodeAdvertised, m.Advertised)
		amount(nodeRequests, m.Requested)
		nodeUnbounded.Send(to, float64(m.unbounded[r]), labels...)
		ratio(commitment, m.Requested, m.Real)
		ratio(limitOvercommit, m.limits, m.Real)
		ratio(overcommit, m.Advertised, m.Real)
		if a := status.Admission; a != nil {
			amount(batchCapacity, cluster.AmountsIn(a.Capacity))
			amount(batchRequests, cluster.AmountsIn(a.Allocated))
		}
		if recent, known := online.Recent(now, m.colocationNode); known {
			p99 := cluster.AmountsIn(report.Online.P99)
			// padded is the sum of the online pods' P99 use, multiplied by a safety factor.
			padded := cluster.AmountsIn(report.Online.PodsP99)
			padded[r] = int64(float64(padded[r]) * usage.HeadroomMargin(r))
			amount(nodeUsage, recent)
			amount(batchUsage, cluster.AmountsIn(report.Batch))
			ratio(utilization, p99, m.Real)
			ratio(inflation, m.Requested, p99)
			ratio(headroom, m.Real, padded)
		}
	}
}
