package usage_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func TestMemoryInALargerUnitIsNotBelieved(t *testing.T) {
	type use struct {
		workload string
		mib      float64
	}
	for name, tt := range map[string]struct {
		uses []use
		// doubted lists the workloads whose memory is expected to be implausible. All the workloads request 8Gi.
		doubted string
	}{
		"bytes":                        {[]use{{"a", 4096}, {"b", 100}}, ""},
		"one idle container":           {[]use{{"a", 4096}, {"b", 1000}, {"idle", 3}}, ""},
		"KiB":                          {[]use{{"a", 4}, {"b", 0.5}}, "a b"},
		"KiB, with use over a request": {[]use{{"a", 4}, {"b", 0.5}, {"c", 60}}, "a b c"},
		"one namespace's file in KiB":  {[]use{{"a", 4096}, {"b", 2000}, {"other/c", 4}}, "c"},
	} {
		b := fx.New()
		b.AddNodes(1, "8/128Gi")
		for _, use := range tt.uses {
			b.Deploy(use.workload, fx.Spec("1/8Gi", "-/-"), "n1").Use(fx.Flat(0.5, use.mib))
		}
		c, u, _ := b.Build(t)
		var doubted []string
		for _, w := range c.Workloads {
			if u.Implausible(u.Profile(w, "app"), cluster.Memory) != "" {
				doubted = append(doubted, w.Name)
			}
		}
		if got := strings.Join(doubted, " "); got != tt.doubted {
			t.Errorf("%s: it doubts %q, want %q", name, got, tt.doubted)
		}
	}
}

func TestAHistoryThatEndedLongAgoIsStale(t *testing.T) {
	for age, stale := range map[time.Duration]bool{-fx.Day: false, 3 * fx.Day: false, 20 * fx.Day: true} {
		b := fx.New()
		b.AddNodes(1, "8/32Gi")
		b.Deploy("web", fx.Spec("1/1Gi", "-/-"), "n1").Use(fx.Flat(0.5, 500))
		b.Pods[0].CreationTimestamp = metav1.NewTime(b.Grid.Time(b.Grid.Steps).Add(age))
		c, u, _ := b.Build(t)
		if why := u.Implausible(u.Profile(c.Workloads[0], "app"), cluster.CPU); (why != "") != stale {
			t.Errorf("with a pod made %s after the history, got %q", age, why)
		}
	}
}

func TestKiBIsNoticedUnderALowRequest(t *testing.T) {
	b := fx.New()
	b.AddNodes(1, "8/128Gi")
	b.Deploy("web", fx.Spec("1/128Mi", "-/16Gi"), "n1").Use(fx.Flat(0.5, 12))
	if c, u, _ := b.Build(t); u.Implausible(u.Profile(c.Workloads[0], "app"), cluster.Memory) == "" {
		t.Error("12Mi under a limit of 16Gi is believed")
	}
}

func TestOneServicesHistoryCanBeStale(t *testing.T) {
	b := fx.New()
	b.Grid.Steps *= 2
	heartbeat := metav1.NewTime(b.Grid.Time(b.Grid.Steps))
	b.AddNodes(1, "8/32Gi")[0].Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: heartbeat},
	}
	b.Deploy("current", fx.Spec("1/1Gi", "-/-"), "n1").Use(fx.Flat(0.5, 500))
	b.Deploy("old", fx.Spec("1/1Gi", "-/-"), "n1").Use(fx.Flat(0.5, 500).Between(7*fx.Day, 30*fx.Day, fx.Sample{}))
	c, u, _ := b.Build(t)
	for _, w := range c.Workloads {
		if why := u.Implausible(u.Profile(w, "app"), cluster.CPU); (why != "") != (w.Name == "old") {
			t.Errorf("%s: got %q", w.Name, why)
		}
	}
}
