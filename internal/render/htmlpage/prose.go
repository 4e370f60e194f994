package htmlpage

import (
	"html/template"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/section"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// This file writes the HTML page's text and plain tables, from the results that a Page holds. A rehearsal is a simulation of
// today's cluster and the planned one under the recorded usage, and a sweep repeats it at several overcommit ratios.

// mostTeams is the longest table of teams that is shown whole.
const mostTeams = 200

// prose returns the parts of the page that use the same words as the terminal, by their names in the template.
func (p *Page) prose() map[string]template.HTML {
	fragment := func(compose func(*render.Builder)) template.HTML {
		out := render.NewBuilder(render.Options{Format: render.HTML})
		compose(out)
		return template.HTML(out.String())
	}
	return map[string]template.HTML{
		"Opening":   fragment(p.opening),
		"Progress":  fragment(p.progress),
		"Totals":    fragment(p.totals),
		"Teams":     fragment(p.teams),
		"Risks":     fragment(p.risks),
		"Rehearsal": fragment(p.rehearsal),
		"Gaps":      fragment(p.gaps),
	}
}

// opening says what was read, and what was rehearsed.
func (p *Page) opening(out *render.Builder) {
	section.Opening(out, p.Report.Cluster, p.Report.Scope, p.Report.Coverage)
	if p.Rehearsal != nil {
		section.Scenario(out, p.Rehearsal.Scenario)
	}
	if p.Sweep != nil && p.SweepHasPlan {
		out.Note("The sweep has the plan's sizes. The nodes and workloads below are today's.")
	}
}

// progress says how far a saved plan has been carried out, if the report compares with one.
func (p *Page) progress(out *render.Builder) {
	if p.Report.Progress != nil {
		section.Progress(out, p.Report.Progress, p.Report.Prices.Currency)
	}
}

// totals compares today with the plan, or else shows today's load alone.
func (p *Page) totals(out *render.Builder) {
	if p.planMatchesCluster() {
		section.RoomKept(out, p.Plan)
		section.PlanTotals(out, p.Plan)
		return
	}
	section.LoadTable(out, p.Report.Total.Load)
	if p.Rehearsal != nil {
		out.Note("The plan or the cluster has changed since the plan was made. The rehearsal played both as they are now. " +
			"Where this page says what else the plan leads to, that is as it was first worked out.")
	}
}

// teams divides the bill, with the report's waste beside the plan's changes and savings.
func (p *Page) teams(out *render.Builder) {
	rows := p.Report.Teams
	if p.planMatchesCluster() && len(p.Plan.Teams) > 0 {
		rows = slices.Clone(p.Plan.Teams)
		for i, row := range rows {
			j := slices.IndexFunc(p.Report.Teams, func(today v1alpha1.TeamCost) bool { return today.Name == row.Name })
			if j >= 0 && p.Report.Teams[j].MonthlyWaste != nil && p.Report.Teams[j].MonthlyCost > 0 {
				rows[i].MonthlyWaste = new(row.MonthlyCost * *p.Report.Teams[j].MonthlyWaste / p.Report.Teams[j].MonthlyCost)
			}
		}
	}
	if p.Report.Total.MonthlyCost > 0 {
		out.All = len(rows) <= mostTeams
		section.Teams(out, rows, p.Report.Prices.Currency)
	}
}

func (p *Page) risks(out *render.Builder) {
	if p.Plan != nil && !p.Edited {
		section.PlanRisks(out, p.Plan)
		section.PlanOptions(out, p.Plan)
		section.PlanProposals(out, p.Plan)
	}
}

// rehearsal gives the result of the sweep, of the rehearsal that was asked for, or of the plan's own.
func (p *Page) rehearsal(out *render.Builder) {
	switch {
	case p.Sweep != nil:
		section.SweepResult(out, p.Sweep)
	case p.Rehearsal != nil:
		section.Comparison(out, p.Rehearsal)
	case p.Plan != nil && p.Plan.Rehearsal != nil:
		section.PlanVerdict(out, p.Plan)
		out.Note("An incident is new if today's cluster does not have it.")
	}
	if r := p.shownRehearsal(); r != nil && wording.LongWait(r) == wording.LongPending {
		section.PendingIsSimulated(out, r.IncidentsByWorkload())
	}
}

// gaps says what the history and the page do not cover.
func (p *Page) gaps(out *render.Builder) {
	unseen := []string{"Spikes between samples, and growth that has not happened yet."}
	warnings := p.Report.Warnings
	if c := p.Report.Coverage; c != nil {
		out.Heading("The history")
		section.Coverage(out, c)
		out.Note("%s of its steps have a sample. %s of the running pods have a history.", wording.Percent(&c.Sampled), wording.Percent(&c.Pods))
	} else {
		unseen = []string{"Usage, of which there is no history. Add --prometheus or --usage."}
	}
	if r := p.shownRehearsal(); r != nil {
		unseen = r.Unseen
		warnings = r.Warnings
	} else if p.Sweep != nil {
		unseen = p.Sweep.Unseen
		warnings = p.Sweep.Warnings
	}
	out.Heading("What it cannot show")
	out.Bullets(unseen...)
	section.Warnings(out, warnings)
	if workloads, findings := len(p.Report.Workloads), len(p.Report.Findings); max(workloads, findings) > mostRows {
		out.Note("Of %s and %s, this page has the %s of each that matter most. Use -n for a namespace's, or -o json for all.",
			wording.Count(workloads, "workload"), wording.Count(findings, "finding"), wording.Number(mostRows))
	}
	out.Note("Money is at %s, for a month of 730 hours.", wording.PriceSource(p.Report.Prices, p.Report.Cluster))
}
