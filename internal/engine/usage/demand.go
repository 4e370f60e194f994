package usage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file counts how many pods each workload had over the usage history, so that a plan keeps room for the pods that
// do not run now. A step is one sampling interval. A Profile summarises one container of a workload, and a survey reads
// the history to fill in the profiles.

// longestOverlap is how long a pod may run beside its replacement before the two count as separate demand.
const longestOverlap = 15 * time.Minute

// Demand is the number of pods that a workload had over the history. Only a workload that sometimes had more pods than
// it has now has one.
type Demand struct {
	Workload *cluster.Workload
	// Base is the number of pods that are taken to run at all times. That is
	// today's number for a service, and none for a workload whose pods end by themselves.
	Base int
	// Extra is the number of pods beyond Base.
	Extra Timeline
	// Replica is a model of the extra pods. If none of the workload's pods has a node now, it has the OS, architecture
	// and capacity type of the nodes that its earlier pods ran on.
	Replica *cluster.Pod
	// Use is the mean CPU and the peak memory of each pod. It is set only for a workload that stands for pods which
	// only the history has.
	Use cluster.Amounts
}

// DemandOf returns a workload's demand, or nil if the workload never needed more pods than it has now. It works on a nil *Usage.
func (u *Usage) DemandOf(w *cluster.Workload) *Demand {
	if u == nil {
		return nil
	}
	return u.demands[w]
}

// basePods returns the number of a workload's pods that are taken to run at all times, which is Demand.Base.
func basePods(w *cluster.Workload) int {
	if w.Transient() {
		return 0
	}
	return len(w.LivePods())
}

// countPods records in how many pods a container ran. pods has a count for each step from first on.
func (p *Profile) countPods(first int, pods []int32) {
	for i, count := range pods {
		if count > p.basePods {
			p.extraPods.add(int32(first+i), count-p.basePods)
		}
		if p.presentPods != nil {
			p.presentPods.add(int32(first+i), min(count, p.basePods))
		}
	}
}

// lifetime is the first and the last step in which a pod has a sample.
type lifetime struct{ first, last int32 }

// findDemands gives each workload, at each step, the highest number of extra pods of any of its containers. It leaves
// out the overlap of a rollout, and caps the number at the workload's maximum.
func (s *survey) findDemands() {
	lifetimes := map[int][]lifetime{}
	for i, origin := range s.origins {
		if t := &s.stats[i]; origin.profile >= 0 && t.samples > 0 && len(s.profiles[origin.profile].extraPods.timeline) > 0 {
			lifetimes[origin.profile] = append(lifetimes[origin.profile], lifetime{int32(t.first), int32(t.last)})
		}
	}
	s.demands = map[*cluster.Workload]*Demand{}
	for i, p := range s.profiles {
		w := p.Workload
		extra := p.extraPods.finish(s.Grid.Steps)
		p.extraPods = timelineBuilder{}
		if c := w.Shape.Container(p.Container); w.PerNode() || c == nil || c.Type == v1alpha1.ContainerInit {
			continue
		}
		most := int32(math.MaxInt32)
		if w.MaxReplicas > 0 {
			most = max(0, int32(w.MaxReplicas)-p.basePods)
		}
		var replaced Timeline
		if !w.Transient() {
			replaced = replacements(lifetimes[i], int32(s.Grid.StepsIn(longestOverlap)))
		}
		extra = combine(extra, replaced, func(pods, replaced int32) int32 { return min(max(0, pods-replaced), most) })
		// A pod that has no controller, and that ran for the whole window, is treated like a service's pod.
		constant := !w.RunsToCompletion && w.Transient() && slices.Equal(extra, Timeline{{int32(s.From), int32(len(w.LivePods()))}})
		if len(extra) == 0 || constant {
			continue
		}
		if s.demands[w] == nil {
			s.demands[w] = &Demand{Workload: w, Base: int(p.basePods), Replica: w.Replica}
		}
		s.demands[w].Extra = higher(s.demands[w].Extra, extra)
	}
	s.findPastPlatforms()
	s.findScaleDowns()
}

// findPastPlatforms gives a workload with no pod on a node the platform that its earlier pods had in common.
func (s *survey) findPastPlatforms() {
	for _, origin := range s.origins {
		if origin.profile < 0 || origin.node == nil {
			continue
		}
		w := s.profiles[origin.profile].Workload
		d := s.demands[w]
		if d == nil || w.Replica.Node != nil {
			continue
		}
		if d.Replica == w.Replica {
			d.Replica = new(*w.Replica)
			d.Replica.Platform = origin.node.Platform
		}
		d.Replica.Platform = d.Replica.Platform.Common(origin.node.Platform)
	}
}

// replacements counts, at each step, the pods that run beside the pod that replaces them for at most longest steps, as
// in a rollout. Each new pod replaces at most one old pod. It reorders pods.
func replacements(pods []lifetime, longest int32) Timeline {
	byStart := func(a, b lifetime) int { return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(a.last, b.last)) }
	starting := slices.SortedFunc(slices.Values(pods), byStart)
	slices.SortFunc(pods, func(a, b lifetime) int { return cmp.Or(cmp.Compare(a.last, b.last), cmp.Compare(a.first, b.first)) })
	overlaps := podChanges{}
	for _, old := range pods {
		// A candidate that starts too early for this pod, or that does not outlive it, cannot replace a later one either.
		for len(starting) > 0 && (starting[0].first <= old.last-longest || starting[0].last <= old.last) {
			starting = starting[1:]
		}
		if len(starting) > 0 && starting[0].first <= old.last && starting[0].first > old.first {
			overlaps[starting[0].first]++
			overlaps[old.last+1]--
			starting = starting[1:]
		}
	}
	return overlaps.timeline()
}
