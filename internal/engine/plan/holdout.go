package plan

import (
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// Rehearse tests the plan's method on history that it has not seen. It plans again
// without the last quarter, margins and all, and plays that quarter on the result.
func (p *Plan) Rehearse() error {
	u := p.usage
	if u == nil || len(p.cluster.Nodes) == 0 {
		return nil
	}
	steps := u.Grid.Steps - u.From
	fitted := steps - steps/4
	held := &v1alpha1.HeldOut{Fitted: v1alpha1.Duration(u.Grid.Span(fitted)), Replayed: v1alpha1.Duration(u.Grid.Span(steps - fitted))}
	p.Document.Rehearsal = held
	if least := p.policy.Sizing.MinHistory; held.Fitted < least || held.Replayed == 0 {
		// That plan would resize nothing, and so show nothing of this one.
		held.Verdict = v1alpha1.VerdictNotEnoughData
		held.Reason = fmt.Sprintf("without its last quarter, the history is under the %s that sizing takes", sizing.Span(time.Duration(least)))
		return nil
	}

	earlier, err := u.Before(u.From+fitted, time.Duration(p.policy.Sizing.History))
	if err != nil {
		return err
	}
	blind, search, err := size(p.cluster, earlier, p.policy, p.info)
	if err != nil {
		return err
	}
	blind.retire(search)
	result, err := rehearsal.Run(rehearsal.Input{Cluster: p.cluster, Usage: u, Policy: p.policy, Skip: fitted}, blind.changes())
	if err != nil {
		return err
	}
	p.HeldOut = result
	held.Judgement, held.Today, held.Planned = result.Judgement, &result.Today.Totals, &result.Planned.Totals
	return nil
}
