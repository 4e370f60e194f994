package section

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// This file writes the parts of a plan that several outputs show. A plan gives containers new requests and limits ("sizes"),
// and retires the nodes that are then not needed.

// How many names a sentence gives before it only counts the rest.
const (
	mostNamedNodes     = 3
	mostNamedWorkloads = 3
	mostNamedTypes     = 5
)

// PlanHeadline says how many nodes a plan retires, and what that saves.
func PlanHeadline(out *render.Builder, plan *v1alpha1.Plan) {
	s := plan.Saving
	money := func(share v1alpha1.Share) string { return wording.Money(share.Monthly, s.Prices.Currency) }
	headline, saves := wording.Saving(plan)
	if !saves {
		out.Heading("%s.", headline)
		return
	}
	out.Heading("%s (%s, at %s).", headline, wording.SavingShare(plan), wording.PriceSource(s.Prices, plan.Cluster))
	switch {
	case s.FromInstanceTypes.Monthly != 0:
		// The first part is what the others leave, so that the rounded parts add up to the rounded whole.
		fromSizes := v1alpha1.Share{Monthly: math.Round(s.Monthly) - math.Round(s.FromInstanceTypes.Monthly) - math.Round(s.FromPacking.Monthly)}
		if s.FromPacking.Monthly == 0 {
			out.Note("Of that, %s comes from smaller pods, and %s from cheaper instance types.", money(fromSizes), money(s.FromInstanceTypes))
			return
		}
		out.Note("Of that, %s comes from smaller pods, %s from cheaper instance types, and %s from filling nodes better.",
			money(fromSizes), money(s.FromInstanceTypes), money(s.FromPacking))
	case plan.Bill != nil:
		out.Note("That is the mean over the history, with %s simulated on both sides.", plan.Cluster.Autoscaler)
	case plan.Coverage != nil:
		out.Note("Smaller pods free %s (%s). Filling nodes better frees %s (%s).",
			wording.Count(s.FromSizes.Nodes, "node"), money(s.FromSizes), wording.Count(s.FromPacking.Nodes, "node"), money(s.FromPacking))
	}
}

// PlanTotals compares the nodes, the cost and the requests today with those after the plan.
func PlanTotals(out *render.Builder, plan *v1alpha1.Plan) {
	row := func(label string, f v1alpha1.Footprint) []string {
		return []string{
			label, wording.Number(f.Nodes), wording.Money(f.MonthlyCost, plan.Saving.Prices.Currency),
			fmt.Sprintf("%s of %s (%s)", wording.CPU(f.Requests.CPU), wording.CPU(f.Allocatable.CPU), wording.Percent(f.Commitment.CPU)),
			fmt.Sprintf("%s of %s (%s)", wording.Memory(f.Requests.Memory), wording.Memory(f.Allocatable.Memory),
				wording.Percent(f.Commitment.Memory)),
		}
	}
	today, planned := row("Today", plan.Before), row("Planned", plan.After)
	planned[2] = wording.CostAfter(plan.Before.MonthlyCost, plan.After.MonthlyCost, plan.Saving.Prices.Currency)
	if bill := plan.Bill; bill != nil {
		today[1], planned[1] = wording.MeanNodes(bill.Today.MeanNodes), wording.MeanNodes(bill.Planned.MeanNodes)
	}
	out.Heading("Nodes, cost and requests")
	out.Table("|>NODES|>MONTHLY COST|CPU REQUESTED|MEMORY REQUESTED", [][]string{today, planned})
	if plan.Bill != nil {
		out.Note("Nodes and cost are means over the history. The requests are those of this moment, on the nodes that would hold them.")
		Bill(out, plan.Bill, plan.Saving.Prices.Currency)
	}
}

// PlanOptions lists the further savings that a plan does not count on.
func PlanOptions(out *render.Builder, plan *v1alpha1.Plan) {
	var items []string
	for i := range plan.Options {
		items = append(items, wording.Option(&plan.Options[i], plan.Saving.Prices.Currency))
	}
	out.Section("Other ways to save, each estimated alone and not part of the plan", items)
}

// NodesToDrain counts the retired nodes that the user drains. The others are left to an autoscaler.
func NodesToDrain(plan *v1alpha1.Plan) int { return len(nodesToDrain(plan)) }

func nodesToDrain(plan *v1alpha1.Plan) []v1alpha1.NodePlan {
	return slices.DeleteFunc(slices.Clone(plan.Nodes), func(n v1alpha1.NodePlan) bool { return !drainedByUser(n) })
}

func drainedByUser(n v1alpha1.NodePlan) bool {
	return n.Action == v1alpha1.ActionRetire && !n.LeftToAutoscaler()
}

// AutoscalerStep says what a plan's autoscaler is expected to do, or returns "" if it removes no node.
func AutoscalerStep(out *render.Builder, plan *v1alpha1.Plan) string {
	removes := slices.ContainsFunc(plan.Nodes, func(n v1alpha1.NodePlan) bool {
		return n.LeftToAutoscaler() && (plan.Bill != nil || n.Action == v1alpha1.ActionRetire)
	})
	if removes && plan.Bill != nil && plan.Saving.Monthly >= 1 {
		return fmt.Sprintf("Let %s remove and replace nodes. On average, expect the cluster to have %s.",
			plan.Cluster.Autoscaler, out.JoinFew(wording.MeanNodesByType(plan.Bill.Planned), mostNamedTypes))
	}
	var types []string
	for _, t := range plan.Saving.ByInstanceType {
		if t.Nodes > 0 {
			types = append(types, fmt.Sprintf("%d x %s (%s)", t.Nodes, t.InstanceType, wording.Money(t.Monthly, plan.Saving.Prices.Currency)))
		}
	}
	if !removes || len(types) == 0 || plan.Bill != nil {
		return ""
	}
	return fmt.Sprintf("Let %s remove the nodes. Their names will change, so these go, by type: %s.", plan.Cluster.Autoscaler, out.JoinFew(types, mostNamedTypes))
}

// TypeChangeSteps returns the instructions for giving pools other instance types.
func TypeChangeSteps(plan *v1alpha1.Plan) (steps []string) {
	for i := range plan.TypeChanges {
		// Where Karpenter needs no change, the bill tells better what it will buy.
		if change := &plan.TypeChanges[i]; plan.Bill == nil || change.NodePool != nil || len(change.NodeGroups) > 0 {
			steps = append(steps, wording.TypeChange(plan, change))
		}
	}
	return steps
}

// DrainSteps returns, without writing them, the instructions for adding and retiring nodes and for moving pods.
// What plimsoll apply does to keep room for large pods is spelled out only with --all.
func DrainSteps(out *render.Builder, plan *v1alpha1.Plan) []string {
	leftToAutoscaler := map[string]bool{}
	for _, node := range plan.Nodes {
		leftToAutoscaler[node.Name] = node.LeftToAutoscaler()
	}
	moves := map[v1alpha1.MoveCause]int{}
	var pending []string
	for _, move := range plan.Moves {
		if move.Cause == v1alpha1.MovePending {
			pending = append(pending, move.Namespace+"/"+move.Pod)
		} else if !leftToAutoscaler[move.From] {
			moves[move.Cause]++
		}
	}
	steps := TypeChangeSteps(plan)
	if out.All || NodesToDrain(plan) == 0 {
		steps = append(steps, manualDrainSteps(out, plan, moves)...)
	} else {
		steps = append(steps, fmt.Sprintf("Cordon and drain %s: %s. That moves %s.",
			wording.Count(NodesToDrain(plan), "node"), RetiredNodes(out, plan), wording.Count(moves[v1alpha1.MoveDrain], "pod")))
	}
	if step := AutoscalerStep(out, plan); step != "" {
		steps = append(steps, step)
	}
	if len(pending) > 0 {
		steps = append(steps, fmt.Sprintf("Check that the scheduler now finds room for %s: %s.", wording.Count(len(pending), "Pending pod"), out.JoinFew(pending, 1)))
	}
	return steps
}

// manualDrainSteps returns the instructions for a drain with kubectl. moves counts the plan's moves by their cause.
func manualDrainSteps(out *render.Builder, plan *v1alpha1.Plan, moves map[v1alpha1.MoveCause]int) (steps []string) {
	closed := closedNodes(out, plan)
	if closed != "" {
		steps = append(steps, fmt.Sprintf("Cordon %s, which stay, so that the drain does not fill them. "+
			"The plan leaves them partly empty, so that even the pod with the largest requests finds a node after a failure or at a peak.", closed))
	}
	if NodesToDrain(plan) > 0 {
		steps = append(steps, fmt.Sprintf("Cordon %s. Then drain them, which moves %s. Move the pods with the largest requests first, "+
			"while there is room for them.", RetiredNodes(out, plan), wording.Count(moves[v1alpha1.MoveDrain], "pod")))
	}
	if closed != "" {
		steps = append(steps, fmt.Sprintf("Uncordon %s, so that they take pods again.", closed))
	}
	if moves[v1alpha1.MoveSpare] > 0 {
		steps = append(steps, fmt.Sprintf("Drain %s as well, then uncordon, so that large pods have somewhere to go if a node fails.",
			nodesWhere(out, plan, func(n v1alpha1.NodePlan) bool { return n.Emptied })))
	}
	if smaller := moves[v1alpha1.MoveRoom]; smaller > 0 {
		steps = append(steps, fmt.Sprintf("If a large pod stays Pending, evict small pods from one node until it fits there. The plan had to move %s.",
			wording.Number(smaller)))
	}
	return steps
}

// DrainedNodesCost says what the nodes that the user drains cost until they are deleted.
func DrainedNodesCost(plan *v1alpha1.Plan) string {
	const daysPerMonth = policy.HoursPerMonth / 24.0
	var monthly float64
	for _, node := range nodesToDrain(plan) {
		monthly += node.MonthlyCost
	}
	text := fmt.Sprintf("Until they are deleted, you still pay %s a day for them", wording.Money(monthly/daysPerMonth, plan.Saving.Prices.Currency))
	if len(plan.NewNodes) > 0 {
		text += ", as well as paying for the new nodes"
	}
	return text + "."
}

// RoomKept says which nodes a plan leaves partly empty, if there are any.
func RoomKept(out *render.Builder, plan *v1alpha1.Plan) {
	if names := closedNodes(out, plan); names != "" {
		out.Note("Some nodes are left partly empty on purpose, so that large pods have room when a node fails or the load is high: %s.", names)
	}
}

// closedNodes names the nodes that stay, and that are cordoned while others are drained so that their free room stays free.
func closedNodes(out *render.Builder, plan *v1alpha1.Plan) string {
	var parts []string
	if held := func(n v1alpha1.NodePlan) bool { return n.Held }; slices.ContainsFunc(plan.Nodes, held) {
		parts = append(parts, nodesWhere(out, plan, held))
	}
	if added := slices.DeleteFunc(slices.Clone(plan.NewNodes), func(n v1alpha1.NewNode) bool { return !n.Spare }); len(added) > 0 {
		parts = append(parts, wording.Number(len(added))+" of the new nodes")
	}
	return strings.Join(parts, " and ")
}

// RetiredNodes names the first few of the nodes that a plan has the user drain.
func RetiredNodes(out *render.Builder, plan *v1alpha1.Plan) string {
	return nodesWhere(out, plan, drainedByUser)
}

// nodesWhere names the first few of a plan's nodes that meet a condition.
func nodesWhere(out *render.Builder, plan *v1alpha1.Plan, include func(v1alpha1.NodePlan) bool) string {
	var names []string
	for _, node := range plan.Nodes {
		if include(node) {
			names = append(names, node.Name)
		}
	}
	return out.JoinFew(names, mostNamedNodes)
}

// PlanProposals summarises the pool split and the kubelet settings, if the plan proposes them. A split divides nodes and
// workloads into pools by how much overcommit they tolerate.
func PlanProposals(out *render.Builder, plan *v1alpha1.Plan) {
	if split := plan.Proposals.Split; split != nil {
		out.Heading("Pool split")
		out.Note("%s", wording.SplitCost(plan))
		SplitTable(out, split)
	}
	if plan.Proposals.Kubelets != nil {
		out.Heading("Kubelet settings")
		out.Note("%s", wording.KubeletsCost(plan))
	}
}

// SplitTable shows each pool of a split. It gives the pool's summed limits as a multiple of allocatable, beside the ceiling,
// which is the highest multiple that the policy allows.
func SplitTable(out *render.Builder, split *v1alpha1.Split) {
	var rows [][]string
	for _, pool := range split.Pools {
		members := "all others"
		if len(pool.Taints) > 0 {
			members = wording.Number(len(pool.Workloads))
		}
		againstCeiling := func(ratio, ceiling *float64) string {
			return fmt.Sprintf("%s of %gx", wording.Multiple(ratio), *ceiling)
		}
		rows = append(rows, []string{
			pool.Name, wording.Number(len(pool.Nodes) + len(pool.Replaced)), members,
			againstCeiling(pool.LimitOvercommit.CPU, pool.Ceilings.CPU), againstCeiling(pool.LimitOvercommit.Memory, pool.Ceilings.Memory),
		})
	}
	out.Table("POOL|>NODES|>WORKLOADS|>CPU LIMITS|>MEMORY LIMITS", rows)
	out.Note("Limits are summed, as a multiple of allocatable. The second figure is the most that the policy allows.")
	if slices.ContainsFunc(split.Pools, func(pool v1alpha1.SplitPool) bool { return pool.Name == v1alpha1.PoolMixed }) {
		out.Note("General and mixed share their online pods, and so their figures.")
	}
}
