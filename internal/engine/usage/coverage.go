package usage

import (
	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file works out how much of the cluster the usage history describes. Usage is that history, matched to today's
// workloads, and a survey holds what was counted while it was read. A series is the samples of one container of one
// pod, and the window is the part of the history that is summarised.

// Unmeasured returns the summed requests of a pod's long-running containers that have no history. It also reports, for
// each resource, whether any of them has a history. If none has, the request is the whole pod's.
func (u *Usage) Unmeasured(pod *cluster.Pod, shape *cluster.Shape) (requests cluster.Amounts, measured [cluster.Resources]bool) {
	for _, c := range shape.Containers {
		if c.Type == v1alpha1.ContainerInit {
			continue
		}
		p := u.Profile(pod.Workload, c.Name)
		for r := range cluster.Resources {
			if p != nil && p.All[r].Steps > 0 {
				measured[r] = true
			} else {
				requests[r] += c.Requests[r]
			}
		}
	}
	for r := range cluster.Resources {
		if !measured[r] {
			requests[r] = shape.Requests[r]
		}
	}
	return requests, measured
}

// Covers reports whether the history describes one of today's pods. Either the pod has samples for at least half of
// the time since its first one, or it has none and replaced a pod whose samples reach the end of the history. It works
// on a nil *Usage.
func (u *Usage) Covers(pod *cluster.Pod) bool {
	return u != nil && pod.Index >= 0 && pod.Index < len(u.covered) && u.covered[pod.Index]
}

// findCovered computes the result of Covers for every pod.
func (u *Usage) findCovered(s *survey) {
	u.covered = make([]bool, len(u.cluster.Pods))
	sampled := float64(u.SampledSince(u.From)) / float64(u.Grid.Steps-u.From)
	hasSamples := make([]bool, len(u.cluster.Pods))
	hasPredecessor := map[*cluster.Workload]bool{}
	for i, o := range u.origins {
		switch t := s.stats[i]; {
		case t.samples == 0 || o.profile < 0:
		case o.pod != nil:
			hasSamples[o.pod.Index] = true
			u.covered[o.pod.Index] = u.covered[o.pod.Index] || 2*float64(t.samples) >= sampled*float64(u.Grid.Steps-t.first)
		case u.Grid.Span(u.Grid.Steps-1-t.last) <= sustainedDuration:
			hasPredecessor[u.profiles[o.profile].Workload] = true
		}
	}
	for i, pod := range u.cluster.Pods {
		u.covered[i] = u.covered[i] || (!hasSamples[i] && hasPredecessor[pod.Workload])
	}
}

// findCoverage fills in how much of the cluster and of the window the history describes.
func (u *Usage) findCoverage(s *survey) {
	u.findCovered(s)
	var pods, measuredPods int
	var requests, unmeasured cluster.Amounts
	for _, pod := range u.cluster.Pods {
		if !pod.Bound() {
			continue
		}
		missing := pod.Shape.Requests
		if u.Covers(pod) {
			missing, _ = u.Unmeasured(pod, pod.Shape)
			measuredPods++
		}
		pods++
		requests = requests.Plus(pod.Shape.Requests)
		unmeasured = unmeasured.Plus(missing)
	}
	share := func(part, whole int) float64 { return *cluster.Ratio(float64(part), float64(max(1, whole))) }
	u.Coverage.From = u.Began().UTC()
	u.Coverage.To = u.Grid.Time(u.Grid.Steps - 1).UTC()
	u.Coverage.Step = v1alpha1.Duration(u.Grid.Step)
	u.Coverage.Sampled = share(u.SampledSince(u.From), u.Grid.Steps-u.From)
	u.Coverage.Pods = share(measuredPods, pods)
	u.Coverage.Requests = requests.Minus(unmeasured).Over(requests)

	u.findUnlistedPod(s)
}

// findUnlistedPod sets UnlistedPod to the first pod that still runs at the end of the history, in a namespace of which no
// object was read.
func (u *Usage) findUnlistedPod(s *survey) {
	hasPods := map[string]bool{}
	for _, pod := range u.cluster.Pods {
		hasPods[pod.Namespace] = true
	}
	for i, series := range u.history.Series() {
		runsAtEnd := s.stats[i].samples > 0 && s.stats[i].last == u.Grid.Steps-1
		if runsAtEnd && !hasPods[series.Namespace] && u.cluster.Namespaces[series.Namespace] == nil {
			u.UnlistedPod = series.Namespace + "/" + series.Pod
			return
		}
	}
}
