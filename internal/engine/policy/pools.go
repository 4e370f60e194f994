package policy

import (
	"cmp"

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
	for _, key := range []string{
		p.Nodes.PoolLabel,
		"karpenter.sh/nodepool", "karpenter.sh/provisioner-name",
		"eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name",
		"cloud.google.com/gke-nodepool",
		"kubernetes.azure.com/agentpool", "agentpool",
		"kops.k8s.io/instancegroup", "doks.digitalocean.com/node-pool", "alibabacloud.com/nodepool-id",
	} {
		if pool := node.Labels[key]; pool != "" {
			return pool
		}
	}
	return cmp.Or(node.InstanceType, "default")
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
