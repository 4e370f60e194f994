package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

const (
	// looksEmpty is the commitment under which the scheduler and the autoscalers take a node to be underused.
	looksEmpty = 0.5
	// saturatedFor is how long CPU must be hot without a break.
	saturatedFor = time.Hour
)

func (a *auditor) checkLoad(node *cluster.Node, report *v1alpha1.NodeReport, account *account) {
	s := a.about(node.Ref(), node.Ignores)
	for r, load := range []v1alpha1.ResourceLoad{report.CPU, report.Memory} {
		if !isHot(load) {
			continue
		}
		evidence := fmt.Sprintf("%s use reaches %.0f%% of allocatable, and %.0f%% is requested", cluster.Resource(r), 100**load.Utilization, 100**load.Commitment)
		s.find(v1alpha1.RuleHotNode, warning, "Raise the requests of the pods that use more than they ask for, or move some away.", "%s", evidence)
		if *load.Commitment < looksEmpty {
			s.find(v1alpha1.RuleHiddenLoad, severe, "Raise the requests of its pods.", "%s, so the scheduler keeps sending it pods", evidence)
		}
	}
	if a.usage == nil {
		return
	}
	if longest := a.usage.Grid.Span(account.longestHot); longest >= saturatedFor {
		s.find(v1alpha1.RuleCPUSaturated, warning, "Raise its pods' CPU requests, or move some away.",
			"CPU use stays over %.0f%% of allocatable for %s at a stretch", 100*hotUtilization, sizing.Span(longest))
	}
}

func poolRef(name string) cluster.Ref { return cluster.Ref{Kind: "Pool", Name: name} }

func (a *auditor) checkPools() {
	type sums struct{ exposure, allocatable cluster.Amounts }
	pools := map[string]sums{}
	for _, node := range a.cluster.Nodes {
		if !node.Sized() {
			continue
		}
		pool := pools[a.policy.Pool(node)]
		pool.allocatable = pool.allocatable.Plus(node.Allocatable)
		for _, pod := range node.Pods {
			if !pod.Shape.Colocated() {
				pool.exposure = pool.exposure.Plus(a.usage.Exposure(pod.Workload, pod.Shape))
			}
		}
		pools[a.policy.Pool(node)] = pool
	}
	for name, pool := range pools {
		for r, ceiling := range a.policy.Ceilings(name) {
			if ratio := float64(pool.exposure[r]) / float64(pool.allocatable[r]); ratio > ceiling {
				a.about(poolRef(name)).find(v1alpha1.RuleLimitOvercommit, warning, "Lower the limits that are far above usage, add nodes, or raise the policy's pools.ceilings.",
					"%s limits add up to %.2f times allocatable, over the ceiling of %g", cluster.Resource(r), ratio, ceiling)
			}
		}
	}
}

const (
	reserveFix = "Set kubeReserved and systemReserved in the KubeletConfiguration."
	restoreFix = "Set every threshold in evictionHard, or from Kubernetes 1.33 mergeDefaultEvictionSettings: true."
)

// checkKubelets has one finding for all of a pool's nodes, which share their configuration.
func (a *auditor) checkKubelets() {
	unreserved, exposed := map[string][]*cluster.Node{}, map[string][]*cluster.Node{}
	for _, node := range a.cluster.Nodes {
		pool, s := a.policy.Pool(node), a.about(node.Ref(), node.Ignores)
		if t, err := kubelet.ThresholdsOf(node, node.Kubelet); err == nil && node.Real() && t.System < cluster.MiB && s.heeds(v1alpha1.RuleNoSystemReservation) {
			unreserved[pool] = append(unreserved[pool], node)
		}
		if len(kubelet.DroppedDefaults(node.Kubelet)) > 0 && s.heeds(v1alpha1.RuleDroppedEvictionDefaults) {
			exposed[pool] = append(exposed[pool], node)
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(unreserved)) {
		a.about(poolRef(pool)).find(v1alpha1.RuleNoSystemReservation, warning, reserveFix,
			"pods may take the memory that the kubelet and the runtime need (nodes: %d, such as %s)", len(unreserved[pool]), unreserved[pool][0].Name)
	}
	for _, pool := range slices.Sorted(maps.Keys(exposed)) {
		first := exposed[pool][0]
		a.about(poolRef(pool)).find(v1alpha1.RuleDroppedEvictionDefaults, severe, restoreFix, "the kubelet has no hard threshold on %s (nodes: %d, such as %s)",
			strings.Join(kubelet.DroppedDefaults(first.Kubelet), ", "), len(exposed[pool]), first.Name)
	}

	for _, config := range a.cluster.KubeletConfigs {
		s := a.about(config.Ref)
		if config.KubeReserved["memory"] == "" && config.SystemReserved["memory"] == "" {
			s.find(v1alpha1.RuleNoSystemReservation, warning, reserveFix, "it reserves no memory for the kubelet and the runtime")
		}
		if dropped := kubelet.DroppedDefaults(&config.Kubelet); len(dropped) > 0 {
			s.find(v1alpha1.RuleDroppedEvictionDefaults, severe, restoreFix, "its evictionHard switches off the default thresholds on %s", strings.Join(dropped, ", "))
		}
	}
}
