package online

import (
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// An overcommitted node advertises more allocatable to the scheduler than it really has, by its pool's ratio for each
// resource. This file decides that amount. A node is being lowered while its pods request more than the ratios allow. It is
// then blocked: a blocker pod keeps new pods off it by anti-affinity, and its allocatable falls as pods leave.

// NodeResources are a node's resources, and how much of them its pods request.
type NodeResources struct {
	// Real is the allocatable that the kubelet reports, and Advertised is the allocatable that the scheduler sees.
	Real, Advertised cluster.Amounts
	// Requested is the sum of the pods' requests as the scheduler counts them. Granted is the sum that the kubelet has
	// admitted.
	Requested, Granted cluster.Amounts
	// Exclusive is the millicores of the pods that a static CPU manager would give CPUs of their own.
	Exclusive int64
	// PinsCPUs is whether the node has a static CPU manager. It is nil if that is unknown.
	PinsCPUs *bool
	// Incoming is the room that a node keeps, while it is being lowered, for the pods that it still takes: those of
	// DaemonSets, and those nominated to it.
	Incoming cluster.Amounts
}

// Add counts a pod that has not ended. A terminating pod counts too, as it does for its kubelet.
func (h *NodeResources) Add(pod *colocation.Pod) {
	h.Requested = h.Requested.Plus(pod.Requests)
	h.Granted = h.Granted.Plus(pod.Granted)
	h.Exclusive += pod.Exclusive
}

const (
	// Settle is how long a node that is being lowered keeps the room of a pod that has left.
	// That is time for a DaemonSet's next pod, or for the pod that preempted it, to show as incoming.
	Settle = 5 * time.Second
	// lateArrival is how long after a node's overcommit has ended a pod may turn up that was placed before that.
	lateArrival = time.Minute
)

// Offer is what a node should show the scheduler.
type Offer struct {
	Allocatable cluster.Amounts
	// Blocked is whether the node needs a Blocker, because it offers more than its ratios allow.
	Blocked bool
	// Recheck is how soon the offer changes even if no object does. Zero means never.
	Recheck time.Duration
}

// Advertiser decides one node's offer. The zero value is ready for use.
type Advertiser struct {
	// blocked is the result of the last call, and needed is the room that the node's pods and its incoming pods then needed.
	blocked bool
	needed  cluster.Amounts
	// departures records each fall in a blocked node's needed room within the settle time, oldest first.
	departures []departure
	// lastOvercommitted is when each resource was last seen to be overcommitted.
	lastOvercommitted [cluster.Resources]time.Time
}

// departure records that a node's needed room fell at some time, and what it was before.
type departure struct {
	at     time.Time
	needed cluster.Amounts
}

// Advertise returns a node's offer. It never offers less than an overcommitted node's pods request, since a kubelet
// that restarted would fail them. While they request more than the ratios allow, the node is blocked, and the offer
// falls with each pod that leaves.
func (a *Advertiser) Advertise(now time.Time, settle time.Duration, h NodeResources, ratios Ratios) (offer Offer) {
	var allowed cluster.Amounts
	needed := h.Requested
	for r := range cluster.Resources {
		allowed[r] = h.Real[r] + h.surplus(r, ratios[r])
		if h.Requested[r] > allowed[r] { // Otherwise a pod that can never be placed would keep an empty node blocked.
			needed[r] += h.Incoming[r]
		}
	}
	a.trackDepartures(now, settle, needed)
	for _, d := range a.departures {
		needed = needed.Max(d.needed)
	}
	for r := range cluster.Resources {
		if h.Advertised[r] > h.Real[r] {
			a.lastOvercommitted[r] = now
		}
		offer.Allocatable[r] = max(allowed[r], min(needed[r], h.Advertised[r]))
		// Only what the kubelet has admitted raises the offer. Otherwise a resize that waits for room would create that room.
		if now.Sub(a.lastOvercommitted[r]) < lateArrival {
			offer.Allocatable[r] = max(offer.Allocatable[r], h.Granted[r])
		}
		offer.Blocked = offer.Blocked || offer.Allocatable[r] > allowed[r]
	}
	if offer.Blocked && len(a.departures) > 0 {
		offer.Recheck = settle - now.Sub(a.departures[0].at)
	}
	a.blocked = offer.Blocked
	return offer
}

// trackDepartures records a fall in a blocked node's needed room, and forgets those that are older than settle.
func (a *Advertiser) trackDepartures(now time.Time, settle time.Duration, needed cluster.Amounts) {
	if a.blocked && !a.needed.Within(needed) {
		a.departures = append(a.departures, departure{at: now, needed: a.needed})
	}
	a.needed = needed
	a.departures = slices.DeleteFunc(a.departures, func(d departure) bool { return now.Sub(d.at) >= settle })
}

// RatiosFor returns the ratios of one node. They are 1 unless its agent reports, since nothing else would notice that it is too busy.
func RatiosFor(now time.Time, node *v1alpha1.ColocationNode, pool Ratios) Ratios {
	if !hasFreshReport(now, node) {
		return Ratios{1, 1}
	}
	return pool
}

// surplus returns how much more of a resource than it really has a node may advertise at a ratio.
func (h *NodeResources) surplus(r cluster.Resource, ratio float64) int64 {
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
	h := NodeResources{Real: allocatable}
	return !advertised.Within(allocatable.Plus(cluster.Amounts{
		h.surplus(cluster.CPU, ratios[cluster.CPU]),
		h.surplus(cluster.Memory, ratios[cluster.Memory]),
	}))
}
