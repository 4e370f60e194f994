package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

// resizing returns a plan that gives workloads new requests, as "NAME=CPU/MEMORY".
func resizing(c *cluster.Cluster, sizes ...string) *v1alpha1.Plan {
	plan := &v1alpha1.Plan{}
	for _, size := range sizes {
		name, requests, _ := strings.Cut(size, "=")
		for _, w := range c.Workloads {
			if today := w.Shape.Containers[0].Size; w.Name == name {
				after := cluster.Size{Requests: cluster.AmountsOf(fx.List(requests)), Limits: today.Limits}
				container := v1alpha1.ContainerPlan{Name: "app", Type: v1alpha1.ContainerApp, Size: after.Declared(), Previous: today.Declared()}
				plan.Workloads = append(plan.Workloads, v1alpha1.WorkloadPlan{ObjectRef: w.Ref, Changed: true, Containers: []v1alpha1.ContainerPlan{container}})
			}
		}
	}
	return plan
}

func TestARaiseWaitsForTheRoomThatOthersFree(t *testing.T) {
	b := fx.New()
	b.AddNodes(1, "8/8Gi")
	b.Deploy("grows", fx.Spec("1/1Gi", "-/-"), "n1")
	b.Deploy("shrinks", fx.Spec("6/1Gi", "-/-"), "n1")
	c, _, _ := b.Build(t)
	plan := resizing(c, "grows=3/1Gi", "shrinks=1/1Gi")
	NumberWaves(c, policy.Default(), plan)
	if plan.Workloads[0].Wave != 2 || plan.Workloads[1].Wave != 1 {
		t.Errorf("got %+v", plan.Workloads)
	}
}

func TestAStatefulSetWaitsForRoomAndForItsBudget(t *testing.T) {
	for size, healthy := range map[string]bool{"5/1Gi": true, "1/1Gi": false} {
		b := fx.New()
		b.AddNodes(2, "4/8Gi")
		db := b.Add("StatefulSet", "db", fx.Spec("2/1Gi", "-/-"), "n1", "n2")
		db.Budget("1")
		if !healthy {
			db.Pods[1].Status.Phase = corev1.PodPending
		}
		c, _, _ := b.Build(t)
		changes, _, err := Changes(c, policy.Default(), resizing(c, "db="+size), func(cluster.Ref) bool { return false })
		if wave := NextWave(c, changes, 5); err != nil || len(changes) != 1 || len(wave) > 0 {
			t.Errorf("to %s: %d of %d changes start, and %v", size, len(wave), len(changes), err)
		}
	}
}

func TestARolloutIsPacedByItsBudget(t *testing.T) {
	for strategy, want := range map[appsv1.DeploymentStrategyType]string{"": "{2 1 false} true", appsv1.RecreateDeploymentStrategyType: "{0 1 true} false"} {
		b := fx.New()
		b.AddNodes(1, "8/8Gi")
		w := b.Deploy("web", fx.Spec("1/1Gi", "-/-"), strings.Fields(strings.Repeat("n1 ", 8))...)
		w.Budget("7")
		w.Strategy = &appsv1.DeploymentStrategy{Type: strategy}
		c, _, _ := b.Build(t)
		if got := fmt.Sprintln(disruption.PaceWithinBudgets(c.Workloads[0])); got != want+"\n" {
			t.Errorf("with the strategy %q: got %s, want %s", strategy, got, want)
		}
	}
}

func TestNextStep(t *testing.T) {
	for _, tt := range []struct {
		name  string
		setUp func(b *fx.Builder)
		want  string
	}{
		{"the largest goes first", func(b *fx.Builder) {
			b.Deploy("a", fx.Spec("1/1Gi", "-/-"), "n1")
			b.Deploy("b", fx.Spec("3/1Gi", "-/-"), "n1")
		}, "evict [shop/b-0 shop/a-0]"},
		{"with no budget, one replica goes at a time", func(b *fx.Builder) { b.Deploy("a", fx.Spec("1/1Gi", "-/-"), "n1", "n1") }, "evict [shop/a-0] "},
		{"a spent budget is waited for", func(b *fx.Builder) { b.Deploy("a", fx.Spec("1/1Gi", "-/-"), "n1", "n1").Budget("2") }, "allows no eviction"},
		{"with no budget, the last ready replica stays", func(b *fx.Builder) {
			b.Deploy("a", fx.Spec("1/1Gi", "-/-"), "n1", "n2").Pods[1].Status.Phase = corev1.PodPending
		}, "evict [] hold false the disruption budget of pod shop/a-0, or a replica that is not ready"},
		{"room is made for a large pod", func(b *fx.Builder) {
			b.Deploy("large", fx.Spec("4/1Gi", "-/-"), "n1")
			b.Deploy("small", fx.Spec("1/1Gi", "-/-"), "n2", "n3")
		}, "evict [shop/small-0] hold true"},
		{"nothing is evicted that has nowhere to go", func(b *fx.Builder) { b.Deploy("a", fx.Spec("3/1Gi", "-/-"), "n1", "n2", "n3") }, "evict [] hold false pod shop/a-0 would have nowhere to go"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := fx.New()
			b.AddNodes(3, "4/8Gi")[0].Spec.Unschedulable = true
			tt.setUp(b)
			c, _, p := b.Build(t)
			step := NextStep(c, p, CordonedNodes{Retiring: []string{"n1"}}, 10)
			if got := fmt.Sprintf("evict %v hold %t %s%s", step.Evict, step.CordonForRoom != nil, step.Wait, step.Stuck); !strings.Contains(got, tt.want) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestADrainKeepsPodsOnTheirPlatform(t *testing.T) {
	b := fx.New()
	nodes := b.AddNodes(3, "4/8Gi")
	nodes[0].Spec.Unschedulable = true
	nodes[1].Labels["karpenter.sh/capacity-type"] = "spot"
	b.Deploy("web", fx.Spec("3/1Gi", "-/-"), "n1")
	c, _, p := b.Build(t)
	if step := NextStep(c, p, CordonedNodes{Retiring: []string{"n1"}}, 10); len(step.Evict) != 1 || len(step.Forbidden) != 1 || step.Forbidden[0].Name != "n2" {
		t.Errorf("the step is %+v, and it should evict the pod with the spot node cordoned", step)
	}
	b.Deploy("db", fx.Spec("3/1Gi", "-/-"), "n3")
	c, _, p = b.Build(t)
	if step := NextStep(c, p, CordonedNodes{Retiring: []string{"n1"}}, 10); len(step.Evict) > 0 || step.Stuck == "" {
		t.Errorf("only the spot node has room, and the step is %+v", step)
	}
}

func TestAStoredPlanCannotDrainWhatTheRulesForbid(t *testing.T) {
	b := fx.New()
	b.AddNodes(5, "4/8Gi")
	b.Deploy("web", fx.Spec("1/1Gi", "-/-"), "n1", "n2", "n3")
	b.Add("Job", "migrate", fx.Spec("1/1Gi", "-/-"), "n2").Retries.BackoffLimit = new(int32(0))
	stored := &v1alpha1.Plan{}
	for _, name := range []string{"n1", "n2", "n3"} {
		stored.Nodes = append(stored.Nodes, v1alpha1.NodePlan{Name: name, Action: v1alpha1.ActionRetire})
	}
	c, _, p := b.Build(t)
	closed, skipped := Nodes(c, p, stored)
	why := fmt.Sprint(skipped)
	if fmt.Sprint(closed.Retiring) != "[n1]" || !strings.Contains(why, "too few retries") || !strings.Contains(why, "last node of zone z3") {
		t.Errorf("it retires %v, and skips:\n%s", closed.Retiring, why)
	}
}

func TestAnAutoscalerKeepsItsNodes(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "4/8Gi")[0].Labels["karpenter.sh/nodepool"] = "main"
	c, _, p := b.Build(t)
	closed, skipped := Nodes(c, p, &v1alpha1.Plan{Nodes: []v1alpha1.NodePlan{{Name: "n1", Action: v1alpha1.ActionRetire}, {Name: "n2", Action: v1alpha1.ActionRetire}}})
	if got := fmt.Sprint(closed.Retiring, skipped); got != "[n2] [Node n1: it is left to Karpenter]" {
		t.Error(got)
	}
}

func TestOnlyASafeSingleReplicaSurges(t *testing.T) {
	b := fx.New()
	b.AddNodes(1, "8/8Gi")
	spec := fx.Spec("1/1Gi", "-/-")
	b.Deploy("rolling", spec, "n1")
	b.Deploy("recreated", spec, "n1").Strategy = &appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	b.Add("StatefulSet", "stateful", spec, "n1")
	b.Mount(b.Deploy("mounting", spec, "n1").Pods[0], "")
	b.Claims[0].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	c, _, _ := b.Build(t)
	for _, pod := range c.Pods {
		if Surges(pod) != (pod.Workload.Name == "rolling") {
			t.Errorf("%s surges: %t", pod, Surges(pod))
		}
	}
}

func TestWhyNotInPlace(t *testing.T) {
	for want, tt := range map[string]struct{ version, limits, after string }{
		"":                 {"v1.34.0", "-/2Gi", "500m/1Gi"},
		"Kubernetes 1.33":  {"v1.32.0", "-/2Gi", "500m/1Gi"},
		"a larger request": {"v1.34.0", "-/2Gi", "2/1Gi"},
		"QoS class":        {"v1.34.0", "1/1Gi", "500m/1Gi"},
	} {
		b := fx.New()
		b.ServerVersion = tt.version
		b.AddNodes(1, "8/8Gi")
		b.Deploy("web", fx.Spec("1/1Gi", tt.limits), "n1")
		c, _, p := b.Build(t)
		changes, _, _ := Changes(c, p, resizing(c, "web="+tt.after), func(cluster.Ref) bool { return false })
		if got := WhyNotInPlace(c, changes[0]); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOldTroubleIsExcusedUntilItsWorkloadIsTouched(t *testing.T) {
	b := fx.New()
	b.AddNodes(1, "8/8Gi")
	pod := b.Deploy("leaky", fx.Spec("1/1Gi", "-/1Gi"), "n1").Pods[0]
	killedAt := func(hour int) *cluster.Cluster {
		end := &corev1.ContainerStateTerminated{Reason: "OOMKilled", FinishedAt: metav1.NewTime(b.Grid.Start.Add(time.Duration(hour) * time.Hour))}
		pod.UID, pod.Status.ContainerStatuses = types.UID(pod.Name), []corev1.ContainerStatus{{Name: "app", LastTerminationState: corev1.ContainerState{Terminated: end}}}
		return cluster.Build(&b.Objects)
	}
	watch := NewWatch(killedAt(0), time.Minute)
	excused := watch.Trouble(killedAt(1), b.Grid.Start)
	watch.MarkChanged(killedAt(1).Workloads[0].Ref)
	if seen, fresh := watch.Trouble(killedAt(1), b.Grid.Start), watch.Trouble(killedAt(2), b.Grid.Start); excused+seen != "" || !strings.Contains(fresh, "OOM-killed") {
		t.Errorf("got %q, %q and %q", excused, seen, fresh)
	}
}

func TestALoneReplicaPassesItsBudgetOnlyIfASecondWouldSatisfyIt(t *testing.T) {
	for minAvailable, evicted := range map[string]int{"1": 1, "100%": 0} {
		b := fx.New()
		b.AddNodes(2, "4/8Gi")[0].Spec.Unschedulable = true
		b.Deploy("sso", fx.Spec("1/1Gi", "-/-"), "n1").Budget(minAvailable)
		c, _, p := b.Build(t)
		if step := NextStep(c, p, CordonedNodes{Retiring: []string{"n1"}}, 5); len(step.Evict) != evicted {
			t.Errorf("with minAvailable %s the step is %+v", minAvailable, step)
		}
	}
}

func TestAHeldSpareKeepsItsPods(t *testing.T) {
	b := fx.New()
	for _, node := range b.AddNodes(4, "4/8Gi")[:3] {
		node.Spec.Unschedulable = true
	}
	for _, node := range []string{"n1", "n2", "n3"} {
		b.Deploy("on-"+node, fx.Spec("1/1Gi", "-/-"), node)
	}
	c, _, p := b.Build(t)
	closed, _ := Nodes(c, p, &v1alpha1.Plan{Nodes: []v1alpha1.NodePlan{
		{Name: "n1", Action: v1alpha1.ActionRetire}, {Name: "n2", Action: v1alpha1.ActionKeep, Emptied: true}, {Name: "n3", Action: v1alpha1.ActionKeep, Held: true},
	}})
	if got := fmt.Sprint(closed.Spares, NextStep(c, p, closed, 10).Evict); got != "[n2 n3] [shop/on-n1-0 shop/on-n2-0]" {
		t.Error(got)
	}
}
