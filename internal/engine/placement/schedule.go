package placement

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Schedule returns the open node that the scheduler would choose for an
// unbound pod, or Nowhere. It does not bind the pod. The scheduler breaks ties
// at random; the model takes the first by name.
func (m *Model) Schedule(p PodID) NodeID {
	c := m.begin(p, many)
	defer c.end()
	if c.findFeasible(); len(c.feasible) == 0 {
		return Nowhere
	}
	return c.choose()
}

// choose finds the node with the highest total. It works out the exact scores for resources
// and spread only where a cheap bound on them leaves a node a chance against the best so far.
func (c *cycle) choose() NodeID {
	all, requests := plugins(), c.pod.Shape.Requests
	if requests == (cluster.Amounts{}) {
		c.score(all[:])
		return c.highest()
	}
	c.score(all[:4])
	c.crowds.survey(c, c.feasible)
	defer c.crowds.release()

	const roundoff = 0.01 // of a bound
	exact := func(i int) int64 {
		n := c.feasible[i]
		return c.totals[i] + c.leastAllocated(n) + c.balance(n) + spreadWeight*c.crowds.score(n)
	}
	favourite := c.boundTotals()
	best, highest := c.feasible[favourite], exact(favourite)
	for i := 0; ; i++ {
		if i += firstOver(c.bounds[i:], float32(highest)-roundoff); i == len(c.feasible) {
			return best
		}
		if n := c.feasible[i]; n < best || c.bounds[i] > float32(highest+1)-roundoff {
			if total := exact(i); total > highest || (total == highest && n < best) {
				best, highest = n, total
			}
		}
	}
}

// boundTotals fills in the bounds, and returns the position of the highest.
func (c *cycle) boundTotals() (favourite int) {
	requests, balance := c.pod.Shape.Requests, float32(maxScore/2)
	if c.cluster.Minor >= byChange {
		balance /= 2
	}
	c.bounds = slices.Grow(c.bounds[:0], len(c.feasible))[:len(c.feasible)]
	cpu, memory, highest := float32(requests[cluster.CPU]), float32(requests[cluster.Memory]), float32(-1)
	shares, groups, spread, totals, bounds := c.shares, c.crowds.groups[:len(c.shares)], c.crowds.bounds, c.totals[:len(c.feasible)], c.bounds[:len(c.feasible)]
	for i, n := range c.feasible {
		bound := shares[n].bound(cpu, memory, balance) + spread[groups[n]+1] + float32(totals[i])
		if bounds[i] = bound; bound > highest {
			favourite, highest = i, bound
		}
	}
	return favourite
}

// firstOver returns the position of the first bound that is over the bar, or their number.
//
//go:noinline
func firstOver(bounds []float32, bar float32) int {
	for i, bound := range bounds {
		if bound > bar {
			return i
		}
	}
	return len(bounds)
}

func (c *cycle) highest() NodeID {
	best := 0
	for i, total := range c.totals {
		if total > c.totals[best] || (total == c.totals[best] && c.feasible[i] < c.feasible[best]) {
			best = i
		}
	}
	return c.feasible[best]
}

// shares is a gauge in fractions of the node.
type shares struct {
	// unit is the share of one millicore or byte.
	taken, unit [cluster.Resources]float32
	// most is what the node would score for resources if it were empty and balanced.
	most float32
}

func (s *shares) update(g *gauge, minor int) {
	for r := range cluster.Resources {
		s.taken[r] = float32(min(g.allocated[r], g.offered[r])) * s.unit[r]
	}
	switch {
	case !g.sized():
		s.most = math.MaxFloat32
	case minor >= byChange:
		s.most = maxScore + maxScore/2 + float32(maxScore/2+maxScore-g.balance(0, 0))/2
	default:
		s.most = 2 * maxScore
	}
}

// bound is leastAllocated and balance with none of their rounding down.
func (s *shares) bound(cpu, memory, balance float32) float32 {
	cpu, memory = s.taken[cluster.CPU]+cpu*s.unit[cluster.CPU], s.taken[cluster.Memory]+memory*s.unit[cluster.Memory]
	apart := math.Float32frombits(math.Float32bits(cpu-memory) &^ (1 << 31))
	return s.most - maxScore/2*(cpu+memory) - balance*apart
}
