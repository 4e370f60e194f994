package prometheus

import (
	"strconv"
	"strings"
)

// This file builds PromQL series selectors for a Store, which is a Prometheus together with the label names that it uses.
// Store.PodLevel is set if cAdvisor's series name no containers, so that only whole pods can be read.

// cadvisorSelector returns a selector for the containers' series of a cAdvisor metric. It leaves out the series with
// no container, which are a pod's or a parent's cgroup, and the container "POD", which is the sandbox.
func (s *Store) cadvisorSelector(metric, namespaces string) string {
	labels := s.usageLabels
	matchers := []string{labels.container + `!=""`, labels.container + `!="POD"`}
	if s.PodLevel {
		matchers = nil // The queries take a pod's largest series, which is that of the pod's own cgroup.
	}
	return s.selector(metric, labels.namespace, namespaces, append(matchers, labels.pod+`!=""`, labels.namespace+`!=""`)...)
}

// stateSelector returns a selector for a metric of kube-state-metrics.
func (s *Store) stateSelector(metric, namespaces string, matchers ...string) string {
	return s.selector(metric, s.stateLabels.namespace, namespaces, matchers...)
}

// selector adds the matchers for the cluster and the namespaces. namespaces is a regular expression, or "" for all.
func (s *Store) selector(metric, namespaceLabel, namespaces string, matchers ...string) string {
	if namespaces != "" {
		matchers = append(matchers, namespaceLabel+"=~"+strconv.Quote(namespaces))
	}
	if s.options.Cluster != "" {
		matchers = append(matchers, s.cluster+"="+strconv.Quote(s.options.Cluster))
	}
	return metric + "{" + strings.Join(matchers, ",") + "}"
}
