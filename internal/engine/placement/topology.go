package placement

// topology numbers the values that one label has across the nodes.
type topology struct {
	// domain is indexed by node, and is noDomain where the label is missing.
	domain  []int32
	domains int
	// partial is whether any node lacks the label.
	partial bool
	numbers map[string]int32
	// spare holds tallies that are not in use.
	spare []*tally
}

const noDomain = -1

func (m *Model) topology(key string) *topology {
	if t := m.topologies[key]; t != nil {
		return t
	}
	t := &topology{numbers: map[string]int32{}}
	for i := range m.nodes {
		t.addNode(m.nodes[i].Labels, key)
	}
	m.topologies[key] = t
	return t
}

func (t *topology) addNode(labels map[string]string, key string) {
	value, labelled := labels[key]
	if !labelled {
		t.domain, t.partial = append(t.domain, noDomain), true
		return
	}
	if _, known := t.numbers[value]; !known {
		t.numbers[value], t.spare = int32(t.domains), nil // the spare tallies are now too short
		t.domains++
	}
	t.domain = append(t.domain, t.numbers[value])
}

// tally is a number for each domain of a topology. Clearing it costs only as
// much as filling it did, which matters when every node is a domain.
type tally struct {
	topology *topology
	values   []int64
	touched  []int32
}

// at returns the number for a node's domain, or zero if it is in none.
func (t *tally) at(n NodeID) int64 {
	if d := t.topology.domain[n]; d != noDomain {
		return t.values[d]
	}
	return 0
}

func (t *tally) add(n NodeID, delta int64) {
	d := t.topology.domain[n]
	if d == noDomain {
		return
	}
	if t.values[d] == 0 {
		t.touched = append(t.touched, d)
	}
	t.values[d] += delta
}

func (t *topology) borrow() *tally {
	if last := len(t.spare) - 1; last >= 0 {
		tally := t.spare[last]
		t.spare = t.spare[:last]
		return tally
	}
	return &tally{topology: t, values: make([]int64, t.domains)}
}

func (t *tally) release() {
	for _, d := range t.touched {
		t.values[d] = 0
	}
	t.touched = t.touched[:0]
	t.topology.spare = append(t.topology.spare, t)
}

// tallies holds at most one tally for each topology.
type tallies []*tally

func (ts *tallies) of(t *topology) *tally {
	for _, tally := range *ts {
		if tally.topology == t {
			return tally
		}
	}
	*ts = append(*ts, t.borrow())
	return (*ts)[len(*ts)-1]
}

// at returns the sum of the numbers for a node's domains.
func (ts tallies) at(n NodeID) int64 {
	var sum int64
	for _, t := range ts {
		sum += t.at(n)
	}
	return sum
}

func (ts *tallies) release() {
	for _, t := range *ts {
		t.release()
	}
	*ts = (*ts)[:0]
}

// addPods adds weight to a tally for each pod of the classes that is on a node that exists.
func (m *Model) addPods(to *tally, classes []*class, weight int64) {
	for _, c := range classes {
		for _, on := range c.on {
			if m.gauges[on.node].status != Gone {
				to.add(on.node, weight*int64(on.pods))
			}
		}
	}
}
