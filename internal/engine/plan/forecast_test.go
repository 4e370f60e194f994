package plan_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/fixture"
)

func TestTheForecastPlaysHistoryThatThePlannerHasNotSeen(t *testing.T) {
	const late = 13 * fixture.Day
	steady := fixture.Flat(0.5, 1024)
	spiked := steady.Between(late, late+time.Hour, fixture.Sample{Cores: 0.5, MiB: 3072})
	for _, tc := range []struct {
		name  string
		curve fixture.Curve
		// killed puts a kill at that late time into a pod's status.
		killed bool
		want   v1alpha1.Verdict
	}{
		{"steady use", steady, false, v1alpha1.VerdictSafe},
		{"a peak that only the last quarter has", spiked, false, v1alpha1.VerdictUnsafe},
		{"a later kill in a pod's status is no warning", spiked, true, v1alpha1.VerdictUnsafe},
		{
			"the same peak, with a forerunner",
			spiked.Between(fixture.Day, fixture.Day+time.Hour, fixture.Sample{Cores: 0.5, MiB: 3072}), false, v1alpha1.VerdictSafe,
		},
		{"no sample in the last quarter", steady.Between(10*fixture.Day, 14*fixture.Day, fixture.Sample{}), false, v1alpha1.VerdictNotEnoughData},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := fixture.New()
			b.AddNodes(3, "8/32Gi")
			b.Deploy("other", fixture.Spec("1/2Gi", "-/-"), "n3").Use(steady)
			web := b.Deploy("web", fixture.Spec("2/4Gi", "-/4Gi"), "n1", "n2").Use(tc.curve)
			if tc.killed {
				end := &corev1.ContainerStateTerminated{Reason: "OOMKilled", FinishedAt: metav1.NewTime(b.Grid.Start.Add(late))}
				web.Pods[0].Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", LastTerminationState: corev1.ContainerState{Terminated: end}}}
			}
			b.Policy.Sizing.MemoryLimits = v1alpha1.LimitsTighten
			c, u, p := b.Build(t)
			made, err := plan.Make(c, u, p, plan.Options{Rehearse: true, Forecast: true})
			if err != nil {
				t.Fatal(err)
			}
			if own := made.Document.Rehearsal; own.Verdict != v1alpha1.VerdictSafe {
				t.Errorf("the plan's own verdict is %s (%s), and the forecast must not change it", own.Verdict, own.Reason)
			}
			got := made.Document.Forecast
			if got.Verdict != tc.want || got.Today.OOMKills != 0 || got.Replayed.String() != "84h" {
				t.Errorf("got %+v and today %+v, want %s on 84h", got, got.Today, tc.want)
			}
			if limit := made.Document.Workloads[1].Containers[0].Limits.Memory; tc.want == v1alpha1.VerdictUnsafe && limit.Value() < 3<<30 {
				t.Errorf("the plan itself has seen the peak, and sets a limit of %s", limit)
			}
		})
	}
}
