package policy

import (
	"cmp"
	"math"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	hoursPerMonth = 730

	// OpenCost's default on-demand prices, in US dollars an hour.
	defaultCoreHour = 0.031611
	defaultGiBHour  = 0.004237
	defaultGPUHour  = 0.95
)

// MonthlyCost returns the cost of some CPU and memory for a month, at the policy's unit prices.
func (p *Policy) MonthlyCost(amounts cluster.Amounts) float64 {
	core := *cmp.Or(p.Prices.CoreHour, new(defaultCoreHour))
	gib := *cmp.Or(p.Prices.GiBHour, new(defaultGiBHour))
	return hoursPerMonth * (float64(amounts[cluster.CPU])/cluster.Core*core + float64(amounts[cluster.Memory])/cluster.GiB*gib)
}

// NodeCost returns the cost of a node for a month. It uses the price of the instance type if the policy lists one,
// and otherwise prices the node's capacity.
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

// PriceBasis returns the currency, and whether any of the cluster's costs is computed from default prices.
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

// Cents rounds an amount of money to two decimals.
func Cents(money float64) float64 {
	return math.Round(money*100)/100 + 0 // Adding zero turns -0 into 0.
}
