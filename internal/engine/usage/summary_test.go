package usage_test

import (
	"math"
	"reflect"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/fixture"
)

func TestASummaryCoversTheLastWeek(t *testing.T) {
	b := fixture.New()
	b.AddNodes(1, "8/32Gi")
	oldSpike := fixture.Sample{Cores: 4, MiB: 9000}
	b.Deploy("web", fixture.Spec("1/1Gi", "-/-"), "n1").Use(fixture.Daily(14, 1, 1234).Between(fixture.Day, fixture.Day+time.Hour, oldSpike))
	c, u, _ := b.Build(t)
	summaries := usage.NewSummaries(b.Grid.Step, time.Hour)
	peakMiB := map[time.Duration]float64{}
	err := u.Summarise(summaries, func(now time.Time) {
		peakMiB[now.Sub(b.Grid.Start)] = math.Round(summaries.Of(c.Workloads[0], "app").PeakMemory() / cluster.MiB)
	})
	if err != nil {
		t.Fatal(err)
	}
	for after, want := range map[time.Duration]float64{23 * time.Hour: 1234, fixture.Day: 9000, 7 * fixture.Day: 9000, 9 * fixture.Day: 1234} {
		if peakMiB[after] != want {
			t.Errorf("after %s the peak is %g MiB, want %g", after, peakMiB[after], want)
		}
	}
	summary := summaries.Of(c.Workloads[0], "app")
	if len(summary.Periods) > usage.SummaryPeriods+1 {
		t.Errorf("the summary has %d periods", len(summary.Periods))
	}

	stored := summary.Shortened(24)
	if growth := stored.PeakMemory() / summary.PeakMemory(); len(stored.Periods) != 24 || growth < 1 || growth > 1.01 {
		t.Errorf("storing a day keeps %d periods, and multiplies the peak by %g", len(stored.Periods), growth)
	}
	if again := stored.Shortened(24); !reflect.DeepEqual(again.Periods, stored.Periods) {
		t.Error("a summary changes each time that it is stored")
	}
}
