package cluster

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// isResizing reports whether an in-place resize is under way, so that the kubelet holds other requests than the spec
// has.
func isResizing(pod *corev1.Pod) bool {
	for _, c := range allContainers(&pod.Spec) {
		status := statusOf(&pod.Status, c.Name)
		if status == nil {
			continue
		}
		want := AmountsOf(c.Resources.Requests)
		if status.AllocatedResources != nil && AmountsOf(status.AllocatedResources) != want {
			return true
		}
		if status.Resources != nil && status.Resources.Requests != nil && AmountsOf(status.Resources.Requests) != want {
			return true
		}
	}
	return false
}

// statusAsCounted returns a status from which resourcehelper.PodRequests computes the requests that the cluster's own
// scheduler counts during a resize. minor is the cluster's Kubernetes minor version.
//
// That helper sums the desired, allocated and actual requests separately, and takes the largest sum. Schedulers
// before 1.37 take the largest of the three for each container first, so for those each container's status is
// replaced by that maximum.
func statusAsCounted(pod *corev1.Pod, minor int) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	const sumsFirstSince = 37
	if minor >= sumsFirstSince {
		return status
	}
	for _, c := range allContainers(&pod.Spec) {
		containerStatus := statusOf(&status, c.Name)
		if containerStatus == nil {
			continue
		}
		sources := []corev1.ResourceList{containerStatus.AllocatedResources}
		if containerStatus.Resources != nil {
			sources = append(sources, containerStatus.Resources.Requests)
		}
		if !resourcehelper.IsPodResizeInfeasible(pod) {
			sources = append(sources, c.Resources.Requests)
		}
		largest := corev1.ResourceList{}
		for _, source := range sources {
			for name, q := range source {
				if q.Cmp(largest[name]) > 0 {
					largest[name] = q
				}
			}
		}
		containerStatus.AllocatedResources = largest
		containerStatus.Resources = nil
	}
	return status
}

func statusOf(pod *corev1.PodStatus, container string) *corev1.ContainerStatus {
	for _, statuses := range [][]corev1.ContainerStatus{pod.ContainerStatuses, pod.InitContainerStatuses} {
		for i := range statuses {
			if statuses[i].Name == container {
				return &statuses[i]
			}
		}
	}
	return nil
}
