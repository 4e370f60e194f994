package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	nodeInfoMetric = "kube_node_info"
	// nodeCostMetric is OpenCost's hourly price of one whole node, as that node is bought.
	nodeCostMetric = "node_total_hourly_cost"
	// offeringMetric is the hourly price that Karpenter's provider expects for an instance type, capacity type and zone.
	offeringMetric = "karpenter_cloudprovider_instance_type_offering_price_estimate"
)

// Billing reads the latest prices of nodes, and how many nodes ran in each hour between two times.
// If a query fails, it returns what the others gave together with the error.
func (s *Store) Billing(ctx context.Context, from, to time.Time) (cluster.Billing, error) {
	billing := cluster.Billing{From: from.UTC().Truncate(time.Hour)}
	var nodesErr error
	billing.NodesByHour, nodesErr = s.nodesByHour(ctx, billing.From, to)
	if billing.NodesByHour == nil {
		billing.From = time.Time{}
	}
	ofNodes, costErr := s.quotes(ctx, nodeCostMetric, "node,exported_node", func(labels map[string]string) cluster.Quote {
		return cluster.Quote{Source: v1alpha1.PriceFromOpenCost, Offering: cluster.Offering{Node: nodeOf(labels)}}
	})
	ofTypes, offeringErr := s.quotes(ctx, offeringMetric, "instance_type,capacity_type,zone,exported_zone", func(labels map[string]string) cluster.Quote {
		return cluster.Quote{Source: v1alpha1.PriceFromKarpenter, Offering: cluster.Offering{
			InstanceType: labels["instance_type"], CapacityType: labels["capacity_type"], Zone: cmp.Or(labels["exported_zone"], labels["zone"]),
		}}
	})
	// Karpenter gives reserved capacity a price near zero so that it is used first. That is not what it costs.
	ofTypes = slices.DeleteFunc(ofTypes, func(q cluster.Quote) bool {
		return q.CapacityType != cluster.OnDemand && q.CapacityType != cluster.Spot
	})
	billing.Quotes = slices.Concat(ofNodes, ofTypes)
	if err := cmp.Or(nodesErr, costErr, offeringErr); err != nil {
		return billing, s.wrapError(err)
	}
	return billing, nil
}

// nodeOf returns the node that a series is about. If the scrape has added a node label, the series' own has a prefix.
func nodeOf(labels map[string]string) string {
	return cmp.Or(labels[exportedPrefix+"node"], labels["node"])
}

// quotes returns a quote for each distinct value of some labels. Two replicas of an exporter count once.
func (s *Store) quotes(ctx context.Context, metric, by string, describe func(map[string]string) cluster.Quote) (quotes []cluster.Quote, err error) {
	result, err := s.queryInstant(ctx, fmt.Sprintf("max by (%s) (last_over_time(%s[1h]))", by, s.selector(metric, "", "")), s.Seen)
	sortSeries(result)
	for _, one := range result {
		quote := describe(one.Metric)
		quote.Hourly = one.Value.value
		// Both programs report zero for a price that they do not know.
		if quote.Hourly > 0 && !math.IsInf(quote.Hourly, 0) && quote.Offering != (cluster.Offering{}) {
			quotes = append(quotes, quote)
		}
	}
	return quotes, err
}

// nodesByHour returns the mean number of nodes in each whole hour from a time on, or nil if there is no record of any.
func (s *Store) nodesByHour(ctx context.Context, from, to time.Time) ([]float64, error) {
	hours := int(to.Sub(from) / time.Hour)
	if hours < 1 {
		return nil, nil
	}
	// The first term counts the series whose node label is that of the scrape, and the second counts all others.
	nodes := fmt.Sprintf(`count(count by (exported_node) (%s)) or count(count by (node) (%s))`,
		s.selector(nodeInfoMetric, "", "", `exported_node!=""`), s.selector(nodeInfoMetric, "", ""))
	end := from.Add(time.Duration(hours) * time.Hour)
	result, err := s.queryRange(ctx, fmt.Sprintf("avg_over_time((%s)[1h:10m])", nodes), from.Add(time.Hour), end, time.Hour)
	if err != nil || len(result) == 0 {
		return nil, err
	}
	byHour := make([]float64, hours)
	for _, p := range result[0].Values {
		hour := int(time.Unix(int64(p.seconds), 0).Sub(from)/time.Hour) - 1
		if hour >= 0 && hour < hours && p.value > 0 {
			byHour[hour] = math.Round(100*p.value) / 100
		}
	}
	return byHour, nil
}
