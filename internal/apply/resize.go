package apply

import (
	"context"
	"errors"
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

// decideAgain reads the cluster, and says whether a workload is still to be changed. Exactly one of its results is set.
func (r *run) decideAgain(ctx context.Context, ref cluster.Ref) (*rollout.Change, *rollout.Skip, error) {
	if r.Confirm {
		if err := r.readFresh(ctx); err != nil {
			return nil, nil, err
		}
	}
	changes, skipped, err := rollout.Changes(r.cluster, r.policy, r.plan, func(other cluster.Ref) bool { return other != ref })
	switch {
	case err != nil:
		return nil, nil, err
	case len(changes) == 0:
		return nil, &skipped[0], nil
	default:
		return &changes[0], nil, nil
	}
}

// startIfCurrent starts a workload's change, unless a release has come since its wave was chosen. It reports whether it did.
func (r *run) startIfCurrent(ctx context.Context, ref cluster.Ref) (bool, error) {
	change, skip, err := r.decideAgain(ctx, ref)
	if err != nil {
		return false, err
	}
	if skip != nil {
		return false, r.skip(ctx, *skip)
	}
	left, err := r.start(ctx, *change)
	if err != nil || left == "" {
		return err == nil, err
	}
	return false, r.skip(ctx, rollout.Skip{Plan: change.Plan, Why: left, Unchanged: true})
}

// skipReverted passes over each finished workload that has since got its old sizes back, so that its HPA's targets follow them.
func (r *run) skipReverted(ctx context.Context) error {
	for i := range r.plan.Workloads {
		plan := &r.plan.Workloads[i]
		w := r.cluster.Workload(plan.ObjectRef)
		if !r.Confirm || w == nil || !r.handled[plan.ObjectRef] || !slices.Contains(r.journal.Done, plan.ObjectRef) {
			continue
		}
		if previous, planned := rollout.TemplateHas(w, plan); previous && !planned {
			if err := r.skip(ctx, rollout.Skip{Plan: plan, Why: "something else has restored its old sizes", Unchanged: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) rollOut(ctx context.Context, wave []rollout.Change) error {
	var started []*v1alpha1.WorkloadPlan
	var refs []cluster.Ref
	for _, change := range wave {
		ref := change.Plan.ObjectRef
		r.handled[ref] = true
		r.watch.Touch(ref)
		r.journal.Done = slices.DeleteFunc(r.journal.Done, func(done cluster.Ref) bool { return done == ref })
		began, err := r.startIfCurrent(ctx, ref)
		if err != nil {
			return err
		}
		if began {
			started = append(started, change.Plan)
			refs = append(refs, ref)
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
	return errors.Join(r.journal.save(), r.skipReverted(ctx))
}
