package usage

import (
	"math/rand/v2"
	"slices"
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

func TestTotalsAgainstOneSampleAtATime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var got stepTotals
	for range 500 {
		steps, gapsEvery := 1+random.IntN(20), 1+random.IntN(100)
		want := stepTotals{pods: make([]int32, steps), sum: make([]float64, steps), peak: make([]float32, steps)}
		var rows []Row
		for range random.IntN(12) {
			samples := Gaps(steps)
			for i := range samples {
				if random.IntN(gapsEvery) > 0 {
					samples[i] = 1000 * random.Float32()
					want.pods[i]++
					want.sum[i] += float64(samples[i])
					want.peak[i] = max(want.peak[i], samples[i])
				}
			}
			rows = append(rows, Row{Use: [cluster.Resources][]float32{samples}})
			if hasGap(samples) != slices.ContainsFunc(samples, IsGap) {
				t.Fatalf("hasGap is wrong about %v", samples)
			}
		}
		got.reset(steps)
		half := len(rows) / 2
		got.addRows(rows[:half], cluster.CPU)
		got.addRows(rows[half:], cluster.CPU)
		if !slices.Equal(got.pods, want.pods) || !slices.Equal(got.sum, want.sum) || !slices.Equal(got.peak, want.peak) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
