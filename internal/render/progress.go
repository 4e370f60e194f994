package render

import (
	"fmt"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

func (p *page) progress(g *v1alpha1.Progress, currency string) {
	p.heading("Since the plan: %s a month saved of the %s planned, with %s of %s gone.",
		money(g.Realised.Monthly, currency), money(g.Planned.Monthly, currency), number(g.Realised.Nodes), count(g.Planned.Nodes, "node"))
	if g.Cordoned.Nodes > 0 {
		p.note("Cordoned and still paid for: %s (%s a month).", count(g.Cordoned.Nodes, "node"), money(g.Cordoned.Monthly, currency))
	}
	p.note("Of the workloads that it changes, %s have their new sizes, %s their old ones, and %s are gone.", number(g.Applied), number(g.Waiting), number(g.Gone))
	title := "Incidents"
	if !g.Since.IsZero() {
		title += " since " + g.Since.Format(minute)
	}
	p.observations(title, g.Incidents)
	p.observations("Sizes that have drifted", g.Drift)
}

func (p *page) observations(title string, observations []v1alpha1.Observation) {
	var items []string
	for _, o := range observations {
		items = append(items, fmt.Sprintf("%s: %s%s: %s.", o.Kind, o.Workload, map[bool]string{true: ", which the plan resized"}[o.Resized], o.Message))
	}
	if p.section(title, items); len(items) == 0 {
		p.paragraph("%s: none.", title)
	}
}
