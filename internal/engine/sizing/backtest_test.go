package sizing_test

import (
	"fmt"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

// fleet returns 48 services that each peak at one core and 1000Mi.
func fleet(curve func(i int) fx.Curve) *fx.Builder {
	b := fx.New()
	b.Policy.Nodes.Survive = v1alpha1.SurviveNone // A spare node would absorb some of the CPU.
	b.AddNodes(6, "24/64Gi")
	for i := range 48 {
		b.Deploy(fmt.Sprintf("web%02d", i), fx.Spec("3/8Gi", "-/8Gi"), fmt.Sprintf("n%d", i%6+1)).Use(curve(i))
	}
	return b
}

func requested(sizes *sizing.Sizes) (total cluster.Amounts) {
	for _, w := range sizes.Workloads {
		total = total.Plus(w.After.Requests)
	}
	return total
}

func TestBacktestKnowsWhichPeaksCoincide(t *testing.T) {
	together := requested(choose(t, fleet(func(int) fx.Curve { return fx.Daily(14, 1, 1000) })))
	staggered := requested(choose(t, fleet(func(i int) fx.Curve { return fx.Daily(float64(i)/2, 1, 1000) })))
	if together[cluster.CPU] < 47*cluster.Core {
		t.Errorf("peaks that coincide request %dm, and need 48 cores", together[cluster.CPU])
	}
	if staggered[cluster.CPU] > 40*cluster.Core || staggered[cluster.CPU] < 28*cluster.Core {
		t.Errorf("staggered peaks request %dm; want well under their 48 cores, and above their mean of 28.8", staggered[cluster.CPU])
	}
}

func TestBacktestWidensMarginsForGrowth(t *testing.T) {
	margin := func(growth float64) *v1alpha1.Margin {
		return choose(t, fleet(func(int) fx.Curve {
			return func(t time.Duration) fx.Sample { return fx.Sample{Cores: 1 + growth*t.Hours()/336, MiB: 1000} }
		})).Backtest.CPU
	}
	// With 50% growth in all, the last third ends 12.5% above where the first two ended.
	if flat, growing := margin(0), margin(0.5); flat.Factor != 1 || growing.Factor < 1.12 || !growing.Held {
		t.Errorf("margins are %+v when flat and %+v when growing; want factors of 1 and at least 1.12", flat, growing)
	}
}

func TestBacktestSaysWhenNoMarginPassed(t *testing.T) {
	b := fleet(func(int) fx.Curve {
		return fx.Flat(0.01, 4000).Between(13*fx.Day, 13*fx.Day+time.Hour, fx.Sample{Cores: 0.01, MiB: 5000})
	})
	if m := choose(t, b).Backtest.Memory; m.Held || m.Reach != 2 || m.Overloaded == 0 {
		t.Errorf("got %+v, want the widest margin, not held", m)
	}
}

func TestBacktestRemembersAWeeklyPeak(t *testing.T) {
	b := fx.New()
	b.Policy.Nodes.Survive = v1alpha1.SurviveNone // A spare node would absorb some of the CPU.
	b.AddNodes(2, "16/64Gi")
	b.Deploy("web", fx.Spec("8/16Gi", "-/16Gi"), "n1", "n2").Use(func(t time.Duration) fx.Sample {
		if t%(7*fx.Day) >= fx.Day && t%(7*fx.Day) < fx.Day+time.Hour {
			return fx.Sample{Cores: 2, MiB: 4000}
		}
		return fx.Sample{Cores: 0.1, MiB: 500}
	})
	after := choose(t, b).Workloads[0].After
	if after.Requests[cluster.CPU] < 2000 || after.Requests[cluster.CPU] > 3000 || after.Requests[cluster.Memory] < 4000*cluster.MiB {
		t.Errorf("requests are %v; want just enough for the weekly 2 cores and 4000Mi", after.Requests)
	}
}

func TestPresetsRankByDensity(t *testing.T) {
	var previous cluster.Amounts
	for _, preset := range []v1alpha1.Preset{v1alpha1.PresetDense, v1alpha1.PresetBalanced, v1alpha1.PresetSafe} {
		b := fleet(func(i int) fx.Curve { return fx.Daily(float64(i)/2, 1, 1000) })
		b.Policy.Preset = preset
		total := requested(choose(t, b))
		if total == previous || !previous.Within(total) {
			t.Errorf("%s requests %v, and the preset before it %v", preset, total, previous)
		}
		previous = total
	}
}
