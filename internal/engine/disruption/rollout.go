package disruption

import (
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// RolloutBlocker returns why a new template cannot be used to replace a workload's pods, or "".
func RolloutBlocker(p *policy.Policy, w *cluster.Workload) string {
	if w.Kind == "CronJob" { // Its next run takes the new template, and no pod is replaced.
		return ""
	}
	for _, pod := range w.Pods {
		if why := RestartBlocker(p, pod); why != "" {
			return why
		}
	}
	switch _, possible := Paced(w); {
	case w.Kind == "ReplicaSet" && w.Template == nil: // It was not read, and most likely belongs to a Deployment.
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

// Paced returns a workload's pace, narrowed to what its disruption budgets allow, because
// a controller does not ask them. That is not possible for every strategy.
func Paced(w *cluster.Workload) (pace cluster.Pace, possible bool) {
	own := w.Pace(w.Wanted)
	if w.Kind == "DaemonSet" || w.Kind == "CronJob" || w.Wanted == 0 {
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
		return pace, w.Kind == "Deployment" && !pace.Recreate && (own.Surge > 0 || pace.Surge == 0 || !HasOneNodeVolume(w.Replica))
	}
}

// HasOneNodeVolume reports whether a pod has a volume that keeps a second replica from running on another node.
func HasOneNodeVolume(pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.Volumes, func(v cluster.Volume) bool { return v.OneNode })
}
