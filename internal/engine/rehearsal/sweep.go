package rehearsal

import (
	"cmp"
	"errors"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/scenario"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/simulator"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/verdict"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
)

// Sweep finds how far a cluster can be overcommitted. For each pair of a CPU ratio and a memory ratio, the nodes advertise
// that multiple of their allocatable. The nodes that this frees are retired as a plan would retire them, and the input's
// history and scenario are simulated on the rest. Sizes are the plan's, or today's if the plan is nil.
func Sweep(in Input, plan *v1alpha1.Plan, ratios [cluster.Resources][]float64) (*v1alpha1.Sweep, error) {
	s, err := resolve(in)
	if err != nil {
		return nil, err
	}
	if pool := s.Spec.Assume.Online; pool != nil && pool.Overcommit != nil {
		return nil, &ScenarioError{errors.New("a sweep sets the ratios itself, so leave out assume.online.overcommit")}
	}
	planned, planWarnings, err := change.FromPlan(in.Cluster, in.Policy, cmp.Or(plan, &v1alpha1.Plan{}))
	if err != nil {
		return nil, err
	}
	doc := &v1alpha1.Sweep{
		TypeMeta: v1alpha1.NewTypeMeta(v1alpha1.KindSweep),
		Cluster:  s.Info,
		Coverage: coverage(in.Usage),
		Scenario: s.Spec,
		Prices:   in.Policy.PriceBasis(in.Cluster),
		Unseen:   verdict.Limitations(in.Usage),
	}
	// Playing one memory ratio at a time bounds the number of simulated clusters in memory.
	for _, memoryRatio := range sortedDistinct(ratios[cluster.Memory]) {
		var variants []simulator.Variant
		for _, cpuRatio := range sortedDistinct(ratios[cluster.CPU]) {
			variants = append(variants, overcommitted(s, planned, [...]float64{cpuRatio, memoryRatio}))
		}
		results, played, err := simulator.Play(s, variants)
		if err != nil {
			return nil, err
		}
		for i, result := range results {
			doc.Points = append(doc.Points, v1alpha1.SweepPoint{
				CPU: variants[i].Overcommit[cluster.CPU], Memory: memoryRatio,
				Judgement: result.Outcome.Judgement, Totals: result.Outcome.Totals,
			})
		}
		doc.Warnings = slices.Concat(s.Warnings(played), planWarnings)
	}
	doc.Highest = cheapestSafePoint(doc.Points)
	return doc, nil
}

func sortedDistinct(values []float64) []float64 {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// overcommitted returns the cluster with the planned sizes and HPA targets, packed onto nodes that advertise the ratios.
func overcommitted(s *scenario.Scenario, planned *change.Set, ratios [cluster.Resources]float64) simulator.Variant {
	changes := &change.Set{Sizes: planned.Sizes, Deferred: planned.Deferred, HPATargets: planned.HPATargets, Incomplete: planned.Incomplete}
	shapes := change.NewShapes(changes)
	var pods []placement.Pod
	for _, pod := range s.Cluster.Pods {
		if pod.Waiting() || (pod.Live() && pod.Node != nil) {
			pods = append(pods, placement.Pod{Pod: pod, Shape: shapes.Reserved(pod)})
		}
	}
	search := retirement.New(s.Cluster.Scaled(ratios), s.Policy, pods)
	search.Settle()
	result := search.Run(s.Info.Incomplete)
	for i, node := range s.Cluster.Nodes {
		if result.Nodes[i].Retired() {
			changes.RemoveNode(node)
		}
	}
	for i, pod := range pods {
		if to := result.Placement[i]; to != placement.Nowhere && s.Cluster.Nodes[to] != pod.Node {
			changes.Move(pod.Pod, s.Cluster.Nodes[to].Name)
		}
	}
	return simulator.Variant{Changes: changes, Overcommit: ratios}
}

// cheapestSafePoint returns the cheapest point that is safe at its own ratios and at all lower ones, or nil.
// A safe point above an unsafe one is safe only by the luck of one placement.
func cheapestSafePoint(points []v1alpha1.SweepPoint) (best *v1alpha1.SweepPoint) {
	for i, point := range points {
		failedBelow := slices.ContainsFunc(points, func(other v1alpha1.SweepPoint) bool {
			return other.CPU <= point.CPU && other.Memory <= point.Memory && other.Verdict != v1alpha1.VerdictSafe
		})
		if !failedBelow && (best == nil || point.Totals.MonthlyCost < best.Totals.MonthlyCost) {
			best = &points[i]
		}
	}
	return best
}
