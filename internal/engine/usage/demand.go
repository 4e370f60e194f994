package usage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// longestOverlap is how long a pod may run beside its replacement before the two count as separate demand.
const longestOverlap = 15 * time.Minute

// Demand is how many pods a workload had over the history, where that differs from the number that it has now.
type Demand struct {
	Workload *cluster.Workload
	// Base is the number of pods that are taken to run at all times. That is
	// today's number for a service, and none for a workload whose pods end by themselves.
	Base int
	// Extra is the number of pods beyond Base.
	Extra Timeline
	// Replica is what its extra pods are like. If no pod of it has a node now, it has the platform that the history shows.
	Replica *cluster.Pod
	// Use is what each pod of a Past workload uses.
	Use cluster.Amounts
}

// DemandOf returns a workload's demand, or nil if its present pods are all of it. It works on a nil *Usage.
func (u *Usage) DemandOf(w *cluster.Workload) *Demand {
	if u == nil {
		return nil
	}
	return u.demands[w]
}

// basePods returns Demand.Base.
func basePods(w *cluster.Workload) int {
	if w.Transient() {
		return 0
	}
	return len(w.LivePods())
}

// countPods notes the steps of a block at which a container ran in more pods than its workload's base.
func (p *Profile) countPods(first int, pods []int32) {
	for i, count := range pods {
		if count > p.basePods {
			p.extraPods.add(int32(first+i), count-p.basePods)
		}
	}
}

// lifetime is the first and the last step in which a pod has a sample.
type lifetime struct{ first, last int32 }

// findDemands joins the counts of each workload's containers.
func (s *survey) findDemands() {
	lifetimes := map[int][]lifetime{}
	for i, origin := range s.origins {
		if t := &s.tracks[i]; origin.profile >= 0 && t.samples > 0 && len(s.profiles[origin.profile].extraPods.timeline) > 0 {
			lifetimes[origin.profile] = append(lifetimes[origin.profile], lifetime{int32(t.first), int32(t.last)})
		}
	}
	s.demands = map[*cluster.Workload]*Demand{}
	for i, p := range s.profiles {
		w, extra := p.Workload, p.extraPods.finish(s.Grid.Steps)
		p.extraPods = counter{}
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
		// A pod with no controller that ran throughout is like a service's.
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

// replacements counts, at each step, the pods that run briefly beside the pod that replaces them, as in a rollout.
func replacements(pods []lifetime, longest int32) Timeline {
	starting := slices.SortedFunc(slices.Values(pods), func(a, b lifetime) int { return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(a.last, b.last)) })
	slices.SortFunc(pods, func(a, b lifetime) int { return cmp.Or(cmp.Compare(a.last, b.last), cmp.Compare(a.first, b.first)) })
	overlaps := changes{}
	for _, old := range pods {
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
