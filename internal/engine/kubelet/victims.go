package kubelet

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// criticalPriority is the priority of system-cluster-critical, from which the kubelet treats a pod as critical.
const criticalPriority = 2_000_000_000

// sidecarAdjustmentMinor is the first Kubernetes minor version that protects sidecars from the OOM killer.
const sidecarAdjustmentMinor = 32

// Evictable reports whether the kubelet may evict a pod under pressure. It never evicts static or critical pods, but
// it does evict DaemonSet pods.
func Evictable(pod *cluster.Pod) bool { return !pod.Workload.Static && pod.Priority < criticalPriority }

// EvictionRank holds what the kubelet ranks a pod by when it chooses one to evict. The QoS class plays no part.
type EvictionRank struct {
	Priority int32
	// Use and Request are in bytes of the resource that is short.
	Use, Request float64
}

// EvictionRankOf returns what the kubelet ranks a pod by under memory or disk pressure. shape gives the pod's requests, and
// use is the bytes of that resource which the pod uses.
func EvictionRankOf(pod *cluster.Pod, shape *cluster.Shape, s Signal, use float64) EvictionRank {
	request := shape.Other[corev1.ResourceEphemeralStorage]
	if s == Memory {
		request = shape.Requests[cluster.Memory]
		// The kubelet adds the pod's overhead only if the containers request some memory.
		if request == shape.Overhead()[cluster.Memory] {
			request = 0
		}
	}
	return EvictionRank{Priority: pod.Priority, Use: use, Request: float64(request)}
}

// Compare orders pods as the kubelet evicts them. Pods that use more than they request come first, then pods of lower
// priority, then pods with more bytes above their request.
func (s EvictionRank) Compare(other EvictionRank) int {
	within := func(s EvictionRank) int {
		if s.Use > s.Request {
			return 0
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(within(s), within(other)),
		cmp.Compare(s.Priority, other.Priority),
		cmp.Compare(other.Use-other.Request, s.Use-s.Request),
	)
}

// OOMAdjustment returns the oom_score_adj that the kubelet gives a container. capacity is the node's memory in bytes.
// minor is the cluster's minor version, or 0 if that is unknown.
func OOMAdjustment(pod *cluster.Pod, shape *cluster.Shape, c *cluster.Container, capacity int64, minor int) int {
	const guaranteed, bestEffort = -997, 1000
	switch {
	case shape.QoS == corev1.PodQOSGuaranteed || (pod.PriorityClass == "system-node-critical" && pod.Priority >= criticalPriority):
		return guaranteed
	case shape.QoS == corev1.PodQOSBestEffort:
		return bestEffort
	}
	request := c.Requests[cluster.Memory]
	smallestApp := int64(-1)
	var assigned int64
	for _, other := range shape.Containers {
		if r := other.Requests[cluster.Memory]; other.Type == v1alpha1.ContainerApp && (smallestApp < 0 || r < smallestApp) {
			smallestApp = r
		}
		if other.Type != v1alpha1.ContainerInit {
			assigned += other.Requests[cluster.Memory]
		}
	}
	// A sidecar must not be killed before the containers that it serves.
	if c.Type == v1alpha1.ContainerSidecar && (minor == 0 || minor >= sidecarAdjustmentMinor) {
		request = max(request, smallestApp)
	}
	// A pod-level request that no container claims is shared equally among the containers.
	request += max(0, shape.PodLevelSize().Requests[cluster.Memory]-assigned) / int64(len(shape.Containers))
	return int(min(max(bestEffort-1000*request/max(1, capacity), 1000+guaranteed), bestEffort-1))
}

// OOMScore returns the kernel's OOM score of a container, which is treated as one process. total is the bytes of the
// cgroup or node that has run out of memory. The kernel kills the container with the highest score.
func OOMScore(use float64, adjustment int, total float64) float64 {
	return use + float64(adjustment)*total/1000
}
