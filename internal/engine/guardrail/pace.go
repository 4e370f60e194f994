package guardrail

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
)

// This file finds the rollout strategies that keep workloads within their PodDisruptionBudgets while a plan is applied.
// A pace is a maxSurge and a maxUnavailable, in pods. The runbook is the steps that a plan writes for applying it by
// hand, and the proposer collects the changes of one plan.

// runbookPace returns the pace at which a runbook can roll a workload out within its disruption budgets, and whether
// that is possible. A runbook can narrow the strategy of a Deployment, but not of any other kind.
func runbookPace(w *cluster.Workload) (pace cluster.Pace, possible bool) {
	pace, possible = disruption.PaceWithinBudgets(w)
	return pace, possible && (w.Kind == "Deployment" || pace == w.Pace(w.SpecReplicas))
}

// paces lists the workloads whose own rollout strategy would break a disruption budget, each with the strategy to use
// instead. An entry has no strategy if none would keep the budget.
func (p *proposer) paces() (paces []v1alpha1.Pace) {
	for _, w := range p.Cluster.Workloads {
		pace, possible := runbookPace(w)
		if allowed, proposed := p.allowedDisruptions[w]; proposed && !pace.Recreate {
			pace.Unavailable = min(pace.Unavailable, allowed)
		}
		switch {
		case !possible:
			paces = append(paces, v1alpha1.Pace{Workload: w.Ref})
		case pace != w.Pace(w.SpecReplicas):
			usual := cmp.Or(cmp.Or(w.Strategy, &appsv1.DeploymentStrategy{}).RollingUpdate, &appsv1.RollingUpdateDeployment{})
			quarter := new(intstr.FromString("25%")) // This is the Deployment default.
			paces = append(paces, v1alpha1.Pace{
				Workload: w.Ref,
				During: &appsv1.RollingUpdateDeployment{
					MaxSurge:       new(intstr.FromInt(pace.Surge)),
					MaxUnavailable: new(intstr.FromInt(pace.Unavailable)),
				},
				Usual: &appsv1.RollingUpdateDeployment{
					MaxSurge:       cmp.Or(usual.MaxSurge, quarter),
					MaxUnavailable: cmp.Or(usual.MaxUnavailable, quarter),
				},
			})
		}
	}
	return paces
}
