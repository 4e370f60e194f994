package sizing_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func TestRecommendAloneGivesThePlansSizes(t *testing.T) {
	b := fleet(func(i int) fx.Curve { return fx.Daily(float64(i)/2, 1, 1000) })
	b.AddNodes(2, "24/64Gi")
	roomy := fx.Spec("2/4Gi", "-/4Gi")
	idle := fx.Flat(0.2, 400)
	critical(b.Deploy("payments", roomy, "n7").Use(idle))
	b.Deploy("sessions", withImage(fx.Spec("2/4Gi", "-/4Gi"), "redis:7"), "n7").Use(idle)
	b.Deploy("scaled", roomy, "n8").Use(idle).Autoscale(corev1.ResourceCPU, 20)
	b.Deploy("growing", fx.Spec("50m/100Mi", "-/420Mi"), "n8").Use(idle)
	c, u, p := b.Build(t)

	made, err := plan.Make(c, u, p, plan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	margins, _, err := sizing.FitMargins(c, u, p, nil)
	if err != nil {
		t.Fatal(err)
	}
	if margins == sizing.DefaultMargins(p) {
		t.Fatal("the backtest kept the default margins, so this test cannot tell whether the fitted ones are used")
	}

	// The recommender gets a cluster that lists no workloads, pods or nodes, so it cannot make a pass over them.
	unlisted := *c
	unlisted.Workloads, unlisted.Pods, unlisted.Nodes = nil, nil, nil
	recommender := sizing.Recommender{Cluster: &unlisted, Usage: u, Policy: p, Margins: margins, NodeRoom: sizing.NewNodeRoom(c, p)}
	if len(made.Document.Workloads) != len(c.Workloads) {
		t.Fatalf("the plan has %d of the %d workloads", len(made.Document.Workloads), len(c.Workloads))
	}
	for _, planned := range made.Document.Workloads {
		got := recommender.Recommend(c.Workload(planned.ObjectRef))
		if !got.Changed() {
			t.Errorf("%s keeps today's size: %s", got.Name, got.Containers[0].Reason())
		}
		if size, want := got.Containers[0].After(), cluster.SizeIn(planned.Containers[0].Size); size != want {
			t.Errorf("%s gets %s, and the plan gives it %s", got.Name, size, want)
		}
	}
}

func TestRecommendUsesTheMarginsThatItIsGiven(t *testing.T) {
	b := fx.New()
	b.Policy.Sizing.MemoryLimits = v1alpha1.LimitsTighten
	b.AddNodes(1, "16/64Gi")
	b.Deploy("web", fx.Spec("8/16Gi", "-/16Gi"), "n1").Use(fx.Flat(1, 1024))
	c, u, p := b.Build(t)

	margins := sizing.Margins{
		Request:     [cluster.Resources]sizing.Margin{cluster.CPU: {Reach: 2, Factor: 2}, cluster.Memory: {Reach: 2, Factor: 1.5}},
		MemoryLimit: 3,
	}
	recommender := sizing.Recommender{Cluster: c, Usage: u, Policy: p, Margins: margins}
	if got, want := describe(recommender.Recommend(c.Workloads[0])), "2/1536Mi -/3Gi"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
