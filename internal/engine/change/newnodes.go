package change

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// JoinedNodes returns, for each of a plan's new nodes, the node of the cluster that stands for it, or nil if there is none yet.
// Any Ready node of the right instance type that the plan does not know will do, and one of the right zone is preferred.
func JoinedNodes(c *cluster.Cluster, plan *v1alpha1.Plan) []*cluster.Node {
	if len(plan.NewNodes) == 0 {
		return nil
	}
	known := map[string]bool{}
	for _, node := range plan.Nodes {
		known[node.Name] = true
	}
	unmatched := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return known[n.Name] || !n.Ready })
	joined := make([]*cluster.Node, len(plan.NewNodes))
	for _, anyZone := range []bool{false, true} {
		for i, planned := range plan.NewNodes {
			at := slices.IndexFunc(unmatched, func(n *cluster.Node) bool {
				return n.InstanceType == planned.InstanceType && (anyZone || n.Zone == planned.Zone)
			})
			if joined[i] == nil && at >= 0 {
				joined[i] = unmatched[at]
				unmatched = slices.Delete(unmatched, at, at+1)
			}
		}
	}
	return joined
}
