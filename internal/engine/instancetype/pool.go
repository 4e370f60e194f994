package instancetype

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// Pool is a set of nodes that differ only in their instance type and zone, so that new nodes could take their place.
type Pool struct {
	// Name is the name of the nodes' pool. Nodes of one pool with other taints or another platform form another Pool.
	Name  string
	Nodes []*cluster.Node

	policy *policy.Policy
	// example is the node that new ones are modelled on, unless their zone has one of its own.
	example *cluster.Node
}

// Pools divides a cluster's worker nodes into pools.
func Pools(c *cluster.Cluster, p *policy.Policy) []*Pool {
	type key struct {
		pool, group, taints string
		platform            cluster.Platform
		hasGPUs             bool
	}
	var pools []*Pool
	byKey := map[key]*Pool{}
	for _, node := range c.Nodes {
		if !node.Worker() {
			continue
		}
		k := key{pool: p.Pool(node), group: p.Group(node), platform: node.Platform, hasGPUs: node.GPUs > 0}
		for _, taint := range node.Sibling("").Taints {
			k.taints += taint.ToString() + ","
		}
		if byKey[k] == nil {
			byKey[k] = &Pool{Name: k.pool, policy: p}
			pools = append(pools, byKey[k])
		}
		byKey[k].Nodes = append(byKey[k].Nodes, node)
	}
	for _, pool := range pools {
		pool.example = plainest(pool.Nodes)
	}
	return pools
}

// plainest returns the node that best stands for its group: one that is Ready, and has the fewest labels that were added by hand.
func plainest(nodes []*cluster.Node) *cluster.Node {
	return slices.MinFunc(nodes, func(a, b *cluster.Node) int {
		unready := func(n *cluster.Node) int { return map[bool]int{false: 1}[n.Ready] }
		return cmp.Or(cmp.Compare(unready(a), unready(b)), cmp.Compare(len(a.Labels), len(b.Labels)))
	})
}

// Example returns the node that the pool's new nodes are modelled on.
func (p *Pool) Example() *cluster.Node { return p.example }

// Obstacle says why no other instance type can be considered for the pool, or returns "".
func (p *Pool) Obstacle() string {
	for _, node := range p.Nodes {
		// A new node is never committed, so the price that matters is that of a sibling.
		switch price := p.policy.PriceOf(node.Sibling("")); {
		case node.InstanceType == "":
			return fmt.Sprintf("node %s has no label %s", node.Name, corev1.LabelInstanceTypeStable)
		case price.ByUnit:
			return fmt.Sprintf("the catalog lacks its type %s, so prices cannot be compared", node.InstanceType)
		case price.AsOnDemand:
			return fmt.Sprintf("no spot price is known for its type %s", node.InstanceType)
		case node.FromKarpenter() && node.NodePool == nil:
			return "its NodePool was not read"
		case node.Platform.OS != string(corev1.Linux):
			return "its nodes do not run Linux, and a catalog has one price for each type"
		}
	}
	return ""
}

// todaysTypes returns a new node of each instance type that the pool has.
func (p *Pool) todaysTypes() (nodes []*cluster.Node) {
	for _, node := range p.Nodes {
		if !slices.ContainsFunc(nodes, func(known *cluster.Node) bool { return known.InstanceType == node.InstanceType }) {
			nodes = append(nodes, node.Sibling(""))
		}
	}
	return nodes
}

// permittedTypes returns a new node of each type that a plan may choose for the pool.
func (p *Pool) permittedTypes() []*cluster.Node {
	daemons := p.daemons()
	return slices.DeleteFunc(p.suitableTypes(), func(n *cluster.Node) bool { return excludedBy(daemons, p.example, n) != nil })
}

// suitableTypes returns a new node of each type that the policy allows for the pool.
func (p *Pool) suitableTypes() []*cluster.Node {
	today := p.todaysTypes()
	nodes := slices.DeleteFunc(slices.Clone(today), func(n *cluster.Node) bool { return !p.policy.AllowsType(n.InstanceType, true) })
	return append(nodes, p.catalogTypes(func(t *v1alpha1.InstanceType) bool {
		isToday := slices.ContainsFunc(today, func(n *cluster.Node) bool { return n.InstanceType == t.Name })
		own := traitsOf(p.policy, t.Name)
		usual := slices.ContainsFunc(today, func(n *cluster.Node) bool { return own.canReplace(traitsOf(p.policy, n.InstanceType)) })
		return !isToday && t.Arch == ArchOf(p.policy, p.example) && p.policy.AllowsType(t.Name, usual)
	})...)
}

// ArchOf returns a node's architecture. Without a label, it goes by the catalog, and otherwise assumes amd64.
func ArchOf(p *policy.Policy, node *cluster.Node) string {
	return cmp.Or(node.Platform.Arch, cmp.Or(p.InstanceType(node.InstanceType), &v1alpha1.InstanceType{}).Arch, "amd64")
}

// catalogTypes returns a new node of each of the catalog's types that is wanted, and that the pool could use and buy.
func (p *Pool) catalogTypes(wanted func(*v1alpha1.InstanceType) bool) (nodes []*cluster.Node) {
	for i := range p.policy.Catalog {
		t := &p.policy.Catalog[i]
		if (t.GPUs > 0) != (p.example.GPUs > 0) || !wanted(t) {
			continue
		}
		node := NewNode(p.policy, p.example, t.Name, "")
		if node.HasAllocatable() && HasListedPrice(p.policy, node) && nodePoolCanAllow(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// nodePoolCanAllow reports whether a node's NodePool, if it has one, allows its type once its requirements are widened.
func nodePoolCanAllow(node *cluster.Node) bool {
	if node.NodePool == nil {
		return true
	}
	widened, _ := Widen(node.NodePool.Spec.Template.Spec.Requirements, node)
	return Allowed(widened, node)
}
