package placement

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// spreadScorer scores nodes by a pod's ScheduleAnyway spread constraints, which favour the domains with the fewest peers.
// The peers are the pods that a constraint selects. As in the scheduler, each node first gets a raw score, which is higher
// with more peers. That is then scaled to the range of the feasible nodes' raw scores, and reversed.
type spreadScorer struct {
	constraints []softSpread
	// needsLabels is true if a node scores zero for lacking a constraint's label, and some node does lack one.
	// The scheduler's built-in constraints need no labels.
	needsLabels bool
	// lowest and highest are the range of the raw scores that have been observed.
	lowest, highest int64
}

// softSpread is one constraint. It adds peers × weight + base to a node's raw score.
type softSpread struct {
	peers        *domainSums
	weight, base float64
}

// scoreSpread is the PodTopologySpread plugin. It returns false if the pod has no ScheduleAnyway constraint.
func (c *cycle) scoreSpread() bool {
	scorer := &c.spreadScorer
	scorer.begin(c)
	defer scorer.end()
	for _, n := range c.feasible {
		scorer.observe(n)
	}
	for i, n := range c.feasible {
		c.scores[i] = scorer.score(n)
	}
	return len(scorer.constraints) > 0
}

// begin counts the peers of the pod that a scheduling cycle is placing. The caller must call end.
func (x *spreadScorer) begin(c *cycle) {
	spreads := c.pod.class.spreads
	x.constraints = x.constraints[:0]
	x.lowest, x.highest = math.MaxInt64, 0
	x.needsLabels = !c.pod.Constraints.DefaultSpreads &&
		slices.ContainsFunc(spreads, func(s spread) bool { return !s.Hard && s.topology.partial })
	nodes := c.feasible
	if x.needsLabels {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n NodeID) bool { return !c.hasSpreadLabels(n, false) })
	}
	for i := range spreads {
		s := &spreads[i]
		if s.Hard {
			continue
		}
		domains := len(nodes)
		if s.TopologyKey != corev1.LabelHostname {
			domains = s.topology.countDomains(nodes)
		}
		x.constraints = append(x.constraints, softSpread{peers: c.countPeers(s), weight: math.Log(float64(domains + 2)), base: float64(s.MaxSkew - 1)})
	}
}

func (x *spreadScorer) end() {
	for _, s := range x.constraints {
		s.peers.release()
	}
}

// observe widens the range of raw scores to include a node's.
func (x *spreadScorer) observe(n NodeID) {
	if x.appliesTo(n) {
		raw := x.rawScore(n)
		x.lowest, x.highest = min(x.lowest, raw), max(x.highest, raw)
	}
}

// score returns a node's final score. Every feasible node must have been observed, or a node with the same raw score.
func (x *spreadScorer) score(n NodeID) int64 {
	switch {
	case !x.appliesTo(n):
		return 0
	case x.highest == 0:
		return maxScore
	default:
		return maxScore * (x.highest + x.lowest - x.rawScore(n)) / x.highest
	}
}

// appliesTo reports whether there are constraints, and the node has the labels that they need.
func (x *spreadScorer) appliesTo(n NodeID) bool {
	lacksLabel := func(s softSpread) bool { return s.peers.topology.domainOf[n] == noDomain }
	return len(x.constraints) > 0 && (!x.needsLabels || !slices.ContainsFunc(x.constraints, lacksLabel))
}

func (x *spreadScorer) rawScore(n NodeID) int64 {
	sum := 0.0
	for i := range x.constraints {
		if s := &x.constraints[i]; s.peers.topology.domainOf[n] != noDomain {
			sum += float64(s.peers.at(n))*s.weight + s.base
		}
	}
	return int64(math.Round(sum))
}

// split divides the constraints into one whose domains are single nodes, such as the hostname, and one whose domains are
// wider, such as the zone. Either is nil if there is none. Ok is false if there are more constraints than that, which is
// rare.
func (x *spreadScorer) split(nodeCount int) (perNode, wide *domainSums, ok bool) {
	for _, s := range x.constraints {
		switch {
		case s.peers.topology.domains == nodeCount && perNode == nil:
			perNode = s.peers
		case wide == nil:
			wide = s.peers
		default:
			return nil, nil, false
		}
	}
	return perNode, wide, true
}
