package sizing

import (
	"cmp"
	"container/heap"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	// A backtest simulates about this many nodes: several placements of a
	// small cluster, or a sample of one placement of a large one.
	backtestNodes      = 500
	backtestPlacements = 20
	// A container has shifted if its later use passes its earlier peak by this
	// factor. No margin foresees that, so it says nothing about which is right.
	shiftFactor = 1.3
)

// backtest finds the leanest margins under which full nodes would have held.
//
// The scheduler may fill any node to the brim with any mix of pods. So pods
// are dealt onto nodes blindly, and a node holds at a step if its pods use no
// more than they request between them. That test does not depend on how full
// the node happened to be, so one replay serves every margin. Only containers
// whose requests depend on the margin take part: they have to hold by
// themselves, never on a database's slack.
type backtest struct {
	*Sizes
	// fitting is the preset whose margins are being chosen.
	fitting  *fittedPreset
	members  map[*usage.Profile]*member
	enrolled []*member
	nodes    []*testNode
	// needed is how many nodes the pods that take part fill at their high levels.
	needed int
	// nodesOf is indexed by pod.
	nodesOf [][]*testNode
}

// member is a container that takes part, for one resource or both.
type member struct {
	takesPart [cluster.Resources]bool
	// fitted is what was known before the later history, and all is what is known now.
	fitted, all [cluster.Resources]usage.Levels
	shifted     bool
	replicas    int
	// today is its requests, and node its workload's smallest node.
	today, node cluster.Amounts
	// asks is its request, fitted and refitted, under the margin that is being tried.
	asks [2]float64
}

// request returns what a margin would really give the member, as requestByMethod does.
func (m *member) request(l ladder, r cluster.Resource, by margin, levels usage.Levels) float64 {
	request := max(by.level(levels)*by.factor, l.burstFloor(r, levels, m.node))
	return max(float64(smallest(r)), unlessNeverExceeded(request, levels, float64(m.today[r])))
}

type testNode struct {
	allocatable cluster.Amounts
	members     []*member
	// share is how full the node is while pods are dealt.
	share float64
	sum   cluster.Amounts
	// load is the summed use at each step of the window. After the replay,
	// it is sorted, and late is its later part, sorted.
	load, late [cluster.Resources][]float32
}

func newBacktest(s *Sizes) *backtest {
	b := &backtest{Sizes: s, members: map[*usage.Profile]*member{}, nodesOf: make([][]*testNode, len(s.cluster.Pods))}
	byShape := map[cluster.Amounts][]testPod{}
	for _, w := range s.Workloads {
		pod := b.enrol(w)
		for _, p := range w.Pods {
			if len(pod.members) > 0 && p.Live() && p.Node != nil && p.Node.Allocatable[cluster.CPU] > 0 && p.Node.Allocatable[cluster.Memory] > 0 {
				pod.index = p.Index
				byShape[p.Node.Allocatable] = append(byShape[p.Node.Allocatable], pod)
			}
		}
	}
	shapes := slices.SortedFunc(maps.Keys(byShape), func(x, y cluster.Amounts) int { return slices.Compare(x[:], y[:]) })
	needed := 0
	for _, shape := range shapes {
		needed += nodesFor(byShape[shape], shape)
	}
	b.needed = needed
	for seed := range min(backtestPlacements, max(1, backtestNodes/max(1, needed))) {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		for _, shape := range shapes {
			b.deal(byShape[shape], shape, random, min(1, backtestNodes/float64(needed)))
		}
	}
	return b
}

// testPod is a pod with the size that it is dealt by.
type testPod struct {
	index   int
	size    cluster.Amounts
	members []*member
}

func (b *backtest) enrol(w *Workload) testPod {
	var pod testPod
	for _, c := range w.Containers {
		if c.Type == v1alpha1.ContainerInit {
			continue
		}
		m := &member{today: c.Requests, node: w.node, replicas: len(w.LivePods())}
		for r := range cluster.Resources {
			if m.takesPart[r] = b.backtested(w, c, r); !m.takesPart[r] {
				pod.size[r] += c.Requests[r]
				continue
			}
			m.fitted[r], m.all[r] = c.Profile.Early[r], c.Profile.All[r]
			later := m.all[r].High
			if r == cluster.Memory {
				later = m.all[r].Peak
			}
			if later > shiftFactor*m.fitted[r].Peak {
				m.fitted[r], m.shifted = m.all[r], true
			}
			pod.size[r] += int64(m.all[r].High)
		}
		if m.takesPart[cluster.CPU] || m.takesPart[cluster.Memory] {
			b.members[c.Profile], b.enrolled, pod.members = m, append(b.enrolled, m), append(pod.members, m)
		}
	}
	return pod
}

func nodesFor(pods []testPod, shape cluster.Amounts) int {
	const podsPerNode = 110
	var total cluster.Amounts
	for _, pod := range pods {
		total = total.Plus(pod.size)
	}
	return min(len(pods), int(math.Ceil(max(total.Share(shape), float64(len(pods))/podsPerNode))))
}

// deal spreads pods as least-allocated scoring would, in a shuffled order with
// the larger ones tending to come first. It keeps a share of the nodes.
func (b *backtest) deal(pods []testPod, shape cluster.Amounts, random *rand.Rand, keep float64) {
	type ticket struct {
		pod  *testPod
		turn float64
	}
	order := make([]ticket, len(pods))
	for i := range pods {
		order[i] = ticket{&pods[i], pods[i].size.Share(shape) * (0.5 + random.Float64())}
	}
	slices.SortStableFunc(order, func(x, y ticket) int { return cmp.Compare(y.turn, x.turn) })

	nodes := make(emptiestFirst, nodesFor(pods, shape))
	kept := map[*testNode]bool{}
	for i := range nodes {
		nodes[i] = &testNode{allocatable: shape}
		if random.Float64() < keep {
			kept[nodes[i]], b.nodes = true, append(b.nodes, nodes[i])
		}
	}
	for _, t := range order {
		at := nodes.choose(t.pod)
		node := nodes[at]
		node.sum, node.members = node.sum.Plus(t.pod.size), append(node.members, t.pod.members...)
		node.share = node.sum.Share(shape)
		heap.Fix(&nodes, at)
		if kept[node] {
			b.nodesOf[t.pod.index] = append(b.nodesOf[t.pod.index], node)
		}
	}
}

// emptiestFirst is a heap of a fixed set of nodes.
type emptiestFirst []*testNode

// choose returns the emptiest node that has no replica of the pod yet, if one
// is near the top: the scheduler's default spreading keeps replicas apart too.
func (h *emptiestFirst) choose(pod *testPod) int {
	const nearTop = 31
	best := -1
	for i, node := range (*h)[:min(len(*h), nearTop)] {
		if (best < 0 || h.Less(i, best)) && !slices.Contains(node.members, pod.members[0]) {
			best = i
		}
	}
	return max(0, best)
}

func (h *emptiestFirst) Len() int           { return len(*h) }
func (h *emptiestFirst) Less(i, j int) bool { return (*h)[i].share < (*h)[j].share }
func (h *emptiestFirst) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *emptiestFirst) Push(any)           { panic("the set of nodes is fixed") }
func (h *emptiestFirst) Pop() any           { panic("the set of nodes is fixed") }

func (b *backtest) replay() error {
	u := b.usage
	for _, node := range b.nodes {
		for r := range cluster.Resources {
			node.load[r] = make([]float32, u.Grid.Steps-u.From)
		}
	}
	player := usage.Player{Add: b.add, Wanted: make([]bool, len(b.nodesOf))}
	for pod, nodes := range b.nodesOf {
		player.Wanted[pod] = len(nodes) > 0
	}
	err := u.Replay(usage.FromSiblings, player, player) // two blocks share no step
	var group sync.WaitGroup
	for r := range cluster.Resources {
		group.Go(func() {
			for _, node := range b.nodes {
				node.late[r] = sortedLoads(node.load[r][u.Split-u.From:])
				node.load[r] = sortedLoads(node.load[r])
			}
		})
	}
	group.Wait()
	return err
}

// add takes the lanes of one profile.
func (b *backtest) add(first int, lanes []usage.Lane) {
	if len(lanes) == 0 || b.members[lanes[0].Profile] == nil {
		return
	}
	takesPart := b.members[lanes[0].Profile].takesPart
	for i := range lanes {
		for _, node := range b.nodesOf[lanes[i].PodIndex] {
			for r := range cluster.Resources {
				if takesPart[r] {
					addSamples(node.load[r][first-b.usage.From:], lanes[i].Use[r])
				}
			}
		}
	}
}

func addSamples(sums, samples []float32) {
	sums = sums[:len(samples)]
	for i, v := range samples {
		if !usage.IsGap(v) {
			sums[i] += v
		}
	}
}

// sortedLoads leaves out the steps with no load at all: they are gaps, and must not count as held.
func sortedLoads(loads []float32) []float32 {
	loads = slices.DeleteFunc(slices.Clone(loads), func(load float32) bool { return load == 0 })
	// Positive numbers are in the order of their bits, so they are sorted a byte at a time, which is five times as fast.
	spare := make([]float32, len(loads))
	for shift := 0; shift < 32; shift += 8 {
		var starts [257]int
		for _, load := range loads {
			starts[int(uint8(math.Float32bits(load)>>shift))+1]++
		}
		for i := range 256 {
			starts[i+1] += starts[i]
		}
		for _, load := range loads {
			at := &starts[uint8(math.Float32bits(load)>>shift)]
			spare[*at] = load
			*at++
		}
		loads, spare = spare, loads
	}
	return loads
}
