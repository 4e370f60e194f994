package terminal

import (
	"cmp"
	"io"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/teams"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/section"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// Report writes where a cluster's capacity goes, and what is risky today.
func Report(w io.Writer, report *v1alpha1.Report, o render.Options) error {
	return render.Write(w, report, o, func(out *render.Builder) { writeReport(out, report) })
}

func writeReport(out *render.Builder, r *v1alpha1.Report) {
	section.Opening(out, r.Cluster, r.Scope, r.Coverage)
	section.Warnings(out, r.Warnings)
	if r.Progress != nil {
		section.Progress(out, r.Progress, r.Prices.Currency)
	}
	reportTotal(out, r)

	currency := r.Prices.Currency
	hasWaste := r.Total.MonthlyWaste != nil
	if len(r.Teams) > 0 {
		out.Heading("Teams by cost")
		section.Teams(out, r.Teams, currency)
		unusedBeyondTeams(out, r)
	}
	if len(r.Pools) > 1 {
		groupTable{title: "Pools", column: "POOL", groups: r.Pools}.write(out, currency)
	}
	reportNodes(out, r)
	reportZones(out, r)
	groupTable{title: "Namespaces", column: "NAMESPACE", groups: r.Namespaces, omitCost: hasWaste && teamsAreNamespaces(r)}.write(out, currency)
	workloads := make([]v1alpha1.GroupReport, len(r.Workloads))
	for i, w := range r.Workloads {
		workloads[i] = v1alpha1.GroupReport{Name: wording.Name(w.ObjectRef), Load: w.Load}
	}
	groupTable{title: "Workloads", column: "WORKLOAD", groups: workloads}.write(out, currency)
	if len(workloads) > 0 {
		out.Note("A workload's cost, and every unused amount, is worked out with one price for a core and one for a GiB. " +
			"A team's cost is a little different, because it is a share of the real bill for the nodes.")
	}
	groupTable{title: "QoS classes", column: "CLASS", groups: r.QoS, omitCost: hasWaste}.write(out, currency)
	listFindings(out, r.Findings)
	if r.IgnoredFindings > 0 {
		out.Paragraph("Findings that an annotation or the policy ignores: %s.", wording.Number(r.IgnoredFindings))
	}

	if c := r.Coverage; c != nil {
		out.Heading("History")
		section.Coverage(out, c)
	} else {
		out.Paragraph("Add --prometheus or --usage to see what is used and what is wasted.")
	}
}

// reportTotal gives the cost, the waste and the load of the whole cluster.
func reportTotal(out *render.Builder, r *v1alpha1.Report) {
	cost := wording.Money(r.Total.MonthlyCost, r.Prices.Currency)
	switch {
	case r.Total.Nodes == 0 && r.Total.MonthlyCost == 0:
		out.Heading("%s.", wording.UnknownCost)
	case r.Total.Nodes == 0:
		out.Heading("The requests cost %s a month, at %s.", cost, wording.PriceSource(r.Prices, r.Cluster))
	default:
		out.Heading("The nodes cost %s a month, at %s.", cost, wording.PriceSource(r.Prices, r.Cluster))
	}
	if waste := r.Total.MonthlyWaste; waste != nil {
		out.Note("%s of that pays for requests above the P99 use of all pods together.", wording.Money(*waste, r.Prices.Currency))
	}
	waiting := slices.DeleteFunc(slices.Clone(r.Pods),
		func(pod v1alpha1.PodReport) bool { return pod.Node != "" || pod.Phase != corev1.PodPending })
	if len(waiting) > 0 && r.Total.Nodes > 0 {
		var names []string
		for _, pod := range waiting {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
		out.Note("Not counted below: %s with no node (%s).", wording.Count(len(waiting), "Pending pod"), out.JoinFew(names, 1))
	}
	out.Gap()
	section.LoadTable(out, r.Total.Load)
}

// unusedBeyondTeams says why the whole cluster has more unused than the sum of its teams, if it has.
func unusedBeyondTeams(out *render.Builder, r *v1alpha1.Report) {
	whole, sum := r.Total.MonthlyWaste, teams.Sum("", r.Teams).MonthlyWaste
	if whole == nil || sum == nil || math.Round(*whole) <= math.Round(*sum) {
		return
	}
	out.Note("The %s at the top is %s more than this total. Teams peak at different times, so their P99 together is lower than the sum of their P99s.",
		wording.Money(*whole, r.Prices.Currency), wording.Money(math.Round(*whole)-math.Round(*sum), r.Prices.Currency))
}

// reportNodes lists the nodes with the most used first, or without a history the most requested first. Commitment is
// requests / allocatable, and utilization is P99 use / allocatable. Headroom is allocatable / (the sum of each pod's P99
// use, times a safety margin). A node is hot if its utilization is high.
func reportNodes(out *render.Builder, r *v1alpha1.Report) {
	if len(r.Nodes) == 0 {
		return
	}
	higher := func(a, b *float64) float64 { return max(*cmp.Or(a, new(0.0)), *cmp.Or(b, new(0.0))) }
	nodes := slices.SortedStableFunc(slices.Values(r.Nodes), func(a, b v1alpha1.NodeReport) int {
		return cmp.Or(
			cmp.Compare(higher(b.CPU.Utilization, b.Memory.Utilization), higher(a.CPU.Utilization, a.Memory.Utilization)),
			cmp.Compare(higher(b.CPU.Commitment, b.Memory.Commitment), higher(a.CPU.Commitment, a.Memory.Commitment)))
	})
	shown, more := render.Few(out, nodes, render.FewRows)
	var rows [][]string
	for _, n := range shown {
		label := n.Name
		if n.Hot {
			label += " (hot)"
		}
		rows = append(rows, []string{
			label, n.Pool, wording.Number(n.Pods),
			wording.Percent(n.CPU.Commitment), wording.Percent(n.CPU.Utilization), wording.Multiple(n.CPU.Headroom),
			wording.Percent(n.Memory.Commitment), wording.Percent(n.Memory.Utilization), wording.Multiple(n.Memory.Headroom),
			section.LimitOvercommit(n.Memory),
		})
	}
	if nodes[0].CPU.Utilization != nil || nodes[0].Memory.Utilization != nil {
		out.Heading("Nodes, with the highest use first")
	} else {
		out.Heading("Nodes, with the most requested first")
	}
	out.Table("NODE|POOL|>PODS|>CPU REQUESTED|>CPU P99|>CPU HEADROOM|>MEM REQUESTED|>MEM P99|>MEM HEADROOM|>MEM LIMITS", rows)
	out.More(more)
}

// teamsAreNamespaces reports whether the table of teams already has each namespace's cost.
func teamsAreNamespaces(r *v1alpha1.Report) bool {
	isTeam := map[string]bool{}
	for _, team := range r.Teams {
		isTeam[team.Name] = true
	}
	return !slices.ContainsFunc(r.Namespaces, func(namespace v1alpha1.GroupReport) bool { return !isTeam[namespace.Name] })
}

// groupTable is a table of pools, namespaces, workloads or QoS classes.
type groupTable struct {
	// column is the header over the names of the groups.
	title, column string
	groups        []v1alpha1.GroupReport
	omitCost      bool
}

// write lists the groups with the largest waste first, or without a history the largest cost. Waste is the price of the
// requests above P99 use, and inflation is requests / P99 use.
func (t groupTable) write(out *render.Builder, currency string) {
	if len(t.groups) == 0 {
		return
	}
	// Unknown waste sorts after every known amount.
	waste := func(g v1alpha1.GroupReport) float64 { return *cmp.Or(g.MonthlyWaste, new(-1.0)) }
	groups := slices.SortedStableFunc(slices.Values(t.groups), func(a, b v1alpha1.GroupReport) int {
		return cmp.Or(cmp.Compare(waste(b), waste(a)), cmp.Compare(b.MonthlyCost, a.MonthlyCost))
	})
	shown, more := render.Few(out, groups, render.FewRows)
	var rows [][]string
	for _, g := range shown {
		row := []string{
			g.Name, wording.Number(g.Pods), wording.CPU(&g.CPU.Requests), wording.CPU(g.CPU.P99), wording.Multiple(g.CPU.Inflation),
			wording.Memory(&g.Memory.Requests), wording.Memory(g.Memory.P99), wording.Multiple(g.Memory.Inflation),
		}
		if !t.omitCost {
			row = append(row, wording.Money(g.MonthlyCost, currency))
		}
		rows = append(rows, append(row, wording.KnownMoney(g.MonthlyWaste, currency)))
	}
	if waste(groups[0]) >= 0 {
		out.Heading("%s, with the most unused first (money is for a month)", t.title)
	} else {
		out.Heading("%s by cost a month", t.title)
	}
	header := t.column + "|>PODS|>CPU REQUEST|>P99 USE|>INFLATION|>MEM REQUEST|>P99 USE|>INFLATION"
	if !t.omitCost {
		header += "|>COST"
	}
	out.Table(header+"|>UNUSED", rows)
	out.More(more)
}
