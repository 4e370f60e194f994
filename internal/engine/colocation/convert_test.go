package colocation

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// converted also requires that converting again, and trimming, change nothing.
func converted(t *testing.T, pod *corev1.Pod) *Pod {
	t.Helper()
	if err := Convert(pod, nil); err != nil {
		t.Fatal(err)
	}
	again := pod.DeepCopy()
	if err := Convert(again, nil); err != nil || !cmp.Equal(pod, again) {
		t.Errorf("a second conversion gives %v and\n%s", err, cmp.Diff(pod, again))
	}
	if diff := cmp.Diff(ReadPod(pod), ReadPod(TrimPod(pod))); diff != "" {
		t.Errorf("trimming loses\n%s", diff)
	}
	return ReadPod(pod)
}

func TestARuntimeCanLearnItsLimits(t *testing.T) {
	pod := &corev1.Pod{Spec: fixture.Spec("250m/1Gi", "1500m/2Gi")}
	ref := func(field, divisor string) *corev1.ResourceFieldSelector {
		return &corev1.ResourceFieldSelector{ContainerName: "app", Resource: field, Divisor: resource.MustParse(divisor)}
	}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{
		{Name: "JAVA_TOOL_OPTIONS", Value: "-XX:MaxRAM=$(PLIMSOLL_MEMORY_LIMIT)"},
		{Name: "MILLIS", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: ref("requests.cpu", "1m")}},
		{Name: "DISK", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: ref("limits.ephemeral-storage", "0")}},
	}
	files := []corev1.DownwardAPIVolumeFile{{Path: "mib", ResourceFieldRef: ref("limits.memory", "1Mi")}}
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: files}}}}
	converted(t, pod)

	var env []string
	for _, e := range pod.Spec.Containers[0].Env {
		env = append(env, e.Name+"="+e.Value)
	}
	const want = "[PLIMSOLL_CPU_LIMIT=2 PLIMSOLL_MEMORY_LIMIT=2147483648 JAVA_TOOL_OPTIONS=-XX:MaxRAM=$(PLIMSOLL_MEMORY_LIMIT) MILLIS=250 DISK=]"
	if got := fmt.Sprint(env); got != want {
		t.Errorf("the environment is %s, want %s", got, want)
	}
	const key = "plimsoll.dev/declared-0"
	if files[0].ResourceFieldRef != nil || files[0].FieldRef.FieldPath != "metadata.annotations['"+key+"']" ||
		pod.Annotations[key] != "2048" {
		t.Errorf("the file is %v, with annotations %v", files[0], pod.Annotations)
	}
}

func TestTheDeclaredPriorityOrdersVictims(t *testing.T) {
	for _, test := range []struct {
		priority int32
		policy   corev1.PreemptionPolicy
		class    string
	}{
		{500, corev1.PreemptNever, v1alpha1.BatchPriorityClass},
		{-50, corev1.PreemptLowerPriority, v1alpha1.BatchPriorityClass},
		{-50, corev1.PreemptNever, "own"},
	} {
		pod := &corev1.Pod{Spec: fixture.Spec("1/1Gi", "-/-")}
		pod.Spec.PriorityClassName = "own"
		pod.Spec.Priority = &test.priority
		pod.Spec.PreemptionPolicy = &test.policy
		if got := converted(t, pod).Priority; got != test.priority || pod.Spec.PriorityClassName != test.class {
			t.Errorf("%+v ranks as %d in class %s", test, got, pod.Spec.PriorityClassName)
		}
	}
}

func TestAPodsOwnResourcesMoveToItsFirstContainer(t *testing.T) {
	pod := &corev1.Pod{Spec: fixture.Spec("1/-", "-/-")}
	pod.Spec.Resources = &corev1.ResourceRequirements{Requests: fixture.List("2/1Gi"), Limits: fixture.List("-/2Gi")}
	pod.Spec.Overhead = fixture.List("100m/128Mi")
	if got := converted(t, pod); got.Allocated != (cluster.Amounts{2000, gib}) ||
		got.Limits != (cluster.Amounts{0, 2*gib + 128*cluster.MiB}) || pod.Spec.Resources != nil {
		t.Errorf("the pod is %+v", got)
	}
}

func TestOnlyAConvertedPodIsBatch(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"a label alone": func(p *corev1.Pod) {
			p.Labels = map[string]string{v1alpha1.ClassKey: "batch"}
			p.Spec = fixture.Spec("-/-", "-/-")
		},
		"not BestEffort": func(p *corev1.Pod) { p.Status.QOSClass = corev1.PodQOSBurstable },
		"a mirror pod":   func(p *corev1.Pod) { p.Annotations[corev1.MirrorPodAnnotationKey] = "another" },
	} {
		pod := &corev1.Pod{Spec: fixture.Spec("1/1Gi", "-/-")}
		before := converted(t, pod).Batch
		change(pod)
		if !before || ReadPod(pod).Batch {
			t.Errorf("%s: batch before: %t, after: %t", name, before, ReadPod(pod).Batch)
		}
	}
}
