package online

import (
	"math"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// Holdings are what a node has, what it offers now, and what its pods hold of that.
type Holdings struct {
	Real, Advertised cluster.Amounts
	// Requested is the scheduler's count, and Granted the kubelet's.
	Requested, Granted cluster.Amounts
	// Exclusive is the millicores that would have CPUs of their own, and PinsCPUs whether they do. It is nil if unknown.
	Exclusive int64
	PinsCPUs  *bool
}

// Add counts a pod that has not ended. One that is leaving counts too, as it does for its kubelet.
func (h *Holdings) Add(pod *colocation.Pod) {
	h.Requested, h.Granted, h.Exclusive = h.Requested.Plus(pod.Requests), h.Granted.Plus(pod.Granted), h.Exclusive+pod.Exclusive
}

// Settle is how long a lower ratio leaves a pod's room alone after it has gone. A DaemonSet's next pod can
// then have it, and the amount does not fall just as the scheduler, woken by the same deletion, places another.
const Settle = 30 * time.Second

// Tide is what a node's offer remembers. Starting from the zero value only makes a lowering wait once more.
type Tide struct {
	// high is the most that was requested in the last while, and next the most since it fell.
	high, next cluster.Amounts
	fell       time.Time
	// over is when each resource was last seen to be overcommitted.
	over  [cluster.Resources]time.Time
	begun bool
}

// Advertise returns what a node should offer the scheduler, and when that falls by itself, or zero. Once
// overcommitted it is never under what is requested, since a kubelet that restarted would fail pods.
func (t *Tide) Advertise(now time.Time, settle time.Duration, h Holdings, ratios Ratios) (offer cluster.Amounts, recheck time.Duration) {
	t.follow(now, settle, h)
	for r := range cluster.Resources {
		if h.Advertised[r] > h.Real[r] {
			t.over[r] = now
		}
		offer[r] = h.Real[r] + h.surplus(r, ratios[r])
		// Only what a kubelet has admitted raises it, or a resize that waits for room would make its own.
		if now.Sub(t.over[r]) < 2*Settle {
			offer[r] = max(offer[r], h.Granted[r])
		}
		if held := min(t.high[r], h.Advertised[r]); held > offer[r] {
			if offer[r] = held; held > h.Requested[r] {
				recheck = settle - now.Sub(t.fell)
			}
		}
	}
	return offer, recheck
}

func (t *Tide) follow(now time.Time, settle time.Duration, h Holdings) {
	if !t.begun {
		t.begun, t.high = true, h.Advertised
	}
	if t.high, t.next = t.high.Max(h.Requested), t.next.Max(h.Requested); t.fell.IsZero() {
		t.fell, t.next = now, h.Requested
	}
	if now.Sub(t.fell) >= settle {
		t.high, t.fell, t.next = t.next, now, h.Requested
	}
	if t.high == h.Requested {
		t.fell = time.Time{}
	}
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
	h := Holdings{Real: allocatable}
	return !advertised.Within(allocatable.Plus(cluster.Amounts{h.surplus(cluster.CPU, ratios[cluster.CPU]), h.surplus(cluster.Memory, ratios[cluster.Memory])}))
}
