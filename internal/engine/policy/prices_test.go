package policy_test

import (
	"math"
	"testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func TestWhereAPriceComesFrom(t *testing.T) {
	type source func(*fx.Builder)
	catalog := func(spot float64) source {
		return func(b *fx.Builder) {
			b.Policy.Catalog = []v1alpha1.InstanceType{fx.InstanceType("m8", 8, 32)}
			b.Policy.Catalog[0].PricePerHour, b.Policy.Catalog[0].SpotPricePerHour = 0.5, spot
		}
	}
	quote := func(from v1alpha1.PriceSource, of cluster.Offering, hourly float64) source {
		return func(b *fx.Builder) {
			b.Billing.Quotes = append(b.Billing.Quotes, cluster.Quote{Offering: of, Source: from, Hourly: hourly})
		}
	}
	openCost := quote(v1alpha1.PriceFromOpenCost, cluster.Offering{Node: "n1"}, 0.11)
	ofSibling := quote(v1alpha1.PriceFromOpenCost, cluster.Offering{Node: "n2"}, 0.12)
	karpenter := quote(v1alpha1.PriceFromKarpenter, cluster.Offering{InstanceType: "m8", CapacityType: "spot", Zone: "z1"}, 0.13)
	listed := func(b *fx.Builder) { b.Policy.Prices.InstanceTypes = map[string]float64{"m8": 1} }
	discount := func(b *fx.Builder) { b.Policy.Prices.Spot.Discount = new(0.75) }
	spotListed := func(b *fx.Builder) { b.Policy.Prices.Spot.InstanceTypes = map[string]float64{"m8": 0.3} }

	spot := [2]string{"karpenter.sh/capacity-type", "spot"}
	onDemand := [2]string{"karpenter.sh/capacity-type", "on-demand"}
	defaultSpot := policy.Price{Hourly: 8*0.006655 + 32*0.000892, Source: "default", ByUnit: true}
	for name, tt := range map[string]struct {
		label   [2]string
		sources []source
		want    policy.Price
	}{
		"the policy before the catalog":   {onDemand, []source{listed, catalog(0), openCost}, policy.Price{Hourly: 1, Source: "policy"}},
		"the catalog before Prometheus":   {onDemand, []source{catalog(0), openCost}, policy.Price{Hourly: 0.5, Source: "catalog"}},
		"OpenCost's price of the node":    {onDemand, []source{openCost, ofSibling}, policy.Price{Hourly: 0.11, Source: "opencost"}},
		"OpenCost's price of one like it": {onDemand, []source{ofSibling}, policy.Price{Hourly: 0.12, Source: "opencost"}},
		"no spot price for on-demand":     {onDemand, []source{karpenter}, policy.Price{Hourly: 8*0.031611 + 32*0.004237, Source: "default", ByUnit: true}},
		"spot in the policy":              {spot, []source{spotListed, discount, catalog(0.2)}, policy.Price{Hourly: 0.3, Source: "policy"}},
		"a discount":                      {spot, []source{discount, listed}, policy.Price{Hourly: 0.25, Source: "policy"}},
		"no discount on a spot quote":     {spot, []source{discount, openCost}, policy.Price{Hourly: (8*0.031611 + 32*0.004237) / 4, Source: "default", ByUnit: true}},
		"spot in the catalog":             {spot, []source{listed, catalog(0.2)}, policy.Price{Hourly: 0.2, Source: "catalog"}},
		"spot from Karpenter":             {spot, []source{catalog(0), karpenter}, policy.Price{Hourly: 0.13, Source: "karpenter"}},
		"only an on-demand price":         {spot, []source{catalog(0)}, policy.Price{Hourly: 0.5, Source: "catalog", AsOnDemand: true}},
		"spot on EKS":                     {[2]string{"eks.amazonaws.com/capacityType", "SPOT"}, nil, defaultSpot},
		"spot on GKE":                     {[2]string{"cloud.google.com/gke-spot", "true"}, nil, defaultSpot},
		"spot on AKS":                     {[2]string{"kubernetes.azure.com/scalesetpriority", "spot"}, nil, defaultSpot},
		"a reservation on GKE":            {[2]string{"cloud.google.com/reservation-name", "r"}, []source{listed}, policy.Price{Hourly: 1, Source: "policy", AsOnDemand: true}},
	} {
		b := fx.New()
		for _, node := range b.AddNodesOf(2, fx.InstanceType("m8", 8, 32)) {
			node.Labels[tt.label[0]] = tt.label[1]
			node.Labels["topology.kubernetes.io/zone"] = "z1"
		}
		for _, add := range tt.sources {
			add(b)
		}
		c, _, p := b.Build(t)
		got := p.PriceOf(c.Nodes[0])
		if math.Abs(got.Hourly-tt.want.Hourly) < 1e-9 {
			got.Hourly = tt.want.Hourly
		}
		if got != tt.want || (len(p.PriceWarnings(c)) > 0) != tt.want.AsOnDemand {
			t.Errorf("%s: got %+v and the warnings %q, want %+v", name, got, p.PriceWarnings(c), tt.want)
		}
	}
}
