package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// workloadPlans lists the workloads in the policy's scope, which is the namespace and selector that the user chose.
func (p *Plan) workloadPlans() []v1alpha1.WorkloadPlan {
	plans := []v1alpha1.WorkloadPlan{}
	for _, w := range p.sizes.Workloads {
		// A pod or a Job that has finished will not run again, so there is nothing to plan for it.
		finished := len(w.Pods) > 0 && len(w.LivePods()) == 0 && (w.Kind == "Pod" || w.Kind == "Job")
		if p.policy.InScope(w.Workload) && (!finished || w.Changed()) {
			plans = append(plans, p.workloadPlan(w))
		}
	}
	return plans
}

func (p *Plan) workloadPlan(w *sizing.Workload) v1alpha1.WorkloadPlan {
	replicas := len(w.LivePods())
	monthly := func(perPod cluster.Amounts) float64 {
		return policy.Cents(p.policy.MonthlyCost(perPod.Times(replicas + w.Declared)))
	}
	plan := v1alpha1.WorkloadPlan{
		ObjectRef: w.Ref, Class: w.Class, ClassReason: w.Reason,
		Replicas: replicas + w.Declared, Changed: w.Changed(),
		QoS: w.After.QoS, PreviousQoS: w.Shape.QoS,
		MonthlyChange: monthly(w.After.Requests.Minus(w.Shape.Requests)),
		Team:          p.policy.Team(p.cluster, w.Workload), ManagedBy: w.ManagedBy(),
		Containers: []v1alpha1.ContainerPlan{},
	}
	if w.Changed() {
		plan.Deferred = w.RolloutBlocker
		plan.OwnRollout = disruption.RollsItselfOut(p.policy, w.Workload)
	}
	if w.Changed() && w.RolloutBlocker == "" {
		plan.Restart = disruption.RestartOf(w.Workload)
	}
	if w.GuaranteeCost != nil && w.After.QoS == corev1.PodQOSGuaranteed {
		plan.MonthlyGuaranteeCost = new(monthly(*w.GuaranteeCost))
	}
	for _, c := range w.Containers {
		plan.Containers = append(plan.Containers, p.containerPlan(w, c))
	}
	for i, t := range w.Targets {
		target := v1alpha1.HPATarget{
			Name: t.HPA, Resource: t.Resource.Name(), Container: t.Container, Metric: t.Metric, Owner: t.Owner,
			TargetPercent: w.HPAPercents[i], PreviousTargetPercent: t.Percent,
		}
		if w.SuggestedPercents != nil && w.SuggestedPercents[i] != target.TargetPercent {
			target.SuggestedPercent = w.SuggestedPercents[i]
		}
		plan.HPAs = append(plan.HPAs, target)
	}
	return plan
}

func (p *Plan) containerPlan(w *sizing.Workload, c *sizing.Container) v1alpha1.ContainerPlan {
	plan := v1alpha1.ContainerPlan{
		Name: c.Name, Type: c.Type, Size: c.After().Declared(), Reason: c.Reason(),
		Injected: slices.Contains(w.Injected, c.Name), Previous: c.Declared(),
	}
	plan.SizeDigest = sizeDigest(plan.Size)
	if next := w.NextContainer(c.Name); next != nil && w.Changed() {
		plan.Image = next.Image
		plan.Runtime = next.RuntimeDigest()
	}
	if c.Suggestion != nil {
		plan.Suggestion = new(*c.Suggestion)
		if !disruption.RollsItselfOut(p.policy, w.Workload) {
			plan.Suggestion.Deferred = w.RolloutBlocker
		}
	}
	if c.Suggestion != nil || c.After() != c.Size {
		plan.Defaulted = p.cluster.Defaulted(w.Workload, c.Container).Declared()
	}
	return plan
}
