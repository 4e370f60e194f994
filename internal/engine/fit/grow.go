package fit

import (
	"cmp"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// mostNew bounds the nodes that one group may add.
const mostNew = 1000

// group is the nodes of one pool, type and zone. An autoscaler makes new ones like those that exist.
type group struct {
	pool     string
	template *cluster.Node
	// unused holds the new nodes that are not part of the cluster yet, and added counts those that are.
	unused []placement.NodeID
	added  int
}

// growth adds nodes as Cluster Autoscaler does: it estimates what each group
// would need for the pods that are left, takes the group that wastes least, and repeats.
type growth struct {
	*filler
	policy *policy.Policy
	groups []*group
	// sizes counts the nodes of each pool.
	sizes map[string]int
}

func grow(c *cluster.Cluster, p *policy.Policy, scene Scene, candidate *cluster.Pod, wanted, short int) (add []v1alpha1.NodeAddition, unmet int) {
	g := &growth{policy: p, groups: groupsOf(c, p), sizes: map[string]int{}}
	for i, node := range c.Nodes {
		if !slices.Contains(scene.retired, placement.NodeID(i)) {
			g.sizes[p.Pool(node)]++
		}
	}
	g.setUp(c, scene, candidate, min(short, mostNew))
	for g.fill(wanted) < wanted {
		best := g.leastWaste(wanted)
		if best == nil {
			break
		}
		nodes := g.scaleUp(best, wanted)
		best.unused, best.added, g.sizes[best.pool] = best.unused[nodes:], best.added+nodes, g.sizes[best.pool]+nodes
	}
	for _, group := range g.groups {
		if node := group.template; group.added > 0 {
			add = append(add, v1alpha1.NodeAddition{
				Pool: group.pool, InstanceType: node.InstanceType, Zone: node.Zone, Allocatable: node.Allocatable.Total(),
				Share: v1alpha1.Share{Nodes: group.added, Monthly: policy.Cents(float64(group.added) * p.NodeCost(node))},
			})
		}
	}
	return add, wanted - g.placed
}

func groupsOf(c *cluster.Cluster, p *policy.Policy) []*group {
	type key struct {
		pool, instanceType, zone string
		cores                    int64
	}
	var groups []*group
	seen := map[key]bool{}
	for _, node := range c.Nodes {
		k := key{p.Pool(node), node.InstanceType, node.Zone, node.Capacity[cluster.CPU]}
		unfit := slices.ContainsFunc(node.Pins, func(pin cluster.Pin) bool {
			return pin.Rule != cluster.RuleDoNotEvict && pin.Rule != cluster.RuleLocalVolume
		})
		if !seen[k] && !unfit {
			seen[k], groups = true, append(groups, &group{pool: k.pool, template: node})
		}
	}
	return groups
}

// setUp builds a model that has some new nodes for each group, all of them Gone, with their per-node pods.
func (g *growth) setUp(c *cluster.Cluster, scene Scene, candidate *cluster.Pod, perGroup int) {
	var nodes []*cluster.Node
	var daemons []placement.Pod
	var homes []placement.NodeID
	for _, group := range g.groups {
		own := slices.DeleteFunc(slices.Clone(scene.pods), func(p placement.Pod) bool { return !p.PerNode || p.Node != group.template || p.Terminating })
		for range perGroup {
			id := placement.NodeID(len(c.Nodes) + len(nodes))
			nodes, group.unused = append(nodes, group.template.Sibling(fmt.Sprint("new-node-", id))), append(group.unused, id)
			for _, pod := range own {
				pod.Extra = true
				daemons, homes = append(daemons, pod), append(homes, id)
			}
		}
		scene.retired = slices.Concat(scene.retired, group.unused)
	}
	g.filler = newFiller(c.WithNodes(nodes), scene, candidate, daemons...)
	for i, home := range homes {
		g.model.Bind(placement.PodID(len(scene.pods)+1+i), home)
	}
}

// scaleUp opens a group's new nodes one by one for as long as each takes a replica, and returns how many.
func (g *growth) scaleUp(group *group, wanted int) (nodes int) {
	most := len(group.unused)
	if bound := g.policy.Nodes.Groups[group.pool].Max; bound != nil {
		most = min(most, *bound-g.sizes[group.pool])
	}
	for ; nodes < most && g.placed < wanted; nodes++ {
		newest, before := group.unused[nodes:nodes+1], g.placed
		g.model.SetStatus(newest[0], placement.Open)
		for g.placed < wanted && g.bind(g.model.FirstFit(g.next(), newest, nil)) {
			continue
		}
		if g.placed == before {
			g.model.SetStatus(newest[0], placement.Gone)
			break
		}
	}
	return nodes
}

// leastWaste tries each group, and returns the one whose new nodes would be
// fullest, or nil if none helps. Among equals it spreads the nodes over groups.
func (g *growth) leastWaste(wanted int) (best *group) {
	var least float64
	for _, group := range g.groups {
		mark, placed := g.model.Mark(), g.placed
		nodes := g.scaleUp(group, wanted)
		used, bought := g.model.Pod(g.replicas[0]).Shape.Requests.Times(g.placed-placed), group.template.Allocatable.Times(nodes)
		g.model.Undo(mark)
		if g.placed = placed; nodes == 0 {
			continue
		}
		waste := 0.0
		for r := range cluster.Resources {
			waste += 1 - float64(used[r])/float64(bought[r])
		}
		if best == nil || cmp.Or(cmp.Compare(waste, least), cmp.Compare(group.added, best.added)) < 0 {
			best, least = group, waste
		}
	}
	return best
}
