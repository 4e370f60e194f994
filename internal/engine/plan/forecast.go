package plan

import (
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// forecast tests the plan's method on history that it has not seen. It plans again without
// the last quarter, margins and all, and plays that quarter on the result. That plan is not repaired.
type forecast struct {
	result v1alpha1.HeldOut
	// fitted is the number of steps that the earlier plan is made from.
	fitted int
	// earlier is that plan while it is being made, and changes is what it comes to. Both are nil if the history is too short.
	earlier *Plan
	changes *v1alpha1.Plan
}

func (f *forecast) size(c *cluster.Cluster, u *usage.Usage, p *policy.Policy, info v1alpha1.ClusterInfo) error {
	steps := u.Grid.Steps - u.From
	f.fitted = steps - steps/4
	f.result = v1alpha1.HeldOut{Fitted: v1alpha1.Duration(u.Grid.Span(f.fitted)), Replayed: v1alpha1.Duration(u.Grid.Span(steps - f.fitted))}
	if least := p.Sizing.MinHistory; f.result.Fitted < least || f.result.Replayed == 0 {
		// That plan would resize nothing, and so show nothing of this one.
		f.result.Verdict = v1alpha1.VerdictNotEnoughData
		f.result.Reason = fmt.Sprintf("without its last quarter, the history is under the %s that sizing takes", sizing.Span(time.Duration(least)))
		return nil
	}
	earlier, err := u.Before(u.From+f.fitted, time.Duration(p.Sizing.History))
	if err != nil {
		return err
	}
	f.earlier, err = size(c, earlier, p, info)
	return err
}

// chooseNodes finishes the earlier plan, and releases the memory of its working.
func (f *forecast) chooseNodes() {
	if f.earlier == nil {
		return
	}
	f.earlier.retire(f.earlier.settle())
	f.changes = f.earlier.changes()
	f.earlier = nil
}

func (f *forecast) play(c *cluster.Cluster, u *usage.Usage, p *policy.Policy) (*v1alpha1.HeldOut, error) {
	result := f.result
	if f.changes == nil {
		return &result, nil
	}
	played, err := rehearsal.Run(rehearsal.Input{Cluster: c, Usage: u, Policy: p, Skip: f.fitted}, f.changes)
	if err != nil {
		return nil, err
	}
	result.Judgement, result.Today, result.Planned = played.Judgement, &played.Today.Totals, &played.Planned.Totals
	return &result, nil
}
