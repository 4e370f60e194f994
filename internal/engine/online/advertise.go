package online

import (
	"math"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// Holdings are what a node has, what it offers now, and what its pods hold of that.
type Holdings struct {
	Real, Advertised, Requested cluster.Amounts
	// Exclusive is the millicores that would have CPUs of their own, and PinsCPUs whether they do. It is nil if unknown.
	Exclusive int64
	PinsCPUs  *bool
}

// Add counts a pod that has not ended. One that is leaving counts too, as it does for its kubelet.
func (h *Holdings) Add(pod *colocation.Pod) {
	h.Requested, h.Exclusive = h.Requested.Plus(pod.Requests), h.Exclusive+pod.Exclusive
}

// Advertise returns what a node should offer the scheduler. Once that has been over
// the real amount it is never under what is requested, since a kubelet that restarted would fail pods.
func Advertise(h Holdings, ratios Ratios) (offer cluster.Amounts) {
	for r := range cluster.Resources {
		offer[r] = h.Real[r] + h.surplus(r, ratios[r])
		if h.Advertised[r] > h.Real[r] {
			offer[r] = max(offer[r], h.Requested[r])
		}
	}
	return offer
}

func (h *Holdings) surplus(r cluster.Resource, ratio float64) int64 {
	times := func(amount int64) int64 { return max(0, int64(math.Round(float64(amount)*(ratio-1)))) }
	switch {
	case r == cluster.Memory:
		return times(h.Real[r]) / cluster.MiB * cluster.MiB
	case h.PinsCPUs == nil:
		return times(h.Real[r] - h.Exclusive)
	case *h.PinsCPUs:
		// The scheduler must never see more free than there are CPUs left to pin, or the kubelet would fail the pod that it sends.
		return min(times(h.Real[r]-h.Exclusive), h.Requested[r]-h.Exclusive)
	default:
		return times(h.Real[r])
	}
}

// Lowering reports whether a node advertises more than its ratios can account for.
func Lowering(allocatable, advertised cluster.Amounts, ratios Ratios) bool {
	return !advertised.Within(Advertise(Holdings{Real: allocatable}, ratios))
}
