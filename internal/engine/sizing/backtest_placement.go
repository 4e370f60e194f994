package sizing

import (
	"cmp"
	"container/heap"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file places pods on the simulated nodes of a backtest. A backtest replays the usage history on those nodes, to
// find how far above its usage a container's request has to be.

// A backtest simulates about maxTestNodes nodes. A small cluster is placed several times, up to
// maxPlacements, in different orders. A large cluster is placed once, and a sample of its nodes is kept.
const (
	maxTestNodes  = 500
	maxPlacements = 20
)

// placeAll creates the simulated nodes. Each pod goes on a node of the size that its node of today has or will have.
func (b *backtest) placeAll(podsByNodeSize map[cluster.Amounts][]testPod) {
	sizes := slices.SortedFunc(maps.Keys(podsByNodeSize), func(x, y cluster.Amounts) int { return slices.Compare(x[:], y[:]) })
	for _, size := range sizes {
		b.nodesNeeded += nodesFor(podsByNodeSize[size], size)
	}
	placements := min(maxPlacements, max(1, maxTestNodes/max(1, b.nodesNeeded)))
	sampleRate := min(1, maxTestNodes/float64(b.nodesNeeded))
	for seed := range placements {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		for _, size := range sizes {
			b.place(podsByNodeSize[size], size, random, sampleRate)
		}
	}
}

// nodesFor returns how many nodes of one size the pods fill.
func nodesFor(pods []testPod, allocatable cluster.Amounts) int {
	const podsPerNode = 110
	var total cluster.Amounts
	for _, pod := range pods {
		total = total.Plus(pod.size)
	}
	return min(len(pods), int(math.Ceil(max(total.Share(allocatable), float64(len(pods))/podsPerNode))))
}

// place spreads pods over new nodes as least-allocated scoring would.
// Each node joins the backtest with the probability sampleRate.
func (b *backtest) place(pods []testPod, allocatable cluster.Amounts, random *rand.Rand, sampleRate float64) {
	queue := shuffleLargeFirst(pods, allocatable, random)
	nodes := make(emptiestFirst, nodesFor(pods, allocatable))
	sampled := map[*testNode]bool{}
	for i := range nodes {
		nodes[i] = &testNode{allocatable: allocatable}
		if random.Float64() < sampleRate {
			sampled[nodes[i]] = true
			b.nodes = append(b.nodes, nodes[i])
		}
	}
	for _, pod := range queue {
		at := nodes.choose(pod.testPod)
		node := nodes[at]
		node.containers = append(node.containers, pod.containers...)
		node.placed = node.placed.Plus(pod.size)
		node.fullness = node.placed.Share(allocatable)
		heap.Fix(&nodes, at)
		if sampled[node] {
			b.nodesOfPod[pod.index] = append(b.nodesOfPod[pod.index], node)
		}
	}
}

// queuedPod is a pod that waits to be placed. A higher rank is placed sooner.
type queuedPod struct {
	*testPod
	rank float64
}

// shuffleLargeFirst returns the pods in a random order in which the larger ones tend to come first.
func shuffleLargeFirst(pods []testPod, allocatable cluster.Amounts, random *rand.Rand) []queuedPod {
	queue := make([]queuedPod, len(pods))
	for i := range pods {
		queue[i] = queuedPod{testPod: &pods[i], rank: pods[i].size.Share(allocatable) * (0.5 + random.Float64())}
	}
	slices.SortStableFunc(queue, func(x, y queuedPod) int { return cmp.Compare(y.rank, x.rank) })
	return queue
}

// emptiestFirst is a heap of a fixed set of nodes, with the least full node on top.
type emptiestFirst []*testNode

// choose returns the position of the emptiest node near the top of the heap that has no replica of the pod yet,
// because the scheduler's default spreading also keeps replicas apart. If they all have one, it returns the top.
func (h *emptiestFirst) choose(pod *testPod) int {
	const nearTop = 31 // These are the first five levels of the heap.
	best := -1
	for i, node := range (*h)[:min(len(*h), nearTop)] {
		if (best < 0 || h.Less(i, best)) && !slices.Contains(node.containers, pod.containers[0]) {
			best = i
		}
	}
	return max(0, best)
}

func (h *emptiestFirst) Len() int { return len(*h) }

func (h *emptiestFirst) Less(i, j int) bool { return (*h)[i].fullness < (*h)[j].fullness }

func (h *emptiestFirst) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }

func (h *emptiestFirst) Push(any) { panic("the set of nodes is fixed") }

func (h *emptiestFirst) Pop() any { panic("the set of nodes is fixed") }
