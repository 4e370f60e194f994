package audit

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	severe  = v1alpha1.SeverityError
	warning = v1alpha1.SeverityWarning
)

// auditor collects findings, but for those that are ignored.
type auditor struct {
	cluster  *cluster.Cluster
	usage    *usage.Usage
	policy   *policy.Policy
	findings []v1alpha1.Finding
	ignored  int
}

// subject is what findings are about.
type subject struct {
	*auditor
	ref cluster.Ref
	// ignores holds the rules that its annotations hide.
	ignores []string
}

func (a *auditor) about(ref cluster.Ref, ignores ...[]string) subject {
	if ns := a.cluster.Namespaces[ref.Namespace]; ns != nil {
		ignores = append(ignores, ns.Ignores)
	}
	return subject{a, ref, slices.Concat(ignores...)}
}

func (a *auditor) aboutWorkload(w *cluster.Workload) subject { return a.about(w.Ref, w.Ignores) }

// heeds reports whether a finding under a rule is wanted, and counts it as ignored if not.
func (s subject) heeds(rule string) bool {
	if slices.ContainsFunc(s.ignores, func(glob string) bool { return hides(glob, rule) }) || s.policy.Ignores(rule, s.ref) {
		s.ignored++
		return false
	}
	return true
}

func hides(glob, rule string) bool {
	matched, _ := path.Match(glob, rule) // one that is not valid matches nothing
	return matched
}

// idleIgnores names the annotations that hide no rule.
func idleIgnores(c *cluster.Cluster) (warnings []string) {
	globs, rules := map[string]bool{}, slices.Collect(maps.Keys(v1alpha1.Rules()))
	add := func(ignores []string) {
		for _, glob := range ignores {
			globs[glob] = true
		}
	}
	for _, w := range c.Workloads {
		add(w.Ignores)
	}
	for _, node := range c.Nodes {
		add(node.Ignores)
	}
	for _, ns := range c.Namespaces {
		add(ns.Ignores)
	}
	for _, glob := range slices.Sorted(maps.Keys(globs)) {
		if !slices.ContainsFunc(rules, func(rule string) bool { return hides(glob, rule) }) {
			warnings = append(warnings, fmt.Sprintf("An annotation %s names %q, which is no rule.", v1alpha1.IgnoreKey, glob))
		}
	}
	return warnings
}

func (s subject) find(rule string, severity v1alpha1.Severity, fix, format string, args ...any) {
	if s.heeds(rule) {
		s.findings = append(s.findings, v1alpha1.Finding{Rule: rule, Severity: severity, Object: s.ref, Message: fmt.Sprintf(format, args...), Fix: fix})
	}
}

func (a *auditor) sorted() []v1alpha1.Finding {
	// "error" sorts before "warning".
	slices.SortStableFunc(a.findings, func(x, y v1alpha1.Finding) int {
		return cmp.Or(cmp.Compare(x.Severity, y.Severity), cmp.Compare(x.Rule, y.Rule), cluster.CompareRefs(x.Object, y.Object))
	})
	return a.findings
}

// Findings lists what stands in the way of sizing the workloads in scope, worst first. A report has these and more.
func Findings(c *cluster.Cluster, u *usage.Usage, p *policy.Policy) []v1alpha1.Finding {
	a := &auditor{cluster: c, usage: u, policy: p}
	for _, w := range c.Workloads {
		if p.Shows(w) {
			a.checkHealth(w)
		}
	}
	return a.sorted()
}

// audit fills in a report's findings.
func (l *ledger) audit(report *v1alpha1.Report) {
	a := &auditor{cluster: l.cluster, usage: l.usage, policy: l.policy, findings: []v1alpha1.Finding{}}
	// What is advice is not given about workloads that have ended, nor about those that users do not write.
	var current, own []*cluster.Workload
	for _, w := range l.cluster.Workloads {
		if l.shown[w.Index] {
			a.checkHealth(w)
		}
		if w.Current() {
			if current = append(current, w); !l.policy.IsSystem(w.Namespace) && !w.Static {
				own = append(own, w)
			}
		}
	}
	ranks, domains := a.rank(own), newDomains(l.cluster, own)
	for _, w := range current {
		if l.shown[w.Index] {
			a.checkPriorityClass(w)
			a.checkBudgets(w)
		}
	}
	for i, w := range own {
		if l.shown[w.Index] {
			a.checkSizes(w)
			a.checkPriority(w, ranks)
			a.checkReplicas(w)
			a.checkAntiAffinity(w, domains.of(i))
		}
	}
	a.checkNamespaces(slices.DeleteFunc(slices.Clone(own), func(w *cluster.Workload) bool { return !l.shown[w.Index] }))
	if l.policy.Scope == (v1alpha1.Scope{}) {
		a.checkRanks(own, ranks)
	}
	for i, node := range l.cluster.Nodes {
		a.checkLoad(node, &report.Nodes[i], &l.nodes[i])
	}
	a.checkPools()
	a.checkKubelets()
	report.Findings, report.IgnoredFindings = a.sorted(), a.ignored
}

func (a *auditor) checkHealth(w *cluster.Workload) {
	s := a.aboutWorkload(w)
	if class := sizing.Classify(a.cluster, a.policy, w); class.Invalid {
		s.find(v1alpha1.RuleUnknownClass, warning, "Correct the value. Until then the workload is not resized.", "%s", class.Reason)
	}
	for _, c := range w.Shape.Containers {
		profile := a.usage.Profile(w, c.Name)
		switch kills, _ := a.usage.OOMKills(w, c.Name); {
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
				evidence = fmt.Sprintf(", by 25%% or more for %.1f%% of the time", 100*float64(t.Heavy)/float64(t.Samples))
			}
			s.find(v1alpha1.RuleCPUThrottled, warning, "Raise or remove the CPU limit.",
				"container %q: it is throttled at its CPU limit of %s%s", c.Name, cluster.CPU.Format(float64(limit)), evidence)
		}
	}
}
