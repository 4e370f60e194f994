package demo

import (
	"cmp"
	"slices"
)

// This file assigns the demo cluster's pods to nodes. A service is one of its workloads, and a replica is one pod.

// load is CPU requests, memory requests, CPU use and memory use, each as a share of the target for one node.
type load [4]float64

// load returns what one pod of the workload adds to its node's load.
func (s *service) load() load {
	daytimeShare := [...]float64{steady: 1, daytime: 1, friday: 1, evening: 0.8, night: 0.3}[s.pattern]
	// These are the targets for one node, in cores and GiB.
	const cpuRequests, memoryRequests, cpuUse, memoryUse = 28, 108, 9.4, 52
	// Requests weigh more than use, because calibrate evens out the use afterwards and nothing evens out the requests.
	const requestWeight = 3
	return load{
		requestWeight * s.cpu / cpuRequests, requestWeight * s.memory / memoryRequests,
		s.cpu * s.cpuUse * daytimeShare / cpuUse, s.memory * s.memoryUse / memoryUse,
	}
}

// layout is the pods on each node while they are being placed.
type layout [nodeCount]struct {
	load load
	pods []*replica
}

func (l *layout) put(r *replica, node int) {
	r.node = node
	l[node].pods = append(l[node].pods, r)
	for i, v := range r.load() {
		l[node].load[i] += v
	}
}

// take removes a pod from its node.
func (l *layout) take(r *replica) {
	n := &l[r.node]
	n.pods = slices.DeleteFunc(n.pods, func(other *replica) bool { return other == r })
	for i, v := range r.load() {
		n.load[i] -= v
	}
}

// allows reports whether a pod may go on a node. No two pods of a service share a node, and with zoneSpread a pod's
// ordinal decides its zone.
func (l *layout) allows(r *replica, node int) bool {
	return (!r.zoneSpread || node%zoneCount == r.ordinal%zoneCount) &&
		!slices.ContainsFunc(l[node].pods, func(other *replica) bool { return other.service == r.service })
}

// imbalance returns the sum of the squares of the nodes' loads. It is least when the nodes are equally loaded.
func (l *layout) imbalance(nodes ...int) (sum float64) {
	for _, node := range nodes {
		for _, v := range l[node].load {
			sum += v * v
		}
	}
	return sum
}

// place fills the nodes evenly. It places the largest pods first, and then keeps each random swap that lowers the imbalance.
func (g *generator) place() {
	const swaps = 40_000
	var l layout
	var movable []*replica
	for _, r := range g.replicas {
		if r.node >= 0 {
			l.put(r, r.node)
		} else if r.ordinal < r.replicas {
			movable = append(movable, r)
		}
	}
	slices.SortStableFunc(movable, func(a, b *replica) int { return cmp.Compare(b.memory+4*b.cpu, a.memory+4*a.cpu) })
	for _, r := range movable {
		best := -1
		for node := range l {
			if l.allows(r, node) && (best < 0 || l.imbalance(node) < l.imbalance(best)) {
				best = node
			}
		}
		l.put(r, best)
	}
	for range swaps {
		a, b := movable[g.random.IntN(len(movable))], movable[g.random.IntN(len(movable))]
		x, y := a.node, b.node
		if !l.allows(a, y) || !l.allows(b, x) {
			continue
		}
		before := l.imbalance(x, y)
		l.swap(a, b)
		if l.imbalance(x, y) >= before {
			l.swap(a, b)
		}
	}
}

func (l *layout) swap(a, b *replica) {
	x, y := a.node, b.node
	l.take(a)
	l.take(b)
	l.put(a, y)
	l.put(b, x)
}
