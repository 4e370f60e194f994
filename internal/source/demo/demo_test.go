package demo_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/demo"
)

func TestDemoIsFullByRequestsAndIdleByUsage(t *testing.T) {
	objects, history := demo.Generate()
	c := cluster.Build(objects)
	u, err := usage.Measure(c, history, 0)
	if err != nil {
		t.Fatal(err)
	}
	p, err := policy.New(v1alpha1.Policy{})
	if err != nil {
		t.Fatal(err)
	}
	report, err := audit.Report(c, u, p)
	if err != nil {
		t.Fatal(err)
	}

	for _, node := range report.Nodes {
		for want, got := range map[string]*resource.Quantity{
			"120Gi": node.Memory.Allocatable, "108Gi": &node.Memory.Requests, "52Gi": node.Memory.P99, "28": &node.CPU.Requests, "9.4": node.CPU.P99,
		} {
			if target := resource.MustParse(want); math.Abs(got.AsApproximateFloat64()/target.AsApproximateFloat64()-1) > 0.05 {
				t.Errorf("%s has %s, want about %s", node.Name, got, want)
			}
		}
	}
	if len(c.Nodes) != 40 || len(c.Workloads) < 30 || u.Window() != 14*24*time.Hour || u.Coverage.Unmatched > 0 || !c.Info.Synthetic {
		t.Errorf("got %+v and %+v", c.Info, u.Coverage)
	}
	if !slices.ContainsFunc(c.Pods, (*cluster.Pod).Waiting) {
		t.Error("no pod is Pending")
	}
	var rules []string
	for _, finding := range audit.Findings(c, u, p) {
		rules = append(rules, finding.Rule)
	}
	if want := []string{v1alpha1.RuleMemoryLeak, v1alpha1.RuleOOMKilled, v1alpha1.RuleCPUThrottled}; !slices.Equal(rules, want) {
		t.Errorf("the findings are %v, want %v", rules, want)
	}
}
