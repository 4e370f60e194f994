package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
)

type wave = []*v1alpha1.WorkloadPlan

// resize rolls the plan's sizes out wave by wave, beginning with any that an earlier run left under way.
func (r *run) resize(ctx context.Context, plan *v1alpha1.Plan) error {
	done := func(ref cluster.Ref) bool { return slices.Contains(r.journal.Done, ref) }
	begun := func(ref cluster.Ref) bool {
		return done(ref) || slices.ContainsFunc(r.journal.Edits, func(e v1alpha1.Edit) bool { return e.Workload == ref && e.Purpose != v1alpha1.PurposeSurge })
	}
	var next wave
	for i, w := range plan.Workloads {
		if begun(w.ObjectRef) && !done(w.ObjectRef) && r.cluster.Workload(w.ObjectRef) != nil {
			next = append(next, &plan.Workloads[i])
		}
	}
	for number := 1; ; number, next = number+1, nil {
		if err := r.release(ctx, func(e v1alpha1.Edit) bool { return e.Purpose == v1alpha1.PurposePace && done(e.Workload) }); err != nil {
			return err
		}
		changes, skipped, err := rollout.Changes(r.cluster, r.policy, plan, begun)
		if err != nil {
			return err
		}
		if len(next) == 0 {
			next = r.nextWave(changes)
		}
		if len(next) == 0 && len(changes) == 0 {
			return r.concludeResizing(plan, skipped)
		}
		if len(next) == 0 {
			if next, err = r.awaitWave(ctx, plan, begun); err != nil || len(next) == 0 {
				return err
			}
		}
		say(r.Out, "Wave %d", number)
		if err := r.rollOut(ctx, next); err != nil {
			return err
		}
	}
}

// awaitWave gives a budget or a node a while to make room for what is left.
func (r *run) awaitWave(ctx context.Context, plan *v1alpha1.Plan, begun func(cluster.Ref) bool) (next wave, err error) {
	err = r.await(ctx, r.Patience, func() (string, error) {
		changes, _, err := rollout.Changes(r.cluster, r.policy, plan, begun)
		if next = r.nextWave(changes); len(next) > 0 || len(changes) == 0 {
			return "", err
		}
		return fmt.Sprintf("%s cannot roll out: no node has room for its new pods, or its disruption budget is spent", changes[0].Ref), nil
	})
	return next, err
}

// concludeResizing returns an error if a workload that was passed over holds room that the plan's nodes depend on.
func (r *run) concludeResizing(plan *v1alpha1.Plan, skipped []rollout.Skip) error {
	for _, skip := range skipped {
		say(r.Out, "Skipped %s: %s.", skip.Workload, skip.Why)
	}
	if i := slices.IndexFunc(skipped, func(skip rollout.Skip) bool { return skip.HoldsRoom }); i >= 0 && plan.Saving.Nodes > 0 && !r.KeepNodes {
		return &StoppedError{fmt.Sprintf("retiring nodes needs the room that %s was to free; plan again, and exclude it if it cannot change", skipped[i].Workload)}
	}
	return nil
}

func (r *run) nextWave(changes []rollout.Change) (next wave) {
	chosen := rollout.NextWave(r.cluster, changes, r.WaveSize)
	if len(chosen) == 0 && !r.Confirm { // the waves before have freed no room, as they were not made
		chosen = changes[:min(len(changes), r.WaveSize)]
	}
	for _, change := range chosen {
		next = append(next, change.Plan)
	}
	return next
}

func (r *run) rollOut(ctx context.Context, next wave) error {
	var refs []cluster.Ref
	for _, w := range next {
		refs = append(refs, w.ObjectRef)
		r.watch.Touch(w.ObjectRef)
		if err := r.start(ctx, w); err != nil {
			return err
		}
	}
	if err := r.awaitRollouts(ctx, refs); err != nil {
		return err
	}
	for _, w := range next {
		// A higher target on the old requests would scale it down. It stays under way, so that a later run takes it up.
		if live := r.cluster.Workload(w.ObjectRef); r.Confirm && live != nil && !rollout.Resized(live, w) {
			say(r.Out, "Warning: the pods of %s do not have the new sizes. Run this again once they do; any HPA target waits for that.", w.ObjectRef)
			refs = slices.DeleteFunc(refs, func(ref cluster.Ref) bool { return ref == w.ObjectRef })
		} else if err := r.retarget(ctx, w, false); err != nil {
			return err
		}
	}
	if r.Confirm {
		if err := r.soak(ctx); err != nil {
			return err
		}
	}
	r.journal.Done = append(r.journal.Done, refs...)
	return r.journal.save()
}

// start sets a workload's rollout going, or resizes it in place.
func (r *run) start(ctx context.Context, w *v1alpha1.WorkloadPlan) error {
	var held bool
	edit := v1alpha1.Edit{Purpose: v1alpha1.PurposeResize, Object: w.ObjectRef, Workload: w.ObjectRef}
	err := inTurn(
		func() error { return r.warn(ctx, w) },
		func() (err error) { held, err = r.hold(ctx, w); return err },
		// Even a resize in place is paced, in case the controller finds an old revision to roll out to.
		func() error { return r.pace(ctx, w.ObjectRef) },
		// While old and new pods mix, an HPA has the lower of its two targets, which errs towards more replicas.
		func() error { return r.retarget(ctx, w, true) },
		func() error {
			return r.ensure(ctx, edit, sizes(w, strings.Join(manifest.TemplatePath(w.Kind), ".")+".spec"))
		})
	if err != nil || !held {
		return err
	}
	return r.resizePods(ctx, w)
}

// inTurn stops at the first error.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) warn(ctx context.Context, w *v1alpha1.WorkloadPlan) error {
	ref := w.ObjectRef
	live, err := r.get(ctx, ref)
	if err != nil {
		return err
	}
	if tool := owner(live); tool != "" {
		say(r.Out, "Warning: %s manages %s, and will undo this unless its source changes too.", tool, ref)
	}
	if vpa := r.cluster.Workload(ref).VPA; vpa.Name != "" {
		say(r.Out, "Warning: %s sets the requests of %s, and will override these.", vpa, ref)
	}
	held := len(r.journal.edits(forWorkload(ref, v1alpha1.PurposeHold))) > 0
	if why := manual(live.Object); why != "" && !held && !rollout.Resized(r.cluster.Workload(ref), w) {
		say(r.Out, "Warning: the pods of %s keep their sizes until they are replaced, as %s. No node is retired while they hold room that the plan frees.", ref, why)
	}
	return nil
}

// pace keeps a Deployment's rollout within its disruption budgets.
func (r *run) pace(ctx context.Context, ref cluster.Ref) error {
	w := r.cluster.Workload(ref)
	if w == nil {
		return nil
	}
	edit := v1alpha1.Edit{Purpose: v1alpha1.PurposePace, Object: ref, Workload: ref}
	pace, possible := rollout.Paced(w)
	if (!possible || pace == w.Pace(w.Wanted)) && len(r.journal.edits(same(edit))) == 0 {
		return nil
	}
	return r.ensure(ctx, edit, setting("spec.strategy.rollingUpdate", object{"maxSurge": int64(pace.Surge), "maxUnavailable": int64(pace.Unavailable)}))
}

// retarget moves the targets of the workload's HPAs: early, only of those whose targets all fall.
func (r *run) retarget(ctx context.Context, w *v1alpha1.WorkloadPlan, early bool) error {
	for i, first := range w.HPAs {
		own := slices.DeleteFunc(slices.Clone(w.HPAs), func(t v1alpha1.HPATarget) bool { return t.Name != first.Name })
		moves := slices.ContainsFunc(own, func(t v1alpha1.HPATarget) bool { return t.TargetPercent != t.PreviousTargetPercent })
		falls := !slices.ContainsFunc(own, func(t v1alpha1.HPATarget) bool { return t.TargetPercent > t.PreviousTargetPercent })
		if !moves || falls != early || own[0] != w.HPAs[i] {
			continue
		}
		hpa := manifest.HPA(w.ObjectRef, first)
		if err := r.ensure(ctx, v1alpha1.Edit{Purpose: v1alpha1.PurposeRetarget, Object: hpa, Workload: w.ObjectRef}, targets(own)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) awaitRollouts(ctx context.Context, refs []cluster.Ref) error {
	if !r.Confirm {
		return nil
	}
	err := r.await(ctx, r.Timeout, func() (string, error) {
		for _, ref := range refs {
			live, err := r.get(ctx, ref)
			switch {
			case apierrors.IsNotFound(err):
			case err != nil:
				return "", err
			case !rolledOut(live.Object):
				return fmt.Sprintf("the rollout of %s has not finished", ref), nil
			}
		}
		return "", nil
	})
	if err != nil {
		return err
	}
	// The last reading is older than that news, and the next step is decided on it.
	return r.await(ctx, r.Timeout, func() (string, error) { return "", nil })
}
