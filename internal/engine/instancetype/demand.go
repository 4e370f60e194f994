package instancetype

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// size is an amount of everything that a node has a limited supply of: millicores, bytes, pod slots and GPUs.
type size [4]float64

func sizeOf(amounts cluster.Amounts, pods int, other map[corev1.ResourceName]int64) size {
	s := size{float64(amounts[cluster.CPU]), float64(amounts[cluster.Memory]), float64(pods)}
	for resource, count := range other {
		if cluster.IsGPU(resource) {
			s[3] += float64(count)
		}
	}
	return s
}

// plus returns s + times x other.
func (s size) plus(times float64, other size) size {
	for i := range s {
		s[i] += times * other[i]
	}
	return s
}

func (s size) max(other size) size {
	for i := range s {
		s[i] = max(s[i], other[i])
	}
	return s
}

func (s size) within(room size) bool {
	return s[0] <= room[0] && s[1] <= room[1] && s[2] <= room[2] && s[3] <= room[3]
}

// share returns how many times s holds a room, in the dimension in which that is most. It is infinite if the room lacks one.
func (s size) share(room size) (most float64) {
	for i := range s {
		if s[i] > 0 {
			most = max(most, s[i]/max(0, room[i]))
		}
	}
	return most
}

// Demand is what the pods of one pool need at their busiest. The zero value is no demand.
type Demand struct {
	// Daemons sums the requests of the DaemonSet pods on each node, and DaemonPods counts those.
	Daemons    cluster.Amounts
	DaemonPods int
	// Pinned lists the pool's nodes that stay whatever is bought.
	Pinned []*cluster.Node

	total size
	// squares sums the squares of the pods' requests, from which the size of a typical pod is found.
	squares   size
	workloads map[*cluster.Workload]*workloadDemand
}

// workloadDemand is the pods of one workload in a pool.
type workloadDemand struct {
	example *cluster.Pod
	// request and peak are those of the largest pod.
	request size
	peak    cluster.Amounts
	// ownNodes counts the pods, if no two of them may share a node.
	ownNodes int
}

// Add counts a pod. Peak is the most that it has used.
func (d *Demand) Add(pod placement.Pod, peak cluster.Amounts) {
	request := sizeOf(pod.Shape.Requests.Max(pod.Load), 1, pod.Shape.Other)
	d.total = d.total.plus(1, request)
	for i, amount := range request {
		d.squares[i] += amount * amount
	}
	if d.workloads == nil {
		d.workloads = map[*cluster.Workload]*workloadDemand{}
	}
	w := d.workloads[pod.Workload]
	if w == nil {
		w = &workloadDemand{example: pod.Pod}
		d.workloads[pod.Workload] = w
	}
	w.request = w.request.max(request)
	w.peak = w.peak.Max(peak)
	if avoidsItsReplicas(pod.Pod) {
		w.ownNodes++
	}
}

// avoidsItsReplicas reports whether a pod cannot share a node with another of its kind.
func avoidsItsReplicas(pod *cluster.Pod) bool {
	return len(pod.Constraints.HostPorts) > 0 || slices.ContainsFunc(pod.Constraints.Terms, func(t cluster.Term) bool {
		return t.Anti && t.Weight == 0 && t.TopologyKey == corev1.LabelHostname && t.Labels.Matches(labels.Set(pod.Labels))
	})
}

// Requests returns the sum of the pods' requests.
func (d *Demand) Requests() cluster.Amounts {
	return cluster.Amounts{int64(d.total[cluster.CPU]), int64(d.total[cluster.Memory])}
}

// typicalPod returns the mean of the pods' CPU and memory requests, weighted by those requests.
func (d *Demand) typicalPod() (typical size) {
	for r := range cluster.Resources {
		typical[r] = d.squares[r] / max(1, d.total[r])
	}
	return typical
}

// fewestNodes returns how many nodes the pods need because they may not share one.
func (d *Demand) fewestNodes() (nodes int) {
	for _, w := range d.workloads {
		nodes = max(nodes, w.ownNodes)
	}
	return nodes
}

// fitsEveryPod reports whether each of the pods fits in a room by itself.
func (d *Demand) fitsEveryPod(room size) bool {
	for _, w := range d.workloads {
		if !w.request.within(room) {
			return false
		}
	}
	return true
}

// trapsAPod reports whether the scheduler could put a pod on a node that is too small for the pod's own peak.
// A peak counts only up to largestToday, since today's nodes have no more to give either.
func (d *Demand) trapsAPod(room size, allocatable, largestToday cluster.Amounts) bool {
	for _, w := range d.workloads {
		for r := range cluster.Resources {
			if min(w.peak[r], largestToday[r]) > allocatable[r] && w.request.within(room) {
				return true
			}
		}
	}
	return false
}
