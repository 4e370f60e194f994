// Package kubelet models what a node does by itself when its pods ask for more than it has: when the kubelet evicts
// and in which order, which container the kernel kills, and how CPU is shared. The end-to-end tests compare this
// model with a real kubelet.
package kubelet

import (
	"cmp"
	"errors"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	// Period is the time between two of the kubelet's eviction checks. A check evicts at most one pod, and the next
	// check comes as soon as that pod is gone.
	Period = 10 * time.Second
	// HardGrace is how long a pod has to stop under a hard threshold.
	HardGrace = 2 * time.Second
	// AssumedDisk is the disk size in bytes of a node that reports none.
	AssumedDisk = 100 * cluster.GiB

	// defaultTransitionPeriod is the kubelet's default evictionPressureTransitionPeriod.
	defaultTransitionPeriod = 5 * time.Minute
)

// Signal is an eviction signal: a resource whose shortage makes the kubelet evict pods.
type Signal int

// The signals, in the order in which the kubelet acts on them.
const (
	Memory Signal = iota
	Disk
	// Signals is the number of signals, so that `for s := range Signals` visits each.
	Signals
)

func (s Signal) String() string { return [...]string{"memory", "disk"}[s] }

// keys returns the signal's names in a KubeletConfiguration. Images are assumed to share the node's disk.
func (s Signal) keys() []string {
	return [...][]string{{"memory.available"}, {"nodefs.available", "imagefs.available"}}[s]
}

// Threshold holds one signal's eviction thresholds, expressed as the summed use of the node's pods.
type Threshold struct {
	// Hard and Soft are the bytes of use above which each threshold is met, or +Inf if it is not set. Disk use counts
	// only what the pods write after the start of a simulation.
	Hard, Soft float64
	// Grace is how long the soft threshold must be met before the kubelet evicts.
	Grace time.Duration
	// Reclaim is how many bytes under a threshold the use must fall before evictions stop.
	Reclaim float64
}

// Thresholds says at which use one node evicts pods, and at which its kernel kills them.
type Thresholds struct {
	// Lines holds the eviction thresholds of each signal.
	Lines [Signals]Threshold
	// Ceiling is the pods' summed memory use, in bytes, at which the kernel kills. It is +Inf if the node's size is
	// unknown.
	Ceiling float64
	// System is the bytes of memory that are used outside pods.
	System float64
	// SoftGrace is the most time that a pod has to stop under a soft threshold.
	SoftGrace time.Duration
	// TransitionPeriod is how long a node keeps its pressure taint after the last threshold was met.
	TransitionPeriod time.Duration
}

// HardMemory returns the hard threshold on available memory, in bytes. Settings may be nil. An invalid value counts
// as 0.
func HardMemory(node *cluster.Node, settings *v1alpha1.Kubelet) int64 {
	p := newConfigParser(settings)
	return int64(p.amount("evictionHard", p.EvictionHard, Memory, float64(node.Capacity[cluster.Memory])))
}

// ThresholdsOf returns a node's thresholds under the given settings, or under the defaults if those are nil. The
// error names every setting that is not valid.
func ThresholdsOf(node *cluster.Node, settings *v1alpha1.Kubelet) (Thresholds, error) {
	p := newConfigParser(settings)
	t := Thresholds{
		SoftGrace:        max(HardGrace, time.Duration(p.EvictionMaxPodGracePeriod)*time.Second),
		TransitionPeriod: cmp.Or(time.Duration(p.EvictionPressureTransitionPeriod), defaultTransitionPeriod),
	}

	// The pods' cgroup is limited to allocatable plus the hard threshold, and that threshold applies to it too.
	capacity := float64(node.Capacity[cluster.Memory])
	hard := p.amount("evictionHard", p.EvictionHard, Memory, capacity)
	limit := min(capacity, float64(node.Allocatable[cluster.Memory])+hard)
	t.System = orElse(p.SystemMemory, capacity-limit)
	t.Ceiling = min(limit, capacity-t.System)
	if !node.HasAllocatable() || t.Ceiling <= 0 {
		t.Ceiling = math.Inf(1)
	}
	t.Lines[Memory] = p.line(Memory, capacity, t.Ceiling, max(t.Ceiling, capacity-t.System))

	disk := float64(cmp.Or(node.Disk, AssumedDisk))
	free := disk - orElse(p.DiskUsed, disk/2)
	t.Lines[Disk] = p.line(Disk, disk, free, free)
	return t, errors.Join(p.problems...)
}

func orElse(q *resource.Quantity, otherwise float64) float64 {
	if q == nil {
		return otherwise
	}
	return max(0, q.AsApproximateFloat64())
}
