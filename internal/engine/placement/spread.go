package placement

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// crowds scores nodes by a pod's soft spread constraints, which favour domains with few of its peers.
// A node that lacks a label scores zero, unless the constraints are the built-in ones.
type crowds struct {
	soft []crowd
	// strict is whether a node may lack a label that it needs.
	strict bool
	// The crowding of the feasible nodes lies between these.
	lowest, highest int64

	// Groups gives each node a number, from noDomain on, such that the nodes of one group are equally
	// crowded unless they have a peer of their own. Bounds, at that number plus one, is their weighted score.
	groups []int32
	bounds []float32
}

// crowd is one constraint.
type crowd struct {
	peers        *tally
	weight, base float64
}

func (c *cycle) scoreSpread() bool {
	c.crowds.survey(c, c.feasible)
	defer c.crowds.release()
	for i, n := range c.feasible {
		c.scores[i] = c.crowds.score(n)
	}
	return len(c.crowds.soft) > 0
}

// survey prepares to score the nodes. It must be followed by release.
func (x *crowds) survey(c *cycle, nodes []NodeID) {
	spreads := c.pod.class.spreads
	x.soft, x.strict = x.soft[:0], !c.pod.Constraints.DefaultSpreads && slices.ContainsFunc(spreads, func(s spread) bool { return !s.Hard && s.topology.partial })
	if x.strict {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n NodeID) bool { return !c.hasSpreadLabels(n, false) })
	}
	// own counts the peers on each node, and coarse is the topology of the other constraint. There are rarely more.
	own, coarse, grouped := &c.nobody, c.nobody.topology, true
	for i := range spreads {
		s := &spreads[i]
		if s.Hard {
			continue
		}
		domains := len(nodes)
		if s.TopologyKey != corev1.LabelHostname {
			domains = s.topology.domainsOf(nodes)
		}
		x.soft = append(x.soft, crowd{c.countPeers(s), math.Log(float64(domains + 2)), float64(s.MaxSkew - 1)})
		if s.topology.domains == len(c.nodes) {
			own, grouped = x.soft[len(x.soft)-1].peers, grouped && own == &c.nobody
		} else {
			coarse, grouped = s.topology, grouped && coarse == c.nobody.topology
		}
	}
	x.measure(nodes, own, coarse, grouped)
}

// measure finds the range of crowding from one node of each group, and from those that differ from theirs.
func (x *crowds) measure(nodes []NodeID, own *tally, coarse *topology, grouped bool) {
	x.lowest, x.highest, x.groups, x.bounds = math.MaxInt64, 0, coarse.domain, x.bounds[:0]
	for range coarse.domains + 1 {
		x.bounds = append(x.bounds, unseen)
	}
	if len(x.soft) == 0 {
		x.bounds[0] = 0
		return
	}
	groups, bounds := x.groups, x.bounds
	for i := 0; i < len(nodes); i++ {
		if grouped {
			if i += firstUnlike(nodes[i:], own, groups, bounds); i == len(nodes) {
				break
			}
		}
		crowding := x.crowding(nodes[i])
		if x.lowest, x.highest = min(x.lowest, crowding), max(x.highest, crowding); grouped && own.at(nodes[i]) == 0 {
			bounds[groups[nodes[i]]+1] = float32(crowding)
		}
	}
	for i, crowding := range bounds {
		if bounds[i] = spreadWeight * maxScore; crowding != unseen {
			bounds[i] = spreadWeight * float32(x.scale(int64(crowding)))
		}
	}
}

const unseen = -1

// firstUnlike returns the position of the first node that has a peer, or whose group is unseen, or else their number.
func firstUnlike(nodes []NodeID, own *tally, groups []int32, bounds []float32) int {
	peers := own.values // by node, as each is a domain; or empty
	for i, n := range nodes {
		if bounds[groups[n]+1] < 0 || (uint(n) < uint(len(peers)) && peers[n] != 0) {
			return i
		}
	}
	return len(nodes)
}

func (x *crowds) release() {
	for _, s := range x.soft {
		s.peers.release()
	}
}

func (x *crowds) crowding(n NodeID) int64 {
	sum := 0.0
	for i := range x.soft {
		if s := &x.soft[i]; s.peers.topology.domain[n] != noDomain {
			sum += float64(s.peers.at(n))*s.weight + s.base
		}
	}
	return int64(math.Round(sum))
}

func (x *crowds) scale(crowding int64) int64 {
	if x.highest == 0 {
		return maxScore
	}
	return maxScore * (x.highest + x.lowest - crowding) / x.highest
}

func (x *crowds) score(n NodeID) int64 {
	if len(x.soft) == 0 || (x.strict && slices.ContainsFunc(x.soft, func(s crowd) bool { return s.peers.topology.domain[n] == noDomain })) {
		return 0
	}
	return x.scale(x.crowding(n))
}

// domainsOf counts those of the nodes. The nodes that have none together count as one more.
func (t *topology) domainsOf(nodes []NodeID) int {
	seen, unlabelled := t.borrow(), false
	defer seen.release()
	for _, n := range nodes {
		seen.add(n, 1)
		if unlabelled = unlabelled || t.domain[n] == noDomain; len(seen.touched) == t.domains && unlabelled == t.partial {
			break
		}
	}
	return len(seen.touched) + bit(unlabelled)
}
