package placement

import (
	"math"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// A node's resource score for a pod is the sum of its least-allocated and balance scores. The exact score takes
// several divisions. This file computes a cheap upper bound, so that Schedule can pass over the nodes that cannot win.

// An entry of scoreBounds is unknownBound, noRoom, or hasRoom plus a bound on the resource score.
const (
	unknownBound = iota
	noRoom
	hasRoom
)

// scoreBounds caches each node's bound for one size of pod. Replicas are placed one after
// another, and each changes only one node, so nearly all entries still hold for the next replica.
type scoreBounds struct {
	size   podSize
	byNode []uint8
}

// podSize is all that a bound depends on in a pod. load is the pod's expected use, and is zero unless Caps.Load makes the
// model check that.
type podSize struct {
	requests, scoredRequests, load cluster.Amounts
	mostAllocated                  bool
}

// nodeRoom is all that a bound depends on in a node. It is derived from nodeRequested.
type nodeRoom struct {
	// free is the largest request that fits. It is negative if the node has no pod slot, so that not even a zero request fits.
	free cluster.Amounts
	// freeOfLoad is the allocatable that the pods' expected use leaves, and at least zero.
	freeOfLoad cluster.Amounts
	// requestedShare is the share of the node that is requested, and unitShare is the share of one millicore or byte.
	requestedShare, unitShare [cluster.Resources]float32
	// highestBound is the entry that the node would have if it were empty and balanced.
	highestBound float32
}

// setUnitShares computes unitShare. It leaves that zero for a node that lacks CPU or memory.
// Such a node is scored another way, so it always keeps the highest bound.
func (r *nodeRoom) setUnitShares(n *nodeRequested) {
	r.unitShare = [cluster.Resources]float32{}
	if n.hasCPUAndMemory() {
		for resource := range cluster.Resources {
			r.unitShare[resource] = float32(1 / float64(n.advertised[resource]))
		}
	}
}

// updateRoom derives a node's room from its nodeRequested, and tells the caches that the node has changed.
func (m *Model) updateRoom(id NodeID) {
	// roundoff keeps the errors of float32 from making a bound too low.
	const roundoff = 0.01
	n, requested, room := &m.nodes[id], &m.requested[id], &m.rooms[id]
	for r := range cluster.Resources {
		room.free[r] = max(0, requested.advertised[r]-requested.requests[r])
		room.freeOfLoad[r] = max(0, n.allocatable[r]-n.load[r])
		room.requestedShare[r] = float32(min(requested.requests[r], requested.advertised[r])) * room.unitShare[r]
	}
	if requested.freeSlots <= 0 {
		room.free = cluster.Amounts{-1, -1}
	}
	room.highestBound = hasRoom + 2*maxScore + roundoff
	if m.cluster.Minor >= balanceByChangeSince {
		room.highestBound += float32(maxScore/2-requested.balance(cluster.Amounts{})) / 2
	}
	m.scoreBounds.byNode[id] = unknownBound
	m.changedNodes.add(id, len(m.nodes))
}

// keepWithRoom keeps, in place, the nodes that have room for the pod. It fills in their score bounds.
func (c *cycle) keepWithRoom(nodes []NodeID) []NodeID {
	size := podSize{requests: c.pod.Shape.Requests, scoredRequests: c.pod.Shape.Scored, mostAllocated: c.pod.Constraints.MostAllocated}
	if c.Caps.Load {
		size.load = c.pod.Load
	}
	if size != c.scoreBounds.size {
		c.scoreBounds.size = size
		clear(c.scoreBounds.byNode)
	}
	imbalanceCost := float32(maxScore / 2)
	if c.cluster.Minor >= balanceByChangeSince {
		imbalanceCost /= 2
	}
	c.scoreBounds.fill(nodes, c.rooms, imbalanceCost)

	bounds, kept := c.scoreBounds.byNode, 0
	for _, n := range nodes {
		nodes[kept] = n
		kept += oneIf(bounds[n] != noRoom)
	}
	return nodes[:kept]
}

// fill computes the unknown entries of the nodes. A bound is the score without any of the scheduler's rounding down.
// ImbalanceCost is the points that a node loses if all of one resource is requested and none of the other.
func (b *scoreBounds) fill(nodes []NodeID, rooms []nodeRoom, imbalanceCost float32) {
	const cpu, memory = cluster.CPU, cluster.Memory
	const signBit = 1 << 31 // Clearing it gives the absolute value, without a conversion to float64.
	bounds, requests, load := b.byNode, b.size.requests, b.size.load
	moreCPU, moreMemory := float32(requests[cpu]), float32(requests[memory])
	for _, n := range nodes {
		if bounds[n] != unknownBound {
			continue
		}
		r := &rooms[n]
		cpuShare := r.requestedShare[cpu] + moreCPU*r.unitShare[cpu]
		memoryShare := r.requestedShare[memory] + moreMemory*r.unitShare[memory]
		imbalance := math.Float32frombits(math.Float32bits(cpuShare-memoryShare) &^ signBit)
		bound := int32(r.highestBound - maxScore/2*(cpuShare+memoryShare) - imbalanceCost*imbalance)
		// The bitwise OR of the differences is negative if any of them is. That takes one branch in place of four.
		if (r.free[cpu]-requests[cpu])|(r.free[memory]-requests[memory])|(r.freeOfLoad[cpu]-load[cpu])|(r.freeOfLoad[memory]-load[memory]) < 0 {
			bound = noRoom
		}
		bounds[n] = uint8(bound)
	}
}

// resourceScore returns hasRoom plus the exact resource score of a node that has room, and stores that as its bound.
func (c *cycle) resourceScore(n NodeID) int64 {
	requested := &c.requested[n]
	score := hasRoom + c.allocationScore(requested)
	if c.scoresBalance() {
		score += requested.balanceScore(c.pod.Shape.Requests, c.cluster.Minor)
	}
	c.scoreBounds.byNode[n] = uint8(score)
	return score
}
