package apply

import (
	"cmp"
	"context"
	"encoding/json"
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
	r.journal.Done, r.journal.Moved = nil, nil
	if err := r.release(ctx, purpose(v1alpha1.PurposeRetire, v1alpha1.PurposeSpare, v1alpha1.PurposeRoom, v1alpha1.PurposeSurge)); err != nil {
		return err
	}
	var stuck, tried []cluster.Ref
	for {
		var refs []cluster.Ref
		for _, edit := range slices.Backward(r.journal.Edits) {
			if ref := edit.Workload; len(refs) < r.WaveSize && !slices.Contains(tried, ref) && !r.sharesBudget(slices.Concat(refs, stuck), ref) {
				refs, tried = append(refs, ref), append(tried, ref)
			}
		}
		if len(refs) == 0 {
			break
		}
		unfinished, err := r.rollBack(ctx, refs)
		if stuck = append(stuck, unfinished...); err != nil {
			return err
		}
	}
	if len(stuck) > 0 {
		return &StoppedError{fmt.Sprintf("the old sizes of %s have not rolled out, so its strategy is still narrowed and any that shares its budget is not undone", stuck[0])}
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

// rollBack returns those of the workloads whose rollouts did not finish. Their edits stay in the journal.
func (r *run) rollBack(ctx context.Context, refs []cluster.Ref) (stuck []cluster.Ref, err error) {
	for _, ref := range refs {
		err := inTurn(
			func() error {
				if len(r.journal.edits(forWorkload(ref, v1alpha1.PurposeResize))) == 0 {
					return nil
				}
				return r.pace(ctx, ref)
			},
			// As on the way there, an HPA has the lower of its two targets while old and new pods mix.
			func() error {
				return r.release(ctx, func(e v1alpha1.Edit) bool { return forWorkload(ref, v1alpha1.PurposeRetarget)(e) && raised(e) })
			},
			func() error { return r.release(ctx, forWorkload(ref, v1alpha1.PurposeResize)) },
			func() error { return r.release(ctx, forWorkload(ref, v1alpha1.PurposeHold)) })
		if err != nil {
			return nil, err
		}
	}
	for _, ref := range refs {
		r.watch = rollout.NewPlacementWatch([]cluster.Ref{ref}, r.Patience)
		err := r.awaitRollouts(ctx, []cluster.Ref{ref})
		if stopped, ok := errors.AsType[*StoppedError](err); ok {
			say(r.Out, "Warning: going on, though %s.", stopped.Cause)
			stuck = append(stuck, ref)
			continue
		}
		if err == nil {
			err = r.release(ctx, func(e v1alpha1.Edit) bool { return e.Workload == ref })
		}
		if err != nil {
			return nil, err
		}
	}
	return stuck, nil
}

// raised reports whether an edit to an HPA has raised any of its targets.
func raised(edit v1alpha1.Edit) bool {
	percent := func(metric any) float64 {
		var value float64 // a number is an int64 from the API, and a float64 from the journal
		for _, source := range []string{"resource", "containerResource"} {
			_ = json.Unmarshal([]byte(show(valueAt(metric, at(source+".target.averageUtilization")))), &value)
		}
		return value
	}
	return slices.ContainsFunc(edit.Fields, func(field v1alpha1.Field) bool {
		before, _ := field.Old.([]any)
		after, _ := field.New.([]any)
		return !slices.EqualFunc(before, after, func(old, now any) bool { return percent(now) <= percent(old) })
	})
}
