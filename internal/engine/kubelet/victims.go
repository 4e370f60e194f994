package kubelet

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// criticalPriority is the lowest of Kubernetes' own critical classes.
const criticalPriority = 2_000_000_000

// Evictable is false for static pods and critical ones. A DaemonSet's have no exemption.
func Evictable(pod *cluster.Pod) bool { return !pod.Workload.Static && pod.Priority < criticalPriority }

// Standing is all that the kubelet ranks a pod by. Its QoS class plays no part.
type Standing struct {
	Priority     int32
	Use, Request float64
}

// StandingOf takes a pod's use of the signal's resource.
func StandingOf(pod *cluster.Pod, shape *cluster.Shape, s Signal, use float64) Standing {
	request := shape.Other[corev1.ResourceEphemeralStorage]
	if s == Memory {
		// Overhead is added only to a request that is there.
		if request = shape.Requests[cluster.Memory]; request == shape.Overhead()[cluster.Memory] {
			request = 0
		}
	}
	return Standing{Priority: pod.Priority, Use: use, Request: float64(request)}
}

// Compare puts first the pod that is evicted first: one that is over its
// request, then the lower priority, then the more bytes over.
func (s Standing) Compare(other Standing) int {
	within := func(s Standing) int {
		if s.Use > s.Request {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(within(s), within(other)), cmp.Compare(s.Priority, other.Priority), cmp.Compare(other.Use-other.Request, s.Use-s.Request))
}

// OOMAdjustment returns the oom_score_adj of a container of a pod of that shape,
// on a node with that capacity of memory. Minor is the cluster's version, or 0.
func OOMAdjustment(pod *cluster.Pod, shape *cluster.Shape, c *cluster.Container, capacity int64, minor int) int {
	const guaranteed, bestEffort = -997, 1000
	switch {
	case shape.QoS == corev1.PodQOSGuaranteed || (pod.PriorityClass == "system-node-critical" && pod.Priority >= criticalPriority):
		return guaranteed
	case shape.QoS == corev1.PodQOSBestEffort:
		return bestEffort
	}
	request, smallestApp, assigned := c.Requests[cluster.Memory], int64(-1), int64(0)
	for _, other := range shape.Containers {
		if r := other.Requests[cluster.Memory]; other.Type == v1alpha1.ContainerApp && (smallestApp < 0 || r < smallestApp) {
			smallestApp = r
		}
		if other.Type != v1alpha1.ContainerInit {
			assigned += other.Requests[cluster.Memory]
		}
	}
	// A sidecar must not be killed before the containers that it serves.
	if c.Type == v1alpha1.ContainerSidecar && (minor == 0 || minor >= 32) {
		request = max(request, smallestApp)
	}
	request += max(0, shape.PodLevelSize().Requests[cluster.Memory]-assigned) / int64(len(shape.Containers))
	return int(min(max(bestEffort-1000*request/max(1, capacity), 1000+guaranteed), bestEffort-1))
}

// OOMScore returns the kernel's score of a container, taken as one process, when
// a cgroup or node with that much memory has run out. The highest is killed.
func OOMScore(use float64, adjustment int, total float64) float64 {
	return use + float64(adjustment)*total/1000
}
