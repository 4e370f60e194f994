// Package kubelet models what a node does by itself when its pods ask for more
// than it has: when the kubelet evicts and in which order, whom the kernel kills,
// and how CPU is shared. The lab's real node is its oracle.
package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	// Period is the time between two of the kubelet's checks. It evicts one pod
	// in each, and checks again as soon as that one is gone.
	Period = 10 * time.Second
	// HardGrace is how long a pod has to stop under a hard threshold.
	HardGrace = 2 * time.Second
	// AssumedDisk is the size of a disk that its node does not report.
	AssumedDisk = 100 * cluster.GiB
)

// Signal is something that the kubelet watches.
type Signal int

// The signals, in the order in which the kubelet answers them.
const (
	Memory Signal = iota
	Disk
	// Signals is their number.
	Signals
)

func (s Signal) String() string { return [...]string{"memory", "disk"}[s] }

// keys returns the signal's names in a configuration. Images are taken to share the node's disk.
func (s Signal) keys() []string {
	return [...][]string{{"memory.available"}, {"nodefs.available", "imagefs.available"}}[s]
}

// Line turns one signal's thresholds into the pods' summed use above which they
// are met. Disk use is what is added to the start's. A threshold that is not set is infinite.
type Line struct {
	Hard, Soft float64
	// Grace is how long the soft threshold must be met.
	Grace time.Duration
	// Reclaim is how far under a threshold use must fall once it has cost a pod.
	Reclaim float64
}

// Thresholds are one node's.
type Thresholds struct {
	Lines [Signals]Line
	// Ceiling is the pods' summed memory at which the kernel kills.
	Ceiling float64
	// System is the memory that is used outside pods.
	System float64
	// SoftGrace is the most time that a pod has to stop under a soft threshold.
	SoftGrace time.Duration
	// Linger is how long a node keeps its taint once no threshold is met.
	Linger time.Duration
}

func defaultHard() map[string]string {
	return map[string]string{"memory.available": "100Mi", "nodefs.available": "10%", "imagefs.available": "15%"}
}

func newReader(settings *v1alpha1.Kubelet) *reader {
	r := &reader{Kubelet: *cmp.Or(settings, &v1alpha1.Kubelet{})}
	if given := r.EvictionHard; given == nil || r.MergeDefaultEvictionSettings {
		r.EvictionHard = defaultHard()
		maps.Copy(r.EvictionHard, given)
	}
	return r
}

// HardMemory returns the bytes of the hard threshold on memory. Settings may be nil, and one that is not valid is none.
func HardMemory(node *cluster.Node, settings *v1alpha1.Kubelet) int64 {
	r := newReader(settings)
	return int64(r.amount("evictionHard", r.EvictionHard, Memory, float64(node.Capacity[cluster.Memory])))
}

// ThresholdsOf applies settings, which may be nil, to a node. The error names every one that is not valid.
func ThresholdsOf(node *cluster.Node, settings *v1alpha1.Kubelet) (Thresholds, error) {
	r := newReader(settings)
	t := Thresholds{
		SoftGrace: max(HardGrace, time.Duration(r.EvictionMaxPodGracePeriod)*time.Second),
		Linger:    cmp.Or(time.Duration(r.EvictionPressureTransitionPeriod), 5*time.Minute),
	}

	// The pods' cgroup is limited to allocatable plus the hard threshold, and that threshold applies to it too.
	capacity := float64(node.Capacity[cluster.Memory])
	hard := r.amount("evictionHard", r.EvictionHard, Memory, capacity)
	limit := min(capacity, float64(node.Allocatable[cluster.Memory])+hard)
	t.System = orElse(r.SystemMemory, capacity-limit)
	if t.Ceiling = min(limit, capacity-t.System); !node.Sized() || t.Ceiling <= 0 {
		t.Ceiling = math.Inf(1)
	}
	t.Lines[Memory] = r.line(Memory, capacity, t.Ceiling, max(t.Ceiling, capacity-t.System))

	disk := float64(cmp.Or(node.Disk, AssumedDisk))
	free := disk - orElse(r.DiskUsed, disk/2)
	t.Lines[Disk] = r.line(Disk, disk, free, free)
	return t, errors.Join(r.problems...)
}

func orElse(q *resource.Quantity, otherwise float64) float64 {
	if q == nil {
		return otherwise
	}
	return max(0, q.AsApproximateFloat64())
}

// reader parses settings, and remembers what it cannot.
type reader struct {
	v1alpha1.Kubelet
	problems []error
}

// line takes the room that the hard and the soft threshold are counted back from.
func (r *reader) line(s Signal, capacity, hardRoom, softRoom float64) Line {
	under := func(room, threshold float64) float64 {
		if threshold == 0 {
			return math.Inf(1)
		}
		return max(0, room-threshold)
	}
	line := Line{
		Hard:    under(hardRoom, r.amount("evictionHard", r.EvictionHard, s, capacity)),
		Soft:    under(softRoom, r.amount("evictionSoft", r.EvictionSoft, s, capacity)),
		Reclaim: r.amount("evictionMinimumReclaim", r.EvictionMinimumReclaim, s, capacity),
	}
	for _, key := range s.keys() {
		if r.EvictionSoft[key] == "" {
			continue
		}
		grace, err := time.ParseDuration(r.EvictionSoftGracePeriod[key])
		if line.Grace = max(line.Grace, grace); err != nil || grace < 0 {
			r.fail("evictionSoftGracePeriod: %s has a soft threshold, so it needs a duration such as 90s", key)
		}
	}
	return line
}

// amount returns the largest of a signal's values, in bytes. It is 0 if none is set.
func (r *reader) amount(field string, values map[string]string, s Signal, capacity float64) (most float64) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		text := values[key]
		number, isShare := strings.CutSuffix(text, "%")
		percent, shareErr := strconv.ParseFloat(number, 64)
		q, quantityErr := cluster.ParseQuantity(text)
		switch {
		case !knownSignal(key):
			r.fail("%s: %q is no signal, such as memory.available or nodefs.available", field, key)
		case !slices.Contains(s.keys(), key) || text == "100%": // like 0%, it switches the threshold off
		case isShare && shareErr == nil && percent >= 0 && percent <= 100:
			most = max(most, capacity*percent/100)
		case quantityErr == nil && q.Sign() >= 0:
			most = max(most, q.AsApproximateFloat64())
		default:
			r.fail("%s: %s: %q is neither an amount such as 500Mi nor a percentage", field, key, text)
		}
	}
	return most
}

func knownSignal(key string) bool {
	thing, measure, _ := strings.Cut(key, ".")
	return slices.Contains([]string{"memory", "allocatableMemory", "nodefs", "imagefs", "containerfs", "pid"}, thing) &&
		(measure == "available" || measure == "inodesFree")
}

func (r *reader) fail(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if !slices.ContainsFunc(r.problems, func(known error) bool { return known.Error() == err.Error() }) {
		r.problems = append(r.problems, err)
	}
}

// DroppedDefaults returns the signals whose default hard threshold the settings, which may be nil,
// lose by leaving them out. One that is set to 0% was switched off on purpose.
func DroppedDefaults(settings *v1alpha1.Kubelet) (dropped []string) {
	if settings == nil || settings.EvictionHard == nil || settings.MergeDefaultEvictionSettings {
		return nil
	}
	// Few distributions set a threshold on the images' inodes, which has had a default only since 1.30.
	signals := append(slices.Sorted(maps.Keys(defaultHard())), "nodefs.inodesFree")
	return slices.DeleteFunc(signals, func(signal string) bool { return settings.EvictionHard[signal] != "" })
}
