package rollout

import (
	"fmt"
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// NotLive says what of its planned sizes and targets a workload lacks, or returns "".
func NotLive(w *cluster.Workload, plan *v1alpha1.WorkloadPlan) string {
	previous, planned := w.Has(plan)
	switch {
	case w.Kind == "CronJob" && w.Drifted: // a run that began earlier keeps its sizes
		return "a run with other sizes than its template has not ended"
	case previous && !w.Drifted:
		return "it has its old sizes"
	case w.Drifted || (planned && !Resized(w, plan)):
		return "its pods do not all follow its template yet"
	case !planned:
		return "its sizes are not the plan's"
	}
	for _, t := range plan.HPAs {
		if t.PreviousTargetPercent = t.TargetPercent; !hasTarget(w, t) {
			return fmt.Sprintf("HPA %q does not have the target of %d%%", t.Name, t.TargetPercent)
		}
	}
	return ""
}

// Resized reports whether every pod of a workload has a plan's sizes. A Job's run is let finish as it is.
func Resized(w *cluster.Workload, plan *v1alpha1.WorkloadPlan) bool {
	return w.RunsToCompletion || !slices.ContainsFunc(w.LivePods(), func(pod *cluster.Pod) bool {
		_, has := (&cluster.Workload{Shape: pod.Shape}).Has(plan)
		return !has
	})
}

// Holders names the workloads whose pods still ask for room that a plan was to free.
func Holders(c *cluster.Cluster, plan *v1alpha1.Plan) (holders []string) {
	for i := range plan.Workloads {
		sizes, changed, _ := cluster.PlannedSizes(&plan.Workloads[i]) // Changes has checked them
		if w := c.Workload(plan.Workloads[i].ObjectRef); changed && w != nil && !w.RunsToCompletion && plan.Workloads[i].Deferred == "" &&
			slices.ContainsFunc(w.LivePods(), func(pod *cluster.Pod) bool { return exceeds(pod.Shape.Requests, pod.Shape.Resized(sizes).Requests) }) {
			holders = append(holders, w.String())
		}
	}
	return holders
}

// Backed reports whether a pod's workload has another that is ready.
func Backed(c *cluster.Cluster, pod *cluster.Pod) bool {
	w := c.Workload(pod.Workload.Ref)
	return w == nil || slices.ContainsFunc(w.LivePods(), func(other *cluster.Pod) bool { return other.Ready && other.UID != pod.UID })
}

// Unhealthy describes the first trouble of a workload's pods, or returns "".
func Unhealthy(w *cluster.Workload) string {
	for _, pod := range w.LivePods() {
		switch {
		case len(pod.OOMKilled) > 0:
			return fmt.Sprintf("container %q of pod %s was OOM-killed", slices.Min(slices.Collect(maps.Keys(pod.OOMKilled))), pod)
		case pod.CrashLooping:
			return fmt.Sprintf("pod %s is in a crash loop", pod)
		case isPending(pod):
			return fmt.Sprintf("pod %s is Pending", pod)
		case !pod.Ready && !w.RunsToCompletion:
			return fmt.Sprintf("pod %s is not ready", pod)
		}
	}
	return ""
}
