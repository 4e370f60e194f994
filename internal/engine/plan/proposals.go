package plan

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/guardrail"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/pools"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
)

// choice says which proposals are counted on.
type choice struct{ split, kubelets bool }

// arrangement is what comes of one choice.
type arrangement struct {
	layout  *pools.Layout
	cluster *cluster.Cluster
	// nodes keeps them all if there are obstacles.
	nodes     *retirement.Result
	obstacles []string
}

// Propose adds the proposals and the guardrails to the document. A proposal that changes any node takes a search of its own.
func (p *Plan) Propose() {
	p.Document.Proposals = p.proposals()
	p.Document.Guardrails, p.Document.Paces = guardrail.Propose(p.input(), p.nodes.Placement)
}

func (p *Plan) input() *pools.Input {
	return &pools.Input{Cluster: p.cluster, Usage: p.usage, Policy: p.policy, Sizes: p.sizes, Pods: p.pods}
}

func (p *Plan) asked() choice {
	return choice{split: p.policy.Pools.AdoptSplit && p.input().Splittable(), kubelets: p.policy.Pools.AdoptKubelets}
}

// adopt takes as much of what the policy asks for as the nodes have room for.
func (p *Plan) adopt() {
	asked := p.asked()
	for _, c := range []choice{asked, {split: asked.split}, {kubelets: asked.kubelets}, {}} {
		if a := p.arrange(c); len(a.obstacles) == 0 {
			p.adopted, p.laid, p.nodes = c, a.cluster, a.nodes
			return
		}
	}
}

// arrange gives each dedicated pool a spare for each of three zones. Those that it does not
// need are retired, but the general pool cannot have them, so it tries fewer while that falls short.
func (p *Plan) arrange(c choice) *arrangement {
	if p.tried[c] != nil {
		return p.tried[c]
	}
	flaws := func(a *arrangement) int { return len(a.nodes.Shortfalls) + len(p.pods)*len(a.obstacles) }
	best := p.search(c, 3)
	for spares := 2; spares >= 0 && c.split && flaws(best) > flaws(p.tried[choice{}]); spares-- {
		if leaner := p.search(c, spares); flaws(leaner) < flaws(best) {
			best = leaner
		}
	}
	p.tried[c] = best
	return best
}

func (p *Plan) search(c choice, spares int) *arrangement {
	a := &arrangement{layout: pools.NewLayout(c.kubelets)}
	if c.split {
		p.input().Split(a.layout, spares)
	}
	a.cluster = a.layout.Cluster(p.cluster)
	if c.kubelets && slices.EqualFunc(a.cluster.Nodes, p.cluster.Nodes, func(x, y *cluster.Node) bool { return x.Allocatable == y.Allocatable }) {
		same := p.arrange(choice{split: c.split})
		layout := same.layout.Reserving()
		return &arrangement{layout, layout.Cluster(p.cluster), same.nodes, same.obstacles}
	}
	search := p.newSearch(a.cluster, p.laidPods(a.layout))
	if c.split {
		search.Bounds = append(search.Bounds, p.bound("ceiling", p.input().Ceilings, func(pod placement.Pod) cluster.Amounts { return p.usage.Exposure(pod.Workload, pod.Shape) }))
	}
	keepAll := p.info.Incomplete
	if a.obstacles = search.Rehome(a.layout.Belongs); len(a.obstacles) > 0 {
		keepAll = a.obstacles[0]
	}
	a.nodes = search.Run(keepAll)
	return a
}

// laidPods returns the pods with the selectors and tolerations that a layout gives them.
func (p *Plan) laidPods(layout *pools.Layout) []placement.Pod {
	pods := slices.Clone(p.pods)
	for i := range pods {
		pods[i].Pod = layout.Pod(pods[i].Pod)
	}
	return pods
}

func (p *Plan) floors() []retirement.Bound {
	headroom := p.policy.Pools.Headroom
	if headroom == (v1alpha1.Ratios{}) {
		return nil
	}
	multiple := [...]float64{math.MaxFloat32, math.MaxFloat32}
	for r, floor := range []*float64{headroom.CPU, headroom.Memory} {
		if floor != nil {
			multiple[r] = 1 / *floor
		}
	}
	return []retirement.Bound{p.bound("headroom floor", func(string) [cluster.Resources]float64 { return multiple },
		func(pod placement.Pod) cluster.Amounts { return p.usage.Padded(pod.Pod, pod.Shape) })}
}

// bound leaves colocated batch out, since it gives way.
func (p *Plan) bound(name string, multiple func(string) [cluster.Resources]float64, claim func(placement.Pod) cluster.Amounts) retirement.Bound {
	bound := retirement.Bound{Name: name, Multiple: multiple, Claims: make([]cluster.Amounts, len(p.pods))}
	for i, pod := range p.pods {
		if !pod.Shape.Colocated() {
			bound.Claims[i] = claim(pod)
		}
	}
	return bound
}

// result returns what a choice comes to. For the plan's own choice, that includes the nodes which repairs have kept.
func (p *Plan) result(c choice) pools.Outcome {
	a := p.arrange(c)
	nodes := a.nodes
	if c == p.adopted {
		nodes = p.nodes
	}
	return pools.Outcome{Input: p.input(), Layout: a.layout, Kept: keptOf(a.cluster, nodes), Placement: nodes.Placement}
}

func keptOf(c *cluster.Cluster, result *retirement.Result) []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return result.Nodes[n.Index].Retired() })
}

// counted returns what a rehearsal needs to know of the adopted proposals.
func (p *Plan) counted() (proposals v1alpha1.Proposals) {
	if p.adopted.split {
		proposals.Split = p.result(p.adopted).DescribeSplit()
		proposals.Split.Adopted = true
	}
	if p.adopted.kubelets {
		proposals.Kubelets = &v1alpha1.Kubelets{Proposal: v1alpha1.Proposal{Adopted: true}}
	}
	return proposals
}

// proposals prices each one with the other as the plan has it.
func (p *Plan) proposals() (proposals v1alpha1.Proposals) {
	if with := (choice{true, p.adopted.kubelets}); p.input().Splittable() {
		proposals.Split = p.result(with).DescribeSplit()
		proposals.Split.Proposal = p.price(with, choice{false, p.adopted.kubelets})
	}
	with := choice{p.adopted.split, true}
	if proposals.Kubelets = p.result(with).DescribeKubelets(); proposals.Kubelets != nil {
		proposals.Kubelets.Proposal = p.price(with, choice{p.adopted.split, false})
	}
	return proposals
}

func (p *Plan) price(with, without choice) v1alpha1.Proposal {
	proposal := v1alpha1.Proposal{Adopted: with == p.adopted, Obstacles: p.arrange(with).obstacles}
	if len(proposal.Obstacles) > 0 {
		return proposal
	}
	if short := p.arrange(with).nodes.Shortfalls; len(short) > len(p.arrange(without).nodes.Shortfalls) {
		proposal.Shortfalls = short
	}
	bill := func(nodes []*cluster.Node) (monthly float64) {
		for _, node := range nodes {
			monthly += p.policy.NodeCost(node)
		}
		return monthly
	}
	// Both sides are as their searches left them, because only the plan's own choice is rehearsed and repaired.
	more, fewer := keptOf(p.cluster, p.arrange(with).nodes), keptOf(p.cluster, p.arrange(without).nodes)
	proposal.Cost = &v1alpha1.Share{Nodes: len(more) - len(fewer), Monthly: policy.Cents(bill(more) - bill(fewer))}
	return proposal
}
