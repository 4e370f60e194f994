package placement

import "math"

// spreadCounter counts the pods that one DoNotSchedule topology spread constraint selects, which are called its peers. It
// keeps the counts from one scheduling cycle to the next, and updates only the nodes that have changed. Without it, a
// workload that has pods on most nodes would cost a pass over the cluster for each of its pods.
type spreadCounter struct {
	// position is how far the counter has read the model's log of changed nodes.
	position logPosition
	// nodes has what each node adds to the counts below.
	nodes []spreadNode
	peers *domainSums
	// countedDomains are those with a node that the constraint takes into account.
	// usableDomains are those with an open node that the pod's selector and tolerations allow.
	countedDomains, usableDomains domainSet
}

// spreadCounterKey identifies a counter. Which nodes a constraint counts depends on the pod's node affinity and
// tolerations, so the key includes static, which has the results for those.
type spreadCounterKey struct {
	spread *spread
	static *static
}

// spreadNode is one node's part in a spreadCounter.
type spreadNode struct {
	peers           int32
	counted, usable bool
}

// A constraint gets a counter once its peers are on this many nodes, and on this share of all nodes. With fewer, counting
// afresh is as cheap. It gets none if its peers fall into many classes (sets of pods with the same labels and constraints),
// since each class would need its own counter.
const (
	counterLeastNodes  = 64
	counterLeastShare  = 0.125
	counterMostClasses = 16
)

// spreadCounter returns a constraint's counter, brought up to date, or nil if the constraint is not worth one.
func (c *cycle) spreadCounter(s *spread) *spreadCounter {
	if len(s.matches) > counterMostClasses {
		return nil
	}
	nodesWithPeers := 0
	for _, class := range s.matches {
		nodesWithPeers += len(class.counts)
	}
	if nodesWithPeers < counterLeastNodes || float64(nodesWithPeers) < counterLeastShare*float64(len(c.nodes)) {
		return nil
	}
	key := spreadCounterKey{s, c.static}
	counter := c.spreadCounters[key]
	if counter == nil {
		counter = &spreadCounter{}
		c.spreadCounters[key] = counter
	}
	changed, complete := c.changedNodes.readSince(&counter.position)
	if complete {
		for _, n := range changed {
			counter.set(n, c.spreadNode(s, n))
		}
		return counter
	}
	counter.reset(s.topology)
	for i := range c.nodes {
		counter.set(NodeID(i), c.spreadNode(s, NodeID(i)))
	}
	return counter
}

func (c *cycle) spreadNode(s *spread, n NodeID) spreadNode {
	node := spreadNode{
		counted: c.spreadCounts(s, n),
		usable:  c.Status(n) == Open && c.static.nodes[n].failedBeforeResources() == 0,
	}
	if node.counted {
		for _, class := range s.matches {
			node.peers += class.livePodsOn(n)
		}
	}
	return node
}

func (x *spreadCounter) reset(t *topology) {
	x.nodes = make([]spreadNode, len(t.domainOf))
	x.peers = &domainSums{topology: t, sums: make([]int64, t.domains), permanent: true}
	x.countedDomains = newDomainSet(t.domains)
	x.usableDomains = newDomainSet(t.domains)
}

// set replaces what a node adds to the counts.
func (x *spreadCounter) set(n NodeID, now spreadNode) {
	before, domain := x.nodes[n], x.peers.topology.domainOf[n]
	if now == before || domain == noDomain {
		return
	}
	peersBefore := x.peers.sums[domain]
	peersNow := peersBefore + int64(now.peers-before.peers)
	x.nodes[n] = now
	x.peers.sums[domain] = peersNow
	x.countedDomains.update(domain, oneIf(now.counted)-oneIf(before.counted), peersBefore, peersNow)
	x.usableDomains.update(domain, oneIf(now.usable)-oneIf(before.usable), peersBefore, peersNow)
}

// domainSet is the domains that have at least one node of some kind. It knows the lowest count of peers among them.
type domainSet struct {
	// nodes counts the nodes of that kind by domain.
	nodes []int
	// domains is the number of domains in the set, and domainsByPeers divides it by their count of peers.
	domains        int
	domainsByPeers map[int64]int
}

func newDomainSet(domains int) domainSet {
	return domainSet{nodes: make([]int, domains), domainsByPeers: map[int64]int{}}
}

// update records that a domain has gained or lost nodes of the set's kind, or that its count of peers has changed.
func (s *domainSet) update(domain int32, addedNodes int, peersBefore, peersNow int64) {
	if s.nodes[domain] > 0 {
		s.domains--
		s.domainsByPeers[peersBefore]--
		if s.domainsByPeers[peersBefore] == 0 {
			delete(s.domainsByPeers, peersBefore)
		}
	}
	s.nodes[domain] += addedNodes
	if s.nodes[domain] > 0 {
		s.domains++
		s.domainsByPeers[peersNow]++
	}
}

// lowest returns the fewest peers that any domain of the set has, or math.MaxInt32 if the set is empty.
func (s *domainSet) lowest() int64 {
	lowest := int64(math.MaxInt32)
	for peers := range s.domainsByPeers {
		lowest = min(lowest, peers)
	}
	return lowest
}
