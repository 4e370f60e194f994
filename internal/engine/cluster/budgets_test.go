package cluster_test

import (
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func TestABudgetThatSetsNoBoundAllowsNoDisruption(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "8/32Gi")
	b.Deploy("web", fx.Spec("1/1Gi", "-/-"), "n1", "n2").Budget("1")
	allowed := func() int { return cluster.Build(&b.Objects).Pods[0].Budgets[0].Health(2, 2).Allowed }
	if got := allowed(); got != 1 {
		t.Errorf("with minAvailable 1 it allows %d disruptions, want 1", got)
	}
	b.Budgets[0].Spec.MinAvailable = nil
	if got := allowed(); got != 0 {
		t.Errorf("with no bound it allows %d disruptions, want 0", got)
	}
}
