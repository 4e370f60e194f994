package change

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/instancetype"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/pools"
)

// FromPlan converts a saved plan into changes to a cluster. It takes the plan as it is written, so a user's edits count.
// The warnings name the parts of the plan that no longer match the cluster, and that the set leaves out.
func FromPlan(c *cluster.Cluster, p *policy.Policy, plan *v1alpha1.Plan) (set *Set, warnings []string, err error) {
	if planned, actual := plan.Cluster.ID, c.Info.ID; planned != "" && actual != "" && planned != actual {
		return nil, nil, fmt.Errorf("the plan is for cluster %s, and this is %s", planned, actual)
	}
	v := &converter{cluster: c, set: &Set{Layout: pools.Adopted(plan.Proposals)}}
	if err := v.addWorkloads(plan.Workloads); err != nil {
		return nil, nil, err
	}
	if err := v.addNodes(plan.Nodes, len(plan.NewNodes)); err != nil {
		return nil, nil, err
	}
	newNames, err := v.addNewNodes(p, plan)
	if err != nil {
		return nil, nil, err
	}
	if err := v.addRequirements(plan.TypeChanges); err != nil {
		return nil, nil, err
	}
	for _, move := range plan.Moves {
		if pod := c.Pod(move.Namespace, move.Pod); pod != nil && (c.Node(move.To) != nil || newNames[move.To] != "") {
			v.set.Move(pod, cmp.Or(newNames[move.To], move.To))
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
			if plan.Deferred != "" {
				v.set.Defer(w)
			}
		case changed:
			outdated = append(outdated, plan.String())
			v.set.Incomplete = true
		}
	}
	v.warn("Workloads of the plan are not in the cluster", missing)
	v.warn("Workloads whose sizes have changed since the plan was made keep today's sizes", outdated)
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

func (v *converter) addNodes(plans []v1alpha1.NodePlan, newNodes int) error {
	var missing []string
	for _, plan := range plans {
		node := v.cluster.Node(plan.Name)
		switch {
		case plan.Action == v1alpha1.ActionKeep:
		case plan.Action != v1alpha1.ActionRetire:
			return fmt.Errorf("the plan's action for node %q is %q, not keep or retire", plan.Name, plan.Action)
		case node == nil && plan.LeftToAutoscaler():
		case node == nil:
			missing = append(missing, plan.Name)
		case plan.Replaced:
			v.set.ReplaceNode(node)
		default:
			v.set.RemoveNode(node)
		}
	}
	// If the nodes are missing because the plan has been applied, the cluster has shrunk by as many.
	// If it has not, other nodes have replaced them, and the plan says nothing about those.
	if len(missing) > 0 && len(v.cluster.Nodes) > len(plans)-len(missing)+newNodes {
		v.set.Incomplete = true
	}
	v.warn("Nodes that the plan retires are not in the cluster", missing)
	return nil
}

// addNewNodes adds the plan's new nodes that the cluster does not have yet. It maps the name
// that each new node has in the plan to the one that it has after the changes.
func (v *converter) addNewNodes(p *policy.Policy, plan *v1alpha1.Plan) (names map[string]string, err error) {
	names = map[string]string{}
	var unlike []string
	for i, joined := range JoinedNodes(v.cluster, plan) {
		planned := plan.NewNodes[i]
		if joined != nil {
			names[planned.Name] = joined.Name
			continue
		}
		example := v.cluster.Node(planned.Like)
		if i := slices.IndexFunc(v.cluster.Nodes, func(n *cluster.Node) bool {
			return p.Pool(n) == planned.Pool && n.Zone == planned.Zone && n.Platform.CapacityType == planned.CapacityType
		}); example == nil && i >= 0 {
			example = v.cluster.Nodes[i]
		}
		if example == nil {
			unlike = append(unlike, planned.Name)
			v.set.Incomplete = true
			continue
		}
		node := instancetype.NewNode(p, example, planned.InstanceType, planned.Name)
		if node == nil {
			return nil, fmt.Errorf("the plan's new node %q is of type %q, which is not in its catalog", planned.Name, planned.InstanceType)
		}
		v.set.AddedNodes = append(v.set.AddedNodes, node)
		names[node.Name] = node.Name
	}
	v.warn("New nodes of the plan are left out, because their pool has no similar node to copy", unlike)
	return names, nil
}

func (v *converter) addRequirements(changes []v1alpha1.TypeChange) error {
	for _, change := range changes {
		if change.NodePool == nil {
			continue
		}
		var pool cluster.NodePool
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(change.NodePool.Manifest, &pool); err != nil {
			return fmt.Errorf("the plan's patch of %s: %w", change.NodePool.Object, err)
		}
		if v.set.Requirements == nil {
			v.set.Requirements = map[string][]cluster.NodeRequirement{}
		}
		v.set.Requirements[pool.Name] = pool.Spec.Template.Spec.Requirements
	}
	return nil
}

// warn adds a warning about the named objects, if there are any.
func (v *converter) warn(text string, names []string) {
	if len(names) > 0 {
		v.warnings = append(v.warnings, fmt.Sprintf("%s: %d, such as %s.", text, len(names), names[0]))
	}
}
