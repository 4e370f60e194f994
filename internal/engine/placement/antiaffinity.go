package placement

// antiAffinityIndex finds the pods that may not share a node with the pods of one class, by the required anti-affinity of
// either side. A class is a set of pods with the same namespace, labels and constraints. The index covers only topologies
// in which each node is its own domain, such as the hostname.
//
// It is kept from one scheduling cycle to the next, because the next pod is often a replica of the last, and a selector may
// match thousands of pods.
type antiAffinityIndex struct {
	// class is the class of the pod that is being placed, or nil.
	class *class
	// conflicts lists the classes whose pods may not share a node with it.
	conflicts []*class
	// reasons gives, by class index, the filters that a node fails if it has a pod of that class.
	reasons []Reasons
	// podsByNode counts the pods of the conflicting classes. It is valid only if counted is true.
	podsByNode []int32
	counted    bool
}

func (x *antiAffinityIndex) reset() {
	for _, c := range x.conflicts {
		x.reasons[c.index] = 0
	}
	x.class = nil
	x.conflicts = x.conflicts[:0]
	x.counted = false
}

// setClass finds the classes that conflict with a class, unless that is the one that the index has already.
func (x *antiAffinityIndex) setClass(c *class, nodeCount int) {
	if x.class == c {
		return
	}
	x.reset()
	x.class = c
	for _, t := range c.selectedBy {
		if t.requiresAntiAffinity() && t.topology.domains == nodeCount {
			x.addConflicts(t.owners, ExistingAntiAffinity)
		}
	}
	for _, t := range c.terms {
		if t.requiresAntiAffinity() && t.topology.domains == nodeCount {
			x.addConflicts(t.matches, PodAntiAffinity)
		}
	}
}

func (x *antiAffinityIndex) addConflicts(classes []*class, reason Reason) {
	for _, c := range classes {
		if x.reasons[c.index] == 0 {
			x.conflicts = append(x.conflicts, c)
		}
		x.reasons[c.index] |= reason.when(true)
	}
}

// countByNode fills podsByNode. That is worth its cost only if many nodes are to be filtered.
func (x *antiAffinityIndex) countByNode(nodeCount int) {
	if x.counted || len(x.conflicts) == 0 {
		return
	}
	x.podsByNode = resized(x.podsByNode, nodeCount)
	clear(x.podsByNode)
	for _, c := range x.conflicts {
		for _, count := range c.counts {
			x.podsByNode[count.node] += count.pods
		}
	}
	x.counted = true
}

// addPods keeps podsByNode up to date when pods of a class join a node or, with a negative delta, leave it.
func (x *antiAffinityIndex) addPods(c *class, n NodeID, delta int32) {
	if x.counted && x.reasons[c.index] != 0 {
		x.podsByNode[n] += delta
	}
}

// mayConflict is false if a node is known to have no conflicting pod.
func (x *antiAffinityIndex) mayConflict(n NodeID) bool {
	return len(x.conflicts) > 0 && (!x.counted || x.podsByNode[n] > 0)
}

// keepWithoutConflict keeps, in place, the nodes that have no conflicting pod. It needs countByNode to have been called.
func (x *antiAffinityIndex) keepWithoutConflict(nodes []NodeID) []NodeID {
	podsByNode, kept := x.podsByNode, 0
	for _, n := range nodes {
		nodes[kept] = n
		kept += oneIf(podsByNode[n] == 0)
	}
	return nodes[:kept]
}
