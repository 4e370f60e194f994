package audit

import (
	"cmp"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// The rules. Their names are part of the report's format.
const (
	RuleHotNode      = "hot-node"
	RuleMemoryLeak   = "memory-leak"
	RuleOOMKilled    = "oom-killed"
	RuleCPUThrottled = "cpu-throttled"
	RuleUnknownClass = "unknown-class"
)

// Findings lists what is wrong with the workloads in scope, worst first.
func Findings(c *cluster.Cluster, u *usage.Usage, p *policy.Policy) []v1alpha1.Finding {
	var findings []v1alpha1.Finding
	for _, w := range c.Workloads {
		if !p.Shows(w) {
			continue
		}
		if class := sizing.Classify(c, p, w); class.Invalid {
			findings = append(findings, v1alpha1.Finding{
				Rule: RuleUnknownClass, Severity: v1alpha1.SeverityWarning, Object: w.Ref,
				Message: class.Reason, Fix: "Correct the value. Until then the workload is not resized.",
			})
		}
		for i := range w.Shape.Containers {
			findings = append(findings, containerFindings(u, w, &w.Shape.Containers[i])...)
		}
	}
	sortFindings(findings)
	return findings
}

func containerFindings(u *usage.Usage, w *cluster.Workload, c *cluster.Container) []v1alpha1.Finding {
	var findings []v1alpha1.Finding
	add := func(rule string, severity v1alpha1.Severity, message, fix string) {
		findings = append(findings, v1alpha1.Finding{
			Rule: rule, Severity: severity, Object: w.Ref, Message: fmt.Sprintf("container %q: %s", c.Name, message), Fix: fix,
		})
	}
	profile := u.Profile(w, c.Name)
	kills, _ := u.OOMKills(w, c.Name)
	switch {
	case profile != nil && profile.Leak != nil:
		message := sizing.DescribeLeak(profile.Leak)
		if kills > 0 {
			message += fmt.Sprintf(" (OOM kills seen: %d)", kills)
		}
		add(RuleMemoryLeak, v1alpha1.SeverityError, message, "Find the leak. A higher limit would only delay the kill.")
	case kills > 0:
		add(RuleOOMKilled, v1alpha1.SeverityError, fmt.Sprintf("it was OOM-killed (kills seen: %d)", kills), "Give it more memory.")
	}
	if limit := c.Limits[cluster.CPU]; profile != nil && profile.Throttled(limit) {
		add(RuleCPUThrottled, v1alpha1.SeverityWarning,
			fmt.Sprintf("it is throttled at its CPU limit of %s", cluster.CPU.Format(float64(limit))), "Raise or remove the CPU limit.")
	}
	return findings
}

func hotNodes(nodes []v1alpha1.NodeReport) []v1alpha1.Finding {
	findings := []v1alpha1.Finding{}
	for _, node := range nodes {
		for r, load := range []v1alpha1.ResourceLoad{node.CPU, node.Memory} {
			if !isHot(load) {
				continue
			}
			findings = append(findings, v1alpha1.Finding{
				Rule: RuleHotNode, Severity: v1alpha1.SeverityWarning,
				Object: cluster.Ref{APIVersion: "v1", Kind: "Node", Name: node.Name},
				Message: fmt.Sprintf("%s use reaches %.0f%% of allocatable, and %.0f%% is requested",
					cluster.Resource(r), 100**load.Utilization, 100**load.Commitment),
				Fix: "Raise the requests of the pods that use more than they ask for, or move some away.",
			})
		}
	}
	return findings
}

func sortFindings(findings []v1alpha1.Finding) {
	// "error" sorts before "warning".
	slices.SortStableFunc(findings, func(a, b v1alpha1.Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Rule, b.Rule), cluster.CompareRefs(a.Object, b.Object))
	})
}

// Warnings describes the gaps in the input that limit what can be said about it.
func Warnings(c *cluster.Cluster, u *usage.Usage, p *policy.Policy) []string {
	warnings := p.Unused(c)
	if incomplete := Info(c, u).Incomplete; incomplete != "" {
		warnings = append(warnings, "The pod list is incomplete, so nodes look emptier than they are and none is retired: "+incomplete+".")
	}
	astray := 0
	for _, pod := range c.Pods {
		if pod.Bound() && pod.Node == nil {
			astray++
		}
	}
	if astray > 0 && len(c.Nodes) > 0 {
		warnings = append(warnings, fmt.Sprintf("Pods on nodes that were not read are left out of the totals: %d.", astray))
	}
	if u == nil {
		return warnings
	}
	const little = 0.9
	coverage := u.Coverage
	if stray := u.Stray; coverage.Unmatched > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of the history's %d containers belong to no workload that was read, such as %q of pod %q.",
			coverage.Unmatched, coverage.Series, stray.Container, stray.Namespace+"/"+stray.Pod))
	}
	if coverage.Pods < little && slices.ContainsFunc(c.Pods, (*cluster.Pod).Bound) {
		warnings = append(warnings, fmt.Sprintf("The history covers only %.0f%% of the running pods.", 100*coverage.Pods))
	}
	if coverage.Sampled < little {
		warnings = append(warnings, fmt.Sprintf("The history has gaps: %.0f%% of its steps hold no sample.", 100*(1-coverage.Sampled)))
	}
	return warnings
}
