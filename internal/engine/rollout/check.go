package rollout

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// CheckDrain plays a whole drain on the pods that are there now, before any of its nodes is cordoned.
// It makes the choices that NextStep would, and says which pod would be stuck, or returns "".
func CheckDrain(c *cluster.Cluster, p *policy.Policy, closed Closed) string {
	d := newDrain(c, p)
	idOf := func(name string) placement.NodeID { return placement.NodeID(c.Node(name).Index) }
	shut := map[placement.NodeID]bool{}
	for _, name := range slices.Concat(closed.Retiring, closed.Spares) {
		shut[idOf(name)] = true
		d.model.SetStatus(idOf(name), placement.Closed)
	}
	for _, id := range d.leaving(closed) {
		pod, mark := d.pods[id].Pod, d.model.Mark()
		if pod.Shape.Colocated() || !shut[d.model.NodeOf(id)] || d.schedule(id) || d.displace(c, id, shut) {
			continue
		}
		if slices.Contains(closed.Spares, pod.NodeName) {
			d.model.Undo(mark)
			continue
		}
		spare := slices.IndexFunc(closed.Spares, func(name string) bool { return shut[idOf(name)] && d.model.Check(id, idOf(name)) == 0 })
		if spare < 0 {
			return fmt.Sprintf("pod %s would have nowhere to go", pod)
		}
		node := idOf(closed.Spares[spare])
		shut[node] = false
		d.model.SetStatus(node, placement.Open)
		d.model.Bind(id, node)
	}
	return ""
}

// displace binds a pod to the first open node that smaller pods can make room on, and reports whether there is one.
func (d *drain) displace(c *cluster.Cluster, large placement.PodID, shut map[placement.NodeID]bool) bool {
	for i := range c.Nodes {
		// In time a disruption budget lets each pod go.
		if node := placement.NodeID(i); !shut[node] && len(d.clear(large, node, func(*cluster.Pod) bool { return true })) > 0 {
			d.model.Bind(large, node)
			return true
		}
	}
	return false
}
