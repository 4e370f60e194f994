package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal"
)

// blockers lists each thing that keeps nodes from being retired, with those nodes. The one that keeps the most comes first.
// Each such thing is a cluster.Pin, for example a pod with no controller, or a setting of an autoscaler.
func (p *Plan) blockers() ([]v1alpha1.Blocker, error) {
	var blockers []v1alpha1.Blocker
	index := map[cluster.Pin]int{}
	groupPins := p.groupPins()
	for n, node := range p.cluster.Nodes {
		pins := p.nodes.Nodes[n].Pins
		for _, pin := range slices.Concat(pins, groupPins[node]) {
			i, known := index[pin]
			if !known {
				i = len(blockers)
				index[pin] = i
				blockers = append(blockers, v1alpha1.Blocker{Rule: pin.Rule, Object: pin.Object, Message: pin.Message, Fix: pin.Fix})
			}
			b := &blockers[i]
			b.Nodes = append(b.Nodes, node.Name)
			b.MonthlyCost = policy.Cents(b.MonthlyCost + p.policy.NodeCost(node))
			if len(pins) == 0 || (len(pins) == 1 && pins[0] == pin) {
				b.Alone++
			}
		}
	}
	if err := p.priceSettings(blockers); err != nil {
		return nil, err
	}
	// A minimum or a threshold is no blocker if the rehearsal shows that it costs next to nothing.
	const leastShare = 0.01
	blockers = slices.DeleteFunc(blockers, func(b v1alpha1.Blocker) bool {
		return b.Rule != cluster.RuleNoScaleDown && b.MonthlySaving != nil && *b.MonthlySaving < leastShare*b.MonthlyCost
	})
	slices.SortStableFunc(blockers, func(a, b v1alpha1.Blocker) int {
		return cmp.Or(cmp.Compare(len(b.Nodes), len(a.Nodes)), cmp.Compare(b.Alone, a.Alone), cluster.CompareRefs(a.Object, b.Object))
	})
	return blockers, nil
}

// groupPins returns the settings of Cluster Autoscaler that may keep some of a group's nodes, although they forbid no single one to go.
// Without a rehearsal, those are only the minimums that the kept nodes have come down to.
func (p *Plan) groupPins() map[*cluster.Node][]cluster.Pin {
	kept, minimums := map[string]int{}, map[string]map[string]int{}
	for _, node := range keptNodes(p.plannedCluster, p.nodes) {
		if group := node.ScalingGroup; group != nil {
			kept[group.Name]++
		}
	}
	for _, node := range p.cluster.Nodes {
		if group, pool := node.ScalingGroup, p.policy.Pool(node); group != nil && (p.bill() != nil || kept[group.Name] <= group.Min) {
			if minimums[pool] == nil {
				minimums[pool] = map[string]int{}
			}
			minimums[pool][group.Name] = group.Min
		}
	}
	pins := map[*cluster.Node][]cluster.Pin{}
	settings := p.cluster.ScaleDown
	for _, node := range p.cluster.Nodes {
		if p.cluster.AutoscalerOf(node) != cluster.ClusterAutoscaler || settings.Disabled {
			continue
		}
		pool, minimum := p.policy.Pool(node), 0
		for _, least := range minimums[pool] {
			minimum += least
		}
		if minimum > 0 && (p.bill() != nil || p.nodes.Nodes[node.Index].Cause == v1alpha1.CauseSpare) {
			pins[node] = append(pins[node], cluster.Pin{
				Rule: cluster.RuleGroupMinimum, Fix: "lower the minimum size of its node groups",
				Message: fmt.Sprintf("Cluster Autoscaler keeps a minimum of %d nodes in pool %s", minimum, pool),
			})
		}
		if p.bill() != nil && settings.Threshold < cluster.AdvisedThreshold {
			pins[node] = append(pins[node], cluster.Pin{
				Rule:    cluster.RuleScaleDownThreshold,
				Message: fmt.Sprintf("Cluster Autoscaler removes only the nodes that are under %.0f%% requested", 100*settings.Threshold),
				Fix:     fmt.Sprintf("set its scale-down-utilization-threshold to %g, or on GKE use the profile optimize-utilization", cluster.AdvisedThreshold),
			})
		}
	}
	return pins
}

// priceSettings rehearses the plan without each kind of autoscaler setting, and records what that saves.
// The blockers of one kind share the saving as the costs of their pools fall.
func (p *Plan) priceSettings(blockers []v1alpha1.Blocker) error {
	var sets []*change.Set
	for _, rule := range []string{cluster.RuleNoScaleDown, cluster.RuleGroupMinimum, cluster.RuleScaleDownThreshold} {
		if p.bill() != nil && slices.ContainsFunc(blockers, func(b v1alpha1.Blocker) bool { return b.Rule == rule }) {
			set := p.changes()
			set.Lifted = rule
			sets = append(sets, set)
		}
	}
	if len(sets) == 0 {
		return nil
	}
	results, err := rehearsal.NodeHours(rehearsal.Input{Cluster: p.cluster, Usage: p.usage, Policy: p.policy}, sets)
	planned := p.bill().Planned
	for i, lifted := range results {
		falls, total := make([]float64, len(blockers)), 0.0
		for j, b := range blockers {
			if b.Rule == sets[i].Lifted {
				for _, pool := range p.poolsOf(b.Nodes) {
					falls[j] += max(0, poolCost(planned, pool)-poolCost(lifted, pool))
				}
				total += falls[j]
			}
		}
		saving := max(0, planned.MonthlyCost-lifted.MonthlyCost)
		for j, b := range blockers {
			if b.Rule == sets[i].Lifted {
				blockers[j].MonthlySaving = new(policy.Cents(saving * falls[j] / max(total, 1)))
			}
		}
	}
	return err
}

func (p *Plan) poolsOf(nodes []string) []string {
	pools := map[string]bool{}
	for _, name := range nodes {
		pools[p.policy.Pool(p.cluster.Node(name))] = true
	}
	return slices.Sorted(maps.Keys(pools))
}
