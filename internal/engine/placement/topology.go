package placement

// topology divides the nodes by the value of one label. The nodes that share a value are a domain, such as a zone.
type topology struct {
	// domainOf gives each node's domain, numbered from 0, or noDomain if the node lacks the label.
	domainOf []int32
	// domains is the number of domains.
	domains int
	// partial is true if any node lacks the label.
	partial       bool
	domainByValue map[string]int32
	// unused holds domainSums that have been released, for borrow to use again.
	unused []*domainSums
}

const noDomain = -1

// topology returns the topology of a node label.
func (m *Model) topology(key string) *topology {
	if t := m.topologies[key]; t != nil {
		return t
	}
	t := &topology{domainByValue: map[string]int32{}}
	for i := range m.nodes {
		t.addNode(m.nodes[i].Labels, key)
	}
	m.topologies[key] = t
	return t
}

func (t *topology) addNode(labels map[string]string, key string) {
	value, labelled := labels[key]
	if !labelled {
		t.domainOf = append(t.domainOf, noDomain)
		t.partial = true
		return
	}
	if _, known := t.domainByValue[value]; !known {
		t.domainByValue[value] = int32(t.domains)
		t.domains++
		t.unused = nil // They have no entry for the new domain.
	}
	t.domainOf = append(t.domainOf, t.domainByValue[value])
}

// countDomains counts the domains of some nodes. All the nodes that lack the label count as one more.
func (t *topology) countDomains(nodes []NodeID) int {
	seen := t.borrow()
	defer seen.release()
	unlabelled := false
	for _, n := range nodes {
		seen.add(n, 1)
		unlabelled = unlabelled || t.domainOf[n] == noDomain
		if len(seen.touched) == t.domains && unlabelled == t.partial {
			break
		}
	}
	return len(seen.touched) + oneIf(unlabelled)
}

// domainSums holds a sum for each domain of a topology, usually a count of pods.
type domainSums struct {
	topology *topology
	sums     []int64
	// touched lists the domains that have been added to. With it, clearing costs
	// only as much as filling did, which matters when every node is a domain.
	touched []int32
	// permanent is true if the sums belong to a cache, and were not borrowed.
	permanent bool
}

// borrow returns sums that are all zero. The caller must release them.
func (t *topology) borrow() *domainSums {
	if len(t.unused) == 0 {
		return &domainSums{topology: t, sums: make([]int64, t.domains)}
	}
	last := len(t.unused) - 1
	sums := t.unused[last]
	t.unused = t.unused[:last]
	return sums
}

// release clears borrowed sums and gives them back to their topology. It leaves permanent ones as they are.
func (s *domainSums) release() {
	if s.permanent {
		return
	}
	for _, domain := range s.touched {
		s.sums[domain] = 0
	}
	s.touched = s.touched[:0]
	s.topology.unused = append(s.topology.unused, s)
}

// at returns the sum for a node's domain, or zero if the node is in none.
func (s *domainSums) at(n NodeID) int64 {
	if domain := s.topology.domainOf[n]; domain != noDomain {
		return s.sums[domain]
	}
	return 0
}

// add adds to the sum for a node's domain, if the node is in one.
func (s *domainSums) add(n NodeID, delta int64) {
	domain := s.topology.domainOf[n]
	if domain == noDomain {
		return
	}
	if s.sums[domain] == 0 {
		s.touched = append(s.touched, domain)
	}
	s.sums[domain] += delta
}

// topologySums holds borrowed domainSums, at most one for each topology.
type topologySums []*domainSums

// of returns the sums for a topology, and borrows them if there are none yet.
func (all *topologySums) of(t *topology) *domainSums {
	for _, sums := range *all {
		if sums.topology == t {
			return sums
		}
	}
	sums := t.borrow()
	*all = append(*all, sums)
	return sums
}

// at adds up the sums for all of a node's domains.
func (all topologySums) at(n NodeID) int64 {
	var total int64
	for _, sums := range all {
		total += sums.at(n)
	}
	return total
}

func (all *topologySums) release() {
	for _, sums := range *all {
		sums.release()
	}
	*all = (*all)[:0]
}

// sumPods adds a weight to the sums for each pod of the classes, which are sets of pods with the same labels and
// constraints. It leaves out the pods on nodes that are Gone.
func (m *Model) sumPods(sums *domainSums, classes []*class, weight int64) {
	for _, c := range classes {
		for _, count := range c.counts {
			if m.Status(count.node) != Gone {
				sums.add(count.node, weight*int64(count.pods))
			}
		}
	}
}
