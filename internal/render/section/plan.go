package section

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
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
	currency := plan.Saving.Prices.Currency
	if s.Nodes == 0 {
		out.Heading("No node can be retired.")
		return
	}
	out.Heading("Retire %s of %s and save %s a month (%s, at %s).",
		wording.Number(s.Nodes), wording.Count(plan.Before.Nodes, "node"), wording.Money(s.Monthly, currency), wording.SavingShare(plan),
		wording.PriceSource(s.Prices))
	if plan.Coverage != nil {
		out.Note("From new sizes: %s (%s). From packing alone: %s (%s).",
			wording.Count(s.FromSizes.Nodes, "node"), wording.Money(s.FromSizes.Monthly, currency),
			wording.Count(s.FromPacking.Nodes, "node"), wording.Money(s.FromPacking.Monthly, currency))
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
	out.Gap()
	out.Table("|>NODES|>A MONTH|CPU REQUESTED|MEMORY REQUESTED", [][]string{row("Today", plan.Before), row("Planned", plan.After)})
}

// DrainSteps returns, without writing them, the instructions for retiring nodes and moving pods.
// If the plan retires any node, the first instruction is the one for that. The builder decides how many names are given.
func DrainSteps(out *render.Builder, plan *v1alpha1.Plan) []string {
	moves := map[v1alpha1.MoveCause]int{}
	for _, move := range plan.Moves {
		moves[move.Cause]++
	}
	var steps []string
	if plan.Saving.Nodes > 0 && plan.Cluster.Autoscaler != "" {
		var types []string
		for _, t := range plan.Saving.ByInstanceType {
			types = append(types, fmt.Sprintf("%d x %s (%s)", t.Nodes, t.InstanceType,
				wording.Money(t.Monthly, plan.Saving.Prices.Currency)))
		}
		steps = append(steps, fmt.Sprintf("Let %s remove the nodes. Their names will change, so expect by type: %s.",
			plan.Cluster.Autoscaler, out.JoinFew(types, mostNamedTypes)))
	} else if plan.Saving.Nodes > 0 {
		steps = append(steps, fmt.Sprintf("Cordon %s, and drain the largest pods first. Pods that move: %s.",
			RetiredNodes(out, plan), wording.Number(moves[v1alpha1.MoveDrain])))
	}
	// An emptied node is kept, but is drained and then uncordoned, so that it is an empty spare.
	if moves[v1alpha1.MoveSpare] > 0 {
		steps = append(steps, fmt.Sprintf("Drain %s as well, then uncordon, so that large pods have somewhere to go if a node fails.",
			nodesWhere(out, plan, func(n v1alpha1.NodePlan) bool { return n.Emptied })))
	}
	// A held node is kept and not drained. It is cordoned while the others are drained, so that its free room stays free.
	held := func(n v1alpha1.NodePlan) bool { return n.Held }
	if plan.Cluster.Autoscaler == "" && slices.ContainsFunc(plan.Nodes, held) {
		steps = append(steps,
			fmt.Sprintf("Keep %s cordoned meanwhile, then uncordon, so that large pods have somewhere to go if a node fails.",
				nodesWhere(out, plan, held)))
	}
	if smaller := moves[v1alpha1.MoveRoom]; smaller > 0 {
		steps = append(steps, fmt.Sprintf("If a large pod stays Pending, move smaller ones aside. The plan had to move %s.",
			wording.Number(smaller)))
	}
	if pending := moves[v1alpha1.MovePending]; pending > 0 {
		steps = append(steps, fmt.Sprintf("Expect the scheduler to find room for %s.", wording.Count(pending, "Pending pod")))
	}
	return steps
}

// RetiredNodes names the first few of the nodes that a plan retires.
func RetiredNodes(out *render.Builder, plan *v1alpha1.Plan) string {
	return nodesWhere(out, plan, func(n v1alpha1.NodePlan) bool { return n.Action == v1alpha1.ActionRetire })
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
	if slices.ContainsFunc(split.Pools, func(pool v1alpha1.SplitPool) bool { return pool.Name == v1alpha1.PoolMixed }) {
		out.Note("General and mixed share their online pods, and so their figures.")
	}
}
