package usage

import (
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file finds the services that are regularly scaled down by something other than an HPA, such as a schedule.
// Under a node autoscaler those hours cost less, also if the plan is made while the service has all of its pods.

// A workload is scaled down regularly if it had fewer pods than today for this long, this many times.
// Shorter or rarer dips are more likely to be restarts, outages or gaps in the samples.
const (
	shortestScaleDown = time.Hour
	fewestScaleDowns  = 3
)

// ScaleDownsOf returns how many of today's pods a workload did not have at each step. It is empty unless
// the cluster has a node autoscaler and the workload was scaled down regularly. It works on a nil *Usage.
func (u *Usage) ScaleDownsOf(w *cluster.Workload) Timeline {
	if u == nil {
		return nil
	}
	return u.scaleDowns[w]
}

func (u *Usage) looksForScaleDowns(p *Profile) bool {
	w := p.Workload
	c := w.Shape.Container(p.Container)
	return u.cluster.Info.Autoscaler != "" && w.MaxReplicas == 0 && !w.PerNode() && basePods(w) > 0 &&
		c != nil && c.Type != v1alpha1.ContainerInit
}

func (s *survey) findScaleDowns() {
	present := map[*cluster.Workload]Timeline{}
	for _, p := range s.profiles {
		if p.presentPods != nil {
			present[p.Workload] = higher(present[p.Workload], p.presentPods.finish(s.Grid.Steps))
			p.presentPods = nil
		}
	}
	var sampled timelineBuilder
	for step, hasSample := range s.sampled {
		if hasSample {
			sampled.add(int32(step), 1)
		}
	}
	s.scaleDowns = map[*cluster.Workload]Timeline{}
	for w, pods := range present {
		base := int32(basePods(w))
		// The time before a workload's first pod is not a scale-down.
		existed := false
		missing := combine(pods, sampled.finish(s.Grid.Steps), func(pods, sampled int32) int32 {
			existed = existed || pods > 0
			if !existed || sampled == 0 {
				return 0
			}
			return base - pods
		})
		if dips, count := lasting(missing, int32(s.Grid.StepsIn(shortestScaleDown))); count >= fewestScaleDowns {
			s.scaleDowns[w] = dips
		}
	}
}

// lasting returns the stretches in which a timeline is above zero for at least so many steps
// and then returns to zero, and the number of those stretches.
func lasting(t Timeline, steps int32) (kept Timeline, stretches int) {
	start := 0
	for i, count := range t {
		if count.Pods > 0 {
			continue
		}
		if count.Step-t[start].Step >= steps {
			kept = append(kept, t[start:i+1]...)
			stretches++
		}
		start = i + 1
	}
	return kept, stretches
}
