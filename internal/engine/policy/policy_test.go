package policy_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

func TestEveryProblemIsNamed(t *testing.T) {
	_, err := policy.New(v1alpha1.Policy{
		Preset:    "reckless",
		Sizing:    v1alpha1.SizingPolicy{Percentile: 99, LimitMargin: 0.5},
		Workloads: []v1alpha1.WorkloadRule{{Name: "[", Class: "vip", Selector: "a in"}},
		Nodes:     v1alpha1.NodePolicy{Survive: "region", MaxCommitment: v1alpha1.Ratios{CPU: new(90.0)}},
		Prices:    v1alpha1.Prices{InstanceTypes: map[string]float64{"m5": -1}},
	})
	for _, field := range []string{
		"preset", "sizing.percentile", "sizing.limitMargin", "workloads[0].name", "workloads[0].class", "workloads[0].selector",
		"nodes.survive", "nodes.maxCommitment.cpu", "prices.instanceTypes.m5",
	} {
		if err == nil || !strings.Contains(err.Error(), field+": ") {
			t.Errorf("%s is not named in: %v", field, err)
		}
	}
}

// A plan records its policy with the defaults filled in, and explain reads that back.
func TestDefaultsAreAValidPolicy(t *testing.T) {
	for _, method := range []v1alpha1.Method{"", v1alpha1.MethodPercentile} {
		first, err := policy.New(v1alpha1.Policy{Sizing: v1alpha1.SizingPolicy{Method: method}})
		if err != nil {
			t.Fatal(err)
		}
		second, err := policy.New(first.Policy)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(first.Policy, second.Policy); diff != "" {
			t.Error(diff)
		}
	}
}
