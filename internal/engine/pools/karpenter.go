package pools

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
)

// highestWeight is the highest that Karpenter allows for a NodePool.
const highestWeight = 100

// nodePools returns the NodePool from which Karpenter is to buy a pool's nodes, if any of those are Karpenter's.
// It asks for the same instance types, zones, architectures and capacity types as the nodes that it replaces.
func nodePools(pool v1alpha1.SplitPool, nodes []*cluster.Node) []v1alpha1.Change {
	if len(pool.Replaced) == 0 {
		return nil
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *cluster.Node) bool { return !n.FromKarpenter() })
	ref := cluster.Ref{APIVersion: "karpenter.sh/v1", Kind: "NodePool", Name: "plimsoll-" + pool.Name}
	class := nodeClassOf(nodes[0])
	if class == nil {
		return []v1alpha1.Change{manifest.NoChange(v1alpha1.TopicPool, v1alpha1.ChangeSkip, ref,
			"no label of node %s names its node class; copy its NodePool, and add the pool's label and taints", nodes[0].Name)}
	}
	requirements := []any{}
	for _, key := range []string{corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone, corev1.LabelArchStable, "karpenter.sh/capacity-type"} {
		values := map[string]bool{}
		for _, node := range nodes {
			values[node.Labels[key]] = true
		}
		delete(values, "")
		if len(values) > 0 {
			requirements = append(requirements, manifest.Object{"key": key, "operator": "In", "values": slices.Sorted(maps.Keys(values))})
		}
	}
	template := manifest.Object{"nodeClassRef": class, "requirements": requirements}
	spec := manifest.Object{"template": manifest.Object{"metadata": manifest.Object{"labels": pool.Labels}, "spec": template}}
	if len(pool.Taints) > 0 {
		template["taints"] = manifest.List(pool.Taints)
	} else { // No pod selects the pool mixed, so Karpenter is told to fill it first, up to its size.
		var capacity cluster.Amounts
		for _, node := range nodes {
			capacity = capacity.Plus(node.Capacity)
		}
		spec["weight"] = highestWeight
		spec["limits"] = manifest.Object{"cpu": cluster.CPU.Quantity(capacity[cluster.CPU]).String()}
	}
	return []v1alpha1.Change{manifest.Create(v1alpha1.TopicPool, ref, spec, "Karpenter buys the pool's nodes from it (nodes replaced: about %d)", len(pool.Replaced))}
}

// nodeClassOf reads the label in which Karpenter records a node's class. It returns nil if there is none.
func nodeClassOf(node *cluster.Node) manifest.Object {
	for _, class := range []struct{ label, group, kind string }{
		{"karpenter.k8s.aws/ec2nodeclass", "karpenter.k8s.aws", "EC2NodeClass"},
		{"karpenter.azure.com/aksnodeclass", "karpenter.azure.com", "AKSNodeClass"},
		{"eks.amazonaws.com/nodeclass", "eks.amazonaws.com", "NodeClass"},
	} {
		if name := node.Labels[class.label]; name != "" {
			return manifest.Object{"group": class.group, "kind": class.kind, "name": name}
		}
	}
	return nil
}
