package autosize

import (
	"testing"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

func TestGrowthUnderALimitOf1000MiB(t *testing.T) {
	const never = -1
	for name, test := range map[string]struct {
		mibAt       func(second int64) int64
		nodeFreeMiB int64
		// reportedAt is the MiB in use at the first report.
		reportedAt int64
	}{
		"fast growth is reported from 70% on":       {func(s int64) int64 { return 100 + 20*s }, 9000, 700},
		"slower growth is reported a minute before": {func(s int64) int64 { return 100 + 2*s }, 9000, 880},
		"slow growth is reported from 90% on":       {func(s int64) int64 { return 800 + s/2 }, 9000, 900},
		"a container that is full and steady":       {func(s int64) int64 { return 960 + s%2 }, 9000, never},
		"a jump to a new level":                     {func(s int64) int64 { return 500 + 450*min(1, s/30) }, 9000, never},
		"a node with no room for the raise":         {func(s int64) int64 { return 100 + 20*s }, 400, never},
	} {
		var growth Growth
		got := int64(never)
		for second := int64(0); second < 600 && got == never && test.mibAt(second) < 1000; second++ {
			if growth.Observe(time.Unix(second, 0), test.mibAt(second)*cluster.MiB, 1000*cluster.MiB, test.nodeFreeMiB*cluster.MiB) {
				got = test.mibAt(second)
			}
		}
		if got != test.reportedAt {
			t.Errorf("%s: it is reported at %d MiB, want %d", name, got, test.reportedAt)
		}
	}
}
