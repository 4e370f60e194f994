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
