package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

// during returns use that lasts for some hours of one day, or with a negative day, of every day.
func during(day, fromHour, toHour int, use fx.Sample) fx.Curve {
	return func(t time.Duration) fx.Sample {
		if hour := int(t.Hours()) % 24; hour < fromHour || hour >= toHour || (day >= 0 && int(t/fx.Day) != day) {
			return fx.Sample{}
		}
		return use
	}
}

func seriesOf(pod string) usage.Series {
	return usage.Series{Namespace: fx.Namespace, Pod: pod, Container: "app"}
}

// ownedSeries is the series of a pod that is gone, and whose owner the history names.
func ownedSeries(kind, owner string, replica int) usage.Series {
	series := seriesOf(fmt.Sprintf("%s-gone%d", owner, replica))
	series.OwnerKind = kind
	series.OwnerName = owner
	return series
}

// Each case has eight nodes of 8 CPUs and one small service, and is planned at midnight with no spare.
func TestRoomIsKeptForOtherTimes(t *testing.T) {
	busy := fx.Sample{Cores: 4.5, MiB: 4096}
	cronJobs := func(hours ...int) func(*fx.Builder) {
		return func(b *fx.Builder) {
			for i, hour := range hours {
				name := fmt.Sprint("nightly", i)
				b.Add("CronJob", name, fx.Spec("5/5Gi", "-/-")).Schedule = fmt.Sprintf("0 %d * * *", hour)
				b.Record(ownedSeries("CronJob", name, 0), during(-1, hour, hour+1, busy))
			}
		}
	}
	builds := func(requests cluster.Amounts, use fx.Sample) func(*fx.Builder) {
		return func(b *fx.Builder) {
			for i := range 3 {
				series := seriesOf(fmt.Sprint("build", i))
				series.Requests = requests
				b.Record(series, during(2, 9, 11, use))
			}
		}
	}
	for _, tt := range []struct {
		name    string
		setUp   func(b *fx.Builder)
		kept    int
		verdict v1alpha1.Verdict
	}{
		{"nothing else", func(*fx.Builder) {}, 1, v1alpha1.VerdictSafe},
		{"a Deployment that is scaled down", func(b *fx.Builder) {
			b.Deploy("desk", fx.Spec("5/5Gi", "-/-"))
			for i := range 4 {
				b.Record(ownedSeries("Deployment", "desk", i), during(-1, 9, 17, busy))
			}
		}, 4, v1alpha1.VerdictSafe},
		{"CronJobs that start together", cronJobs(2, 2, 2), 3, v1alpha1.VerdictSafe},
		{"CronJobs that take turns", cronJobs(2, 4, 6), 1, v1alpha1.VerdictSafe},
		{"a Job that ran once", func(b *fx.Builder) {
			b.Add("Job", "backfill", fx.Spec("5/5Gi", "-/-"))
			for i := range 5 {
				b.Record(ownedSeries("Job", "backfill", i), during(3, 9, 12, busy))
			}
		}, 5, v1alpha1.VerdictSafe},
		{"builds whose requests are known", builds(cluster.Amounts{5000, cluster.GiB}, fx.Sample{Cores: 0.1, MiB: 100}), 3, v1alpha1.VerdictSafe},
		{"builds of which only the use is known", builds(cluster.Amounts{}, busy), 3, v1alpha1.VerdictNotEnoughData},
		{"a GPU pool that is idle now", func(b *fx.Builder) {
			for _, node := range b.Nodes[5:] {
				node.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse("1")
				node.Spec.Taints = []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}}
			}
			for i := range 2 {
				series := seriesOf(fmt.Sprint("train", i))
				series.Requests = cluster.Amounts{1000, cluster.GiB}
				series.GPUs = 1
				b.Record(series, during(4, 9, 15, fx.Sample{Cores: 1, MiB: 1000}))
			}
		}, 3, v1alpha1.VerdictSafe},
		{"sidecars that are in no template", func(b *fx.Builder) {
			b.Add("CronJob", "nightly", small()).Schedule = "0 2 * * *"
			for i := range 3 {
				series := ownedSeries("CronJob", "nightly", i)
				b.Record(series, during(-1, 2, 3, fx.Sample{Cores: 0.1, MiB: 100}))
				series.Container = "proxy"
				series.Requests = cluster.Amounts{5000, cluster.GiB}
				b.Record(series, during(-1, 2, 3, busy))
			}
		}, 3, v1alpha1.VerdictSafe},
		{"a rollout, whose old and new pods overlap briefly", func(b *fx.Builder) {
			b.Deploy("api", fx.Spec("5/5Gi", "-/-"), "n1").Use(fx.Flat(4.5, 4096).Between(0, 7*fx.Day, fx.Sample{}))
			b.Record(ownedSeries("Deployment", "api", 0), fx.Flat(0, 0).Between(0, 7*fx.Day+time.Minute, busy))
		}, 1, v1alpha1.VerdictSafe},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := fx.New()
			b.AddNodes(8, "8/32Gi")
			b.Policy.Nodes.Survive = v1alpha1.SurviveNone
			b.Policy.Nodes.EmptyZones = true
			b.Deploy("web", small(), "n1").Use(fx.Flat(0.2, 500))
			tt.setUp(b)
			if unrehearsed := makePlan(t, b); unrehearsed.After.Nodes != tt.kept {
				t.Errorf("without a rehearsal it keeps %d nodes, want %d\n%s", unrehearsed.After.Nodes, tt.kept, verdicts(unrehearsed))
			}
			got := makeRehearsed(t, b)
			if got.After.Nodes != tt.kept || got.Rehearsal.Verdict != tt.verdict {
				t.Errorf("it keeps %d nodes and is %+v, want %d and %s\n%s", got.After.Nodes, got.Rehearsal.Judgement, tt.kept, tt.verdict, verdicts(got))
			}
			if tt.kept > 1 {
				checkOneNodeIsUnsafe(t, b, got)
			}
		})
	}
}

// checkOneNodeIsUnsafe requires that the rehearsal plays the demand that a plan keeps its nodes for.
func checkOneNodeIsUnsafe(t *testing.T, b *fx.Builder, plan *v1alpha1.Plan) {
	t.Helper()
	for i := range plan.Nodes[1:] {
		plan.Nodes[i+1].Action = v1alpha1.ActionRetire
	}
	plan.Nodes[0].Action = v1alpha1.ActionKeep
	plan.Moves = nil
	if played := rehearse(t, b, plan); played.Verdict != v1alpha1.VerdictUnsafe {
		t.Errorf("the rehearsal of a single node does not play that demand: %+v", played.Judgement)
	}
}

func TestASplitIsProposedBesidePodsThatAreGone(t *testing.T) {
	b := sixNodes("-/-")
	critical(b, "n1")
	build := seriesOf("build")
	build.Requests = cluster.Amounts{1000, cluster.GiB}
	b.Record(build, during(2, 9, 11, fx.Sample{Cores: 0.5, MiB: 500}))
	if got := propose(t, b); got.Proposals.Split == nil || len(got.Proposals.Split.Pools) < 2 {
		t.Errorf("the split is %s", text(t, got.Proposals.Split))
	}
}

func TestAnOperatorsDeploymentsAreSizedApart(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "8/32Gi")
	for name, mib := range map[string]float64{"core": 8192, "edge": 100} {
		b.Deploy(name, small(), "n1").Use(fx.Flat(0.1, mib)).OwnerReferences = fx.OwnedBy("Suite", "main")
	}
	var got []string
	for _, w := range makePlan(t, b).Workloads {
		got = append(got, w.Kind+" "+w.Name)
	}
	if want := "Deployment core, Deployment edge"; strings.Join(got, ", ") != want {
		t.Errorf("the workloads are %v, want %s", got, want)
	}
}

func keptNames(plan *v1alpha1.Plan) (names []string) {
	for _, node := range plan.Nodes {
		if node.Action == v1alpha1.ActionKeep {
			names = append(names, node.Name)
		}
	}
	return names
}

func TestAPodThatRunsOnlyByDayKeepsWhatItNeeds(t *testing.T) {
	byDay := during(-1, 9, 17, fx.Sample{Cores: 0.1, MiB: 100})
	for name, setUp := range map[string]func(b *fx.Builder){
		"its volume's zone": func(b *fx.Builder) {
			b.Nodes[3].Labels[corev1.LabelTopologyZone] = "far"
			b.Add("StatefulSet", "db", small())
			b.Record(ownedSeries("StatefulSet", "db", 0), byDay)
			b.Mount(&corev1.Pod{ObjectMeta: fx.Meta("db-0")}, "far")
			b.Claims[0].Name = "data-db-0"
		},
		"its architecture": func(b *fx.Builder) {
			for _, node := range b.Nodes {
				node.Labels[corev1.LabelArchStable] = "arm64"
			}
			b.Nodes[3].Labels[corev1.LabelArchStable] = "amd64"
			b.Deploy("desk", small())
			series := ownedSeries("Deployment", "desk", 0)
			series.Node = "n4"
			b.Record(series, byDay)
		},
	} {
		b := fx.New()
		b.AddNodes(4, "8/32Gi")
		b.Policy.Nodes.Survive = v1alpha1.SurviveNone
		b.Policy.Nodes.EmptyZones = true
		b.Deploy("web", small(), "n1").Use(fx.Flat(0.2, 500))
		setUp(b)
		if got := makeRehearsed(t, b); !slices.Contains(keptNames(got), "n4") || got.After.Nodes > 2 || len(got.Rehearsal.Repairs) > 0 {
			t.Errorf("%s: %+v\n%s", name, got.Rehearsal, verdicts(got))
		}
	}
}

func TestARenamedContainerKeepsItsHistory(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "8/32Gi")
	b.Deploy("api", fx.Spec("1/4Gi", "1/4Gi"), "n1").Use(fx.Flat(0.2, 500).Between(0, 10*fx.Day, fx.Sample{}))
	earlier := ownedSeries("Deployment", "api", 0)
	earlier.Container = "server"
	b.Record(earlier, fx.Flat(0, 0).Between(0, 10*fx.Day, fx.Sample{Cores: 0.2, MiB: 500}).
		Between(7*fx.Day, 7*fx.Day+time.Hour, fx.Sample{Cores: 0.2, MiB: 3500}))
	got := makePlan(t, b)
	if limit := got.Workloads[0].Containers[0].Limits.Memory; limit.Value() < 3500*cluster.MiB || got.Coverage.Unmatched > 0 {
		t.Errorf("the limit is %s, with %d containers unmatched", limit, got.Coverage.Unmatched)
	}
}
