package whatif_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func anyPod(placement.PodID) bool { return true }

func workloads(m *whatif.Model, pods []placement.PodID) string {
	var names []string
	for _, p := range pods {
		names = append(names, m.Pod(p).Workload.Name)
	}
	return strings.Join(names, " ")
}

func placements(m *whatif.Model) (nodes []placement.NodeID) {
	for p := range placement.PodID(m.PodCount()) {
		nodes = append(nodes, m.NodeOf(p))
	}
	return nodes
}

// fragmented has a pod of 5 cores on n1, and 3 free cores on each of n2 and n3. Only n2 has smaller pods.
func fragmented() *whatif.Model {
	b := fx.New()
	b.AddNodes(3, "8/32Gi")
	b.Deploy("large", fx.Spec("5/-", "-/-"), "n1")
	b.Deploy("medium", fx.Spec("3/-", "-/-"), "n2")
	b.Deploy("small", fx.Spec("1/-", "-/-"), "n2", "n2")
	b.Deploy("other", fx.Spec("5/-", "-/-"), "n3")
	c := cluster.Build(&b.Objects)
	return whatif.Today(c).Build(c)
}

func TestADrainMakesRoomOnlyIfPodsMayMove(t *testing.T) {
	m := fragmented()
	if stuck := m.NewDrain(whatif.RoomRules{}).Run(0); len(stuck) != 1 || stuck[0].Node != 0 || m.Pod(stuck[0].Pod).Workload.Name != "large" {
		t.Errorf("with no pod allowed to move, the stuck pods are %+v", stuck)
	}
	m = fragmented()
	if stuck := m.NewDrain(whatif.RoomRules{MayMove: anyPod}).Run(0); len(stuck) > 0 || workloads(m, m.PodsToDrain(1)) != "large medium" {
		t.Errorf("the stuck pods are %+v, and n2 has %q", stuck, workloads(m, m.PodsToDrain(1)))
	}
}

func TestTheRulesChooseTheVictims(t *testing.T) {
	keep := func(workload string) func() func(*cluster.Pod) bool {
		return func() func(*cluster.Pod) bool {
			return func(pod *cluster.Pod) bool { return workload != "" && pod.Workload.Name != workload }
		}
	}
	for name, test := range map[string]struct {
		rules whatif.RoomRules
		want  string
	}{
		"the smallest":               {whatif.RoomRules{MayMove: anyPod}, "small small"},
		"the fewest":                 {whatif.RoomRules{MayMove: anyPod, FewestVictims: true}, "medium"},
		"a budget keeps the first":   {whatif.RoomRules{MayMove: anyPod, FewestVictims: true, NewBudget: keep("medium")}, "small small"},
		"a budget keeps all of them": {whatif.RoomRules{MayMove: anyPod, FewestVictims: true, NewBudget: keep("")}, ""},
	} {
		m := fragmented()
		large := m.PodsToDrain(0)[0]
		m.SetStatus(0, placement.Closed)
		m.Bind(large, placement.Nowhere)
		before := placements(m)
		room, placed := (&whatif.RoomMaker{Model: m, Rules: test.rules}).Place(large)
		if got := workloads(m, room.Victims); got != test.want || placed != (test.want != "") {
			t.Errorf("%s: the victims are %q, want %q", name, got, test.want)
		}
		if placed == slices.Equal(placements(m), before) {
			t.Errorf("%s: placed is %t, and the pods went from %v to %v", name, placed, before, placements(m))
		}
	}
}

func TestADrainKeepsAPodBesideTheOneThatItsAffinitySelects(t *testing.T) {
	b := fx.New()
	b.AddNodes(3, "8/32Gi")
	b.Deploy("cache", fx.Spec("1/1Gi", "-/-"), "n1")
	spec := fx.Spec("1/1Gi", "-/-")
	spec.Affinity = fx.Affinity("cache", corev1.LabelHostname)
	b.Deploy("web", spec, "n1")
	c := cluster.Build(&b.Objects)
	m := whatif.Today(c).Build(c)
	drain := m.NewDrain(whatif.RoomRules{})
	drain.KeepAffinity = m.PodsWithAffinity()
	stuck := drain.Run(0)
	if got := workloads(m, drain.KeepAffinity); got != "web" || len(stuck) > 0 || m.NodeOf(0) != m.NodeOf(1) {
		t.Errorf("the pods with affinity are %q, the stuck ones %+v, and the nodes %v", got, stuck, placements(m))
	}
}

func TestANewNodeHasTheExamplesDaemons(t *testing.T) {
	b := fx.New()
	b.AddNodes(1, "8/32Gi")
	b.Deploy("web", fx.Spec("4/1Gi", "-/-"), "n1")
	b.Add("DaemonSet", "logs", fx.Spec("1/1Gi", "-/-"), "n1")
	c := cluster.Build(&b.Objects)
	today := whatif.Today(c)
	grown, ids := today.WithNewNodes(c, today.TemplateOf(c.Nodes[0]), 2)
	m := grown.Build(c)
	for _, n := range ids {
		if free := m.Free(n); free != (cluster.Amounts{7 * cluster.Core, 31 * cluster.GiB}) || m.Status(n) != placement.Gone {
			t.Errorf("node %d has %v free, and the status %d", n, free, m.Status(n))
		}
	}
	if len(ids) != 2 || len(today.Pods) != 2 {
		t.Errorf("there are %d new nodes, and the original layout has %d pods", len(ids), len(today.Pods))
	}
}
