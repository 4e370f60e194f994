package rehearsal

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/online"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// steward is the controller of a scenario's OnlinePool.
type steward struct {
	pool    v1alpha1.OnlinePool
	outcome v1alpha1.OnlineOutcome
	// said is the last that the timeline has of the ratios, and modelled when moves were last tried.
	said     string
	modelled time.Duration
}

// tickOnline runs every agent and then the pool's controller, twice in each window.
func (s *sim) tickOnline() {
	now, pool, facts := s.origin.Add(s.now), &s.steward.pool, &online.Facts{}
	interval := max(pool.Spec.HotNodes.Window.Duration/2, 30*time.Second)
	twins := make([]*v1alpha1.ColocationNode, len(s.nodes))
	for _, n := range s.nodes {
		if !n.present() {
			continue
		}
		twin := &s.agentOf(n, interval).twin
		if twins[n.id] = twin; online.PoolOf([]v1alpha1.OnlinePool{*pool}, n.spec.Labels) != nil {
			twin.Spec.OnlinePool, twin.Spec.HotNodes = pool.Name, &pool.Spec.HotNodes
			facts.Members = append(facts.Members, online.Member{ColocationNode: twin, Advertised: n.view.Advertised(), FromKarpenter: n.spec.FromKarpenter()})
		}
		s.runAgent(n)
		s.judgeHeat(n)
	}
	pool.Status = online.Review(now, pool, facts)
	s.noteRatios()
	for _, n := range s.nodes {
		s.advertise(n)
	}
	s.cool(facts.Nodes(), twins)
	s.after(interval, s.tickOnline)
}

func (s *sim) noteRatios() {
	w := s.steward
	state, ratios := meta.FindStatusCondition(w.pool.Status.Conditions, v1alpha1.ConditionOvercommitting), online.InForce(&w.pool)
	if w.outcome.Ratios, w.outcome.Refusal = (v1alpha1.OvercommitRatios{CPU: ratios[cpu], Memory: ratios[memory]}), ""; online.Refused(state) {
		w.outcome.Refusal = state.Message
	}
	if w.pool.Spec.Overcommit != nil && state.Message != w.said {
		w.said = state.Message
		s.record(nil, v1alpha1.Event{Kind: v1alpha1.EventRatio, Cause: strings.TrimSuffix(w.said, ".")})
	}
}

func (n *node) inOnlinePool() bool { return n.agent != nil && n.agent.twin.Spec.OnlinePool != "" }

func (s *sim) judgeHeat(n *node) {
	if !n.inOnlinePool() {
		return
	}
	heat := online.Heat(s.origin.Add(s.now), &n.agent.twin)
	n.agent.twin.Status.Heat = heat
	switch changed := s.setTaint(n, corev1.Taint{Key: v1alpha1.HotTaint, Effect: corev1.TaintEffectPreferNoSchedule}, heat != nil); {
	case changed && heat != nil:
		s.steward.outcome.Heated++
		s.noteNode(v1alpha1.EventTainted, n, "it is hot: %s", heat.Message)
	case changed:
		s.noteNode(v1alpha1.EventUntainted, n, "it is no longer hot")
	}
}

// advertise does what the controller does whenever a node's pods or ratios change.
func (s *sim) advertise(n *node) {
	if !n.inOnlinePool() || !n.present() {
		return
	}
	h := online.Holdings{Real: n.view.Allocatable, Advertised: n.view.Advertised(), Requested: n.view.Advertised().Minus(s.model.Free(n.id))}
	// The incoming pods are those of the node's DaemonSets that do not run.
	for _, daemon := range n.daemons {
		h.Incoming = h.Incoming.Plus(s.setup.shapeOf(daemon.pod).Requests)
	}
	for _, p := range n.pods {
		h.Exclusive += p.shape.ExclusiveCPU()
		if p.PerNode {
			h.Incoming = h.Incoming.Minus(p.shape.Requests)
		}
	}
	h.Incoming = h.Incoming.Max(cluster.Amounts{})
	if settings := s.settings(n.spec); settings != nil && settings.CPUManagerPolicy != "" {
		h.PinsCPUs = new(settings.CPUManagerPolicy != "none")
	}
	// The simulated controller is never late, so it needs no blocker to keep a new pod from the room of one that leaves.
	offer := n.agent.advertiser.Advertise(s.origin.Add(s.now), 0, h, online.InForce(&s.steward.pool)).Allocatable
	n.view.Surplus = offer.Minus(h.Real)
	s.retry = s.retry || !offer.Within(h.Advertised)
	s.model.Resize(n.id)
}

func (s *sim) cool(members, twins []*v1alpha1.ColocationNode) {
	now, pool := s.origin.Add(s.now), &s.steward.pool
	due := online.Due(now, pool, members)
	if len(due) == 0 || s.now-s.steward.modelled < pool.Spec.HotNodes.Window.Duration {
		return
	}
	round := online.Stuck(due, online.Hopeless(now, pool, twins))
	if round.Stuck[0].Reason == "" {
		s.steward.modelled = s.now
		round = online.Cool(now, pool, due, &online.Scene{Cluster: s.cluster, Model: s.model, Nodes: twins, Life: s.life})
	}
	for _, stuck := range round.Stuck {
		if !slices.Contains(pool.Status.Stuck, stuck) {
			s.record(nil, v1alpha1.Event{Kind: v1alpha1.EventStaysHot, Object: cluster.Ref{APIVersion: "v1", Kind: "Node", Name: stuck.Name}, Node: stuck.Name, Cause: stuck.Reason})
		}
	}
	pool.Status, s.steward.outcome.Moves = round.Into(now, pool.Status), s.steward.outcome.Moves+len(round.Moves)
	for _, move := range round.Moves {
		s.note(v1alpha1.EventMoved, s.pods[move.ID], "its node is hot, and %s has room to stay cool", move.To)
		s.stop(s.pods[move.ID], s.podStop, "was moved off "+move.From)
	}
}

func (s *sim) life(id placement.PodID) online.Life {
	p := s.pods[id]
	life := online.Life{Ready: p.ready, ReadyReplicas: p.workload.ready}
	if p.Pod != p.seat.pod { // today's pods are older than the history
		life.Created = s.origin.Add(p.created)
	}
	return life
}
