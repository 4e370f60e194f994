package change

import (
	"fmt"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/pools"
)

// FromPlan converts a saved plan into changes to a cluster. It takes the plan as it is written, so a user's edits count.
// The warnings name the parts of the plan that no longer match the cluster, and that the set leaves out.
func FromPlan(c *cluster.Cluster, plan *v1alpha1.Plan) (set *Set, warnings []string, err error) {
	if planned, actual := plan.Cluster.ID, c.Info.ID; planned != "" && actual != "" && planned != actual {
		return nil, nil, fmt.Errorf("the plan is for cluster %s, and this is %s", planned, actual)
	}
	v := &converter{cluster: c, set: &Set{Layout: pools.Adopted(plan.Proposals)}}
	if err := v.addWorkloads(plan.Workloads); err != nil {
		return nil, nil, err
	}
	if err := v.addNodes(plan.Nodes); err != nil {
		return nil, nil, err
	}
	for _, move := range plan.Moves {
		if pod := c.Pod(move.Namespace, move.Pod); pod != nil && c.Node(move.To) != nil {
			v.set.Move(pod, move.To)
		}
	}
	return v.set, v.warnings, nil
}

// converter holds the results of FromPlan while they are being built.
type converter struct {
	cluster  *cluster.Cluster
	set      *Set
	warnings []string
}

func (v *converter) addWorkloads(plans []v1alpha1.WorkloadPlan) error {
	var missing, outdated []string
	for i := range plans {
		plan := &plans[i]
		sizes, changed, err := cluster.PlannedSizes(plan)
		if err != nil {
			return err
		}
		w := v.cluster.Workload(plan.ObjectRef)
		if w == nil {
			missing = append(missing, plan.String())
			continue
		}
		hasPrevious, hasPlanned := w.MatchesPlan(plan)
		switch {
		case hasPrevious || hasPlanned:
			v.set.Resize(w, sizes)
			v.addTargets(w, plan.HPAs)
		case changed:
			outdated = append(outdated, plan.String())
			v.set.Incomplete = true
		}
	}
	v.warn("Workloads of the plan are not in the cluster", missing)
	v.warn("Workloads whose sizes have changed since the plan keep those of today", outdated)
	return nil
}

func (v *converter) addTargets(w *cluster.Workload, plans []v1alpha1.HPATarget) {
	for _, target := range w.Targets {
		for _, plan := range plans {
			if plan.Name == target.HPA && plan.Resource == target.Resource.Name() && plan.Container == target.Container {
				v.set.SetTarget(w, target, plan.TargetPercent)
			}
		}
	}
}

func (v *converter) addNodes(plans []v1alpha1.NodePlan) error {
	var missing []string
	for _, plan := range plans {
		node := v.cluster.Node(plan.Name)
		switch {
		case plan.Action == v1alpha1.ActionKeep:
		case plan.Action != v1alpha1.ActionRetire:
			return fmt.Errorf("the plan's action for node %q is %q, not keep or retire", plan.Name, plan.Action)
		case node == nil:
			missing = append(missing, plan.Name)
		default:
			v.set.RemoveNode(node)
		}
	}
	// If the nodes are missing because the plan has been applied, the cluster has shrunk by as many.
	// If it has not, other nodes have replaced them, and the plan says nothing about those.
	if len(missing) > 0 && len(v.cluster.Nodes) > len(plans)-len(missing) {
		v.set.Incomplete = true
	}
	v.warn("Nodes that the plan retires are not in the cluster", missing)
	return nil
}

// warn adds a warning about the named objects, if there are any.
func (v *converter) warn(text string, names []string) {
	if len(names) > 0 {
		v.warnings = append(v.warnings, fmt.Sprintf("%s: %d, such as %s.", text, len(names), names[0]))
	}
}
