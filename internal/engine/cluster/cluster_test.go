package cluster_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func amounts(text string) cluster.Amounts { return cluster.AmountsOf(fx.List(text)) }

func TestRequestsAndQoS(t *testing.T) {
	sidecar := fx.Container("side", "500m/-", "-/-")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	app := func(requests, limits string) []corev1.Container { return fx.Spec(requests, limits).Containers }
	bounded := corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Max: fx.List("2/2Gi"), DefaultRequest: fx.List("100m/-")}
	resizing := corev1.PodStatus{
		Phase:             corev1.PodRunning,
		ContainerStatuses: []corev1.ContainerStatus{{Name: "app", AllocatedResources: fx.List("2/1Gi")}},
	}
	infeasible := *resizing.DeepCopy()
	infeasible.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}

	for name, tt := range map[string]struct {
		spec       corev1.PodSpec
		status     corev1.PodStatus
		limitRange *corev1.LimitRangeItem
		requests   string
		qos        corev1.PodQOSClass
	}{
		"nothing":      {spec: fx.Spec("-/-", "-/-"), requests: "0/0", qos: "BestEffort"},
		"limits alone": {spec: fx.Spec("-/-", "1/1Gi"), requests: "1/1Gi", qos: "Guaranteed"},
		"no CPU limit": {spec: fx.Spec("1/1Gi", "-/1Gi"), requests: "1/1Gi", qos: "Burstable"},
		"an init container after a sidecar": {spec: corev1.PodSpec{
			InitContainers: []corev1.Container{fx.Container("a", "2/-", "-/-"), sidecar, fx.Container("b", "1800m/-", "-/-")},
			Containers:     app("1/-", "-/-"),
		}, requests: "2300m/0", qos: "Burstable"},
		"overhead": {
			spec: corev1.PodSpec{Containers: app("1/1Gi", "1/1Gi"), Overhead: fx.List("250m/1Gi")}, requests: "1250m/2Gi",
			qos: "Guaranteed",
		},
		"pod-level limits": {spec: corev1.PodSpec{Containers: app("1/-", "-/-"), Resources: &corev1.ResourceRequirements{Limits: fx.List("4/4Gi")}},
			requests: "1/4Gi", qos: "Burstable"},
		"a LimitRange fills its own gaps": {spec: fx.Spec("-/-", "-/-"), limitRange: &bounded, requests: "100m/2Gi", qos: "Burstable"},
		"a lone limit beats a LimitRange": {spec: fx.Spec("-/-", "1/1Gi"), limitRange: &bounded, requests: "1/1Gi", qos: "Guaranteed"},
		"a LimitRange spares running pods": {
			spec: fx.Spec("-/-", "-/-"), status: corev1.PodStatus{Phase: corev1.PodRunning}, limitRange: &bounded, requests: "0/0",
			qos: "BestEffort",
		},
		"a resize under way":           {spec: fx.Spec("1/2Gi", "-/-"), status: resizing, requests: "2/2Gi", qos: "Burstable"},
		"a resize that cannot be done": {spec: fx.Spec("1/2Gi", "-/-"), status: infeasible, requests: "2/1Gi", qos: "Burstable"},
	} {
		objects := &cluster.Objects{Pods: []*corev1.Pod{{ObjectMeta: fx.Meta("pod"), Spec: tt.spec, Status: tt.status}}}
		if tt.limitRange != nil {
			spec := corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{*tt.limitRange}}
			objects.LimitRanges = []*corev1.LimitRange{{ObjectMeta: fx.Meta("lr"), Spec: spec}}
		}
		if pod := cluster.Build(objects).Pods[0]; pod.Shape.Requests != amounts(tt.requests) || pod.QoS != tt.qos {
			t.Errorf("%s: got %v and %s, want %s and %s", name, pod.Shape.Requests, pod.QoS, tt.requests, tt.qos)
		}
	}
}

func TestPodsRollUpToTheirTopOwner(t *testing.T) {
	controller := func(kind, name string, owner []metav1.OwnerReference) *cluster.Controller {
		c := &cluster.Controller{TypeMeta: metav1.TypeMeta{Kind: kind}, ObjectMeta: fx.Meta(name)}
		c.OwnerReferences = owner
		return c
	}
	controllers := []*cluster.Controller{
		controller("ReplicaSet", "canary-abc", fx.OwnedBy("Rollout", "canary")),
		controller("StatefulSet", "db", fx.OwnedBy("Postgres", "db")),
		controller("Postgres", "db", fx.OwnedBy("Platform", "main")),
		controller("ReplicaSet", "loop", fx.OwnedBy("ReplicaSet", "loop")),
	}
	for _, tt := range []struct {
		owner    []metav1.OwnerReference
		labels   map[string]string
		want     string
		operated bool
	}{
		{nil, nil, "Pod shop/pod", false},
		{fx.OwnedBy("ReplicaSet", "canary-abc"), nil, "Rollout shop/canary", false},
		{fx.OwnedBy("StatefulSet", "db"), nil, "StatefulSet shop/db", true},
		{fx.OwnedBy("Postgres", "db"), nil, "Platform shop/main", true},
		{fx.OwnedBy("ReplicaSet", "loop"), nil, "ReplicaSet shop/loop", false},
		{fx.OwnedBy("ReplicaSet", "web-7d9f8"), map[string]string{"pod-template-hash": "7d9f8"}, "Deployment shop/web", false},
		{fx.OwnedBy("ReplicaSet", "web-solo"), nil, "ReplicaSet shop/web-solo", false},
		{fx.OwnedBy("Job", "report-29500000"), nil, "CronJob shop/report", false},
		{fx.OwnedBy("Job", "migrate-2"), nil, "Job shop/migrate-2", false},
		{[]metav1.OwnerReference{{Kind: "ConfigMap", Name: "lock"}}, nil, "Pod shop/pod", false},
	} {
		pod := &corev1.Pod{ObjectMeta: fx.Meta("pod"), Spec: fx.Spec("-/-", "-/-")}
		pod.OwnerReferences, pod.Labels = tt.owner, tt.labels
		w := cluster.Build(&cluster.Objects{Pods: []*corev1.Pod{pod}, Controllers: controllers}).Pods[0].Workload
		if w.String() != tt.want || w.Operated() != tt.operated {
			t.Errorf("a pod owned by %v belongs to %s (operated: %v), want %s", tt.owner, w.Ref, w.Operated(), tt.want)
		}
	}
}

func TestLineage(t *testing.T) {
	const long = "a-deployment-with-a-name-so-long-that-pods-are-cut"
	b := fx.New()
	for name, kind := range map[string]string{
		"api": "Deployment", "api-v2": "Deployment", long: "Deployment", "db": "StatefulSet", "agent": "DaemonSet", "report": "CronJob",
	} {
		b.Add(kind, name, fx.Spec("-/-", "-/-"))
	}
	lineage := cluster.NewLineage(cluster.Build(&b.Objects))
	for _, tt := range []struct{ pod, ownerKind, ownerName, want string }{
		{"api-7d9f8b6c5-x2x4p", "", "", "api"},
		{"api-v2-7d9f8b6c5-x2x4p", "", "", "api-v2"},
		{"api-worker-x2x4p", "", "", ""},
		{"api-worker-7d9f8b6c5-x2x4p", "", "", ""},
		{"db-12", "", "", "db"},
		{"agent-x2x4p", "", "", "agent"},
		{"report-29500000-x2x4p", "", "", "report"},
		{long + "-7d9f8b6x2x4p", "", "", long},
		{"anything", "ReplicaSet", "api-7d9f8b6c5", "api"},
		{"anything", "Job", "report-29500000", "report"},
		{"api-7d9f8b6c5-x2x4p", "Deployment", "other", ""},
	} {
		got := ""
		if w, _ := lineage.Find(fx.Namespace, tt.pod, tt.ownerKind, tt.ownerName); w != nil {
			got = w.Name
		}
		if got != tt.want {
			t.Errorf("%+v was matched to %q", tt, got)
		}
	}
}
