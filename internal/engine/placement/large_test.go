package placement_test

import (
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	fx "plimsoll.dev/plimsoll/internal/fixture"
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
			placed, refused, _ := placement.CompareWithNaive(t, cluster.Build(&c.Objects), rand.New(rand.NewPCG(size.Seed, 1)))
			if placed == 0 || refused == 0 {
				t.Errorf("%+v has %d pods placed and %d refused, and should have both", size, placed, refused)
			}
		}
	}
}

func TestSpreadCountersChangeNoPlacement(t *testing.T) {
	for seed := range uint64(6) {
		b := fx.New()
		b.ServerVersion = []string{"v1.33.0", "v1.34.3"}[seed%2]
		b.AddNodes(100, "8/32Gi")
		b.Nodes[3].Spec.Taints = []corev1.Taint{{Key: "hard", Effect: corev1.TaintEffectNoSchedule}}
		b.Nodes[4].Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("1")
		spec := small()
		spec.TopologySpreadConstraints = fx.Spread("web", host)
		if seed >= 2 {
			spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, fx.Spread("web", zone)...)
			spec.TopologySpreadConstraints[0].NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
		}
		if seed >= 4 {
			delete(b.Nodes[1].Labels, zone)
		}
		b.Deploy("web", spec, make([]string, 600)...)
		placed, refused, counters := placement.CompareWithNaive(t, cluster.Build(&b.Objects), rand.New(rand.NewPCG(seed, 1)))
		if placed == 0 || refused == 0 || counters == 0 {
			t.Errorf("seed %d has %d pods placed, %d refused and %d counters, and should have some of each", seed, placed, refused, counters)
		}
	}
}
