package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
)

// This file handles a scenario's assume section, which says how the simulated cluster behaves: its delays, its node
// autoscaler, its kubelets' settings, and any of Plimsoll's own pools.

const (
	defaultPodStart = 30 * time.Second
	defaultPodStop  = 10 * time.Second
	defaultNodeBoot = 3 * time.Minute
	// defaultPatience is how long a pod may be Pending, unreachable or short of CPU before that counts as harm.
	defaultPatience        = 10 * time.Minute
	defaultKarpenterBudget = "10%"
)

// resolveAssumptions fills in and checks the scenario's assume section.
func (s *Scenario) resolveAssumptions() problems {
	var p problems
	a := &s.Spec.Assume
	s.PodStart = p.resolveDuration("assume.podStart", &a.PodStart, defaultPodStart)
	s.PodStop = p.resolveDuration("assume.podStop", &a.PodStop, defaultPodStop)
	s.NodeBoot = p.resolveDuration("assume.nodeBoot", &a.NodeBoot, defaultNodeBoot)
	s.Patience = p.resolveDuration("assume.patience", &a.Patience, defaultPatience)
	s.resolveAutoscaler(&p)
	s.resolveKubelets(&p)
	if a.Colocation != nil {
		s.resolveColocationPool(&p)
	}
	if a.Online != nil {
		s.resolveOnlinePool(&p)
	}
	if a.Autosizer != nil {
		s.resolveAutosizer(&p)
	}
	return p
}

// resolveAutoscaler defaults to the node autoscaler that was found in the cluster.
func (s *Scenario) resolveAutoscaler(p *problems) {
	a := &s.Spec.Assume
	found := map[string]v1alpha1.Autoscaler{
		cluster.Karpenter:         v1alpha1.AutoscalerKarpenter,
		cluster.ClusterAutoscaler: v1alpha1.AutoscalerCluster,
	}[s.Info.Autoscaler]
	a.Autoscaler = cmp.Or(a.Autoscaler, found, v1alpha1.AutoscalerNone)
	p.require(slices.Contains(v1alpha1.Autoscalers(), a.Autoscaler), "assume.autoscaler must be one of %v", v1alpha1.Autoscalers())
	if a.Autoscaler != v1alpha1.AutoscalerKarpenter {
		return
	}
	k := &a.Karpenter
	if len(s.Cluster.NodePools) == 0 {
		k.Budget = cmp.Or(k.Budget, new(intstr.FromString(defaultKarpenterBudget)))
	}
	if k.Budget != nil {
		nodes, err := intstr.GetScaledValueFromIntOrPercent(k.Budget, 100, true)
		p.require(err == nil && nodes >= 0, "assume.karpenter.budget must be a number of nodes or a percentage")
	}
	p.resolveDuration("assume.karpenter.consolidateAfter", &k.ConsolidateAfter, 0)
	for _, name := range slices.Sorted(maps.Keys(k.Shapes)) {
		p.checkAmounts("assume.karpenter.shapes."+name, k.Shapes[name])
		p.require(cluster.Amounts{1, 1}.Within(cluster.AmountsIn(k.Shapes[name])), "assume.karpenter.shapes.%s needs cpu and memory", name)
	}
}

func (s *Scenario) resolveKubelets(p *problems) {
	for i, rule := range s.Spec.Assume.Kubelets {
		name := fmt.Sprintf("assume.kubelets[%d]", i)
		selector, err := labels.Parse(rule.Nodes)
		if err == nil {
			selects := func(n *cluster.Node) bool { return selector.Matches(labels.Set(n.Labels)) }
			p.require(slices.ContainsFunc(s.Cluster.Nodes, selects), "%s matches no node", name)
			_, err = kubelet.ThresholdsOf(s.Cluster.Nodes[0], &rule.Kubelet)
		}
		p.require(err == nil, "%s: %w", name, err)
		p.checkAmounts(name, v1alpha1.Resources{Memory: rule.SystemMemory}, v1alpha1.Resources{Memory: rule.DiskUsed})
		s.kubeletSelectors = append(s.kubeletSelectors, selector)
	}
}

// KubeletSettings returns the settings that were read from a node's kubelet, overridden by the scenario's rules.
// It returns nil if none were read and no rule selects the node.
func (s *Scenario) KubeletSettings(node *cluster.Node) *v1alpha1.Kubelet {
	settings := node.Kubelet
	for i, selector := range s.kubeletSelectors {
		if selector.Matches(labels.Set(node.Labels)) {
			settings = override(*cmp.Or(settings, &v1alpha1.Kubelet{}), &s.Spec.Assume.Kubelets[i].Kubelet)
		}
	}
	return settings
}

// override replaces each field of the settings that the rule sets.
func override(k v1alpha1.Kubelet, rule *v1alpha1.Kubelet) *v1alpha1.Kubelet {
	replace := func(old *map[string]string, given map[string]string) {
		if given != nil {
			*old = given
		}
	}
	replace(&k.EvictionHard, rule.EvictionHard)
	replace(&k.EvictionSoft, rule.EvictionSoft)
	replace(&k.EvictionSoftGracePeriod, rule.EvictionSoftGracePeriod)
	replace(&k.EvictionMinimumReclaim, rule.EvictionMinimumReclaim)
	k.EvictionMaxPodGracePeriod = cmp.Or(rule.EvictionMaxPodGracePeriod, k.EvictionMaxPodGracePeriod)
	k.EvictionPressureTransitionPeriod = cmp.Or(rule.EvictionPressureTransitionPeriod, k.EvictionPressureTransitionPeriod)
	k.MergeDefaultEvictionSettings = rule.MergeDefaultEvictionSettings || k.MergeDefaultEvictionSettings
	k.CPUManagerPolicy = cmp.Or(rule.CPUManagerPolicy, k.CPUManagerPolicy)
	k.SystemMemory = cmp.Or(rule.SystemMemory, k.SystemMemory)
	k.DiskUsed = cmp.Or(rule.DiskUsed, k.DiskUsed)
	return &k
}

// Thresholds returns a node's eviction thresholds. They are the kubelet's defaults if the node's settings cannot be parsed.
func (s *Scenario) Thresholds(node *cluster.Node) kubelet.Thresholds {
	t, err := kubelet.ThresholdsOf(node, s.KubeletSettings(node))
	if err != nil {
		t, _ = kubelet.ThresholdsOf(node, nil) // The defaults are valid.
	}
	return t
}
