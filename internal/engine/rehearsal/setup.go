package rehearsal

import (
	"fmt"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/pools"
)

// setup is how a sim's cluster differs from today's at the start.
type setup struct {
	sizes map[*cluster.Workload]map[string]cluster.Size
	// percents replaces those of a workload's Targets.
	percents map[*cluster.Workload][]int32
	retired  map[*cluster.Node]bool
	moves    map[*cluster.Pod]*cluster.Node
	// layout holds the proposals that a plan adopts.
	layout *pools.Layout
	// ratios is advertised allocatable over real.
	ratios [cluster.Resources]float64
	// shapes remembers the results of shapeOf.
	shapes   map[*cluster.Shape]*cluster.Shape
	warnings []string
	// stale is whether some of a plan's changes could not be made.
	stale bool
}

func today() *setup {
	return &setup{
		sizes: map[*cluster.Workload]map[string]cluster.Size{}, percents: map[*cluster.Workload][]int32{},
		retired: map[*cluster.Node]bool{}, moves: map[*cluster.Pod]*cluster.Node{},
		layout: pools.Adopted(v1alpha1.Proposals{}), ratios: [...]float64{1, 1}, shapes: map[*cluster.Shape]*cluster.Shape{},
	}
}

func (s *setup) asToday() bool {
	return len(s.sizes)+len(s.percents)+len(s.retired)+len(s.moves) == 0 && s.layout.Empty() && s.ratios == today().ratios
}

// planned takes a plan as it is written, so that one which was edited is rehearsed as edited.
func planned(c *cluster.Cluster, plan *v1alpha1.Plan) (*setup, error) {
	if was, is := plan.Cluster.ID, c.Info.ID; was != "" && is != "" && was != is {
		return nil, fmt.Errorf("the plan is for cluster %s, and this is %s", was, is)
	}
	s := today()
	s.layout = pools.Adopted(plan.Proposals)
	if err := s.resize(c, plan.Workloads); err != nil {
		return nil, err
	}
	var missing []string
	for _, verdict := range plan.Nodes {
		switch node := c.Node(verdict.Name); {
		case verdict.Action == v1alpha1.ActionKeep:
		case verdict.Action != v1alpha1.ActionRetire:
			return nil, fmt.Errorf("the plan's action for node %q is %q, not keep or retire", verdict.Name, verdict.Action)
		case node == nil:
			missing = append(missing, verdict.Name)
		default:
			s.retired[node] = true
		}
	}
	// Those that are missing because the plan has been carried out leave no more nodes than it keeps.
	s.stale = s.stale || (len(missing) > 0 && len(c.Nodes) > len(plan.Nodes)-len(missing))
	s.warn(missing, "Nodes that the plan retires are not in the cluster")
	for _, move := range plan.Moves {
		if pod, to := c.Pod(move.Namespace, move.Pod), c.Node(move.To); pod != nil && to != nil && !pod.PerNode {
			s.moves[pod] = to
		}
	}
	return s, nil
}

func (s *setup) warn(names []string, text string) {
	if len(names) > 0 {
		s.warnings = append(s.warnings, fmt.Sprintf("%s: %d, such as %s.", text, len(names), names[0]))
	}
}

func (s *setup) resize(c *cluster.Cluster, plans []v1alpha1.WorkloadPlan) error {
	var missing, stale []string
	for i, plan := range plans {
		sizes, changed, err := cluster.PlannedSizes(&plans[i])
		if err != nil {
			return err
		}
		w := c.Workload(plan.ObjectRef)
		if w == nil {
			missing = append(missing, plan.String())
			continue
		}
		switch previous, planned := w.Has(&plans[i]); {
		case planned:
			s.percents[w] = percentsOf(w, plan.HPAs)
		case previous:
			s.sizes[w], s.percents[w] = sizes, percentsOf(w, plan.HPAs)
		case changed:
			stale, s.stale = append(stale, plan.String()), true
		}
	}
	s.warn(missing, "Workloads of the plan are not in the cluster")
	s.warn(stale, "Workloads whose sizes have changed since the plan keep those of today")
	return nil
}

func percentsOf(w *cluster.Workload, plans []v1alpha1.HPATarget) (percents []int32) {
	for _, t := range w.Targets {
		for _, plan := range plans {
			if plan.Name == t.HPA && plan.Resource == t.Resource.Name() && plan.Container == t.Container && plan.TargetPercent > 0 {
				t.Percent = plan.TargetPercent
			}
		}
		percents = append(percents, t.Percent)
	}
	return percents
}

// shapeOf returns what one of today's pods, and any that replaces it, asks for.
func (s *setup) shapeOf(pod *cluster.Pod) *cluster.Shape {
	sizes := s.sizes[pod.Workload]
	if sizes == nil {
		return pod.Shape
	}
	if s.shapes[pod.Shape] == nil {
		s.shapes[pod.Shape] = pod.Shape.Resized(sizes)
	}
	return s.shapes[pod.Shape]
}
