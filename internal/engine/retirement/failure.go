package retirement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// This file checks that the kept nodes survive the failure of a node or a zone. The receiver spareKeeper checks one set of
// nodes to retire. Where the other nodes lack room, it reopens a retired node, which then stays as a spare.

// failureDomain is a set of kept nodes that fail together: one node, or one zone.
type failureDomain struct {
	// name is for messages, such as "zone a".
	name  string
	nodes []nodeID
	// zone is set if the domain is a whole zone. The spares and retired nodes of that zone then fail too.
	zone string
}

// listOpenNodes fills r.open with the kept nodes, emptiest first.
func (r *spareKeeper) listOpenNodes() {
	freeShare := func(n nodeID) float64 {
		free, allocatable := r.model.Free(n), r.cluster.Nodes[n].Allocatable
		share := func(resource cluster.Resource) float64 {
			return float64(free[resource]) / float64(max(1, allocatable[resource]))
		}
		return min(share(cluster.CPU), share(cluster.Memory))
	}
	r.open = r.keptNodes()
	slices.SortStableFunc(r.open, func(a, b nodeID) int { return cmp.Compare(freeShare(b), freeShare(a)) })
}

// failureDomains returns the failures that the policy says the cluster must survive: zones first, and then nodes.
func (r *spareKeeper) failureDomains() []failureDomain {
	if r.policy.Nodes.Survive == v1alpha1.SurviveNone {
		return nil
	}
	var nodes, zones []failureDomain
	nodesByZone := map[string][]nodeID{}
	for _, n := range r.keptNodes() {
		node := r.cluster.Nodes[n]
		nodes = append(nodes, failureDomain{name: "node " + node.Name, nodes: []nodeID{n}})
		if node.Zone != "" && r.policy.Nodes.Survive == v1alpha1.SurviveZone {
			nodesByZone[node.Zone] = append(nodesByZone[node.Zone], n)
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(nodesByZone)) {
		zones = append(zones, failureDomain{name: "zone " + zone, nodes: nodesByZone[zone], zone: zone})
	}
	return append(zones, nodes...)
}

// surviveFailure reopens retired nodes until the pods of a failed domain fit on the other nodes.
// It records a shortfall, or unmet need, for each pod that no retired node would help.
func (r *spareKeeper) surviveFailure(d failureDomain) {
	describe := func(p podID) string {
		return fmt.Sprintf("pod %s would have nowhere to go if %s failed", r.model.Pod(p), d.name)
	}
	spare, unplaced := r.tryFailure(d)
	for spare != nowhere {
		r.reopen(spare, describe(unplaced[0]))
		spare, unplaced = r.tryFailure(d)
	}
	for _, p := range unplaced {
		r.shortfalls = append(r.shortfalls, shortfall{need{workload: r.pods[p].Workload, afterFailure: true}, p, describe(p)})
	}
}

// tryFailure places the pods of a failed domain elsewhere, and leaves the model as it found it. If a retired node would take
// one of those that find no place, it returns that node and that pod. Otherwise it returns nowhere and all of those pods.
func (r *spareKeeper) tryFailure(d failureDomain) (spare nodeID, unplaced []podID) {
	defer r.model.Undo(r.model.Mark())
	inFailedZone := func(n nodeID) bool { return d.zone != "" && r.cluster.Nodes[n].Zone == d.zone }
	r.model.SetStatuses(d.nodes, placement.Gone)
	for _, n := range r.spares {
		if inFailedZone(n) {
			r.model.SetStatus(n, placement.Gone)
		}
	}

	// A failure heeds no budget or annotation. The only pods that are not replaced are those that cannot run elsewhere.
	unplaced = slices.DeleteFunc(r.model.PodsToDrain(d.nodes...), func(p podID) bool {
		return r.pinnedBy(p, cluster.RuleBarePod, cluster.RuleLocalVolume, cluster.RuleUnknownConstraint)
	})
	// One pod's placement can satisfy another's affinity or spread, so the rest are tried again until a round places none.
	for {
		left := r.placeAnywhere(unplaced)
		if len(left) == len(unplaced) {
			break
		}
		unplaced = left
	}
	for _, p := range unplaced {
		if n := r.spareFor(p, r.room[d.nodes[0]], inFailedZone); n != nowhere {
			return n, []podID{p}
		}
	}
	return nowhere, unplaced
}

// placeAnywhere moves each pod to the first kept node that takes it, and returns the pods that none takes.
func (r *spareKeeper) placeAnywhere(pods []podID) (left []podID) {
	gone := func(n nodeID) bool { return r.model.Status(n) == placement.Gone }
	for _, p := range pods {
		r.model.Effort++
		r.model.Bind(p, nowhere)
		if n := r.model.FirstFit(p, r.open, gone); n != nowhere {
			r.model.Bind(p, n)
		} else {
			left = append(left, p)
		}
	}
	return left
}
