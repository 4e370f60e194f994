package cluster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// isReady reads the Ready condition. A pod without that condition, as in a manifest, is ready if it runs on a node.
func isReady(pod *corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue
		}
	}
	return pod.Spec.NodeName != "" && (pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == "")
}

func isCrashLooping(status *corev1.PodStatus) bool {
	backsOff := func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff"
	}
	return slices.ContainsFunc(status.InitContainerStatuses, backsOff) || slices.ContainsFunc(status.ContainerStatuses, backsOff)
}

// oomKills returns the time of each container's last OOM kill that the status shows, or nil if it shows none.
func oomKills(status *corev1.PodStatus) map[string]time.Time {
	var kills map[string]time.Time
	for _, statuses := range [...][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range statuses {
			c := &statuses[i]
			for _, end := range []*corev1.ContainerStateTerminated{c.LastTerminationState.Terminated, c.State.Terminated} {
				if end == nil || end.Reason != "OOMKilled" {
					continue
				}
				if kills == nil {
					kills = map[string]time.Time{}
				}
				kills[c.Name] = end.FinishedAt.Time
			}
		}
	}
	return kills
}

// unexplainedRestarts returns the containers that have restarted for a reason that the status no longer shows.
func unexplainedRestarts(status *corev1.PodStatus) (containers []string) {
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		explained := int32(0)
		if c.LastTerminationState.Terminated != nil {
			explained = 1
		}
		if c.RestartCount > explained {
			containers = append(containers, c.Name)
		}
	}
	return containers
}
