package placement

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// plugin is one of the scheduler's scoring plugins.
type plugin struct {
	name   string
	weight int64
	// score fills in the cycle's scores. If it has nothing to tell the nodes
	// apart by, it returns false instead, and they all score flat.
	score func(*cycle) bool
	flat  int64
}

// plugins returns the default profile.
func plugins() [7]plugin {
	return [...]plugin{
		{"TaintToleration", 3, (*cycle).scoreTaints, maxScore},
		{"NodeAffinity", 2, (*cycle).scoreNodeAffinity, 0},
		{"NodeResourcesFit", 1, (*cycle).scoreLeastAllocated, 0},
		{"PodTopologySpread", 2, (*cycle).scoreSpread, 0},
		{"InterPodAffinity", 2, (*cycle).scorePodAffinity, 0},
		{"NodeResourcesBalancedAllocation", 1, (*cycle).scoreBalance, 0},
		{"ImageLocality", 1, (*cycle).scoreImages, 0},
	}
}

const maxScore = 100

// Schedule returns the open node that the scheduler would choose for an
// unbound pod, or Nowhere. It does not bind the pod. The scheduler breaks ties
// at random; the model takes the first by name.
func (m *Model) Schedule(p PodID) NodeID {
	c := m.begin(p)
	defer c.end()
	c.findFeasible()
	if len(c.feasible) == 0 {
		return Nowhere
	}
	c.score()
	best := 0
	for i, total := range c.totals {
		if total > c.totals[best] || (total == c.totals[best] && c.feasible[i] < c.feasible[best]) {
			best = i
		}
	}
	return c.feasible[best]
}

// Favourites returns, in order, the open nodes that share the highest score for an unbound
// pod. The scheduler takes any of them, unless the cluster is so large that it looks at only a part.
func (m *Model) Favourites(p PodID) (favourites []NodeID) {
	c := m.begin(p)
	defer c.end()
	c.feasible = c.feasible[:0]
	for i := range m.nodes {
		if n := NodeID(i); m.nodes[i].status == Open && c.fits(n) {
			c.feasible = append(c.feasible, n)
		}
	}
	if len(c.feasible) == 0 {
		return nil
	}
	c.score()
	best := slices.Max(c.totals)
	for i, n := range c.feasible {
		if c.totals[i] == best {
			favourites = append(favourites, n)
		}
	}
	return favourites
}

// findFeasible stops, as the scheduler does, once it has found a share of a large cluster's nodes.
func (c *cycle) findFeasible() {
	const minFeasible = 100
	all := len(c.nodes)
	enough := max(minFeasible, all*max(5, 50-all/125)/100)
	c.feasible = c.feasible[:0]
	for tried := 0; tried < all && len(c.feasible) < enough; tried++ {
		if n := NodeID(c.next); c.nodes[n].status == Open && c.fits(n) {
			c.feasible = append(c.feasible, n)
		}
		if c.next++; c.next == all {
			c.next = 0
		}
	}
}

// score fills in the totals of the feasible nodes, leaving out what all of them score alike.
func (c *cycle) score() {
	c.totals = slices.Grow(c.totals[:0], len(c.feasible))[:len(c.feasible)]
	c.scores = slices.Grow(c.scores[:0], len(c.feasible))[:len(c.feasible)]
	clear(c.totals)
	for _, plugin := range plugins() {
		if plugin.score(c) {
			for i, score := range c.scores {
				c.totals[i] += plugin.weight * score
			}
		}
	}
}

// Judgement is all that the scheduler makes of one node for one pod.
type Judgement struct {
	Node   NodeID
	Failed Reasons
	// Scores holds each plugin's weighted score, if the node failed no filter.
	Scores map[string]int64
	Total  int64
}

// Judge filters and scores every open node for an unbound pod.
func (m *Model) Judge(p PodID) []Judgement {
	c := m.begin(p)
	defer c.end()
	var all []Judgement
	var feasible []int
	c.feasible = c.feasible[:0]
	for i := range m.nodes {
		if n := NodeID(i); m.nodes[i].status == Open {
			if all = append(all, Judgement{Node: n, Failed: c.filter(n)}); all[len(all)-1].Failed == 0 {
				all[len(all)-1].Scores = map[string]int64{}
				c.feasible, feasible = append(c.feasible, n), append(feasible, len(all)-1)
			}
		}
	}
	if len(feasible) == 0 {
		return all
	}
	c.scores = make([]int64, len(feasible))
	for _, plugin := range plugins() {
		ranks := plugin.score(c)
		for i, at := range feasible {
			score := plugin.flat
			if ranks {
				score = c.scores[i]
			}
			all[at].Scores[plugin.name] = plugin.weight * score
			all[at].Total += plugin.weight * score
		}
	}
	return all
}

func (c *cycle) scoreTaints() bool {
	if !c.static.ranks {
		return false
	}
	for i, n := range c.feasible {
		c.scores[i] = int64(c.static.nodes[n].softTaints)
	}
	c.scaleToHighest()
	for i := range c.scores {
		c.scores[i] = maxScore - c.scores[i]
	}
	return true
}

func (c *cycle) scoreNodeAffinity() bool {
	if !c.static.ranks {
		return false
	}
	for i, n := range c.feasible {
		c.scores[i] = int64(c.static.nodes[n].preference)
	}
	c.scaleToHighest()
	return true
}

func (c *cycle) scaleToHighest() {
	if highest := slices.Max(c.scores); highest > 0 {
		for i := range c.scores {
			c.scores[i] = maxScore * c.scores[i] / highest
		}
	}
}

func (c *cycle) scoreLeastAllocated() bool {
	for i, id := range c.feasible {
		n := &c.nodes[id]
		var sum, resources int64
		for r := range cluster.Resources {
			if offered := n.offers(r); offered > 0 {
				sum += max(0, offered-n.scored[r]-c.pod.Shape.Scored[r]) * maxScore / offered
				resources++
			}
		}
		c.scores[i] = sum / max(1, resources)
	}
	return true
}

// scoreBalance favours nodes whose CPU and memory are equally full. Since 1.36
// it scores how much the pod improves that.
func (c *cycle) scoreBalance() bool {
	requests, minor := c.pod.Shape.Requests, c.cluster.Minor
	if requests == (cluster.Amounts{}) && (minor == 0 || minor >= 33) {
		return false
	}
	for i, id := range c.feasible {
		n := &c.nodes[id]
		c.scores[i] = balance(n.allocated.Plus(requests), n.Advertised())
		if minor >= 36 {
			c.scores[i] = maxScore/2 + (maxScore/2+c.scores[i]-balance(n.allocated, n.Advertised()))/2
		}
	}
	return true
}

func balance(requested, allocatable cluster.Amounts) int64 {
	if allocatable[cluster.CPU] == 0 || allocatable[cluster.Memory] == 0 {
		return maxScore
	}
	cpu := min(1, float64(requested[cluster.CPU])/float64(allocatable[cluster.CPU]))
	memory := min(1, float64(requested[cluster.Memory])/float64(allocatable[cluster.Memory]))
	return int64((1 - math.Abs(cpu-memory)/2) * maxScore)
}

// scoreSpread favours domains with few of the pod's peers. A node that lacks a
// label scores zero, unless the constraints are the built-in ones.
func (c *cycle) scoreSpread() bool {
	ignored := func(n NodeID) bool { return !c.pod.Constraints.DefaultSpreads && !c.hasSpreadLabels(n, false) }
	crowding, soft := make([]float64, len(c.feasible)), false
	for i := range c.pod.class.spreads {
		if s := &c.pod.class.spreads[i]; !s.Hard {
			c.addCrowding(crowding, s, ignored)
			soft = true
		}
	}
	if !soft {
		return false
	}
	lowest, highest := int64(math.MaxInt64), int64(0)
	for i, n := range c.feasible {
		if c.scores[i] = int64(math.Round(crowding[i])); !ignored(n) {
			lowest, highest = min(lowest, c.scores[i]), max(highest, c.scores[i])
		}
	}
	for i, n := range c.feasible {
		switch {
		case ignored(n):
			c.scores[i] = 0
		case highest == 0:
			c.scores[i] = maxScore
		default:
			c.scores[i] = maxScore * (highest + lowest - c.scores[i]) / highest
		}
	}
	return true
}

func (c *cycle) addCrowding(crowding []float64, s *spread, ignored func(NodeID) bool) {
	peers, seen := c.countPeers(s), s.topology.borrow()
	defer peers.release()
	defer seen.release()
	nodes, unlabelled := 0, 0
	for _, n := range c.feasible {
		if !ignored(n) {
			nodes++
			seen.add(n, 1)
			if s.topology.domain[n] == noDomain {
				unlabelled = 1 // together they count as one more domain
			}
		}
	}
	domains := len(seen.touched) + unlabelled
	if s.TopologyKey == corev1.LabelHostname {
		domains = nodes
	}
	weight := math.Log(float64(domains + 2))
	for i, n := range c.feasible {
		if s.topology.domain[n] != noDomain {
			crowding[i] += float64(peers.at(n))*weight + float64(s.MaxSkew-1)
		}
	}
}

// scorePodAffinity weighs the pod's preferences about its neighbours, and theirs about it.
func (c *cycle) scorePodAffinity() bool {
	var weights tallies
	defer weights.release()
	for _, t := range c.pod.class.terms {
		if t.weight != 0 {
			c.addPods(weights.of(t.topology), t.matches, t.pull())
		}
	}
	for _, t := range c.pod.class.selectedBy {
		if t.pull() != 0 {
			c.addPods(weights.of(t.topology), t.carriers, t.pull())
		}
	}
	if len(weights) == 0 {
		return false
	}
	for i, n := range c.feasible {
		c.scores[i] = weights.at(n)
	}
	lowest, highest := slices.Min(c.scores), slices.Max(c.scores)
	if lowest == highest {
		return false
	}
	for i, score := range c.scores {
		c.scores[i] = int64(maxScore * (float64(score-lowest) / float64(highest-lowest)))
	}
	return true
}

// pull returns how strongly a term draws pods together. A neighbour's required
// affinity counts as a weak preference, and its required anti-affinity was a filter.
func (t *term) pull() int64 {
	switch {
	case t.anti:
		return -int64(t.weight)
	case t.weight == 0:
		return 1
	default:
		return int64(t.weight)
	}
}
