package cluster

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Pace is how many pods a rollout replaces at once.
type Pace struct {
	// Surge and Unavailable are the strategy's maxSurge and maxUnavailable, as numbers of pods.
	Surge, Unavailable int
	// Recreate is whether all the old pods go before any new one is made.
	Recreate bool
}

// Pace returns the pace of the workload's own strategy, for a given number of replicas.
func (w *Workload) Pace(replicas int) Pace {
	scaled := func(value *intstr.IntOrString, roundUp bool) int {
		// The default is 25%, and an invalid value counts as 0.
		count, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(value, new(intstr.FromString("25%"))), replicas, roundUp)
		return max(0, count)
	}
	strategy := cmp.Or(w.Strategy, &appsv1.DeploymentStrategy{})
	switch {
	case (w.Kind == "StatefulSet" || w.Kind == "DaemonSet") && w.rollingUpdate().MaxUnavailable != nil:
		// Kubernetes versions differ in how they round a percentage here, so it is rounded up.
		return Pace{Unavailable: max(1, scaled(w.rollingUpdate().MaxUnavailable, true))}
	case w.Replica.Controller.Kind == "StatefulSet" || w.Kind == "StatefulSet" || w.Kind == "DaemonSet":
		return Pace{Unavailable: 1}
	case strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return Pace{Unavailable: replicas, Recreate: true}
	}
	update := cmp.Or(strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	pace := Pace{Surge: scaled(update.MaxSurge, true), Unavailable: scaled(update.MaxUnavailable, false)}
	if pace.Surge == 0 {
		pace.Unavailable = max(1, pace.Unavailable)
	}
	return pace
}

// rollingUpdate returns a StatefulSet's or a DaemonSet's rolling update parameters. It never returns nil.
func (w *Workload) rollingUpdate() *appsv1.RollingUpdateStatefulSetStrategy {
	return cmp.Or(cmp.Or(w.UpdateStrategy, &appsv1.StatefulSetUpdateStrategy{}).RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{})
}

// ManualRollout says why the workload's controller does not replace all of its pods when its template changes, or returns "".
func (w *Workload) ManualRollout() string {
	switch partition := w.rollingUpdate().Partition; {
	case w.Paused:
		return "it is paused"
	case w.UpdateStrategy != nil && w.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return "its update strategy is OnDelete"
	case partition != nil && *partition > 0:
		return "its update strategy has a partition"
	default:
		return ""
	}
}

// PartlyRollsOut reports whether a new template would replace some of a workload's pods and leave the others, because
// of a partition.
func (w *Workload) PartlyRollsOut() bool {
	partition := w.rollingUpdate().Partition
	return partition != nil && *partition > 0 && int(*partition) < w.SpecReplicas
}
