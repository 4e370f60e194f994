package sizing

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// trial is the outcome of one margin.
type trial struct {
	margin
	overloaded float64
	// nodes is how many the requests would fill, and requested their sum.
	nodes, requested float64
	// total is what all of today's replicas would request, where the nodes have a sample of them or several copies.
	total float64
}

// choose fills in a preset's margins.
func (b *backtest) choose(fitted *fittedPreset) *v1alpha1.Backtest {
	u := b.usage
	b.fitting = fitted
	result := &v1alpha1.Backtest{
		Fitted:   v1alpha1.Duration(u.Grid.Span(u.Split - u.From)),
		Replayed: v1alpha1.Duration(u.Grid.Span(u.Grid.Steps - u.Split)),
		Nodes:    len(b.nodes),
	}
	for _, m := range b.members {
		if m.shifted {
			result.Shifted++
		}
	}
	// Memory comes second, because its outcome depends on how soon CPU fills a node.
	result.CPU = b.chooseFor(cluster.CPU, 0)
	result.Memory = b.chooseFor(cluster.Memory, b.fitting.caution)
	return result
}

// chooseFor settles one resource's margin. Of those that held, it takes the
// widest that costs no more than a share, caution, above the leanest.
func (b *backtest) chooseFor(r cluster.Resource, caution float64) *v1alpha1.Margin {
	ladder := b.fitting.ladders[r]
	fill := make([]float64, len(b.nodes))
	if r == cluster.Memory {
		for i, node := range b.nodes {
			fill[i] = b.cpuFill(node)
		}
	}
	b.fitting.margins[r] = ladder.widest
	chosen := b.try(r, ladder.widest, fill)
	if chosen.requested == 0 {
		return nil
	}
	var all, held []trial
	for _, m := range ladder.rungs() {
		t := b.try(r, m, fill)
		if all = append(all, t); t.overloaded <= ladder.tolerance {
			held = append(held, t)
		}
	}
	if len(held) > 0 {
		chosen = slices.MinFunc(held, func(x, y trial) int { return cmp.Compare(x.nodes, y.nodes) })
		affordable := chosen.nodes * (1 + caution)
		for _, t := range held {
			if t.nodes <= affordable && t.requested > chosen.requested {
				chosen = t
			}
		}
	}
	b.fitting.margins[r] = chosen.margin
	return &v1alpha1.Margin{
		Reach: chosen.reach, Factor: chosen.factor,
		Overloaded: *cluster.Ratio(chosen.overloaded, 1), Tolerated: ladder.tolerance, Held: len(held) > 0,
		Curve: b.curve(r, all, chosen),
	}
}

// curve keeps the trials that are safer than every cheaper one, and the chosen one. If no margin
// makes any difference to the risk, it keeps the dearest too, to show that.
func (b *backtest) curve(r cluster.Resource, trials []trial, chosen trial) (curve []v1alpha1.MarginTrial) {
	slices.SortStableFunc(trials, func(x, y trial) int {
		return cmp.Or(cmp.Compare(x.total, y.total), cmp.Compare(x.overloaded, y.overloaded))
	})
	safest := 2.0
	for i, t := range trials {
		if t.overloaded < safest || t.margin == chosen.margin || (i == len(trials)-1 && safest == trials[0].overloaded) {
			var requests cluster.Amounts
			requests[r], safest = int64(t.total), min(safest, t.overloaded)
			curve = append(curve, v1alpha1.MarginTrial{
				Reach: t.reach, Factor: t.factor, Overloaded: *cluster.Ratio(t.overloaded, 1), MonthlyCost: policy.Cents(b.policy.MonthlyCost(requests)),
			})
		}
	}
	return curve
}

// cpuFill returns the share of a node's CPU that the containers in the memory backtest request.
func (b *backtest) cpuFill(node *testNode) float64 {
	requested := 0.0
	for _, m := range node.members {
		if m.takesPart[cluster.Memory] && m.takesPart[cluster.CPU] {
			requested += m.request(b.fitting.ladders[cluster.CPU], cluster.CPU, b.fitting.margins[cluster.CPU], m.all[cluster.CPU])
		}
	}
	return requested / float64(node.allocatable[cluster.CPU])
}

// try judges a margin twice, and reports the worse: sizes fitted on the earlier
// history against the later, and sizes fitted on all of it against all of it.
// Pods that fill a share of a node's CPU have that share of its memory to use,
// since no other pod can be placed there, so fill may raise what a node holds.
func (b *backtest) try(r cluster.Resource, m margin, fill []float64) trial {
	t, ladder := trial{margin: m}, b.fitting.ladders[r]
	for _, member := range b.enrolled {
		if member.asks = [2]float64{}; member.takesPart[r] {
			member.asks = [...]float64{member.request(ladder, r, m, member.fitted[r]), member.request(ladder, r, m, member.all[r])}
			t.total += float64(member.replicas) * member.asks[1]
		}
	}
	var late, all overload
	slack := b.slack(r)
	for i, node := range b.nodes {
		var fitted, refitted float64
		for _, member := range node.members {
			fitted, refitted = fitted+member.asks[0], refitted+member.asks[1]
		}
		allocatable := float64(node.allocatable[r])
		late.count(node.late[r], max(fitted*slack, fill[i]*allocatable))
		all.count(node.load[r], max(refitted*slack, fill[i]*allocatable))
		t.nodes += max(refitted/allocatable, fill[i])
		t.requested += refitted
	}
	t.overloaded = max(late.share(), all.share())
	return t
}

// slack returns how much more than their requests a node's pods can count on. A plan keeps a spare node, and the scheduler
// spreads pods over it, so no node of a small cluster stays full. Without this, a few workloads would pay for
// their peaks twice: in the spare and in the margin. Memory gets no slack, because a shortage of it kills.
func (b *backtest) slack(r cluster.Resource) float64 {
	const shareOfSpare, most = 1.0 / 3, 0.2
	if r == cluster.Memory || !b.fitting.countsOnSpare || b.policy.Nodes.Survive == v1alpha1.SurviveNone {
		return 1
	}
	return 1 + min(most, shareOfSpare/float64(max(1, b.needed)))
}

type overload struct{ over, steps int }

func (o *overload) count(sorted []float32, capacity float64) {
	const roundoff = 1 + 1e-5 // of summing in float32
	within, _ := slices.BinarySearchFunc(sorted, capacity*roundoff, func(load float32, limit float64) int {
		if float64(load) <= limit {
			return -1
		}
		return 1
	})
	o.over, o.steps = o.over+len(sorted)-within, o.steps+len(sorted)
}

func (o *overload) share() float64 { return float64(o.over) / float64(max(1, o.steps)) }
