package render

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// plan opens with one screen that says what to do, what it saves and what it risks.
func (p *page) plan(plan *v1alpha1.Plan) {
	p.opening(plan.Cluster, plan.Scope, plan.Coverage)
	p.planHeadline(plan)
	p.planVerdict(plan)
	p.planSteps(plan)
	p.planRisks(plan)
	if plan.Before.Nodes > 0 {
		p.planTotals(plan)
	}
	p.planProposals(plan)
	p.planSizes(plan)
	p.planLeftAlone(plan)
	p.planNodes(plan)
	p.blockers("Blockers, by the nodes that they hold", plan.Blockers)
	p.findings(plan.Findings)
	more := " For a page to share, patches, guardrails, a pool split and a runbook, add --out DIR."
	if len(plan.Guardrails) > 0 { // which only that gives
		more = ""
	}
	p.paragraph("For the reasons, run explain workload NAMESPACE/NAME or explain node NAME with the same input. For every size and move, add -o json.%s", more)
}

func (p *page) planHeadline(plan *v1alpha1.Plan) {
	s, currency := plan.Saving, plan.Saving.Prices.Currency
	if s.Nodes == 0 {
		p.heading("No node can be retired.")
		return
	}
	share := s.Monthly / max(plan.Before.MonthlyCost, 0.01)
	p.heading("Retire %s of %s and save %s a month (%s, at %s).",
		number(s.Nodes), count(plan.Before.Nodes, "node"), money(s.Monthly, currency), percent(&share), priceNote(s.Prices))
	if plan.Coverage != nil {
		p.note("From new sizes: %s (%s). From packing alone: %s (%s).",
			count(s.FromSizes.Nodes, "node"), money(s.FromSizes.Monthly, currency),
			count(s.FromPacking.Nodes, "node"), money(s.FromPacking.Monthly, currency))
	}
}

// describeResize returns "" if the plan changes no size.
func describeResize(plan *v1alpha1.Plan) string {
	changed, raised, targets, deferred := 0, 0, 0, 0
	for _, w := range plan.Workloads {
		if w.Changed {
			changed++
		}
		if w.Deferred != "" {
			deferred++
		}
		if slices.ContainsFunc(w.Containers, isRaised) {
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
	text := fmt.Sprintf("Resize %s.", count(changed, "workload"))
	if raised > 0 {
		text = fmt.Sprintf("Resize %s, raising a request or limit in %d.", count(changed, "workload"), raised)
	}
	if targets > 0 {
		text += fmt.Sprintf(" Move %s with them.", count(targets, "HPA target"))
	}
	if deferred > 0 {
		text += fmt.Sprintf(" Leave %d of them for the next release, because they cannot be rolled out now.", deferred)
	}
	return text
}

func (p *page) planSteps(plan *v1alpha1.Plan) {
	if plan.Unsafe() {
		p.heading("What to do")
		p.steps("Do not carry this plan out. plimsoll apply refuses it.")
		return
	}
	var steps []string
	if resize := describeResize(plan); resize != "" {
		steps = append(steps, resize)
	}
	if split := plan.Proposals.Split; split != nil && split.Adopted {
		steps = append(steps, "Split the pools, and move their members into them.")
	}
	if k := plan.Proposals.Kubelets; k != nil && k.Adopted {
		steps = append(steps, "Configure the kubelets.")
	}
	steps = append(steps, p.drainSteps(plan)...)
	if plan.Coverage == nil {
		steps = append(steps, "Add --prometheus or --usage to right-size as well. Without a history, today's requests are packed as they are.")
	}
	if len(steps) > 0 {
		p.heading("What to do")
		p.steps(steps...)
	}
}

func isRaised(c v1alpha1.ContainerPlan) bool {
	more := func(after, before *resource.Quantity) bool {
		return after != nil && (before == nil || after.Cmp(*before) > 0)
	}
	higher := func(after, before *resource.Quantity) bool { return before != nil && more(after, before) } // a first limit is no raise
	return more(c.Requests.CPU, c.Previous.Requests.CPU) || more(c.Requests.Memory, c.Previous.Requests.Memory) ||
		higher(c.Limits.CPU, c.Previous.Limits.CPU) || higher(c.Limits.Memory, c.Previous.Limits.Memory)
}

func (p *page) drainSteps(plan *v1alpha1.Plan) []string {
	moves := map[v1alpha1.MoveCause]int{}
	for _, move := range plan.Moves {
		moves[move.Cause]++
	}
	var steps []string
	if plan.Saving.Nodes > 0 && plan.Cluster.Autoscaler != "" {
		var types []string
		for _, t := range plan.Saving.ByInstanceType {
			types = append(types, fmt.Sprintf("%d x %s (%s)", t.Nodes, t.InstanceType, money(t.Monthly, plan.Saving.Prices.Currency)))
		}
		steps = append(steps, fmt.Sprintf("Let %s remove the nodes. Their names will change, so expect by type: %s.",
			plan.Cluster.Autoscaler, p.list(types, 5)))
	} else if plan.Saving.Nodes > 0 {
		steps = append(steps, fmt.Sprintf("Cordon %s, and drain the largest pods first. Pods that move: %s.",
			p.nodesWhere(plan, func(n v1alpha1.NodePlan) bool { return n.Action == v1alpha1.ActionRetire }), number(moves[v1alpha1.MoveDrain])))
	}
	if moves[v1alpha1.MoveSpare] > 0 {
		steps = append(steps, fmt.Sprintf("Drain %s as well, then uncordon, so that large pods have somewhere to go if a node fails.",
			p.nodesWhere(plan, func(n v1alpha1.NodePlan) bool { return n.Emptied })))
	}
	if held := func(n v1alpha1.NodePlan) bool { return n.Held }; plan.Cluster.Autoscaler == "" && slices.ContainsFunc(plan.Nodes, held) {
		steps = append(steps, fmt.Sprintf("Keep %s cordoned meanwhile, then uncordon, so that large pods have somewhere to go if a node fails.", p.nodesWhere(plan, held)))
	}
	if smaller := moves[v1alpha1.MoveRoom]; smaller > 0 {
		steps = append(steps, fmt.Sprintf("If a large pod stays Pending, move smaller ones aside. The plan had to move %s.", number(smaller)))
	}
	if pending := moves[v1alpha1.MovePending]; pending > 0 {
		steps = append(steps, fmt.Sprintf("Expect the scheduler to find room for %s.", count(pending, "Pending pod")))
	}
	return steps
}

func (p *page) nodesWhere(plan *v1alpha1.Plan, include func(v1alpha1.NodePlan) bool) string {
	var names []string
	for _, node := range plan.Nodes {
		if include(node) {
			names = append(names, node.Name)
		}
	}
	return p.list(names, 3)
}

func (p *page) planRisks(plan *v1alpha1.Plan) {
	risks := slices.Clone(plan.Warnings)
	for _, pod := range plan.Unplaced[:min(len(plan.Unplaced), 2)] {
		risks = append(risks, fmt.Sprintf("Pod %s/%s stays Pending: %s.", pod.Namespace, pod.Pod, pod.Reason))
	}
	if more := len(plan.Unplaced) - 2; more > 0 {
		risks = append(risks, fmt.Sprintf("So do %d more; -o json lists them.", more))
	}
	if shown, more := few(p, plan.Shortfalls, 2); len(shown) > 0 {
		text := "Even with every node kept, " + strings.Join(shown, "; ")
		if more > 0 {
			text += fmt.Sprintf("; and so on for %d more", more)
		}
		risks = append(risks, text+".")
	}
	changed := slices.ContainsFunc(plan.Workloads, func(w v1alpha1.WorkloadPlan) bool { return w.Changed })
	if r := plan.Replay; r != nil {
		risks = append(risks, fmt.Sprintf("With the history replayed on the kept nodes, the fullest peaks at %s of its memory and %s of its CPU.",
			percent(r.Peak.Memory), percent(r.Peak.CPU)))
	}
	if plan.Forecast != nil {
		risks = append(risks, describeForecast(plan.Forecast))
	}
	if b := plan.Backtest; b != nil && changed {
		risks = append(risks, describeBacktest(b))
	}
	if plan.Saving.Nodes > 0 {
		risks = append(risks, describeSurvival(plan))
	}
	if limits := p.describeLimits(plan); len(limits) > 0 && (changed || plan.Saving.Nodes > 0) {
		risks = append(risks, strings.Join(limits, " "))
	}
	if changed {
		risks = append(risks, "The history cannot show spikes between samples, or growth to come. Resizing restarts pods.")
	}
	if len(risks) > 0 {
		p.heading("What it risks")
		p.bullets(risks...)
	}
}

func describeBacktest(b *v1alpha1.Backtest) string {
	var outcomes []string
	for r, m := range map[string]*v1alpha1.Margin{"CPU": b.CPU, "memory": b.Memory} {
		if m != nil && m.Overloaded == 0 {
			outcomes = append(outcomes, "never ran short of "+r)
		} else if m != nil {
			outcomes = append(outcomes, fmt.Sprintf("ran short of %s %s of the time", r, percent(&m.Overloaded)))
		}
	}
	slices.Sort(outcomes)
	text := fmt.Sprintf("In a backtest that sized on the first %s and replayed the last %s, nodes packed to the brim %s.",
		span(b.Fitted), span(b.Replayed), strings.Join(outcomes, " and "))
	if b.Limits > 0 {
		text += fmt.Sprintf(" %d of %d containers would have hit their memory limit.", b.Outgrown, b.Limits)
	}
	return text
}

func describeSurvival(plan *v1alpha1.Plan) string {
	text := "No room is kept for a failure: the policy asks for none."
	if survive := plan.Policy.Nodes.Survive; survive != v1alpha1.SurviveNone {
		text = fmt.Sprintf("Room is kept for the loss of one %s, but no more.", survive)
		if len(plan.Shortfalls) > 0 {
			text = "Otherwise r" + text[1:]
		}
	}
	return text
}

func (p *page) planTotals(plan *v1alpha1.Plan) {
	row := func(label string, f v1alpha1.Footprint) []string {
		return []string{
			label, number(f.Nodes), money(f.MonthlyCost, plan.Saving.Prices.Currency),
			fmt.Sprintf("%s of %s (%s)", cpu(f.Requests.CPU), cpu(f.Allocatable.CPU), percent(f.Commitment.CPU)),
			fmt.Sprintf("%s of %s (%s)", memory(f.Requests.Memory), memory(f.Allocatable.Memory), percent(f.Commitment.Memory)),
		}
	}
	p.gap()
	p.table("|>NODES|>A MONTH|CPU REQUESTED|MEMORY REQUESTED", [][]string{row("Today", plan.Before), row("Planned", plan.After)})
}
