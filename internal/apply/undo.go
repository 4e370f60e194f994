package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
)

// Undo takes back every edit in the journal: the cordons first, since the old sizes need the room.
// It waits for each wave, but trouble does not stop it, as that is when it is needed.
func Undo(ctx context.Context, o Options) (err error) {
	r, err := begin(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.journal.close()) }()
	if r.journal.Plan == "" {
		return fmt.Errorf("%s: there is no journal, so nothing is known to undo", o.Journal)
	}
	r.journal.Done = nil
	if err := r.release(ctx, purpose(v1alpha1.PurposeRetire, v1alpha1.PurposeSpare, v1alpha1.PurposeRoom, v1alpha1.PurposeSurge)); err != nil {
		return err
	}
	for len(r.journal.Edits) > 0 {
		var refs []cluster.Ref
		for _, edit := range slices.Backward(r.journal.Edits) {
			if len(refs) < r.WaveSize && !slices.Contains(refs, edit.Workload) && !r.sharesBudget(refs, edit.Workload) {
				refs = append(refs, edit.Workload)
			}
		}
		if err := r.rollBack(ctx, refs); err != nil {
			return err
		}
	}
	if !r.Confirm {
		say(r.Out, "This was a dry run, which the API server accepted. Nothing has changed; --confirm undoes these changes.")
		return nil
	}
	say(r.Out, "Undone. Pods that were moved stay where they are.")
	return r.journal.save()
}

func (r *run) sharesBudget(refs []cluster.Ref, ref cluster.Ref) bool {
	budgets := func(ref cluster.Ref) []*cluster.Budget {
		return cmp.Or(r.cluster.Workload(ref), &cluster.Workload{}).Budgets
	}
	return slices.ContainsFunc(refs, func(other cluster.Ref) bool {
		return slices.ContainsFunc(budgets(other), func(b *cluster.Budget) bool { return slices.Contains(budgets(ref), b) })
	})
}

func (r *run) rollBack(ctx context.Context, refs []cluster.Ref) error {
	for _, ref := range refs {
		err := inTurn(
			func() error {
				if len(r.journal.edits(forWorkload(ref, v1alpha1.PurposeResize))) == 0 {
					return nil
				}
				return r.pace(ctx, ref)
			},
			func() error { return r.release(ctx, forWorkload(ref, v1alpha1.PurposeRetarget)) },
			func() error { return r.release(ctx, forWorkload(ref, v1alpha1.PurposeResize)) },
			func() error { return r.release(ctx, forWorkload(ref, v1alpha1.PurposeHold)) })
		if err != nil {
			return err
		}
	}
	// Each wave starts afresh, so that one's trouble does not end the wait for the next.
	r.watch = rollout.NewWatch(r.cluster, r.Patience)
	for _, ref := range refs {
		r.watch.AwaitPlacement(ref)
	}
	err := r.awaitRollouts(ctx, refs)
	if stopped, ok := errors.AsType[*StoppedError](err); ok {
		say(r.Out, "Warning: going on, though %s.", stopped.Cause)
	} else if err != nil {
		return err
	}
	return r.release(ctx, func(e v1alpha1.Edit) bool { return slices.Contains(refs, e.Workload) })
}
