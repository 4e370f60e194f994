package cluster

import (
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Billing is what Prometheus knows about the cluster's nodes: their prices, and how many ran.
type Billing struct {
	Quotes []Quote `json:"quotes,omitempty"`
	// NodesByHour is the mean number of nodes in each hour from From on. It is zero for an hour with no record.
	From        time.Time `json:"from,omitzero"`
	NodesByHour []float64 `json:"nodesByHour,omitempty"`
}

// Quote is an hourly price that another program has worked out.
type Quote struct {
	Offering
	Source v1alpha1.PriceSource `json:"source"`
	Hourly float64              `json:"hourly"`
}

// Offering is what a Quote is for: one node, or any node of an instance type, capacity type and zone.
type Offering struct {
	Node         string `json:"node,omitempty"`
	InstanceType string `json:"instanceType,omitempty"`
	CapacityType string `json:"capacityType,omitempty"`
	Zone         string `json:"zone,omitempty"`
}

// NodesAt returns the mean number of nodes in the hour that contains a time, and whether there is a record of it.
func (b *Billing) NodesAt(t time.Time) (float64, bool) {
	hour := int(t.Sub(b.From) / time.Hour)
	if t.Before(b.From) || hour >= len(b.NodesByHour) {
		return 0, false
	}
	return b.NodesByHour[hour], b.NodesByHour[hour] > 0
}

// indexQuotes lets every node look up its price. The price of one node also serves for others of its kind that have none.
func (b *builder) indexQuotes() {
	if len(b.Billing.Quotes) == 0 {
		return
	}
	quotes := map[Offering]Quote{}
	for _, quote := range b.Billing.Quotes {
		quotes[quote.Offering] = quote
	}
	for _, node := range b.Nodes {
		node.quotes = quotes
		own, quoted := quotes[Offering{Node: node.Name}]
		if !quoted || node.InstanceType == "" || node.Reserved {
			continue
		}
		for _, zone := range []string{node.Zone, ""} {
			kind := Offering{InstanceType: node.InstanceType, CapacityType: node.Platform.CapacityType, Zone: zone}
			if _, known := quotes[kind]; !known {
				quotes[kind] = own
			}
		}
	}
}

// Quote returns the price that Prometheus has for the node if it is bought as some capacity type, and whether it has any.
// The argument own says whether that is how the node really is bought, so that a price for this very node applies.
func (n *Node) Quote(capacityType string, own bool) (Quote, bool) {
	if quote, found := n.quotes[Offering{Node: n.Name}]; found && own {
		return quote, true
	}
	if quote, found := n.quotes[Offering{InstanceType: n.InstanceType, CapacityType: capacityType, Zone: n.Zone}]; found {
		return quote, true
	}
	quote, found := n.quotes[Offering{InstanceType: n.InstanceType, CapacityType: capacityType}]
	return quote, found
}
