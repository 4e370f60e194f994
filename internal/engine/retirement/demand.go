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

// This file keeps room for the pods that run at other times than now. A step is one sampling interval of the usage history.
// An outcome is the result of one attempt to retire a set of nodes, and a spareKeeper checks it. Where the kept nodes lack
// room, the spareKeeper reopens a retired node, which then stays as a spare. A shortfall is a lack of room that no retired
// node would remedy.

// Demand is the pods of one workload whose number changes over time, as under an HPA or a CronJob.
type Demand struct {
	// Pods lists first the pods that run today, and then the extra ones, which stand for replicas that do not exist today.
	Pods []placement.PodID
	// Running is how many of them, from the first, ran at each step of the history.
	Running usage.Timeline
}

// demandOverTime holds every Demand of a cluster.
type demandOverTime struct {
	demands []Demand
	// changes lists every change of every demand, in order of time.
	changes []demandChange
	// peaks are the steps of the history at which the most CPU and the most memory are requested.
	peaks []int
	// servicePeak is the step at which services, the workloads whose pods do not end by themselves, request the most.
	servicePeak int
	// unseen lists the pods of the CronJobs that have no history. The pods of one group start at the same time.
	unseen [][]podID
}

// demandChange says that from one step on, a demand has some number of pods running. Demand is an index into demands.
type demandChange struct{ step, demand, pods int32 }

// SetDemand tells the search which pods run only part of the time. It must be called before Run. unseen lists the pods of
// the CronJobs that have no history, grouped by when they start. The search keeps room for one group at a time.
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
		return s.model.Size(p)
	})
}

// RunningAtPeaks returns the pods of the Demands that run when the most CPU or the most memory is requested. A pod may be listed twice.
func (s *Search) RunningAtPeaks() (pods []placement.PodID) {
	for _, demand := range s.overTime.demands {
		for _, step := range s.overTime.peaks {
			pods = append(pods, demand.Pods[:demand.Running.At(step)]...)
		}
	}
	return pods
}

// peakOf returns the first step at which the weights of the demands' running pods have the highest sum.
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
// services' pods in place as they were at their peak, so that the failure of a node or a zone is tested at that load.
func (r *spareKeeper) placePeaks() {
	for _, step := range r.overTime.peaks {
		r.tryAndUndo(func() { r.placeStep(step, true) })
	}
	r.placeStep(r.overTime.servicePeak, false)
	for _, pods := range r.overTime.unseen {
		r.tryAndUndo(func() { r.placeAll(slices.Clone(pods)) })
	}
}

// tryAndUndo runs a function that places pods, and then puts every pod back. The nodes that the function reopened stay open.
func (r *spareKeeper) tryAndUndo(whatIf func()) {
	mark, spares := r.model.Mark(), len(r.spares)
	whatIf()
	r.model.Undo(mark)
	r.model.SetStatuses(r.spares[spares:], placement.Open)
}

// placeStep gives each service the pods that it ran at a step. If transient is true, it does so for Jobs and the like too.
func (r *spareKeeper) placeStep(step int, transient bool) {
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

// unbind takes those of the pods that are bound off their nodes.
func (r *spareKeeper) unbind(pods []podID) {
	for _, p := range pods {
		if r.model.NodeOf(p) != nowhere {
			r.model.Bind(p, nowhere)
		}
	}
}

// placeAll finds a node for each of the pods that has none, and records a shortfall for a pod that would not fit even on a
// retired node.
func (r *spareKeeper) placeAll(pods []podID) {
	r.model.SortLargestFirst(pods)
	short := map[*cluster.Workload]bool{}
	for _, p := range pods {
		w := r.pods[p].Workload
		if short[w] || r.model.NodeOf(p) != nowhere || r.model.Place(p) {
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

// placeEveryStep plays the whole history on an outcome, and reopens the nodes that any step turns out to need.
// The search tried only the peaks, and another step can be harder, as when its pods need a GPU.
func (s *Search) placeEveryStep(best *outcome) {
	if len(s.overTime.changes) == 0 {
		return
	}
	defer s.model.Undo(s.model.Mark())
	s.restore(best.placement, best.retired)
	sparesBefore := len(best.spares)
	s.withCaps(placement.Caps{}, (&spareKeeper{Search: s, outcome: best}).playHistory)
	for _, n := range best.spares[sparesBefore:] {
		best.verdicts[n] = Verdict{Cause: v1alpha1.CauseSpare, Reason: "without it, " + best.withoutSpare[n], Emptied: s.hasPodsToDrainToday(n)}
		s.restorePerNodePods(best.placement, n)
	}
}

// playHistory places the pods that start at each step. A pod that has ended is
// left on its node until its room is needed, so most steps have nothing to place.
func (r *spareKeeper) playHistory() {
	demands := r.overTime.demands
	running := make([]int32, len(demands))
	for changes := range r.overTime.byStep() {
		var arriving []podID
		for _, c := range changes {
			if before := running[c.demand]; c.pods > before {
				arriving = append(arriving, demands[c.demand].Pods[before:c.pods]...)
			}
			running[c.demand] = c.pods
		}
		r.model.SortLargestFirst(arriving)
		if r.placeAllOnKeptNodes(arriving) {
			continue
		}
		for i, demand := range demands {
			r.unbind(demand.Pods[running[i]:])
		}
		r.unbind(slices.DeleteFunc(slices.Clone(arriving), func(p podID) bool { return !r.pods[p].Extra }))
		r.placeAll(arriving)
	}
}

// placeAllOnKeptNodes places those of the pods that have no node. It stops and returns false at the first that does not fit.
func (r *spareKeeper) placeAllOnKeptNodes(pods []podID) bool {
	for _, p := range pods {
		if r.model.NodeOf(p) == nowhere && !r.model.Place(p) {
			return false
		}
	}
	return true
}

// restore moves every pod to its node in a placement, and removes the retired nodes.
func (s *Search) restore(to []nodeID, retired []nodeID) {
	for i, n := range to {
		if p := podID(i); s.model.NeedsAnotherNode(p) && s.model.NodeOf(p) != n {
			s.model.Bind(p, n)
		}
	}
	s.model.SetStatuses(retired, placement.Gone)
}

func (s *Search) hasPodsToDrainToday(n nodeID) bool {
	return slices.ContainsFunc(s.cluster.Nodes[n].Pods, func(pod *cluster.Pod) bool { return pod.Live() && !pod.PerNode })
}

// restorePerNodePods updates a placement for a node that is no longer retired: its DaemonSet and static pods stay on it.
func (s *Search) restorePerNodePods(to []nodeID, n nodeID) {
	for _, p := range s.model.PodsOn(n) {
		if !s.model.NeedsAnotherNode(p) {
			to[p] = n
		}
	}
}
