package audit

import (
	"fmt"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Findings lists the problems that affect the sizing of the workloads that match the user's namespace and selector,
// worst first. Report returns these findings and those of every other check.
func Findings(c *cluster.Cluster, u *usage.Usage, p *policy.Policy) []v1alpha1.Finding {
	a := &auditor{cluster: c, usage: u, policy: p}
	for _, w := range c.Workloads {
		if p.InScope(w) {
			a.checkHealth(w)
		}
	}
	return a.sortedFindings()
}

// checkHealth looks for memory leaks, OOM kills and CPU throttling in a workload's usage history. It also reports a
// plimsoll.dev/class label or annotation, which selects the sizing rules, that has an unknown value.
func (a *auditor) checkHealth(w *cluster.Workload) {
	s := a.aboutWorkload(w)
	if class := sizing.Classify(a.cluster, a.policy, w); class.Invalid {
		s.find(v1alpha1.RuleUnknownClass, warning, "Correct the value. Until then the workload is not resized.", "%s", class.Reason)
	}
	for _, c := range w.Shape.Containers {
		profile := a.usage.Profile(w, c.Name)
		kills, _ := a.usage.OOMKills(w, c.Name)
		switch {
		case profile != nil && profile.Leak != nil:
			message := sizing.DescribeLeak(profile.Leak)
			if kills > 0 {
				message += fmt.Sprintf(" (OOM kills seen: %d)", kills)
			}
			s.find(v1alpha1.RuleMemoryLeak, severe, "Find the leak. A higher limit would only delay the kill.", "container %q: %s", c.Name, message)
		case kills > 0:
			s.find(v1alpha1.RuleOOMKilled, severe, "Give it more memory.", "container %q: it was OOM-killed (kills seen: %d)", c.Name, kills)
		}
		if limit := c.Limits[cluster.CPU]; profile != nil && profile.Throttled(limit) {
			evidence := ""
			if t := profile.Throttling; t.Heavy > 0 {
				evidence = fmt.Sprintf(". That was heavy (a quarter or more of its CPU time slices) for %.1f%% of the history", 100*float64(t.Heavy)/float64(t.Samples))
			}
			s.find(v1alpha1.RuleCPUThrottled, warning, "Raise or remove the CPU limit.",
				"container %q: it is throttled at its CPU limit of %s%s", c.Name, cluster.CPU.Format(float64(limit)), evidence)
		}
	}
}
