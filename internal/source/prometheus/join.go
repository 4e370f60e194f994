package prometheus

import (
	"context"
	"fmt"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Join says how well a metric of kube-state-metrics matches the containers that cAdvisor measures.
type Join struct {
	// Measured counts cAdvisor's containers, Described the metric's, and Both those that are in both.
	Measured, Described, Both int
}

// JoinWith asks the Prometheus s which containers a metric describes, and compares them with those whose memory is measured.
// It looks at the time s.Seen, at which the Prometheus is known to have samples.
func (s *Store) JoinWith(ctx context.Context, metric string) (Join, error) {
	list := func(labels containerLabels, selector func(namespaces string) string) (map[usage.Series]bool, error) {
		result, err := s.queryOrNarrow(ctx, s.Seen, func(namespaces string) string {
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
	measured, err := list(s.usageLabels, func(namespaces string) string { return s.cadvisorSelector(MemoryMetric, namespaces) })
	if err != nil {
		return Join{}, s.wrapError(err)
	}
	described, err := list(s.stateLabels, func(namespaces string) string { return s.stateSelector(metric, namespaces) })
	if err != nil {
		return Join{}, s.wrapError(err)
	}
	join := Join{Measured: len(measured), Described: len(described)}
	for key := range described {
		if measured[key] {
			join.Both++
		}
	}
	return join, nil
}
