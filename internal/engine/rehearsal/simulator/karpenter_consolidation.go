package simulator

import (
	"cmp"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file has Karpenter's consolidation, which deletes nodes whose pods fit elsewhere, or replaces them by one cheaper node.

// consolidation is a decision to remove some nodes.
type consolidation struct {
	nodes []*node
	// replacement is nil if the nodes' pods fit on the other nodes.
	replacement *nodeGroup
}

// scaleDown carries out the first of Karpenter's methods that finds anything: it removes empty nodes, then several nodes
// at once, and then single ones. It waits while an earlier removal or scale-up is under way.
func (k *karpenter) scaleDown() {
	a, s := k.shared, k.shared.sim
	if a.removals > 0 || slices.ContainsFunc(s.nodes, func(n *node) bool { return n.state == booting }) {
		return
	}
	candidates := a.scaleDownCandidates(k.consolidatable, k.promise)
	slices.SortStableFunc(candidates, func(x, y *node) int {
		return cmp.Compare(y.monthlyCost/disruptionCost(y), x.monthlyCost/disruptionCost(x))
	})
	empty := slices.DeleteFunc(slices.Clone(candidates), func(n *node) bool { return len(n.evictablePods()) > 0 })
	underused := slices.DeleteFunc(candidates, func(n *node) bool {
		return len(n.evictablePods()) == 0 || k.poolOf(n.spec).Spec.Disruption.ConsolidationPolicy == "WhenEmpty"
	})
	decisions := k.oneByOne(empty, k.newBudgets(cluster.ReasonEmpty))
	if len(decisions) == 0 {
		decisions = k.severalAtOnce(underused, k.newBudgets(cluster.ReasonUnderutilized))
	}
	if len(decisions) == 0 {
		decisions = k.oneByOne(underused, k.newBudgets(cluster.ReasonUnderutilized))
	}
	for _, decision := range decisions {
		k.carryOut(decision)
	}
}

// consolidatable reports whether a node's pods have been unchanged for as long as its pool asks. If not yet, it schedules another scan.
func (k *karpenter) consolidatable(n *node) bool {
	pool := k.poolOf(n.spec)
	wait, consolidates := pool.Spec.Disruption.Wait()
	if !consolidates || pool.Spec.Replicas != nil {
		return false
	}
	settled := k.shared.sim.now-n.lastPodChange >= wait
	if !settled {
		k.shared.scheduleScaleDown()
	}
	return settled
}

// promise ranks the nodes for a scan that cannot try them all: first those for which a cheaper node has room, and then the emptiest.
func (k *karpenter) promise(n *node) float64 {
	requests, site := requestsOf(n.evictablePods()), k.shared.siteOf(n.spec)
	for _, group := range k.shared.groups {
		if group.monthlyCost >= n.monthlyCost {
			break
		}
		if requests.Within(group.room) && group.key.nodeSite == site {
			return n.utilization() - 1
		}
	}
	return n.utilization()
}

// disruptionCost is Karpenter's measure of the harm of draining a node, if its pods have no priority or deletion cost.
func disruptionCost(n *node) float64 { return float64(1 + len(n.evictablePods())) }

// nodeBudgets tracks how many more nodes of each NodePool may be disrupted for one reason, in one scan.
type nodeBudgets struct {
	karpenter *karpenter
	reason    string
	left      map[*cluster.NodePool]int
}

func (k *karpenter) newBudgets(reason string) *nodeBudgets {
	return &nodeBudgets{karpenter: k, reason: reason, left: map[*cluster.NodePool]int{}}
}

// allow reports whether a node's pool has any budget left. Nodes that are down or being drained have used some.
// If a schedule may allow more later, it schedules another scan.
func (b *nodeBudgets) allow(n *node) bool {
	k, s := b.karpenter, b.karpenter.shared.sim
	pool := k.poolOf(n.spec)
	if _, known := b.left[pool]; !known {
		nodes := k.nodesOf(pool)
		b.left[pool] = pool.Spec.Disruption.Allowed(b.reason, len(nodes), s.start.Add(s.now))
		for _, other := range nodes {
			if other.state == down || (other.view.Cordoned && !other.spec.Cordoned) {
				b.left[pool]--
			}
		}
		if b.left[pool] <= 0 && pool.Spec.Disruption.Scheduled() {
			k.shared.scheduleScaleDown()
		}
	}
	return b.left[pool] > 0
}

func (b *nodeBudgets) spend(n *node) { b.left[b.karpenter.poolOf(n.spec)]-- }

// oneByOne decides on each candidate in turn, on top of the decisions before it, until the budgets are spent.
func (k *karpenter) oneByOne(candidates []*node, budgets *nodeBudgets) (decisions []consolidation) {
	model := k.shared.sim.model
	defer model.Undo(model.Mark())
	var deleted []*node
	for _, n := range candidates {
		if !budgets.allow(n) {
			continue
		}
		mark := model.Mark()
		decision, possible := k.consolidate([]*node{n})
		if !possible || (decision.replacement == nil && !k.shared.mayRemove(append(slices.Clip(deleted), n), nil)) {
			model.Undo(mark)
			continue
		}
		if decision.replacement == nil {
			deleted = append(deleted, n)
		}
		decisions = append(decisions, decision)
		budgets.spend(n)
	}
	return decisions
}

// severalAtOnce searches, as Karpenter does, for the longest run of candidates from the first that can go together.
func (k *karpenter) severalAtOnce(candidates []*node, budgets *nodeBudgets) (decisions []consolidation) {
	model := k.shared.sim.model
	var affordable []*node
	for _, n := range candidates {
		if budgets.allow(n) {
			affordable = append(affordable, n)
			budgets.spend(n)
		}
	}
	spare := k.roomToSpare()
	for low, high := 2, len(affordable); low <= high; {
		count := (low + high) / 2
		var lost cluster.Amounts
		for _, n := range affordable[:count] {
			lost = lost.Plus(model.Free(n.id)).Plus(requestsOf(n.evictablePods()))
		}
		decision, possible := consolidation{}, lost.Within(spare)
		if possible {
			mark := model.Mark()
			decision, possible = k.consolidate(affordable[:count])
			model.Undo(mark)
		}
		if possible {
			decisions = []consolidation{decision}
			low = count + 1
		} else {
			high = count - 1
		}
	}
	return decisions
}

// roomToSpare returns the free room on all nodes plus that of the largest new one. Nodes with more room than that cannot all go.
func (k *karpenter) roomToSpare() (room cluster.Amounts) {
	for _, group := range k.shared.groups {
		room = room.Max(group.room)
	}
	for _, n := range k.shared.sim.nodesWhere((*node).registered) {
		room = room.Plus(k.shared.sim.model.Free(n.id).Max(cluster.Amounts{}))
	}
	return room
}

// consolidate tries to do without some nodes, and reports whether that works and saves enough. The caller undoes the trial.
func (k *karpenter) consolidate(nodes []*node) (consolidation, bool) {
	decision := consolidation{nodes: nodes}
	var saving float64
	for _, n := range nodes {
		saving += n.monthlyCost
	}
	if unplaced := k.shared.simulateRemoval(nodes...); len(unplaced) > 0 {
		decision.replacement = k.replacementFor(nodes, unplaced, saving)
		if decision.replacement == nil {
			return decision, false
		}
		saving -= decision.replacement.monthlyCost
	}
	return decision, k.shared.mayRemove(nodes, decision.replacement) && k.worthTheDisruption(nodes, saving)
}

// replacementFor returns a group whose node holds the pods that some nodes leave unplaced, and costs less than those nodes, or nil.
func (k *karpenter) replacementFor(nodes []*node, unplaced []*pod, cost float64) *nodeGroup {
	const roundingError = 1e-6
	// By default Karpenter does not replace spot nodes by another spot node.
	allSpot := !slices.ContainsFunc(nodes, func(n *node) bool { return n.spec.Platform.CapacityType != cluster.Spot })
	requests := requestsOf(unplaced)
	hasRoom := func(group *nodeGroup) bool {
		return requests.Within(group.room) && (!allSpot || group.key.platform.CapacityType != cluster.Spot)
	}
	cheaper := func(group *nodeGroup) bool { return group.monthlyCost < cost-roundingError }
	if !slices.ContainsFunc(k.shared.groups, func(group *nodeGroup) bool { return cheaper(group) && hasRoom(group) }) {
		return nil
	}
	// Karpenter takes the NodePool of the highest weight that can hold the pods, and only then compares prices.
	for _, groups := range k.orderable(hasRoom, nodes...) {
		if group := k.cheapestHolding(unplaced, groups); group != nil {
			// To buy a type that is being removed is the same as to keep that node, which a shorter run of candidates does.
			if !cheaper(group) || slices.ContainsFunc(nodes, func(n *node) bool { return n.spec.TypeName() == group.key.instanceType }) {
				return nil
			}
			return group
		}
	}
	return nil
}

// worthTheDisruption applies the policy Balanced, under which the share of a pool's cost
// that is saved must be at least half of the share of its pods that is disrupted.
func (k *karpenter) worthTheDisruption(nodes []*node, saving float64) bool {
	pool := k.poolOf(nodes[0].spec)
	if pool.Spec.Disruption.ConsolidationPolicy != "Balanced" || len(nodes[0].evictablePods()) == 0 {
		return true
	}
	var poolCost, poolDisruption, disruption float64
	for _, n := range k.nodesOf(pool) {
		poolCost += n.monthlyCost
		poolDisruption += disruptionCost(n)
	}
	for _, n := range nodes {
		disruption += disruptionCost(n)
	}
	return saving/poolCost >= disruption/poolDisruption/2
}

// carryOut drains the nodes, once their replacement is up if they have one.
func (k *karpenter) carryOut(decision consolidation) {
	a := k.shared
	a.removals += len(decision.nodes)
	drain := func(cause string) {
		for _, n := range decision.nodes {
			a.drainAndRemove(n, cause)
		}
	}
	if decision.replacement == nil {
		drain("its pods fit on the other nodes")
		return
	}
	var names []string
	for _, n := range decision.nodes {
		names = append(names, n.spec.Name)
		n.setCordon(true)
	}
	a.order(decision.replacement, "as a cheaper replacement for "+strings.Join(names, ", "), func() { drain("a cheaper node has taken its place") })
}
