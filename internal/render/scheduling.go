package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Pod writes what the scheduler makes of a pod.
func Pod(w io.Writer, e *v1alpha1.PodExplanation, o Options) error {
	return write(w, e, o, func(p *page) { p.pod(e) })
}

// Fit writes how many more of a workload fit.
func Fit(w io.Writer, fit *v1alpha1.Fit, o Options) error {
	return write(w, fit, o, func(p *page) { p.fit(fit) })
}

// Diagnosis writes the outcome of doctor's checks.
func Diagnosis(w io.Writer, d *v1alpha1.Diagnosis, o Options) error {
	return write(w, d, o, func(p *page) {
		for _, check := range d.Checks {
			text := check.Name + ": " + check.Message
			if check.Fix != "" {
				text += ". Fix: " + check.Fix
			}
			if p.Format == Markdown {
				p.bullets(string(check.Status) + ": " + text)
			} else {
				p.wrap(plain, fmt.Sprintf("%-9s", check.Status), strings.Repeat(" ", 9), text)
			}
		}
	})
}

func (p *page) pod(e *v1alpha1.PodExplanation) {
	p.syntheticNote(e.Cluster)
	switch title := fmt.Sprintf("Pod %s/%s (%s CPU, %s, priority %d)", e.Namespace, e.Name, cpu(e.Requests.CPU), memory(e.Requests.Memory), e.Priority); {
	case e.Node != "":
		p.heading("%s is on %s.", title, e.Node)
	case e.Message != "":
		p.heading("%s is Pending.", title)
		p.note("%s", e.Message)
	default:
		p.heading("%s has no node yet.", title)
		if len(e.Nodes) > 0 && e.Nodes[0].Score != nil && len(e.Warnings) == 0 {
			p.note("It passes every filter that is modelled, and would go to %s.", e.Nodes[0].Name)
		}
	}
	p.warnings(e.Warnings)
	if pre := e.Preemption; pre != nil {
		var victims []string
		for _, victim := range pre.Victims {
			victims = append(victims, name(victim))
		}
		p.heading("The scheduler can preempt")
		p.note("On %s it would delete %s. Disruption budgets that this breaks: %d.", pre.Node, p.list(victims, 5), pre.BudgetViolations)
	}
	if len(e.Fixes) > 0 {
		p.heading("Any one of these would place it, smallest first")
	}
	for _, fix := range e.Fixes {
		p.bullets(fmt.Sprintf("For %s: %s.", cmp.Or(fix.Node, "any node"), strings.Join(fix.Changes, ", and ")))
	}
	p.judgements(e)
}

func (p *page) judgements(e *v1alpha1.PodExplanation) {
	plugins := []string{
		"NodeResourcesFit", "NodeResourcesBalancedAllocation", "PodTopologySpread", "InterPodAffinity", "NodeAffinity", "TaintToleration", "ImageLocality",
	}
	var scored, refused [][]string
	for _, node := range e.Nodes {
		row := []string{node.Name}
		if node.Name == e.Node {
			row[0] += " (its node)"
		}
		if node.Score == nil {
			var failures []string
			for i, f := range node.Failures {
				if failures = append(failures, strings.TrimPrefix(f.Message, "node(s) ")); i == 0 || f.Plugin != node.Failures[i-1].Plugin {
					failures[i] = f.Plugin + ": " + failures[i]
				}
			}
			refused = append(refused, append(row, strings.Join(failures, "; ")))
			continue
		}
		row = append(row, fmt.Sprint(*node.Score))
		for _, plugin := range plugins {
			row = append(row, fmt.Sprint(node.Scores[plugin]))
		}
		scored = append(scored, row)
	}
	show := func(title, header string, rows [][]string) {
		if shown, more := few(p, rows, fewRows); len(rows) > 0 {
			p.heading("%s", title)
			p.table(header, shown)
			p.more(more)
		}
	}
	show("Nodes that pass every filter, with weighted scores", "NODE|>TOTAL|>FIT|>BALANCE|>SPREAD|>POD AFFINITY|>NODE AFFINITY|>TAINTS|>IMAGES", scored)
	show("Nodes that do not", "NODE|FILTERS THAT FAIL", refused)
}

func (p *page) fit(fit *v1alpha1.Fit) {
	p.syntheticNote(fit.Cluster)
	p.paragraph("Each pod of %s requests %s CPU and %s.", fit.Workload, cpu(fit.Requests.CPU), memory(fit.Requests.Memory))
	p.room("Today", fit, fit.Room)
	if quota := fit.QuotaReplicas; quota != nil && *quota < max(fit.Replicas, fit.Wanted) {
		p.bullets(fmt.Sprintf("The namespace's quota admits only %s.", number(*quota)))
	}
	p.room("After the plan", fit, fit.AfterPlan)
	p.warnings(fit.Warnings)
}

func (p *page) room(when string, fit *v1alpha1.Fit, room v1alpha1.Room) {
	p.heading("%s there is room for %s more.", when, number(room.Replicas))
	p.bullets("Then " + room.Limit + ".")
	for _, add := range room.Add {
		where := strings.Join(strings.Fields(add.InstanceType+" "+add.Zone), " in ")
		p.bullets(fmt.Sprintf("For %s, add %s of %s CPU and %s to pool %s (%s): %s a month.", number(fit.Wanted), count(add.Nodes, "node"),
			cpu(add.Allocatable.CPU), memory(add.Allocatable.Memory), add.Pool, cmp.Or(where, "no type or zone"), money(add.Monthly, fit.Prices.Currency)))
	}
	if room.Unmet > 0 {
		p.bullets(fmt.Sprintf("No node that may be added takes the last %s of the %s.", number(room.Unmet), number(fit.Wanted)))
	}
}
