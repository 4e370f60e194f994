package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// Step is what a drain does next. The zero value means that it is done.
type Step struct {
	// Evict lists pods that each have somewhere to go.
	Evict []*cluster.Pod
	// Hold is set if they are leaving a kept node to make room there. It must be cordoned until they have gone.
	Hold *cluster.Node
	// Forbidden lists the nodes that the scheduler might choose for them, although they have another
	// OS, architecture or capacity type. These must be cordoned until the pods have been replaced.
	Forbidden []*cluster.Node
	// Release is a spare that has to take pods again before the drain can go on.
	Release *cluster.Node
	// Wait says what is in the way for now, and Stuck what will stay in the way.
	Wait, Stuck string
}

// drain is one decision in the making.
type drain struct {
	*scene
	policy *policy.Policy
	// spent counts the evictions under each budget, and disturbed marks the workloads with none that lose a pod.
	spent     map[*cluster.Budget]int
	disturbed map[*cluster.Workload]bool
}

func newDrain(c *cluster.Cluster, p *policy.Policy) *drain {
	d := &drain{scene: newScene(c, nil), policy: p, spent: map[*cluster.Budget]int{}, disturbed: map[*cluster.Workload]bool{}}
	d.model.KeepPlatforms(p)
	return d
}

// leaving returns the pods that have to move, largest first. A spare keeps those that may not.
func (d *drain) leaving(closed Closed) []placement.PodID {
	drained := closed.Drained()
	return d.largestFirst(func(id placement.PodID) bool {
		pod := d.pods[id].Pod
		return slices.Contains(drained, pod.NodeName) && (!slices.Contains(closed.Spares, pod.NodeName) || pinOf(pod, d.policy) == "")
	})
}

// NextStep takes up to size pods off the nodes, which must be cordoned, largest first.
func NextStep(c *cluster.Cluster, p *policy.Policy, closed Closed, size int) Step {
	d := newDrain(c, p)
	step := d.next(c, closed, size)
	// A node that is cordoned for one pod may be where another has to go, so only pods with the same forbidden nodes go together.
	for i, pod := range step.Evict {
		forbidden := d.forbiddenNodes(c, pod)
		if i > 0 && !slices.Equal(forbidden, step.Forbidden) {
			step.Evict = step.Evict[:i]
			break
		}
		step.Forbidden = forbidden
	}
	return step
}

// forbiddenNodes returns the nodes that only their platform keeps a pod from.
func (d *drain) forbiddenNodes(c *cluster.Cluster, pod *cluster.Pod) (nodes []*cluster.Node) {
	for _, id := range d.podsOf[pod.Workload] {
		if d.pods[id].Pod == pod {
			nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(node *cluster.Node) bool { return !d.model.OnlyPlatformDiffers(id, placement.NodeID(node.Index)) })
		}
	}
	return nodes
}

func (d *drain) next(c *cluster.Cluster, closed Closed, size int) (step Step) {
	p, spares := d.policy, closed.Spares
	for _, id := range d.leaving(closed) {
		pod, mark := d.pods[id].Pod, d.model.Mark()
		switch pin := pinOf(pod, p); {
		case len(step.Evict) == size:
			return step
		case pin != "":
			return Step{Stuck: fmt.Sprintf("pod %s holds node %s: %s", pod, pod.NodeName, pin)}
		case pod.Shape.Colocated() || d.schedule(id): // batch waits for room, as it always may
			if d.spend(pod) {
				step.Evict, step.Wait = append(step.Evict, pod), ""
			} else if len(step.Evict) == 0 {
				step.Wait = cmp.Or(step.Wait, fmt.Sprintf("the disruption budget of pod %s, or a replica that is not ready, allows no eviction", pod))
			}
		case len(step.Evict) > 0 || step.Wait != "": // smaller pods must not take the room that it will need
			return step
		default:
			d.model.Undo(mark)
			if step, found := d.makeRoom(c, id, spares); found || !slices.Contains(spares, pod.NodeName) {
				return step
			}
		}
	}
	return step
}

// largestFirst returns those of the pods that a drain would move.
func (d *drain) largestFirst(include func(placement.PodID) bool) (ids []placement.PodID) {
	for id, pod := range d.pods {
		if !pod.PerNode && !pod.Terminating && include(placement.PodID(id)) {
			ids = append(ids, placement.PodID(id))
		}
	}
	slices.SortStableFunc(ids, func(a, b placement.PodID) int { return cmp.Compare(d.size(b), d.size(a)) })
	return ids
}

func (d *drain) size(id placement.PodID) float64 {
	return d.pods[id].Shape.Requests.Share(d.allocatable)
}

// spend reports whether the pod's budget allows it to go too. Without one, a workload loses one pod at a time, and none while another is not ready.
func (d *drain) spend(pod *cluster.Pod) bool {
	if len(pod.Budgets) == 0 {
		starting := func(other *cluster.Pod) bool { return other.Bound() && !other.Ready }
		if w := pod.Workload; !pod.Shape.Colocated() && (d.disturbed[w] || (pod.Ready && w.Replicated() && slices.ContainsFunc(w.LivePods(), starting))) {
			return false
		}
		d.disturbed[pod.Workload] = true
		return true
	}
	b := pod.Budgets[0]
	allowed := b.Allowed
	// A rollout can put a lone replica on a node that is to go. Its second replica then satisfies the budget.
	if Surges(pod) && b.Replicas == 1 {
		allowed = max(allowed, b.Health(2, 2).Allowed)
	}
	if len(pod.Budgets) > 1 || (pod.Ready && d.spent[b] >= allowed) {
		return false
	}
	d.spent[b]++
	return true
}

// makeRoom finds the fewest smaller pods to move off one node so that a large one fits there, or else a spare that it fits on.
func (d *drain) makeRoom(c *cluster.Cluster, large placement.PodID, spares []string) (best Step, found bool) {
	pod, mark := d.pods[large].Pod, d.model.Mark()
	defer d.model.Undo(mark)
	d.model.Bind(large, placement.Nowhere)
	for _, node := range c.Nodes {
		trial, before := &drain{spent: maps.Clone(d.spent), disturbed: maps.Clone(d.disturbed)}, d.model.Mark()
		victims := d.clear(large, placement.NodeID(node.Index), trial.spend)
		d.model.Undo(before)
		if len(victims) > 0 && (best.Hold == nil || len(victims) < len(best.Evict)) {
			best = Step{Hold: node, Evict: victims}
		}
	}
	if best.Hold != nil {
		return best, true
	}
	for _, name := range spares {
		cordoned := placement.Reasons(1<<placement.Unschedulable | 1<<placement.UntoleratedTaint)
		if node := c.Node(name); node != nil && node != pod.Node && !slices.Contains(spares, pod.NodeName) && d.model.Check(large, placement.NodeID(node.Index))&^cordoned == 0 {
			return Step{Release: node}, true
		}
	}
	return Step{Stuck: fmt.Sprintf("pod %s would have nowhere to go: %s", pod, d.model.Explain(large))}, false
}

// clear moves smaller pods off a node until the large one fits there, and returns them.
// If that cannot be done, it moves none. MayGo is asked last about each pod.
func (d *drain) clear(large placement.PodID, node placement.NodeID, mayGo func(*cluster.Pod) bool) (victims []*cluster.Pod) {
	if d.model.Check(large, node) != 1<<placement.Resources {
		return nil
	}
	mark := d.model.Mark()
	d.model.SetStatus(node, placement.Closed)
	for _, id := range d.largestFirst(func(id placement.PodID) bool { return d.model.NodeOf(id) == node }) {
		pod, before := d.pods[id].Pod, d.model.Mark()
		if pinOf(pod, d.policy) != "" || !pod.Ready || d.size(id) >= d.size(large) || pod.Workload.Replicas() < 2 {
			continue
		}
		if !d.schedule(id) || !mayGo(pod) {
			d.model.Undo(before)
			continue
		}
		victims = append(victims, pod)
		if d.model.Check(large, node) == 0 {
			d.model.SetStatus(node, placement.Open)
			return victims
		}
	}
	d.model.Undo(mark)
	return nil
}

// Surges reports whether a pod is its workload's only one, and a second can safely run beside it while it moves.
func Surges(pod *cluster.Pod) bool {
	w := pod.Workload
	return w.Kind == "Deployment" && w.Wanted == 1 && w.MaxReplicas == 0 && pod.Ready && w.Pace(1).Surge > 0 && !disruption.HasOneNodeVolume(pod)
}
