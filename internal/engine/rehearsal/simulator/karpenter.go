package simulator

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// karpenter makes the simulated decisions of Karpenter, with consolidation of empty and underused nodes.
type karpenter struct {
	shared *nodeAutoscaler
	// budget is the number or the percentage of a pool's nodes that may be disrupted at once.
	budget *intstr.IntOrString
	// consolidateAfter is how long no pod must have come to a node or left it before the node is a candidate.
	consolidateAfter time.Duration
}

// newKarpenter returns an autoscaler that manages the worker nodes that Karpenter owns, or all of them if it owns none.
// Each of their pools can also order the scenario's other instance types, in each of its zones.
// Shared orders and drains the nodes for it.
func newKarpenter(shared *nodeAutoscaler, workers []*node) *karpenter {
	settings := &shared.sim.scenario.Spec.Assume.Karpenter
	managed := slices.DeleteFunc(slices.Clone(workers), func(n *node) bool { return !n.spec.FromKarpenter() })
	if len(managed) == 0 {
		managed = workers
	}
	for _, n := range managed {
		shared.addGroup(n, n.template())
	}
	for _, instanceType := range slices.Sorted(maps.Keys(settings.Shapes)) {
		for _, n := range managed {
			shared.addGroup(n, n.template().WithInstanceType(instanceType, n.pool, cluster.AmountsIn(settings.Shapes[instanceType])))
		}
	}
	return &karpenter{shared: shared, budget: settings.Budget, consolidateAfter: time.Duration(settings.ConsolidateAfter)}
}

func (k *karpenter) provisionsFor(*pod) bool { return true }

// rank prefers the node that takes the most pods.
func (k *karpenter) rank(_ *node, podsLeft int, _ cluster.Amounts) float64 { return float64(podsLeft) }

// scaleDown deletes as many nodes as each pool's budget allows. If it can delete none, it replaces one by a cheaper one.
// It waits while an earlier removal or scale-up is under way.
func (k *karpenter) scaleDown() {
	a, s := k.shared, k.shared.sim
	if a.removals > 0 || slices.ContainsFunc(s.nodes, func(n *node) bool { return n.state == booting }) {
		return
	}
	candidates := a.scaleDownCandidates(func(n *node) bool {
		settled := s.now-n.lastPodChange >= k.consolidateAfter
		if !settled {
			a.scheduleScaleDown()
		}
		return settled
	})
	for _, n := range k.findDeletable(candidates) {
		a.removals++
		a.drainAndRemove(n, "its pods fit on the other nodes")
	}
	for _, n := range candidates {
		if a.removals == 0 && k.disruptionsAllowed(n.pool) > 0 {
			k.replaceByCheaper(n)
		}
	}
}

// findDeletable returns candidates that can all be deleted together, within the budgets, with their pods fitting on the
// other nodes.
func (k *karpenter) findDeletable(candidates []*node) (deletable []*node) {
	a, model := k.shared, k.shared.sim.model
	chosen := map[string]int{}
	start := model.Mark()
	for _, n := range candidates {
		if chosen[n.pool] >= k.disruptionsAllowed(n.pool) || !a.mayShrink(n.pool, chosen[n.pool]) {
			continue
		}
		mark := model.Mark()
		unplaced := a.simulateRemoval(n)
		if len(unplaced) > 0 {
			model.Undo(mark)
			continue
		}
		deletable = append(deletable, n)
		chosen[n.pool]++
	}
	model.Undo(start)
	return deletable
}

// disruptionsAllowed returns a pool's budget, less its nodes that are down or being drained.
func (k *karpenter) disruptionsAllowed(pool string) int {
	allowed, _ := intstr.GetScaledValueFromIntOrPercent(k.budget, k.shared.poolSize(pool), true) // The scenario has validated the budget.
	for _, n := range k.shared.sim.nodes {
		if (n.state == down || (n.state == up && n.view.Cordoned && !n.spec.Cordoned)) && n.pool == pool {
			allowed--
		}
	}
	return allowed
}

// replaceByCheaper orders a cheaper node, if one holds all of a node's pods that fit nowhere else. The old node is drained
// once the new one is up.
func (k *karpenter) replaceByCheaper(old *node) {
	a, model := k.shared, k.shared.sim.model
	mark := model.Mark()
	unplaced := a.simulateRemoval(old)
	group := a.bestGroup(unplaced, func(n *node, podsLeft int) bool {
		return podsLeft == 0 && n.monthlyCost < old.monthlyCost && (n.pool == old.pool || (a.mayGrow(n.pool) && a.mayShrink(old.pool, 0)))
	})
	model.Undo(mark)
	if group == nil {
		return
	}
	a.removals++
	old.setCordon(true)
	a.order(group, "to replace the dearer "+old.spec.Name, func() { a.drainAndRemove(old, "a cheaper node has taken its place") })
}
