package kube

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"plimsoll.dev/plimsoll/internal/fixture"
)

func TestInterningSharesEqualListsAndChangesNoValue(t *testing.T) {
	var lists []uintptr
	for _, requests := range []string{"1/1Gi", "1/1Gi", "1/1G"} {
		pod := &corev1.Pod{Spec: fixture.Spec(requests, "-/2Gi")}
		InternResources(pod)
		if !equality.Semantic.DeepEqual(pod.Spec, fixture.Spec(requests, "-/2Gi")) {
			t.Errorf("a pod that requests %s now has %v", requests, pod.Spec.Containers[0].Resources)
		}
		lists = append(lists, reflect.ValueOf(pod.Spec.Containers[0].Resources.Requests).Pointer())
	}
	if lists[0] != lists[1] {
		t.Error("equal requests are not shared")
	}
}
