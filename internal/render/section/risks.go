package section

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// mostListedProblems is how many Pending pods, and how many shortfalls, the risks spell out. A shortfall is room for
// failures or peaks that the cluster lacks, and that keeping more nodes would not supply.
const mostListedProblems = 2

// PlanRisks lists what could go wrong with a plan and what it leaves unsolved, and then how else it was checked.
func PlanRisks(out *render.Builder, plan *v1alpha1.Plan) {
	risks := slices.Concat(plan.Warnings, unsolvedProblems(out, plan))
	changed := slices.ContainsFunc(plan.Workloads, func(w v1alpha1.WorkloadPlan) bool { return w.Changed })
	if NodesToDrain(plan) > 0 {
		risks = append(risks, describeSurvival(plan))
	}
	if limits := describeLimits(out, plan); len(limits) > 0 && (changed || plan.Saving.Nodes > 0) {
		risks = append(risks, strings.Join(limits, " "))
	}
	if names := wording.RaisedAtTheirLimit(plan); len(names) > 0 {
		risks = append(risks, fmt.Sprintf("These workloads hit their old limits, so they may need more than the new limits: %s. "+
			"Watch them for OOM kills and throttling.", out.JoinFew(names, mostNamedWorkloads)))
	}
	if changed {
		risks = append(risks, describeRestarts(out, plan), "The history cannot show spikes between samples, or growth to come.")
	}
	if names := deployedByTools(plan); len(names) > 0 {
		risks = append(risks, fmt.Sprintf("Argo CD, Flux or Helm deploys %s, and can change the sizes back. "+
			"So write the sizes into Git, with plimsoll apply --repo CHECKOUT.", out.JoinFew(names, mostNamedWorkloads)))
	}
	if len(risks) > 0 {
		out.Heading("Risks")
		out.Bullets(risks...)
	}
	out.Section("Other checks", otherChecks(plan, changed))
}

// describeRestarts says which workloads can be down or get stuck while they are resized, and what becomes of those with one replica.
func describeRestarts(out *render.Builder, plan *v1alpha1.Plan) string {
	names := map[v1alpha1.Restart][]string{}
	for _, w := range plan.Workloads {
		if w.Restart != v1alpha1.RestartRolling || w.Replicas == 1 {
			names[w.Restart] = append(names[w.Restart], wording.Name(w.ObjectRef))
		}
	}
	text := "Resizing replaces pods, as any rollout does."
	if down := names[v1alpha1.RestartAllAtOnce]; len(down) > 0 {
		text += fmt.Sprintf(" These workloads can be down meanwhile, because their update strategy lets all old pods stop before a new one is ready: %s.",
			out.JoinFew(down, mostNamedWorkloads))
	}
	if stalled := names[v1alpha1.RestartMayStall]; len(stalled) > 0 {
		text += fmt.Sprintf(" The rollout of %s can get stuck, because the new pod needs a volume that the old pod still holds. "+
			"To avoid that, use plimsoll apply --in-place, or the strategy Recreate.", out.JoinFew(stalled, mostNamedWorkloads))
	}
	if single := names[v1alpha1.RestartRolling]; len(single) > 0 {
		text += fmt.Sprintf(" With only one replica, %s will still stay up, because the new pod starts before the old one stops.",
			out.JoinFew(single, mostNamedWorkloads))
	}
	return text
}

// deployedByTools names the resized workloads that Argo CD, Flux or Helm deploys.
func deployedByTools(plan *v1alpha1.Plan) (names []string) {
	for _, w := range plan.Workloads {
		if by := w.ManagedBy; w.Changed && cmp.Or(by.Application, by.Kustomization, by.HelmRelease, by.Release) != "" {
			names = append(names, wording.Name(w.ObjectRef))
		}
	}
	return names
}

// otherChecks describes the tests of a plan other than its rehearsal. changed is whether the plan resizes any workload.
func otherChecks(plan *v1alpha1.Plan, changed bool) (checks []string) {
	if r := plan.Replay; r != nil {
		checks = append(checks,
			fmt.Sprintf("With the recorded use on the planned nodes, no node goes over %s of its memory or %s of its CPU.",
				wording.Percent(r.Peak.Memory), wording.Percent(r.Peak.CPU)))
	}
	// The forecast and the backtest both fit on the earlier part of the usage history, and test on the later part. The
	// forecast tests a whole plan, and the backtest the margins between usage and requests.
	if plan.Forecast != nil {
		checks = append(checks, wording.Forecast(plan.Forecast))
	}
	if b := plan.Backtest; b != nil && changed {
		text := wording.Backtest(b)
		if plan.Policy.Preset != v1alpha1.PresetSafe {
			text += " These margins are those of --preset " + string(plan.Policy.Preset) + ". For larger ones, plan with --preset safe."
		}
		checks = append(checks, text)
	}
	return checks
}

// unsolvedProblems describes the pods that stay Pending, and the capacity that is lacking even with every node.
func unsolvedProblems(out *render.Builder, plan *v1alpha1.Plan) (risks []string) {
	for _, pod := range plan.Unplaced[:min(len(plan.Unplaced), mostListedProblems)] {
		risks = append(risks, fmt.Sprintf("Pod %s/%s stays Pending: %s.", pod.Namespace, pod.Pod, pod.Reason))
	}
	if more := len(plan.Unplaced) - mostListedProblems; more > 0 {
		risks = append(risks, fmt.Sprintf("So do %d more; -o json lists them.", more))
	}
	if shown, more := render.Few(out, plan.Shortfalls, mostListedProblems); len(shown) > 0 {
		text := "Even with every node kept, " + strings.Join(shown, "; ")
		if more > 0 {
			text += fmt.Sprintf("; and so on for %d more", more)
		}
		risks = append(risks, text+".")
	}
	return risks
}

// describeSurvival says which failure the kept nodes have room for.
func describeSurvival(plan *v1alpha1.Plan) string {
	switch survive := plan.Policy.Nodes.Survive; {
	case plan.Bill != nil:
		return fmt.Sprintf("%s removes idle nodes, so no room is kept for a failure. It adds a node when one is lost.", plan.Cluster.Autoscaler)
	case survive == v1alpha1.SurviveNone:
		return "No room is kept for a failure: the policy asks for none."
	case len(plan.Shortfalls) > 0:
		return fmt.Sprintf("Otherwise room is kept for the loss of one %s, but no more.", survive)
	default:
		return fmt.Sprintf("The plan leaves room for the loss of one %s, but no more. New pods can use that room up later. "+
			"To see whether they have, run plimsoll rehearse %s each week.", survive, lossFlag(survive))
	}
}

// lossFlag returns the flag of plimsoll rehearse that simulates the failure which a policy keeps room for.
func lossFlag(survive v1alpha1.Failure) string {
	if survive == v1alpha1.SurviveZone {
		return "--lose-zone ZONE"
	}
	return "--lose-node fullest"
}

// describeLimits says how far memory limits are overcommitted, and which workloads' memory leaks would harm other pods.
func describeLimits(out *render.Builder, plan *v1alpha1.Plan) (sentences []string) {
	if after := plan.After.LimitOvercommit.Memory; after != nil && *after > 1 {
		const text = "The sum of memory limits will be %s of allocatable. Today it is %s. If many pods grow together, a node can run out of memory."
		sentences = append(sentences, fmt.Sprintf(text, wording.Percent(after), wording.Percent(plan.Before.LimitOvercommit.Memory)))
	}
	if plan.Leaks == nil {
		return sentences
	}
	names := func(refs []v1alpha1.ObjectRef) string { return out.JoinFew(wording.Names(refs), mostNamedWorkloads) }
	if refs := plan.Leaks.Confined; len(refs) > 0 {
		sentences = append(sentences, fmt.Sprintf("The memory limits of %s are lowered, so that a leak there harms no other pod.",
			names(refs)))
	}
	if refs := plan.Leaks.Unconfined; len(refs) > 0 {
		sentences = append(sentences, fmt.Sprintf("A memory leak in %s would have another pod evicted first.", names(refs)))
	}
	return sentences
}
