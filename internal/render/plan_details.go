package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// planSizes lists the raises, which matter most, and then the largest savings.
func (p *page) planSizes(plan *v1alpha1.Plan) {
	var raises, cuts []v1alpha1.WorkloadPlan
	for _, w := range plan.Workloads {
		if slices.ContainsFunc(w.Containers, isRaised) {
			raises = append(raises, w)
		} else if w.Changed {
			cuts = append(cuts, w)
		}
	}
	p.sizeTable("Raised", raises, plan.Saving.Prices.Currency)
	p.sizeTable("Lowered, largest saving first", cuts, plan.Saving.Prices.Currency)
	for _, w := range plan.Workloads {
		if cost := w.MonthlyGuaranteeCost; cost != nil {
			p.note("%s is critical, so Guaranteed. That costs %s a month over ordinary sizes.", name(w.ObjectRef), money(*cost, plan.Saving.Prices.Currency))
		}
	}
}

func (p *page) sizeTable(title string, workloads []v1alpha1.WorkloadPlan, currency string) {
	if len(workloads) == 0 {
		return
	}
	slices.SortStableFunc(workloads, func(a, b v1alpha1.WorkloadPlan) int { return cmp.Compare(a.MonthlyChange, b.MonthlyChange) })
	shown, more := few(p, workloads, fewRows)
	var rows [][]string
	for _, w := range shown {
		first := []string{name(w.ObjectRef), string(w.Class), number(w.Replicas)}
		if len(w.Containers) == 1 {
			rows = append(rows, slices.Concat(first, sizeCells(w.Containers[0]), []string{money(w.MonthlyChange, currency)}))
			continue
		}
		rows = append(rows, slices.Concat(first, []string{"", "", "", "", money(w.MonthlyChange, currency)}))
		for _, c := range w.Containers {
			rows = append(rows, slices.Concat([]string{"  " + c.Name, "", ""}, sizeCells(c), []string{""}))
		}
	}
	p.heading("%s", title)
	p.table("WORKLOAD|CLASS|>PODS|CPU|CPU LIMIT|MEMORY|MEMORY LIMIT|>A MONTH", rows)
	p.more(more)
}

func sizeCells(c v1alpha1.ContainerPlan) []string {
	return []string{
		change(cpu(c.Previous.Requests.CPU), cpu(c.Requests.CPU)), change(cpu(c.Previous.Limits.CPU), cpu(c.Limits.CPU)),
		change(memory(c.Previous.Requests.Memory), memory(c.Requests.Memory)), change(memory(c.Previous.Limits.Memory), memory(c.Limits.Memory)),
	}
}

// planLeftAlone groups the unchanged workloads by their reason, and lists what has to be set elsewhere.
func (p *page) planLeftAlone(plan *v1alpha1.Plan) {
	if plan.Coverage == nil {
		return
	}
	byReason := map[string][]string{}
	var elsewhere, deferred []string
	for _, w := range plan.Workloads {
		elsewhere = append(elsewhere, suggestions(&w)...)
		if w.Deferred != "" {
			deferred = append(deferred, name(w.ObjectRef)+": "+w.Deferred+".")
		}
		if !w.Changed && len(w.Containers) > 0 && !slices.ContainsFunc(w.Containers, func(c v1alpha1.ContainerPlan) bool { return c.Suggestion != nil }) {
			reason, held := strings.CutPrefix(w.Containers[len(w.Containers)-1].Reason, "unchanged: ")
			if !held {
				reason = "no change is both safe and worth a rollout"
			}
			byReason[reason] = append(byReason[reason], name(w.ObjectRef))
		}
	}
	var unchanged []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		unchanged = append(unchanged, p.list(byReason[reason], 3)+": "+reason+".")
	}
	p.section("To set with the next release, because they cannot be rolled out now (no saving is counted)", deferred)
	p.section("To set elsewhere (no saving is counted)", elsewhere)
	p.section("Unchanged", unchanged)
}

func suggestions(w *v1alpha1.WorkloadPlan) (lines []string) {
	for _, c := range w.Containers {
		if s := c.Suggestion; s != nil {
			lines = append(lines, fmt.Sprintf("%s, container %q: request %s CPU and %s; %s.", name(w.ObjectRef), c.Name, cpu(s.Requests.CPU), memory(s.Requests.Memory), s.Hint))
		}
	}
	return lines
}

func (p *page) section(title string, items []string) {
	if len(items) == 0 {
		return
	}
	shown, more := few(p, items, fewRows)
	p.heading("%s", title)
	p.bullets(shown...)
	p.more(more)
}

func (p *page) planNodes(plan *v1alpha1.Plan) {
	byCause := map[v1alpha1.NodeCause][]v1alpha1.NodePlan{}
	for _, node := range plan.Nodes {
		if node.Action == v1alpha1.ActionKeep {
			byCause[node.Cause] = append(byCause[node.Cause], node)
		}
	}
	var items []string
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		nodes := byCause[cause]
		shown, more := few(p, nodes, 1)
		for _, node := range shown {
			items = append(items, fmt.Sprintf("%s (%s): %s.", node.Name, cause, node.Reason))
		}
		if more > 0 {
			items[len(items)-1] += fmt.Sprintf(" Other nodes marked %s: %d.", cause, more)
		}
	}
	p.section("Why nodes stay", items)
}

func (p *page) blockers(title string, blockers []v1alpha1.Blocker) {
	var items []string
	for _, b := range blockers {
		text := count(len(b.Nodes), "node") + ": "
		if b.Object.Name != "" {
			text += b.Object.String() + ": "
		}
		if text += b.Message + "."; b.Fix != "" {
			text += " To lift it, " + b.Fix + "."
		}
		items = append(items, text)
	}
	p.section(title, items)
}
