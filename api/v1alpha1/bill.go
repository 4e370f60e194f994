package v1alpha1

import "time"

// Bill is the number of nodes and their cost over time, in a simulation of the cluster's node autoscaler.
type Bill struct {
	// From is when the first hour begins.
	From    time.Time    `json:"from"`
	Today   NodeHours    `json:"today"`
	Planned NodeHours    `json:"planned"`
	Actual  *ActualNodes `json:"actual,omitempty"`
}

// NodeHours is the nodes of one simulated cluster over time.
type NodeHours struct {
	MeanNodes float64 `json:"meanNodes"`
	// MonthlyCost is the mean cost, for a month of 730 hours.
	MonthlyCost float64 `json:"monthlyCost"`
	// NodesByHour is the mean number of nodes in each hour, and CostByHour is what they cost for that hour.
	NodesByHour []float64 `json:"nodesByHour"`
	CostByHour  []float64 `json:"costByHour"`
	// Kinds splits the means by pool and instance type.
	Kinds []KindHours `json:"kinds"`
}

// KindHours is the mean number and cost of the nodes of one pool and instance type.
type KindHours struct {
	Pool         string  `json:"pool"`
	InstanceType string  `json:"instanceType"`
	MeanNodes    float64 `json:"meanNodes"`
	MonthlyCost  float64 `json:"monthlyCost"`
}

// ActualNodes is the nodes that really ran, as Prometheus recorded them.
type ActualNodes struct {
	MeanNodes float64 `json:"meanNodes"`
	// NodesByHour has null for an hour with no record.
	NodesByHour []*float64 `json:"nodesByHour"`
	// ModelError is the mean distance between these and the simulated nodes of today, as a share of MeanNodes.
	ModelError float64 `json:"modelError"`
}

// PriceBasis says which prices a document's costs are based on.
type PriceBasis struct {
	Currency string `json:"currency"`
	// Default is true if OpenCost's default prices were used for any node.
	Default bool `json:"default"`
	// Sources counts today's nodes by where their price comes from.
	Sources []PricedNodes `json:"sources,omitempty"`
}

// PricedNodes is the nodes of one capacity type that have their price from one source.
type PricedNodes struct {
	Source PriceSource `json:"source"`
	// CapacityType is on-demand, spot or committed.
	CapacityType string `json:"capacityType"`
	// AsOnDemand is true for spot or committed nodes that have the on-demand price, because no other is known.
	AsOnDemand bool `json:"asOnDemand,omitempty"`
	Nodes      int  `json:"nodes"`
}

// PriceSource is where a price comes from.
type PriceSource string

// The sources of prices.
const (
	PriceFromPolicy    PriceSource = "policy"
	PriceFromCatalog   PriceSource = "catalog"
	PriceFromOpenCost  PriceSource = "opencost"  // OpenCost's series in Prometheus.
	PriceFromKarpenter PriceSource = "karpenter" // The series of Karpenter's provider in Prometheus.
	PriceFromDefaults  PriceSource = "default"   // OpenCost's default prices for a core and a GiB.
)
