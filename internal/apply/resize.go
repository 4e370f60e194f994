package apply

import (
	"context"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
)

// resize rolls the plan's sizes out wave by wave. The cluster says what is left to do, and the journal only what is left to tidy.
func (r *run) resize(ctx context.Context) error {
	if err := r.finishHolds(ctx); err != nil {
		return err
	}
	for number := 1; ; number++ {
		changes, skipped, err := r.changes()
		if err != nil {
			return err
		}
		if len(changes) == 0 {
			return r.skipAll(ctx, skipped)
		}
		wave := r.nextWave(changes)
		if len(wave) == 0 {
			if wave, err = r.awaitWave(ctx); err != nil {
				return err
			}
		}
		if len(wave) == 0 {
			continue
		}
		say(r.Out, "Wave %d", number)
		if err := r.rollOut(ctx, wave); err != nil {
			return err
		}
	}
}

// changes returns those that this run has yet to make. One that is live counts only if an earlier run did not see it through.
func (r *run) changes() ([]rollout.Change, []rollout.Skip, error) {
	changes, skipped, err := rollout.Changes(r.cluster, r.policy, r.plan, func(ref cluster.Ref) bool { return r.handled[ref] })
	return slices.DeleteFunc(changes, func(c rollout.Change) bool {
		ref := c.Plan.ObjectRef
		unfinished := r.journal.has(forWorkload(ref, v1alpha1.PurposePace)) ||
			(r.journal.has(forWorkload(ref, v1alpha1.PurposeResize)) && !slices.Contains(r.journal.Done, ref))
		return rollout.NotLive(c.Workload, c.Plan) == "" && !unfinished
	}), skipped, err
}

// nextWave takes first the changes that need no room: those that are under way, and those that replace no pod.
func (r *run) nextWave(changes []rollout.Change) []rollout.Change {
	wave := slices.DeleteFunc(slices.Clone(changes), rollout.Change.ReplacesPods)
	if len(wave) == 0 {
		wave = rollout.NextWave(r.cluster, changes, r.WaveSize)
	}
	if len(wave) == 0 && !r.Confirm { // The waves before have freed no room, as they were not made.
		wave = changes
	}
	return wave[:min(len(wave), r.WaveSize)]
}

// awaitWave gives a budget or a node a while to make room for what is left.
func (r *run) awaitWave(ctx context.Context) (wave []rollout.Change, err error) {
	err = r.await(ctx, r.Patience, func() (string, error) {
		changes, _, err := r.changes()
		wave = r.nextWave(changes)
		if len(wave) > 0 || len(changes) == 0 {
			return "", err
		}
		return fmt.Sprintf("%s cannot roll out: no node has room for its new pods, or its disruption budget is spent", changes[0].Ref), nil
	})
	return wave, err
}

func (r *run) skipAll(ctx context.Context, skipped []rollout.Skip) error {
	for _, skip := range skipped {
		if err := r.skip(ctx, skip); err != nil {
			return err
		}
	}
	return nil
}

// skip passes a workload over. If it has its old requests, it also gets its old HPA targets back.
func (r *run) skip(ctx context.Context, skip rollout.Skip) error {
	ref := skip.Plan.ObjectRef
	say(r.Out, "Skipped %s: %s.", ref, skip.Why)
	r.handled[ref] = true
	r.journal.Done = slices.DeleteFunc(r.journal.Done, func(done cluster.Ref) bool { return done == ref })
	if skip.Plan.Deferred == "" {
		r.unfinished = append(r.unfinished, ref.String())
	}
	if !skip.Unchanged {
		return r.release(ctx, forWorkload(ref, v1alpha1.PurposePace, v1alpha1.PurposeInPlace))
	}
	if w := r.cluster.Workload(ref); w != nil && rollout.HasMovedTarget(w, skip.Plan) {
		if err := r.record(ctx, targetEdits(skip.Plan), true); err != nil {
			return err
		}
	}
	return r.release(ctx, forWorkload(ref, v1alpha1.PurposeResize, v1alpha1.PurposeRetarget, v1alpha1.PurposePace, v1alpha1.PurposeInPlace))
}

func (r *run) rollOut(ctx context.Context, wave []rollout.Change) error {
	var started []*v1alpha1.WorkloadPlan
	var refs []cluster.Ref
	for _, change := range wave {
		ref := change.Plan.ObjectRef
		r.handled[ref] = true
		r.watch.Touch(ref)
		r.journal.Done = slices.DeleteFunc(r.journal.Done, func(done cluster.Ref) bool { return done == ref })
		left, err := r.start(ctx, change)
		if err == nil && left != "" {
			err = r.skip(ctx, rollout.Skip{Plan: change.Plan, Why: left, Unchanged: true})
		}
		if err != nil {
			return err
		}
		if left == "" {
			started, refs = append(started, change.Plan), append(refs, ref)
		}
	}
	if err := r.awaitRollouts(ctx, refs); err != nil {
		return err
	}
	var done []cluster.Ref
	for _, plan := range started {
		finished, err := r.finish(ctx, plan)
		if err != nil {
			return err
		}
		if finished {
			done = append(done, plan.ObjectRef)
		}
	}
	if r.Confirm && len(started) > 0 {
		if err := r.soak(ctx); err != nil {
			return err
		}
	}
	r.journal.Done = append(r.journal.Done, done...)
	return r.journal.save()
}
