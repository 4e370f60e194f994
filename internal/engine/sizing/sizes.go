package sizing

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Sizes holds the recommended requests and limits for every workload of a cluster.
type Sizes struct {
	// Workloads is indexed like Cluster.Workloads.
	Workloads []*Workload
	// Backtest reports how the margins, which say how far above its usage a container is sized, were fitted to the
	// usage history. It is nil if they were not fitted.
	Backtest *v1alpha1.Backtest

	// recommender sizes a workload again when a quota or the plan adds a constraint.
	recommender *Recommender
}

// Choose fits margins, sizes every workload with them, and keeps the result within the ResourceQuotas.
// Usage may be nil, and then no size changes.
func Choose(c *cluster.Cluster, u *usage.Usage, p *policy.Policy) (*Sizes, error) {
	return ChooseFor(c, u, p, nil)
}

// ChooseFor is Choose for a cluster in which some nodes will be replaced by others of another size.
func ChooseFor(c *cluster.Cluster, u *usage.Usage, p *policy.Policy, nodeSizes NodeSizes) (*Sizes, error) {
	margins, report, err := FitMargins(c, u, p, nodeSizes)
	if err != nil {
		return nil, err
	}
	s := &Sizes{
		Backtest:    report,
		recommender: &Recommender{Cluster: c, Usage: u, Policy: p, Margins: margins, NodeRoom: NewNodeRoom(c, p), NodeSizes: nodeSizes},
	}
	for _, w := range c.Workloads {
		s.Workloads = append(s.Workloads, s.recommender.Recommend(w))
	}
	s.fitQuotas()
	return s, nil
}

// ReservedFor returns the shape, meaning the containers and their resources, that the plan keeps room for, for one pod.
// It is normally the pod's new shape. A pod that may not be restarted also keeps room for today's requests, where those
// are larger.
func (s *Sizes) ReservedFor(pod *cluster.Pod) *cluster.Shape {
	w := s.Workloads[pod.Workload.Index]
	if !w.Changed() || (w.RolloutBlocker == "" && disruption.RestartBlocker(s.recommender.Policy, pod) == "") {
		return w.ShapeOf(pod.Shape)
	}
	return pod.Shape.Covering(w.NewSizes())
}

// Load returns a shape's requests, plus the expected use above them of each container whose request was decided by a
// constraint and not by its usage. Such a container may be requesting too little.
func (s *Sizes) Load(workload *cluster.Workload, shape *cluster.Shape) cluster.Amounts {
	w := s.Workloads[workload.Index]
	load := shape.Requests
	for _, c := range shape.Containers {
		profile := s.recommender.Usage.Profile(workload, c.Name)
		if profile == nil || c.Type == v1alpha1.ContainerInit {
			continue
		}
		sized := slices.IndexFunc(w.Containers, func(other *Container) bool { return other.Name == c.Name })
		for r := range cluster.Resources {
			if sized >= 0 && !w.Containers[sized].Values[r].setByConstraint {
				continue
			}
			// Memory counts at its peak: no replay of the history has shown that other pods leave room for it, and a
			// shortage kills.
			level := profile.Current[r].High
			if r == cluster.Memory {
				level = profile.Current[r].Peak
			}
			load[r] += max(0, int64(level)-c.Requests[r])
		}
	}
	return load
}
