package usage

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file turns the usage of pods that belong to none of today's workloads into made-up workloads, so that a plan
// keeps room for such pods. The survey reads the usage history. A series is the samples of one container of one pod,
// and a step is one sampling interval.

// Past is the usage that matches no workload. Most of it is from pods that had no owner, such as CI builds, and from
// deleted Jobs.
type Past struct {
	// Demands has one workload for each group of similar pods. Their indexes follow those of the cluster's workloads.
	Demands []*Demand
	// Pods counts the pods. Unsized counts those whose requests are unknown, and for which their usage stands in.
	Pods, Unsized int
	// Unexplained is the highest summed use of the series that have neither a workload nor known requests.
	Unexplained [cluster.Resources]float64
	// Dedicated gives, for each node with a GPU or its node group's taint, the name of the first such pod that ran on
	// it and requested no GPU.
	Dedicated map[*cluster.Node]string
	// Unlocated names the first pod whose requests and node are both unknown, or is "".
	Unlocated string
}

// unmatchedSeries accumulates the use of a series that belongs to no container of any workload.
type unmatchedSeries struct {
	// orphan is whether no pod of today reserves room for the series. Either its pod has no workload, or the pod is gone
	// and the workload lacks that container.
	orphan bool
	// owned is whether its pod has a workload.
	owned bool
	// unexplained is whether its use counts in Past.Unexplained.
	unexplained bool
	// present is 1 at the steps that have a sample, and samples counts those steps.
	present timelineBuilder
	peak    [cluster.Resources]float32
	cpuSum  float64
	samples int
}

// noteUnmatched adds a series to u.unmatched, unless it needs no room. w is the workload of its pod, and may be nil.
func (u *Usage) noteUnmatched(index int, s Series, w *cluster.Workload, podRuns bool) {
	switch {
	case s.OwnerKind == "DaemonSet" || s.OwnerKind == "Node": // Such a pod ends with its node, and needs no room elsewhere.
	case w == nil:
		u.unmatched[index] = &unmatchedSeries{orphan: true, unexplained: s.Requests == cluster.Amounts{}}
	case podRuns:
		u.unmatched[index] = &unmatchedSeries{unexplained: true}
	case !w.PerNode(): // A sidecar that admission adds is in no template.
		u.unmatched[index] = &unmatchedSeries{orphan: true, owned: true, unexplained: s.Requests == cluster.Amounts{}}
	}
}

// observeUnmatched records a row of a series that matches no container of a workload. A row is the series' samples for
// a run of steps. It starts at the step first.
func (s *survey) observeUnmatched(row *Row, first int) {
	series := s.unmatched[row.Series]
	if series == nil {
		return
	}
	for i := range row.Use[cluster.CPU] {
		sampled := false
		for r := range cluster.Resources {
			v := row.Use[r][i]
			if IsGap(v) {
				continue
			}
			sampled = true
			series.peak[r] = max(series.peak[r], v)
			if r == cluster.CPU {
				series.cpuSum += float64(v)
			}
			if series.unexplained {
				s.unexplained[r][first+i] += float64(v)
			}
		}
		if sampled {
			series.samples++
			series.present.add(int32(first+i), 1)
		}
	}
}

// pastPod is the sum of the unmatched series of one pod.
type pastPod struct {
	cluster.PastPod
	// use is the pod's mean CPU and its peak memory.
	use cluster.Amounts
	// present is 1 at the steps at which the pod ran.
	present Timeline
	// sized is whether any of the pod's requests is known, and located is whether its node or its workload is known.
	sized, located bool
}

// pastPods yields, in order of name, the pods that have orphan series. It builds one at a time, because there may be very many.
func (s *survey) pastPods() iter.Seq[*pastPod] {
	all := s.history.Series()
	byName := func(a, b int) int { return cmp.Or(CompareSeries(all[a], all[b]), cmp.Compare(a, b)) }
	return func(yield func(*pastPod) bool) {
		var pod *pastPod
		for _, index := range slices.SortedFunc(maps.Keys(s.unmatched), byName) {
			series, seen := all[index], s.unmatched[index]
			if !seen.orphan || seen.samples == 0 {
				continue
			}
			if pod == nil || pod.Name != series.Pod || pod.Namespace != series.Namespace {
				if pod != nil && !yield(pod) {
					return
				}
				pod = &pastPod{PastPod: cluster.PastPod{Namespace: series.Namespace, Name: series.Pod}}
			}
			s.addToPastPod(pod, series, seen)
		}
		if pod != nil {
			yield(pod)
		}
	}
}

// addToPastPod adds one container to a pod. If the container's request is unknown, its peak use stands in.
func (s *survey) addToPastPod(pod *pastPod, series Series, seen *unmatchedSeries) {
	for r := range cluster.Resources {
		pod.Requests[r] += cmp.Or(max(0, series.Requests[r]), int64(math.Ceil(float64(seen.peak[r]))))
	}
	pod.use = pod.use.Plus(cluster.Amounts{int64(seen.cpuSum / float64(seen.samples)), int64(seen.peak[cluster.Memory])})
	pod.GPUs += max(0, series.GPUs)
	pod.Node = cmp.Or(pod.Node, s.cluster.Node(series.Node))
	pod.present = higher(pod.present, seen.present.finish(s.Grid.Steps))
	pod.sized = pod.sized || !seen.unexplained || series.GPUs > 0
	pod.located = pod.located || pod.Node != nil || seen.owned
}

// pastGroup is the key by which past pods are grouped. One workload stands for all the pods that have the same key.
type pastGroup struct {
	// requests and use are size classes: logarithms of the amounts, rounded down.
	requests, use [cluster.Resources]int
	gpus          int64
	platform      cluster.Platform
	// dedicated is set if the pods can run only on that node.
	dedicated *cluster.Node
}

func groupOf(pod *pastPod) pastGroup {
	// These are the numbers of size classes for each doubling of an amount. Amounts under smallest share class 0.
	const requestClasses, useClasses = 4, 1
	smallest := [...]float64{10, 16 * cluster.MiB}
	group := pastGroup{gpus: pod.GPUs}
	for r := range cluster.Resources {
		group.requests[r] = int(requestClasses * math.Log2(max(1, float64(pod.Requests[r])/smallest[r])))
		group.use[r] = int(useClasses * math.Log2(max(1, float64(pod.use[r])/smallest[r])))
	}
	if pod.Node != nil {
		group.platform = pod.Node.Platform
		if pod.Node.Dedicated() && pod.GPUs == 0 {
			group.dedicated = pod.Node
		}
	}
	return group
}

// findPast groups the pods that have no workload. Each group takes the size of its largest pod and the name of its first.
func (s *survey) findPast() {
	past := Past{Dedicated: map[*cluster.Node]string{}}
	for r := range cluster.Resources {
		past.Unexplained[r] = slices.Max(append(s.unexplained[r], 0))
	}
	var examples []*pastPod
	var counts []podChanges
	positions := map[pastGroup]int{}
	for pod := range s.pastPods() {
		group := groupOf(pod)
		past.count(pod, group)
		i, known := positions[group]
		if !known {
			i = len(examples)
			positions[group] = i
			examples = append(examples, pod)
			counts = append(counts, podChanges{})
		}
		examples[i].Requests = examples[i].Requests.Max(pod.Requests)
		examples[i].use = examples[i].use.Max(pod.use)
		counts[i].add(pod.present)
	}
	for i, example := range examples {
		w := s.cluster.PastWorkload(example.PastPod, len(s.cluster.Workloads)+i)
		s.demands[w] = &Demand{Workload: w, Extra: counts[i].timeline(), Replica: w.Replica, Use: example.use}
		past.Demands = append(past.Demands, s.demands[w])
	}
	s.Past = past
	s.unmatched = nil
}

// count adds a pod to the totals.
func (p *Past) count(pod *pastPod, group pastGroup) {
	name := pod.Namespace + "/" + pod.Name
	p.Pods++
	if !pod.sized {
		p.Unsized++
	}
	if !pod.sized && !pod.located {
		p.Unlocated = cmp.Or(p.Unlocated, name)
	}
	if group.dedicated != nil {
		p.Dedicated[group.dedicated] = cmp.Or(p.Dedicated[group.dedicated], name)
	}
}

// PastDemands returns Past.Demands. It works on a nil *Usage.
func (u *Usage) PastDemands() []*Demand {
	if u == nil {
		return nil
	}
	return u.Past.Demands
}
