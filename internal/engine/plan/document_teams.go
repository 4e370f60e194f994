package plan

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/teams"
)

// teamCosts returns what each team pays today, and what the plan changes and saves for it.
func (p *Plan) teamCosts(doc *v1alpha1.Plan) []v1alpha1.TeamCost {
	if len(p.cluster.Nodes) == 0 {
		return p.teamCostsOfRequests(doc)
	}
	planned := teams.NewBill(p.cluster, p.policy)
	for n, ids := range p.podsByNode() {
		pods := make([]teams.Pod, len(ids))
		for i, id := range ids {
			pods[i] = teams.Pod{Workload: p.pods[id].Workload, Shape: p.pods[id].Shape}
		}
		if !p.nodes.Nodes[n].Retired() {
			planned.AddNode(p.plannedCluster.Nodes[n], pods)
		}
	}
	rows := teams.Today(p.cluster, p.policy).Rows(doc.Before.MonthlyCost)
	costAfter := map[string]float64{}
	for _, row := range planned.Rows(doc.After.MonthlyCost) {
		costAfter[row.Name] = row.MonthlyCost
		if !slices.ContainsFunc(rows, func(today v1alpha1.TeamCost) bool { return today.Name == row.Name }) {
			rows = append(rows, v1alpha1.TeamCost{Name: row.Name}) // All of its pods are Pending today.
		}
	}
	resized := map[string]int{}
	for _, w := range doc.Workloads {
		if w.Changed {
			resized[w.Team]++
		}
	}
	for i, row := range rows {
		rows[i].Resized = resized[row.Name]
		rows[i].MonthlySaving = new(policy.Cents(row.MonthlyCost - costAfter[row.Name]))
	}
	return teams.Sorted(rows)
}

// teamCostsOfRequests returns the teams of manifests with no nodes. With no bill to divide, a team's cost is the price of its requests.
func (p *Plan) teamCostsOfRequests(doc *v1alpha1.Plan) (rows []v1alpha1.TeamCost) {
	byTeam := map[string][]v1alpha1.TeamCost{}
	for _, w := range doc.Workloads {
		requests := p.cluster.Workload(w.ObjectRef).Shape.Requests.Times(w.Replicas)
		row := v1alpha1.TeamCost{Pods: w.Replicas, MonthlyCost: p.policy.MonthlyCost(requests), MonthlySaving: new(0.0)}
		if w.Deferred == "" {
			row.MonthlySaving = new(0 - w.MonthlyChange)
		}
		if w.Changed {
			row.Resized = 1
		}
		byTeam[w.Team] = append(byTeam[w.Team], row)
	}
	for team, workloads := range byTeam {
		rows = append(rows, teams.Sum(team, workloads))
	}
	return teams.Sorted(rows)
}
