package placement

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// cycle is one attempt to place one pod: what the scheduler's PreFilter step
// works out once, so that each node is then cheap to test. Only one is open at a time.
type cycle struct {
	*Model
	pod    *pod
	static *static

	// avoided counts, by domain, the pods that this one's anti-affinity selects, and avoiding those
	// whose anti-affinity selects this one. Where each node is a domain, the model's rivals stand in for them.
	avoided, avoiding tallies
	// sought counts the pods that match all of its required affinity terms.
	sought tallies
	// founder is whether the pod is the first of a group that seeks itself.
	founder bool
	skews   []skew
	// social is whether other pods can turn this one away but by taking room, and capped whether the Caps can.
	social, capped bool

	feasible []NodeID
	totals   []int64
	scores   []int64
	crowds   crowds
	// finalists are the feasible nodes that can win, and leaders the best of each group.
	finalists, leaders []rank
}

// skew is a hard spread constraint and the counts that it is judged on.
type skew struct {
	counts *tally
	// most is the highest count that a domain may have before the pod joins it.
	most int64
}

// extent is how many nodes a cycle is to be asked about.
type extent bool

const few, many extent = false, true

// begin opens a cycle for a pod that is not bound.
func (m *Model) begin(id PodID, nodes extent) *cycle {
	c, p := &m.cycle, &m.pods[id]
	c.Model, c.pod, c.static = m, p, m.staticOf(p)
	if m.rivals.turnTo(p.class, len(m.nodes)); nodes == many {
		m.rivals.count(len(m.nodes))
	}
	for _, t := range p.class.selectedBy {
		if t.forbids() && t.topology.domains < len(m.nodes) {
			m.addPods(c.avoiding.of(t.topology), t.carriers, 1)
		}
	}
	for _, t := range p.class.terms {
		if t.forbids() && t.topology.domains < len(m.nodes) {
			m.addPods(c.avoided.of(t.topology), t.matches, 1)
		} else if t.requiresAffinity() {
			c.sought.of(t.topology)
		}
	}
	c.founder = len(c.sought) > 0 && slices.Contains(p.class.affine, p.class)
	for _, counts := range c.sought {
		m.addPods(counts, p.class.affine, 1)
		c.founder = c.founder && len(counts.touched) == 0
	}
	for i := range p.class.spreads {
		if s := &p.class.spreads[i]; s.Hard {
			c.skews = append(c.skews, c.newSkew(s))
		}
	}
	c.social = len(c.avoided)+len(c.avoiding)+len(c.rivals.classes)+len(c.sought)+len(c.skews) > 0
	c.capped = m.Caps != Caps{}
	return c
}

func (c *cycle) end() {
	c.avoided.release()
	c.avoiding.release()
	c.sought.release()
	for _, s := range c.skews {
		s.counts.release()
	}
	c.skews = c.skews[:0]
}

func (c *cycle) newSkew(s *spread) skew {
	counts := c.countPeers(s)
	seen := s.topology.borrow()
	defer seen.release()
	least := int64(math.MaxInt32)
	for i := 0; i < len(c.nodes) && least > 0 && len(seen.touched) < s.topology.domains; i++ {
		if n := NodeID(i); c.counts(s, n) {
			seen.add(n, 1)
			least = min(least, counts.at(n))
		}
	}
	if len(seen.touched) < s.MinDomains {
		least = 0
	}
	most := least + int64(s.MaxSkew)
	if s.Labels.Matches(c.pod.class.labels) {
		most--
	}
	return skew{counts: counts, most: most}
}

// countPeers returns a borrowed tally of the pods that a spread constraint counts.
func (c *cycle) countPeers(s *spread) *tally {
	counts := s.topology.borrow()
	for _, peers := range s.matches {
		for _, on := range peers.on {
			if on.pods > on.terminating && c.counts(s, on.node) {
				counts.add(on.node, int64(on.pods-on.terminating))
			}
		}
	}
	return counts
}

// counts reports whether a spread constraint takes a node into account.
func (c *cycle) counts(s *spread, n NodeID) bool {
	static, status := &c.static.nodes[n], c.gauges[n].status
	if status == Gone || (s.HonorAffinity && !static.selected) || (s.HonorTaints && (!static.tolerated || status == Closed)) {
		return false
	}
	return c.pod.Constraints.DefaultSpreads || c.hasSpreadLabels(n, s.Hard)
}

// hasSpreadLabels reports whether a node has the label of every hard, or every soft, constraint.
func (c *cycle) hasSpreadLabels(n NodeID, hard bool) bool {
	for i := range c.pod.class.spreads {
		if s := &c.pod.class.spreads[i]; s.Hard == hard && s.topology.domain[n] == noDomain {
			return false
		}
	}
	return true
}

// passes reports whether a node that has a gap for the pod passes every filter, whatever its status.
func (c *cycle) passes(id NodeID) bool {
	switch {
	case c.static.nodes[id].failed != 0 || (c.capped && c.filterCaps(id) != 0):
		return false
	case !c.pod.plain:
		return c.filter(id) == 0
	default:
		return !c.social || c.filterNeighbours(id) == 0
	}
}

// filter returns every filter that a node fails, whatever its status.
func (c *cycle) filter(id NodeID) Reasons {
	n := &c.nodes[id]
	return c.static.nodes[id].failed |
		HostPorts.when(len(n.ports) > 0 && n.portsTaken(c.pod)) |
		Resources.when(!c.pod.Shape.Requests.Within(c.rooms[id].gap) || n.lacksOthers(c.pod)) |
		AttachLimit.when(len(c.pod.Volumes) > 0 && n.attachesTooMany(c.pod)) |
		c.filterNeighbours(id) |
		c.filterCaps(id)
}

func (c *cycle) filterNeighbours(id NodeID) Reasons {
	failed := c.filterSpread(id) |
		PodAffinity.when(!c.findsCompany(id)) |
		PodAntiAffinity.when(c.avoided.at(id) > 0) |
		ExistingAntiAffinity.when(c.avoiding.at(id) > 0)
	if c.rivals.mayBar(id) && c.gauges[id].status != Gone {
		for _, p := range c.nodes[id].pods {
			failed |= c.rivals.fails[c.pods[p].class.index]
		}
	}
	return failed
}

func (n *node) portsTaken(p *pod) bool {
	return slices.ContainsFunc(p.Constraints.HostPorts, func(port cluster.HostPort) bool { return slices.ContainsFunc(n.ports, port.Conflicts) })
}

// lacks is false for a zero request, even on a node that is over-full.
func (g *gauge) lacks(r cluster.Resource, p *pod) bool {
	return p.Shape.Requests[r] > 0 && p.Shape.Requests[r] > g.offered[r]-g.allocated[r]
}

func (n *node) lacksOthers(p *pod) bool {
	if p.plain {
		return false
	}
	for name, amount := range p.Shape.Other {
		if amount > n.Other[name]-n.other[name] {
			return true
		}
	}
	return false
}

func (n *node) attachesTooMany(p *pod) bool {
	for _, v := range p.Volumes {
		limit, limited := n.AttachLimits[v.Driver]
		if !limited {
			continue
		}
		added := 0
		for _, w := range p.Volumes {
			if w.Driver == v.Driver && n.claims[w.Claim] == 0 {
				added++
			}
		}
		if added > 0 && n.attached[v.Driver]+added > limit {
			return true
		}
	}
	return false
}

// filterSpread gives the verdict of the first constraint that fails, as the scheduler does.
func (c *cycle) filterSpread(n NodeID) Reasons {
	for _, s := range c.skews {
		if s.counts.topology.domain[n] == noDomain {
			return SpreadLabel.when(true)
		}
		if s.counts.at(n) > s.most {
			return Spread.when(true)
		}
	}
	return 0
}

func (c *cycle) findsCompany(n NodeID) bool {
	for _, counts := range c.sought {
		if counts.topology.domain[n] == noDomain || (counts.at(n) == 0 && !c.founder) {
			return false
		}
	}
	return true
}

func (c *cycle) filterCaps(id NodeID) Reasons {
	n := &c.nodes[id]
	failed := PodCap.when(c.Caps.Pods > 0 && len(n.pods) >= c.Caps.Pods)
	for r := range cluster.Resources {
		request, ceiling := c.pod.Shape.Requests[r], c.Caps.Commitment[r]
		failed |= CommitmentCap.when(ceiling > 0 && request > 0 && float64(c.gauges[id].allocated[r]+request) > ceiling*float64(n.allocatable[r])) |
			LoadCap.when(c.Caps.Load && c.pod.Load[r] > c.rooms[id].slack[r])
	}
	return failed
}

// Check returns the filters that a node would fail for an unbound pod if it were open.
func (m *Model) Check(p PodID, n NodeID) Reasons {
	c := m.begin(p, few)
	defer c.end()
	return c.filter(n)
}

// FirstFit returns the first of the nodes that would take an unbound pod if it
// were open, or Nowhere. Skip, which may be nil, leaves nodes out.
func (m *Model) FirstFit(p PodID, nodes []NodeID, skip func(NodeID) bool) NodeID {
	c := m.begin(p, few)
	defer c.end()
	requests := c.pod.Shape.Requests
	for _, n := range nodes {
		if requests.Within(m.rooms[n].gap) && c.passes(n) && (skip == nil || !skip(n)) {
			return n
		}
	}
	return Nowhere
}

// Eligible reports whether a node could take the pod if no other pod were in the way.
func (m *Model) Eligible(p PodID, n NodeID) bool {
	return m.staticOf(&m.pods[p]).nodes[n].failed == 0
}

// OnlyPlatformDiffers reports whether a node would be Eligible for the pod without KeepPlatforms, and is not with it.
func (m *Model) OnlyPlatformDiffers(p PodID, n NodeID) bool {
	return m.staticOf(&m.pods[p]).nodes[n].failed == OtherPlatform.when(true)
}

// Accompanied reports whether a bound pod has the neighbours that its required
// pod affinity asks for. The scheduler checks that only when it places the pod,
// so moving a neighbour can leave it alone.
func (m *Model) Accompanied(p PodID) bool {
	n := m.pods[p].node
	m.move(p, Nowhere)
	defer m.move(p, n)
	c := m.begin(p, few)
	defer c.end()
	return c.findsCompany(n)
}

// Seeks reports whether a pod's required pod affinity selects another pod.
func (m *Model) Seeks(p, other PodID) bool {
	return slices.Contains(m.pods[p].class.affine, m.pods[other].class)
}
