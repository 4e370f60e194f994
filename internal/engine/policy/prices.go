package policy

import (
	"cmp"
	"math"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	hoursPerMonth = 730

	// OpenCost's default on-demand prices, in US dollars.
	defaultCoreHour = 0.031611
	defaultGiBHour  = 0.004237
	defaultGPUHour  = 0.95
)

// MonthlyCost prices CPU and memory at the policy's unit prices.
func (p *Policy) MonthlyCost(amounts cluster.Amounts) float64 {
	core := *cmp.Or(p.Prices.CoreHour, new(defaultCoreHour))
	gib := *cmp.Or(p.Prices.GiBHour, new(defaultGiBHour))
	return hoursPerMonth * (float64(amounts[cluster.CPU])/cluster.Core*core + float64(amounts[cluster.Memory])/cluster.GiB*gib)
}

// NodeCost prices a node for a month: by its instance type if the policy
// lists that, and otherwise by its capacity.
func (p *Policy) NodeCost(node *cluster.Node) float64 {
	if hourly, listed := p.Prices.InstanceTypes[node.InstanceType]; listed {
		return hoursPerMonth * hourly
	}
	gpu := *cmp.Or(p.Prices.GPUHour, new(defaultGPUHour))
	return p.MonthlyCost(node.Capacity) + hoursPerMonth*gpu*float64(node.GPUs)
}

func (p *Policy) hasListedPrice(node *cluster.Node) bool {
	_, listed := p.Prices.InstanceTypes[node.InstanceType]
	return listed
}

// PriceBasis says whether any of the cluster's money rests on default prices.
func (p *Policy) PriceBasis(c *cluster.Cluster) v1alpha1.PriceBasis {
	unitDefaults := p.Prices.CoreHour == nil || p.Prices.GiBHour == nil
	basis := v1alpha1.PriceBasis{Currency: p.Prices.Currency, Default: unitDefaults && len(c.Nodes) == 0}
	for _, node := range c.Nodes {
		if !p.hasListedPrice(node) {
			basis.Default = basis.Default || unitDefaults || (node.GPUs > 0 && p.Prices.GPUHour == nil)
		}
	}
	return basis
}

// Cents rounds money for a document.
func Cents(money float64) float64 {
	return math.Round(money*100)/100 + 0 // adding zero turns -0 into 0
}
