package sizing

import (
	"cmp"
	"math"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// marginSearch tries every allowed request margin for one resource against a backtest's replayed load, and picks one. A
// margin turns a container's usage into a request. It picks a level of usage, and multiplies it by a factor. The
// backtest holds simulated nodes, each with its pods' summed use at every step, or sampling interval, of the history.
type marginSearch struct {
	*backtest
	resource cluster.Resource
	allowed  marginRange
	// slack is the multiple of their requests that a node's pods may use without overloading it. It is at least 1.
	slack float64
	// caution is the share of extra nodes that the chosen margin may cost, compared with the cheapest one that passed.
	caution float64
	// cpuShares holds, for each node, the share of its CPU that is requested. Pods that fill a share of a node's CPU
	// have the same share of its memory to use, since no other pod can be placed there. It is all zeros for CPU itself.
	cpuShares []float64
}

// trial is the outcome of one request margin.
type trial struct {
	Margin
	// overloaded is the share of samples, over all nodes and steps, in which the pods used more than they could count on.
	overloaded float64
	// requested sums the requests on the simulated nodes, and nodes is how many nodes those requests would fill.
	requested, nodes float64
	// clusterTotal sums the requests of today's replicas. The simulated nodes hold a sample of them, or several copies.
	clusterTotal float64
}

// run returns the widest margin that passes, and that needs at most the share caution more nodes than the cheapest one
// that passes. A margin passes if it overloads nodes no more often than is tolerated. If none passes, it returns the
// widest allowed. The report is nil if no container takes part for the resource.
func (s *marginSearch) run() (Margin, *v1alpha1.Margin) {
	chosen := s.try(s.allowed.widest)
	if chosen.requested == 0 {
		return chosen.Margin, nil
	}
	var all, passed []trial
	for _, m := range s.allowed.candidates() {
		t := s.try(m)
		all = append(all, t)
		if t.overloaded <= s.allowed.tolerance {
			passed = append(passed, t)
		}
	}
	if len(passed) > 0 {
		chosen = slices.MinFunc(passed, func(x, y trial) int { return cmp.Compare(x.nodes, y.nodes) })
		affordable := chosen.nodes * (1 + s.caution)
		for _, t := range passed {
			if t.nodes <= affordable && t.requested > chosen.requested {
				chosen = t
			}
		}
	}
	return chosen.Margin, &v1alpha1.Margin{
		Reach: chosen.Reach, Factor: chosen.Factor,
		Overloaded: *cluster.Ratio(chosen.overloaded, 1), Tolerated: s.allowed.tolerance, Held: len(passed) > 0,
		Curve: s.riskCurve(all, chosen),
	}
}

// try tests a margin twice, and reports the worse result. The first test sizes on the earlier history and replays
// the later history. The second sizes on the whole history and replays all of it.
func (s *marginSearch) try(m Margin) trial {
	r := s.resource
	t := trial{Margin: m}
	for _, c := range s.containers {
		c.earlyRequest, c.fullRequest = 0, 0
		if c.takesPart[r] {
			c.earlyRequest = c.request(s.allowed, r, m, c.early[r])
			c.fullRequest = c.request(s.allowed, r, m, c.all[r])
			t.clusterTotal += float64(c.replicas) * c.fullRequest
		}
	}
	var late, all overloadCount
	for i, node := range s.nodes {
		var earlyRequests, fullRequests float64
		for _, c := range node.containers {
			earlyRequests += c.earlyRequest
			fullRequests += c.fullRequest
		}
		allocatable := float64(node.allocatable[r])
		late.add(node.lateLoad[r], max(earlyRequests*s.slack, s.cpuShares[i]*allocatable))
		all.add(node.load[r], max(fullRequests*s.slack, s.cpuShares[i]*allocatable))
		t.nodes += max(fullRequests/allocatable, s.cpuShares[i])
		t.requested += fullRequests
	}
	t.overloaded = max(late.share(), all.share())
	return t
}

// riskCurve returns the points of the chart of risk against cost: the chosen trial, and each trial that is safer than
// every cheaper one. If no margin changes the risk, the most expensive trial is included too, to show a flat line.
func (s *marginSearch) riskCurve(trials []trial, chosen trial) (curve []v1alpha1.MarginTrial) {
	slices.SortStableFunc(trials, func(x, y trial) int {
		return cmp.Or(cmp.Compare(x.clusterTotal, y.clusterTotal), cmp.Compare(x.overloaded, y.overloaded))
	})
	safest := math.Inf(1)
	for i, t := range trials {
		endsFlatLine := i == len(trials)-1 && safest == trials[0].overloaded
		if t.overloaded >= safest && t.Margin != chosen.Margin && !endsFlatLine {
			continue
		}
		safest = min(safest, t.overloaded)
		var requests cluster.Amounts
		requests[s.resource] = int64(t.clusterTotal)
		curve = append(curve, v1alpha1.MarginTrial{
			Reach: t.Reach, Factor: t.Factor,
			Overloaded:  *cluster.Ratio(t.overloaded, 1),
			MonthlyCost: policy.Cents(s.policy.MonthlyCost(requests)),
		})
	}
	return curve
}

// overloadCount counts the steps at which a node was overloaded, out of all the steps that were checked.
type overloadCount struct{ overloaded, steps int }

// add checks one node's loads, which must be sorted, against its capacity.
func (o *overloadCount) add(sortedLoads []float32, capacity float64) {
	const roundoff = 1 + 1e-5 // The loads were summed in float32.
	within, _ := slices.BinarySearchFunc(sortedLoads, capacity*roundoff, func(load float32, limit float64) int {
		if float64(load) <= limit {
			return -1
		}
		return 1
	})
	o.overloaded += len(sortedLoads) - within
	o.steps += len(sortedLoads)
}

func (o *overloadCount) share() float64 { return float64(o.overloaded) / float64(max(1, o.steps)) }
