package wording

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// This file has sentences about a plan, which gives containers new requests and limits ("sizes") and retires unneeded nodes.

// BelowP99 explains why a plan can save more than a report shows as unused.
const BelowP99 = "A new CPU or memory request can be lower than the pod's own P99 use, because pods peak at different times and " +
	"share their node's free capacity. So a saving can be larger than the amount that is shown as unused."

// UnknownCost is the headline for manifests that give nothing to price.
const UnknownCost = "The cost is unknown, because the input has no nodes and no requests"

// Cause words the reason for a verdict on a node, where its stable name would mislead.
func Cause(cause v1alpha1.NodeCause) string {
	switch cause {
	case v1alpha1.CauseSpare:
		return "with one node fewer, some pod would not fit after a failure or at a peak"
	case v1alpha1.CauseNoFit:
		return "a pod fits nowhere else"
	case v1alpha1.CauseUnproven:
		return "not shown to drain"
	default:
		return string(cause)
	}
}

// Resize says how many workloads a plan resizes, and what goes with that. It returns "" if the plan changes no size.
func Resize(plan *v1alpha1.Plan) string {
	changed := 0
	raised := 0
	targets := 0
	deferred := 0
	for _, w := range plan.Workloads {
		if w.Changed {
			changed++
		}
		if w.Deferred != "" {
			deferred++
		}
		if slices.ContainsFunc(w.Containers, IsRaised) {
			raised++
		}
		for _, hpa := range w.HPAs {
			if hpa.TargetPercent != hpa.PreviousTargetPercent {
				targets++
			}
		}
	}
	if changed == 0 {
		return ""
	}
	text := fmt.Sprintf("Resize %s.", Count(changed, "workload"))
	if raised > 0 {
		text = fmt.Sprintf("Resize %s. Of those, %d get a higher request or limit.", Count(changed, "workload"), raised)
	}
	if targets > 0 {
		text += fmt.Sprintf(" Change %s too, so that the HPAs scale at the same load as today.", Count(targets, "HPA target"))
	}
	if deferred > 0 {
		text += fmt.Sprintf(" Leave %d of them for the next release, because they cannot be rolled out now.", deferred)
	}
	return text
}

// IsRaised reports whether a plan raises any request or limit of a container.
// Adding a request is a raise. Adding a limit is not, because the container was unlimited before.
func IsRaised(c v1alpha1.ContainerPlan) bool {
	requestRises := func(before, after *resource.Quantity) bool {
		return after != nil && (before == nil || after.Cmp(*before) > 0)
	}
	limitRises := func(before, after *resource.Quantity) bool { return before != nil && requestRises(before, after) }
	return requestRises(c.Previous.Requests.CPU, c.Requests.CPU) || requestRises(c.Previous.Requests.Memory, c.Requests.Memory) ||
		limitRises(c.Previous.Limits.CPU, c.Limits.CPU) || limitRises(c.Previous.Limits.Memory, c.Limits.Memory)
}

// FindingsUnder returns findings in which those that ask for a higher limit say so if a plan gives one.
func FindingsUnder(plan *v1alpha1.Plan, findings []v1alpha1.Finding) []v1alpha1.Finding {
	workloads := map[v1alpha1.ObjectRef]*v1alpha1.WorkloadPlan{}
	for i := range plan.Workloads {
		workloads[plan.Workloads[i].ObjectRef] = &plan.Workloads[i]
	}
	findings = slices.Clone(findings)
	for i, f := range findings {
		if w := workloads[f.Object]; w != nil {
			findings[i].Fix = cmp.Or(raisedLimit(w, f), f.Fix)
		}
	}
	return findings
}

// raisedLimit says how a plan raises the limit that a finding is about, or returns "" if it does not.
func raisedLimit(w *v1alpha1.WorkloadPlan, f v1alpha1.Finding) string {
	rises := func(before, after *resource.Quantity) bool {
		return before != nil && after != nil && after.Cmp(*before) > 0
	}
	for _, c := range w.Containers {
		switch before, after := c.Previous.Limits, c.Limits; {
		case !strings.HasPrefix(f.Message, fmt.Sprintf("container %q", c.Name)):
		case f.Rule == v1alpha1.RuleOOMKilled && rises(before.Memory, after.Memory):
			return fmt.Sprintf("The plan raises its memory limit from %s to %s.", Memory(before.Memory), Memory(after.Memory))
		case f.Rule == v1alpha1.RuleCPUThrottled && rises(before.CPU, after.CPU):
			return fmt.Sprintf("The plan raises its CPU limit from %s to %s.", CPU(before.CPU), CPU(after.CPU))
		}
	}
	return ""
}

// RaisedAtTheirLimit lists the workloads that were OOM-killed or throttled at a limit which a plan raises.
func RaisedAtTheirLimit(plan *v1alpha1.Plan) (names []string) {
	for i, f := range FindingsUnder(plan, plan.Findings) {
		if name := Name(f.Object); f.Fix != plan.Findings[i].Fix && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Suggestions returns a sentence for each container whose size has to be set somewhere other than in its workload.
func Suggestions(w *v1alpha1.WorkloadPlan) (lines []string) {
	for _, c := range w.Containers {
		if s := c.Suggestion; s != nil {
			lines = append(lines, fmt.Sprintf("%s, container %q: request %s CPU and %s; %s.", Name(w.ObjectRef), c.Name,
				CPU(s.Requests.CPU), Memory(s.Requests.Memory), s.Hint))
			if s.Deferred != "" {
				lines[len(lines)-1] += fmt.Sprintf(" Do that when its pods may restart, because %s.", s.Deferred)
			}
		}
	}
	return lines
}

// Backtest says how the chosen margins, which turn usage into requests, did in a test that sized containers on the earlier
// part of the usage history and replayed the later part.
func Backtest(b *v1alpha1.Backtest) string {
	var outcomes []string
	for resourceName, m := range map[string]*v1alpha1.Margin{"CPU": b.CPU, "memory": b.Memory} {
		if m != nil && m.Overloaded == 0 {
			outcomes = append(outcomes, "always had enough "+resourceName)
		} else if m != nil {
			outcomes = append(outcomes, fmt.Sprintf("lacked %s for %s of the time (the test accepts up to %s)",
				resourceName, Percent(&m.Overloaded), Percent(&m.Tolerated)))
		}
	}
	slices.Sort(outcomes)
	text := fmt.Sprintf("The new requests include a safety margin. To test it, your history was also replayed on imaginary nodes "+
		"that are as full as the scheduler allows (100%% requested). They are not the planned nodes. They %s.", strings.Join(outcomes, ", and "))
	if b.Limits > 0 {
		text += fmt.Sprintf(" %d of %d containers would have hit their memory limit.", b.Outgrown, b.Limits)
	}
	return text
}

// SplitCost says what it costs to split the nodes into pools by their tolerance for overcommit, and whether the plan has
// adopted that proposal, which means that its figures count on it. The plan must propose a split.
func SplitCost(plan *v1alpha1.Plan) string {
	return "A split keeps critical workloads on nodes of their own, where no other pod's spike or leak can harm them. " +
		proposalCost(plan, plan.Proposals.Split.Proposal, "pools.adoptSplit")
}

// KubeletsCost says what a plan's kubelet settings take from allocatable, what they cost, and whether the plan has adopted them.
// The plan must propose such settings.
func KubeletsCost(plan *v1alpha1.Plan) string {
	k := plan.Proposals.Kubelets
	return "These settings make a kubelet evict a pod before its node runs out of memory, and keep memory for the system. " + allocatableLoss(k) + " " + proposalCost(plan, k.Proposal, "pools.adoptKubelets")
}

// proposalCost says what the pool split or the kubelet settings cost. policyKey is the field of the policy that adopts them.
func proposalCost(plan *v1alpha1.Plan, proposal v1alpha1.Proposal, policyKey string) string {
	if proposal.Cost == nil {
		return fmt.Sprintf("It needs more nodes than the cluster has: %s.", proposal.Obstacles[0])
	}
	text := "It costs no node"
	if cost := proposal.Cost; cost.Nodes != 0 || cost.Monthly != 0 {
		text = fmt.Sprintf("It costs %s (%s a month)", Count(cost.Nodes, "node"), Money(cost.Monthly, plan.Saving.Prices.Currency))
	}
	if len(proposal.Shortfalls) > 0 {
		text += ", and with it " + proposal.Shortfalls[0]
	}
	if len(plan.NewNodes) > 0 {
		text += ". It is worked out for today's instance types, so it cannot be combined with the new nodes"
	}
	if proposal.Adopted {
		return text + ". The plan counts on it."
	}
	return fmt.Sprintf("%s. The plan does not count on it; to adopt it, set the policy's %s and plan again.", text, policyKey)
}

func allocatableLoss(k *v1alpha1.Kubelets) string {
	if k.Allocatable.CPU.IsZero() && k.Allocatable.Memory.IsZero() {
		return "The configuration leaves allocatable as it is."
	}
	return fmt.Sprintf("The configuration takes %s CPU and %s of memory from the kept nodes' allocatable.", CPU(k.Allocatable.CPU),
		Memory(k.Allocatable.Memory))
}
