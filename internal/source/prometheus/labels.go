package prometheus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// exportedPrefix is the prefix that Prometheus gives a series' own label when the
// scrape target has a label of the same name, unless honor_labels is set.
const exportedPrefix = "exported_"

// containerLabels are the names of the labels that identify a container.
type containerLabels struct{ namespace, pod, container string }

// maxBy returns the PromQL aggregation "max by (...)" over the container's labels and any more that are given.
func (l containerLabels) maxBy(more ...string) string {
	return "max by (" + strings.Join(append([]string{l.namespace, l.pod, l.container}, more...), ",") + ")"
}

// of returns the container that a series is about.
func (l containerLabels) of(s *series) usage.Series {
	return usage.Series{Namespace: s.Metric[l.namespace], Pod: s.Metric[l.pod], Container: s.Metric[l.container]}
}

// findStateLabels asks the Prometheus s for a few series of kube-state-metrics, to see which of their labels name the
// container. It records those in s.stateLabels. The labels of cAdvisor's series are already in s.usageLabels.
func (s *Store) findStateLabels(ctx context.Context) error {
	var examples []string
	for _, selector := range []string{
		// kube-state-metrics may be scraped twice, with only one scrape renaming the labels. The renamed series must be
		// among the examples, because their plain pod label names the kube-state-metrics pod itself.
		s.stateSelector(RestartsMetric, "", exportedPrefix+`pod!=""`),
		s.stateSelector(RestartsMetric, ""), s.stateSelector(initContainers.restarts(), ""), s.stateSelector(PodOwnerMetric, ""),
	} {
		examples = append(examples, fmt.Sprintf("topk(1, count_over_time(%s[%s]))", selector, seconds(stateProbeWindow)))
	}
	result, err := s.queryInstant(ctx, strings.Join(examples, " or "), s.Seen)
	// Without an answer, the usual names are assumed. If they are wrong, every container's kills are marked as missing.
	if err != nil && !errors.Is(err, errPartial) && !errors.Is(err, errTooLarge) {
		return err
	}
	find := func(usual, inCadvisor string) string {
		for _, name := range []string{exportedPrefix + usual, usual, inCadvisor} {
			if slices.ContainsFunc(result, func(example series) bool { return example.Metric[name] != "" }) {
				return name
			}
		}
		return usual
	}
	s.stateLabels = containerLabels{
		namespace: find("namespace", s.usageLabels.namespace),
		pod:       find("pod", s.usageLabels.pod),
		container: find("container", s.usageLabels.container),
	}
	return nil
}
