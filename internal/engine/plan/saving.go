package plan

import (
	"maps"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
)

// bill returns the nodes and their cost over time, or nil unless the plan has been rehearsed under an autoscaler.
func (p *Plan) bill() *v1alpha1.Bill {
	if p.Rehearsal == nil {
		return nil
	}
	return p.Rehearsal.Bill
}

// saving returns what the bill falls by, and why. PackedOnly is the result of a search with today's sizes and instance types.
// What that saves is due to packing, except on the nodes that a simulated autoscaler packs anyway.
func (p *Plan) saving(packedOnly *retirement.Result) v1alpha1.Saving {
	saving := v1alpha1.Saving{Prices: p.policy.PriceBasis(p.cluster)}
	var byType map[string]v1alpha1.Share
	saving.Share, byType = p.savingByType()
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		if share := byType[name]; share != (v1alpha1.Share{}) {
			saving.ByInstanceType = append(saving.ByInstanceType, v1alpha1.InstanceTypeSaving{InstanceType: name, Share: share})
		}
	}
	for i, node := range p.cluster.Nodes {
		if packedOnly.Nodes[i].Retired() && (p.bill() == nil || p.cluster.AutoscalerOf(node) == "") {
			saving.FromPacking = sum(saving.FromPacking, 1, p.policy.NodeCost(node))
		}
	}
	saving.FromPacking.Monthly = policy.Cents(saving.FromPacking.Monthly)
	withTodaysTypes := saving.Share
	if p.withTodaysTypes != nil {
		withTodaysTypes, _ = p.withTodaysTypes.savingByType()
	}
	saving.FromInstanceTypes = difference(saving.Share, withTodaysTypes)
	saving.FromSizes = difference(withTodaysTypes, saving.FromPacking)
	return saving
}

// savingByType returns the saving in all, and for each instance type.
func (p *Plan) savingByType() (total v1alpha1.Share, byType map[string]v1alpha1.Share) {
	if bill := p.bill(); bill != nil {
		return savingOverTime(bill)
	}
	byType = map[string]v1alpha1.Share{}
	for i, node := range p.cluster.Nodes {
		if p.nodes.Nodes[i].Retired() {
			total = sum(total, 1, p.policy.NodeCost(node))
			byType[node.TypeName()] = sum(byType[node.TypeName()], 1, p.policy.NodeCost(node))
		}
	}
	for _, node := range p.boughtNodes() {
		total.Monthly -= p.policy.NodeCost(node)
		byType[node.TypeName()] = sum(byType[node.TypeName()], -1, -p.policy.NodeCost(node))
	}
	total.Monthly = policy.Cents(total.Monthly)
	for name, share := range byType {
		byType[name] = v1alpha1.Share{Nodes: share.Nodes, Monthly: policy.Cents(share.Monthly)}
	}
	return total, byType
}

// savingOverTime returns the fall in a bill's means, in all and for each instance type.
func savingOverTime(bill *v1alpha1.Bill) (total v1alpha1.Share, byType map[string]v1alpha1.Share) {
	rounded := func(nodes, monthly float64) v1alpha1.Share {
		return v1alpha1.Share{Nodes: int(math.Round(nodes)), Monthly: policy.Cents(monthly)}
	}
	nodes, monthly := map[string]float64{}, map[string]float64{}
	for _, kind := range bill.Today.Kinds {
		nodes[kind.InstanceType] += kind.MeanNodes
		monthly[kind.InstanceType] += kind.MonthlyCost
	}
	for _, kind := range bill.Planned.Kinds {
		nodes[kind.InstanceType] -= kind.MeanNodes
		monthly[kind.InstanceType] -= kind.MonthlyCost
	}
	byType = map[string]v1alpha1.Share{}
	for name := range nodes {
		byType[name] = rounded(nodes[name], monthly[name])
	}
	return rounded(bill.Today.MeanNodes-bill.Planned.MeanNodes, bill.Today.MonthlyCost-bill.Planned.MonthlyCost), byType
}

func sum(s v1alpha1.Share, nodes int, monthly float64) v1alpha1.Share {
	return v1alpha1.Share{Nodes: s.Nodes + nodes, Monthly: s.Monthly + monthly}
}

func difference(a, b v1alpha1.Share) v1alpha1.Share {
	return v1alpha1.Share{Nodes: a.Nodes - b.Nodes, Monthly: policy.Cents(a.Monthly - b.Monthly)}
}
