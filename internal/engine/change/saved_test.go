package change_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// twoNodes returns a cluster whose one workload requests one CPU on each node, with an HPA that targets 50%.
func twoNodes(t *testing.T) (*cluster.Cluster, *cluster.Workload) {
	t.Helper()
	b := fixture.New()
	b.AddNodes(2, "4/8Gi")
	b.Deploy("web", fixture.Spec("1/-", "-/-"), "n1", "n2").Autoscale(corev1.ResourceCPU, 50)
	c, _, _ := b.Build(t)
	return c, c.Workloads[0]
}

func millicores(amount int64) v1alpha1.Size {
	return cluster.Size{Requests: cluster.Amounts{cluster.CPU: amount}}.Declared()
}

func TestAWorkloadIsChangedOnlyFromTheSizeThatThePlanSaw(t *testing.T) {
	for _, test := range []struct {
		name                string
		previous, planned   int64
		resized, incomplete bool
		targetPercent       int32
	}{
		{name: "not applied yet", previous: 1000, planned: 500, resized: true, targetPercent: 80},
		{name: "sizes already applied", previous: 2000, planned: 1000, targetPercent: 80},
		{name: "resized by someone else", previous: 2000, planned: 500, incomplete: true, targetPercent: 50},
		{name: "resized by someone else, and left alone by the plan", previous: 2000, planned: 2000, targetPercent: 50},
	} {
		t.Run(test.name, func(t *testing.T) {
			c, w := twoNodes(t)
			set, warnings, err := change.FromPlan(c, policy.Default(), &v1alpha1.Plan{Workloads: []v1alpha1.WorkloadPlan{{
				ObjectRef:  w.Ref,
				Containers: []v1alpha1.ContainerPlan{{Name: "app", Previous: millicores(test.previous), Size: millicores(test.planned)}},
				HPAs:       []v1alpha1.HPATarget{{Name: w.Targets[0].HPA, Resource: corev1.ResourceCPU, TargetPercent: 80}},
			}}})
			if err != nil {
				t.Fatal(err)
			}
			resized := change.NewShapes(set).Of(w.Pods[0]).Requests[cluster.CPU] != 1000
			percent := set.TargetPercent(w, w.Targets[0])
			if resized != test.resized || percent != test.targetPercent || set.Incomplete != test.incomplete || (len(warnings) > 0) != test.incomplete {
				t.Errorf("resized: %t, target: %d%%, incomplete: %t, warnings: %q", resized, percent, set.Incomplete, warnings)
			}
		})
	}
}

func TestAMissingNodeMakesASetIncompleteOnlyIfAnotherHasReplacedIt(t *testing.T) {
	c, _ := twoNodes(t)
	plan := &v1alpha1.Plan{Nodes: []v1alpha1.NodePlan{
		{Name: "gone", Action: v1alpha1.ActionRetire}, {Name: "n1", Action: v1alpha1.ActionKeep},
	}}
	if set, warnings, err := change.FromPlan(c, policy.Default(), plan); err != nil || !set.Incomplete || len(warnings) != 1 {
		t.Errorf("with n2 unknown to the plan: %+v, %q, %v", set, warnings, err)
	}
	plan.Nodes = append(plan.Nodes, v1alpha1.NodePlan{Name: "n2", Action: v1alpha1.ActionRetire})
	if set, warnings, err := change.FromPlan(c, policy.Default(), plan); err != nil || set.Incomplete || len(warnings) != 1 || !set.RemovedNodes[c.Node("n2")] {
		t.Errorf("with every node known to the plan: %+v, %q, %v", set, warnings, err)
	}
}
