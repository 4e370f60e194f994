package autosize

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
)

func TestAKillRaisesTheLimitAtOnceWithNoUsage(t *testing.T) {
	s := deployment(t, "1/1Gi", "-/2Gi", 2)
	s.use(step, 0, 0)
	s.kill()
	s.use(step, 0, 0)
	raised := s.size().Limits[cluster.Memory]
	if raised < 3*cluster.GiB || !strings.Contains(s.status.Containers[0].Reason, "OOM-killed at 2Gi") {
		t.Fatalf("the pod has %v, and its workload %+v", s.size(), s.status)
	}
	s.use(day, 0, 0)
	if limit := s.size().Limits[cluster.Memory]; limit != raised {
		t.Errorf("one kill has raised the limit to %d and then to %d", raised, limit)
	}
}

func TestALeakGetsABoundedNumberOfRaises(t *testing.T) {
	s := deployment(t, "1/1Gi", "-/1Gi", 2)
	for range 10 {
		limit := s.size().Limits[cluster.Memory]
		s.growing = map[types.UID][]v1alpha1.GrowingContainer{"web-0": {{Container: "app", MemoryLimit: limit}}}
		s.use(step, 0.5, 0.8*float64(limit)/cluster.MiB)
	}
	if limit := float64(s.size().Limits[cluster.Memory]) / cluster.GiB; limit < 3.375 || limit > 3.6 || !s.status.Containers[0].Leaking {
		t.Errorf("the limit is %.2fGi after three raises by half, and the status is %+v", limit, s.status)
	}
	s.use(time.Hour, 0.5, 2700)
	writes := s.writes
	s.use(time.Hour, 0.5, 2700)
	if s.writes > writes+1 {
		t.Errorf("reports of a known leak caused %d writes", s.writes-writes)
	}
}

func TestOneKillDoesNotRaiseRequestsFarAboveUse(t *testing.T) {
	s := deployment(t, "1/512Mi", "-/8Gi", 3)
	s.use(step, 0.5, 300)
	s.kill()
	s.use(2*time.Hour, 0.5, 300)
	s.requireSize("1/512Mi", "-/12Gi")
}

func TestALeakEndsAtTheMaximumOfALimitRange(t *testing.T) {
	s := deployment(t, "1/1Gi", "-/1Gi", 2)
	s.LimitRanges = append(s.LimitRanges, &corev1.LimitRange{ObjectMeta: fixture.Meta("most"), Spec: corev1.LimitRangeSpec{
		Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Max: fixture.List("-/2Gi")}},
	}})
	for range 4 {
		s.kill()
		s.use(time.Hour, 0.5, 0.99*float64(s.size().Limits[cluster.Memory])/cluster.MiB)
	}
	if s.size().Limits[cluster.Memory] != 2*cluster.GiB || !s.status.Containers[0].Leaking {
		t.Errorf("the pod has %v, and its workload %+v", s.size(), s.status)
	}
}

func TestAnInjectedSidecarHasItsLimitRaisedAndIsRestored(t *testing.T) {
	s := deployment(t, "1/1Gi", "-/2Gi", 1)
	s.use(step, 0.5, 300)
	pod := s.web.Pods[0]
	pod.Spec.Containers = append(pod.Spec.Containers, fixture.Container("proxy", "100m/64Mi", "-/128Mi"))
	s.growing = map[types.UID][]v1alpha1.GrowingContainer{"web-0": {{Container: "proxy", MemoryLimit: 128 * cluster.MiB}}}
	s.use(time.Hour, 0.5, 300)
	if size := cluster.SizeOf(&pod.Spec.Containers[1].Resources); size != sizeOf("100m/64Mi", "-/192Mi") {
		t.Errorf("the sidecar has %v", size)
	}
	s.spec.Mode = v1alpha1.AutosizerRestore
	s.use(step, 0.5, 300)
	if size := cluster.SizeOf(&pod.Spec.Containers[1].Resources); size != sizeOf("100m/64Mi", "-/128Mi") || len(pod.Annotations) > 0 {
		t.Errorf("the sidecar has %v, and its pod %v", size, pod.Annotations)
	}
}
