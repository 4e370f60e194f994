package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// static holds, for each node, the filter and score results that no other pod
// can change. Pods that ask the same of nodes share one.
type static struct {
	nodes []staticResult
	// ranks is whether any node has a score that another lacks.
	ranks bool
}

type staticResult struct {
	// early is the verdict of the filters that the scheduler runs before it
	// looks at other pods, and volumes that of the ones it runs after.
	early, volumes Reason
	// selected and tolerated say whether topology spread may count the node.
	selected, tolerated bool
	preference          int32
	softTaints          int32
}

func (m *Model) staticOf(p *pod) *static {
	if p.static != nil {
		return p.static
	}
	key := staticKey(p.Constraints, p.Volumes)
	if m.statics[key] == nil {
		m.statics[key] = m.newStatic(p.Constraints, p.Volumes)
	}
	p.static = m.statics[key]
	return p.static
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

func (m *Model) newStatic(c *cluster.Constraints, volumes []cluster.Volume) *static {
	required := nodeaffinity.NewRequiredNodeAffinity(c.NodeSelector, &corev1.Affinity{NodeAffinity: c.NodeAffinity})
	var preferred *nodeaffinity.PreferredSchedulingTerms
	if c.NodeAffinity != nil {
		// Terms that do not parse score nothing.
		preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(c.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	reach := make([]*nodeaffinity.LazyErrorNodeSelector, len(volumes))
	for i, v := range volumes {
		if v.Nodes != nil {
			reach[i] = nodeaffinity.NewLazyErrorNodeSelector(v.Nodes)
		}
	}

	s := &static{nodes: make([]staticResult, len(m.nodes))}
	for i := range m.nodes {
		n, result := &m.nodes[i], &s.nodes[i]
		result.selected, _ = required.Match(n.object) // terms that do not parse match nothing
		result.tolerated, result.softTaints = checkTaints(n.Taints, c.Tolerations)
		result.early = earlyVerdict(n.Node, c.Tolerations, result)
		result.volumes = volumeVerdict(n, volumes, reach)
		if preferred != nil {
			result.preference = int32(preferred.Score(n.object))
		}
		s.ranks = s.ranks || result.preference > 0 || result.softTaints > 0
	}
	return s
}

func earlyVerdict(n *cluster.Node, tolerations []corev1.Toleration, result *staticResult) Reason {
	switch {
	case n.Cordoned && !tolerates(tolerations, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}):
		return Unschedulable
	case !result.tolerated || !n.Ready: // a node that is not Ready is about to be tainted, if it is not yet
		return UntoleratedTaint
	case !result.selected:
		return NodeAffinity
	default:
		return Fits
	}
}

// checkTaints reports whether every hard taint is tolerated, and counts the soft ones that are not.
func checkTaints(taints []corev1.Taint, tolerations []corev1.Toleration) (tolerated bool, soft int32) {
	tolerated = true
	for _, taint := range taints {
		switch {
		case tolerates(tolerations, taint):
		case taint.Effect == corev1.TaintEffectPreferNoSchedule:
			soft++
		default:
			tolerated = false
		}
	}
	return tolerated, soft
}

func tolerates(tolerations []corev1.Toleration, taint corev1.Taint) bool {
	// The zero logger discards. A pod only has a Gt or Lt toleration if its cluster enables them.
	return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Logger{}, &taint, true) })
}

func volumeVerdict(n *node, volumes []cluster.Volume, reach []*nodeaffinity.LazyErrorNodeSelector) Reason {
	for _, selector := range reach {
		if selector == nil {
			continue
		}
		if matches, _ := selector.Match(n.object); !matches {
			return VolumeNodeAffinity
		}
	}
	region := n.Labels[corev1.LabelTopologyRegion]
	if region == "" {
		region = n.Labels[corev1.LabelFailureDomainBetaRegion]
	}
	if n.Zone == "" && region == "" {
		return Fits // the scheduler takes an unlabelled node to be in every zone
	}
	for _, v := range volumes {
		if (len(v.Zones) > 0 && !slices.Contains(v.Zones, n.Zone)) || (len(v.Regions) > 0 && !slices.Contains(v.Regions, region)) {
			return VolumeZone
		}
	}
	return Fits
}
