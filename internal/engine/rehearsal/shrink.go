package rehearsal

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

const (
	shrinkEvery = time.Minute
	// mostTried bounds the nodes that one scan tries to empty, as both autoscalers' own limits do.
	mostTried = 100

	// Cluster Autoscaler removes a node that has been under this share for this long, and as long after it added one.
	underused   = 0.5
	unneededFor = 10 * time.Minute
)

func (s *sim) fleetChanged() {
	if len(s.fleet.supplies) == 0 || s.fleet.shrinking {
		return
	}
	s.fleet.shrinking = true
	s.after(shrinkEvery, func() {
		if s.fleet.shrinking = false; s.karpenter() {
			s.consolidate()
		} else {
			s.scaleDown()
		}
	})
}

// fullness is the larger of a node's two shares that are requested.
func (s *sim) fullness(n *node) float64 {
	return n.view.Advertised().Minus(s.model.Free(n.id)).Share(n.view.Advertised())
}

// removable returns the nodes that nothing forbids the autoscaler to drain, emptiest first.
func (s *sim) removable(also func(*node) bool) (nodes []*node) {
	for _, n := range s.nodes {
		if n.state != up || !s.fleet.pools[n.pool] || n.view.Cordoned || !also(n) {
			continue
		}
		if len(disruption.NodeBlockers(s.policy, n.spec)) == 0 && !slices.ContainsFunc(n.pods, s.holdsNode) {
			nodes = append(nodes, n)
		}
	}
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(s.fullness(a), s.fullness(b)) })
	return nodes[:min(len(nodes), mostTried)]
}

func (s *sim) holdsNode(p *pod) bool {
	autoscaler := cluster.ClusterAutoscaler
	if s.karpenter() {
		autoscaler = cluster.Karpenter
	}
	// Today's pods are older than the history.
	if isNew := p.Pod != p.seat.pod; isNew && disruption.AutoscalerWaits(autoscaler, p.Pod, s.now-p.created) {
		s.fleetChanged()
		return true
	}
	if !p.PerNode && s.refusesEviction(p) != "" {
		return true
	}
	return len(disruption.Lasting(disruption.EvictionBlockersUnder(autoscaler, s.policy, p.Pod))) > 0
}

// rehouse takes a node out of the model and schedules its pods. It returns those that fit nowhere.
func (s *sim) rehouse(n *node) (left []*pod) {
	s.model.SetStatus(n.id, placement.Gone)
	pods := n.travellers()
	for _, id := range s.model.PodsOn(n.id) { // and those that an earlier what-if has put there
		if p := s.pods[id]; p.node != n {
			pods = append(pods, p)
		}
	}
	pods = slices.DeleteFunc(pods, func(p *pod) bool { return p.phase == leaving || !s.worthANode(p) })
	s.largestFirst(pods)
	for _, p := range pods {
		s.model.Bind(p.id, placement.Nowhere)
		if to := s.model.Schedule(p.id); to == placement.Nowhere {
			left = append(left, p)
		} else {
			s.model.Bind(p.id, to)
		}
	}
	return left
}

func (s *sim) overMinimum(pool string, leaving int) bool {
	return s.poolSize(pool)-leaving > s.policy.Nodes.Groups[pool].Min
}

// scaleDown is Cluster Autoscaler's. It drains one node at a time.
func (s *sim) scaleDown() {
	var unneeded []*node
	for _, n := range s.removable(func(n *node) bool { return s.fullness(n) < underused }) {
		mark := s.model.Mark()
		if len(s.rehouse(n)) == 0 && s.overMinimum(n.pool, 0) {
			unneeded = append(unneeded, n)
		}
		s.model.Undo(mark)
	}
	for _, n := range s.nodes {
		if n.unneeded = min(n.unneeded, s.now); !slices.Contains(unneeded, n) {
			n.unneeded = never
		}
	}
	for _, n := range unneeded {
		s.fleetChanged()
		if s.fleet.removals == 0 && s.now-max(n.unneeded, s.fleet.ordered) >= unneededFor {
			s.fleet.removals++
			s.retire(n, fmt.Sprintf("it is %.0f%% requested, and for %s its pods have fitted elsewhere", 100*s.fullness(n), s.since(n.unneeded)))
		}
	}
}

// retire drains a node and removes it. It ends one of the fleet's removals.
func (s *sim) retire(n *node, cause string) {
	s.drain(n, "by the autoscaler", func(blocker string) {
		if s.fleet.removals--; blocker != "" {
			s.setCordon(n, false)
			s.noteNode(v1alpha1.EventUntainted, n, "the autoscaler has given up: %s", blocker)
		} else if n.state != absent {
			s.discard(n, 0, cause)
		}
		s.fleetChanged()
	})
}

// consolidate is Karpenter's. It deletes as many nodes as each pool's budget allows,
// and if it can delete none, replaces one by a cheaper one.
func (s *sim) consolidate() {
	if s.fleet.removals > 0 || slices.ContainsFunc(s.nodes, func(n *node) bool { return n.state == booting }) {
		return
	}
	candidates := s.removable(func(n *node) bool {
		calm := s.now-n.changed >= time.Duration(s.Assume.Karpenter.ConsolidateAfter)
		if !calm {
			s.fleetChanged()
		}
		return calm
	})
	var doomed []*node
	spent, start := map[string]int{}, s.model.Mark()
	for _, n := range candidates {
		mark := s.model.Mark()
		if spent[n.pool] < s.disruptable(n.pool) && s.overMinimum(n.pool, spent[n.pool]) && len(s.rehouse(n)) == 0 {
			doomed, spent[n.pool] = append(doomed, n), spent[n.pool]+1
		} else {
			s.model.Undo(mark)
		}
	}
	s.model.Undo(start)
	for _, n := range doomed {
		s.fleet.removals++
		s.retire(n, "its pods fit on the other nodes")
	}
	for _, n := range candidates {
		if s.fleet.removals == 0 && s.disruptable(n.pool) > 0 {
			s.replaceByCheaper(n)
		}
	}
}

// disruptable is a pool's budget, less its nodes that are down or being drained.
func (s *sim) disruptable(pool string) int {
	allowed, _ := intstr.GetScaledValueFromIntOrPercent(s.Assume.Karpenter.Budget, s.poolSize(pool), true) // the script has checked it
	for _, n := range s.nodes {
		if n.pool == pool && (n.state == down || (n.state == up && n.view.Cordoned && !n.spec.Cordoned)) {
			allowed--
		}
	}
	return allowed
}

func (s *sim) replaceByCheaper(n *node) {
	mark := s.model.Mark()
	best := s.bestSupply(s.rehouse(n), func(probe *node, left int) bool {
		return left == 0 && probe.cost < n.cost && (probe.pool == n.pool || (s.mayGrow(probe, 0) && s.overMinimum(n.pool, 0)))
	})
	if s.model.Undo(mark); best == nil {
		return
	}
	s.fleet.removals++
	s.setCordon(n, true)
	s.buy(best, "to replace the dearer "+n.spec.Name, func() { s.retire(n, "a cheaper node has taken its place") })
}
