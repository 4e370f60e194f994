package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

func (p *page) report(r *v1alpha1.Report) {
	p.opening(r.Cluster, r.Scope, r.Coverage)
	p.warnings(r.Warnings)
	if r.Progress != nil {
		p.progress(r.Progress, r.Prices.Currency)
	}
	p.reportTotal(r)

	currency := r.Prices.Currency
	if len(r.Pools) > 1 {
		p.groups("Pools", "POOL", r.Pools, currency)
	}
	p.reportNodes(r)
	p.groups("Namespaces", "NAMESPACE", r.Namespaces, currency)
	workloads := make([]v1alpha1.GroupReport, len(r.Workloads))
	for i, w := range r.Workloads {
		workloads[i] = v1alpha1.GroupReport{Name: name(w.ObjectRef), Load: w.Load}
	}
	p.groups("Workloads", "WORKLOAD", workloads, currency)
	p.groups("QoS classes", "CLASS", r.QoS, currency)
	if p.findings(r.Findings); r.IgnoredFindings > 0 {
		p.paragraph("Findings that an annotation or the policy ignores: %s.", number(r.IgnoredFindings))
	}

	if c := r.Coverage; c != nil {
		p.heading("History")
		p.coverage(c)
	} else {
		p.paragraph("Add --prometheus or --usage to see what is used and what is wasted.")
	}
}

func (p *page) coverage(c *v1alpha1.Coverage) {
	p.note("From %s to %s in steps of %s. It covers %s of the CPU requests and %s of the memory requests. "+
		"Of its %s, %s belong to pods that are gone, %s were matched by name alone, and %s to nothing.",
		c.From.Format(minute), c.To.Format(minute), c.Step, percent(c.Requests.CPU), percent(c.Requests.Memory),
		count(c.Series, "container"), number(c.Gone), number(c.Guessed), number(c.Unmatched))
}

const minute = "2006-01-02 15:04 MST"

func (p *page) reportTotal(r *v1alpha1.Report) {
	cost := money(r.Total.MonthlyCost, r.Prices.Currency)
	if r.Total.Nodes == 0 {
		p.heading("The requests cost %s a month, at %s.", cost, priceNote(r.Prices))
	} else {
		p.heading("The nodes cost %s a month, at %s.", cost, priceNote(r.Prices))
	}
	if waste := r.Total.MonthlyWaste; waste != nil {
		p.note("%s of that is requested and, 99%% of the time, not used.", money(*waste, r.Prices.Currency))
	}
	waiting := slices.DeleteFunc(slices.Clone(r.Pods), func(pod v1alpha1.PodReport) bool { return pod.Node != "" || pod.Phase != corev1.PodPending })
	if len(waiting) > 0 && r.Total.Nodes > 0 {
		p.note("Not counted below: %s with no node, such as %s/%s.", count(len(waiting), "Pending pod"), waiting[0].Namespace, waiting[0].Name)
	}
	p.gap()
	p.ratioTable(r.Total.Load)
}

func (p *page) ratioTable(load v1alpha1.Load) {
	row := func(label string, l v1alpha1.ResourceLoad, format func(*resource.Quantity) string) []string {
		return []string{
			label, format(l.Allocatable), format(&l.Requests), format(l.P99),
			percent(l.Commitment), percent(l.Utilization), times(l.Inflation), times(l.Headroom), limitOvercommit(l),
		}
	}
	p.table("|>ALLOCATABLE|>REQUESTS|>P99|>COMMITMENT|>UTILIZATION|>INFLATION|>HEADROOM|>LIMITS",
		[][]string{row("CPU", load.CPU, cpu), row("Memory", load.Memory, memory)})
	if c, m := load.CPU, load.Memory; c.Advertised != nil || m.Advertised != nil {
		p.note("Overcommitted: the scheduler is offered %s CPU and %s. Every ratio is of real allocatable.",
			cpu(cmp.Or(c.Advertised, c.Allocatable)), memory(cmp.Or(m.Advertised, m.Allocatable)))
	}
}

func limitOvercommit(l v1alpha1.ResourceLoad) string {
	if l.Unbounded {
		return "unbounded"
	}
	return times(l.LimitOvercommit)
}

// reportNodes lists the most used first, or without a history the most requested.
func (p *page) reportNodes(r *v1alpha1.Report) {
	if len(r.Nodes) == 0 {
		return
	}
	higher := func(a, b *float64) float64 { return max(*cmp.Or(a, new(0.0)), *cmp.Or(b, new(0.0))) }
	nodes := slices.SortedStableFunc(slices.Values(r.Nodes), func(a, b v1alpha1.NodeReport) int {
		return cmp.Or(
			cmp.Compare(higher(b.CPU.Utilization, b.Memory.Utilization), higher(a.CPU.Utilization, a.Memory.Utilization)),
			cmp.Compare(higher(b.CPU.Commitment, b.Memory.Commitment), higher(a.CPU.Commitment, a.Memory.Commitment)))
	})
	shown, more := few(p, nodes, fewRows)
	var rows [][]string
	for _, n := range shown {
		label := n.Name
		if n.Hot {
			label += " (hot)"
		}
		rows = append(rows, []string{
			label, n.Pool, number(n.Pods),
			percent(n.CPU.Commitment), percent(n.CPU.Utilization), times(n.CPU.Headroom),
			percent(n.Memory.Commitment), percent(n.Memory.Utilization), times(n.Memory.Headroom), limitOvercommit(n.Memory),
		})
	}
	p.heading("Nodes, fullest first")
	p.table("NODE|POOL|>PODS|>CPU REQUESTED|>CPU USED|>CPU HEADROOM|>MEM REQUESTED|>MEM USED|>MEM HEADROOM|>MEM LIMITS", rows)
	p.more(more)
}

// groups lists the largest waste first, or without a history the largest cost.
func (p *page) groups(title, column string, groups []v1alpha1.GroupReport, currency string) {
	if len(groups) == 0 {
		return
	}
	waste := func(g v1alpha1.GroupReport) float64 { return *cmp.Or(g.MonthlyWaste, new(-1.0)) }
	groups = slices.SortedStableFunc(slices.Values(groups), func(a, b v1alpha1.GroupReport) int {
		return cmp.Or(cmp.Compare(waste(b), waste(a)), cmp.Compare(b.MonthlyCost, a.MonthlyCost))
	})
	shown, more := few(p, groups, fewRows)
	var rows [][]string
	for _, g := range shown {
		wasted := unknown
		if g.MonthlyWaste != nil {
			wasted = money(*g.MonthlyWaste, currency)
		}
		rows = append(rows, []string{
			g.Name, number(g.Pods), cpu(&g.CPU.Requests), cpu(g.CPU.P99), times(g.CPU.Inflation),
			memory(&g.Memory.Requests), memory(g.Memory.P99), times(g.Memory.Inflation), money(g.MonthlyCost, currency), wasted,
		})
	}
	if waste(groups[0]) >= 0 {
		p.heading("%s, largest waste first", title)
	} else {
		p.heading("%s, dearest first", title)
	}
	p.table(column+"|>PODS|>CPU|>P99|>INFLATION|>MEMORY|>P99|>INFLATION|>A MONTH|>WASTED", rows)
	p.more(more)
}
