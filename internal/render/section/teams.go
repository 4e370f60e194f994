package section

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/teams"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// Teams shows each team's part of the bill. The teams that are not shown share one row, so that the table still adds up.
func Teams(out *render.Builder, all []v1alpha1.TeamCost, currency string) {
	if len(all) == 0 {
		return
	}
	last := slices.IndexFunc(all, func(row v1alpha1.TeamCost) bool {
		return row.Name == v1alpha1.TeamIdle || row.Name == v1alpha1.TeamOutOfScope
	})
	if last < 0 {
		last = len(all)
	}
	shown, more := render.Few(out, all[:last], render.FewRows)
	shown = slices.Clone(shown)
	if more > 0 {
		shown = append(shown, teams.Sum(fmt.Sprintf("(%s more)", wording.Number(more)), all[len(shown):last]))
	}
	total := teams.Sum("Total", all)
	hasWaste := slices.ContainsFunc(all, func(row v1alpha1.TeamCost) bool { return row.MonthlyWaste != nil })
	header := "TEAM|>PODS|>COST A MONTH"
	if hasWaste {
		header += "|>OF THAT, UNUSED"
	}
	if total.MonthlySaving != nil {
		header += "|>WORKLOADS RESIZED|>SAVING A MONTH"
	}
	var rows [][]string
	for _, team := range slices.Concat(shown, all[last:], []v1alpha1.TeamCost{total}) {
		row := []string{team.Name, wording.Number(team.Pods), wording.Money(team.MonthlyCost, currency)}
		if hasWaste {
			row = append(row, wording.KnownMoney(team.MonthlyWaste, currency))
		}
		if total.MonthlySaving != nil {
			row = append(row, wording.Number(team.Resized), wording.KnownMoney(team.MonthlySaving, currency))
		}
		rows = append(rows, row)
	}
	out.Table(header, rows)
	if last < len(all) {
		out.Note("A team is a namespace, unless --team-label names a label. Pods share their node's price, in proportion to their requests. Idle capacity is the part that no pod requests. " +
			"A Pending pod with no node is not counted.")
	}
	if last < len(all) && total.MonthlySaving != nil {
		out.Note("A team's cost also changes when its pods move to nodes of another price, when its Pending pods get a node, " +
			"or when fewer nodes run its DaemonSets. Idle capacity changes with the number of nodes.")
	}
	if hasWaste {
		out.Note("Unused is the cost of what a team requests above its own P99 use.")
	}
	if hasWaste && total.MonthlySaving != nil {
		out.Note("%s", wording.BelowP99)
	}
}

// Fleet shows several clusters side by side, and each team across them.
func Fleet(out *render.Builder, fleet *v1alpha1.Fleet) {
	var rows [][]string
	var warnings []string
	var cost float64
	for _, c := range fleet.Clusters {
		cost += c.MonthlyCost
		rows = append(rows, []string{
			c.Name, wording.Number(c.Cluster.Nodes), wording.Number(c.Pods), wording.Percent(c.CPU.Commitment), wording.Percent(c.CPU.Utilization),
			wording.Percent(c.Memory.Commitment), wording.Percent(c.Memory.Utilization),
			wording.Money(c.MonthlyCost, fleet.Currency), wording.KnownMoney(c.MonthlyWaste, fleet.Currency), wording.Number(c.Findings),
		})
		for _, warning := range c.Warnings {
			warnings = append(warnings, c.Name+": "+warning)
		}
	}
	out.Heading("These %s cost %s a month.", wording.Count(len(rows), "cluster"), wording.Money(cost, fleet.Currency))
	out.Table("CLUSTER|>NODES|>PODS|>CPU REQUESTED|>CPU USED|>MEM REQUESTED|>MEM USED|>COST A MONTH|>UNUSED|>FINDINGS", rows)
	out.Note("Requested and used are shares of allocatable. Used is the P99, which use stays under 99%% of the time.")
	out.Heading("Teams by cost, across all clusters")
	Teams(out, fleet.Teams, fleet.Currency)
	Warnings(out, warnings)
}
