package policy

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// defaultCeilings returns the default ratios of limits to allocatable, for three of the node pools that a plan can
// propose.
func defaultCeilings() map[string][cluster.Resources]float64 {
	return map[string][cluster.Resources]float64{
		v1alpha1.PoolGeneral:     {cluster.CPU: 4, cluster.Memory: 1.8},
		v1alpha1.PoolMemoryHeavy: {cluster.CPU: 3, cluster.Memory: 1.2},
		v1alpha1.PoolIsolated:    {cluster.CPU: 1, cluster.Memory: 1},
	}
}

// Ceilings returns the highest allowed ratio of a pool's summed limits to its allocatable, for each resource. A pool
// that has no default of its own starts from the general pool's.
func (p *Policy) Ceilings(pool string) [cluster.Resources]float64 {
	ceilings, builtIn := defaultCeilings()[pool]
	if !builtIn {
		ceilings = p.Ceilings(v1alpha1.PoolGeneral)
	}
	strict := [...]float64{cluster.CPU: 1.5, cluster.Memory: 1.1}
	for r, given := range []*float64{p.Pools.Ceilings[pool].CPU, p.Pools.Ceilings[pool].Memory} {
		if given != nil {
			ceilings[r] = *given
		}
		if p.Audit.Strict {
			ceilings[r] = min(ceilings[r], strict[r])
		}
	}
	return ceilings
}

// Pool returns the name of a node's pool. That is the node's Plimsoll pool label if it has one, and otherwise its
// Group.
func (p *Policy) Pool(node *cluster.Node) string {
	return cmp.Or(node.Labels[v1alpha1.PoolKey], p.Group(node))
}

// Group returns the name of the node group that a node comes from. That is the value of the first node pool label
// that it has, or else its instance type, or else "default".
func (p *Policy) Group(node *cluster.Node) string {
	return cmp.Or(node.Group, node.Labels[p.Nodes.PoolLabel], node.GroupLabel(), node.InstanceType, "default")
}

// SizeBound is the fewest and the most nodes that a named set of nodes may have.
type SizeBound struct {
	Name     string
	Min, Max int
	// OfAutoscaler is true for a group of Cluster Autoscaler, and false for a bound in the policy.
	OfAutoscaler bool
}

// SameNodes reports whether two bounds are about the same set of nodes.
func (b SizeBound) SameNodes(other SizeBound) bool {
	return b.Name == other.Name && b.OfAutoscaler == other.OfAutoscaler
}

// SizeBounds returns the bounds that a node counts towards: the policy's for its group and its pool, and Cluster Autoscaler's.
func (p *Policy) SizeBounds(node *cluster.Node) (bounds []SizeBound) {
	for _, name := range slices.Compact([]string{p.Group(node), p.Pool(node)}) {
		if given, bounded := p.Nodes.Groups[name]; bounded {
			bounds = append(bounds, SizeBound{Name: name, Min: given.Min, Max: *cmp.Or(given.Max, new(math.MaxInt))})
		}
	}
	if group := node.ScalingGroup; group != nil {
		bounds = append(bounds, SizeBound{Name: group.Name, Min: group.Min, Max: group.Max, OfAutoscaler: true})
	}
	return bounds
}

// Keeps reports whether the policy forbids retiring a node, and returns the selector that says so.
func (p *Policy) Keeps(node *cluster.Node) (selector string, kept bool) {
	for i, s := range p.keptNodes {
		if s.Matches(labels.Set(node.Labels)) {
			return p.Nodes.Keep[i], true
		}
	}
	return "", false
}
