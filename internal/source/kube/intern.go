package kube

import (
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// mostInterned bounds the table of interned lists. A full table is emptied, which only costs some sharing.
const mostInterned = 10_000

// interned has one ResourceList for each content that has been seen lately.
var interned = struct {
	sync.Mutex
	lists map[string]corev1.ResourceList
}{lists: map[string]corev1.ResourceList{}}

// InternResources makes a pod share its containers' ResourceLists with other pods that have equal ones. Those lists are
// otherwise most of a cached pod's memory. They must not be changed afterwards.
func InternResources(pod *corev1.Pod) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i].Resources = internRequirements(c.Resources)
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i, status := range statuses {
			statuses[i].AllocatedResources = intern(status.AllocatedResources)
			if status.Resources != nil {
				statuses[i].Resources = new(internRequirements(*status.Resources))
			}
		}
	}
}

func internRequirements(r corev1.ResourceRequirements) corev1.ResourceRequirements {
	r.Requests = intern(r.Requests)
	r.Limits = intern(r.Limits)
	return r
}

func intern(list corev1.ResourceList) corev1.ResourceList {
	if len(list) == 0 {
		return list
	}
	var key strings.Builder
	for _, name := range slices.Sorted(maps.Keys(list)) {
		quantity := list[name]
		key.WriteString(string(name) + "=" + quantity.String() + ",")
	}
	interned.Lock()
	defer interned.Unlock()
	if shared, seen := interned.lists[key.String()]; seen {
		return shared
	}
	if len(interned.lists) >= mostInterned {
		clear(interned.lists)
	}
	interned.lists[key.String()] = list
	return list
}
