package demo

import (
	"cmp"
	"slices"
)

// load is what a node's pods request and use, each as a share of what a node should end up with.
type load [4]float64

func (s *service) load() load {
	daytimeShare := [...]float64{steady: 1, daytime: 1, friday: 1, evening: 0.8, night: 0.3}[s.rhythm]
	// Requests weigh more, because nothing evens them out afterwards.
	return load{3 * s.cpu / 28, 3 * s.memory / 108, s.cpu * s.cpuUse * daytimeShare / 9.4, s.memory * s.memoryUse / 52}
}

// layout is the pods on each node while they are being placed.
type layout [nodeCount]struct {
	load load
	pods []*replica
}

func (l *layout) put(r *replica, node int) {
	r.node, l[node].pods = node, append(l[node].pods, r)
	for i, v := range r.load() {
		l[node].load[i] += v
	}
}

func (l *layout) take(r *replica) {
	n := &l[r.node]
	n.pods = slices.DeleteFunc(n.pods, func(other *replica) bool { return other == r })
	for i, v := range r.load() {
		n.load[i] -= v
	}
}

// allows keeps a service's pods apart, and a zonal one's in the zone of their ordinal.
func (l *layout) allows(r *replica, node int) bool {
	return (!r.zonal || node%zoneCount == r.ordinal%zoneCount) &&
		!slices.ContainsFunc(l[node].pods, func(other *replica) bool { return other.service == r.service })
}

// strain is least when all nodes are equally loaded.
func (l *layout) strain(nodes ...int) (sum float64) {
	for _, node := range nodes {
		for _, v := range l[node].load {
			sum += v * v
		}
	}
	return sum
}

// place fills the nodes evenly: largest pods first, then random swaps that help.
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
			if l.allows(r, node) && (best < 0 || l.strain(node) < l.strain(best)) {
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
		before := l.strain(x, y)
		if l.swap(a, b); l.strain(x, y) >= before {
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
