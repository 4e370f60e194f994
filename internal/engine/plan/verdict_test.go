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
	"plimsoll.dev/plimsoll/internal/engine/rehearsal"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func makeRehearsed(tb testing.TB, b *fx.Builder) *v1alpha1.Plan {
	tb.Helper()
	c, u, p := b.Build(tb)
	made, err := plan.Make(c, u, p, plan.Options{Rehearse: true})
	if err != nil {
		tb.Fatal(err)
	}
	return made.Document
}

// rehearse plays the history and the events on a plan's document, as the rehearse command does.
func rehearse(tb testing.TB, b *fx.Builder, document *v1alpha1.Plan, events ...v1alpha1.ScenarioEvent) *v1alpha1.Rehearsal {
	tb.Helper()
	c, u, p := b.Build(tb)
	played, err := rehearsal.Run(rehearsal.Input{Cluster: c, Usage: u, Policy: p, Scenario: v1alpha1.Scenario{Events: events}}, document)
	if err != nil {
		tb.Fatal(err)
	}
	return played
}

// spiking returns six nodes with one service each. All of them peak in the same hour, once.
func spiking() *fx.Builder {
	b := fx.New()
	b.Policy.Nodes.Survive = v1alpha1.SurviveNone
	b.Policy.Nodes.EmptyZones = true
	for _, node := range b.AddNodes(6, "8/16Gi") {
		b.Deploy("on-"+node.Name, fx.Spec("4/8Gi", "-/8Gi"), node.Name).
			Use(fx.Flat(0.3, 1024).Between(3*fx.Day, 3*fx.Day+time.Hour, fx.Sample{Cores: 0.3, MiB: 6000}))
	}
	return b
}

func TestAPlanThatCausesAnIncidentIsRepaired(t *testing.T) {
	b := spiking()
	b.Policy.Sizing = v1alpha1.SizingPolicy{Method: v1alpha1.MethodPercentile, Percentile: 50}
	if played := rehearse(t, b, makePlan(t, b)); played.Verdict != v1alpha1.VerdictUnsafe {
		t.Fatalf("the plan needs no repair: %+v", played.Judgement)
	}
	got := makeRehearsed(t, b)
	checkPlan(t, b, got)
	if r := got.Rehearsal; r.Verdict != v1alpha1.VerdictSafe || len(r.Repairs) == 0 || r.Repairs[0].Incident == "" || got.Saving.Nodes == 0 {
		t.Errorf("the plan frees %d nodes, and its rehearsal is %+v", got.Saving.Nodes, r)
	}
	if diff := cmp.Diff(*got.Rehearsal.Planned, rehearse(t, b, got).Planned.Totals); diff != "" {
		t.Errorf("the verdict is not of the plan that the document has:\n%s", diff)
	}
}

func TestACautiousPresetDoesNoWorseThanABolderOne(t *testing.T) {
	for seed := range untidySeeds / 4 {
		var bolder *v1alpha1.Plan
		for _, preset := range []v1alpha1.Preset{v1alpha1.PresetDense, v1alpha1.PresetBalanced, v1alpha1.PresetSafe} {
			w := newUntidyCluster(t, seed)
			w.Policy.Preset = preset
			got := makeRehearsed(t, w.Builder)
			if got.Unsafe() || (bolder != nil && got.Rehearsal.Planned.Incidents > bolder.Rehearsal.Planned.Incidents) {
				t.Errorf("seed %d: the %s preset is %+v with %d incidents", seed, preset, got.Rehearsal.Judgement, got.Rehearsal.Planned.Incidents)
			}
			bolder = got
		}
	}
}

func TestGapsInTheDataShowInTheVerdict(t *testing.T) {
	kills := func(record usage.KillRecord) func(*fx.Builder) {
		return func(b *fx.Builder) {
			series := seriesOf(b.Deploy("api", small(), "n1").Pods[0].Name)
			series.Kills = record
			b.Record(series, fx.Flat(0.2, 500))
		}
	}
	for name, tt := range map[string]struct {
		setUp   func(b *fx.Builder)
		verdict v1alpha1.Verdict
		reason  string
	}{
		"none": {kills(usage.KillsRecorded), v1alpha1.VerdictSafe, "no incident"},
		"much usage with no workload": {func(b *fx.Builder) { b.Record(seriesOf("stray"), fx.Flat(2, 4096)) },
			v1alpha1.VerdictNotEnoughData, "match no workload"},
		"a little usage with no workload": {func(b *fx.Builder) { b.Record(seriesOf("stray"), fx.Flat(0.01, 20)) },
			v1alpha1.VerdictSafe, "1 pod with no known workload"},
		"no restart counters": {kills(usage.KillsMissing), v1alpha1.VerdictNotEnoughData, "OOM kills there are unknown"},
	} {
		b := fx.New()
		b.AddNodes(3, "8/32Gi")
		b.Deploy("web", small(), "n1", "n2").Use(fx.Flat(0.2, 500))
		tt.setUp(b)
		if got := makeRehearsed(t, b).Rehearsal; got.Verdict != tt.verdict || !strings.Contains(got.Reason, tt.reason) {
			t.Errorf("%s: got %+v, want %s with %q", name, got.Judgement, tt.verdict, tt.reason)
		}
	}
}

// The kubelet evicts pods that are over their request by priority. So the leak of an important pod takes its neighbour first.
func TestALeakTakesOnlyItsOwnPod(t *testing.T) {
	for _, priority := range []int32{0, 1000} {
		t.Run(fmt.Sprint("priority ", priority), func(t *testing.T) {
			b := fx.New()
			b.AddNodes(1, "8/16Gi")
			b.Policy.Nodes.Survive = v1alpha1.SurviveNone
			leaker := fx.Spec("1/4Gi", "-/15Gi")
			leaker.Priority = &priority
			b.Deploy("api", leaker, "n1").Use(fx.Flat(0.2, 1024))
			b.Deploy("kube-system/cache", fx.Spec("1/3Gi", "-/5Gi"), "n1").Use(fx.Flat(0.2, 4096))
			got := makeRehearsed(t, b)
			api := got.Workloads[slices.IndexFunc(got.Workloads, func(w v1alpha1.WorkloadPlan) bool { return w.Name == "api" })]
			lowered := api.Containers[0].Limits.Memory.Cmp(resource.MustParse("15Gi")) < 0
			if lowered != (priority > 0) || lowered != slices.Contains(got.Leaks.Confined, api.ObjectRef) {
				t.Errorf("the limit is %s, and the plan says %+v", api.Containers[0].Limits.Memory, got.Leaks)
			}
			if !lowered && *got.After.LimitOvercommit.Memory != 1.25 {
				t.Errorf("limits are 20Gi of 16Gi, and the plan reports %g", *got.After.LimitOvercommit.Memory)
			}
			played := rehearse(t, b, got, v1alpha1.ScenarioEvent{Leak: &v1alpha1.Leak{Workload: "shop/api"}})
			harmed := func(outcome v1alpha1.Outcome) bool {
				return slices.ContainsFunc(outcome.Timeline, func(e v1alpha1.Event) bool {
					return e.Kind.Incident() && e.Object.Namespace != fx.Namespace && e.Object.Kind == "Pod"
				})
			}
			if harmed(played.Planned) || harmed(played.Today) != (priority > 0) {
				t.Errorf("the leak harms the neighbour today: %t, and with the plan: %t", harmed(played.Today), harmed(played.Planned))
			}
		})
	}
}

func TestPodsThatMustNotRestartKeepTheirRoom(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "8/32Gi")
	b.Policy.Nodes.Survive = v1alpha1.SurviveNone
	b.Policy.Nodes.EmptyZones = true
	session := b.Deploy("session", fx.Spec("7/4Gi", "-/-"), "n1").Use(fx.Flat(0.2, 500))
	session.Pods[0].Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	b.Deploy("web", fx.Spec("4/4Gi", "-/-"), "n2").Use(fx.Flat(2, 500))
	if got := makeRehearsed(t, b); got.Workloads[0].Deferred == "" || got.After.Nodes != 2 {
		t.Errorf("it keeps %d nodes, and defers %q", got.After.Nodes, got.Workloads[0].Deferred)
	}
}

func TestARehearsalDoesNotCountOnTheRoomOfDeferredSizes(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "8/32Gi")
	b.Policy.Nodes.Survive = v1alpha1.SurviveNone
	for name, node := range map[string]string{"first": "n1", "second": "n2"} {
		w := b.Deploy(name, fx.Spec("7/4Gi", "-/-"), node).Use(fx.Flat(0.2, 500))
		w.Pods[0].Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	}
	played := rehearse(t, b, makePlan(t, b), v1alpha1.ScenarioEvent{LoseNode: "n1"})
	if got := played.Planned.Totals; got.Stranded != 1 || played.Verdict != v1alpha1.VerdictUnsafe {
		t.Errorf("two pods of 7 CPUs cannot share a node of 8, but the verdict is %s, with %+v", played.Verdict, got.Casualties)
	}
}

func TestADaemonSetWithDataOnARetiredNodeIsNamed(t *testing.T) {
	for folder, named := range map[string]bool{"/var/lib/longhorn": true, "/var/log": false} {
		b := fx.New()
		b.AddNodes(6, "8/32Gi")
		spec := small()
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}}}}
		b.Add("DaemonSet", "storage", spec, everywhere()...)
		if got := makePlan(t, b); strings.Contains(strings.Join(got.Warnings, " "), "shop/storage") != named {
			t.Errorf("with %s the warnings are %q", folder, got.Warnings)
		}
	}
}
