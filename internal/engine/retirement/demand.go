package retirement

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Demand is pods of one workload of which only some run at a time.
type Demand struct {
	// Pods lists first those that run today, and then the extra ones.
	Pods []placement.PodID
	// Running is how many of them, from the first, ran at each step of the history.
	Running usage.Timeline
}

// demandOverTime is the pods that come and go.
type demandOverTime struct {
	demands []Demand
	// changes lists every change of every demand, in order of time.
	changes []demandChange
	// peaks are the steps at which the most CPU and the most memory is requested.
	peaks []int
	// servicePeak is the step at which services request the most.
	servicePeak int
	// unseen lists groups of pods that start together, and of which the history has no run.
	unseen [][]podID
}

type demandChange struct{ step, demand, pods int32 }

// SetDemand gives the pods that come and go. It must be called before Run. Each
// group of unseen pods starts together at a time that the history does not show.
func (s *Search) SetDemand(demands []Demand, unseen [][]placement.PodID) {
	d := demandOverTime{demands: demands, unseen: unseen}
	for i, demand := range demands {
		for _, count := range demand.Running {
			d.changes = append(d.changes, demandChange{count.Step, int32(i), count.Pods})
		}
	}
	slices.SortFunc(d.changes, func(a, b demandChange) int {
		return cmp.Or(cmp.Compare(a.step, b.step), cmp.Compare(a.demand, b.demand))
	})
	s.overTime = d
	if len(d.changes) == 0 {
		return
	}
	for r := range cluster.Resources {
		step := s.peakOf(func(p podID) float64 { return float64(s.pods[p].Shape.Requests[r]) })
		if !slices.Contains(s.overTime.peaks, step) {
			s.overTime.peaks = append(s.overTime.peaks, step)
		}
	}
	s.overTime.servicePeak = s.peakOf(func(p podID) float64 {
		if s.pods[p].Workload.Transient() {
			return 0
		}
		return s.size[p]
	})
}

// peakOf returns the step at which the running pods of the demands weigh the most.
func (s *Search) peakOf(weight func(podID) float64) (peak int) {
	running := make([]int32, len(s.overTime.demands))
	total, highest := 0.0, 0.0
	for changes := range s.overTime.byStep() {
		for _, c := range changes {
			pods := s.overTime.demands[c.demand].Pods
			total += float64(c.pods-running[c.demand]) * weight(pods[len(pods)-1])
			running[c.demand] = c.pods
		}
		if total > highest*(1+epsilon) {
			peak, highest = int(changes[0].step), total
		}
	}
	return peak
}

// byStep yields the changes of each step that has any.
func (d *demandOverTime) byStep() iter.Seq[[]demandChange] {
	return func(yield func([]demandChange) bool) {
		for rest := d.changes; len(rest) > 0; {
			end := 1
			for end < len(rest) && rest[end].step == rest[0].step {
				end++
			}
			if !yield(rest[:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// placePeaks keeps room for the steps with the most demand. It leaves the
// services' pods in place as they were at their peak, for a failure to be tried on.
func (r *reserve) placePeaks() {
	for _, step := range r.overTime.peaks {
		r.thenUndoPods(func() { r.placeStep(step, true) })
	}
	r.placeStep(r.overTime.servicePeak, false)
	for _, pods := range r.overTime.unseen {
		r.thenUndoPods(func() { r.placeAll(slices.Clone(pods)) })
	}
}

// thenUndoPods runs a what-if and puts every pod back. The nodes that it reopened stay open.
func (r *reserve) thenUndoPods(whatIf func()) {
	mark, spares := r.model.Mark(), len(r.spares)
	whatIf()
	r.model.Undo(mark)
	r.setStatus(r.spares[spares:], placement.Open)
}

// placeStep changes the pods of the services, and if told to those of the transient workloads, to the ones that ran at a step.
func (r *reserve) placeStep(step int, transient bool) {
	var arriving []podID
	for _, demand := range r.overTime.demands {
		if transient || !r.pods[demand.Pods[0]].Workload.Transient() {
			running := demand.Running.At(step)
			r.unbind(demand.Pods[running:])
			arriving = append(arriving, demand.Pods[:running]...)
		}
	}
	r.placeAll(arriving)
}

func (r *reserve) unbind(pods []podID) {
	for _, p := range pods {
		if r.model.NodeOf(p) != nowhere {
			r.model.Bind(p, nowhere)
		}
	}
}

// placeAll finds a node for each of the pods that has none, and records a shortfall where even a retired node would not do.
func (r *reserve) placeAll(pods []podID) {
	r.largestFirst(pods)
	short := map[*cluster.Workload]bool{}
	for _, p := range pods {
		w := r.pods[p].Workload
		if short[w] || r.model.NodeOf(p) != nowhere || r.schedule(p) {
			continue
		}
		otherwise := fmt.Sprintf("%s would have no room for the pods that it runs at other times", w.Ref)
		if w.Past {
			otherwise = fmt.Sprintf("there would be no room for pods such as %s/%s, which ran earlier in the history", w.Namespace, w.Name)
		}
		if r.placeOnSpare(p, otherwise) {
			continue
		}
		short[w] = true
		if !slices.ContainsFunc(r.shortfalls, func(known shortfall) bool { return known.need == need{workload: w} }) {
			r.shortfalls = append(r.shortfalls, shortfall{need{workload: w}, p, otherwise})
		}
	}
}

// placeEveryStep follows the whole history on an outcome, and reopens the nodes that any step turns out to need. The
// search tried only the peaks, and another step can be harder, as when its pods need a GPU. A pod that has ended is left
// on its node until the room is needed, so most steps place nothing.
func (s *Search) placeEveryStep(best *outcome) {
	if len(s.overTime.changes) == 0 {
		return
	}
	defer s.model.Undo(s.model.Mark())
	s.restore(best.placement, best.retired)
	s.model.Caps = placement.Caps{}
	defer func() { s.model.Caps = s.caps }()

	r, spares := &reserve{Search: s, outcome: best}, len(best.spares)
	running := make([]int32, len(s.overTime.demands))
	for changes := range s.overTime.byStep() {
		var arriving []podID
		for _, c := range changes {
			if before := running[c.demand]; c.pods > before {
				arriving = append(arriving, s.overTime.demands[c.demand].Pods[before:c.pods]...)
			}
			running[c.demand] = c.pods
		}
		r.largestFirst(arriving)
		stuck := slices.IndexFunc(arriving, func(p podID) bool { return s.model.NodeOf(p) == nowhere && !s.schedule(p) })
		if stuck < 0 {
			continue
		}
		for i, demand := range s.overTime.demands {
			r.unbind(demand.Pods[running[i]:])
		}
		r.unbind(slices.DeleteFunc(slices.Clone(arriving), func(p podID) bool { return !s.pods[p].Extra }))
		r.placeAll(arriving)
	}
	for _, n := range best.spares[spares:] {
		best.verdicts[n] = Verdict{Cause: v1alpha1.CauseSpare, Reason: "without it, " + best.needs[n], Emptied: s.hadMovablePods(n)}
		s.restorePerNodePods(best.placement, n)
	}
}

// restore brings the model to a placement in which some nodes are retired.
func (s *Search) restore(to []nodeID, retired []nodeID) {
	for i, n := range to {
		if p := podID(i); s.travels(p) && s.model.NodeOf(p) != n {
			s.model.Bind(p, n)
		}
	}
	s.setStatus(retired, placement.Gone)
}

func (s *Search) hadMovablePods(n nodeID) bool {
	return slices.ContainsFunc(s.cluster.Nodes[n].Pods, func(pod *cluster.Pod) bool { return pod.Live() && !pod.PerNode })
}

// restorePerNodePods notes in a placement that the pods which would have ended with a node stay on it.
func (s *Search) restorePerNodePods(to []nodeID, n nodeID) {
	for _, p := range s.model.PodsOn(n) {
		if !s.travels(p) {
			to[p] = n
		}
	}
}
