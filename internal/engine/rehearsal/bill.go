package rehearsal

import (
	"math"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/scenario"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/simulator"
)

// NodeHours plays the input on the cluster after each set of changes, and returns the nodes and their cost for each.
func NodeHours(in Input, sets []*change.Set) ([]v1alpha1.NodeHours, error) {
	s, err := resolve(in)
	if err != nil {
		return nil, err
	}
	var variants []simulator.Variant
	for _, changes := range sets {
		variants = append(variants, variantOf(s, changes))
	}
	results, _, err := simulator.Play(s, variants)
	var hours []v1alpha1.NodeHours
	for _, result := range results {
		hours = append(hours, result.NodeHours)
	}
	return hours, err
}

// variantOf returns the cluster with which a simulation starts. If an autoscaler is simulated, its nodes are left to it.
func variantOf(s *scenario.Scenario, changes *change.Set) simulator.Variant {
	if s.Spec.Assume.Autoscaler != v1alpha1.AutoscalerNone {
		changes = changes.LeftToAutoscalers(s.Cluster)
	}
	return simulator.Changed(changes)
}

// billOf returns nil unless an autoscaler was simulated over a history.
func billOf(s *scenario.Scenario, today, planned v1alpha1.NodeHours) *v1alpha1.Bill {
	if s.Spec.Assume.Autoscaler == v1alpha1.AutoscalerNone || s.Usage == nil {
		return nil
	}
	bill := &v1alpha1.Bill{From: s.Start, Today: today, Planned: planned}
	actual := &v1alpha1.ActualNodes{NodesByHour: make([]*float64, len(today.NodesByHour))}
	var hours, total, distance float64
	for hour, simulated := range today.NodesByHour {
		middle := s.Start.Add(time.Duration(hour)*time.Hour + time.Hour/2)
		if nodes, recorded := s.Cluster.Billing.NodesAt(middle); recorded {
			actual.NodesByHour[hour] = &nodes
			hours++
			total += nodes
			distance += math.Abs(simulated - nodes)
		}
	}
	if hours > 0 {
		actual.MeanNodes = math.Round(100*total/hours) / 100
		actual.ModelError = *cluster.Ratio(distance, total)
		bill.Actual = actual
	}
	return bill
}
