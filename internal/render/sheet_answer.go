package render

import (
	"cmp"
	"fmt"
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

func (s *Sheet) answer() (a answer) {
	switch {
	case s.Sweep != nil:
		a = s.sweepAnswer()
	case s.Rehearsal != nil:
		a = s.rehearsalAnswer()
	case s.Plan != nil && s.Report.Total.Nodes > 0:
		a = s.planAnswer()
	case s.Plan != nil:
		a = s.reportAnswer()
		a.Kind, a.Steps = "Plan", nil
		a.Headline = strings.TrimSuffix(cmp.Or(describeResize(s.Plan), "No size changes, and the input has no nodes"), ".")
	default:
		a = s.reportAnswer()
	}
	a.Steps = append(a.Steps, s.chores()...)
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
	if plan.Rehearsal != nil {
		a.Figures[2], a.Steps = verdictFigure(plan.Rehearsal.Judgement), precautions(plan.Rehearsal.Judgement)
	}
	if !plan.Unsafe() {
		a.Steps = append(a.Steps, s.changes()...)
	}
	return a
}

func verdictFigure(j v1alpha1.Judgement) figure {
	return figure{Label: "Rehearsal", Value: verdictWord(j.Verdict), Note: j.Reason, Verdict: j.Verdict}
}

// precautions leads to the first victim of an unsafe rehearsal. It offers no remedy, because none has been rehearsed.
func precautions(j v1alpha1.Judgement) []nextStep {
	if j.FirstVictim == nil {
		return nil
	}
	return []nextStep{{Title: "Look at the first victim", Text: describeVictim(j.FirstVictim), Link: "#rehearsal", LinkText: "See the rehearsal"}}
}

// playedFigures are of what was played. A plan that was edited, or that is older than the input, has other totals itself.
func playedFigures(today, planned *v1alpha1.Totals, j v1alpha1.Judgement, prices v1alpha1.PriceBasis) []figure {
	return []figure{
		{Label: "Nodes", Before: number(today.Nodes), Value: number(planned.Nodes), Note: "at the start"},
		{Label: "Cost a month", Before: money(today.MonthlyCost, prices.Currency), Value: money(planned.MonthlyCost, prices.Currency), Note: "over the time played, at " + priceNote(prices)},
		verdictFigure(j),
	}
}

func (s *Sheet) rehearsalAnswer() answer {
	r := s.Rehearsal
	a := answer{
		Kind: "Rehearsal", Headline: fmt.Sprintf("%s with the plan, on %s", verdictWord(r.Verdict), count(r.Planned.Totals.Nodes, "node")),
		Figures: playedFigures(&r.Today.Totals, &r.Planned.Totals, r.Judgement, r.Prices), Steps: precautions(r.Judgement),
	}
	if len(r.Scenario.Events) > 0 {
		a.Figures[2].Note += fmt.Sprintf(". %s today: %s.", verdictWord(r.Today.Verdict), r.Today.Reason)
	}
	if s.asPlanned() && r.Verdict != v1alpha1.VerdictUnsafe && !s.Plan.Unsafe() {
		a.Steps = append(a.Steps, s.changes()...)
	}
	return a
}

// asPlanned reports whether there is a plan, and its own totals are those of the cluster that was played.
func (s *Sheet) asPlanned() bool {
	if s.Plan == nil || s.Plan.Before.Nodes == 0 {
		return false
	}
	r, before := s.Rehearsal, s.Plan.Before
	return r == nil || (r.Today.Totals.Nodes == before.Nodes && r.Planned.Totals.Nodes == s.Plan.After.Nodes &&
		before.Requests.CPU != nil && before.Requests.CPU.Equal(s.Report.Total.CPU.Requests))
}

func (s *Sheet) sweepAnswer() answer {
	lowest := s.Sweep.Points[0]
	best := cmp.Or(s.Sweep.Highest, &lowest)
	a := answer{Kind: "Sweep", Headline: "No overcommit ratio held", Figures: playedFigures(&lowest.Totals, &best.Totals, best.Judgement, s.Sweep.Prices)}
	a.Figures[0].Note = fmt.Sprintf("against the lowest ratios, %gx CPU and %gx memory", lowest.CPU, lowest.Memory)
	if s.Sweep.Highest != nil {
		a.Headline = fmt.Sprintf("The cheapest overcommit that held is %gx CPU and %gx memory", best.CPU, best.Memory)
	}
	a.Steps = []nextStep{{Title: "Compare the ratios", Text: "Each pair has its nodes, its cost and its new incidents.", Link: "#rehearsal", LinkText: "See the sweep"}}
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
	if s.Report.Total.Nodes > 0 {
		steps = append(steps, nextStep{Title: "Rehearse a failure", Text: "See what losing the fullest node at the busiest moment would do.", Command: "plimsoll rehearse --lose-node fullest"})
	}
	return append(steps,
		nextStep{Title: "Check every change", Text: "In CI, this fails on a manifest that is risky.", Command: "plimsoll report -f DIR --fail-on error"},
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
			{Label: "Nodes", Value: number(total.Nodes)},
			{Label: "Cost a month", Value: cost, Note: "at " + priceNote(r.Prices)},
			{Label: "Findings", Value: number(len(r.Findings)), Note: count(grave, "error") + " and " + count(len(r.Findings)-grave, "warning")},
		},
		Steps: []nextStep{{Title: "Make a plan", Text: "Find the sizes that fit the use, and the nodes that they free.", Command: "plimsoll plan --out plan/"}},
	}
	if total.CPU.Commitment != nil {
		a.Figures[0].Note = fmt.Sprintf("CPU is %s requested, and memory %s", percent(total.CPU.Commitment), percent(total.Memory.Commitment))
	}
	if waste := total.MonthlyWaste; waste != nil {
		a.Headline = fmt.Sprintf("Of %s a month, %s is requested and not used", cost, money(*waste, currency))
	}
	if g := r.Progress; g != nil {
		a.Headline = fmt.Sprintf("%s a month is saved, of the %s planned", money(g.Realised.Monthly, currency), money(g.Planned.Monthly, currency))
		if a.Steps = nil; g.Cordoned.Nodes > 0 {
			a.Headline = fmt.Sprintf("Delete %s to save %s a month", count(g.Cordoned.Nodes, "cordoned node"), money(g.Cordoned.Monthly, currency))
			a.Steps = []nextStep{{Title: "Delete the cordoned nodes", Text: "They are paid for until then. Once they are gone, the plan cannot be undone.", Link: "#progress", LinkText: "See what has happened since"}}
		}
	}
	return a
}
