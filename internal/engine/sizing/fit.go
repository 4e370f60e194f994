package sizing

import (
	"fmt"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file chooses the margins. A margin turns a container's usage into a request or a limit: it picks a level of
// usage, and multiplies it by a factor. A backtest tests margins by replaying the usage history on simulated nodes. The
// policy's preset (safe, balanced or dense) gives the range of margins to try.

// FitMargins backtests margins on the whole cluster's history. It returns the chosen ones, and a report on the choice.
//
// It returns DefaultMargins and a nil report if usage is nil, if the policy's method is not the backtest, or if no
// container is suitable for the test.
func FitMargins(c *cluster.Cluster, u *usage.Usage, p *policy.Policy, nodeSizes NodeSizes) (Margins, *v1alpha1.Backtest, error) {
	if u == nil || p.Sizing.Method != v1alpha1.MethodBacktest {
		return DefaultMargins(p), nil, nil
	}
	b := newBacktest(c, u, p, nodeSizes)
	if len(b.nodes) == 0 {
		return DefaultMargins(p), nil, nil
	}
	if err := b.replay(); err != nil {
		return Margins{}, nil, fmt.Errorf("backtesting margins: %w", err)
	}

	wanted := presetOf(p.Preset)
	if wanted.name != v1alpha1.PresetBalanced {
		balanced, _ := b.fitRequests(presetOf(v1alpha1.PresetBalanced))
		wanted.boundBy(balanced)
	}
	requests, report := b.fitRequests(wanted)
	limit := b.fitMemoryLimit()
	report.LimitMargin = limit.margin
	if p.Sizing.MemoryLimits == v1alpha1.LimitsTighten { // Otherwise the plan does not set the limits that were tried.
		report.Limits = limit.tried
		report.Outgrown = limit.outgrown
	}
	return Margins{Request: requests, MemoryLimit: limit.margin}, report, nil
}

// fitRequests chooses each resource's request margin from a preset's ranges. It must follow replay.
func (b *backtest) fitRequests(p preset) ([cluster.Resources]Margin, *v1alpha1.Backtest) {
	u := b.usage
	report := &v1alpha1.Backtest{
		Fitted:   v1alpha1.Duration(u.Grid.Span(u.Split - u.From)),
		Replayed: v1alpha1.Duration(u.Grid.Span(u.Grid.Steps - u.Split)),
		Nodes:    len(b.nodes),
	}
	for _, c := range b.containers {
		if c.shifted {
			report.Shifted++
		}
	}

	var margins [cluster.Resources]Margin
	cpu := marginSearch{
		backtest: b, resource: cluster.CPU, allowed: p.ranges[cluster.CPU],
		slack: b.cpuSlack(p), cpuShares: make([]float64, len(b.nodes)),
	}
	margins[cluster.CPU], report.CPU = cpu.run()

	// Memory comes second, because its outcome depends on how soon CPU fills a node.
	// It gets no slack, because a shortage of memory kills.
	memory := marginSearch{
		backtest: b, resource: cluster.Memory, allowed: p.ranges[cluster.Memory],
		slack: 1, caution: p.memoryCaution, cpuShares: b.cpuShares(p.ranges[cluster.CPU], margins[cluster.CPU]),
	}
	margins[cluster.Memory], report.Memory = memory.run()
	return margins, report
}

// cpuSlack returns the multiple of their CPU requests that a node's pods can count on.
//
// A plan keeps a spare node's worth of room to survive a node failure, and the scheduler spreads pods over it, so no
// node of a small cluster stays full. Without slack, such a cluster would pay for its peaks twice: in the spare node
// and in the margin.
func (b *backtest) cpuSlack(p preset) float64 {
	const shareOfSpare, maxSlack = 1.0 / 3, 0.2
	if !p.countsOnSpare || b.policy.Nodes.Survive == v1alpha1.SurviveNone {
		return 1
	}
	return 1 + min(maxSlack, shareOfSpare/float64(max(1, b.nodesNeeded)))
}

// cpuShares returns, for each node, the share of its CPU that is requested under a CPU margin. It counts only the
// containers that the backtest tests for both resources.
func (b *backtest) cpuShares(allowed marginRange, margin Margin) []float64 {
	shares := make([]float64, len(b.nodes))
	for i, node := range b.nodes {
		requested := 0.0
		for _, c := range node.containers {
			if c.takesPart[cluster.Memory] && c.takesPart[cluster.CPU] {
				requested += c.request(allowed, cluster.CPU, margin, c.all[cluster.CPU])
			}
		}
		shares[i] = requested / float64(node.allocatable[cluster.CPU])
	}
	return shares
}

// limitTrial is the outcome of one margin for memory limits.
type limitTrial struct {
	margin float64
	// tried counts the containers that were given a limit from the earlier history.
	// outgrown counts the ones that passed that limit in the later history.
	tried, outgrown int
}

// fitMemoryLimit widens the policy's limit margin until at most one container in a hundred outgrows its limit.
// It gives up after two widenings, and then returns the widest margin that it tried.
func (b *backtest) fitMemoryLimit() (trial limitTrial) {
	const tolerance, maxWidenings, widening = 0.01, 2, 0.1
	for i := range maxWidenings + 1 {
		percent := int(100*(b.policy.Sizing.LimitMargin+float64(i)*widening) + 0.5)
		trial = b.tryMemoryLimit(float64(percent) / 100)
		if float64(trial.outgrown) <= tolerance*float64(trial.tried) {
			break
		}
	}
	return trial
}

func (b *backtest) tryMemoryLimit(margin float64) limitTrial {
	trial := limitTrial{margin: margin}
	for _, c := range b.containers {
		early := c.profile.Early[cluster.Memory]
		if !c.takesPart[cluster.Memory] || early.Steps == 0 {
			continue
		}
		trial.tried++
		if limit, _ := roomyLimit(early.Peak, early.Median, margin); c.profile.LatePeak > limit {
			trial.outgrown++
		}
	}
	return trial
}
