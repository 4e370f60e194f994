package plan

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
)

// explainPressure adds the kubelet's eviction order and the kernel's OOM score adjustments for a node as it is today.
func (p *Plan) explainPressure(node *cluster.Node, e *v1alpha1.NodeExplanation) {
	type ranked struct {
		v1alpha1.EvictionCandidate
		kubelet.EvictionRank
	}
	var order []ranked
	latest := p.usage.LatestMemory(node)
	unknown := 0
	e.EvictionOrder = []v1alpha1.EvictionCandidate{}
	e.OOMAdjustments = []v1alpha1.OOMAdjustment{}
	for _, pod := range node.Pods {
		for i, c := range pod.Shape.Containers {
			adjustment := kubelet.OOMAdjustment(pod, pod.Shape, &pod.Shape.Containers[i], node.Capacity[cluster.Memory], p.cluster.Minor)
			e.OOMAdjustments = append(e.OOMAdjustments, v1alpha1.OOMAdjustment{
				Namespace: pod.Namespace, Pod: pod.Name, Container: c.Name, Value: adjustment,
			})
		}
		if !kubelet.Evictable(pod) {
			continue
		}
		use, measured := latest[pod]
		r := ranked{EvictionRank: kubelet.EvictionRankOf(pod, pod.Shape, kubelet.Memory, use)}
		r.EvictionCandidate = v1alpha1.EvictionCandidate{
			Namespace: pod.Namespace, Name: pod.Name, Priority: pod.Priority, Request: *cluster.Memory.Quantity(int64(r.EvictionRank.Request)),
		}
		if measured {
			r.EvictionCandidate.Use = cluster.Memory.Measured(use)
		} else {
			r.EvictionRank.Use = max(1, r.EvictionRank.Request) // A pod with no request is over it with any use at all.
			unknown++
		}
		order = append(order, r)
	}
	slices.SortStableFunc(order, func(a, b ranked) int { return a.Compare(b.EvictionRank) })
	for _, r := range order {
		e.EvictionOrder = append(e.EvictionOrder, r.EvictionCandidate)
	}
	if unknown > 0 {
		e.Warnings = append(e.Warnings, fmt.Sprintf("Pods with no recent sample are ranked for eviction as if they used their requests: %d.", unknown))
	}
}
