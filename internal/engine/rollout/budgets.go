package rollout

import (
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
)

// evictionBudgets tracks the evictions of one round of a drain, to tell which other pods may be evicted at the same time.
type evictionBudgets struct {
	// spent counts the evictions under each PodDisruptionBudget.
	spent map[*cluster.Budget]int
	// disturbed marks the workloads that have no such budget, and that lose a pod.
	disturbed map[*cluster.Workload]bool
}

func newEvictionBudgets() evictionBudgets {
	return evictionBudgets{spent: map[*cluster.Budget]int{}, disturbed: map[*cluster.Workload]bool{}}
}

func (e evictionBudgets) clone() evictionBudgets {
	return evictionBudgets{spent: maps.Clone(e.spent), disturbed: maps.Clone(e.disturbed)}
}

// spend reports whether a pod may be evicted together with those before it, and if so counts it.
func (e evictionBudgets) spend(pod *cluster.Pod) bool {
	if len(pod.Budgets) == 0 {
		return e.spendWithoutBudget(pod)
	}
	b := pod.Budgets[0]
	allowed := b.Allowed
	// A lone replica gets a second one before it moves, and that one satisfies the budget.
	if Surges(pod) && b.Replicas == 1 {
		allowed = max(allowed, b.Health(2, 2).Allowed)
	}
	// The Eviction API refuses a pod that has several budgets.
	if len(pod.Budgets) > 1 || (pod.Ready && e.spent[b] >= allowed) {
		return false
	}
	e.spent[b]++
	return true
}

// spendWithoutBudget lets a workload lose one pod at a time, and no ready pod while another is starting. Colocated batch
// pods, which run on idle capacity, may always go.
func (e evictionBudgets) spendWithoutBudget(pod *cluster.Pod) bool {
	w := pod.Workload
	starting := func(other *cluster.Pod) bool { return other.Bound() && !other.Ready }
	if !pod.Shape.Colocated() && (e.disturbed[w] || (pod.Ready && w.Replicated() && slices.ContainsFunc(w.LivePods(), starting))) {
		return false
	}
	e.disturbed[w] = true
	return true
}

// Surges reports whether a pod is its workload's only one, and a second can safely run beside it while it moves.
func Surges(pod *cluster.Pod) bool {
	w := pod.Workload
	loneReplica := w.Kind == "Deployment" && w.SpecReplicas == 1 && w.MaxReplicas == 0
	return loneReplica && pod.Ready && w.Pace(1).Surge > 0 && !disruption.HasOneNodeVolume(pod)
}
