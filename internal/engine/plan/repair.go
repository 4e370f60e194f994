package plan

import (
	"cmp"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	// mostRepairs bounds the rounds of repair. A plan that is still unsafe after them is withdrawn as a whole.
	mostRepairs = 12
	// fewNodes is the share of the kept nodes that may be added to them in place of changing sizes. New sizes
	// mean a new placement with new coincidences, and in a large cluster some coincidence is almost certain.
	fewNodes = 0.02
)

// rehearseAndRepair plays the whole history on the plan, and repairs it until it has no new incident.
// It can still be unsafe in the end, if what the policy adopts causes an incident by itself.
func (p *Plan) rehearseAndRepair() error {
	r := &repairer{Plan: p}
	for round := 0; ; round++ {
		result, incidents, err := rehearsal.RunForIncidents(rehearsal.Input{Cluster: p.cluster, Usage: p.usage, Policy: p.policy}, p.changes())
		if err != nil {
			return err
		}
		p.Rehearsal = result
		if len(incidents) == 0 || p.withdrawn != "" {
			return nil
		}
		if round == mostRepairs || !r.repair(incidents) {
			r.withdrawAll(incidents[0])
		}
	}
}

// repairer corrects a plan, round after round.
type repairer struct {
	*Plan
	// roomNodes is how many nodes the last round kept for pods that found no room. It doubles while that is not enough.
	roomNodes int
}

// repair makes the cheapest correction that addresses the incidents, and reports whether there was any to make.
func (r *repairer) repair(incidents []rehearsal.Incident) bool {
	var onFullNodes, ownLimit, noRoom []rehearsal.Incident
	for _, incident := range incidents {
		switch {
		case incident.Crowded:
			onFullNodes = append(onFullNodes, incident)
		case incident.Kind == v1alpha1.EventOOMKilled || incident.Kind == v1alpha1.EventStarved:
			ownLimit = append(ownLimit, incident)
		default:
			noRoom = append(noRoom, incident)
		}
	}
	resized := r.withdraw(ownLimit)
	if !r.fewNodesAffected(onFullNodes) {
		resized = r.coverPeaks(onFullNodes) || resized
	}
	if !resized && r.keepNodes(onFullNodes, noRoom) {
		return true
	}
	if !resized && !r.coverPeaks(onFullNodes) && !r.withdraw(incidents) && !r.withdrawNeighbours(onFullNodes) {
		return false
	}
	r.searchAgain()
	return true
}

func (r *repairer) fewNodesAffected(incidents []rehearsal.Incident) bool {
	affected := map[string]bool{}
	for _, incident := range incidents {
		affected[incident.Node] = true
	}
	return float64(len(affected)) <= fewNodes*float64(r.keptNodes())
}

func (r *repairer) keptNodes() int {
	return len(slices.DeleteFunc(slices.Clone(r.nodes.Nodes), retirement.Verdict.Retired))
}

// searchAgain chooses the nodes for the new sizes. The nodes that earlier rounds kept are forgotten.
func (r *repairer) searchAgain() {
	r.repairs = slices.DeleteFunc(r.repairs, func(repair v1alpha1.Repair) bool { return repair.Action == v1alpha1.RepairKeepNode })
	r.retire(r.settle())
}

func (r *repairer) note(action v1alpha1.RepairAction, object cluster.Ref, incident rehearsal.Incident) {
	r.repairs = slices.DeleteFunc(r.repairs, func(repair v1alpha1.Repair) bool { return action == v1alpha1.RepairWithdraw && repair.Object == object })
	r.repairs = append(r.repairs, v1alpha1.Repair{Action: action, Object: object, Incident: describe(incident)})
}

// describe words an incident so that it can follow "in the rehearsal,".
func describe(incident rehearsal.Incident) string {
	what := map[v1alpha1.EventKind]string{
		v1alpha1.EventOOMKilled: "was OOM-killed", v1alpha1.EventKernelKilled: "was killed when its node ran out of memory",
		v1alpha1.EventEvicted: "was evicted for lack of memory", v1alpha1.EventPreempted: "was preempted",
		v1alpha1.EventStarved: "was short of CPU", v1alpha1.EventStranded: "stayed Pending",
	}[incident.Kind]
	when := incident.Time.Format("Jan 2 at 15:04 MST")
	if incident.Victim == nil || what == "" {
		return fmt.Sprintf("%s had a new incident (%s) on %s", incident.Object, incident.Kind, when)
	}
	return fmt.Sprintf("a pod of %s %s on %s", incident.Victim.Ref, what, when)
}

func hasOwnSizes(incident rehearsal.Incident) bool {
	return incident.Victim != nil && !incident.Victim.Past
}

// coverPeaks raises the victims' requests. The kernel and the kubelet take only from pods that use more than they request.
func (r *repairer) coverPeaks(incidents []rehearsal.Incident) (changed bool) {
	for _, incident := range incidents {
		if hasOwnSizes(incident) && r.sizes.CoverPeak(incident.Victim, incident.Resource, "with less, in the rehearsal "+describe(incident)) {
			r.note(v1alpha1.RepairCoverPeak, incident.Victim.Ref, incident)
			changed = true
		}
	}
	return changed
}

// withdraw leaves the victims as they are today.
func (r *repairer) withdraw(incidents []rehearsal.Incident) (changed bool) {
	for _, incident := range incidents {
		if hasOwnSizes(incident) {
			changed = r.withdrawFor(incident, incident.Victim) || changed
		}
	}
	return changed
}

// withdrawNeighbours leaves as they are today the workloads that share a node with a victim.
func (r *repairer) withdrawNeighbours(incidents []rehearsal.Incident) (changed bool) {
	podsOn := r.podsByNode()
	for _, incident := range incidents {
		var neighbours []*cluster.Workload
		if node := r.cluster.Node(incident.Node); node != nil {
			for _, id := range podsOn[node.Index] {
				neighbours = append(neighbours, r.pods[id].Workload)
			}
		}
		changed = r.withdrawFor(incident, neighbours...) || changed
	}
	return changed
}

func (r *repairer) withdrawFor(incident rehearsal.Incident, workloads ...*cluster.Workload) bool {
	withdrawn := r.sizes.Withdraw("its new sizes were withdrawn, because in the rehearsal "+describe(incident), workloads...)
	for _, w := range withdrawn {
		r.note(v1alpha1.RepairWithdraw, w.Ref, incident)
	}
	return len(withdrawn) > 0
}

func (r *repairer) withdrawAll(incident rehearsal.Incident) {
	r.withdrawn = "the plan was withdrawn, because in the rehearsal " + describe(incident)
	r.sizes.Withdraw(r.withdrawn, r.cluster.Workloads...)
	r.repairs = nil
	r.note(v1alpha1.RepairWithdrawAll, cluster.Ref{}, incident)
	r.retire(r.settle())
}

// keepNodes keeps, for each node that ran short, the node from which the most would have moved onto
// it. For the pods that found no room, it keeps nodes that they can use. It reports whether it kept any.
func (r *repairer) keepNodes(onFullNodes, noRoom []rehearsal.Incident) bool {
	pods := r.laidPods(r.tried[r.adopted].layout)
	search := retirement.New(r.laid, r.policy, pods)
	reasons := map[placement.NodeID]string{}
	keep := func(n placement.NodeID, incident rehearsal.Incident) {
		if n != placement.Nowhere && reasons[n] == "" {
			reasons[n] = "without it, in the rehearsal " + describe(incident)
			r.note(v1alpha1.RepairKeepNode, r.cluster.Nodes[n].Ref(), incident)
		}
	}
	podsOn, relieved := r.podsByNode(), map[string]bool{}
	for _, incident := range onFullNodes {
		if relieved[incident.Node] {
			continue
		}
		relieved[incident.Node] = true
		source := placement.Nowhere
		if node := r.cluster.Node(incident.Node); node != nil {
			source = r.largestSource(podsOn[node.Index], incident.Resource)
		}
		if source == placement.Nowhere {
			noRoom = append(noRoom, incident)
		}
		keep(source, incident)
	}
	r.keepRoom(noRoom, pods, func(victim placement.PodID, incident rehearsal.Incident) placement.NodeID {
		n := search.SpareFor(victim, r.nodes, func(n placement.NodeID) bool { return reasons[n] != "" })
		keep(n, incident)
		return n
	})
	if len(reasons) > 0 {
		r.nodes = search.Keep(r.nodes, reasons)
	}
	return len(reasons) > 0
}

// keepRoom keeps nodes for the pods that found no room, twice as many in each round. The scheduler spreads
// small pods, so a large one is sure of a node only if the average node has room for it. A round takes long
// in a large cluster, so that gets so much room at once, but at most one node for each pod that was Pending.
func (r *repairer) keepRoom(noRoom []rehearsal.Incident, pods []placement.Pod, keepFor func(placement.PodID, rehearsal.Incident) placement.NodeID) {
	if len(noRoom) == 0 {
		return
	}
	r.roomNodes = max(1, 2*r.roomNodes)
	large := fewNodes*float64(r.keptNodes()) >= 1
	var kept, pending int
	var added cluster.Amounts
	for _, incident := range noRoom {
		victim := slices.IndexFunc(pods, func(pod placement.Pod) bool { return pod.Workload == incident.Victim && !pod.PerNode })
		if victim < 0 {
			continue
		}
		pending += incident.Count
		tooLittle := func() bool { return !incident.Deficit.Plus(pods[victim].Shape.Requests.Times(kept)).Within(added) }
		for kept < r.roomNodes || (large && kept < pending && tooLittle()) {
			n := keepFor(placement.PodID(victim), incident)
			if n == placement.Nowhere {
				break
			}
			kept++
			added = added.Plus(r.cluster.Nodes[n].Allocatable)
		}
	}
}

// largestSource returns the drained node that the pod with the highest peak among these comes from, or Nowhere.
func (r *repairer) largestSource(pods []placement.PodID, resource cluster.Resource) placement.NodeID {
	pods = slices.DeleteFunc(slices.Clone(pods), func(id placement.PodID) bool {
		from := r.pods[id].Node
		if from == nil {
			return true
		}
		verdict := r.nodes.Nodes[from.Index]
		return verdict.Cause == v1alpha1.CauseRehearsal || (!verdict.Retired() && !verdict.Emptied)
	})
	if len(pods) == 0 {
		return placement.Nowhere
	}
	peak := func(id placement.PodID) float64 {
		return r.useOf(r.pods[id], resource, func(l usage.Levels) float64 { return l.Peak })
	}
	largest := slices.MaxFunc(pods, func(a, b placement.PodID) int { return cmp.Compare(peak(a), peak(b)) })
	return placement.NodeID(r.pods[largest].Node.Index)
}

// podsByNode returns the pods that the plan leaves on each node.
func (p *Plan) podsByNode() [][]placement.PodID {
	podsOn := make([][]placement.PodID, len(p.cluster.Nodes))
	for id, n := range p.nodes.Placement {
		if n != placement.Nowhere {
			podsOn[n] = append(podsOn[n], placement.PodID(id))
		}
	}
	return podsOn
}
