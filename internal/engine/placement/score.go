package placement

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file has the scheduler's scoring plugins. The receiver cycle is one attempt to place one pod, and nodeRequested is
// one node's allocatable and the sum of its pods' requests.

// plugin is one of the scheduler's scoring plugins.
type plugin struct {
	name   string
	weight int64
	// score fills in the cycle's scores for its feasible nodes. If the plugin has nothing
	// to tell the nodes apart by, it returns false instead, and every node gets flatScore.
	score     func(*cycle) bool
	flatScore int64
}

// plugins returns the scoring plugins of kube-scheduler's default configuration, with their weights.
func plugins() [7]plugin {
	return [...]plugin{
		{"TaintToleration", 3, (*cycle).scoreTaints, maxScore},
		{"NodeAffinity", 2, (*cycle).scoreNodeAffinity, 0},
		{"InterPodAffinity", 2, (*cycle).scorePodAffinity, 0},
		{"ImageLocality", 1, (*cycle).scoreImages, 0},
		{"PodTopologySpread", spreadWeight, (*cycle).scoreSpread, 0},
		{"NodeResourcesFit", 1, (*cycle).scoreAllocation, 0},
		{"NodeResourcesBalancedAllocation", 1, (*cycle).scoreBalance, 0},
	}
}

const (
	// cheapPlugins is the number of plugins, from the first, that Schedule runs on every feasible node.
	cheapPlugins = 4
	maxScore     = 100
	spreadWeight = 2
	// balanceByChangeSince is the first minor version of Kubernetes that scores balance by how much the pod improves it.
	balanceByChangeSince = 36
)

// Favourites returns, in order, the nodes that share the highest score for an unbound
// pod. The scheduler takes any of them, unless the cluster is so large that it looks at only a part.
func (m *Model) Favourites(p PodID) (favourites []NodeID) {
	c := m.begin(p, allNodes)
	defer c.end()
	c.feasible = c.keepFeasible(append(c.feasible[:0], m.open...))
	if len(c.feasible) == 0 {
		return nil
	}
	all := plugins()
	c.score(all[:])
	best := slices.Max(c.totals)
	for i, n := range c.feasible {
		if c.totals[i] == best {
			favourites = append(favourites, n)
		}
	}
	return favourites
}

// score sets the feasible nodes' totals to the weighted sum of some plugins. It leaves out a plugin that scores all nodes alike.
func (c *cycle) score(plugins []plugin) {
	c.totals = resized(c.totals, len(c.feasible))
	c.scores = resized(c.scores, len(c.feasible))
	clear(c.totals)
	for _, plugin := range plugins {
		if !plugin.score(c) {
			continue
		}
		for i, score := range c.scores {
			c.totals[i] += plugin.weight * score
		}
	}
}

// Judgement is the result of the scheduler's filters and scores for one node and one pod.
type Judgement struct {
	Node   NodeID
	Failed Reasons
	// Scores holds each plugin's weighted score, if the node failed no filter.
	Scores map[string]int64
	Total  int64
}

// Judge filters and scores every node whose status is Open for an unbound pod.
func (m *Model) Judge(p PodID) []Judgement {
	c := m.begin(p, allNodes)
	defer c.end()
	var judgements []Judgement
	// positions gives the place in judgements of each feasible node.
	var positions []int
	c.feasible = c.feasible[:0]
	for _, n := range m.open {
		judgement := Judgement{Node: n, Failed: c.filter(n)}
		if judgement.Failed == 0 {
			judgement.Scores = map[string]int64{}
			c.feasible = append(c.feasible, n)
			positions = append(positions, len(judgements))
		}
		judgements = append(judgements, judgement)
	}
	if len(c.feasible) == 0 {
		return judgements
	}
	c.scores = resized(c.scores, len(c.feasible))
	for _, plugin := range plugins() {
		differs := plugin.score(c)
		for i, at := range positions {
			score := plugin.flatScore
			if differs {
				score = c.scores[i]
			}
			judgements[at].Scores[plugin.name] = plugin.weight * score
			judgements[at].Total += plugin.weight * score
		}
	}
	return judgements
}

// scoreTaints favours the nodes with the fewest PreferNoSchedule taints that the pod does not tolerate.
func (c *cycle) scoreTaints() bool {
	if !c.static.anyScores {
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
	if !c.static.anyScores {
		return false
	}
	for i, n := range c.feasible {
		c.scores[i] = int64(c.static.nodes[n].preference)
	}
	c.scaleToHighest()
	return true
}

// scaleToHighest scales the scores so that the highest is maxScore.
func (c *cycle) scaleToHighest() {
	if highest := slices.Max(c.scores); highest > 0 {
		for i := range c.scores {
			c.scores[i] = maxScore * c.scores[i] / highest
		}
	}
}

// scoreAllocation favours the emptiest nodes, or the fullest if the pod's scheduler is set up for that.
func (c *cycle) scoreAllocation() bool {
	for i, n := range c.feasible {
		c.scores[i] = c.allocationScore(&c.requested[n])
	}
	return true
}

func (c *cycle) allocationScore(n *nodeRequested) int64 {
	if c.pod.Constraints.MostAllocated {
		return n.mostAllocatedScore(&c.pod.Shape.Scored)
	}
	return n.leastAllocatedScore(&c.pod.Shape.Scored)
}

// mostAllocatedScore is the percentage that would be requested with more requests, as a mean over the resources that the node has.
func (n *nodeRequested) mostAllocatedScore(requests *cluster.Amounts) (sum int64) {
	for r := range cluster.Resources {
		sum += min(n.scoredRequests[r]+requests[r], n.advertised[r]) * maxScore / max(1, n.advertised[r])
	}
	if n.hasCPUAndMemory() {
		return sum / 2
	}
	return sum
}

// leastAllocatedScore is the percentage that would be left with more requests, as a mean over the resources that the node has.
func (n *nodeRequested) leastAllocatedScore(requests *cluster.Amounts) int64 {
	sum := n.percentLeft(cluster.CPU, requests[cluster.CPU]) + n.percentLeft(cluster.Memory, requests[cluster.Memory])
	if n.hasCPUAndMemory() {
		return sum / 2
	}
	return sum
}

// percentLeft returns the percentage of a resource that would be left with one more request, rounded down.
func (n *nodeRequested) percentLeft(r cluster.Resource, request int64) int64 {
	left := max(0, n.advertised[r]-n.scoredRequests[r]-request)
	return int64(uint64(left*maxScore) / uint64(max(1, n.advertised[r])))
}

// scoreBalance favours nodes whose CPU and memory are equally full.
func (c *cycle) scoreBalance() bool {
	if !c.scoresBalance() {
		return false
	}
	for i, n := range c.feasible {
		c.scores[i] = c.requested[n].balanceScore(c.pod.Shape.Requests, c.cluster.Minor)
	}
	return true
}

// scoresBalance reports whether the balance plugin runs. Since Kubernetes 1.33 it skips a pod that requests nothing.
func (c *cycle) scoresBalance() bool {
	return c.pod.Shape.Requests != (cluster.Amounts{}) || c.olderThan(33)
}

// balanceScore is the balance plugin's score for a pod's requests, in some minor version of Kubernetes.
func (n *nodeRequested) balanceScore(requests cluster.Amounts, minor int) int64 {
	withPod := n.balance(requests)
	if minor >= balanceByChangeSince {
		return maxScore/2 + (maxScore/2+withPod-n.balance(cluster.Amounts{}))/2
	}
	return withPod
}

// balance is maxScore if the node's CPU and memory would be equally full with more requests, and falls as they differ.
func (n *nodeRequested) balance(more cluster.Amounts) int64 {
	if !n.hasCPUAndMemory() {
		return maxScore
	}
	imbalance := math.Abs(n.share(cluster.CPU, more[cluster.CPU]) - n.share(cluster.Memory, more[cluster.Memory]))
	return int64((1 - imbalance/2) * maxScore)
}

// share returns the share of a resource that would be requested with one more request, and at most 1.
func (n *nodeRequested) share(r cluster.Resource, more int64) float64 {
	return float64(min(n.requests[r]+more, n.advertised[r])) / float64(n.advertised[r])
}

// scorePodAffinity weighs the pod's preferences about its neighbours, and theirs about it.
func (c *cycle) scorePodAffinity() bool {
	var weights topologySums
	defer weights.release()
	for _, t := range c.pod.class.terms {
		if t.weight != 0 {
			c.sumPods(weights.of(t.topology), t.matches, t.scoreWeight())
		}
	}
	for _, t := range c.pod.class.selectedBy {
		if t.scoreWeight() != 0 {
			c.sumPods(weights.of(t.topology), t.owners, t.scoreWeight())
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

// scoreWeight returns what each pod that a term matches adds to a domain's score. A neighbour's required affinity
// counts as a preference of weight 1. Its required anti-affinity counts as 0, because that is a filter.
func (t *term) scoreWeight() int64 {
	switch {
	case t.anti:
		return -int64(t.weight)
	case t.weight == 0:
		return 1
	default:
		return int64(t.weight)
	}
}
