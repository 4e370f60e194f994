package placement_test

import (
	"math/rand/v2"
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/fixture/large"
)

func BenchmarkSchedule(b *testing.B) {
	const pods = 10_000
	m, _ := model(&large.New(large.Size{Nodes: 1000, Pods: pods}).Builder)
	order, empty := rand.New(rand.NewPCG(1, 0)).Perm(pods), m.Mark()
	for b.Loop() {
		for _, i := range order {
			m.Bind(placement.PodID(i), m.Schedule(placement.PodID(i)))
		}
		m.Undo(empty)
	}
	b.ReportMetric(float64(b.N*pods)/b.Elapsed().Seconds(), "pods/s")
}
