package simulator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/instancetype"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
)

// karpenter makes the simulated decisions of Karpenter. This file has the nodes that it can buy, and its choice among them.
type karpenter struct {
	shared *nodeAutoscaler
	// pools has the settings of each NodePool as they are simulated, by the name of its node group.
	pools map[string]*cluster.NodePool
}

// newKarpenter returns an autoscaler that can order nodes like the examples, and other instance types in the same pools and zones.
// Shared orders and drains the nodes for it.
func newKarpenter(shared *nodeAutoscaler, examples []*node) *karpenter {
	k := &karpenter{shared: shared, pools: map[string]*cluster.NodePool{}}
	for _, n := range examples {
		shared.addGroup(n.spec, n.daemons)
	}
	sites := map[nodeSite]bool{}
	addOtherTypes := func(example *cluster.Node, n *node) {
		if site := shared.siteOf(example); !sites[site] {
			sites[site] = true
			for _, spec := range k.otherTypes(example) {
				shared.addGroup(spec, n.daemons)
			}
		}
	}
	for _, n := range examples {
		addOtherTypes(n.spec, n)
	}
	// A NodePool with no node yet is modelled on the nodes of the others.
	for _, pool := range shared.sim.scenario.Cluster.NodePools {
		if slices.ContainsFunc(examples, func(n *node) bool { return n.spec.NodePool == pool }) {
			continue
		}
		for _, n := range examples {
			spec := pool.NodeLike(n.spec)
			if pool.Allows(spec.Labels) {
				shared.addGroup(spec, n.daemons)
			}
			if instancetype.AllowedApartFromType(pool.Spec.Template.Spec.Requirements, spec) {
				addOtherTypes(spec, n)
			}
		}
	}
	slices.SortStableFunc(shared.groups, func(a, b *nodeGroup) int { return cmp.Compare(a.monthlyCost, b.monthlyCost) })
	return k
}

// poolOf returns the settings of a node's NodePool, with the changes and the scenario's assumptions.
// A pool that was not read has Karpenter's defaults.
func (k *karpenter) poolOf(spec *cluster.Node) *cluster.NodePool {
	s := k.shared.sim
	name := cmp.Or(spec.Labels[cluster.NodePoolLabel], s.scenario.Policy.Group(spec))
	if pool := k.pools[name]; pool != nil {
		return pool
	}
	pool := new(*cmp.Or(spec.NodePool, &cluster.NodePool{}))
	k.pools[name] = pool
	if requirements, changed := s.variant.Changes.Requirements[name]; changed {
		pool.Spec.Template.Spec.Requirements = requirements
	}
	if s.variant.Changes.Lifted == cluster.RuleNoScaleDown && pool.StopsConsolidation() {
		pool.Spec.Disruption = cluster.NodePoolDisruption{}
		pool.Spec.Replicas = nil
	}
	assumed := &s.scenario.Spec.Assume.Karpenter
	if assumed.Budget != nil {
		pool.Spec.Disruption.Budgets = []cluster.NodeBudget{{Nodes: assumed.Budget}}
	}
	if assumed.ConsolidateAfter > 0 {
		pool.Spec.Disruption.ConsolidateAfter = time.Duration(assumed.ConsolidateAfter).String()
	}
	return pool
}

// otherTypes returns a node of each further instance type that the example's pool may buy in its zone:
// the scenario's, and those of the catalog that the NodePool allows.
func (k *karpenter) otherTypes(example *cluster.Node) (specs []*cluster.Node) {
	sc := k.shared.sim.scenario
	shapes := sc.Spec.Assume.Karpenter.Shapes
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		template := whatif.NodeTemplate{Example: example}.WithInstanceType(name, sc.Policy.Group(example), cluster.AmountsIn(shapes[name]))
		specs = append(specs, template.Example)
	}
	if example.NodePool == nil || !instancetype.HasListedPrice(sc.Policy, example.Sibling("")) {
		return specs
	}
	return append(specs, instancetype.Purchasable(sc.Policy, example, k.poolOf(example).Spec.Template.Spec.Requirements)...)
}

func (k *karpenter) provisionsFor(*pod) bool { return true }

// sortPending orders pods by their CPU request and then by their memory request, largest first.
func (k *karpenter) sortPending(pods []*pod) {
	slices.SortStableFunc(pods, func(a, b *pod) int { return slices.Compare(b.reserved.Requests[:], a.reserved.Requests[:]) })
}

// orderable returns the groups that may get another node once some nodes have left, by falling weight of their NodePools.
// The groups of one weight are sorted by cost.
func (k *karpenter) orderable(wanted func(*nodeGroup) bool, leaving ...*node) (byWeight [][]*nodeGroup) {
	members := map[*cluster.NodePool][]*cluster.Node{}
	groups := map[int32][]*nodeGroup{}
	for _, group := range k.shared.groups {
		pool := k.poolOf(group.example)
		if !wanted(group) || pool.Spec.Replicas != nil || !k.shared.mayOrder(group, leaving...) {
			continue
		}
		if _, listed := members[pool]; !listed && len(pool.Spec.Limits) > 0 {
			members[pool] = nil
			for _, n := range k.nodesOf(pool) {
				if !slices.Contains(leaving, n) {
					members[pool] = append(members[pool], n.spec)
				}
			}
		}
		if pool.WithinLimits(append(slices.Clip(members[pool]), group.example)) {
			groups[-pool.Spec.Weight] = append(groups[-pool.Spec.Weight], group)
		}
	}
	for _, weight := range slices.Sorted(maps.Keys(groups)) {
		byWeight = append(byWeight, groups[weight])
	}
	return byWeight
}

// nodesOf returns a pool's nodes, including those that are booting.
func (k *karpenter) nodesOf(pool *cluster.NodePool) []*node {
	return k.shared.sim.nodesWhere(func(n *node) bool { return n.state != absent && n.autoscaled && k.poolOf(n.spec) == pool })
}

// chooseGroup fills the largest node that the weightiest usable NodePool may buy, and returns the cheapest that holds the same pods.
func (k *karpenter) chooseGroup(pods []*pod) *nodeGroup {
	for _, groups := range k.orderable(func(*nodeGroup) bool { return true }) {
		left := pods
		var useful []*nodeGroup
		for _, group := range slices.Backward(groups) {
			if slices.ContainsFunc(useful, func(larger *nodeGroup) bool {
				return larger.key.nodeSite == group.key.nodeSite && group.room.Within(larger.room)
			}) {
				continue
			}
			notHeld, _ := k.shared.tryGroup(group, pods)
			if len(notHeld) < len(pods) {
				useful = append(useful, group)
			}
			if len(notHeld) < len(left) {
				left = notHeld
			}
		}
		if len(useful) > 0 {
			isLeft := sets.New(left...)
			return k.cheapestHolding(slices.DeleteFunc(slices.Clone(pods), isLeft.Has), groups)
		}
	}
	return nil
}

// cheapestHolding returns the cheapest of some groups, which are sorted by cost, whose node holds all of the pods, or nil.
// Among equals it prefers the least ordered, which spreads the nodes over zones.
func (k *karpenter) cheapestHolding(pods []*pod, groups []*nodeGroup) (best *nodeGroup) {
	requests := requestsOf(pods)
	for _, group := range groups {
		if best != nil && group.monthlyCost > best.monthlyCost {
			break
		}
		if !requests.Within(group.room) || (best != nil && group.ordered >= best.ordered) {
			continue
		}
		if left, _ := k.shared.tryGroup(group, pods); len(left) == 0 {
			best = group
		}
	}
	return best
}

func requestsOf(pods []*pod) (requests cluster.Amounts) {
	for _, p := range pods {
		requests = requests.Plus(p.reserved.Requests)
	}
	return requests
}
