package pools

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func nodeOf(capacity, allocatable cluster.Amounts) *cluster.Node {
	return &cluster.Node{Capacity: capacity, Allocatable: allocatable, PodSlots: 110}
}

func TestKubeletSettingsScaleWithTheNode(t *testing.T) {
	for _, test := range []struct {
		capacity   cluster.Amounts
		hard, soft string
		kube       cluster.Amounts
	}{
		{cluster.Amounts{2 * cluster.Core, 4 * cluster.GiB}, "192Mi", "384Mi", cluster.Amounts{70, 384 * cluster.MiB}},
		{cluster.Amounts{16 * cluster.Core, 64 * cluster.GiB}, "640Mi", "1280Mi", cluster.Amounts{110, 1465 * cluster.MiB}},
		{cluster.Amounts{96 * cluster.Core, 768 * cluster.GiB}, "2Gi", "4Gi", cluster.Amounts{310, 1465 * cluster.MiB}},
	} {
		s := settingsFor(nodeOf(test.capacity, test.capacity))
		if s.EvictionHard[memoryAvailable] != test.hard || s.EvictionSoft[memoryAvailable] != test.soft || s.kube != test.kube {
			t.Errorf("a node of %v gets %+v, want %+v", test.capacity, s, test)
		}
	}
}

func TestKubeletSettingsNeverHoldBackLessThanToday(t *testing.T) {
	node := nodeOf(cluster.Amounts{16 * cluster.Core, 64 * cluster.GiB}, cluster.Amounts{14 * cluster.Core, 54 * cluster.GiB})
	node.Kubelet = &v1alpha1.Kubelet{EvictionHard: map[string]string{memoryAvailable: "3Gi", "nodefs.available": "20%"}}
	s := settingsFor(node)
	if s.allocatable(node) != node.Allocatable || s.EvictionHard[memoryAvailable] != "3Gi" || s.EvictionHard["nodefs.available"] != "20%" {
		t.Errorf("the node would offer %v with %+v", s.allocatable(node), s)
	}
}

func TestOnlyOrdinaryWorkersGetAPool(t *testing.T) {
	b := fx.New()
	nodes := b.AddNodes(5, "8/32Gi")
	nodes[1].Spec.Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
	nodes[2].Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeMemoryPressure, Effect: corev1.TaintEffectNoSchedule}}
	nodes[3].Labels[corev1.LabelOSStable] = "windows"
	nodes[4].Labels[v1alpha1.PoolKey] = "their-own"
	for i, node := range cluster.Build(&b.Objects).Nodes {
		if want := i == 0 || i == 2; ordinaryWorker(node) != want {
			t.Errorf("ordinaryWorker(%s) is %t", node.Name, !want)
		}
	}
}

func TestADedicatedPoolHoldsOnlyItsMembers(t *testing.T) {
	b := fx.New()
	b.AddNodes(2, "8/32Gi")
	b.Deploy("db", fx.Spec("1/1Gi", "-/-"), "n1")
	b.Deploy("web", fx.Spec("1/1Gi", "-/-"), "n2")
	c := cluster.Build(&b.Objects)
	db, web := c.Nodes[0].Pods[0], c.Nodes[1].Pods[0]
	proposals := v1alpha1.Proposals{Split: &v1alpha1.Split{Pools: []v1alpha1.SplitPool{
		{Name: v1alpha1.PoolGeneral, Nodes: []string{"n1"}},
		{Name: v1alpha1.PoolIsolated, Nodes: []string{"n2"}, Workloads: []cluster.Ref{db.Workload.Ref}},
	}}}
	proposals.Split.Adopted = true
	l := Adopted(proposals)
	general, isolated := l.Cluster(c).Nodes[0], l.Cluster(c).Nodes[1]
	if l.Belongs(db, general) || !l.Belongs(db, isolated) || !l.Belongs(web, general) || l.Belongs(web, isolated) {
		t.Error("a pod belongs in the wrong pool")
	}
	if len(isolated.Taints) != 1 || l.Pod(db).Constraints.Tolerating(isolated.Taints[0]) == nil || l.Pod(web) != web {
		t.Errorf("the isolated node has the taints %v, and its member %+v", isolated.Taints, l.Pod(db).Constraints)
	}
	if len(c.Nodes[1].Taints) > 0 || len(db.Constraints.NodeSelector) > 0 {
		t.Error("the layout has changed the original cluster")
	}
	if got, want := Lacking(c, proposals), "node n2 is not in pool isolated"; got != want {
		t.Errorf("the cluster lacks %q, want %q", got, want)
	}
}

func TestAPoolTakesNodesFromEachZoneInTurn(t *testing.T) {
	nodes := []*cluster.Node{{Zone: "a"}, {Zone: "a"}, {Zone: "b"}, {Zone: "b"}}
	choice := &nodeChoice{nodes: nodes, available: []placement.NodeID{0, 1, 2, 3}, membersOn: map[placement.NodeID]int{1: 2, 3: 1}}
	choice.sortAvailable()
	for range 3 {
		choice.take(choice.available[0])
	}
	if want := []placement.NodeID{1, 3, 0}; !slices.Equal(choice.chosen, want) {
		t.Errorf("it takes the nodes %v, want %v", choice.chosen, want)
	}
}
