// Package rollout decides each next step of carrying a plan out, from the cluster as it is at that moment.
//
// No decision depends on an earlier one. After an interruption, the next step is decided from what the cluster shows.
package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// Change is a workload that is to have a plan's sizes.
type Change struct {
	*cluster.Workload
	Plan *v1alpha1.WorkloadPlan
	// After has the containers, requests and limits of its new pods.
	After *cluster.Shape
	// Started is true if the workload's template has the planned sizes already.
	Started bool
	// KeepsPods is why its pods must be resized in place or not at all. It is "" if they may be replaced.
	KeepsPods string
}

// ReplacesPods reports whether making the change may start a rollout, which needs room and a disruption budget.
func (c Change) ReplacesPods() bool {
	return !c.Started && c.KeepsPods == "" && c.ManualRollout() == ""
}

// Skip is a workload that a plan changes, and that plimsoll apply leaves as it is.
type Skip struct {
	Plan *v1alpha1.WorkloadPlan
	Why  string
	// Unchanged is whether its template has the sizes that the plan was made against.
	Unchanged bool
}

// CheckCluster returns an error if the plan was made for another cluster.
func CheckCluster(c *cluster.Cluster, plan *v1alpha1.Plan) error {
	if was, is := plan.Cluster.ID, c.Info.ID; was != "" && is != "" {
		if was != is {
			return fmt.Errorf("the plan is for cluster %s, and this is %s", was, is)
		}
		return nil
	}
	// Without both IDs, the nodes are all there is to go by.
	missing := slices.DeleteFunc(slices.Clone(plan.Nodes), func(n v1alpha1.NodePlan) bool {
		return n.Action != v1alpha1.ActionKeep || c.Node(n.Name) != nil
	})
	if 2*len(missing) > plan.After.Nodes {
		return fmt.Errorf("the plan seems to be for another cluster: %d of the nodes that it keeps are not here, such as %s", len(missing), missing[0].Name)
	}
	return nil
}

// Changes returns the changes of a plan that can be made or finished, and says why it skips each of the others.
// It goes by the cluster alone, and leaves out the workloads for which handled returns true.
func Changes(c *cluster.Cluster, rules *policy.Policy, plan *v1alpha1.Plan, handled func(cluster.Ref) bool) (changes []Change, skipped []Skip, err error) {
	for i := range plan.Workloads {
		p := &plan.Workloads[i]
		sizes, changed, err := cluster.PlannedSizes(p)
		if err != nil {
			return nil, nil, err
		}
		if !changed || handled(p.ObjectRef) {
			continue
		}
		w := c.Workload(p.ObjectRef)
		if w == nil {
			skipped = append(skipped, Skip{Plan: p, Why: "it no longer exists"})
			continue
		}
		previous, planned := TemplateHas(w, p)
		change := Change{Workload: w, Plan: p, After: w.Shape.Resized(sizes), Started: planned}
		if !planned && w.ManualRollout() == "" {
			change.KeepsPods = disruption.RolloutBlocker(rules, w)
		}
		if why := cmp.Or(staleness(w, p), obstacle(c, change)); why != "" {
			skipped = append(skipped, Skip{Plan: p, Why: why, Unchanged: previous && !planned})
		} else {
			changes = append(changes, change)
		}
	}
	return changes, skipped, nil
}

// exceeds reports whether a is more than b in any resource.
func exceeds(a, b cluster.Amounts) bool {
	return a[cluster.CPU] > b[cluster.CPU] || a[cluster.Memory] > b[cluster.Memory]
}

// obstacle says why a change cannot be made although its workload still matches the plan, or returns "".
func obstacle(c *cluster.Cluster, change Change) string {
	movesTarget := slices.ContainsFunc(change.Plan.HPAs, func(t v1alpha1.HPATarget) bool { return t.TargetPercent != t.PreviousTargetPercent })
	switch {
	case change.Started:
		return ""
	case manifest.TemplatePath(change.Kind) == nil:
		return "only Deployments, StatefulSets, DaemonSets and CronJobs can be rolled out; set its sizes by hand"
	case change.PartlyRollsOut():
		return "its update strategy has a partition, so a new template would restart only some of its pods; set its sizes with its next release"
	case change.ManualRollout() != "" && movesTarget:
		return change.ManualRollout() + ", so its requests would not change together with its HPA's target; set both with its next release"
	case change.KeepsPods == "":
		return ""
	}
	if why := WhyNotInPlace(c, change); why != "" {
		return NextRelease(change, why)
	}
	return ""
}

// NextRelease says why a workload whose pods must be kept is left as it is, given why they cannot be resized in place.
func NextRelease(change Change, whyNotInPlace string) string {
	return fmt.Sprintf("it cannot be rolled out, because %s, nor resized in place, because %s; set its sizes with its next release", change.KeepsPods, whyNotInPlace)
}
