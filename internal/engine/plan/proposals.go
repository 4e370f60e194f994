package plan

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/guardrail"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/pools"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
)

// This file handles a Plan's two proposals, which are optional changes to nodes. One is the split, which gives the
// workloads that tolerate little overcommit dedicated, tainted pools. The other is new reservations and eviction thresholds
// for the kubelets. A proposal is adopted if the plan counts on it being applied. Otherwise it is only described and
// priced.

// maxSpareNodes is how many nodes a dedicated pool starts with beyond those that its pods need: one for each of three zones.
const maxSpareNodes = 3

// proposalChoice says which of the two proposals are applied: the split into dedicated pools, and the kubelets' settings.
type proposalChoice struct{ split, kubelets bool }

// arrangement is the result of a search for nodes to retire, with one choice of proposals applied.
type arrangement struct {
	// layout has the pool of each node and workload, and the kubelet settings.
	layout *pools.Layout
	// cluster is today's with the layout applied.
	cluster *cluster.Cluster
	// nodes keeps every node if there are obstacles.
	nodes *retirement.Result
	// obstacles says why the proposals cannot be applied to today's nodes.
	obstacles []string
}

// Propose adds the proposals and the guardrails to the document. Each proposal that changes a node costs another search.
// Proposals are for today's nodes, so they are an alternative to a change of instance types.
func (p *Plan) Propose() {
	p.Document.Proposals = cmp.Or(p.withTodaysTypes, p).proposals()
	in := p.poolsInput()
	in.Cluster = p.cluster.WithNodes(p.NewNodes())
	p.Document.Guardrails, p.Document.Paces = guardrail.Propose(in, p.nodes.Placement)
}

func (p *Plan) poolsInput() *pools.Input {
	return &pools.Input{Cluster: p.cluster, Usage: p.usage, Policy: p.policy, Sizes: p.sizes, Pods: p.pods}
}

// requestedProposals returns the proposals that the policy asks the plan to treat as already applied.
func (p *Plan) requestedProposals() proposalChoice {
	return proposalChoice{split: p.policy.Pools.AdoptSplit && p.poolsInput().Splittable(), kubelets: p.policy.Pools.AdoptKubelets}
}

// adoptProposals adopts as many of the requested proposals as the nodes have room for.
func (p *Plan) adoptProposals() {
	requested := p.requestedProposals()
	for _, choice := range []proposalChoice{requested, {split: requested.split}, {kubelets: requested.kubelets}, {}} {
		if a := p.arrange(choice); len(a.obstacles) == 0 {
			p.adopted = choice
			p.plannedCluster = a.cluster
			p.nodes = a.nodes
			return
		}
	}
}

// arrange returns the best arrangement for a choice, and caches it. The spare nodes that a dedicated pool does
// not need are retired, but the general pool cannot use them. So fewer spares are tried while the split falls short.
func (p *Plan) arrange(choice proposalChoice) *arrangement {
	if p.arrangements[choice] != nil {
		return p.arrangements[choice]
	}
	// A shortfall is room that a workload needs at its peak or after a failure, and does not get. An obstacle weighs more
	// than any number of those.
	flaws := func(a *arrangement) int { return len(a.nodes.Shortfalls) + len(p.pods)*len(a.obstacles) }
	flawsWithoutProposals := flaws(p.arrangements[proposalChoice{}])
	best := p.searchWith(choice, maxSpareNodes)
	for spares := maxSpareNodes - 1; spares >= 0 && choice.split && flaws(best) > flawsWithoutProposals; spares-- {
		if leaner := p.searchWith(choice, spares); flaws(leaner) < flaws(best) {
			best = leaner
		}
	}
	p.arrangements[choice] = best
	return best
}

// searchWith searches for nodes with a choice of proposals applied, and a number of spare nodes in each dedicated pool.
func (p *Plan) searchWith(choice proposalChoice, spares int) *arrangement {
	a := &arrangement{layout: pools.NewLayout(choice.kubelets)}
	if choice.split {
		p.poolsInput().Split(a.layout, spares)
	}
	a.cluster = a.layout.Cluster(p.cluster)
	sameAllocatable := func(x, y *cluster.Node) bool { return x.Allocatable == y.Allocatable }
	if choice.kubelets && slices.EqualFunc(a.cluster.Nodes, p.cluster.Nodes, sameAllocatable) {
		// The kubelets' settings take no room from any node, so the search without them holds.
		same := p.arrange(proposalChoice{split: choice.split})
		layout := same.layout.WithKubeletSettings()
		return &arrangement{layout: layout, cluster: layout.Cluster(p.cluster), nodes: same.nodes, obstacles: same.obstacles}
	}
	in := p.searchInput()
	search := in.newSearch(a.cluster, p.podsWithLayout(a.layout))
	if choice.split {
		// A pod's exposure is the most that it could use. A pool's ceiling bounds their sum, as a multiple of its
		// allocatable.
		exposure := func(pod placement.Pod) cluster.Amounts { return p.usage.Exposure(pod.Workload, pod.Shape) }
		search.Bounds = append(search.Bounds, in.bound("ceiling", p.poolsInput().Ceilings, exposure))
	}
	a.obstacles = search.MoveToPools(a.layout.Belongs)
	keepAll := p.info.Incomplete
	if len(a.obstacles) > 0 {
		keepAll = a.obstacles[0]
	}
	a.nodes = search.Run(keepAll)
	return a
}

// podsWithLayout returns a copy of p.pods with the node selectors and tolerations that a layout gives them.
func (p *Plan) podsWithLayout(layout *pools.Layout) []placement.Pod {
	pods := slices.Clone(p.pods)
	for i := range pods {
		pods[i].Pod = layout.Pod(pods[i].Pod)
	}
	return pods
}

// outcomeOf returns the nodes and the placement for a choice. For the adopted choice, they include the nodes that were kept
// because a rehearsal showed harm without them.
func (p *Plan) outcomeOf(choice proposalChoice) pools.Outcome {
	a := p.arrange(choice)
	nodes := a.nodes
	if choice == p.adopted {
		nodes = p.nodes
	}
	return pools.Outcome{Input: p.poolsInput(), Layout: a.layout, Kept: keptNodes(a.cluster, nodes), Placement: nodes.Placement}
}

func keptNodes(c *cluster.Cluster, result *retirement.Result) []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return result.Nodes[n.Index].Retired() })
}

// adoptedLayout returns the adopted proposals as a user will apply them. That differs from the layout
// of the search: the published split leaves out the retired nodes, and divides the general pool in two.
func (p *Plan) adoptedLayout() *pools.Layout {
	layout := pools.NewLayout(false)
	if p.adopted.split {
		split := p.outcomeOf(p.adopted).DescribeSplit()
		split.Adopted = true
		layout = pools.Adopted(v1alpha1.Proposals{Split: split})
	}
	if p.adopted.kubelets {
		layout = layout.WithKubeletSettings()
	}
	return layout
}

// proposals describes and prices each proposal, with the other one adopted or not as it is in the plan.
func (p *Plan) proposals() (proposals v1alpha1.Proposals) {
	if p.poolsInput().Splittable() {
		with := proposalChoice{split: true, kubelets: p.adopted.kubelets}
		proposals.Split = p.outcomeOf(with).DescribeSplit()
		proposals.Split.Proposal = p.price(with, proposalChoice{kubelets: p.adopted.kubelets})
	}
	with := proposalChoice{split: p.adopted.split, kubelets: true}
	proposals.Kubelets = p.outcomeOf(with).DescribeKubelets()
	if proposals.Kubelets != nil {
		proposals.Kubelets.Proposal = p.price(with, proposalChoice{split: p.adopted.split})
	}
	return proposals
}

// price compares two choices that differ in one proposal.
func (p *Plan) price(with, without proposalChoice) v1alpha1.Proposal {
	applied := p.arrange(with)
	proposal := v1alpha1.Proposal{Adopted: with == p.adopted, Obstacles: applied.obstacles}
	if len(proposal.Obstacles) > 0 {
		return proposal
	}
	// Both sides are as their searches left them, because only the adopted choice is rehearsed and repaired.
	omitted := p.arrange(without)
	if len(applied.nodes.Shortfalls) > len(omitted.nodes.Shortfalls) {
		proposal.Shortfalls = applied.nodes.Shortfalls
	}
	keptWith, keptWithout := keptNodes(p.cluster, applied.nodes), keptNodes(p.cluster, omitted.nodes)
	proposal.Cost = &v1alpha1.Share{
		Nodes:   len(keptWith) - len(keptWithout),
		Monthly: policy.Cents(p.costOf(keptWith) - p.costOf(keptWithout)),
	}
	return proposal
}

func (p *Plan) costOf(nodes []*cluster.Node) (monthly float64) {
	for _, node := range nodes {
		monthly += p.policy.NodeCost(node)
	}
	return monthly
}
