package kubelet

import (
	"math"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

func TestThresholds(t *testing.T) {
	const mib, off = float64(cluster.MiB), -1
	memory := func(amount string) map[string]string { return map[string]string{"memory.available": amount} }
	for _, tc := range []struct {
		name                string
		allocatable         int64
		settings            *v1alpha1.Kubelet
		hard, soft, ceiling float64
	}{
		{"the defaults evict at allocatable", 8000, nil, 8000, off, 8100},
		{"allocatable cannot lift the ceiling past capacity", 10000, nil, 9900, off, 10000},
		{"a percentage is of capacity", 8000, &v1alpha1.Kubelet{EvictionHard: memory("5%")}, 8000, off, 8500},
		{"100% switches it off", 8000, &v1alpha1.Kubelet{EvictionHard: memory("100%")}, off, off, 8000},
		{"a system over its reservation takes from the pods", 8000,
			&v1alpha1.Kubelet{SystemMemory: cluster.Memory.Quantity(3000 * cluster.MiB)}, 6900, off, 7000},
		{"only the soft threshold gains from a small system", 8000, &v1alpha1.Kubelet{
			SystemMemory: cluster.Memory.Quantity(500 * cluster.MiB), EvictionSoft: memory("2000Mi"), EvictionSoftGracePeriod: memory("1m"),
		}, 8000, 7500, 8100},
	} {
		node := &cluster.Node{Capacity: cluster.Amounts{4000, 10000 * cluster.MiB}, Allocatable: cluster.Amounts{4000, tc.allocatable * cluster.MiB}}
		got, err := ThresholdsOf(node, tc.settings)
		is := func(got, want float64) bool { return got == want*mib || (want == off && math.IsInf(got, 1)) }
		if line := got.Lines[Memory]; err != nil || !is(line.Hard, tc.hard) || !is(line.Soft, tc.soft) || !is(got.Ceiling, tc.ceiling) {
			t.Errorf("%s: got %v, %v and %v MiB (%v)", tc.name, line.Hard/mib, line.Soft/mib, got.Ceiling/mib, err)
		}
	}
}

// shareNaively hands out a millicore at a time, as a kernel does, to whoever has had the least for its weight.
func shareNaively(capacity int, claims []CPUDemand) []float64 {
	var burstable int64
	for _, c := range claims {
		if c.QoS == corev1.PodQOSBurstable {
			burstable += c.Request
		}
	}
	got := make([]float64, len(claims))
	byClass := map[corev1.PodQOSClass]float64{}
	// virtualTime returns the CPU that a pod's top-level cgroup has had for its weight, and the same for the pod itself.
	virtualTime := func(i int) (top, within float64) {
		c := claims[i]
		within = got[i] / weight(c.Request)
		switch c.QoS {
		case corev1.PodQOSGuaranteed:
			return within, within
		case corev1.PodQOSBurstable:
			return byClass[c.QoS] / weight(burstable), within
		default:
			return byClass[c.QoS], within
		}
	}
	for range capacity {
		next, top, within := -1, math.Inf(1), math.Inf(1)
		for i, c := range claims {
			if a, b := virtualTime(i); got[i] < c.Want && (a < top || (a == top && b < within)) {
				next, top, within = i, a, b
			}
		}
		if next >= 0 {
			got[next]++
			byClass[claims[next].QoS]++
		}
	}
	return got
}

func TestShareCPUAgainstANaiveScheduler(t *testing.T) {
	const capacity = 8000
	classes := []corev1.PodQOSClass{corev1.PodQOSGuaranteed, corev1.PodQOSBurstable, corev1.PodQOSBestEffort}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		claims := make([]CPUDemand, 1+random.IntN(8))
		for i := range claims {
			claims[i] = CPUDemand{QoS: classes[random.IntN(3)], Want: float64(random.IntN(4000))}
			if claims[i].QoS != corev1.PodQOSBestEffort {
				claims[i].Request = random.Int64N(2000)
			}
		}
		got := shareNaively(capacity, claims)
		ShareCPU(capacity, claims)
		for i, c := range claims {
			if math.Abs(c.Got-got[i]) > float64(len(claims)) {
				t.Errorf("seed %d: %+v, and the naive version gives %v", seed, c, got[i])
			}
		}
	}
}
