package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func makePlan(tb testing.TB, b *fx.Builder) *v1alpha1.Plan {
	tb.Helper()
	c, u, p := b.Build(tb)
	made, err := plan.Make(c, u, p, plan.Options{})
	if err != nil {
		tb.Fatal(err)
	}
	return made.Document
}

func small() corev1.PodSpec { return fx.Spec("1/1Gi", "-/-") }

func everywhere() []string { return []string{"n1", "n2", "n3", "n4", "n5", "n6"} }

// Each case starts from six nodes of 8 cores, and by default has no spare and may empty a zone.
func TestNodesKept(t *testing.T) {
	for _, tt := range []struct {
		name  string
		setUp func(b *fx.Builder)
		kept  int
		// reason must be part of the reason for which some node is kept.
		reason string
	}{
		{"small pods share a node", func(b *fx.Builder) { b.Deploy("web", small(), everywhere()...) }, 1, "too little CPU"},
		{"no zone is emptied by default", func(b *fx.Builder) {
			b.Policy.Nodes.EmptyZones = false
			b.Deploy("web", small(), everywhere()...)
		}, 3, "zone z2 has pods"},
		{"a zone without pods may go", func(b *fx.Builder) {
			b.Policy.Nodes.EmptyZones = false
			b.Add("DaemonSet", "agent", small(), everywhere()...)
			b.Deploy("web", small(), "n1", "n2", "n4")
		}, 2, "zone z2 has pods"},
		{"a spare is kept by default", func(b *fx.Builder) {
			b.Policy.Nodes.Survive = ""
			b.Deploy("web", small(), everywhere()...)
		}, 2, "failed"},
		{"a zone's loss is survived on request", func(b *fx.Builder) {
			b.Policy.Nodes.Survive = v1alpha1.SurviveZone
			b.Deploy("web", fx.Spec("2/1Gi", "-/-"), everywhere()...)
		}, 3, "zone"},
		{"pods per node are capped on request", func(b *fx.Builder) {
			b.Policy.Nodes.MaxPods = 2
			b.Deploy("web", small(), everywhere()...)
		}, 3, "maxPods"},
		{"commitment is capped on request", func(b *fx.Builder) {
			b.Policy.Nodes.MaxCommitment.CPU = new(0.4)
			b.Deploy("web", small(), everywhere()...)
		}, 2, "maxCommitment"},
		{"the policy keeps nodes", func(b *fx.Builder) {
			b.Policy.Nodes.Keep = []string{corev1.LabelTopologyZone + "=z2"}
			b.Deploy("web", small(), everywhere()...)
		}, 2, "the policy keeps"},
		{"DaemonSets take room and do not move", func(b *fx.Builder) {
			b.Add("DaemonSet", "agent", fx.Spec("6/1Gi", "-/-"), everywhere()...)
			b.Deploy("web", small(), everywhere()...)
		}, 3, "too little CPU"},
		{"pod slots count", func(b *fx.Builder) {
			for _, node := range b.Nodes {
				node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("2")
			}
			b.Deploy("web", small(), everywhere()...)
		}, 3, "Too many pods"},
		{"anti-affinity holds", func(b *fx.Builder) {
			spec := small()
			spec.Affinity = fx.AntiAffinity("web", corev1.LabelHostname)
			b.Deploy("web", spec, "n1", "n2", "n3", "n4")
		}, 4, "anti-affinity"},
		{"a pod is not parted from one that needs it", func(b *fx.Builder) {
			spec := small()
			spec.Affinity = fx.Affinity("cache", corev1.LabelHostname)
			b.Deploy("cache", small(), "n1")
			b.Deploy("web", spec, "n1")
			b.Deploy("anchor", small(), "n2").Budget("1")
		}, 1, ""},
		{"a closed node still counts for spread", func(b *fx.Builder) {
			spec := small()
			spec.TopologySpreadConstraints = fx.Spread("web", corev1.LabelHostname)
			b.Deploy("web", spec, everywhere()...)
		}, 6, "topology spread"},
		{"volumes keep a node in their zone", func(b *fx.Builder) {
			for i, pod := range b.Add("StatefulSet", "db", small(), "n1", "n2", "n3").Pods {
				b.Mount(pod, fmt.Sprintf("z%d", i+1))
			}
		}, 3, "PersistentVolume's node affinity"},
		{"a Pending pod gets a place first", func(b *fx.Builder) {
			b.Deploy("web", small(), "n1")
			b.Deploy("big", fx.Spec("8/1Gi", "-/-"), "")
		}, 2, ""},
		{"a node is cleared for a Pending pod", func(b *fx.Builder) {
			b.Deploy("web", small(), everywhere()...)
			b.Deploy("big", fx.Spec("8/1Gi", "-/-"), "")
		}, 2, "Pending pod shop/big-0"},
		{"missing pods keep every node", func(b *fx.Builder) {
			b.Deploy("web", small(), "n1")
			b.Deploy("unseen", small()).Ready = 3
		}, 6, "incomplete"},
		{"a namespace that only the history has keeps every node", func(b *fx.Builder) {
			b.Deploy("web", small(), "n1")
			b.Record(usage.Series{Namespace: "other", Pod: "api-0", Container: "app"}, fx.Flat(1, 100))
		}, 6, "incomplete"},
		{"room is kept for an HPA's busiest hour", func(b *fx.Builder) {
			b.Deploy("web", fx.Spec("4/1Gi", "-/-"), "n1").Use(fx.Flat(4, 1000)).Autoscale(corev1.ResourceCPU, 100)
			for i := range 5 {
				b.Record(usage.Series{Namespace: fx.Namespace, Pod: fmt.Sprint("old", i), Container: "app", OwnerKind: "Deployment", OwnerName: "web"},
					fx.Flat(0, 0).Between(fx.Day, fx.Day+3*time.Hour, fx.Sample{Cores: 4, MiB: 1000}))
			}
		}, 3, "runs at other times"},
		{"room is kept for a CronJob", func(b *fx.Builder) {
			b.Deploy("web", small(), "n1")
			spec := small()
			spec.NodeSelector = map[string]string{corev1.LabelHostname: "n5"}
			b.Add("CronJob", "report", spec).Schedule = "@daily"
			b.Deploy("anchor", small(), "n1").Budget("1")
		}, 2, "CronJob shop/report"},
		{"a group keeps its minimum", func(b *fx.Builder) {
			b.Policy.Nodes.Groups = map[string]v1alpha1.GroupBounds{"default": {Min: 4}}
			b.Deploy("web", small(), everywhere()...)
		}, 4, "under its minimum"},
		{"the last node stays", func(b *fx.Builder) { b.Add("DaemonSet", "agent", small(), everywhere()...) }, 1, "no node"},
		{"pods that are left alone count at what they use", func(b *fx.Builder) {
			b.Whole = true
			b.Deploy("kube-system/web", small(), everywhere()...).Use(fx.Flat(0.5, 15*1024))
		}, 3, "measured usage"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := fx.New()
			b.AddNodes(6, "8/32Gi")
			b.Policy.Nodes.Survive = v1alpha1.SurviveNone
			b.Policy.Nodes.EmptyZones = true
			tt.setUp(b)
			got := makePlan(t, b)
			checkPlan(t, b, got)
			explained := slices.ContainsFunc(got.Nodes, func(n v1alpha1.NodePlan) bool {
				return n.Action == v1alpha1.ActionKeep && strings.Contains(n.Reason, tt.reason)
			})
			if got.After.Nodes != tt.kept || !explained || len(got.Unplaced) > 0 {
				t.Errorf("kept %d nodes, want %d with the reason %q, and no pod unplaced\n%s%v",
					got.After.Nodes, tt.kept, tt.reason, verdicts(got), got.Unplaced)
			}
		})
	}
}

func verdicts(p *v1alpha1.Plan) (text string) {
	for _, n := range p.Nodes {
		text += fmt.Sprintf("%s: %s: %s\n", n.Name, n.Action, n.Reason)
	}
	return text
}

// Node n1 has the pod in question, and n2 is kept whatever happens.
func TestBlockers(t *testing.T) {
	annotate := func(key, value string) func(*fx.Builder, *fx.Workload) {
		return func(_ *fx.Builder, w *fx.Workload) { w.Pods[0].Annotations = map[string]string{key: value} }
	}
	scratch := func(_ *fx.Builder, w *fx.Workload) {
		w.Pods[0].Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	type step = func(*fx.Builder, *fx.Workload)
	for name, tt := range map[string]struct {
		steps []step
		rule  string
	}{
		"nothing":           {},
		"a budget":          {[]step{func(_ *fx.Builder, w *fx.Workload) { w.Budget("100%") }}, "disruption-budget"},
		"a budget to spare": {steps: []step{func(_ *fx.Builder, w *fx.Workload) { w.Budget("50%") }}},
		"a budget's status": {[]step{func(_ *fx.Builder, w *fx.Workload) { w.Budget("0").Status.ObservedGeneration = 1 }}, "disruption-budget"},
		"two budgets":       {[]step{func(_ *fx.Builder, w *fx.Workload) { w.Budget("0").Name = "other"; w.Budget("0") }}, "disruption-budget"},
		"a bare pod":        {[]step{func(_ *fx.Builder, w *fx.Workload) { w.Pods[0].OwnerReferences = nil }}, "bare-pod"},
		"a finished bare pod": {steps: []step{func(_ *fx.Builder, w *fx.Workload) {
			w.Pods[0].OwnerReferences = nil
			w.Pods[0].Status.Phase = corev1.PodSucceeded
		}}},
		"local storage":           {[]step{scratch}, "local-storage"},
		"local storage, safe":     {steps: []step{scratch, annotate(safeToEvict, "true")}},
		"local storage, by name":  {steps: []step{scratch, annotate(safeToEvict+"-local-volumes", "other, tmp")}},
		"local storage, policy":   {steps: []step{scratch, func(b *fx.Builder, _ *fx.Workload) { b.Policy.Nodes.EvictLocalStorage = true }}},
		"Cluster Autoscaler, pod": {[]step{annotate(safeToEvict, "false")}, "do-not-evict"},
		"Karpenter, pod":          {[]step{annotate("karpenter.sh/do-not-disrupt", "true")}, "do-not-evict"},
		"Cluster Autoscaler, node": {[]step{func(b *fx.Builder, _ *fx.Workload) {
			b.Nodes[0].Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
		}}, "do-not-evict"},
		"the control plane": {[]step{func(b *fx.Builder, _ *fx.Workload) {
			b.Nodes[0].Labels["node-role.kubernetes.io/control-plane"] = ""
		}}, "control-plane"},
		"a local volume": {[]step{func(b *fx.Builder, w *fx.Workload) {
			b.Mount(w.Pods[0], "").Spec.Local = &corev1.LocalVolumeSource{}
		}}, "local-volume"},
		"a claim that was not read": {[]step{func(b *fx.Builder, w *fx.Workload) { b.Mount(w.Pods[0], ""); b.Claims = nil }}, "unknown-constraint"},
		"another scheduler":         {[]step{func(_ *fx.Builder, w *fx.Workload) { w.Pods[0].Spec.SchedulerName = "volcano" }}, "unknown-constraint"},
	} {
		t.Run(name, func(t *testing.T) {
			b := fx.New()
			b.AddNodes(2, "8/32Gi")
			b.Policy.Nodes = v1alpha1.NodePolicy{Survive: v1alpha1.SurviveNone, EmptyZones: true, Keep: []string{corev1.LabelHostname + "=n2"}}
			w := b.Deploy("web", small(), "n1", "n2")
			for _, step := range tt.steps {
				step(b, w)
			}
			got, rule := makePlan(t, b), ""
			for _, blocker := range got.Blockers {
				if slices.Contains(blocker.Nodes, "n1") {
					rule = blocker.Rule
				}
			}
			if retired := got.Nodes[0].Action == v1alpha1.ActionRetire; rule != tt.rule || retired != (tt.rule == "") {
				t.Errorf("n1 is blocked by %q, want %q\n%s", rule, tt.rule, verdicts(got))
			}
		})
	}
}

func TestBlockersAreRankedByNodesHeld(t *testing.T) {
	b := fx.New()
	b.AddNodes(4, "8/32Gi")
	b.Deploy("a", small(), "n1").Budget("1")
	b.Deploy("b", small(), "n1", "n2", "n3").Budget("3")
	got := makePlan(t, b).Blockers
	if len(got) != 2 || got[0].Object.Name != "b" || len(got[0].Nodes) != 3 || got[0].Alone != 2 || got[1].Alone != 0 {
		t.Errorf("got %+v", got)
	}
}

// The pods of n3 fit if the 4-core pod goes to n1 and the two 3-core pods to
// n2. The scheduler sends the 4-core pod to the emptier n2, and strands one.
func TestDrainFollowsTheSchedulersScoring(t *testing.T) {
	b := fx.New()
	b.AddNodes(3, "10/100Gi")
	b.Policy.Nodes.Survive = v1alpha1.SurviveNone
	b.Deploy("one", fx.Spec("6/60Gi", "-/-"), "n1").Budget("1")
	b.Deploy("two", fx.Spec("4/40Gi", "-/-"), "n2").Budget("1")
	b.Deploy("large", fx.Spec("4/40Gi", "-/-"), "n3")
	b.Deploy("small", fx.Spec("3/30Gi", "-/-"), "n3", "n3")
	if got := makePlan(t, b); got.Nodes[2].Cause != v1alpha1.CauseNoFit {
		t.Errorf("n3 should be kept:\n%s", verdicts(got))
	}
}

// Only the other large node can take the database, so the small pods must not fill it.
func TestDrainLeavesTheRoomThatAFailureHasToday(t *testing.T) {
	b := fx.New()
	b.AddNodes(6, "4/16Gi")
	b.AddNodes(2, "16/64Gi")
	b.Policy.Nodes.Keep = []string{corev1.LabelHostname + " in (n7, n8)"}
	b.Deploy("db", fx.Spec("12/8Gi", "-/-"), "n7")
	b.Deploy("web", fx.Spec("2/1Gi", "-/-"), everywhere()...)
	got := makePlan(t, b)
	if c := checkPlan(t, b, got); !c.survives("n7") || len(got.Shortfalls) > 0 || got.Saving.Nodes == 0 {
		t.Errorf("%v\n%s", got.Shortfalls, verdicts(got))
	}
}

func TestRaisesNeedRoom(t *testing.T) {
	for nodes, wantRaised := range map[int]bool{1: false, 2: true} {
		b := fx.New()
		b.AddNodes(nodes, "8/32Gi")
		b.Deploy("web", small(), "n1", "n1").Use(fx.Flat(4.5, 900))
		got := makePlan(t, b)
		checkPlan(t, b, got)
		c := got.Workloads[0].Containers[0]
		if raised := c.Requests.CPU.MilliValue() >= 4500; raised != wantRaised || raised != (len(got.Moves) == 1) {
			t.Errorf("with %d nodes the CPU request is %v and the moves are %v: %s", nodes, c.Requests.CPU, got.Moves, c.Reason)
		}
	}
}

func TestSaving(t *testing.T) {
	b := fx.New()
	b.Policy.Nodes.EmptyZones = true
	for _, node := range b.AddNodes(6, "8/32Gi") {
		node.Labels[corev1.LabelInstanceTypeStable], node.Labels["karpenter.sh/nodepool"] = "m8", "general"
	}
	b.Deploy("web", fx.Spec("4/4Gi", "-/-"), everywhere()...).Use(fx.Flat(0.5, 500))
	byDefault := makePlan(t, b)
	const monthly = 4 * 730 * (8*0.031611 + 32*0.004237) // Four nodes of 8 CPUs and 32Gi, for a month at the default prices.
	if !byDefault.Saving.Prices.Default || byDefault.Saving.Monthly < monthly-0.01 || byDefault.Saving.Monthly > monthly+0.01 {
		t.Errorf("at default prices the saving is %+v, want %.2f", byDefault.Saving, monthly)
	}

	b.Policy.Prices.InstanceTypes = map[string]float64{"m8": 1}
	got := makePlan(t, b)
	want := v1alpha1.Saving{
		Share:       v1alpha1.Share{Nodes: 4, Monthly: 2920},
		Prices:      v1alpha1.PriceBasis{Currency: "USD", Sources: []v1alpha1.PricedNodes{{Source: "policy", CapacityType: "on-demand", Nodes: 6}}},
		FromPacking: v1alpha1.Share{Nodes: 2, Monthly: 1460}, FromSizes: v1alpha1.Share{Nodes: 2, Monthly: 1460},
		ByInstanceType: []v1alpha1.InstanceTypeSaving{{InstanceType: "m8", Share: v1alpha1.Share{Nodes: 4, Monthly: 2920}}},
	}
	if diff := cmp.Diff(want, got.Saving); diff != "" || got.Cluster.Autoscaler != "Karpenter" {
		t.Errorf("the autoscaler is %q, and the saving differs (-want +got):\n%s", got.Cluster.Autoscaler, diff)
	}
}

func TestCommitmentIsUnknownWithANodeOfUnknownSize(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "8/32Gi")[1].Status = corev1.NodeStatus{}
	b.Deploy("web", small(), "n1", "n2")
	if got := makePlan(t, b).Before.Commitment; got != (v1alpha1.Ratios{}) {
		t.Errorf("got %+v, want no ratios", got)
	}
}
