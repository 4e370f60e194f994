package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
)

// saving sums the number and the monthly cost of the nodes that the plan retires. PackedOnly is the result of a search with
// today's sizes. What that saves is due to packing, and the rest is due to the new sizes.
func (p *Plan) saving(packedOnly *retirement.Result) v1alpha1.Saving {
	saving := v1alpha1.Saving{Prices: p.policy.PriceBasis(p.cluster)}
	byType := map[string]v1alpha1.Share{}
	for i, node := range p.cluster.Nodes {
		add := func(s v1alpha1.Share) v1alpha1.Share {
			return v1alpha1.Share{Nodes: s.Nodes + 1, Monthly: s.Monthly + p.policy.NodeCost(node)}
		}
		if p.nodes.Nodes[i].Retired() {
			saving.Share = add(saving.Share)
			byType[typeOf(node)] = add(byType[typeOf(node)])
		}
		if packedOnly.Nodes[i].Retired() {
			saving.FromPacking = add(saving.FromPacking)
		}
	}
	saving.Monthly = policy.Cents(saving.Monthly)
	saving.FromPacking.Monthly = policy.Cents(saving.FromPacking.Monthly)
	saving.FromSizes = v1alpha1.Share{
		Nodes:   saving.Nodes - saving.FromPacking.Nodes,
		Monthly: policy.Cents(saving.Monthly - saving.FromPacking.Monthly),
	}
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		share := v1alpha1.Share{Nodes: byType[name].Nodes, Monthly: policy.Cents(byType[name].Monthly)}
		saving.ByInstanceType = append(saving.ByInstanceType, v1alpha1.InstanceTypeSaving{InstanceType: name, Share: share})
	}
	return saving
}

// typeOf returns a node's instance type, or its size if it has none.
func typeOf(node *cluster.Node) string {
	return cmp.Or(node.InstanceType, fmt.Sprintf("%s CPU, %s",
		cluster.CPU.Format(float64(node.Capacity[cluster.CPU])), cluster.Memory.Format(float64(node.Capacity[cluster.Memory]))))
}

// blockers lists each thing that keeps nodes from being retired, with those nodes. The one that keeps the most comes first.
// Each such thing is a cluster.Pin, for example a pod with no controller.
func (p *Plan) blockers() []v1alpha1.Blocker {
	var blockers []v1alpha1.Blocker
	index := map[cluster.Pin]int{}
	for n, node := range p.cluster.Nodes {
		pins := p.nodes.Nodes[n].Pins
		for _, pin := range pins {
			i, known := index[pin]
			if !known {
				i = len(blockers)
				index[pin] = i
				blockers = append(blockers, v1alpha1.Blocker{Rule: pin.Rule, Object: pin.Object, Message: pin.Message, Fix: pin.Fix})
			}
			b := &blockers[i]
			b.Nodes = append(b.Nodes, node.Name)
			b.MonthlyCost = policy.Cents(b.MonthlyCost + p.policy.NodeCost(node))
			if len(pins) == 1 {
				b.Alone++
			}
		}
	}
	slices.SortStableFunc(blockers, func(a, b v1alpha1.Blocker) int {
		return cmp.Or(cmp.Compare(len(b.Nodes), len(a.Nodes)), cmp.Compare(b.Alone, a.Alone), cluster.CompareRefs(a.Object, b.Object))
	})
	return blockers
}
