package audit_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func report(t *testing.T, b *fx.Builder) *v1alpha1.Report {
	t.Helper()
	r, err := audit.Report(b.Build(t))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func expect(t *testing.T, name string, got *float64, want float64) {
	t.Helper()
	if got == nil {
		t.Errorf("%s is unknown, want %.3f", name, want)
	} else if math.Abs(*got-want) > 0.01*want {
		t.Errorf("%s is %.3f, want %.3f", name, *got, want)
	}
}

// The two pods peak twelve hours apart, so their sum is flat and under the sum of their peaks.
func TestRatios(t *testing.T) {
	b := fx.New()
	b.AddNodes(1, "32/120Gi")
	b.Deploy("day", fx.Spec("14/54Gi", "-/60Gi"), "n1").Use(fx.Daily(12, 10, 52*1024/1.2))
	b.Deploy("night", fx.Spec("14/54Gi", "20/90Gi"), "n1").Use(fx.Daily(0, 10, 52*1024/1.2))
	r := report(t, b)
	for _, load := range []v1alpha1.Load{r.Total.Load, r.Pools[0].Load, r.Nodes[0].Load} {
		expect(t, "commitment", load.Memory.Commitment, 0.9)
		expect(t, "limit overcommit", load.Memory.LimitOvercommit, 1.25)
		expect(t, "utilization", load.Memory.Utilization, 52.0/120)
		expect(t, "inflation", load.Memory.Inflation, 108.0/52)
		expect(t, "memory headroom", load.Memory.Headroom, 120.0/104)
		expect(t, "CPU headroom", load.CPU.Headroom, 32.0/30)
		expect(t, "waste", load.MonthlyWaste, 730*(16*0.031611+56*0.004237))
		if !load.CPU.Unbounded || load.Memory.Unbounded {
			t.Errorf("only CPU should be unbounded: %+v", load)
		}
	}
	expect(t, "the namespace's inflation", r.Namespaces[0].CPU.Inflation, 28.0/12)
	expect(t, "a workload's inflation", r.Workloads[0].CPU.Inflation, 1.4)
}

func TestMissingUsageIsNeverZero(t *testing.T) {
	b := fx.New()
	b.AddNodes(3, "10/32Gi")
	b.Deploy("seen", fx.Spec("5/1Gi", "-/-"), "n1", "n2").Use(fx.Flat(1, 100))
	b.Deploy("small", fx.Spec("1/-", "-/-"), "n1")
	b.Deploy("large", fx.Spec("4/-", "-/-"), "n2", "n3")
	r := report(t, b)
	expect(t, "utilization with a little unmeasured", r.Nodes[0].CPU.Utilization, 0.2)
	for _, node := range r.Nodes[1:] {
		if l := node.CPU; l.Utilization != nil || l.Inflation != nil || l.Headroom != nil || l.Commitment == nil {
			t.Errorf("%s is mostly unmeasured, but has %+v", node.Name, l)
		}
	}
	expect(t, "the coverage of pods", &r.Coverage.Pods, 0.4)
	expect(t, "the coverage of requests", r.Coverage.Requests.CPU, 10.0/19)
}

func TestAHistoryThatStopsCoversNothing(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "10/32Gi")
	b.Deploy("seen", fx.Spec("5/1Gi", "-/-"), "n1").Use(fx.Flat(1, 100))
	b.Deploy("stops", fx.Spec("5/1Gi", "-/-"), "n2").Use(fx.Flat(1, 100).Between(fx.Day, 99*fx.Day, fx.Sample{}))
	if r := report(t, b); r.Nodes[1].CPU.Utilization != nil || r.Coverage.Pods != 0.5 {
		t.Errorf("got %+v and %+v", r.Nodes[1].CPU, r.Coverage)
	}
}

func TestPodsThatAreGoneCountWhereTheyRan(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "10/32Gi")
	b.Deploy("web", fx.Spec("2/1Gi", "-/-"), "n1").Use(fx.Flat(1, 100).Between(0, 7*fx.Day, fx.Sample{}))
	b.Record(usage.Series{Namespace: fx.Namespace, Pod: "web-7d9f8b6c5-x2x4p", Container: "app", Node: "n2"},
		fx.Flat(9, 100).Between(7*fx.Day, 99*fx.Day, fx.Sample{}))
	r := report(t, b)
	expect(t, "n1's utilization", r.Nodes[0].CPU.Utilization, 0.1)
	expect(t, "n2's utilization", r.Nodes[1].CPU.Utilization, 0.9)
	expect(t, "the workload's inflation", r.Workloads[0].CPU.Inflation, 2.0/9)
	if f := r.Findings; !slices.Equal(found(r, v1alpha1.RuleHotNode), []string{"warning n2"}) || r.Coverage.Guessed != 1 {
		t.Errorf("want n2 hot and one series matched by name; got %+v and %+v", f, r.Coverage)
	}
}

func TestMissingAllocatableIsNeverZero(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "10/32Gi")[1].Status = corev1.NodeStatus{}
	b.Deploy("web", fx.Spec("6/1Gi", "8/2Gi"), "n1", "n2").Use(fx.Flat(5, 100))
	r := report(t, b)
	expect(t, "n1's commitment", r.Nodes[0].CPU.Commitment, 0.6)
	for name, l := range map[string]v1alpha1.ResourceLoad{
		"n2": r.Nodes[1].CPU, "the pool": r.Pools[0].CPU, "the cluster": r.Total.CPU, "the workload": r.Workloads[0].CPU,
	} {
		if l.Commitment != nil || l.LimitOvercommit != nil || l.Utilization != nil || l.Headroom != nil {
			t.Errorf("the room of %s is unknown, but it has %+v", name, l)
		}
		expect(t, "the inflation of "+name, l.Inflation, 1.2)
	}
	if !strings.Contains(strings.Join(r.Warnings, " "), "Node n2 ") {
		t.Errorf("no warning names n2: %q", r.Warnings)
	}
}
