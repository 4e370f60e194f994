package rehearsal

import (
	"cmp"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// newSim builds a cluster as it stands once its setup has been carried out.
func newSim(script *script, setup *setup) *sim {
	s := &sim{script: script, setup: setup, budgets: map[*cluster.Budget]*budget{}, journal: newJournal()}
	s.tickets, s.passengers = slices.Repeat([]ticket{{node: placement.Nowhere}}, len(s.feed.samples)), make([]*pod, len(s.feed.samples))
	var patterns []placement.Pod
	s.addWorkloads(script.demands())
	for _, d := range script.demands() {
		for _, seat := range d.seats {
			patterns = append(patterns, placement.Pod{Pod: setup.layout.Pod(seat.pod), Shape: seat.pod.Shape, Extra: true})
			s.lowest = min(s.lowest, seat.pod.Priority)
		}
	}
	machines := setup.layout.Cluster(s.cluster)
	advertised := machines.Scaled(setup.ratios)
	s.model, s.pods = placement.New(advertised, patterns), make([]*pod, len(patterns))
	s.model.KeepPlatforms(s.policy)
	s.model.Allowed = func(b *cluster.Budget) int { return s.budgets[b].health().Allowed }
	for i := range patterns {
		s.model.Remove(placement.PodID(len(patterns) - 1 - i))
	}
	for i, spec := range s.cluster.Nodes {
		n := s.newNode(placement.NodeID(i), machines.Nodes[i], advertised.Nodes[i], s.daemonsOn(spec))
		switch {
		case setup.retired[spec]:
			s.setState(n, absent)
		case spec.Ready:
			s.setState(n, up)
		default:
			s.setState(n, down)
		}
	}
	s.totals.Nodes = s.totals.FinalNodes
	s.checkDrains()
	s.seatPods()
	s.startFleet()
	return s
}

// checkDrains records an incident for each node that the setup retires although it may not be drained.
// A pod with no controller is left to seatPods, which records that it is lost.
func (s *sim) checkDrains() {
	for _, node := range s.cluster.Nodes {
		if !s.setup.retired[node] {
			continue
		}
		var causes []string
		for _, pin := range disruption.NodeBlockers(s.policy, node) {
			causes = append(causes, pin.Message)
		}
		for _, pod := range node.Pods {
			blockers := disruption.EvictionBlockers(s.policy, pod)
			if len(blockers) > 0 && (!irreplaceable(pod) || s.feed.seats[pod.Index] == nil) {
				causes = append(causes, fmt.Sprintf("pod %s holds it: %s", pod, blockers[0].Message))
			}
		}
		if len(causes) > 0 {
			s.record(nil, v1alpha1.Event{Kind: v1alpha1.EventDrainBlocked, Object: node.Ref(), Node: node.Name, Cause: "the plan retires it, but " + causes[0]})
		}
	}
}

func (s *sim) daemonsOn(spec *cluster.Node) (daemons []*seat) {
	for _, pod := range spec.Pods {
		if seat := s.feed.seats[pod.Index]; seat != nil && pod.PerNode {
			daemons = append(daemons, seat)
		}
	}
	return daemons
}

// seatPods puts each pod where it is today, or where the setup moves it. Any
// that has no such place, or is not welcome there, is placed by the scheduler.
func (s *sim) seatPods() {
	var daemons, changed, homeless []*pod
	for _, seat := range s.feed.seats {
		if seat == nil || (seat.pod.PerNode && (seat.pod.Node == nil || s.setup.retired[seat.pod.Node])) {
			continue
		}
		p := s.newPod(seat, seat.pod)
		p.ailing = !seat.pod.Ready
		p.workload.wanted++
		switch grown := !p.shape.Requests.Within(p.Shape.Requests); {
		case irreplaceable(p.Pod) && p.Node != nil && (s.setup.retired[p.Node] || s.setup.moves[p.Pod] != nil):
			s.turnAway(p, v1alpha1.EventOutage, "it has to leave "+p.NodeName+", and no controller replaces it")
		case grown && p.PerNode:
			daemons = append(daemons, p)
		case grown || s.setup.moves[p.Pod] != nil:
			changed = append(changed, p)
		case !s.seatAt(p, p.Node):
			homeless = append(homeless, p)
		}
	}
	for _, p := range daemons {
		if !s.welcome(p, p.Node) || !s.seatAt(p, p.Node) {
			s.nodes[p.Node.Index].manager.lacksDaemon = true
			s.turnAway(p, v1alpha1.EventStranded, "its new requests do not fit on "+p.NodeName)
		}
	}
	for _, p := range changed {
		if to := cmp.Or(s.setup.moves[p.Pod], p.Node); to == nil || !s.welcome(p, to) || !s.seatAt(p, to) {
			homeless = append(homeless, p)
		}
	}
	s.largestFirst(homeless)
	for _, p := range homeless {
		if id := s.model.Schedule(p.id); p.Waiting() || id == placement.Nowhere || !s.seatAt(p, s.nodes[id].spec) {
			s.enqueue(p)
		}
	}
}

// irreplaceable reports whether the pod has no controller, and does not say that it may be lost.
func irreplaceable(pod *cluster.Pod) bool { return cluster.Pinned(pod.Pins, cluster.RuleBarePod) }

func (s *sim) turnAway(p *pod, kind v1alpha1.EventKind, cause string) {
	s.harm(kind, p, "%s", cause)
	p.workload.queued++ // as stop expects of a pod with no node
	s.stop(p, 0, "")
}

// welcome asks only for room on a pod's own node. On another it leaves out the filters that pods yet to be seated could satisfy.
func (s *sim) welcome(p *pod, spec *cluster.Node) bool {
	for reason := range s.model.Check(p.id, placement.NodeID(spec.Index)).All() {
		if reason == placement.Resources || (spec != p.Node && reason != placement.Spread && reason != placement.PodAffinity) {
			return false
		}
	}
	return true
}

// seatAt starts a pod as one that has been running. It reports whether the node is there.
func (s *sim) seatAt(p *pod, spec *cluster.Node) bool {
	if spec == nil || s.setup.retired[spec] {
		return false
	}
	n := s.nodes[spec.Index]
	s.bind(p, n)
	if p.Waiting() { // it has yet to start, as it would in today's cluster
		p.ailing = false
		s.launch(p)
		return true
	}
	if p.ran = true; n.state != up {
		return true
	}
	p.phase, p.running = started, true
	for i := range p.containers {
		p.containers[i].up, p.containers[i].warm = true, true
	}
	s.setReady(p, !p.ailing)
	return true
}

func (s *sim) largestFirst(pods []*pod) {
	slices.SortStableFunc(pods, func(a, b *pod) int {
		return cmp.Compare(b.shape.Requests.Share(s.allocatable), a.shape.Requests.Share(s.allocatable))
	})
}
