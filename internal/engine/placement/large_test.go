package placement_test

import (
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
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

func TestShortCutsChangeNoPlacement(t *testing.T) {
	for seed, version := range []string{"v1.32.0", "v1.34.3", "v1.36.0"} {
		for _, size := range []large.Size{{Nodes: 12, Pods: 400}, {Nodes: 130, Pods: 4000}} {
			size.Seed = uint64(seed)
			c := large.New(size)
			c.ServerVersion = version
			delete(c.Nodes[1].Labels, corev1.LabelTopologyZone)
			c.Nodes[2].Spec.Taints = []corev1.Taint{{Key: "soft", Effect: corev1.TaintEffectPreferNoSchedule}}
			c.Nodes[3].Spec.Taints = []corev1.Taint{{Key: "hard", Effect: corev1.TaintEffectNoSchedule}}
			c.Pods[0].Spec.Containers[0].Resources = corev1.ResourceRequirements{}
			if placed, refused := placement.CompareWithNaive(t, cluster.Build(&c.Objects), rand.New(rand.NewPCG(size.Seed, 1))); placed == 0 || refused == 0 {
				t.Errorf("%+v has %d pods placed and %d refused, and should have both", size, placed, refused)
			}
		}
	}
}
