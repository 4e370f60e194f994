package usage_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func TestHistogramAgainstSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var h usage.Histogram
		samples := make([]float64, 1+random.IntN(500))
		spread := 5 * random.Float64()
		for i := range samples {
			if random.IntN(10) > 0 {
				samples[i] = float64(float32(1e6 * math.Exp(spread*random.Float64())))
			}
			h.Add(float32(samples[i]))
		}
		slices.Sort(samples)
		for _, percent := range []int{1, 50, 95, 99, 100} {
			exact := samples[(percent*len(samples)+99)/100-1]
			if got := h.Quantile(float64(percent) / 100); got < exact || got > exact*(1+usage.HistogramError) || got > h.Peak() {
				t.Fatalf("P%d of %d samples is %g, want %g", percent, len(samples), got, exact)
			}
		}
	}
}

func TestSampleNeverRoundsDown(t *testing.T) {
	for _, v := range []float64{0, 1, 1<<30 + 1, 1<<36 + 4095} {
		if got := float64(usage.Sample(v)); got < v || got > v*(1+1e-6) {
			t.Errorf("Sample(%.0f) = %.0f", v, got)
		}
	}
}

func TestLeaks(t *testing.T) {
	memory := func(mib func(hours float64) float64) fx.Curve {
		return func(t time.Duration) fx.Sample { return fx.Sample{Cores: 1, MiB: mib(t.Hours())} }
	}
	cycle := func(h float64) float64 { return 150 * math.Sin(2*math.Pi*h/24) }
	for name, tt := range map[string]struct {
		curve fx.Curve
		leaks bool
	}{
		"a ramp":                     {memory(func(h float64) float64 { return 500 + 3*h }), true},
		"a ramp under a daily cycle": {memory(func(h float64) float64 { return 500 + 2*h + cycle(h) }), true},
		"restarts every two days":    {memory(func(h float64) float64 { return 300 + 15*math.Mod(h, 48) }), true},
		"a ramp since a release":     {memory(func(h float64) float64 { return 500 + 5*max(0, h-200) }), true},
		"kills every three hours": {func(t time.Duration) fx.Sample {
			s := fx.Sample{Cores: 1, MiB: 200 + 250*math.Mod(t.Hours(), 3)}
			if t%(3*time.Hour) == 0 {
				s.Kills = 1
			}
			return s
		}, true},
		"a collector's cycle":  {memory(func(h float64) float64 { return 200 + 250*math.Mod(h, 3) }), false},
		"flat":                 {fx.Flat(1, 500), false},
		"a daily cycle":        {memory(func(h float64) float64 { return 500 + cycle(h) }), false},
		"a cache that filled":  {memory(func(h float64) float64 { return 200 + 4*min(h, 220) }), false},
		"slow, organic growth": {memory(func(h float64) float64 { return 1000 + h/3 }), false},
		"one step up":          {fx.Flat(1, 500).Between(10*fx.Day, 20*fx.Day, fx.Sample{Cores: 1, MiB: 900}), false},
	} {
		b := fx.New()
		b.Deploy("web", fx.Spec("-/-", "-/-"), "n1").Use(tt.curve)
		c, u, _ := b.Build(t)
		if leak := u.Profile(c.Workloads[0], "app").Leak; (leak != nil) != tt.leaks {
			t.Errorf("%s: the leak is %+v", name, leak)
		}
	}
}

// Two pods were replaced on day 10, and a third ran only on the first day.
func TestReplayFillsGapsFromPodsThatAreGone(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "8/32Gi")
	b.Deploy("web", fx.Spec("-/-", "-/-"), "n1", "n2").Use(fx.Flat(1, 100).Between(0, 10*fx.Day, fx.Sample{}))
	for name, end := range map[string]time.Duration{"a": 10 * fx.Day, "b": 10 * fx.Day, "c": fx.Day} {
		b.Record(usage.Series{Namespace: fx.Namespace, Pod: name, Container: "app", OwnerKind: "Deployment", OwnerName: "web"},
			fx.Flat(2, 100).Between(end, 99*fx.Day, fx.Sample{}))
	}
	_, u, _ := b.Build(t)

	// In core-days, each of today's pods stands for 2 x 10 + 1 x 4, and the third pod for 2.
	for fill, want := range map[usage.Fill][3]float64{usage.AsRecorded: {24, 24, 2}, usage.FromSiblings: {24, 24, 0}} {
		var got [3]float64
		err := u.Replay(fill, usage.ReplayVisitor{Add: func(_ int, podSeries []usage.PodSeries) {
			for _, series := range podSeries {
				at := 2
				if series.Pod != nil {
					at = series.Pod.Index
				}
				for _, v := range slices.DeleteFunc(slices.Clone(series.Use[cluster.CPU]), usage.IsGap) {
					got[at] += float64(v)
				}
			}
		}})
		for i := range got {
			got[i] /= cluster.Core * float64(u.Grid.StepsIn(fx.Day))
		}
		if err != nil || got != want {
			t.Errorf("fill %d gives %v core-days, want %v (error: %v)", fill, got, want, err)
		}
	}
}

// More pods share one block than are unpacked at a time. Each runs for two steps, beside a pod that still runs.
func TestManyShortLivedPodsAreEachCountedOnce(t *testing.T) {
	const shortLived, stepsEach = 700, 2
	b := fx.New()
	b.AddNodes(1, "8/32Gi")
	b.Deploy("web", fx.Spec("-/-", "-/-"), "n1").Use(fx.Flat(1, 100))
	for pod := range shortLived {
		start := b.Grid.Span(10 + pod%100)
		end := start + b.Grid.Span(stepsEach)
		series := usage.Series{Namespace: fx.Namespace, Pod: fmt.Sprint("old-", pod), Container: "app", OwnerKind: "Deployment", OwnerName: "web"}
		b.Record(series, func(at time.Duration) fx.Sample {
			if at < start || at >= end {
				return fx.Sample{}
			}
			return fx.Sample{Cores: 1, MiB: 100}
		})
	}
	c, u, _ := b.Build(t)

	want := u.Grid.Steps + shortLived*stepsEach
	if p := u.Profile(c.Workloads[0], "app"); p.Samples != want || p.Pods != 1+shortLived {
		t.Errorf("the profile has %d samples of %d pods, want %d of %d", p.Samples, p.Pods, want, 1+shortLived)
	}
	replayed := 0
	err := u.Replay(usage.AsRecorded, usage.ReplayVisitor{Add: func(_ int, podSeries []usage.PodSeries) {
		for _, series := range podSeries {
			replayed += len(slices.DeleteFunc(slices.Clone(series.Use[cluster.CPU]), usage.IsGap))
		}
	}})
	if err != nil || replayed != want {
		t.Errorf("the replay has %d samples, want %d (error: %v)", replayed, want, err)
	}
}
