package htmlpage

import (
	"cmp"
	"fmt"
	"math"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/section"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// This file writes the top of the HTML page, from the results that a Page holds. A rehearsal is a simulation of today's
// cluster and the planned one under the recorded usage, and a sweep repeats it at several overcommit ratios.

// summary is the top of the page: a headline, three figures, and what to do next.
type summary struct {
	// Kind names the command's result, such as "Plan".
	Kind     string
	Headline string
	Figures  []figure
	Steps    []nextStep
}

// figure is one large number with its label.
type figure struct {
	Label, Value, Note string
	// Before is today's value, if the plan changes it.
	Before string
	// Verdict is set if the value is a rehearsal's verdict (safe, unsafe, or not enough data), and colours the figure.
	Verdict v1alpha1.Verdict
}

// summary chooses the summary for the page's main result, and fills its steps up with general ones.
func (p *Page) summary() (top summary) {
	switch {
	case p.Sweep != nil:
		top = p.sweepSummary()
	case p.Rehearsal != nil:
		top = p.rehearsalSummary()
	case p.Plan != nil && p.Report.Total.Nodes > 0:
		top = p.planSummary()
	case p.Plan != nil:
		top = p.reportSummary()
		top.Kind = "Plan"
		top.Steps = nil
		top.Headline, _ = wording.Saving(p.Plan)
	default:
		top = p.reportSummary()
	}
	top.Steps = append(top.Steps, p.generalSteps()[:max(0, shownSteps-len(top.Steps))]...)
	for i := range top.Steps {
		top.Steps[i].Text = render.Printable(top.Steps[i].Text)
	}
	return top
}

func (p *Page) planSummary() summary {
	plan := p.Plan
	currency := p.Plan.Saving.Prices.Currency
	saving := plan.Saving
	headline, saves := wording.Saving(plan)
	top := summary{
		Kind:     "Plan",
		Headline: headline,
		Figures: []figure{
			{Label: "Nodes", Value: wording.Number(plan.After.Nodes), Note: "as today"},
			{
				Label: "Cost a month",
				Value: wording.CostAfter(plan.Before.MonthlyCost, plan.After.MonthlyCost, currency),
				Note:  "at " + wording.PriceSource(saving.Prices, plan.Cluster),
			},
			{Label: "Rehearsal", Value: "None", Note: "There is no history to play, or it was switched off."},
		},
	}
	if saves {
		const monthsInYear = 12
		nodes := &top.Figures[0]
		cost := &top.Figures[1]
		nodes.Before = wording.Number(plan.Before.Nodes)
		cost.Before = wording.Money(plan.Before.MonthlyCost, currency)
		nodes.Note = fmt.Sprintf("Smaller pods free %s, and filling nodes better %s", wording.Number(saving.FromSizes.Nodes),
			wording.Number(saving.FromPacking.Nodes))
		cost.Note = fmt.Sprintf("%s less. That saves %s a year, %s", wording.SavingShare(plan),
			wording.Money(monthsInYear*math.Round(saving.Monthly), currency), cost.Note)
	}
	if len(plan.NewNodes) > 0 {
		top.Figures[0].Note = fmt.Sprintf("%s of them are new, of other instance types", wording.Number(len(plan.NewNodes)))
	}
	if bill := plan.Bill; bill != nil {
		top.Figures[0] = figure{
			Label: "Nodes", Before: wording.MeanNodes(bill.Today.MeanNodes), Value: wording.MeanNodes(bill.Planned.MeanNodes),
			Note: "on average, under " + plan.Cluster.Autoscaler,
		}
	}
	if plan.Rehearsal != nil {
		top.Figures[2] = verdictFigure(plan.Rehearsal.Judgement)
		top.Figures[2].Label = "Rehearsal: a simulation of the plan"
		top.Steps = victimSteps(plan.Rehearsal.Judgement)
	}
	if !plan.Unsafe() {
		top.Steps = append(top.Steps, p.planSteps()...)
	}
	return top
}

func verdictFigure(j v1alpha1.Judgement) figure {
	return figure{Label: "Rehearsal", Value: wording.Verdict(j.Verdict), Note: j.Reason, Verdict: j.Verdict}
}

// rehearsedFigures returns the nodes, the cost and the verdict of a rehearsal. They differ
// from the plan's own totals if the plan was edited, or is older than the input.
func (p *Page) rehearsedFigures(today, planned *v1alpha1.Totals, j v1alpha1.Judgement, prices v1alpha1.PriceBasis) []figure {
	return []figure{
		{Label: "Nodes", Before: wording.Number(today.Nodes), Value: wording.Number(planned.Nodes), Note: "at the start"},
		{
			Label:  "Cost a month",
			Before: wording.Money(today.MonthlyCost, prices.Currency),
			Value:  wording.CostAfter(today.MonthlyCost, planned.MonthlyCost, prices.Currency),
			Note:   "over the time played, at " + wording.PriceSource(prices, p.Report.Cluster),
		},
		verdictFigure(j),
	}
}

func (p *Page) rehearsalSummary() summary {
	r := p.Rehearsal
	top := summary{
		Kind: "Rehearsal",
		Headline: fmt.Sprintf("%s with %s, on %s", wording.Verdict(r.Verdict), section.Subject(r),
			wording.Count(r.Planned.Totals.Nodes, "node")),
		Figures: p.rehearsedFigures(&r.Today.Totals, &r.Planned.Totals, r.Judgement, r.Prices),
		Steps:   victimSteps(r.Judgement),
	}
	if len(r.Scenario.Events) > 0 {
		top.Figures[2].Note += fmt.Sprintf(". %s today: %s.", wording.Verdict(r.Today.Verdict), r.Today.Reason)
	}
	if p.planMatchesCluster() && r.Verdict != v1alpha1.VerdictUnsafe && !p.Plan.Unsafe() {
		top.Steps = append(top.Steps, p.planSteps()...)
	}
	return top
}

func (p *Page) sweepSummary() summary {
	lowest := p.Sweep.Points[0]
	best := cmp.Or(p.Sweep.Highest, &lowest)
	top := summary{
		Kind:     "Sweep",
		Headline: "No overcommit ratio was shown to be safe",
		Figures:  p.rehearsedFigures(&lowest.Totals, &best.Totals, best.Judgement, p.Sweep.Prices),
	}
	top.Figures[0].Note = fmt.Sprintf("against the lowest ratios, %gx CPU and %gx memory", lowest.CPU, lowest.Memory)
	if p.Sweep.Highest != nil {
		top.Headline = fmt.Sprintf("The cheapest overcommit that held is %gx CPU and %gx memory", best.CPU, best.Memory)
	}
	top.Steps = []nextStep{{
		Title:    "Compare the ratios",
		Text:     "Each pair has its nodes, its cost and its new incidents.",
		Link:     "#rehearsal",
		LinkText: "See the sweep",
	}}
	return top
}

func (p *Page) reportSummary() summary {
	r := p.Report
	currency := p.Report.Prices.Currency
	total := r.Total
	errorCount := 0
	for _, f := range r.Findings {
		if f.Severity == v1alpha1.SeverityError {
			errorCount++
		}
	}
	cost := wording.Money(total.MonthlyCost, currency)
	costOf := "requests"
	if total.Nodes > 0 {
		costOf = "nodes"
	}
	top := summary{
		Kind:     "Report",
		Headline: fmt.Sprintf("The %s cost %s a month", costOf, cost),
		Figures: []figure{
			{Label: "Nodes", Value: wording.Number(total.Nodes)},
			{Label: "Cost a month", Value: cost, Note: "at " + wording.PriceSource(r.Prices, r.Cluster)},
			{
				Label: "Findings",
				Value: wording.Number(len(r.Findings)),
				Note:  wording.Count(errorCount, "error") + " and " + wording.Count(len(r.Findings)-errorCount, "warning"),
			},
		},
		Steps: []nextStep{{
			Title:   "Make a plan",
			Text:    "Find the sizes that fit the use, and the nodes that they free.",
			Command: "plimsoll plan --out plan/",
		}},
	}
	if total.Nodes == 0 {
		top.Figures[0] = figure{Label: "Nodes", Value: "Unknown", Note: "The input has none."}
	}
	if total.Nodes == 0 && total.MonthlyCost == 0 {
		top.Headline = wording.UnknownCost
		top.Figures[1] = figure{Label: "Cost a month", Value: "Unknown", Note: "No container has a request."}
	}
	if total.CPU.Commitment != nil {
		top.Figures[0].Note = fmt.Sprintf("CPU is %s requested, and memory %s", wording.Percent(total.CPU.Commitment),
			wording.Percent(total.Memory.Commitment))
	}
	if waste := total.MonthlyWaste; waste != nil {
		top.Headline = fmt.Sprintf("Of %s a month, %s is requested and not used", cost, wording.Money(*waste, currency))
	}
	if g := r.Progress; g != nil {
		top.Headline = fmt.Sprintf("%s a month is saved, of the %s planned", wording.Money(g.Realised.Monthly, currency),
			wording.Money(g.Planned.Monthly, currency))
		top.Steps = nil
		if g.Cordoned.Nodes > 0 {
			top.Headline = fmt.Sprintf("Delete %s to save %s a month", wording.Count(g.Cordoned.Nodes, "cordoned node"),
				wording.Money(g.Cordoned.Monthly, currency))
			top.Steps = []nextStep{{
				Title:    "Delete the cordoned nodes",
				Text:     "They are paid for until then. Once they are gone, the plan cannot be undone.",
				Link:     "#progress",
				LinkText: "See what has happened since",
			}}
		}
	}
	return top
}
