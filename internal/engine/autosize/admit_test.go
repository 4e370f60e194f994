package autosize

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
)

func TestObjectNameOf(t *testing.T) {
	for _, test := range []struct{ apiVersion, kind, owner, want string }{
		{"apps/v1", "ReplicaSet", "web-api-5d4f8", "deployment-web-api"},
		{"apps/v1", "ReplicaSet", "bare", ""},
		{"apps/v1", "StatefulSet", "db", "statefulset-db"},
		{"apps.kruise.io/v1beta1", "StatefulSet", "db", ""},
		{"batch/v1", "Job", "report-29541600", "cronjob-report"},
		{"batch/v1", "Job", "migrate-2", ""},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "5d4f8"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: test.apiVersion, Kind: test.kind, Name: test.owner, Controller: new(true)}},
		}}
		if got := ObjectNameOf(pod); got != test.want {
			t.Errorf("a pod of %s %s belongs to %q, want %q", test.kind, test.owner, got, test.want)
		}
	}
}

func TestAdmission(t *testing.T) {
	s := deployment(t, "4/1Gi", "-/-", 2)
	s.use(4*day, 0.5, 3000)
	if s.admitted() != s.size() {
		t.Fatalf("a new pod gets %v, and the others have %v", s.admitted(), s.size())
	}

	t.Run("can be repeated and undone", func(t *testing.T) {
		pod := s.newPod()
		Admit(pod, &s.status, nil, nil)
		Admit(pod, &s.status, nil, nil)
		if declared := AsDeclared(pod); !equality.Semantic.DeepEqual(declared, s.newPod()) {
			t.Errorf("the pod is undone to %+v", declared)
		}
	})

	t.Run("yields to a LimitRange", func(t *testing.T) {
		limitRange := &corev1.LimitRange{ObjectMeta: fixture.Meta("floor"), Spec: corev1.LimitRangeSpec{
			Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Min: fixture.List("1/-")}},
		}}
		pod := s.newPod()
		why := Admit(pod, &s.status, []*corev1.LimitRange{limitRange}, nil)
		if !strings.Contains(why, `LimitRange "floor"`) || !equality.Semantic.DeepEqual(pod, s.newPod()) {
			t.Errorf("the pod has %v, because %q", pod.Spec.Containers[0].Resources, why)
		}
	})

	t.Run("leaves out only the raise that a quota has no room for", func(t *testing.T) {
		quota := &corev1.ResourceQuota{ObjectMeta: fixture.Meta("team")}
		quota.Spec.Hard = corev1.ResourceList{corev1.ResourceRequestsMemory: resource.MustParse("10Gi")}
		quota.Status.Used = corev1.ResourceList{corev1.ResourceRequestsMemory: resource.MustParse("8Gi")}
		s.Quotas = append(s.Quotas, quota)
		if got := s.admitted().Requests; got != (cluster.Amounts{s.size().Requests[cluster.CPU], cluster.GiB}) {
			t.Errorf("the pod requests %v", got)
		}
	})
}

func TestADaemonSetsPodIsRaisedOnlyOnceItRuns(t *testing.T) {
	s := newStory(t, "DaemonSet", fixture.Spec("1/1Gi", "-/-"), 1)
	s.use(2*time.Hour, 0.5, 3000)
	s.replace(s.web.Pods[0])
	s.requireSize("1/1Gi", "-/-")
	s.use(step, 0.5, 3000)
	s.requireRequests("1/3000Mi", "1/4Gi")
}

func TestARaisedPodThatGetsNoNodeIsStuck(t *testing.T) {
	s := deployment(t, "1/1Gi", "-/-", 2)
	s.use(2*time.Hour, 0.5, 3000)
	pod := s.web.Pods[0]
	s.replace(pod)
	pod.Spec.NodeName = ""
	pod.Status.Phase = corev1.PodPending
	s.use(step, 0.5, 3000)
	s.requireStuck("Pod web-0 has no node")
}
