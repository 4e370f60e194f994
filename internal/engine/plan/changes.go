package plan

import (
	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// changes returns what the plan would change in the cluster, as it stands: sizes, HPA targets, retired and new nodes, moved
// pods, and any new pools or kubelet settings. It resizes only the workloads in the namespace and selector that the user
// chose.
func (p *Plan) changes() *change.Set {
	set := &change.Set{Layout: p.adoptedLayout(), AddedNodes: p.boughtNodes(), Requirements: p.newRequirements()}
	for _, w := range p.sizes.Workloads {
		if !p.policy.InScope(w.Workload) {
			continue
		}
		if w.Changed() {
			set.Resize(w.Workload, w.NewSizes())
		}
		if w.Changed() && w.RolloutBlocker != "" {
			set.Defer(w.Workload)
		}
		for i, target := range w.Targets {
			set.SetTarget(w.Workload, target, w.HPAPercents[i])
		}
	}
	replaced := p.replacedNodes()
	for i, node := range p.cluster.Nodes {
		if replaced[node] {
			set.ReplaceNode(node)
		} else if p.nodes.Nodes[i].Retired() {
			set.RemoveNode(node)
		}
	}
	for i, pod := range p.pods {
		if to := p.destination(i); to != nil {
			set.Move(pod.Pod, to.Name)
		}
	}
	return set
}

// destination returns the node that the plan moves one of p.pods to. It returns nil for a pod that stays, or gets no node.
func (p *Plan) destination(pod int) *cluster.Node {
	n := p.nodes.Placement[pod]
	if n == placement.Nowhere || (p.pods[pod].Node != nil && p.pods[pod].Node.Index == int(n)) {
		return nil
	}
	return p.plannedCluster.Nodes[n]
}
