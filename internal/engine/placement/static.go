package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
)

// static holds, for each node, the filter and score results that no other pod can change: those of
// node selectors, node affinity, taints and volume topology. Pods that ask the same of nodes share one.
type static struct {
	// nodes is indexed by NodeID.
	nodes []staticResult
	// anyScores is false if all nodes score alike for taints and for node affinity.
	anyScores bool
	// anyFails is false if no node fails a static filter. anyPasses is false if every node fails one.
	anyFails, anyPasses bool

	constraints *cluster.Constraints
	volumes     []cluster.Volume
	platform    cluster.Platform
	// required is the pod's node selector and required node affinity.
	required nodeaffinity.RequiredNodeAffinity
	// preferred is nil if the pod has no node affinity.
	preferred *nodeaffinity.PreferredSchedulingTerms
	// volumeSelectors runs parallel to volumes. An entry is nil if any node can reach the volume.
	volumeSelectors []*nodeaffinity.LazyErrorNodeSelector
}

// staticResult is the result for one node.
type staticResult struct {
	// failed holds the filters that the node fails whatever runs on it.
	failed Reasons
	// selected is true if the node matches the pod's node selector and required node affinity.
	selected bool
	// tolerated is true if the pod tolerates all of the node's NoSchedule and NoExecute taints.
	tolerated bool
	// preference sums the weights of the preferred node affinity terms that the node matches.
	preference int32
	// softTaints counts the PreferNoSchedule taints that the pod does not tolerate.
	softTaints int32
}

// failedBeforeResources returns the failed filters that the scheduler runs before it looks at a node's pods.
func (r *staticResult) failedBeforeResources() Reasons {
	return r.failed & (1<<NotNamed | 1<<Unschedulable | 1<<UntoleratedTaint | 1<<NodeAffinity)
}

// staticOf returns a pod's static results, and finds them on first use. If the model has a platform policy, they also
// reject the nodes of another platform, which is the OS, architecture and capacity type that the pod must keep.
func (m *Model) staticOf(p *pod) *static {
	if p.static != nil {
		return p.static
	}
	var platform cluster.Platform
	if m.platformPolicy != nil {
		platform = disruption.RequiredPlatform(m.platformPolicy, p.Pod.Pod)
	}
	p.static = m.sharedStatic(p, platform)
	if p.Node == nil && !p.static.anyPasses {
		// The platform of a pod with no node is a guess, and the pod's own constraints show that it is wrong.
		p.static = m.sharedStatic(p, cluster.Platform{})
	}
	return p.static
}

func (m *Model) sharedStatic(p *pod, platform cluster.Platform) *static {
	key := staticKey{constraintsText(p.Constraints, p.Volumes), platform}
	if m.statics[key] == nil {
		m.statics[key] = m.newStatic(p.Constraints, p.Volumes, platform)
	}
	return m.statics[key]
}

// staticKey is equal for pods that share a static.
type staticKey struct {
	constraints string
	platform    cluster.Platform
}

// constraintsText is equal for pods that ask the same of nodes.
func constraintsText(c *cluster.Constraints, volumes []cluster.Volume) string {
	var parts []string
	if len(c.NodeSelector) > 0 || c.NodeAffinity != nil {
		parts = append(parts, fmt.Sprintf("%q %s", c.NodeSelector, c.NodeAffinity)) // Maps print in order of key.
	}
	for _, t := range c.Tolerations {
		parts = append(parts, t.Key+" "+string(t.Operator)+" "+t.Value+" "+string(t.Effect))
	}
	for _, v := range volumes {
		parts = append(parts, fmt.Sprintf("%s %q %q", v.Nodes, v.Zones, v.Regions))
	}
	return strings.Join(parts, "\n")
}

func (m *Model) newStatic(c *cluster.Constraints, volumes []cluster.Volume, platform cluster.Platform) *static {
	s := &static{
		nodes: make([]staticResult, len(m.nodes)), constraints: c, volumes: volumes, platform: platform,
		required:        nodeaffinity.NewRequiredNodeAffinity(c.NodeSelector, &corev1.Affinity{NodeAffinity: c.NodeAffinity}),
		volumeSelectors: make([]*nodeaffinity.LazyErrorNodeSelector, len(volumes)),
	}
	if c.NodeAffinity != nil {
		// Terms that do not parse score nothing.
		s.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(c.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	for i, v := range volumes {
		if v.Nodes != nil {
			s.volumeSelectors[i] = nodeaffinity.NewLazyErrorNodeSelector(v.Nodes)
		}
	}
	for i := range m.nodes {
		s.evaluate(NodeID(i), &m.nodes[i])
	}
	return s
}

// evaluate computes a node's result.
func (s *static) evaluate(id NodeID, n *node) {
	result := &s.nodes[id]
	result.selected, _ = s.required.Match(n.object) // Terms that do not parse match nothing.
	result.tolerated, result.softTaints = checkTaints(n.Taints, s.constraints)
	result.failed = filterNode(n.Node, s.constraints, result) | filterVolumes(n, s.volumes, s.volumeSelectors) |
		OtherPlatform.when(!disruption.MayRunOn(s.platform, s.constraints, n.Node))
	if s.preferred != nil {
		result.preference = int32(s.preferred.Score(n.object))
	}
	s.anyFails = s.anyFails || result.failed != 0
	s.anyPasses = s.anyPasses || result.failed == 0
	s.anyScores = s.anyScores || result.preference > 0 || result.softTaints > 0
}

// filterNode runs the filters for a node's name, cordon, taints and labels.
func filterNode(n *cluster.Node, c *cluster.Constraints, result *staticResult) Reasons {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return NotNamed.when(!result.selected && namesOthers(c.NodeAffinity, n.Name)) |
		Unschedulable.when(n.Cordoned && c.Tolerating(cordon) == nil) |
		UntoleratedTaint.when(!result.tolerated || !n.Ready) | // A node that is not Ready has a taint, or will soon.
		NodeAffinity.when(!result.selected)
}

// namesOthers reports whether every term of a required affinity asks for a
// node by name, as a DaemonSet's pod does, and none for this one.
func namesOthers(affinity *corev1.NodeAffinity, name string) bool {
	if affinity == nil || affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	for _, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		if !slices.ContainsFunc(term.MatchFields, func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && !slices.Contains(r.Values, name)
		}) {
			return false
		}
	}
	return true
}

// UntoleratedTaints returns the NoSchedule and NoExecute taints of a node that a pod does not tolerate.
func (m *Model) UntoleratedTaints(p PodID, n NodeID) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(m.nodes[n].Taints), func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectPreferNoSchedule || m.pods[p].Constraints.Tolerating(t) != nil
	})
}

// checkTaints reports whether every NoSchedule and NoExecute taint is tolerated, and counts the PreferNoSchedule ones that
// are not.
func checkTaints(taints []corev1.Taint, c *cluster.Constraints) (tolerated bool, soft int32) {
	tolerated = true
	for _, taint := range taints {
		switch {
		case c.Tolerating(taint) != nil:
		case taint.Effect == corev1.TaintEffectPreferNoSchedule:
			soft++
		default:
			tolerated = false
		}
	}
	return tolerated, soft
}

// filterVolumes runs the filters for the nodes and zones that can reach a pod's volumes.
func filterVolumes(n *node, volumes []cluster.Volume, volumeSelectors []*nodeaffinity.LazyErrorNodeSelector) (failed Reasons) {
	region := cmp.Or(n.Labels[corev1.LabelTopologyRegion], n.Labels[corev1.LabelFailureDomainBetaRegion])
	for i, v := range volumes {
		if volumeSelectors[i] != nil {
			matches, _ := volumeSelectors[i].Match(n.object)
			failed |= VolumeNodeAffinity.when(!matches)
		}
		elsewhere := (len(v.Zones) > 0 && !slices.Contains(v.Zones, n.Zone)) || (len(v.Regions) > 0 && !slices.Contains(v.Regions, region))
		// The scheduler takes a node with neither label to be in every zone.
		failed |= VolumeZone.when(elsewhere && (n.Zone != "" || region != ""))
	}
	return failed
}
