package cluster

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/klog/v2"
)

// Constraints holds a pod's required and preferred scheduling rules, other than its resources and volumes. Identical
// replicas share one Constraints.
type Constraints struct {
	NodeSelector map[string]string
	NodeAffinity *corev1.NodeAffinity
	Tolerations  []corev1.Toleration
	HostPorts    []HostPort
	Terms        []Term
	Spreads      []Spread
	// DefaultSpreads is whether Spreads are the scheduler's built-in ones.
	DefaultSpreads bool
	// MostAllocated is whether the pod's scheduler prefers the fullest node to the emptiest.
	MostAllocated bool

	// invalid says why the rules could not be parsed, or is "".
	invalid string
}

// gkePackingScheduler is the scheduler that GKE's optimize-utilization profile names in every pod.
// It is kube-scheduler with MostAllocated scoring.
const gkePackingScheduler = "gke.io/optimize-utilization-scheduler"

// Tolerating returns the first toleration that matches a taint, or nil.
func (c *Constraints) Tolerating(taint corev1.Taint) *corev1.Toleration {
	for i := range c.Tolerations {
		// The zero logger discards. A pod only has a Gt or Lt toleration if its cluster enables them.
		if c.Tolerations[i].ToleratesTaint(klog.Logger{}, &taint, true) {
			return &c.Tolerations[i]
		}
	}
	return nil
}

// NodeLabels returns the node labels that a node must have for the pod: those that it selects, and those that it is spread over.
func (c *Constraints) NodeLabels() []string {
	keys := c.selectedLabels()
	for _, spread := range c.Spreads {
		keys = append(keys, spread.TopologyKey)
	}
	for _, term := range c.Terms {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}

// Requires reports whether the pod's node selector or required node affinity needs a node to have a label.
func (c *Constraints) Requires(label string) bool { return slices.Contains(c.selectedLabels(), label) }

func (c *Constraints) selectedLabels() []string {
	keys := slices.Collect(maps.Keys(c.NodeSelector))
	if c.NodeAffinity == nil || c.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return keys
	}
	for _, term := range c.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, e := range term.MatchExpressions {
			if e.Operator != corev1.NodeSelectorOpNotIn && e.Operator != corev1.NodeSelectorOpDoesNotExist {
				keys = append(keys, e.Key)
			}
		}
	}
	return keys
}

// HostPort is a port that a pod opens on its node.
type HostPort struct {
	// IP is empty for every address.
	IP       string
	Protocol corev1.Protocol
	Port     int32
}

// Conflicts reports whether one node cannot have both ports.
func (p HostPort) Conflicts(q HostPort) bool {
	return p.Port == q.Port && p.Protocol == q.Protocol && (p.IP == "" || q.IP == "" || p.IP == q.IP)
}

// PodSelector picks pods by namespace and labels.
type PodSelector struct {
	Labels labels.Selector
	// A pod's namespace must be in Namespaces or match NamespaceLabels, which may be nil.
	Namespaces      []string
	NamespaceLabels labels.Selector
}

// Term is one pod affinity or anti-affinity term.
type Term struct {
	PodSelector
	TopologyKey string
	Anti        bool
	// Weight is zero for a required term.
	Weight int32
}

// Spread is one topology spread constraint.
type Spread struct {
	PodSelector
	TopologyKey string
	MaxSkew     int
	MinDomains  int
	// Hard is whether whenUnsatisfiable is DoNotSchedule.
	Hard bool
	// HonorAffinity and HonorTaints are whether nodeAffinityPolicy and nodeTaintsPolicy are Honor. The skew then
	// ignores the nodes that the pod cannot use.
	HonorAffinity, HonorTaints bool
}

// isPerPodLabel reports whether a controller gives each pod its own value of the label.
func isPerPodLabel(key string) bool {
	return key == appsv1.StatefulSetPodNameLabel || key == appsv1.PodIndexLabel
}

// sameConstraints reports whether two pods of one controller would have equal Constraints.
func sameConstraints(a, b *corev1.Pod) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Spec.NodeSelector, b.Spec.NodeSelector) &&
		a.Spec.SchedulerName == b.Spec.SchedulerName && slices.Equal(hostPorts(&a.Spec), hostPorts(&b.Spec)) &&
		reflect.DeepEqual(a.Spec.Affinity, b.Spec.Affinity) &&
		reflect.DeepEqual(a.Spec.Tolerations, b.Spec.Tolerations) &&
		reflect.DeepEqual(a.Spec.TopologySpreadConstraints, b.Spec.TopologySpreadConstraints)
}

// newConstraints parses the scheduling rules in a pod's spec. A pod with no topology spread constraints gets the
// scheduler's default ones.
func (b *builder) newConstraints(pod *Pod, object *corev1.Pod) *Constraints {
	spec := &object.Spec
	c := &Constraints{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, HostPorts: hostPorts(spec)}
	c.MostAllocated = spec.SchedulerName == gkePackingScheduler
	if affinity := spec.Affinity; affinity != nil {
		c.NodeAffinity = affinity.NodeAffinity
		if a := affinity.PodAffinity; a != nil {
			c.addTerms(pod, false, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if a := affinity.PodAntiAffinity; a != nil {
			c.addTerms(pod, true, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
	for _, s := range spec.TopologySpreadConstraints {
		spread := Spread{
			PodSelector:   PodSelector{Labels: c.selector(s.LabelSelector, pod, s.MatchLabelKeys, nil), Namespaces: []string{pod.Namespace}},
			TopologyKey:   s.TopologyKey,
			MaxSkew:       int(s.MaxSkew),
			MinDomains:    1,
			Hard:          s.WhenUnsatisfiable != corev1.ScheduleAnyway,
			HonorAffinity: s.NodeAffinityPolicy == nil || *s.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor,
			HonorTaints:   s.NodeTaintsPolicy != nil && *s.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor,
		}
		if s.MinDomains != nil {
			spread.MinDomains = int(*s.MinDomains)
		}
		c.Spreads = append(c.Spreads, spread)
	}
	if len(c.Spreads) == 0 {
		c.Spreads = b.defaultSpreads(pod)
		c.DefaultSpreads = true
	}
	return c
}

// addTerms adds the terms of a pod affinity, or of a pod anti-affinity if anti is set.
func (c *Constraints) addTerms(pod *Pod, anti bool, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	add := func(t *corev1.PodAffinityTerm, weight int32) {
		term := Term{TopologyKey: t.TopologyKey, Anti: anti, Weight: weight}
		term.Labels = c.selector(t.LabelSelector, pod, t.MatchLabelKeys, t.MismatchLabelKeys)
		term.Namespaces = t.Namespaces
		if t.NamespaceSelector != nil {
			term.NamespaceLabels = c.selector(t.NamespaceSelector, pod, nil, nil)
		} else if len(t.Namespaces) == 0 {
			term.Namespaces = []string{pod.Namespace}
		}
		c.Terms = append(c.Terms, term)
	}
	for i := range required {
		add(&required[i], 0)
	}
	for i := range preferred {
		if weight := preferred[i].Weight; weight > 0 {
			add(&preferred[i].PodAffinityTerm, weight)
		}
	}
}

// selector compiles a label selector, narrowed to the pods that share the
// pod's values of the match keys and differ from it in the mismatch keys.
func (c *Constraints) selector(spec *metav1.LabelSelector, pod *Pod, match, mismatch []string) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		c.invalid = "a label selector in its affinity or topology spread is not valid"
		return labels.Nothing()
	}
	narrow := func(keys []string, op selection.Operator) {
		for _, key := range keys {
			value, ok := pod.Labels[key]
			if r, err := labels.NewRequirement(key, op, []string{value}); ok && err == nil {
				selector = selector.Add(*r)
			}
		}
	}
	narrow(match, selection.In)
	narrow(mismatch, selection.NotIn)
	return selector
}

// defaultSpreads returns the soft constraints that the scheduler applies to a
// pod with none of its own, over the pods that share its Services and controller.
func (b *builder) defaultSpreads(pod *Pod) []Spread {
	peers := labels.Set{}
	for _, service := range b.services[pod.Namespace] {
		if labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			maps.Copy(peers, service.Spec.Selector)
		}
	}
	var extra labels.Requirements
	if kind := pod.Controller.Kind; kind == "ReplicaSet" || kind == "StatefulSet" || kind == "ReplicationController" {
		if controller := b.owners.controllers[ownerKeyOf(pod.Controller)]; controller != nil && controller.Selector != nil {
			if selector, err := metav1.LabelSelectorAsSelector(controller.Selector); err == nil {
				extra, _ = selector.Requirements()
			}
		} else {
			// The controller was not read. Its pods' common labels pick the same pods.
			maps.Copy(peers, pod.Labels)
			maps.DeleteFunc(peers, func(key, _ string) bool { return isPerPodLabel(key) })
		}
	}
	selector := labels.SelectorFromValidatedSet(peers).Add(extra...)
	if selector.Empty() {
		return nil
	}
	among := PodSelector{Labels: selector, Namespaces: []string{pod.Namespace}}
	return []Spread{
		{PodSelector: among, TopologyKey: corev1.LabelHostname, MaxSkew: 3, MinDomains: 1, HonorAffinity: true},
		{PodSelector: among, TopologyKey: corev1.LabelTopologyZone, MaxSkew: 5, MinDomains: 1, HonorAffinity: true},
	}
}

// hostPorts lists the ports of the containers that run for the pod's whole
// life. On the host's network every container port is a host port.
func hostPorts(spec *corev1.PodSpec) []HostPort {
	var ports []HostPort
	for i, c := range allContainers(spec) {
		if i < len(spec.InitContainers) && c.RestartPolicy == nil {
			continue
		}
		for _, p := range c.Ports {
			port := HostPort{IP: p.HostIP, Protocol: cmp.Or(p.Protocol, corev1.ProtocolTCP), Port: p.HostPort}
			if port.Port == 0 && spec.HostNetwork {
				port.Port = p.ContainerPort
			}
			if port.IP == "0.0.0.0" {
				port.IP = ""
			}
			if port.Port > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
