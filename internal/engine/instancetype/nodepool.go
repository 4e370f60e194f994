package instancetype

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// Allowed reports whether a node's instance type meets the requirements of a NodePool. It ignores those on other labels.
func Allowed(requirements []cluster.NodeRequirement, node *cluster.Node) bool {
	return !slices.ContainsFunc(requirements, func(r cluster.NodeRequirement) bool {
		return typeLabel.MatchString(r.Key) && !r.Matches(node.Labels)
	})
}

// AllowedApartFromType reports whether a node meets those requirements of a NodePool that Allowed ignores.
func AllowedApartFromType(requirements []cluster.NodeRequirement, node *cluster.Node) bool {
	return !slices.ContainsFunc(requirements, func(r cluster.NodeRequirement) bool {
		return !typeLabel.MatchString(r.Key) && !r.Matches(node.Labels)
	})
}

// Widen returns a NodePool's requirements with the nodes' instance types added to each list of allowed values, and whether
// that changes any. It takes nothing away, so every pod that has a node today can still get one. It leaves exclusions and
// bounds as they are, because the user has set those on purpose.
func Widen(requirements []cluster.NodeRequirement, nodes ...*cluster.Node) (widened []cluster.NodeRequirement, changed bool) {
	widened = slices.Clone(requirements)
	for i := range widened {
		r := &widened[i]
		if r.Operator != "In" || !typeLabel.MatchString(r.Key) {
			continue
		}
		for _, node := range nodes {
			if value := node.Labels[r.Key]; value != "" && !slices.Contains(r.Values, value) {
				r.Values = append(slices.Clip(r.Values), value)
				changed = true
			}
		}
	}
	return widened, changed
}

// Purchasable returns a node of each of the catalog's types that a NodePool may buy in place of an example. It leaves out
// a type if another is no dearer and no smaller, since Karpenter buys the cheapest that fits.
func Purchasable(p *policy.Policy, example *cluster.Node, requirements []cluster.NodeRequirement) []*cluster.Node {
	type priced struct {
		node *cluster.Node
		size size
		cost float64
	}
	var allowed []priced
	for _, t := range p.Catalog {
		if t.Arch != ArchOf(p, example) || (t.GPUs > 0 && example.GPUs == 0) {
			continue
		}
		node := NewNode(p, example, t.Name, "")
		if node.HasAllocatable() && HasListedPrice(p, node) && Allowed(requirements, node) {
			allowed = append(allowed, priced{node, sizeOf(node.Allocatable, node.PodSlots, node.Other), p.NodeCost(node)})
		}
	}
	slices.SortStableFunc(allowed, func(a, b priced) int { return cmp.Compare(a.cost, b.cost) })
	var nodes []*cluster.Node
	for i, t := range allowed {
		if !slices.ContainsFunc(allowed[:i], func(cheaper priced) bool { return t.size.within(cheaper.size) }) {
			nodes = append(nodes, t.node)
		}
	}
	return nodes
}
