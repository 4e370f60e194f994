package placement_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

const (
	host = corev1.LabelHostname
	zone = corev1.LabelTopologyZone
)

// model returns the cluster's model, and its Pending pod.
func model(b *fx.Builder) (m *placement.Model, pending placement.PodID) {
	c := cluster.Build(&b.Objects)
	var pods []placement.Pod
	for i, pod := range c.Pods {
		pods = append(pods, placement.Pod{Pod: pod, Shape: pod.Shape})
		if pod.Waiting() {
			pending = placement.PodID(i)
		}
	}
	return placement.New(c, pods), pending
}

func small() corev1.PodSpec { return fx.Spec("1/1Gi", "-/-") }

func withAffinity(affinity *corev1.Affinity) corev1.PodSpec {
	spec := small()
	spec.Affinity = affinity
	return spec
}

// peers adds running pods that have the Pending pod's labels.
func peers(b *fx.Builder, nodes ...string) []*corev1.Pod {
	pods := b.Deploy("peer", small(), nodes...).Pods
	for _, pod := range pods {
		pod.Labels["app"] = "web"
	}
	return pods
}

// There are four nodes, in the zones z1, z2, z3 and z1. Each case gives the
// nodes that take the Pending pod, the one that is chosen first.
func TestSchedule(t *testing.T) {
	type setUp = func(b *fx.Builder, pod *corev1.Pod)
	for name, tt := range map[string]struct {
		setUp setUp
		want  string
	}{
		"ties go by name":     {func(*fx.Builder, *corev1.Pod) {}, "n1 n2 n3 n4"},
		"the emptiest wins":   {func(b *fx.Builder, _ *corev1.Pod) { b.Deploy("x", fx.Spec("2/8Gi", "-/-"), "n1", "n2", "n4") }, "n3 n1 n2 n4"},
		"a full node refuses": {func(b *fx.Builder, _ *corev1.Pod) { b.Deploy("x", fx.Spec("7001m/-", "-/-"), "n1") }, "n2 n3 n4"},
		"a zero request is not checked": {func(b *fx.Builder, pod *corev1.Pod) {
			b.Deploy("x", fx.Spec("9/-", "-/-"), "n1")
			pod.Spec.Containers[0].Resources.Requests = fx.List("-/1Gi")
		}, "n2 n1 n3 n4"},
		"an extended resource": {func(b *fx.Builder, pod *corev1.Pod) {
			b.Nodes[2].Status.Allocatable["example.com/gpu"] = resource.MustParse("1")
			pod.Spec.Containers[0].Resources.Limits["example.com/gpu"] = resource.MustParse("1")
		}, "n3"},
		"a cordon, a hard taint and a soft one": {func(b *fx.Builder, _ *corev1.Pod) {
			b.Nodes[0].Spec.Unschedulable = true
			b.Nodes[1].Spec.Taints = []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoExecute}}
			b.Nodes[2].Spec.Taints = []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectPreferNoSchedule}}
		}, "n4 n3"},
		"required node affinity": {func(_ *fx.Builder, pod *corev1.Pod) {
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: fx.NodesWith(zone, "z1")}}
		}, "n1 n4"},
		"preferred node affinity outweighs load": {func(b *fx.Builder, pod *corev1.Pod) {
			b.Deploy("x", fx.Spec("6/24Gi", "-/-"), "n3")
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
				{Weight: 1, Preference: fx.NodesWith(zone, "z3").NodeSelectorTerms[0]},
			}}}
		}, "n3 n1 n2 n4"},
		"host ports clash by address and protocol": {func(b *fx.Builder, pod *corev1.Pod) {
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80, HostIP: "127.0.0.1"}}
			others := b.Deploy("x", small(), "n1", "n2", "n3").Pods
			for i, port := range []corev1.ContainerPort{{HostPort: 80}, {HostPort: 80, Protocol: "UDP"}, {HostPort: 80, HostIP: "127.0.0.2"}} {
				others[i].Spec.Containers[0].Ports = []corev1.ContainerPort{port}
			}
		}, "n4 n2 n3"},
		"a volume's zone and an attach limit": {func(b *fx.Builder, pod *corev1.Pod) {
			b.Mount(pod, "z1")
			b.Mount(b.Deploy("x", small(), "n1").Pods[0], "")
			b.LimitAttachments("n1", 1)
		}, "n4"},
		"anti-affinity binds both sides": {func(b *fx.Builder, pod *corev1.Pod) {
			pod.Spec.Affinity = fx.AntiAffinity("x", zone)
			b.Deploy("x", small(), "n1")
			b.Deploy("y", withAffinity(fx.AntiAffinity("web", host)), "n2")
		}, "n3"},
		"anti-affinity stays in its namespace": {func(b *fx.Builder, pod *corev1.Pod) {
			pod.Spec.Affinity = fx.AntiAffinity("x", zone)
			b.Deploy("other/x", small(), "n1")
		}, "n2 n1 n3 n4"},
		"unless it selects others": {func(b *fx.Builder, pod *corev1.Pod) {
			pod.Spec.Affinity = fx.AntiAffinity("x", zone)
			pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].NamespaceSelector = &metav1.LabelSelector{}
			b.Deploy("other/x", small(), "n1")
		}, "n2 n3"},
		"affinity": {func(b *fx.Builder, pod *corev1.Pod) {
			pod.Spec.Affinity = fx.Affinity("x", zone)
			b.Deploy("x", small(), "n1")
		}, "n4 n1"},
		"affinity with nobody":              {func(_ *fx.Builder, pod *corev1.Pod) { pod.Spec.Affinity = fx.Affinity("x", zone) }, ""},
		"the first of a group seeks itself": {func(_ *fx.Builder, pod *corev1.Pod) { pod.Spec.Affinity = fx.Affinity("web", zone) }, "n1 n2 n3 n4"},
		"a neighbour's affinity attracts":   {func(b *fx.Builder, _ *corev1.Pod) { b.Deploy("x", withAffinity(fx.Affinity("web", host)), "n2") }, "n2 n1 n3 n4"},
		"hard spread": {func(b *fx.Builder, pod *corev1.Pod) {
			pod.Spec.TopologySpreadConstraints = fx.Spread("web", zone)
			peers(b, "n1", "n2")
		}, "n3"},
		"spread does not count terminating pods": {func(b *fx.Builder, pod *corev1.Pod) {
			pod.Spec.TopologySpreadConstraints = fx.Spread("web", zone)
			peers(b, "n1", "n2")[1].DeletionTimestamp = &metav1.Time{}
		}, "n3 n2"},
		"spread counts a tainted zone": {func(b *fx.Builder, pod *corev1.Pod) {
			pod.Spec.TopologySpreadConstraints = fx.Spread("web", zone)
			b.Nodes[2].Spec.Taints = []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoSchedule}}
			peers(b, "n1", "n2")
		}, ""},
		"spread with too few domains": {func(b *fx.Builder, pod *corev1.Pod) {
			pod.Spec.TopologySpreadConstraints = fx.Spread("web", zone)
			pod.Spec.TopologySpreadConstraints[0].MinDomains = new(int32(4))
			peers(b, "n1", "n2", "n3")
		}, ""},
		"a Service's pods spread by default": {func(b *fx.Builder, _ *corev1.Pod) {
			b.Services = []*corev1.Service{{ObjectMeta: fx.Meta("web"), Spec: corev1.ServiceSpec{Selector: fx.Selector("web").MatchLabels}}}
			peers(b, "n1", "n2")
			b.Deploy("x", fx.Spec("2/8Gi", "-/-"), "n3")
		}, "n3 n1 n2 n4"},
		"a node with the image wins": {func(b *fx.Builder, _ *corev1.Pod) {
			b.Nodes[1].Status.Images = []corev1.ContainerImage{{Names: []string{"example.com/app:latest"}, SizeBytes: cluster.GiB}}
		}, "n2 n1 n3 n4"},
	} {
		t.Run(name, func(t *testing.T) {
			b := fx.New()
			b.AddNodes(4, "8/32Gi")
			tt.setUp(b, b.Deploy("web", small(), "").Pods[0])
			m, pod := model(b)
			var got []string
			chosen := m.Schedule(pod)
			for i, node := range b.Nodes {
				if n := placement.NodeID(i); n == chosen {
					got = slices.Insert(got, 0, node.Name)
				} else if m.Check(pod, n) == 0 {
					got = append(got, node.Name)
				}
			}
			if strings.Join(got, " ") != tt.want {
				t.Errorf("got %q, want %q; %s", got, tt.want, m.Explain(pod))
			}
		})
	}
}

func TestExplainCountsNodesByReason(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "8/32Gi")[0].Spec.Unschedulable = true
	b.AddNodes(1, "16/8Gi")
	b.Deploy("web", fx.Spec("10/40Gi", "-/-"), "")
	m, pod := model(b)
	const want = "0/3 nodes are available: 1 Insufficient cpu, 1 node(s) were unschedulable, 2 Insufficient memory"
	if got := m.Explain(pod).String(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestUndoRestoresEveryAnswer(t *testing.T) {
	b := fx.New()
	b.AddNodes(4, "4/32Gi")
	spec := withAffinity(fx.AntiAffinity("x", host))
	spec.Containers[0].Ports, spec.TopologySpreadConstraints = []corev1.ContainerPort{{HostPort: 80}}, fx.Spread("web", zone)
	for _, pod := range b.Deploy("web", spec, "n1", "n2", "").Pods {
		b.Mount(pod, "")
	}
	b.LimitAttachments("n4", 1)
	b.Deploy("x", small(), "n3", "n3", "n1")
	m, pending := model(b)
	answers := func() (all []any) {
		for n := range placement.NodeID(4) {
			all = append(all, m.Check(pending, n), m.Free(n), m.Status(n), len(m.PodsOn(n)))
		}
		return append(all, m.Schedule(pending))
	}
	want, random := answers(), rand.New(rand.NewPCG(1, 1))
	for range 100 {
		mark := m.Mark()
		for range 10 {
			m.Bind(placement.PodID(random.IntN(6)), placement.NodeID(random.IntN(5)-1))
			m.SetStatus(placement.NodeID(random.IntN(4)), placement.Status(random.IntN(3)))
		}
		m.Undo(mark)
		if !slices.Equal(answers(), want) {
			t.Fatalf("got %v, want %v", answers(), want)
		}
	}
}
