package e2e

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fx "plimsoll.dev/plimsoll/internal/fixture"
)

const (
	gpu  = "example.com/gpu"
	rack = "example.com/rack"
)

// generator makes nodes and pods that between them use everything that the model knows.
type generator struct{ *rand.Rand }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g generator, options ...T) T { return options[g.IntN(len(options))] }

func (g generator) namespace() string { return pick(g, "blue", "blue", "green") }
func (g generator) app() string       { return pick(g, "a", "b", "c", "d", "e", "f") }
func (g generator) zone() string      { return pick(g, "z1", "z2", "z3") }
func (g generator) image() string {
	return pick(g, "example.com/small:1", "example.com/large:1", "example.com/plain")
}

func (g generator) topologyKey() string {
	return pick(g, corev1.LabelHostname, corev1.LabelHostname, corev1.LabelTopologyZone, rack)
}

func (g generator) node(i int) *corev1.Node {
	name, size := fmt.Sprintf("n%02d", i), fx.List(pick(g, "4/16Gi", "8/16Gi", "8/64Gi", "15900m/60000Mi"))
	size[corev1.ResourcePods] = resource.MustParse(pick(g, "6", "110", "110"))
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, "disk": pick(g, "ssd", "hdd")}},
		Spec:       corev1.NodeSpec{Unschedulable: g.oneIn(12)},
		Status:     corev1.NodeStatus{Capacity: size, Allocatable: size, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.34.3"}},
	}
	if !g.oneIn(10) {
		node.Labels[corev1.LabelTopologyZone] = g.zone()
	}
	if !g.oneIn(4) {
		node.Labels[rack] = pick(g, "r1", "r2", "r3", "r4")
	}
	if g.oneIn(3) {
		size[gpu] = resource.MustParse("2")
	}
	for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule} {
		if g.oneIn(8) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: pick(g, "team", "spot"), Value: pick(g, "x", "y"), Effect: effect})
		}
	}
	for name, mib := range []int64{90, 900, 400} {
		if g.oneIn(2) {
			alias := []string{"example.com/small:1", "example.com/large:1", "example.com/plain:latest"}[name]
			node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{alias}, SizeBytes: mib << 20})
		}
	}
	return node
}

func (g generator) container(name string) corev1.Container {
	c := fx.Container(name, pick(g, "-", "0", "100m", "250m", "500m", "1", "2", "5")+"/"+pick(g, "-", "128Mi", "1Gi", "2Gi", "6Gi", "20Gi"), "-/-")
	c.Image = g.image()
	return c
}

// plainPod has a size and labels, and no constraints.
func (g generator) plainPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace(), Name: name, Labels: map[string]string{"app": g.app(), "tier": pick(g, "front", "back")}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{g.container("app")}},
	}
}

func (g generator) pod(name string, nodes int) *corev1.Pod {
	pod := g.plainPod(name)
	spec := &pod.Spec
	spec.Affinity = &corev1.Affinity{}
	features := []func(){
		func() {
			spec.InitContainers = append(spec.InitContainers, g.container(fmt.Sprint("init", len(spec.InitContainers))))
		},
		func() {
			sidecar := g.container(fmt.Sprint("side", len(spec.InitContainers)))
			sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			spec.InitContainers = append(spec.InitContainers, sidecar)
		},
		func() { spec.Containers[0].Resources.Limits[gpu] = resource.MustParse(pick(g, "1", "2")) },
		func() { spec.NodeSelector = map[string]string{"disk": pick(g, "ssd", "hdd")} },
		func() { spec.Affinity.NodeAffinity = g.nodeAffinity(nodes) },
		func() { spec.Tolerations = append(spec.Tolerations, g.toleration()) },
		func() {
			spec.Containers[0].Ports = []corev1.ContainerPort{{
				ContainerPort: 80, HostPort: 80, HostIP: pick(g, "", "127.0.0.1", "127.0.0.2"), Protocol: pick(g, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP),
			}}
		},
		func() {
			required, preferred := g.terms()
			spec.Affinity.PodAffinity = &corev1.PodAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred,
			}
		},
		func() {
			required, preferred := g.terms()
			spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred,
			}
		},
		func() { spec.TopologySpreadConstraints = g.spreads() },
		func() { spec.TopologySpreadConstraints = g.spreads() },
		func() { spec.PreemptionPolicy = new(corev1.PreemptNever) },
	}
	for range g.IntN(4) {
		pick(g, features...)()
	}
	return pod
}

func (g generator) toleration() corev1.Toleration {
	return pick(g,
		corev1.Toleration{Operator: corev1.TolerationOpExists},
		corev1.Toleration{Key: "team", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		corev1.Toleration{Key: "spot", Value: "x"})
}

func (g generator) nodeAffinity(nodes int) *corev1.NodeAffinity {
	term := func() corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{pick(g,
			corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{g.zone()}},
			corev1.NodeSelectorRequirement{Key: "disk", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"hdd"}},
			corev1.NodeSelectorRequirement{Key: rack, Operator: corev1.NodeSelectorOpExists})}}
	}
	named := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{fmt.Sprintf("n%02d", g.IntN(nodes))}},
	}}
	affinity := &corev1.NodeAffinity{}
	if terms := pick(g, nil, []corev1.NodeSelectorTerm{term()}, []corev1.NodeSelectorTerm{term(), named}, []corev1.NodeSelectorTerm{named}); terms != nil {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	}
	for range g.IntN(3) {
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
			corev1.PreferredSchedulingTerm{Weight: 1 + g.Int32N(100), Preference: term()})
	}
	return affinity
}

func (g generator) selector() *metav1.LabelSelector {
	if g.oneIn(4) {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "app", Operator: pick(g, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn), Values: []string{g.app(), g.app()}},
		}}
	}
	return fx.Selector(g.app())
}

func (g generator) terms() (required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	for range 1 + g.IntN(2) {
		term := corev1.PodAffinityTerm{LabelSelector: g.selector(), TopologyKey: g.topologyKey()}
		switch g.IntN(8) {
		case 0:
			term.Namespaces = []string{"green"}
		case 1:
			term.NamespaceSelector = pick(g, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "blue"}})
		case 2:
			term.MatchLabelKeys = []string{"tier"}
		case 3:
			term.MismatchLabelKeys = []string{"tier"}
		}
		if g.oneIn(2) {
			required = append(required, term)
		} else {
			preferred = append(preferred, corev1.WeightedPodAffinityTerm{Weight: 1 + g.Int32N(100), PodAffinityTerm: term})
		}
	}
	return required, preferred
}

func (g generator) spreads() (spreads []corev1.TopologySpreadConstraint) {
	policy := func() *corev1.NodeInclusionPolicy {
		return pick(g, nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore))
	}
	keys := []string{corev1.LabelHostname, corev1.LabelTopologyZone, rack}
	for _, i := range g.Perm(3)[:1+g.IntN(2)] {
		s := corev1.TopologySpreadConstraint{
			TopologyKey: keys[i], MaxSkew: pick(g, int32(1), 1, 2), LabelSelector: pick(g, g.selector(), g.selector(), g.selector(), &metav1.LabelSelector{}),
			WhenUnsatisfiable:  pick(g, corev1.DoNotSchedule, corev1.ScheduleAnyway),
			NodeAffinityPolicy: policy(), NodeTaintsPolicy: policy(),
		}
		if s.WhenUnsatisfiable == corev1.DoNotSchedule && g.oneIn(4) {
			s.MinDomains = new(int32(4))
		}
		if g.oneIn(5) {
			s.MatchLabelKeys = []string{"tier"}
		}
		spreads = append(spreads, s)
	}
	return spreads
}
