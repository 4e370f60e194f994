package simulator

import (
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

func TestAnAddedNodeRunsItsDaemonsAndTakesTheMovedPods(t *testing.T) {
	in := newInput(t, buildCluster(arguments{}, `nodes 2 size=4/8Gi
		DaemonSet agent requests=100m/256Mi on=n1,n2 use=0.05/200Mi
		Deployment web requests=3/1Gi on=n1,n2 use=0.2/500Mi`))
	replaced := in.cluster.Node("n2")
	changes := &change.Set{}
	changes.RemoveNode(replaced)
	if without := must(in.rehearseChanges(changes, checkedOptions(t))).Planned; without.Totals.Stranded != 1 {
		t.Fatalf("without a new node, one pod must find no room: %+v", without.Totals)
	}

	changes.AddedNodes = []*cluster.Node{replaced.Sibling("added")}
	for _, pod := range replaced.Pods {
		changes.Move(pod, "added")
	}
	var podsOnAdded int
	o := checkedOptions(t)
	checkInvariants := o.afterSettle
	o.afterSettle = func(s *simulation) {
		checkInvariants(s)
		if s.variant.Changes == changes {
			podsOnAdded = len(s.nodes[len(s.nodes)-1].pods)
		}
	}
	result := must(in.rehearseChanges(changes, o))
	planned := result.Planned.Totals
	if planned.Incidents != 0 || planned.Nodes != 2 || planned.MonthlyCost != result.Today.Totals.MonthlyCost || podsOnAdded != 2 {
		t.Errorf("the added node has %d pods, and the totals are %+v", podsOnAdded, planned)
	}
}
