package disruption

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// RequiredPlatform returns the platform, which is the OS, CPU architecture and capacity type (spot or on-demand), that
// a pod must keep when it moves. A field is empty if the policy lets it change, or if it is not known.
func RequiredPlatform(p *policy.Policy, pod *cluster.Pod) cluster.Platform {
	if pod.PerNode {
		return cluster.Platform{}
	}
	required := pod.Platform
	for _, field := range p.PlatformChanges(pod.Workload) {
		switch field {
		case v1alpha1.PlatformOS:
			required.OS = ""
		case v1alpha1.PlatformArch:
			required.Arch = ""
		case v1alpha1.PlatformCapacityType:
			required.CapacityType = ""
		}
	}
	return required
}

// MayRunOn reports whether a node has the required platform, or the pod's own spec allows each difference.
// It does not repeat the scheduler's filters, which the node must pass as well.
func MayRunOn(required cluster.Platform, spec *cluster.Constraints, node *cluster.Node) bool {
	allowed := func(want, has string, labels func() []string) bool {
		return want == "" || has == "" || want == has || selects(spec, node, labels()) || tolerates(spec, node, labels(), has)
	}
	return allowed(required.OS, node.Platform.OS, cluster.OSLabels) &&
		allowed(required.Arch, node.Platform.Arch, cluster.ArchLabels) &&
		allowed(required.CapacityType, node.Platform.CapacityType, cluster.CapacityTypeLabels)
}

// selects reports whether the pod's node selector or affinity asks for one of the labels with a value that the node has.
func selects(spec *cluster.Constraints, node *cluster.Node, labels []string) bool {
	for _, key := range labels {
		if value, asked := spec.NodeSelector[key]; asked && value == node.Labels[key] {
			return true
		}
	}
	if spec.NodeAffinity == nil {
		return false
	}
	var terms []corev1.NodeSelectorTerm
	if required := spec.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		terms = slices.Clone(required.NodeSelectorTerms)
	}
	for _, preferred := range spec.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		terms = append(terms, preferred.Preference)
	}
	terms = slices.DeleteFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool { return slices.Contains(labels, e.Key) })
	})
	object := &corev1.Node{}
	object.Name, object.Labels = node.Name, node.Labels
	// A term that does not parse matches nothing.
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: terms}).Match(object)
	return matches
}

// tolerates reports whether the pod tolerates, by name, a taint that marks the node's platform, such as spot=true.
func tolerates(spec *cluster.Constraints, node *cluster.Node, labels []string, value string) bool {
	return slices.ContainsFunc(node.Taints, func(taint corev1.Taint) bool {
		marks := slices.Contains(labels, taint.Key) || strings.Contains(strings.ToLower(taint.Key+"="+taint.Value), value)
		toleration := spec.Tolerating(taint)
		return marks && toleration != nil && toleration.Key != ""
	})
}
