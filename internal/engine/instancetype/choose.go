package instancetype

import (
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// LeastGain is the share of a pool's cost that other instance types must save, because a change moves every pod.
const LeastGain = 0.05

// Mixes returns the mixes that are worth trying for a demand, cheapest first. Each has another size of node.
// There is none if today's types are nearly as cheap, or if the pinned nodes have room for everything.
func (p *Pool) Mixes(d *Demand) []*Mix {
	s := p.newSolver(d, p.permittedTypes(), usualWaste)
	if s.need.within(size{}) {
		return nil
	}
	mixes := s.mixes()
	if today := p.newSolver(d, p.todaysTypes(), usualWaste).mixes(); len(today) > 0 {
		// The estimates are rough, so half of the gain is enough to try a mix.
		mixes = slices.DeleteFunc(mixes, func(m *Mix) bool { return m.Cost > (1-LeastGain/2)*today[0].Cost })
	}
	return mixes
}

// Refit returns the cheapest mix with the same size of node as another, for a demand that has changed. If tight is true,
// it counts on packing to waste almost nothing. It returns the other mix if it finds none.
func (p *Pool) Refit(mix *Mix, d *Demand, tight bool) *Mix {
	waste := 2 * usualWaste
	if tight {
		waste = usualWaste / 2
	}
	if refitted := p.newSolver(d, p.permittedTypes(), waste).cheapestWith(mix.Cores); refitted != nil {
		return refitted
	}
	return mix
}

// Siblings returns a node of each permitted type that is of the same family as one of the nodes, and suits the demand.
// Karpenter needs the smaller sizes to follow the demand in small steps. It needs the larger ones, up to today's,
// because it replaces a node only by a single cheaper one.
func (p *Pool) Siblings(d *Demand, nodes []*cluster.Node) (siblings []*cluster.Node) {
	var mostCPU int64
	for _, node := range slices.Concat(p.Nodes, nodes) {
		mostCPU = max(mostCPU, node.Capacity[cluster.CPU])
	}
	for _, c := range p.newSolver(d, p.permittedTypes(), 0).candidates {
		if slices.ContainsFunc(nodes, func(n *cluster.Node) bool {
			sameFamily := parseName(n.InstanceType).family == parseName(c.node.InstanceType).family
			return sameFamily && c.node.Capacity[cluster.CPU] <= mostCPU
		}) {
			siblings = append(siblings, c.node)
		}
	}
	return siblings
}

// zones counts the pool's nodes in each zone.
func (p *Pool) zones() map[string]int {
	nodes := map[string]int{}
	for _, node := range p.Nodes {
		nodes[node.Zone]++
	}
	return nodes
}

// Offer returns the nodes of a mix, spread over the zones as today's are, with a few more at the end in case the estimate was too low.
// It takes today's nodes where they have the right type and zone. The others are new, and name gives each its name.
func (p *Pool) Offer(mix *Mix, d *Demand, name func(instanceType string) string) (nodes []*cluster.Node) {
	weights := p.zones()
	zones := slices.Sorted(maps.Keys(weights))
	unused := slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool { return n.Cordoned || slices.Contains(d.Pinned, n) })
	examples := map[string]*cluster.Node{}
	for _, zone := range zones {
		examples[zone] = plainest(slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool { return n.Zone != zone }))
	}
	add := func(instanceType, zone string) {
		if i := slices.IndexFunc(unused, func(n *cluster.Node) bool { return n.InstanceType == instanceType && n.Zone == zone }); i >= 0 {
			nodes = append(nodes, unused[i])
			unused = slices.Delete(unused, i, i+1)
		} else if node := NewNode(p.policy, examples[zone], instanceType, name(instanceType)); node != nil {
			nodes = append(nodes, node)
		}
	}
	placed := map[string]int{}
	for _, node := range d.Pinned {
		placed[node.Zone]++
	}
	for _, instanceType := range mix.interleaved() {
		// A zone with no node comes first, and then the one that is furthest behind its share.
		zone := slices.MinFunc(zones, func(a, b string) int { return placed[a]*weights[b] - placed[b]*weights[a] })
		placed[zone]++
		add(instanceType, zone)
	}
	for _, zone := range zones {
		add(mix.parts[0].node.InstanceType, zone)
	}
	return nodes
}

// Options estimates what the pool would save on arm64 and on spot, against the cheapest mix that a plan may choose.
func (p *Pool) Options(d *Demand) (options []v1alpha1.Option) {
	permitted := p.permittedTypes()
	usual := p.newSolver(d, permitted, usualWaste)
	mixes := usual.mixes()
	if len(mixes) == 0 || usual.need.within(size{}) {
		return nil
	}
	pods := p.daemons()
	for _, w := range d.workloads {
		pods = append(pods, w.example)
	}
	consider := func(kind string, types []*cluster.Node) {
		types = slices.DeleteFunc(types, func(n *cluster.Node) bool { return excludedBy(pods, p.example, n) != nil })
		other := p.newSolver(d, types, usualWaste).mixes()
		if len(other) > 0 && other[0].Cost < (1-LeastGain)*mixes[0].Cost {
			options = append(options, v1alpha1.Option{
				Kind: kind, Pool: p.Name, InstanceTypes: other[0].Types(), Monthly: policy.Cents(mixes[0].Cost - other[0].Cost),
			})
		}
	}
	if ArchOf(p.policy, p.example) != "arm64" {
		// An older generation is cheaper only because it is slower.
		version := parseName(p.example.InstanceType).version
		consider("arm64", p.catalogTypes(func(t *v1alpha1.InstanceType) bool {
			return t.Arch == "arm64" && parseName(t.Name).version >= version && p.policy.AllowsType(t.Name, true)
		}))
	}
	if p.example.Platform.CapacityType != cluster.Spot {
		var spot []*cluster.Node
		for _, node := range permitted {
			node = node.Sibling("")
			node.Platform.CapacityType = cluster.Spot
			if node.FromKarpenter() {
				node.Labels[cluster.CapacityTypeLabel] = cluster.Spot
			}
			if HasListedPrice(p.policy, node) {
				spot = append(spot, node)
			}
		}
		consider(cluster.Spot, spot)
	}
	return options
}
