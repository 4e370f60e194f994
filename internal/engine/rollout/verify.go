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
	outdated := func(pod *cluster.Pod) bool {
		_, has := (&cluster.Workload{Shape: pod.Shape}).Has(plan)
		return !has
	}
	switch {
	case w.Kind == "CronJob" && w.Drifted: // a run that began earlier keeps its sizes
		return "a run with other sizes than its template has not ended"
	case previous && !w.Drifted:
		return "it has its old sizes"
	case w.Drifted || (planned && slices.ContainsFunc(w.LivePods(), outdated)):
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
