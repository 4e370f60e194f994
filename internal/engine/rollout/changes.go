// Package rollout decides each next step of carrying a plan out, from the cluster as it is at that moment.
//
// No step depends on an earlier one: one that was interrupted is decided again from what it left.
package rollout

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// Change is a workload that is to get a plan's sizes.
type Change struct {
	*cluster.Workload
	Plan *v1alpha1.WorkloadPlan
	// After is the shape of its new pods.
	After *cluster.Shape
}

// Skip is a workload that a plan changes, and that is passed over.
type Skip struct {
	Workload cluster.Ref
	Why      string
	// HoldsRoom is whether it asks for more than the plan, and so the plan's nodes, counted on.
	HoldsRoom bool
}

// CheckCluster returns an error if the plan was made for another one.
func CheckCluster(c *cluster.Cluster, plan *v1alpha1.Plan) error {
	if was, is := plan.Cluster.ID, c.Info.ID; was != "" && is != "" {
		if was != is {
			return fmt.Errorf("the plan is for cluster %s, and this is %s", was, is)
		}
		return nil
	}
	// Without both IDs, the nodes are all there is to go by.
	missing := slices.DeleteFunc(slices.Clone(plan.Nodes), func(n v1alpha1.NodePlan) bool { return n.Action != v1alpha1.ActionKeep || c.Node(n.Name) != nil })
	if 2*len(missing) > plan.After.Nodes {
		return fmt.Errorf("the plan seems to be for another cluster: %d of the nodes that it keeps are not here, such as %s", len(missing), missing[0].Name)
	}
	return nil
}

// Changes returns those of a plan's that are still to be made, and says why it passes over any other.
// It leaves out the workloads that underWay reports, whose sizes are between the two.
func Changes(c *cluster.Cluster, rules *policy.Policy, plan *v1alpha1.Plan, underWay func(cluster.Ref) bool) (changes []Change, skipped []Skip, err error) {
	for i := range plan.Workloads {
		p := &plan.Workloads[i]
		sizes, changed, err := cluster.PlannedSizes(p)
		if err != nil {
			return nil, nil, err
		}
		if !changed || underWay(p.ObjectRef) {
			continue
		}
		w := c.Workload(p.ObjectRef)
		if why, done := obstacle(rules, w, p); why != "" {
			holdsRoom := w != nil && p.Deferred == "" && exceeds(w.Shape.Requests, w.Shape.Resized(sizes).Requests)
			skipped = append(skipped, Skip{p.ObjectRef, why, holdsRoom})
		} else if !done {
			changes = append(changes, Change{w, p, w.Shape.Resized(sizes)})
		}
	}
	return changes, skipped, nil
}

func exceeds(a, b cluster.Amounts) bool {
	return a[cluster.CPU] > b[cluster.CPU] || a[cluster.Memory] > b[cluster.Memory]
}

func obstacle(rules *policy.Policy, w *cluster.Workload, plan *v1alpha1.WorkloadPlan) (why string, done bool) {
	if w == nil {
		return "it no longer exists", false
	}
	previous, planned := w.Has(plan)
	blocker := disruption.RolloutBlocker(rules, w)
	switch _, paced := Paced(w); {
	case planned && !w.Drifted:
		return "", true
	case !previous || w.Drifted:
		return "the plan is stale for it, as its sizes have changed since", false
	case slices.ContainsFunc(plan.HPAs, func(t v1alpha1.HPATarget) bool { return !hasTarget(w, t) }) || len(w.Targets) > len(plan.HPAs):
		return "the plan is stale for it, as its HPA has changed since", false
	case manifest.TemplatePath(w.Kind) == nil:
		return "only Deployments, StatefulSets, DaemonSets and CronJobs can be rolled out; set its sizes by hand", false
	case blocker != "":
		return "its pods must not be restarted, because " + blocker + "; set its sizes with its next release", false
	case !paced:
		return "its rollout would break its disruption budget", false
	default:
		return "", false
	}
}

func hasTarget(w *cluster.Workload, plan v1alpha1.HPATarget) bool {
	return slices.ContainsFunc(w.Targets, func(t cluster.Target) bool {
		return t.HPA == plan.Name && t.Resource.Name() == plan.Resource && t.Container == plan.Container && t.Percent == plan.PreviousTargetPercent
	})
}

// Paced returns a workload's pace, narrowed to what its disruption budgets allow: a
// controller does not ask them. It is not possible where the strategy cannot be narrowed.
func Paced(w *cluster.Workload) (pace cluster.Pace, possible bool) {
	own := w.Pace(w.Wanted)
	if pace = own; w.Kind == "DaemonSet" || w.Kind == "CronJob" || w.Wanted == 0 {
		return pace, true
	}
	for _, b := range w.Budgets {
		pace.Unavailable = min(pace.Unavailable, b.Health(b.Replicas, b.Replicas).Allowed)
	}
	if pace.Unavailable == 0 {
		pace.Surge = max(1, pace.Surge)
	}
	return pace, pace == own || (w.Kind == "Deployment" && !pace.Recreate && (own.Surge > 0 || pace.Surge == 0 || !hasOneNodeVolume(w.Replica)))
}

func hasOneNodeVolume(pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.Volumes, func(v cluster.Volume) bool { return v.OneNode })
}
