package rehearsal

import (
	"errors"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// setup is how a sim's cluster differs from today's at the start.
type setup struct {
	sizes map[*cluster.Workload]map[string]cluster.Size
	// percents replaces those of a workload's Targets.
	percents map[*cluster.Workload][]int32
	retired  map[*cluster.Node]bool
	moves    map[*cluster.Pod]*cluster.Node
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
		ratios: [...]float64{1, 1}, shapes: map[*cluster.Shape]*cluster.Shape{},
	}
}

func (s *setup) asToday() bool {
	return len(s.sizes)+len(s.percents)+len(s.retired)+len(s.moves) == 0 && s.ratios == today().ratios
}

// planned takes a plan as it is written, so that one which was edited is rehearsed as edited.
func planned(c *cluster.Cluster, plan *v1alpha1.Plan) (*setup, error) {
	if was, is := plan.Cluster.ID, c.Info.ID; was != "" && is != "" && was != is {
		return nil, fmt.Errorf("the plan is for cluster %s, and this is %s", was, is)
	}
	s := today()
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
	key := func(ref cluster.Ref) cluster.Ref {
		ref.APIVersion = ""
		return ref
	}
	workloads := map[cluster.Ref]*cluster.Workload{}
	for _, w := range c.Workloads {
		workloads[key(w.Ref)] = w
	}
	var missing, stale []string
	for _, plan := range plans {
		sizes, err := sizesOf(plan)
		switch w := workloads[key(plan.ObjectRef)]; {
		case err != nil:
			return fmt.Errorf("the plan for %s: %w", plan.ObjectRef, err)
		case w == nil:
			missing = append(missing, plan.String())
		case has(w, plan, func(c v1alpha1.ContainerPlan) v1alpha1.Size { return c.Size }):
			s.percents[w] = percentsOf(w, plan.HPAs)
		case has(w, plan, func(c v1alpha1.ContainerPlan) v1alpha1.Size { return c.Previous }):
			s.sizes[w], s.percents[w] = sizes, percentsOf(w, plan.HPAs)
		case slices.ContainsFunc(plan.Containers, func(c v1alpha1.ContainerPlan) bool { return sizes[c.Name] != sizeOf(c.Previous) }):
			stale, s.stale = append(stale, plan.String()), true
		}
	}
	s.warn(missing, "Workloads of the plan are not in the cluster")
	s.warn(stale, "Workloads whose sizes have changed since the plan keep those of today")
	return nil
}

func sizeOf(size v1alpha1.Size) cluster.Size {
	return cluster.Size{Requests: cluster.AmountsIn(size.Requests), Limits: cluster.AmountsIn(size.Limits)}
}

func sizesOf(plan v1alpha1.WorkloadPlan) (map[string]cluster.Size, error) {
	sizes := map[string]cluster.Size{}
	for _, c := range plan.Containers {
		sizes[c.Name] = sizeOf(c.Size)
		if err := checkSize(sizes[c.Name]); err != nil {
			return nil, fmt.Errorf("container %q: %w", c.Name, err)
		}
	}
	return sizes, nil
}

func checkSize(size cluster.Size) error {
	for r := range cluster.Resources {
		switch request, limit := size.Requests[r], size.Limits[r]; {
		case request < 0 || limit < 0:
			return errors.New("an amount is negative")
		case limit > 0 && request > limit:
			return fmt.Errorf("its %s request is over its limit", r)
		}
	}
	return nil
}

// has reports whether a workload has one of the two sizes that its plan gives for each container.
func has(w *cluster.Workload, plan v1alpha1.WorkloadPlan, pick func(v1alpha1.ContainerPlan) v1alpha1.Size) bool {
	return !slices.ContainsFunc(plan.Containers, func(c v1alpha1.ContainerPlan) bool {
		now := w.Shape.Container(c.Name)
		return now == nil || now.Size != sizeOf(pick(c))
	})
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
