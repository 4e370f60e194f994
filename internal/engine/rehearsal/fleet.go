package rehearsal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

const (
	// growLag is how long an autoscaler takes to notice a Pending pod.
	growLag = 10 * time.Second
	// expendable is the priority under which Cluster Autoscaler buys no node for a pod, and spares none.
	expendable = -10
	// mostNodes is Kubernetes' own limit, which bounds a pool that has no other.
	mostNodes = 5000
)

// fleet is the node autoscaler. It has no supplies if there is none.
type fleet struct {
	supplies []*supply
	// pools are those that it manages.
	pools map[string]bool
	// growing and shrinking say that a scan is due.
	growing, shrinking bool
	// ordered is when it last bought a node, and removals counts those that it is taking away.
	ordered  time.Duration
	removals int
}

// supply is a kind of node that can be bought: one shape, in one zone of one pool.
type supply struct {
	spec    *cluster.Node
	daemons []*seat
	// probe is the next one. Pods are tried on it before it is ordered.
	probe  *node
	bought int
}

func (s *sim) karpenter() bool { return s.Assume.Autoscaler == v1alpha1.AutoscalerKarpenter }

func (s *sim) startFleet() {
	if s.Assume.Autoscaler == v1alpha1.AutoscalerNone {
		return
	}
	type kind struct{ pool, zone, instanceType string }
	seen := map[kind]bool{}
	offer := func(n *node, spec *cluster.Node) {
		if k := (kind{n.pool, spec.Zone, cmp.Or(spec.InstanceType, fmt.Sprint(spec.Capacity))}); !seen[k] {
			seen[k], s.fleet.pools[n.pool] = true, true
			s.fleet.supplies = append(s.fleet.supplies, &supply{spec: spec, daemons: n.daemons})
		}
	}
	managed := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return !n.spec.Worker() })
	if owned := slices.DeleteFunc(slices.Clone(managed), func(n *node) bool { return !n.spec.FromKarpenter() }); s.karpenter() && len(owned) > 0 {
		managed = owned
	}
	s.fleet.pools, s.fleet.ordered = map[string]bool{}, -never
	for _, n := range managed {
		offer(n, n.spec)
	}
	if shapes := s.Assume.Karpenter.Shapes; s.karpenter() {
		for _, name := range slices.Sorted(maps.Keys(shapes)) {
			for _, n := range managed {
				offer(n, s.reshaped(n.spec, name, cluster.AmountsIn(shapes[name])))
			}
		}
	}
	s.fleetChanged()
}

// reshaped returns a node of the same pool and zone, and with the same reservations, of another instance type.
func (s *sim) reshaped(like *cluster.Node, instanceType string, allocatable cluster.Amounts) *cluster.Node {
	spec := like.Sibling(like.Name)
	spec.Capacity, spec.Allocatable = allocatable.Plus(like.Capacity.Minus(like.Allocatable)), allocatable
	for r := range cluster.Resources {
		spec.Surplus[r] = int64(float64(like.Surplus[r]) / float64(max(1, like.Allocatable[r])) * float64(allocatable[r]))
	}
	spec.InstanceType, spec.Labels[corev1.LabelInstanceTypeStable] = instanceType, instanceType
	spec.Labels[poolOfShape] = s.policy.Pool(like)
	return spec
}

// poolOfShape keeps a reshaped node in its pool, where that would otherwise be named after the instance type.
const poolOfShape = "karpenter.sh/nodepool"

// addNode returns an absent node like another. Until it is up, the scheduler sees it with its daemons' room taken.
func (s *sim) addNode(like *cluster.Node, daemons []*seat) *node {
	spec := like.Sibling(fmt.Sprint("probe-", len(s.nodes)))
	view := spec.Scaled(s.setup.ratios)
	for _, seat := range daemons {
		view.Allocatable, view.PodSlots = view.Allocatable.Minus(s.setup.shapeOf(seat.pod).Requests), view.PodSlots-1
	}
	return s.newNode(s.model.AddNode(view), spec, view, daemons)
}

// order boots an absent node, and then calls ready, which may be nil.
func (s *sim) order(n *node, why string, ready func()) {
	s.named.nodes++
	n.spec.Name = fmt.Sprint("new-node-", s.named.nodes)
	s.setState(n, booting)
	s.noteNode(v1alpha1.EventNodeOrdered, n, "%s for pool %s, %s", describeNode(n.spec), n.pool, why)
	s.after(s.nodeBoot, func() {
		if s.outages.zones[n.spec.Zone] > 0 {
			s.discard(n, 0, "it cannot boot in a zone that is lost")
		} else {
			n.view.Allocatable, n.view.PodSlots = n.spec.Scaled(s.setup.ratios).Allocatable, n.spec.PodSlots
			s.model.Resize(n.id)
			s.powerOn(n)
			s.noteNode(v1alpha1.EventNodeUp, n, "it has booted")
		}
		if ready != nil {
			ready()
		}
	})
}

func describeNode(spec *cluster.Node) string {
	text := cmp.Or(spec.InstanceType, fmt.Sprintf("%s CPU and %s", cpu.Format(float64(spec.Allocatable[cpu])), memory.Format(float64(spec.Allocatable[memory]))))
	if spec.Zone != "" {
		text += " in " + spec.Zone
	}
	return text
}

func (s *sim) fleetWanted() {
	if len(s.fleet.supplies) > 0 && !s.fleet.growing && slices.ContainsFunc(s.pending, s.worthANode) {
		s.fleet.growing = true
		s.after(growLag, s.growFleet)
	}
}

func (s *sim) worthANode(p *pod) bool {
	return p.Obstacle == nil && !p.workload.colocated && (s.karpenter() || p.Priority >= expendable)
}

// growFleet buys nodes for the Pending pods that those on their way will not hold.
func (s *sim) growFleet() {
	s.fleet.growing = false
	waiting := slices.DeleteFunc(slices.Clone(s.pending), func(p *pod) bool { return !s.worthANode(p) })
	s.largestFirst(waiting)
	retry, mark := s.retry, s.model.Mark()
	for _, n := range s.nodes {
		if n.state == booting {
			waiting = s.pack(waiting, n)
		}
	}
	for len(waiting) > 0 {
		best := s.bestSupply(waiting, s.mayGrow)
		if best == nil {
			break
		}
		n := best.probe
		left := s.pack(waiting, n)
		first := waiting[slices.IndexFunc(waiting, func(p *pod) bool { return s.model.NodeOf(p.id) == n.id })]
		s.buy(best, fmt.Sprintf("to hold %d of the Pending pods, such as %s", len(waiting)-len(left), first), nil)
		s.model.SetStatus(n.id, placement.Open) // its pods count in the topologies that the next node is chosen by
		waiting = left
	}
	s.model.Undo(mark)
	s.retry = retry // nothing has changed for the scheduler yet
}

func (s *sim) buy(supply *supply, why string, ready func()) {
	n := supply.probe
	supply.probe, supply.bought, s.fleet.ordered = nil, supply.bought+1, s.now
	s.order(n, why, ready)
}

// pack opens a node in the model and binds to it the pods that fit. It returns the others.
func (s *sim) pack(pods []*pod, n *node) (left []*pod) {
	s.model.SetStatus(n.id, placement.Open)
	for _, p := range pods {
		if s.model.FirstFit(p.id, []placement.NodeID{n.id}, nil) == placement.Nowhere {
			left = append(left, p)
		} else {
			s.model.Bind(p.id, n.id)
		}
	}
	return left
}

func (s *sim) poolSize(pool string) (nodes int) {
	for _, n := range s.nodes {
		if n.pool == pool && n.state != absent {
			nodes++
		}
	}
	return nodes
}

func (s *sim) mayGrow(probe *node, _ int) bool {
	most := s.policy.Nodes.Groups[probe.pool].Max
	return s.totals.FinalNodes < mostNodes && (most == nil || s.poolSize(probe.pool) < *most)
}

// bestSupply tries the pods on a node of each kind, and returns nil if none that is acceptable takes any.
// Cluster Autoscaler wastes the least. Karpenter takes the most pods, at the lowest price.
func (s *sim) bestSupply(pods []*pod, acceptable func(probe *node, left int) bool) (best *supply) {
	var bestRank []float64
	for _, supply := range s.fleet.supplies {
		if s.outages.zones[supply.spec.Zone] > 0 {
			continue
		}
		if supply.probe == nil {
			supply.probe = s.addNode(supply.spec, supply.daemons)
		}
		n, mark := supply.probe, s.model.Mark()
		left, free := len(s.pack(pods, n)), s.model.Free(n.id)
		if s.model.Undo(mark); left == len(pods) || !acceptable(n, left) {
			continue
		}
		rank := []float64{float64(left), n.cost, float64(supply.bought)}
		if !s.karpenter() {
			rank[0] = float64(free[cpu])/float64(n.spec.Allocatable[cpu]) + float64(free[memory])/float64(n.spec.Allocatable[memory])
		}
		if best == nil || slices.Compare(rank, bestRank) < 0 {
			best, bestRank = supply, rank
		}
	}
	return best
}
