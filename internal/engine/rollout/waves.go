package rollout

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// This file orders a plan's changes into waves. A Change is one workload's new requests and limits, and a wave is a group
// of them that is rolled out at the same time. The receiver clusterModel is a model of the scheduler with today's pods.

// NextWave returns up to size changes whose rollouts can run together. Those that free the
// most come first, to make room for the rest. It is empty if no rollout could start at all.
func NextWave(c *cluster.Cluster, changes []Change, size int) []Change {
	m := newClusterModel(c, changes)
	return m.nextWave(m.mostFreedFirst(changes), size)
}

// NumberWaves sets the wave of each changed workload in a plan. It makes about twenty waves, as NextWave would if each went
// as planned. The workloads that plimsoll apply would skip get the next wave. The deferred ones, whose sizes wait for their
// next release, get the last.
func NumberWaves(c *cluster.Cluster, p *policy.Policy, plan *v1alpha1.Plan) {
	changes, _, _ := Changes(c, p, plan, func(cluster.Ref) bool { return false }) // A plan that was just made has no invalid sizes.
	changes = slices.DeleteFunc(changes, func(change Change) bool { return change.Plan.Deferred != "" })
	number := numberRollouts(c, changes) + 1
	for _, deferred := range []bool{false, true} {
		used := false
		for i, w := range plan.Workloads {
			if w.Changed && w.Wave == 0 && (w.Deferred != "") == deferred {
				plan.Workloads[i].Wave = number
				used = true
			}
		}
		if used {
			number++
		}
	}
}

// numberRollouts gives every change a wave, from 1, and returns the number of waves.
func numberRollouts(c *cluster.Cluster, changes []Change) (waves int) {
	const leastSize, wantedWaves = 5, 20
	if len(changes) == 0 {
		return 0
	}
	m := newClusterModel(c, changes)
	size := max(leastSize, (len(changes)+wantedWaves-1)/wantedWaves)
	left := m.mostFreedFirst(changes)
	for len(left) > 0 {
		mark := m.Mark()
		wave := m.nextWave(left, size)
		m.Undo(mark)
		if len(wave) == 0 {
			wave = left[:min(size, len(left))]
		}
		waves++
		for _, change := range wave {
			change.Plan.Wave = waves
			m.resizePods(change)
		}
		m.Commit()
		left = slices.DeleteFunc(left, func(change Change) bool { return change.Plan.Wave > 0 })
	}
	return waves
}

// resizePods gives a workload's pods their new sizes, on the nodes where they are.
func (m *clusterModel) resizePods(change Change) {
	for _, id := range m.podsOf[change.Workload] {
		pod := m.Pod(id).Pod
		m.Remove(id)
		resized := m.Add(placement.Pod{Pod: pod, Shape: change.After}) // It gets the ID that has just been freed.
		m.Bind(resized, placement.NodeID(pod.Node.Index))
	}
}

func (m *clusterModel) mostFreedFirst(changes []Change) []Change {
	freed := func(change Change) float64 {
		return (m.Share(change.Shape.Requests) - m.Share(change.After.Requests)) * float64(change.Replicas())
	}
	return slices.SortedStableFunc(slices.Values(changes), func(a, b Change) int { return cmp.Compare(freed(b), freed(a)) })
}

// nextWave chooses, in order, the changes whose surge pods all fit at the same time. It leaves those pods in the model.
func (m *clusterModel) nextWave(changes []Change, size int) (wave []Change) {
	// onlyAlone holds the changes that lack room for a full surge. Alone, such a rollout
	// still makes progress with part of its surge, or with the room that its old pods leave.
	var onlyAlone []Change
	for _, change := range changes {
		if len(wave) == size {
			break
		}
		pace, _ := disruption.PaceWithinBudgets(change.Workload)
		if slices.ContainsFunc(wave, change.sharesBudgetWith) || exceedsBudget(change.Workload, pace) || !m.roomToGrow(change) {
			continue
		}
		mark, surge := m.Mark(), min(pace.Surge, change.SpecReplicas)
		placed := m.placeNewPods(change, surge)
		if placed == surge {
			wave = append(wave, change)
			continue
		}
		m.Undo(mark)
		if placed > 0 || pace.Unavailable > 0 {
			onlyAlone = append(onlyAlone, change)
		}
	}
	if len(wave) == 0 {
		return onlyAlone[:min(len(onlyAlone), 1)]
	}
	return wave
}

func (c Change) sharesBudgetWith(other Change) bool {
	return slices.ContainsFunc(other.Budgets, func(b *cluster.Budget) bool { return slices.Contains(c.Budgets, b) })
}

// exceedsBudget reports whether a rollout now would take more pods down than a PodDisruptionBudget has left. A Deployment
// allows for its own unavailable pods, so it can exceed only a budget that covers other workloads' pods too.
func exceedsBudget(w *cluster.Workload, pace cluster.Pace) bool {
	return w.Kind != "DaemonSet" && w.Kind != "CronJob" && slices.ContainsFunc(w.Budgets, func(b *cluster.Budget) bool {
		return pace.Unavailable > b.Allowed && b.Replicas > 0 && (w.Kind != "Deployment" || b.Replicas > w.Replicas())
	})
}

// roomToGrow reports whether each new pod of a change that raises a request would find a place once the pod that it
// replaces has gone.
func (m *clusterModel) roomToGrow(change Change) bool {
	if !exceeds(change.After.Requests, change.Shape.Requests) {
		return true
	}
	defer m.Undo(m.Mark())
	for _, id := range m.podsOf[change.Workload] {
		pod := m.Pod(id).Pod
		if pod.Terminating {
			continue
		}
		m.Bind(id, placement.Nowhere)
		replacement := m.Add(placement.Pod{Pod: pod, Shape: change.After})
		if pod.PerNode {
			if m.Check(replacement, placement.NodeID(pod.Node.Index)).Has(placement.Resources) {
				return false
			}
		} else if !m.Place(replacement) {
			return false
		}
	}
	return true
}

// placeNewPods places up to some number of a change's new pods, and returns how many found a node.
func (m *clusterModel) placeNewPods(change Change, pods int) int {
	for placed := range pods {
		if !m.Place(m.Add(placement.Pod{Pod: change.Replica, Shape: change.After})) {
			return placed
		}
	}
	return pods
}
