package whatif

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Model is a model of the scheduler, with the operations that drains and searches share, such as placing and evicting a
// pod. The methods that go by a pod's size take only the pods of the Layout that it was built from, not those that were
// added later.
type Model struct {
	*placement.Model
	// Effort counts the attempts to place a pod. A search can use it to bound its work without a clock.
	Effort int

	// allocatable is the sum over all nodes.
	allocatable cluster.Amounts
	// builtPods is the number of pods in the Layout.
	builtPods int
	// sizes is nil until first needed.
	sizes *sizeIndex
}

// sizeIndex orders all the pods once, so that sorting any of them compares only integers.
type sizeIndex struct {
	// size and rank are indexed by pod. Rank is the pod's position in largestFirst.
	size         []float64
	rank         []placement.PodID
	largestFirst []placement.PodID
}

// Share returns the size of some requests: their share of the whole cluster's allocatable, in CPU or in memory, whichever
// is larger.
func (m *Model) Share(requests cluster.Amounts) float64 { return requests.Share(m.allocatable) }

// Size returns the Share of a pod's requests.
func (m *Model) Size(p placement.PodID) float64 { return m.sizeIndex().size[p] }

// SortLargestFirst sorts pods by Size, and those of equal size by ID.
func (m *Model) SortLargestFirst(pods []placement.PodID) {
	index := m.sizeIndex()
	for i, p := range pods {
		pods[i] = index.rank[p]
	}
	slices.Sort(pods)
	for i, rank := range pods {
		pods[i] = index.largestFirst[rank]
	}
}

func (m *Model) sizeIndex() *sizeIndex {
	if m.sizes != nil {
		return m.sizes
	}
	index := &sizeIndex{rank: make([]placement.PodID, m.builtPods)}
	for p := range placement.PodID(m.builtPods) {
		index.size = append(index.size, m.Share(m.Pod(p).Shape.Requests))
		index.largestFirst = append(index.largestFirst, p)
	}
	slices.SortFunc(index.largestFirst, func(a, b placement.PodID) int {
		return cmp.Or(cmp.Compare(index.size[b], index.size[a]), cmp.Compare(a, b))
	})
	for rank, p := range index.largestFirst {
		index.rank[p] = placement.PodID(rank)
	}
	m.sizes = index
	return index
}

// NeedsAnotherNode reports whether a pod needs another node when its own goes.
// That is false for a DaemonSet's pod, a static pod, and one that is terminating already.
func (m *Model) NeedsAnotherNode(p placement.PodID) bool {
	pod := m.Pod(p)
	return pod.Extra || (!pod.PerNode && !pod.Terminating)
}

// PodsToDrain returns the pods on some nodes that would need another node, largest first.
func (m *Model) PodsToDrain(nodes ...placement.NodeID) []placement.PodID {
	var pods []placement.PodID
	for _, n := range nodes {
		for _, p := range m.PodsOn(n) {
			if m.NeedsAnotherNode(p) {
				pods = append(pods, p)
			}
		}
	}
	m.SortLargestFirst(pods)
	return pods
}

// Place binds an unbound pod where the scheduler would, and reports whether any node took it.
func (m *Model) Place(p placement.PodID) bool {
	m.Effort++
	n := m.Schedule(p)
	if n == placement.Nowhere {
		return false
	}
	m.Bind(p, n)
	return true
}

// Evict takes a pod off its node and places it again. If no node takes it, it stays unbound and Evict returns false.
func (m *Model) Evict(p placement.PodID) bool {
	m.Bind(p, placement.Nowhere)
	return m.Place(p)
}

// SetStatuses gives several nodes the same status.
func (m *Model) SetStatuses(nodes []placement.NodeID, status placement.Status) {
	for _, n := range nodes {
		m.SetStatus(n, status)
	}
}
