package rollout

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
)

// CheckDrain simulates a whole drain with the pods that are there now, before any of its nodes is cordoned.
// It makes the choices that NextStep would, and says which pod would be stuck, or returns "".
// A spare is a node that is cordoned for the drain but stays in the cluster, so it can be uncordoned to take a pod.
func CheckDrain(c *cluster.Cluster, p *policy.Policy, closed CordonedNodes) string {
	d := newDrain(c, p, closed)
	for _, name := range slices.Concat(closed.Retiring, closed.Spares) {
		d.model.SetStatus(d.nodeID(name), placement.Closed)
	}
	for _, id := range d.podsToMove() {
		pod, mark := d.model.Pod(id).Pod, d.model.Mark()
		onReopenedSpare := d.model.Status(d.model.NodeOf(id)) == placement.Open
		if pod.Shape.Colocated() || onReopenedSpare || d.model.Evict(id) || d.placeOnFirstRoom(id) {
			continue
		}
		if d.isSpare(pod.NodeName) {
			d.model.Undo(mark) // The pod stays on its spare.
			continue
		}
		if !d.placeOnSpare(id) {
			return fmt.Sprintf("pod %s would have nowhere to go", pod)
		}
	}
	return ""
}

// placeOnFirstRoom places an unbound pod on the first node where smaller pods can make room, and reports whether there is one.
// It ignores disruption budgets, because in time they let every pod go.
func (d *drain) placeOnFirstRoom(id placement.PodID) bool {
	maker := whatif.RoomMaker{Model: d.model.Model, Rules: d.roomRules()}
	maker.Rules.Candidates = 1
	_, placed := maker.Place(id)
	return placed
}

// placeOnSpare reopens the first closed spare that an unbound pod fits on, and reports whether there is one.
func (d *drain) placeOnSpare(id placement.PodID) bool {
	for _, name := range d.closed.Spares {
		if n := d.nodeID(name); d.model.Status(n) == placement.Closed && d.model.Check(id, n) == 0 {
			d.model.SetStatus(n, placement.Open)
			d.model.Bind(id, n)
			return true
		}
	}
	return false
}
