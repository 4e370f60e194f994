package colocation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

func TestRecentUseCoversOnlyTheWindow(t *testing.T) {
	r := newTestNode(t)
	band := v1alpha1.HeatBand{HotAbovePercent: 85, CoolBelowPercent: 75}
	r.spec.HotNodes = &v1alpha1.HotNodes{CPU: band, Memory: band, Window: metav1.Duration{Duration: time.Minute}, Moves: &v1alpha1.Moves{}}
	r.online("steady", 2000, 1)
	r.batch("job", 1, 0, 0)
	rising := r.online("rising", 1000, 1)
	after := func(seconds int) string {
		var orders *Orders
		for range seconds {
			orders = r.tick()
		}
		use := r.Report(&r.spec, r.last, orders).Online
		if use.Recent == nil {
			return "unknown"
		}
		parts := []string{use.Recent.CPU.String()}
		for _, p := range use.Pods {
			parts = append(parts, fmt.Sprint(p.Name, "=", p.Use.CPU))
		}
		return strings.Join(parts, " ")
	}
	got := []string{after(59), after(3600)}
	rising.Use[cpu] = 7000
	got = append(got, after(64))
	if fmt.Sprint(got) != "[unknown 3 9 rising=7 steady=2]" {
		t.Errorf("the reports have %q", got)
	}
}

func TestRepeatedEvictionsOfOnePodCountOnce(t *testing.T) {
	r := newTestNode(t)
	r.online("db", 1000, 60)
	r.batch("stubborn", 38, 0, 0)
	orders := 0
	for range 120 {
		last := r.tick()
		orders += len(last.Kill) + len(last.Evict)
	}
	if orders < 3 || len(r.Evictions) != 1 {
		t.Errorf("%d orders are tallied as %v", orders, r.Evictions)
	}
}

func TestAResizeCountsAsTheSchedulerAndTheKubeletCountIt(t *testing.T) {
	size := func(cores int64) corev1.ResourceRequirements {
		list := cluster.Amounts{cores * cluster.Core, gib}.List()
		return corev1.ResourceRequirements{Requests: list, Limits: list}
	}
	for _, test := range []struct {
		cores     int64
		pending   string
		requested int64
	}{{3, "", 3}, {2, "", 3}, {4, "", 4}, {4, corev1.PodReasonDeferred, 4}, {99, corev1.PodReasonInfeasible, 3}} {
		pod := &corev1.Pod{
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Resources: size(test.cores)}}},
			Status: corev1.PodStatus{
				StartTime:         &metav1.Time{},
				ContainerStatuses: []corev1.ContainerStatus{{Name: "app", Resources: new(size(3))}},
			},
		}
		if test.pending != "" {
			pod.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: test.pending},
			}
		}
		if p := ReadPod(TrimPod(pod)); p.Requests[cpu] != test.requested*cluster.Core || p.Granted[cpu] != 3*cluster.Core {
			t.Errorf("from 3 cores with %+v, it requests %v and is granted %v", test, p.Requests, p.Granted)
		}
	}
}
