package disruption

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// RolloutBlocker returns why a new template cannot be used to replace a workload's pods, or "".
func RolloutBlocker(p *policy.Policy, w *cluster.Workload) string {
	if w.Kind == "CronJob" { // A CronJob's next run takes the new template, and no pod is replaced.
		return ""
	}
	if why := restartBlockerOfAny(p, w); why != "" {
		return why
	}
	_, possible := PaceWithinBudgets(w)
	switch {
	case w.Kind == "ReplicaSet" && w.Template == nil: // The ReplicaSet was not read, and most likely belongs to a Deployment.
		return ""
	case w.Kind != "Deployment" && w.Kind != "StatefulSet" && w.Kind != "DaemonSet":
		return "only Deployments, StatefulSets, DaemonSets and CronJobs can be rolled out, and its kind is " + w.Kind
	case w.ManualRollout() != "" && w.Replicas() > 0:
		return w.ManualRollout()
	case !possible:
		return "its rollout would break its disruption budget"
	default:
		return ""
	}
}

// RollsItselfOut reports whether a workload's pods may be replaced, but only by a custom controller.
func RollsItselfOut(p *policy.Policy, w *cluster.Workload) bool {
	return w.Custom() && restartBlockerOfAny(p, w) == ""
}

// RestartOf says how the strategy of a Deployment, a StatefulSet or a DaemonSet replaces its pods. It returns "" for another
// kind, and for a workload with no replicas.
func RestartOf(w *cluster.Workload) v1alpha1.Restart {
	replicas := cmp.Or(w.SpecReplicas, w.Replicas())
	if replicas == 0 || (w.Kind != "Deployment" && w.Kind != "StatefulSet" && w.Kind != "DaemonSet") {
		return ""
	}
	switch pace := w.Pace(replicas); {
	case pace.Unavailable >= replicas:
		return v1alpha1.RestartAllAtOnce
	case pace.Unavailable == 0 && HasOneNodeVolume(w.Replica):
		return v1alpha1.RestartMayStall
	default:
		return v1alpha1.RestartRolling
	}
}

// restartBlockerOfAny returns why one of a workload's pods must not be restarted, or "".
func restartBlockerOfAny(p *policy.Policy, w *cluster.Workload) string {
	for _, pod := range w.Pods {
		if why := RestartBlocker(p, pod); why != "" {
			return why
		}
	}
	return ""
}

// PaceWithinBudgets returns a workload's rollout pace, which is its maxSurge and maxUnavailable in pods, narrowed to
// what its disruption budgets allow. Workload controllers ignore budgets, so the strategy itself has to keep them.
// possible is false if the strategy cannot be narrowed that far.
func PaceWithinBudgets(w *cluster.Workload) (pace cluster.Pace, possible bool) {
	own := w.Pace(w.SpecReplicas)
	if w.Kind == "DaemonSet" || w.Kind == "CronJob" || w.SpecReplicas == 0 {
		return own, true
	}
	pace = own
	for _, b := range w.Budgets {
		pace.Unavailable = min(pace.Unavailable, b.Health(b.Replicas, b.Replicas).Allowed)
	}
	if pace.Unavailable == 0 {
		pace.Surge = max(1, pace.Surge)
	}
	switch {
	case pace == own:
		return pace, true
	case w.Kind == "StatefulSet":
		return pace, pace.Surge == 0
	default:
		// A surge pod that the workload's own strategy avoids may be unable to attach the volume.
		surgeCanStart := own.Surge > 0 || pace.Surge == 0 || !HasOneNodeVolume(w.Replica)
		return pace, w.Kind == "Deployment" && !pace.Recreate && surgeCanStart
	}
}

// HasOneNodeVolume reports whether a pod has a volume that keeps a second replica from running on another node.
func HasOneNodeVolume(pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.Volumes, func(v cluster.Volume) bool { return v.OneNode })
}
