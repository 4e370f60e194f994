package placement

import (
	"math"
	"slices"
)

// This file is the PodTopologySpread filter. The receiver cycle is one attempt to place one pod. A pod's peers are the pods
// that one of its topology spread constraints selects.

// hardSpread is a DoNotSchedule constraint as it stands in one cycle.
type hardSpread struct {
	// peers counts the constraint's peers by topology domain.
	peers *domainSums
	// maxPeers is the most peers that a domain may have before the pod joins it.
	maxPeers int64
	// rejectsAll is true if every node that the pod could use is known to be in a domain with more peers than that.
	rejectsAll bool
}

func (c *cycle) newHardSpread(s *spread) hardSpread {
	counter := c.spreadCounter(s)
	if counter == nil {
		peers := c.countPeers(s)
		return hardSpread{peers: peers, maxPeers: c.maxPeers(s, c.fewestPeers(s, peers))}
	}
	fewest := counter.countedDomains.lowest()
	if counter.countedDomains.domains < s.MinDomains {
		fewest = 0
	}
	maxPeers := c.maxPeers(s, fewest)
	return hardSpread{peers: counter.peers, maxPeers: maxPeers, rejectsAll: counter.usableDomains.lowest() > maxPeers}
}

// maxPeers returns the most peers that a domain may have before the pod joins it, given the fewest that any domain has.
func (c *cycle) maxPeers(s *spread, fewest int64) int64 {
	selectsItself := s.Labels.Matches(c.pod.class.labels)
	return fewest + int64(s.MaxSkew) - int64(oneIf(selectsItself))
}

// fewestPeers returns the lowest count of any domain that a constraint takes into account.
// It is zero if there are fewer such domains than the constraint's minDomains.
func (c *cycle) fewestPeers(s *spread, peers *domainSums) int64 {
	seen := s.topology.borrow()
	defer seen.release()
	fewest := int64(math.MaxInt32)
	for i := 0; i < len(c.nodes) && fewest > 0 && len(seen.touched) < s.topology.domains; i++ {
		if n := NodeID(i); c.spreadCounts(s, n) {
			seen.add(n, 1)
			fewest = min(fewest, peers.at(n))
		}
	}
	if len(seen.touched) < s.MinDomains {
		return 0
	}
	return fewest
}

// countPeers counts a constraint's peers by domain, without those that are terminating. The caller must release the result.
func (c *cycle) countPeers(s *spread) *domainSums {
	peers := s.topology.borrow()
	for _, class := range s.matches {
		for _, count := range class.counts {
			if count.pods > count.terminating && c.spreadCounts(s, count.node) {
				peers.add(count.node, int64(count.pods-count.terminating))
			}
		}
	}
	return peers
}

// spreadCounts reports whether a constraint takes a node into account, by its nodeAffinityPolicy and nodeTaintsPolicy.
func (c *cycle) spreadCounts(s *spread, n NodeID) bool {
	static, status := &c.static.nodes[n], c.Status(n)
	switch {
	case status == Gone:
		return false
	case s.HonorAffinity && !static.selected:
		return false
	case s.HonorTaints && (!static.tolerated || status == Closed): // A closed node has the cordon's taint.
		return false
	default:
		return c.pod.Constraints.DefaultSpreads || c.hasSpreadLabels(n, s.Hard)
	}
}

// hasSpreadLabels reports whether a node has the topology label of every hard constraint or, if hard is false, of every
// soft one.
func (c *cycle) hasSpreadLabels(n NodeID, hard bool) bool {
	for i := range c.pod.class.spreads {
		if s := &c.pod.class.spreads[i]; s.Hard == hard && s.topology.domainOf[n] == noDomain {
			return false
		}
	}
	return true
}

// filterSpread returns the reason of the first hard constraint that a node fails, as the scheduler does.
func (c *cycle) filterSpread(n NodeID) Reasons {
	for _, s := range c.hardSpreads {
		if s.peers.topology.domainOf[n] == noDomain {
			return SpreadLabel.when(true)
		}
		if s.peers.at(n) > s.maxPeers {
			return Spread.when(true)
		}
	}
	return 0
}

// spreadRejectsAll reports whether a hard constraint is known to reject every node that the pod could use.
func (c *cycle) spreadRejectsAll() bool {
	return slices.ContainsFunc(c.hardSpreads, func(s hardSpread) bool { return s.rejectsAll })
}
