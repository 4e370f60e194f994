package plan

import (
	"maps"
	"slices"
	"sync"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
)

// This file turns a Plan's intermediate results into the v1alpha1.Plan that is shown and saved.

// writeDocument sets p.Document. PackedOnly is the result of a search for nodes with today's sizes.
func (p *Plan) writeDocument(packedOnly *retirement.Result) error {
	// The replay adds up the recorded use of the pods on their planned nodes. It and the draft only read the plan, so they
	// run in parallel.
	var doc *v1alpha1.Plan
	var background sync.WaitGroup
	background.Go(func() { doc = p.draft() })
	replayed, err := p.replay()
	background.Wait()
	if err != nil {
		return err
	}
	doc.Blockers, err = p.blockers()
	if err != nil {
		return err
	}
	p.complete(doc, replayed, packedOnly)
	p.Document = doc
	if p.policy.Pools.AdoptSplit || p.policy.Pools.AdoptKubelets {
		doc.Proposals = p.proposals()
	}
	return nil
}

// draft returns the parts of the document that do not depend on which nodes are retired.
func (p *Plan) draft() *v1alpha1.Plan {
	doc := &v1alpha1.Plan{
		TypeMeta:  v1alpha1.NewTypeMeta(v1alpha1.KindPlan),
		Cluster:   p.info,
		Scope:     p.policy.Scope,
		Policy:    p.policy.Policy,
		Backtest:  p.sizes.Backtest,
		Workloads: p.workloadPlans(),
		Findings:  audit.Findings(p.cluster, p.usage, p.policy),
	}
	if p.usage != nil {
		doc.Coverage = &p.usage.Coverage
	}
	rollout.NumberWaves(p.cluster, p.policy, doc)
	return doc
}

// complete adds the rest to a draft.
func (p *Plan) complete(doc *v1alpha1.Plan, replayed replayResult, packedOnly *retirement.Result) {
	before, after := p.totals()
	doc.Before = p.footprint(p.cluster, before, func(int) bool { return true })
	doc.After = p.footprint(p.plannedCluster, after, func(n int) bool { return !p.nodes.Nodes[n].Retired() })
	doc.Saving = p.saving(packedOnly)
	doc.Bill = p.bill()
	if doc.Bill != nil {
		doc.Before.MonthlyCost = doc.Bill.Today.MonthlyCost
		doc.After.MonthlyCost = doc.Bill.Planned.MonthlyCost
	}
	doc.Teams = p.teamCosts(doc)
	doc.Replay = replayed.summary
	doc.Nodes = p.nodePlans(after, replayed.peaks)
	doc.NewNodes = p.newNodePlans(after, replayed.peaks)
	doc.TypeChanges = p.typeChanges()
	doc.Moves = p.moves()
	doc.Unplaced = p.unplaced()
	doc.Shortfalls = p.nodes.Shortfalls
	doc.Leaks = p.leaks
	if r := p.Rehearsal; r != nil {
		doc.Rehearsal = &v1alpha1.PlanRehearsal{
			Judgement: r.Judgement, Replayed: r.Played, Today: &r.Today.Totals, Planned: &r.Planned.Totals,
			Workloads: r.IncidentsByWorkload(), Repairs: p.repairs,
		}
	}
	options, typeWarnings := p.adviseOnTypes()
	doc.Options = options
	doc.Warnings = slices.Concat(p.warnings(doc), typeWarnings, p.billWarnings())
}

// nodeTotal counts the pods on one node, and sums their requests and limits.
type nodeTotal struct {
	pods int
	cluster.Size
}

func (t *nodeTotal) add(size cluster.Size) {
	t.pods++
	t.Requests = t.Requests.Plus(size.Requests)
	t.Limits = t.Limits.Plus(size.Limits)
}

// describe returns the totals of a node for a document. Peak is the node's highest use as a share of its allocatable.
func (t *nodeTotal) describe(node *cluster.Node, peak v1alpha1.Ratios) *v1alpha1.NodeAfter {
	return &v1alpha1.NodeAfter{
		Pods: t.pods, Requests: t.Requests.Total(), Limits: t.Limits.Total(), Commitment: t.Requests.Over(node.Allocatable), Peak: peak,
	}
}

// totals sums the pods by node, today and after the plan.
func (p *Plan) totals() (before, after []nodeTotal) {
	before, after = make([]nodeTotal, len(p.plannedCluster.Nodes)), make([]nodeTotal, len(p.plannedCluster.Nodes))
	for i, pod := range p.pods {
		if pod.Node != nil && !pod.Extra {
			before[pod.Node.Index].add(pod.Pod.Shape.Size)
		}
		if n := p.nodes.Placement[i]; n != placement.Nowhere {
			after[n].add(pod.Shape.Size)
		}
	}
	return before, after
}

// footprint sums the cost, allocatable, requests and limits of the included nodes of a cluster. Its commitment is requests
// divided by allocatable. It has no ratios if a node that runs pods has an unknown size.
func (p *Plan) footprint(c *cluster.Cluster, totals []nodeTotal, includes func(node int) bool) v1alpha1.Footprint {
	var footprint v1alpha1.Footprint
	var allocatable, advertised cluster.Amounts
	var sum nodeTotal
	roomUnknown := false
	for i, node := range c.Nodes {
		if includes(i) {
			footprint.Nodes++
			footprint.MonthlyCost += p.policy.NodeCost(node)
			allocatable = allocatable.Plus(node.Allocatable)
			advertised = advertised.Plus(node.Advertised())
			sum.add(totals[i].Size)
			roomUnknown = roomUnknown || (totals[i].pods > 0 && !node.HasAllocatable())
		}
	}
	footprint.MonthlyCost = policy.Cents(footprint.MonthlyCost)
	if advertised != allocatable {
		footprint.Advertised = advertised.Total()
	}
	footprint.Allocatable = allocatable.Total()
	footprint.Requests = sum.Requests.Total()
	footprint.Limits = sum.Limits.Total()
	if !roomUnknown {
		footprint.Commitment = sum.Requests.Over(allocatable)
		footprint.LimitOvercommit = sum.Limits.Over(allocatable)
	}
	return footprint
}

// nodePlans returns the decision on each node. After has the totals of its planned pods, and peaks its highest use as a
// share of allocatable. Both are indexed like the nodes.
func (p *Plan) nodePlans(after []nodeTotal, peaks []v1alpha1.Ratios) []v1alpha1.NodePlan {
	plans := make([]v1alpha1.NodePlan, len(p.cluster.Nodes))
	replaced := p.replacedNodes()
	for i, node := range p.cluster.Nodes {
		verdict := p.nodes.Nodes[i]
		plans[i] = v1alpha1.NodePlan{
			Name: node.Name, Action: v1alpha1.ActionRetire,
			Cause: verdict.Cause, Reason: verdict.Reason, Emptied: verdict.Emptied, Held: verdict.Held,
			Pool: p.policy.Pool(node), Zone: node.Zone, InstanceType: node.InstanceType,
			MonthlyCost: policy.Cents(p.policy.NodeCost(node)), Autoscaler: p.cluster.AutoscalerOf(node), Replaced: replaced[node],
		}
		if capacityType := p.policy.CapacityType(node); capacityType != cluster.OnDemand {
			plans[i].CapacityType = capacityType
		}
		if plans[i].LeftToAutoscaler() { // Nobody drains or cordons its spares.
			plans[i].Emptied = false
			plans[i].Held = false
		}
		if !verdict.Retired() {
			plans[i].Action = v1alpha1.ActionKeep
			plans[i].After = after[i].describe(p.plannedCluster.Nodes[i], peaks[i])
		}
	}
	return plans
}

// moves lists the pods that the plan puts on another node, each with the cause.
func (p *Plan) moves() []v1alpha1.Move {
	moves := []v1alpha1.Move{}
	for i, pod := range p.pods {
		to := p.destination(i)
		if to == nil {
			continue
		}
		move := v1alpha1.Move{Namespace: pod.Namespace, Pod: pod.Name, From: pod.NodeName, To: to.Name}
		switch {
		case pod.Node == nil:
			move.Cause = v1alpha1.MovePending
		case p.nodes.Nodes[pod.Node.Index].Retired():
			move.Cause = v1alpha1.MoveDrain
		case !p.arrangements[p.adopted].layout.Belongs(pod.Pod, p.plannedCluster.Nodes[pod.Node.Index]):
			move.Cause = v1alpha1.MovePool
		case p.nodes.Displaced[placement.PodID(i)]:
			move.Cause = v1alpha1.MoveGrown
		case p.nodes.Nodes[pod.Node.Index].Emptied:
			move.Cause = v1alpha1.MoveSpare
		default:
			move.Cause = v1alpha1.MoveRoom
		}
		moves = append(moves, move)
	}
	return moves
}

func (p *Plan) unplaced() []v1alpha1.UnplacedPod {
	var unplaced []v1alpha1.UnplacedPod
	for _, id := range slices.Sorted(maps.Keys(p.nodes.Unplaced)) {
		unplaced = append(unplaced, v1alpha1.UnplacedPod{Namespace: p.pods[id].Namespace, Pod: p.pods[id].Name, Reason: p.nodes.Unplaced[id]})
	}
	return unplaced
}
