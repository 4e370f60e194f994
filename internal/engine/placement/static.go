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

// static holds, for each node, the filter and score results that no other pod
// can change. Pods that ask the same of nodes share one.
type static struct {
	nodes []staticResult
	// ranks is whether any node may have a score that another lacks.
	ranks bool
	// refuses is whether any may fail a filter, and admitsAny whether any has passed them all.
	refuses, admitsAny bool

	constraints *cluster.Constraints
	volumes     []cluster.Volume
	platform    cluster.Platform
	required    nodeaffinity.RequiredNodeAffinity
	// preferred may be nil, and so may each of reach, which runs parallel to volumes.
	preferred *nodeaffinity.PreferredSchedulingTerms
	reach     []*nodeaffinity.LazyErrorNodeSelector
}

type staticResult struct {
	// failed holds the filters that the node fails whatever runs on it.
	failed Reasons
	// selected and tolerated say whether topology spread may count the node.
	selected, tolerated bool
	preference          int32
	softTaints          int32
}

func (m *Model) staticOf(p *pod) *static {
	if p.static != nil {
		return p.static
	}
	var platform cluster.Platform
	if m.platformPolicy != nil {
		platform = disruption.RequiredPlatform(m.platformPolicy, p.Pod.Pod)
	}
	p.static = m.sharedStatic(p, platform)
	if p.Node == nil && !p.static.admitsAny {
		// The platform of a pod with no node is a guess, and the pod's own constraints show that it is wrong.
		p.static = m.sharedStatic(p, cluster.Platform{})
	}
	return p.static
}

func (m *Model) sharedStatic(p *pod, platform cluster.Platform) *static {
	key := staticID{staticKey(p.Constraints, p.Volumes), platform}
	if m.statics[key] == nil {
		m.statics[key] = m.newStatic(p.Constraints, p.Volumes, platform)
	}
	return m.statics[key]
}

// staticID is equal for pods that share a static.
type staticID struct {
	constraints string
	platform    cluster.Platform
}

func staticKey(c *cluster.Constraints, volumes []cluster.Volume) string {
	var parts []string
	if len(c.NodeSelector) > 0 || c.NodeAffinity != nil {
		parts = append(parts, fmt.Sprintf("%q %s", c.NodeSelector, c.NodeAffinity)) // maps print in order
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
		required: nodeaffinity.NewRequiredNodeAffinity(c.NodeSelector, &corev1.Affinity{NodeAffinity: c.NodeAffinity}),
		reach:    make([]*nodeaffinity.LazyErrorNodeSelector, len(volumes)),
	}
	if c.NodeAffinity != nil {
		// Terms that do not parse score nothing.
		s.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(c.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	for i, v := range volumes {
		if v.Nodes != nil {
			s.reach[i] = nodeaffinity.NewLazyErrorNodeSelector(v.Nodes)
		}
	}
	for i := range m.nodes {
		s.judge(NodeID(i), &m.nodes[i])
	}
	return s
}

func (s *static) judge(id NodeID, n *node) {
	result := &s.nodes[id]
	result.selected, _ = s.required.Match(n.object) // terms that do not parse match nothing
	result.tolerated, result.softTaints = checkTaints(n.Taints, s.constraints)
	result.failed = nodeVerdict(n.Node, s.constraints, result) | volumeVerdict(n, s.volumes, s.reach) |
		OtherPlatform.when(!disruption.MayRunOn(s.platform, s.constraints, n.Node))
	if s.preferred != nil {
		result.preference = int32(s.preferred.Score(n.object))
	}
	s.refuses = s.refuses || result.failed != 0
	s.admitsAny = s.admitsAny || result.failed == 0
	s.ranks = s.ranks || result.preference > 0 || result.softTaints > 0
}

func nodeVerdict(n *cluster.Node, c *cluster.Constraints, result *staticResult) Reasons {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return NotNamed.when(!result.selected && namesOthers(c.NodeAffinity, n.Name)) |
		Unschedulable.when(n.Cordoned && c.Tolerating(cordon) == nil) |
		UntoleratedTaint.when(!result.tolerated || !n.Ready) | // a node that is not Ready is about to be tainted, if it is not yet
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

// UntoleratedTaints returns the hard taints of a node that a pod does not tolerate.
func (m *Model) UntoleratedTaints(p PodID, n NodeID) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(m.nodes[n].Taints), func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectPreferNoSchedule || m.pods[p].Constraints.Tolerating(t) != nil
	})
}

// checkTaints reports whether every hard taint is tolerated, and counts the soft ones that are not.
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

func volumeVerdict(n *node, volumes []cluster.Volume, reach []*nodeaffinity.LazyErrorNodeSelector) (failed Reasons) {
	region := cmp.Or(n.Labels[corev1.LabelTopologyRegion], n.Labels[corev1.LabelFailureDomainBetaRegion])
	for i, v := range volumes {
		if reach[i] != nil {
			matches, _ := reach[i].Match(n.object)
			failed |= VolumeNodeAffinity.when(!matches)
		}
		elsewhere := (len(v.Zones) > 0 && !slices.Contains(v.Zones, n.Zone)) || (len(v.Regions) > 0 && !slices.Contains(v.Regions, region))
		// The scheduler takes a node with neither label to be in every zone.
		failed |= VolumeZone.when(elsewhere && (n.Zone != "" || region != ""))
	}
	return failed
}
