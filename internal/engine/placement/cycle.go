package placement

import "slices"

// cycle is one attempt to place one pod. It holds what the scheduler's PreFilter step works out
// once, so that each node is then cheap to test. A model has only one cycle open at a time.
type cycle struct {
	*Model
	pod *pod
	// static has each node's results for the rules that do not depend on other pods, such as node selectors and taints.
	static *static

	// ownAntiAffinity counts, by topology domain, the pods that this pod's required anti-affinity selects.
	// existingAntiAffinity counts the pods whose required anti-affinity selects this pod.
	// Both leave out the topologies in which each node is its own domain, which the model's antiAffinityIndex covers.
	ownAntiAffinity, existingAntiAffinity topologySums
	// affinity counts, by domain, the pods that match all of this pod's required affinity terms.
	affinity topologySums
	// firstOfGroup is true if the pod matches its own affinity terms and no other pod does. The scheduler then ignores the terms.
	firstOfGroup bool
	// hardSpreads has the pod's DoNotSchedule topology spread constraints.
	hardSpreads []hardSpread
	// hasPodRules is true if affinity, anti-affinity or topology spread can reject a node. hasCaps is true if the model has
	// Caps, which are the policy's limits on how full a node may get.
	hasPodRules, hasCaps bool

	// feasible lists the nodes that have passed the filters. totals and scores run
	// parallel to it: the weighted sum of the plugins so far, and the latest plugin's scores.
	feasible       []NodeID
	totals, scores []int64
	spreadScorer   spreadScorer
	// finalists and domainBest are buffers for findFinalists, which picks the nodes that can still get the highest score.
	finalists, domainBest []nodeRank
}

// scope says how many nodes a cycle will filter, which decides whether it counts anti-affinity for all nodes first.
type scope int

const (
	fewNodes scope = iota
	allNodes
)

// begin opens a cycle for a pod that is not bound. The caller must end it.
func (m *Model) begin(id PodID, nodes scope) *cycle {
	c := &m.cycle
	c.Model = m
	c.pod = &m.pods[id]
	c.static = m.staticOf(c.pod)

	m.antiAffinity.setClass(c.pod.class, len(m.nodes))
	if nodes == allNodes {
		m.antiAffinity.countByNode(len(m.nodes))
	}
	c.countAntiAffinity()
	c.countAffinity()
	for i := range c.pod.class.spreads {
		if s := &c.pod.class.spreads[i]; s.Hard {
			c.hardSpreads = append(c.hardSpreads, c.newHardSpread(s))
		}
	}
	hasAntiAffinity := len(c.ownAntiAffinity) > 0 || len(c.existingAntiAffinity) > 0 || len(c.antiAffinity.conflicts) > 0
	c.hasPodRules = hasAntiAffinity || len(c.affinity) > 0 || len(c.hardSpreads) > 0
	c.hasCaps = m.Caps != Caps{}
	return c
}

func (c *cycle) countAntiAffinity() {
	for _, t := range c.pod.class.selectedBy {
		if t.requiresAntiAffinity() && t.topology.domains < len(c.nodes) {
			c.sumPods(c.existingAntiAffinity.of(t.topology), t.owners, 1)
		}
	}
	for _, t := range c.pod.class.terms {
		if t.requiresAntiAffinity() && t.topology.domains < len(c.nodes) {
			c.sumPods(c.ownAntiAffinity.of(t.topology), t.matches, 1)
		}
	}
}

func (c *cycle) countAffinity() {
	class := c.pod.class
	for _, t := range class.terms {
		if t.requiresAffinity() {
			c.affinity.of(t.topology)
		}
	}
	c.firstOfGroup = len(c.affinity) > 0 && slices.Contains(class.affinityMatches, class)
	for _, counts := range c.affinity {
		c.sumPods(counts, class.affinityMatches, 1)
		if len(counts.touched) > 0 {
			c.firstOfGroup = false
		}
	}
}

// end gives the cycle's per-domain counters back to their topologies, for the next cycle to use.
func (c *cycle) end() {
	c.ownAntiAffinity.release()
	c.existingAntiAffinity.release()
	c.affinity.release()
	for _, s := range c.hardSpreads {
		s.peers.release()
	}
	c.hardSpreads = c.hardSpreads[:0]
}

// resized returns a buffer with a new length. Its contents are left over from earlier use.
func resized[T any](buffer []T, length int) []T {
	return slices.Grow(buffer[:0], length)[:length]
}
