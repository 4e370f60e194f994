package autosize

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
)

func TestANewServiceIsLoweredInStagesAndThenLeftInPeace(t *testing.T) {
	s := deployment(t, "4/8Gi", "-/8Gi", 2)
	s.use(23*time.Hour, 0.5, 1000)
	s.requireSize("4/8Gi", "-/8Gi")
	s.use(day, 0.5, 1000)
	s.requireState(v1alpha1.SizingProvisional, "less than 3d")
	s.requireRequests("1/2000Mi", "1100m/2200Mi")
	s.use(2*day, 0.5, 1000)
	s.requireState(v1alpha1.SizingSteady, "")
	s.requireRequests("550m/1150Mi", "650m/1400Mi")
	if limit := s.size().Limits[cluster.Memory]; limit != 8*cluster.GiB {
		t.Errorf("the memory limit has become %d, which frees nothing", limit)
	}

	writes, resizes := s.writes, s.resizes
	for range 12 {
		s.use(time.Hour, 0.53, 1050)
		s.use(time.Hour, 0.46, 950)
	}
	if s.writes != writes || s.resizes != resizes {
		t.Errorf("use within the dead band caused %d writes and %d resizes", s.writes-writes, s.resizes-resizes)
	}
}

func TestObserveRecommendsAndChangesNoPod(t *testing.T) {
	s := deployment(t, "4/8Gi", "-/8Gi", 2)
	s.spec.Mode = v1alpha1.AutosizerObserve
	s.use(4*day, 0.5, 1000)
	s.requireSize("4/8Gi", "-/8Gi")
	if c := s.status.Containers[0]; c.Applied != nil || c.Reason == "" || s.status.MonthlySaving <= 0 {
		t.Errorf("the status is %+v", s.status)
	}
}

func TestARaiseIsFastAndALoweringSlow(t *testing.T) {
	s := deployment(t, "1/2Gi", "-/-", 2)
	s.use(4*day, 0.5, 1000)
	s.use(step, 0.5, 3000)
	s.requireRequests("500m/3450Mi", "650m/4Gi")
	s.use(30*time.Minute, 2, 3000)
	s.requireRequests("1800m/3450Mi", "2500m/4Gi")
	s.use(5*time.Hour, 0.5, 1000)
	s.requireRequests("1800m/3450Mi", "2500m/4Gi")
	s.use(3*time.Hour, 0.5, 1000)
	s.requireRequests("500m/1000Mi", "650m/4Gi")
}

func TestRequestsStayWithinTheBounds(t *testing.T) {
	s := deployment(t, "4/1Gi", "-/-", 2)
	s.spec.MinAllowed = sizeOf("2/-", "-/-").Declared().Requests
	s.spec.MaxAllowed = sizeOf("-/2Gi", "-/-").Declared().Requests
	s.use(4*day, 0.1, 5000)
	s.requireSize("2/2Gi", "-/-")
}

func TestStaleUsageLowersNothing(t *testing.T) {
	s := deployment(t, "4/8Gi", "-/8Gi", 2)
	s.spec.Mode = v1alpha1.AutosizerObserve
	s.use(4*day, 0.5, 1000)
	s.use(time.Hour, 0, 0)
	s.spec.Mode = v1alpha1.AutosizerEnforce
	s.use(day, 0, 0)
	s.requireState(v1alpha1.SizingNoUsage, "nothing is lowered")
	s.requireSize("4/8Gi", "-/8Gi")
}

// lowering returns a Guaranteed workload of 20 pods, at the moment when its canaries get a lower size.
func lowering(t *testing.T) *story {
	s := deployment(t, "4/8Gi", "4/8Gi", 20)
	s.spec.MinHistory.Duration = 12 * time.Hour
	s.useUntil(v1alpha1.SizingLowering, 0.5, 1000)
	return s
}

func (s *story) lowered() (pods int) {
	for _, pod := range s.web.Pods {
		if inForce(pod) != sizeOf("4/8Gi", "4/8Gi") {
			pods++
		}
	}
	return pods
}

func TestALoweringGoesToAFewPodsFirst(t *testing.T) {
	s := lowering(t)
	s.use(10*time.Minute, 0.5, 1000)
	if s.lowered() != 2 || s.admitted() != sizeOf("4/8Gi", "4/8Gi") {
		t.Fatalf("%d pods are lowered, and a new one gets %v", s.lowered(), s.admitted())
	}
	s.checkError = "Prometheus is down"
	s.use(time.Hour, 0.5, 1000)
	s.requireState(v1alpha1.SizingLowering, "The others wait, because the check cannot be run: Prometheus is down")
	s.checkError = ""
	s.use(step, 0.5, 1000)
	if s.lowered() != 20 || s.admitted() != s.size() {
		t.Fatalf("%d pods are lowered, and a new one gets %v", s.lowered(), s.admitted())
	}
	s.use(time.Hour, 0.5, 1000)
	s.requireState(v1alpha1.SizingSteady, "")
}

func TestHarmTakesALoweringBack(t *testing.T) {
	for reason, harm := range map[string]func(*story){
		"OOM-killed": (*story).kill,
		"throttled":  func(s *story) { s.use(step, float64(inForce(s.web.Pods[0]).Limits[cluster.CPU])/cluster.Core, 1000) },
		"crash loop": func(s *story) {
			s.web.Pods[0].Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		},
		"the check found that latency is high": func(s *story) { s.checkResult = "latency is high" },
	} {
		t.Run(reason, func(t *testing.T) {
			s := lowering(t)
			harm(s)
			s.use(time.Hour, 0.5, 1000)
			s.requireState(v1alpha1.SizingTakenBack, reason)
			if s.lowered() > 0 {
				t.Errorf("%d pods do not have their old size: %+v", s.lowered(), s.status)
			}
		})
	}
}

func TestTheWaitAfterATakeBackDoubles(t *testing.T) {
	s := lowering(t)
	s.checkResult = "errors"
	for _, want := range []time.Duration{12 * time.Hour, day, 2 * day} {
		s.useUntil(v1alpha1.SizingTakenBack, 0.5, 1000)
		began := s.now
		s.useUntil(v1alpha1.SizingLowering, 0.5, 1000)
		if waited := s.now.Sub(began); waited != want {
			t.Errorf("the next try came after %s, want %s", waited, want)
		}
	}
}

func TestARelease(t *testing.T) {
	settled := func(t *testing.T) *story {
		s := deployment(t, "4/8Gi", "4/8Gi", 2)
		s.use(4*day, 0.5, 1000)
		s.requireRequests("500m/1000Mi", "2/3Gi")
		return s
	}
	t.Run("with a new image gets its declared memory limit back", func(t *testing.T) {
		s := settled(t)
		s.edit(func(c *corev1.Container) { c.Image = "web:2" })
		s.use(5*time.Hour, 0.5, 1000)
		s.requireRequests("500m/8Gi", "2/8Gi")
	})
	t.Run("with a new declared size starts from that", func(t *testing.T) {
		s := settled(t)
		s.edit(func(c *corev1.Container) { c.Resources = fixture.Container("app", "6/9Gi", "6/9Gi").Resources })
		s.use(5*time.Hour, 0.5, 1000)
		s.requireSize("6/9Gi", "6/9Gi")
		s.use(2*time.Hour, 0.5, 1000)
		s.requireRequests("500m/1000Mi", "2/3Gi")
	})
	t.Run("is not disturbed while it rolls out", func(t *testing.T) {
		s := settled(t)
		before := s.resizes
		s.web.Pods[0].Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "new"
		s.use(time.Hour, 0.5, 1900)
		s.requireState(v1alpha1.SizingRollingOut, "")
		if s.resizes != before {
			t.Error("a pod was resized")
		}
	})
}

func TestAResourceUnderAnHPA(t *testing.T) {
	s := deployment(t, "2/8Gi", "-/-", 2)
	hpa := s.web.Autoscale(corev1.ResourceCPU, 20)
	s.use(4*day, 0.2, 1000)
	s.requireRequests("2/1000Mi", "2/1400Mi")

	s.spec.MoveHPATargets = true
	s.use(day, 0.2, 1000)
	s.requireRequests("200m/1000Mi", "1/1400Mi")
	_, w, pods := s.model()
	moved := WithMovedTargets(hpa, w, pods)
	if load := int64(*utilizationOf(moved, 0)) * s.size().Requests[cluster.CPU] / 100; load < 395 || load > 405 {
		t.Errorf("the HPA scaled at 400m, and now scales at %dm", load)
	}
	if percent := *utilizationOf(WithDeclaredTargets(moved), 0); percent != 20 {
		t.Errorf("the target is restored to %d%%", percent)
	}
	*utilizationOf(moved, 0) = 33
	if percent := *utilizationOf(WithDeclaredTargets(moved), 0); percent != 33 {
		t.Errorf("a target that its owner has set to 33%% is restored to %d%%", percent)
	}
}

func TestWhatIsLeftAlone(t *testing.T) {
	t.Run("a workload under a VPA", func(t *testing.T) {
		s := deployment(t, "4/8Gi", "-/8Gi", 2)
		s.VPAs = append(s.VPAs, &cluster.VPA{Namespace: fixture.Namespace, Name: "web", TargetKind: "Deployment", TargetName: "web"})
		s.use(2*day, 0.5, 1000)
		s.requireState(v1alpha1.SizingLeftAlone, "VerticalPodAutoscaler")
		s.requireSize("4/8Gi", "-/8Gi")
	})
	t.Run("a BestEffort workload", func(t *testing.T) {
		s := deployment(t, "-/-", "-/-", 2)
		s.use(2*day, 0.5, 1000)
		s.requireSize("-/-", "-/-")
	})
	t.Run("a request that is not declared", func(t *testing.T) {
		s := deployment(t, "-/8Gi", "-/-", 2)
		s.use(4*day, 0.5, 1000)
		s.requireRequests("-/1000Mi", "-/1400Mi")
	})
}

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

func TestASlowStarterKeepsItsCPUUntilItIsReady(t *testing.T) {
	spec := fixture.Spec("4/2Gi", "-/-")
	spec.Containers[0].StartupProbe = &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 30}
	s := newStory(t, "Deployment", spec, 1)
	s.use(4*day, 0.2, 1000)
	s.requireRequests("200m/1000Mi", "300m/1400Mi")

	s.edit(func(*corev1.Container) {})
	s.web.Pods[0].CreationTimestamp = metav1.NewTime(s.now)
	setReady(s.web.Pods[0], false)
	s.use(step, 0.2, 1000)
	s.requireRequests("4/1000Mi", "4/1400Mi")
	setReady(s.web.Pods[0], true)
	s.use(step, 0.2, 1000)
	s.requireRequests("200m/1000Mi", "300m/1400Mi")
}
