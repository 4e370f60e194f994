package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/instancetype"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file makes a plan with other instance types. Sizes decide which types are cheapest, and the size of the nodes decides
// the margins. So it takes the types that suit the plan with today's types, sizes the workloads again for those, and
// offers such nodes to the usual search for nodes to retire.

const (
	// fewPods is the most pods for which several sizes of node are tried, and a tighter offer too. With more, the estimates are good enough.
	fewPods = 2000
	// sizesTried is how many sizes of node are tried then.
	sizesTried = 3
)

// poolAssignment says which pool each pod has its room in. It is taken from the plan with today's types.
type poolAssignment struct {
	pools      []*instancetype.Pool
	ofPod      map[*cluster.Pod]*instancetype.Pool
	ofWorkload map[*cluster.Workload]*instancetype.Pool
	// general is the largest pool that takes any pod, or nil. It gets the pods that have never had a node.
	general *instancetype.Pool
	// pinned has the nodes that cannot be drained.
	pinned map[*cluster.Node]bool
}

// typeChoice is a mix of instance types for each of the pools that change.
type typeChoice struct {
	*poolAssignment
	mixes map[*instancetype.Pool]*instancetype.Mix
}

// assignPools records where a plan with today's types leaves each pod.
func (p *Plan) assignPools() *poolAssignment {
	a := &poolAssignment{
		pools: instancetype.Pools(p.cluster, p.policy), pinned: map[*cluster.Node]bool{},
		ofPod: map[*cluster.Pod]*instancetype.Pool{}, ofWorkload: map[*cluster.Workload]*instancetype.Pool{},
	}
	ofNode := make([]*instancetype.Pool, len(p.cluster.Nodes))
	for _, pool := range a.pools {
		for _, node := range pool.Nodes {
			ofNode[node.Index] = pool
			a.pinned[node] = len(p.nodes.Nodes[node.Index].Pins) > 0
		}
		if !pool.Example().Dedicated() && (a.general == nil || len(pool.Nodes) > len(a.general.Nodes)) {
			a.general = pool
		}
	}
	for i, pod := range p.pods {
		if n := p.nodes.Placement[i]; n != placement.Nowhere {
			a.ofPod[pod.Pod] = ofNode[n]
			a.ofWorkload[pod.Workload] = ofNode[n]
		}
	}
	return a
}

// demands returns what the plan's pods need of each pool at the busiest time.
func (p *Plan) demands(a *poolAssignment) map[*instancetype.Pool]*instancetype.Demand {
	demands := map[*instancetype.Pool]*instancetype.Demand{}
	ofExample := map[*cluster.Node]*instancetype.Demand{}
	for _, pool := range a.pools {
		demands[pool] = &instancetype.Demand{Pinned: slices.DeleteFunc(slices.Clone(pool.Nodes), func(n *cluster.Node) bool { return !a.pinned[n] })}
		ofExample[pool.Example()] = demands[pool]
	}
	absent := make([]bool, len(p.pods))
	for i, pod := range p.pods {
		absent[i] = pod.Extra || pod.Terminating
	}
	for _, id := range p.demand.atPeaks {
		absent[id] = false
	}
	for i, pod := range p.pods {
		pool, placed := a.ofPod[pod.Pod]
		if !placed && pod.Extra {
			pool = cmp.Or(a.ofWorkload[pod.Workload], a.general)
		}
		switch d := ofExample[pod.Node]; {
		case absent[i]:
		case pod.PerNode && d != nil:
			d.Daemons = d.Daemons.Plus(pod.Shape.Requests)
			d.DaemonPods++
		case !pod.PerNode && pool != nil:
			demands[pool].Add(pod, p.peakOf(pod))
		}
	}
	return demands
}

func (p *Plan) peakOf(pod placement.Pod) (peak cluster.Amounts) {
	if pod.Workload.Past {
		return pod.Load
	}
	for r := range cluster.Resources {
		peak[r] = int64(p.useOf(pod, r, func(l usage.Levels) float64 { return l.Peak }))
	}
	return peak
}

// mayChangeTypes reports whether a plan may buy other instance types. A pool split and kubelet settings are worked out
// for today's nodes, so a plan that counts on either keeps those.
func (p *Plan) mayChangeTypes() bool {
	return len(p.policy.Catalog) > 0 && p.info.Incomplete == "" && !p.policy.Pools.AdoptSplit && !p.policy.Pools.AdoptKubelets
}

// withOtherTypes returns the cheapest plan that buys other instance types, or nil if none is worth it. It does not rehearse that plan.
func (p *Plan) withOtherTypes() (best *Plan, err error) {
	if !p.mayChangeTypes() {
		return nil, nil
	}
	for _, choice := range p.typeChoices() {
		other := &Plan{inputs: p.inputs, types: choice, withTodaysTypes: p}
		other.sizes, err = sizing.ChooseFor(p.cluster, p.usage, p.policy, choice.nodeSizes())
		if err != nil {
			return nil, err
		}
		other.chooseNodes(other.settleSizes())
		if other.worthChangingTypes() && (best == nil || other.monthlyCost() < best.monthlyCost()) {
			best = other
		}
	}
	return best, nil
}

// typeChoices returns the choices to try, the most promising first.
func (p *Plan) typeChoices() (choices []*typeChoice) {
	a := p.assignPools()
	demands := p.demands(a)
	mixes := map[*instancetype.Pool][]*instancetype.Mix{}
	count := 0
	for _, pool := range a.pools {
		if pool.Obstacle() == "" {
			mixes[pool] = pool.Mixes(demands[pool])
			count = max(count, min(len(mixes[pool]), sizesTried))
		}
	}
	if len(p.pods) > fewPods {
		count = min(count, 1)
	}
	for rank := range count {
		choice := &typeChoice{poolAssignment: a, mixes: map[*instancetype.Pool]*instancetype.Mix{}}
		for pool, ranked := range mixes {
			if len(ranked) > 0 {
				choice.mixes[pool] = ranked[min(rank, len(ranked)-1)]
			}
		}
		choices = append(choices, choice)
	}
	return choices
}

// nodeSizes returns the size of the nodes that take the place of each of today's. The choice may be nil.
func (c *typeChoice) nodeSizes() sizing.NodeSizes {
	if c == nil {
		return nil
	}
	sizes := sizing.NodeSizes{}
	for pool, mix := range c.mixes {
		for _, node := range pool.Nodes {
			if !c.pinned[node] {
				sizes[node] = mix.MeanNode()
			}
		}
	}
	return sizes
}

// searchWithNewNodes offers nodes of the chosen types to a search. It returns the cluster with those nodes, the plan's
// pods with their DaemonSet pods, and the result.
func (p *Plan) searchWithNewNodes() (*cluster.Cluster, []placement.Pod, *retirement.Result) {
	demands := p.demands(p.types.poolAssignment)
	c, pods, result := p.searchWithOffer(demands, false)
	if len(p.pods) > fewPods {
		return c, pods, result
	}
	tightCluster, tightPods, tight := p.searchWithOffer(demands, true)
	if len(tight.Shortfalls) <= len(result.Shortfalls) && p.costOf(keptNodes(tightCluster, tight)) < p.costOf(keptNodes(c, result)) {
		return tightCluster, tightPods, tight
	}
	return c, pods, result
}

func (p *Plan) searchWithOffer(demands map[*instancetype.Pool]*instancetype.Demand, tight bool) (*cluster.Cluster, []placement.Pod, *retirement.Result) {
	named := map[string]int{}
	name := func(instanceType string) string {
		for {
			named[instanceType]++
			name := fmt.Sprintf("new-%s-%d", strings.ReplaceAll(strings.ToLower(instanceType), "_", "-"), named[instanceType])
			if p.cluster.Node(name) == nil {
				return name
			}
		}
	}
	var offered []*cluster.Node
	for _, pool := range p.types.pools {
		if mix := p.types.mixes[pool]; mix != nil {
			offered = append(offered, pool.Offer(pool.Refit(mix, demands[pool], tight), demands[pool], name)...)
		}
	}
	newNodes := slices.DeleteFunc(slices.Clone(offered), func(n *cluster.Node) bool { return n.Like == nil })
	c := p.cluster.WithNodes(newNodes)
	in := p.searchInput()
	in.pods = slices.Concat(p.pods, p.daemonsOf(newNodes))
	search := in.newSearch(c, in.pods)
	search.Preferred = map[int]int{}
	for i, node := range offered {
		search.Preferred[node.Index] = i + 1
	}
	search.Settle()
	return c, in.pods, search.Run("")
}

// daemonsOf returns a copy, for each new node, of the DaemonSet pods and static pods of the node that it is like.
func (p *Plan) daemonsOf(newNodes []*cluster.Node) (daemons []placement.Pod) {
	for _, node := range newNodes {
		for _, pod := range node.Like.Pods {
			if pod.PerNode && pod.Live() {
				daemon := p.atPlannedSize(pod)
				daemon.Pod = new(*pod)
				daemon.Node, daemon.NodeName = node, node.Name
				daemons = append(daemons, daemon)
			}
		}
	}
	return daemons
}

// boughtNodes returns the new nodes that the plan keeps.
func (p *Plan) boughtNodes() []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(p.NewNodes()), func(n *cluster.Node) bool { return p.nodes.Nodes[n.Index].Retired() })
}

// monthlyCost returns what the planned cluster costs: over the history if it has been rehearsed under an autoscaler, and otherwise as it stands.
func (p *Plan) monthlyCost() float64 {
	if bill := p.bill(); bill != nil {
		return bill.Planned.MonthlyCost
	}
	return p.costOf(keptNodes(p.plannedCluster, p.nodes))
}

// worthChangingTypes reports whether a plan with other types does all that the one with today's types does, for enough less.
func (p *Plan) worthChangingTypes() bool {
	today := p.withTodaysTypes
	if p.withdrawn != "" || len(p.boughtNodes()) == 0 || len(p.nodes.Shortfalls) > len(today.nodes.Shortfalls) {
		return false
	}
	// The gain is measured against the pools that change, so that a small pool of a large cluster can change too.
	var changing float64
	for _, change := range p.typeChanges() {
		if change.NodePool != nil || len(change.NodeGroups) > 0 {
			changing += today.costOfPool(change.Pool)
		}
	}
	return today.monthlyCost()-p.monthlyCost() >= instancetype.LeastGain*changing
}

// costOfPool returns one pool's part of monthlyCost.
func (p *Plan) costOfPool(pool string) float64 {
	if bill := p.bill(); bill != nil {
		return poolCost(bill.Planned, pool)
	}
	return p.costOf(slices.DeleteFunc(keptNodes(p.plannedCluster, p.nodes), func(n *cluster.Node) bool { return p.policy.Pool(n) != pool }))
}

func poolCost(hours v1alpha1.NodeHours, pool string) (monthly float64) {
	for _, kind := range hours.Kinds {
		if kind.Pool == pool {
			monthly += kind.MonthlyCost
		}
	}
	return monthly
}

// cheaperOf returns the plan with other types if that is still worth it after the rehearsals, and otherwise the one with today's.
// Retyped may be nil.
func cheaperOf(today, retyped *Plan, rehearse bool) (*Plan, error) {
	if !rehearse {
		return cmp.Or(retyped, today), nil
	}
	if retyped == nil {
		return today, today.rehearseAndRepair()
	}
	if err := retyped.rehearseAndRepair(); err != nil {
		return nil, err
	}
	// Without an autoscaler, a rehearsal can only make a plan dearer, so one that wins already needs no comparison.
	if retyped.bill() == nil && retyped.worthChangingTypes() {
		return retyped, nil
	}
	if err := today.rehearseAndRepair(); err != nil {
		return nil, err
	}
	if retyped.worthChangingTypes() {
		return retyped, nil
	}
	return today, nil
}
