package simulator

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/online"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// minOnlineSyncInterval bounds how often an OnlinePool syncs, however short its window is.
const minOnlineSyncInterval = 30 * time.Second

// onlinePoolController is the controller of the scenario's OnlinePool. It sets the overcommit ratios, taints hot nodes and
// moves pods off them, with the code that the real controller runs. An overcommit ratio is the allocatable that a node
// advertises to the scheduler, divided by its real one. A node is hot if its measured use is over the pool's threshold, and
// the node's heat says why.
type onlinePoolController struct {
	sim  *simulation
	pool v1alpha1.OnlinePool
	// members is indexed by node ID. It has nil for a node that the pool does not select, or has not seen yet.
	members []*onlinePoolMember
	outcome v1alpha1.OnlineOutcome
	// lastRatioMessage is what the timeline last said about the ratios.
	lastRatioMessage string
	// lastMoveSearch is when pods to move were last searched for.
	lastMoveSearch time.Duration
}

// onlinePoolMember is the controller's state for one node of the pool.
type onlinePoolMember struct {
	// advertiser decides how much allocatable the node shows the scheduler.
	advertiser online.Advertiser
	// pinsCPUs is whether the kubelet's CPU manager gives pods CPUs of their own. It is nil if that is unknown.
	pinsCPUs *bool
}

func newOnlinePoolController(s *simulation, spec *v1alpha1.OnlinePoolSpec) *onlinePoolController {
	return &onlinePoolController{sim: s, pool: v1alpha1.OnlinePool{ObjectMeta: metav1.ObjectMeta{Name: "online"}, Spec: *spec}}
}

// sync runs the agent of every node and then the controller. It sets a timer to do so twice in each HotNodes.Window.
func (c *onlinePoolController) sync() {
	s := c.sim
	interval := max(c.pool.Spec.HotNodes.Window.Duration/2, minOnlineSyncInterval)
	nodes := s.nodesWhere((*node).registered)
	objects := make([]*v1alpha1.ColocationNode, len(s.nodes))
	facts := &online.Facts{}
	for _, n := range nodes {
		objects[n.id] = &n.ensureAgent(interval).object
		c.joinIfSelected(n)
		if c.member(n) != nil {
			member := online.Member{ColocationNode: objects[n.id], Advertised: n.view.Advertised(), FromKarpenter: n.spec.FromKarpenter()}
			facts.Members = append(facts.Members, member)
		}
	}
	runAgents(nodes, c.updateHeat)
	c.pool.Status = online.Review(s.date(), &c.pool, facts)
	c.recordRatios()
	for _, n := range nodes {
		c.advertise(n)
	}
	c.coolHotNodes(facts.Nodes(), objects)
	s.after(interval, c.sync)
}

// member returns nil for a node that is not in the pool.
func (c *onlinePoolController) member(n *node) *onlinePoolMember {
	if int(n.id) >= len(c.members) {
		return nil
	}
	return c.members[n.id]
}

// joinIfSelected adds a node with an agent to the pool. A node's labels do not change, so it never leaves again.
func (c *onlinePoolController) joinIfSelected(n *node) {
	if c.member(n) != nil || online.PoolOf([]v1alpha1.OnlinePool{c.pool}, n.spec.Labels) == nil {
		return
	}
	m := &onlinePoolMember{}
	if settings := c.sim.scenario.KubeletSettings(n.spec); settings != nil && settings.CPUManagerPolicy != "" {
		m.pinsCPUs = new(settings.CPUManagerPolicy != "none")
	}
	for len(c.members) <= int(n.id) {
		c.members = append(c.members, nil)
	}
	c.members[n.id] = m
	n.agent.object.Spec.OnlinePool = c.pool.Name
	n.agent.object.Spec.HotNodes = &c.pool.Spec.HotNodes
}

// recordRatios copies the ratios in force to the outcome, and records an event if their message has changed.
func (c *onlinePoolController) recordRatios() {
	ratios := online.InForce(&c.pool)
	c.outcome.Ratios = v1alpha1.OvercommitRatios{CPU: ratios[cpu], Memory: ratios[memory]}
	condition := meta.FindStatusCondition(c.pool.Status.Conditions, v1alpha1.ConditionOvercommitting)
	c.outcome.Refusal = ""
	if online.Refused(condition) {
		c.outcome.Refusal = condition.Message
	}
	if c.pool.Spec.Overcommit != nil && condition.Message != c.lastRatioMessage {
		c.lastRatioMessage = condition.Message
		c.sim.log.add(nil, v1alpha1.Event{Kind: v1alpha1.EventRatio, Cause: strings.TrimSuffix(condition.Message, ".")})
	}
}

// updateHeat taints a node of the pool that its agent reports as hot, and removes the taint once the node is cool.
func (c *onlinePoolController) updateHeat(n *node) {
	if c.member(n) == nil {
		return
	}
	heat := online.Heat(c.sim.date(), &n.agent.object)
	n.agent.object.Status.Heat = heat
	changed := n.setTaint(corev1.Taint{Key: v1alpha1.HotTaint, Effect: corev1.TaintEffectPreferNoSchedule}, heat != nil)
	switch {
	case changed && heat != nil:
		c.outcome.Heated++
		c.sim.log.nodeEvent(v1alpha1.EventTainted, n, "it is hot: %s", heat.Message)
	case changed:
		c.sim.log.nodeEvent(v1alpha1.EventUntainted, n, "it is no longer hot")
	}
}

// advertise sets the allocatable that the scheduler sees on a registered node. It must be called whenever the node's pods
// or the ratios change.
func (c *onlinePoolController) advertise(n *node) {
	m := c.member(n)
	if m == nil {
		return
	}
	s := c.sim
	ratios := online.InForce(&c.pool)
	if ratios == (online.Ratios{1, 1}) && n.view.Surplus == (cluster.Amounts{}) {
		return // The node is not overcommitted and is not to be, so it goes on advertising what it has.
	}
	h := online.NodeResources{Real: n.view.Allocatable, Advertised: n.view.Advertised(), Requested: n.requested(), PinsCPUs: m.pinsCPUs}
	for _, p := range n.pods {
		h.Exclusive += p.shape.ExclusiveCPU()
	}
	h.Incoming = c.missingDaemonRequests(n)
	// The simulated controller is never late. It therefore passes a settle time of 0, and stops counting a pod's requests as
	// soon as the pod has left.
	offer := m.advertiser.Advertise(s.date(), 0, h, ratios).Allocatable
	if offer == h.Advertised {
		return
	}
	n.view.Surplus = offer.Minus(h.Real)
	s.model.UpdateNodeSize(n.id)
	if !offer.Within(h.Advertised) {
		s.scheduler.retry = true
	}
}

// missingDaemonRequests sums the requests of the DaemonSet pods that a node should have and lacks.
func (c *onlinePoolController) missingDaemonRequests(n *node) (requests cluster.Amounts) {
	shapes := c.sim.shapes
	for _, slot := range n.daemons {
		requests = requests.Plus(shapes.Reserved(slot.Pod).Requests)
	}
	for _, p := range n.pods {
		if p.PerNode {
			requests = requests.Minus(shapes.Reserved(p.slot.Pod).Requests)
		}
	}
	return requests.Max(cluster.Amounts{})
}

// coolHotNodes evicts pods from the members that have been hot for too long. It searches at most once in each window.
// The second argument has the ColocationNodes of all nodes, indexed by node ID.
func (c *onlinePoolController) coolHotNodes(members, all []*v1alpha1.ColocationNode) {
	s, pool := c.sim, &c.pool
	now := s.date()
	due := online.Due(now, pool, members)
	if len(due) == 0 || s.now-c.lastMoveSearch < pool.Spec.HotNodes.Window.Duration {
		return
	}
	var round *online.Round
	if why := online.WhyNoMoves(now, pool, all); why != "" {
		round = online.Stuck(due, why)
	} else {
		c.lastMoveSearch = s.now
		round = online.FindMoves(now, pool, due, &online.Snapshot{Cluster: s.scenario.Cluster, Model: s.model.Model, Nodes: all, Health: c.lifeOf})
	}
	for _, stuck := range round.Stuck {
		if !slices.Contains(pool.Status.Stuck, stuck) {
			ref := cluster.Ref{APIVersion: "v1", Kind: "Node", Name: stuck.Name}
			s.log.add(nil, v1alpha1.Event{Kind: v1alpha1.EventStaysHot, Object: ref, Node: stuck.Name, Cause: stuck.Reason})
		}
	}
	pool.Status = round.Into(now, pool.Status)
	c.outcome.Moves += len(round.Moves)
	for _, move := range round.Moves {
		p := s.pods[move.ID]
		s.log.podEvent(v1alpha1.EventMoved, p, "its node is hot, and %s has room to stay cool", move.To)
		s.deletePod(p, s.scenario.PodStop, "was moved off "+move.From)
	}
}

// lifeOf returns a pod's creation time, its readiness and the number of ready replicas of its workload. Created is the zero
// time for a pod that was not created during the simulation, because such a pod counts as older than the history.
func (c *onlinePoolController) lifeOf(id placement.PodID) online.PodHealth {
	p := c.sim.pods[id]
	life := online.PodHealth{Ready: p.ready, ReadyReplicas: p.workload.ready}
	if p.isNew() {
		life.Created = c.sim.start.Add(p.createdAt)
	}
	return life
}
