package instancetype

import (
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// Clouds commonly sell machines with between these amounts of memory for each core, in GiB.
const leastGiBPerCore, mostGiBPerCore = 2, 8

// Mismatch is a pool whose pods need another ratio of memory to CPU than its nodes have.
type Mismatch struct {
	// PodsRatio and NodesRatio are in GiB for each core.
	PodsRatio, NodesRatio float64
	// Idle is the resource that is bought and not requested.
	Idle cluster.Resource
	// Monthly is what the nearest ratio that is commonly sold would save.
	Monthly float64
}

// MismatchOf compares the requests on some nodes with their allocatable. It returns false unless the ratios are far apart,
// and another would save a tenth. The nodes' cost is split between CPU and memory as the unit prices split it.
func MismatchOf(p *policy.Policy, nodes []*cluster.Node, requests cluster.Amounts) (Mismatch, bool) {
	const far, leastShare = 1.5, 0.1
	var allocatable cluster.Amounts
	var cost float64
	for _, node := range nodes {
		allocatable = allocatable.Plus(node.Allocatable)
		cost += p.NodeCost(node)
	}
	if !(cluster.Amounts{1, 1}).Within(requests) || !(cluster.Amounts{1, 1}).Within(allocatable) || p.MonthlyCost(allocatable) == 0 {
		return Mismatch{}, false
	}
	ratio := func(a cluster.Amounts) float64 {
		return float64(a[cluster.Memory]) / cluster.GiB / (float64(a[cluster.CPU]) / cluster.Core)
	}
	m := Mismatch{PodsRatio: ratio(requests), NodesRatio: ratio(allocatable), Idle: cluster.Memory}
	excess := m.NodesRatio / min(max(m.PodsRatio, leastGiBPerCore), mostGiBPerCore)
	if m.PodsRatio > m.NodesRatio {
		m.Idle = cluster.CPU
		excess = 1 / excess
	}
	var idle cluster.Amounts
	idle[m.Idle] = int64(float64(allocatable[m.Idle]) * (1 - 1/excess))
	m.Monthly = cost * p.MonthlyCost(idle) / p.MonthlyCost(allocatable)
	return m, excess >= far && m.Monthly >= leastShare*cost
}
