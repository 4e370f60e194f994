package terminal

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/section"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// Plan writes a plan, which gives containers new requests and limits ("sizes") and lists the nodes that are then not needed.
// Its first screen says what to do, what that saves and what it risks, and the details follow.
func Plan(w io.Writer, plan *v1alpha1.Plan, o render.Options) error {
	return render.Write(w, plan, o, func(out *render.Builder) { writePlan(out, plan) })
}

func writePlan(out *render.Builder, plan *v1alpha1.Plan) {
	section.Opening(out, plan.Cluster, plan.Scope, plan.Coverage)
	section.PlanHeadline(out, plan)
	section.PlanVerdict(out, plan)
	planSteps(out, plan)
	section.PlanRisks(out, plan)
	if plan.Rehearsal != nil {
		section.Incidents(out, plan.Rehearsal.Workloads, "PLANNED", wording.LongPending)
	}
	if plan.Before.Nodes > 0 {
		section.PlanTotals(out, plan)
	}
	if len(plan.Teams) > 0 {
		out.Heading("Teams by cost")
		section.Teams(out, plan.Teams, plan.Saving.Prices.Currency)
	}
	section.PlanOptions(out, plan)
	section.PlanProposals(out, plan)
	planSizes(out, plan)
	planHPAs(out, plan)
	planLeftAlone(out, plan)
	planNodes(out, plan)
	// A blocker is something that keeps nodes from being drained.
	listBlockers(out, "What keeps nodes from being drained", plan.Blockers, plan.Saving.Prices.Currency)
	if len(plan.Blockers) > 0 {
		out.Note("The plan works without these fixes. A fix saves money only if the node's pods also fit on other nodes. " +
			"To find out, make the fix and plan again.")
	}
	listFindings(out, wording.FindingsUnder(plan, plan.Findings))
	more := " For a page to share, patches, guardrails such as quotas and LimitRanges, a proposal for separate node pools and a runbook, add --out DIR."
	if len(plan.Guardrails) > 0 { // Only --out works out guardrails, so it was given.
		more = ""
	}
	out.Paragraph("For the reasons, run plimsoll explain workload NAMESPACE/NAME or plimsoll explain node NAME, with the flags that you gave to plan. "+
		"For every size and move, add -o json.%s", more)
}

// planSteps lists what to do, in order.
func planSteps(out *render.Builder, plan *v1alpha1.Plan) {
	if plan.Unsafe() {
		out.Heading("What to do")
		out.Numbered("Do not carry this plan out. plimsoll apply refuses it.")
		return
	}
	var steps []string
	if resize := wording.Resize(plan); resize != "" {
		steps = append(steps, resize)
	}
	// A proposal is an optional change to nodes. It is a step only if the user's policy has adopted it.
	if split := plan.Proposals.Split; split != nil && split.Adopted {
		steps = append(steps, "Split the pools, and move their members into them.")
	}
	if k := plan.Proposals.Kubelets; k != nil && k.Adopted {
		steps = append(steps, "Configure the kubelets.")
	}
	steps = append(steps, section.DrainSteps(out, plan)...)
	if section.NodesToDrain(plan) > 0 {
		steps = append(steps, "Delete the drained nodes once a few days have gone well. "+section.DrainedNodesCost(plan))
	}
	if plan.Coverage == nil {
		steps = append(steps,
			"Add --prometheus or --usage to right-size as well. Without a history, today's requests are packed as they are.")
	}
	if len(steps) > 0 {
		out.Heading("What to do")
		out.Numbered(steps...)
	}
	if section.NodesToDrain(plan) > 0 {
		howToApply(out, plan)
	}
}

// howToApply names the command that carries out a plan which drains nodes, and says what it does.
func howToApply(out *render.Builder, plan *v1alpha1.Plan) {
	out.Note("Let Plimsoll resize and drain: save the plan with --out DIR, and run plimsoll apply --plan DIR/%s. "+
		"That is a dry run until you add --confirm. It resizes a few workloads at a time, and stops if pods crash or stay Pending. "+
		"With --undo it uncordons the nodes, and restores the old sizes and targets.", render.PlanFile)
	if len(plan.NewNodes) > 0 {
		out.Note("It drains no node until your new nodes are Ready.")
	}
	if !out.All {
		out.Note("To drain by hand instead, first run plimsoll plan --all. It says which nodes to cordon, and in what order.")
	}
}

// planSizes lists the workloads whose sizes rise, which matter most, and then those with the largest savings.
func planSizes(out *render.Builder, plan *v1alpha1.Plan) {
	var raises, cuts []v1alpha1.WorkloadPlan
	for _, w := range plan.Workloads {
		if slices.ContainsFunc(w.Containers, wording.IsRaised) {
			raises = append(raises, w)
		} else if w.Changed {
			cuts = append(cuts, w)
		}
	}
	sizeTable(out, "Workloads that get a higher request or limit", raises, plan.Saving.Prices.Currency)
	if slices.ContainsFunc(raises, func(w v1alpha1.WorkloadPlan) bool { return w.MonthlyChange < 0 }) {
		out.Note("Such a workload can still cost less, because one of its requests falls.")
	}
	sizeTable(out, "Workloads that get smaller, with the largest saving first", cuts, plan.Saving.Prices.Currency)
	if len(raises)+len(cuts) > 0 {
		out.Note("A value with no arrow does not change. A dash means that the value is not set.")
		out.Note("An ordinary application has the sizing class \"service\". By default the plan sets its request to what it uses in the whole cluster's busiest hours, " +
			"plus a safety margin that plimsoll explain workload shows. Proxies (class \"gateway\"), Jobs (\"batch\") and programs such as " +
			"databases (\"memory-heavy\") are recognised by their image, name and kind. By default the plan gives them a memory request that is 20%% to 30%% above their peak.")
	}
	if len(cuts) > 0 {
		out.Note("%s", wording.BelowP99)
	}
	for _, w := range plan.Workloads {
		if cost := w.MonthlyGuaranteeCost; cost != nil {
			out.Note("%s has the class critical (%s). So it gets wider margins, and requests equal to its limits (Guaranteed QoS). "+
				"Its cost change is %s a month. Without that class it would be %s.", wording.Name(w.ObjectRef), w.ClassReason,
				wording.Money(w.MonthlyChange, plan.Saving.Prices.Currency), wording.Money(w.MonthlyChange-*cost, plan.Saving.Prices.Currency))
		}
	}
}

// planHPAs lists the HPA targets that change together with requests.
func planHPAs(out *render.Builder, plan *v1alpha1.Plan) {
	var items []string
	for _, w := range plan.Workloads {
		for _, t := range w.HPAs {
			if t.TargetPercent != t.PreviousTargetPercent {
				items = append(items, fmt.Sprintf("%s/%s: %s %d%% -> %d%%", w.Namespace, t.Name, t.Resource, t.PreviousTargetPercent, t.TargetPercent))
			}
		}
	}
	out.Section("HPA targets that change with the requests", items)
}

// sizeTable lists workloads with their old and new sizes. A workload with several containers has a row for each.
func sizeTable(out *render.Builder, title string, workloads []v1alpha1.WorkloadPlan, currency string) {
	if len(workloads) == 0 {
		return
	}
	slices.SortStableFunc(workloads, func(a, b v1alpha1.WorkloadPlan) int { return cmp.Compare(a.MonthlyChange, b.MonthlyChange) })
	shown, more := render.Few(out, workloads, render.FewRows)
	var rows [][]string
	for _, w := range shown {
		first := []string{wording.Name(w.ObjectRef), string(w.Class), wording.Number(w.Replicas)}
		if w.Deferred != "" {
			first[0] += " (next release)"
		}
		if len(w.Containers) == 1 {
			rows = append(rows, slices.Concat(first, sizeCells(w.Containers[0]), []string{wording.Money(w.MonthlyChange, currency)}))
			continue
		}
		rows = append(rows, slices.Concat(first, []string{"", "", "", "", wording.Money(w.MonthlyChange, currency)}))
		for _, c := range w.Containers {
			label := "  " + c.Name
			if c.Type == v1alpha1.ContainerInit {
				label += " (init)"
			}
			rows = append(rows, slices.Concat([]string{label, "", ""}, sizeCells(c), []string{""}))
		}
	}
	out.Heading("%s", title)
	out.Table("WORKLOAD|SIZING CLASS|>PODS|CPU REQUEST|CPU LIMIT|MEMORY REQUEST|MEMORY LIMIT|>CHANGE A MONTH", rows)
	out.More(more)
}

// sizeCells returns the changes of a container's CPU request, CPU limit, memory request and memory limit, in that order.
func sizeCells(c v1alpha1.ContainerPlan) []string {
	return []string{
		wording.Change(wording.CPU(c.Previous.Requests.CPU), wording.CPU(c.Requests.CPU)),
		wording.Change(wording.CPU(c.Previous.Limits.CPU), wording.CPU(c.Limits.CPU)),
		wording.Change(wording.Memory(c.Previous.Requests.Memory), wording.Memory(c.Requests.Memory)),
		wording.Change(wording.Memory(c.Previous.Limits.Memory), wording.Memory(c.Limits.Memory)),
	}
}

// planLeftAlone lists the sizes that are deferred, because their workloads cannot be rolled out now, and those that are only
// suggested, because another object sets them. Then it lists the unchanged workloads, grouped by reason.
func planLeftAlone(out *render.Builder, plan *v1alpha1.Plan) {
	if plan.Coverage == nil {
		return
	}
	byReason := map[string][]string{}
	var elsewhere, deferred []string
	for _, w := range plan.Workloads {
		elsewhere = append(elsewhere, wording.Suggestions(&w)...)
		if w.Deferred != "" {
			deferred = append(deferred, wording.Name(w.ObjectRef)+": "+w.Deferred+".")
		}
		hasSuggestion := slices.ContainsFunc(w.Containers, func(c v1alpha1.ContainerPlan) bool { return c.Suggestion != nil })
		if !w.Changed && len(w.Containers) > 0 && !hasSuggestion {
			reason, given := strings.CutPrefix(w.Containers[len(w.Containers)-1].Reason, "unchanged: ")
			if !given {
				reason = "no change is both safe and worth a rollout"
			}
			byReason[reason] = append(byReason[reason], wording.Name(w.ObjectRef))
		}
	}
	var unchanged []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		unchanged = append(unchanged, out.JoinFew(byReason[reason], mostNamed)+": "+reason+".")
	}
	out.Section("To set with the next release, because they cannot be rolled out now (no saving is counted)", deferred)
	out.Section("To set elsewhere (no saving is counted)", elsewhere)
	out.Section("Unchanged", unchanged)
}

// planNodes says why nodes are kept, with one example of each cause.
func planNodes(out *render.Builder, plan *v1alpha1.Plan) {
	byCause := map[v1alpha1.NodeCause][]v1alpha1.NodePlan{}
	for _, node := range plan.Nodes {
		// The reasons of this moment do not explain an autoscaler's nodes over time, apart from what blocks them.
		if node.Action == v1alpha1.ActionKeep && (plan.Bill == nil || !node.LeftToAutoscaler() || node.Cause == v1alpha1.CauseBlocked) {
			byCause[node.Cause] = append(byCause[node.Cause], node)
		}
	}
	var items []string
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		nodes := byCause[cause]
		shown, more := render.Few(out, nodes, 1)
		if more > 0 {
			items = append(items, fmt.Sprintf("%s of today's nodes stay for one reason: %s. For example, %s: %s.",
				wording.Number(len(nodes)), wording.Cause(cause), shown[0].Name, shown[0].Reason))
			continue
		}
		for _, node := range shown {
			items = append(items, fmt.Sprintf("%s (%s): %s.", node.Name, wording.Cause(cause), node.Reason))
		}
	}
	out.Section("Why nodes stay", items)
}
