package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// answer is the top of the HTML page.
type answer struct {
	Kind, Headline string
	Figures        []figure
	Steps          []nextStep
}

// figure is one number, and what it was before if it changes.
type figure struct {
	Label, Before, Value, Note string
	// Verdict is set if the value is one.
	Verdict v1alpha1.Verdict
}

// nextStep leads to a command, or else to a part of the page.
type nextStep struct{ Title, Text, Command, Link, LinkText string }

func (s *Sheet) answer() answer {
	a := s.reportAnswer()
	if s.Plan != nil {
		a = s.planAnswer()
	}
	if s.Rehearsal != nil || s.Sweep != nil {
		a.Kind = "Rehearsal"
	}
	if r := s.Rehearsal; r != nil {
		a.Headline = fmt.Sprintf("%s with the plan, which retires %s", verdictWord(r.Verdict), count(s.Plan.Saving.Nodes, "node"))
	}
	if s.Sweep != nil {
		a.Headline = "No overcommit ratio held"
		if h := s.Sweep.Highest; h != nil {
			a.Headline = fmt.Sprintf("Overcommit held up to %gx CPU and %gx memory, on %s", h.CPU, h.Memory, count(h.Totals.Nodes, "node"))
		}
	}
	a.Steps = a.Steps[:min(3, len(a.Steps))]
	for i := range a.Steps {
		a.Steps[i].Text = Printable(a.Steps[i].Text)
	}
	return a
}

func (s *Sheet) planAnswer() answer {
	plan, currency := s.Plan, s.Plan.Saving.Prices.Currency
	saving, share := plan.Saving, plan.Saving.Monthly/max(plan.Before.MonthlyCost, 0.01)
	a := answer{Kind: "Plan", Headline: "No node can be retired", Figures: []figure{
		{Label: "Nodes", Value: number(plan.After.Nodes), Note: "as today"},
		{Label: "Cost a month", Value: money(plan.After.MonthlyCost, currency), Note: "at " + priceNote(saving.Prices)},
		{Label: "Rehearsal", Value: "None", Note: "There is no history to play, or it was switched off."},
	}}
	if saving.Nodes > 0 {
		a.Headline = fmt.Sprintf("Retire %s of %s and save %s a month", number(saving.Nodes), count(plan.Before.Nodes, "node"), money(saving.Monthly, currency))
		nodes, cost := &a.Figures[0], &a.Figures[1]
		nodes.Before, cost.Before = number(plan.Before.Nodes), money(plan.Before.MonthlyCost, currency)
		nodes.Note = fmt.Sprintf("New sizes free %s, and packing alone %s", number(saving.FromSizes.Nodes), number(saving.FromPacking.Nodes))
		cost.Note = fmt.Sprintf("%s less, or %s a year, %s", percent(&share), money(12*saving.Monthly, currency), cost.Note)
	}
	var judgement v1alpha1.Judgement
	if s.Rehearsal != nil {
		judgement = s.Rehearsal.Judgement
	} else if plan.Rehearsal != nil {
		judgement = plan.Rehearsal.Judgement
	}
	if judgement.Verdict != "" {
		a.Figures[2] = figure{Label: "Rehearsal", Value: verdictWord(judgement.Verdict), Note: judgement.Reason, Verdict: judgement.Verdict}
	}
	if victim := judgement.FirstVictim; victim != nil {
		a.Steps = append(a.Steps, nextStep{Title: "Look at the first victim", Text: describeVictim(victim), Link: "#rehearsal", LinkText: "See the rehearsal"})
	}
	a.Steps = slices.Concat(a.Steps, s.changes(), s.chores())
	return a
}

func (s *Sheet) changes() (steps []nextStep) {
	plan := s.Plan
	if resize := describeResize(plan); resize != "" {
		steps = append(steps, nextStep{Title: "Set the new sizes", Text: resize,
			Command: "plimsoll apply --plan " + PlanFile + " --keep-nodes"})
	}
	if drain := (&page{}).drainSteps(plan); plan.Saving.Nodes > 0 {
		steps = append(steps, nextStep{Title: "Retire " + count(plan.Saving.Nodes, "node"), Text: drain[0], Command: "plimsoll apply --plan " + PlanFile})
	}
	if len(steps) > 0 {
		return append(steps, nextStep{Title: "Check a week later", Text: "See the saving that was realised, any incidents since, and the sizes that have drifted.",
			Command: "plimsoll report --plan " + PlanFile})
	}
	if len(plan.Blockers) > 0 {
		first := plan.Blockers[0]
		steps = append(steps, nextStep{Title: "Lift the largest blocker", Link: "#blockers", LinkText: "See the blockers",
			Text: fmt.Sprintf("It holds %s: %s.", count(len(first.Nodes), "node"), strings.TrimSpace(first.Object.Name+" "+first.Message))})
	}
	return steps
}

// chores are worth doing with or without a plan.
func (s *Sheet) chores() (steps []nextStep) {
	if s.Report.Coverage == nil {
		steps = append(steps, nextStep{Title: "Add a usage history", Text: "Without one, no size can be chosen. This says what is missing.", Command: "plimsoll doctor"})
	}
	if findings := s.Report.Findings; len(findings) > 0 {
		steps = append(steps, nextStep{Title: "Fix the worst finding", Text: fmt.Sprintf("%s: %s.", findings[0].Object, findings[0].Message), Link: "#findings", LinkText: "See the findings"})
	}
	return append(steps,
		nextStep{Title: "Rehearse a failure", Text: "See what losing the fullest node at the busiest moment would do.", Command: "plimsoll rehearse --lose-node fullest"},
		nextStep{Title: "Keep the history", Text: "A snapshot can be planned from again without asking the cluster.", Command: "plimsoll collect --out cluster.snapshot"},
		nextStep{Title: "Look again in a month", Text: "Workloads and their use change.", Command: "plimsoll plan"})
}

func (s *Sheet) reportAnswer() answer {
	r, currency := s.Report, s.Report.Prices.Currency
	total, grave := r.Total, 0
	for _, f := range r.Findings {
		if f.Severity == v1alpha1.SeverityError {
			grave++
		}
	}
	cost := money(total.MonthlyCost, currency)
	a := answer{
		Kind: "Report", Headline: fmt.Sprintf("The %s cost %s a month", map[bool]string{true: "nodes", false: "requests"}[total.Nodes > 0], cost),
		Figures: []figure{
			{Label: "Nodes", Value: number(total.Nodes), Note: fmt.Sprintf("CPU is %s requested, and memory %s",
				percent(cmp.Or(total.CPU.Commitment, new(0.0))), percent(cmp.Or(total.Memory.Commitment, new(0.0))))},
			{Label: "Cost a month", Value: cost, Note: "at " + priceNote(r.Prices)},
			{Label: "Findings", Value: number(len(r.Findings)), Note: count(grave, "error") + " and " + count(len(r.Findings)-grave, "warning")},
		},
		Steps: append([]nextStep{{Title: "Make a plan", Text: "Find the sizes that fit the use, and the nodes that they free.", Command: "plimsoll plan --out plan/"}}, s.chores()...),
	}
	if waste := total.MonthlyWaste; waste != nil {
		a.Headline = fmt.Sprintf("Of %s a month, %s is requested and not used", cost, money(*waste, currency))
	}
	if g := r.Progress; g != nil {
		a.Headline = fmt.Sprintf("%s a month is saved, of the %s planned", money(g.Realised.Monthly, currency), money(g.Planned.Monthly, currency))
	}
	return a
}
