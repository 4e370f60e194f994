package rehearsal

import (
	"cmp"
	"errors"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
)

// Sweep answers how far a cluster can be overcommitted. For each pair of ratios
// its nodes advertise that multiple of their allocatable, those that are then
// free are retired as a plan would retire them, and the input is played on the rest.
// Sizes are today's, or a plan's if that is not nil.
func Sweep(in Input, plan *v1alpha1.Plan, ratios [cluster.Resources][]float64) (*v1alpha1.Sweep, error) {
	script, err := newScript(in)
	if err != nil {
		return nil, err
	}
	if o := script.Assume.Online; o != nil && o.Overcommit != nil {
		return nil, &ScenarioError{errors.New("a sweep sets the ratios itself, so leave out assume.online.overcommit")}
	}
	sized, err := planned(in.Cluster, cmp.Or(plan, &v1alpha1.Plan{}))
	if err != nil {
		return nil, err
	}
	doc := &v1alpha1.Sweep{
		TypeMeta: v1alpha1.NewTypeMeta(v1alpha1.KindSweep),
		Cluster:  script.info, Coverage: script.coverage(), Scenario: script.Scenario, Prices: in.Policy.PriceBasis(in.Cluster),
	}
	ascending := func(r cluster.Resource) []float64 { return slices.Compact(slices.Sorted(slices.Values(ratios[r]))) }
	for _, memoryRatio := range ascending(memory) { // a row at a time bounds what is held at once
		var setups []*setup
		for _, cpuRatio := range ascending(cpu) {
			setups = append(setups, script.overcommit(sized, [...]float64{cpuRatio, memoryRatio}))
		}
		sims, err := script.play(setups...)
		if err != nil {
			return nil, err
		}
		for _, sim := range sims {
			outcome := sim.outcome()
			doc.Points = append(doc.Points, v1alpha1.SweepPoint{CPU: sim.setup.ratios[cpu], Memory: memoryRatio, Judgement: outcome.Judgement, Totals: outcome.Totals})
		}
		doc.Warnings = slices.Concat(script.warnings(sims[0].now), sized.warnings)
	}
	doc.Highest, doc.Unseen = highest(doc.Points), script.unseen()
	return doc, nil
}

func (s *script) overcommit(sized *setup, ratios [cluster.Resources]float64) *setup {
	packed := today()
	packed.sizes, packed.percents, packed.stale, packed.ratios = sized.sizes, sized.percents, sized.stale, ratios
	var pods []placement.Pod
	for _, pod := range s.cluster.Pods {
		if pod.Waiting() || (pod.Live() && pod.Node != nil) {
			pods = append(pods, placement.Pod{Pod: pod, Shape: packed.shapeOf(pod)})
		}
	}
	search := retirement.New(s.cluster.Scaled(ratios), s.policy, pods)
	search.Settle()
	result := search.Run(s.info.Incomplete)
	for i, node := range s.cluster.Nodes {
		if result.Nodes[i].Retired() {
			packed.retired[node] = true
		}
	}
	for i, pod := range pods {
		if to := result.Placement[i]; to != placement.Nowhere && s.cluster.Nodes[to] != pod.Node {
			packed.moves[pod.Pod] = s.cluster.Nodes[to]
		}
	}
	return packed
}

// highest passes over a point that held above one that did not: that is the luck of one placement.
func highest(points []v1alpha1.SweepPoint) (best *v1alpha1.SweepPoint) {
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
