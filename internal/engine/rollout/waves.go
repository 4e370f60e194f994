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

// NextWave returns up to size changes whose rollouts can run together. Those that free
// the most come first, to make room for the rest. It is empty if none could move at all.
func NextWave(c *cluster.Cluster, changes []Change, size int) []Change {
	s := newScene(c, changes)
	return s.nextWave(s.mostFreedFirst(changes), size)
}

// NumberWaves divides a plan's changes into about twenty waves, as NextWave would if each went as planned.
// Those that apply would pass over come next, and the deferred ones have the last wave to themselves.
func NumberWaves(c *cluster.Cluster, p *policy.Policy, plan *v1alpha1.Plan) {
	const leastSize, waves = 5, 20
	left, _, _ := Changes(c, p, plan, func(cluster.Ref) bool { return false }) // a plan that was just made is valid
	left = slices.DeleteFunc(left, func(change Change) bool { return change.Plan.Deferred != "" })
	number := 1
	if len(left) > 0 {
		s, size := newScene(c, left), max(leastSize, (len(left)+waves-1)/waves)
		for left = s.mostFreedFirst(left); len(left) > 0; number++ {
			mark := s.model.Mark()
			wave := s.nextWave(left, size)
			if s.model.Undo(mark); len(wave) == 0 {
				wave = left[:min(size, len(left))]
			}
			s.complete(wave, number)
			left = slices.DeleteFunc(left, func(change Change) bool { return change.Plan.Wave > 0 })
		}
	}
	for _, deferred := range []bool{false, true} {
		next := number
		for i, w := range plan.Workloads {
			if w.Changed && w.Wave == 0 && (w.Deferred != "") == deferred {
				plan.Workloads[i].Wave = number
				next = number + 1
			}
		}
		number = next
	}
}

// complete gives a wave its number, and its pods their new sizes where they are.
func (s *scene) complete(wave []Change, number int) {
	for _, change := range wave {
		change.Plan.Wave = number
		for _, id := range s.podsOf[change.Workload] {
			pod := s.pods[id].Pod
			s.model.Remove(id)
			s.model.Bind(s.model.Add(placement.Pod{Pod: pod, Shape: change.After}), placement.NodeID(pod.Node.Index))
		}
	}
	s.model.Commit()
}

func (s *scene) mostFreedFirst(changes []Change) []Change {
	freed := func(change Change) float64 {
		return (change.Shape.Requests.Share(s.allocatable) - change.After.Requests.Share(s.allocatable)) * float64(change.Replicas())
	}
	return slices.SortedStableFunc(slices.Values(changes), func(a, b Change) int { return cmp.Compare(freed(b), freed(a)) })
}

func (s *scene) nextWave(changes []Change, size int) (wave []Change) {
	var cramped []Change
	for _, change := range changes {
		shares := func(other Change) bool {
			return slices.ContainsFunc(other.Budgets, func(b *cluster.Budget) bool { return slices.Contains(change.Budgets, b) })
		}
		if len(wave) == size {
			break
		}
		pace, _ := disruption.Paced(change.Workload)
		if slices.ContainsFunc(wave, shares) || overdraws(change.Workload, pace) || !s.roomToGrow(change) {
			continue
		}
		mark, surge := s.model.Mark(), min(pace.Surge, change.Wanted)
		placed := s.surge(change, surge)
		if placed == surge {
			wave = append(wave, change)
			continue
		}
		if s.model.Undo(mark); placed > 0 || pace.Unavailable > 0 {
			cramped = append(cramped, change)
		}
	}
	if len(wave) == 0 { // alone, a rollout gets by on part of its surge, or on the room that its old pods leave
		return cramped[:min(len(cramped), 1)]
	}
	return wave
}

// overdraws reports whether a rollout now would take more than a budget has left. A Deployment counts its own missing pods, and no others.
func overdraws(w *cluster.Workload, pace cluster.Pace) bool {
	return w.Kind != "DaemonSet" && w.Kind != "CronJob" && slices.ContainsFunc(w.Budgets, func(b *cluster.Budget) bool {
		return pace.Unavailable > b.Allowed && b.Replicas > 0 && (w.Kind != "Deployment" || b.Replicas > w.Replicas())
	})
}

// roomToGrow reports whether each pod of a change that raises a request would find a place once its predecessor has gone.
func (s *scene) roomToGrow(change Change) bool {
	if !exceeds(change.After.Requests, change.Shape.Requests) {
		return true
	}
	defer s.model.Undo(s.model.Mark())
	for _, id := range s.podsOf[change.Workload] {
		pod := s.pods[id].Pod
		if pod.Terminating {
			continue
		}
		s.model.Bind(id, placement.Nowhere)
		next := s.model.Add(placement.Pod{Pod: pod, Shape: change.After})
		if (pod.PerNode && s.model.Check(next, placement.NodeID(pod.Node.Index))&(1<<placement.Resources) != 0) || (!pod.PerNode && !s.schedule(next)) {
			return false
		}
	}
	return true
}

// surge returns how many of a change's new pods it could place.
func (s *scene) surge(change Change, pods int) int {
	for placed := range pods {
		if !s.schedule(s.model.Add(placement.Pod{Pod: change.Replica, Shape: change.After})) {
			return placed
		}
	}
	return pods
}
