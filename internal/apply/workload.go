package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
)

// proposedEdit is an edit whose fields are yet to be found.
type proposedEdit struct {
	edit    v1alpha1.Edit
	propose proposal
}

func templateEdit(plan *v1alpha1.WorkloadPlan) proposedEdit {
	return proposedEdit{v1alpha1.Edit{Purpose: v1alpha1.PurposeResize, Object: plan.ObjectRef, Workload: plan.ObjectRef}, sizes(plan, templateSpec(plan.Kind))}
}

// targetEdits has one for each HPA in which a target moves.
func targetEdits(plan *v1alpha1.WorkloadPlan) (edits []proposedEdit) {
	for _, t := range plan.HPAs {
		hpa := manifest.HPA(plan.ObjectRef, t)
		if t.TargetPercent != t.PreviousTargetPercent && !slices.ContainsFunc(edits, func(e proposedEdit) bool { return e.edit.Object == hpa }) {
			edits = append(edits, proposedEdit{v1alpha1.Edit{Purpose: v1alpha1.PurposeRetarget, Object: hpa, Workload: plan.ObjectRef}, targets(plan, t.Name)})
		}
	}
	return edits
}

// record puts edits that belong together into the journal, once the API server has shown that it would accept them all.
// That includes any that were made already, so that an undo takes all of them back even if an earlier journal was lost.
// If all were made already, it records them only if it is told to always.
func (r *run) record(ctx context.Context, proposed []proposedEdit, always bool) error {
	needed := always
	for i := range proposed {
		p := &proposed[i]
		lacking, err := r.prepare(ctx, &p.edit, p.propose)
		if err != nil {
			return err
		}
		if err := r.try(ctx, p.edit, edited); err != nil {
			return err
		}
		needed = needed || lacking
	}
	if !needed {
		return nil
	}
	for _, p := range proposed {
		r.journal.Edits = append(slices.DeleteFunc(r.journal.Edits, same(p.edit)), p.edit)
	}
	return r.journal.save()
}

// writeAll brings a workload's recorded edits of one purpose to a state.
func (r *run) writeAll(ctx context.Context, ref cluster.Ref, purpose v1alpha1.Purpose, want state) error {
	for _, edit := range r.journal.edits(forWorkload(ref, purpose)) {
		if err := r.write(ctx, edit, want); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// start sets a workload's rollout going, or resizes it in place. It says why if the workload has to be left as it is.
func (r *run) start(ctx context.Context, change rollout.Change) (left string, err error) {
	ref := change.Plan.ObjectRef
	if err := r.warn(ctx, change); err != nil {
		return "", err
	}
	if r.journal.workloadPlan(ref) == nil {
		r.journal.Workloads = append(r.journal.Workloads, *change.Plan)
	}
	if err := r.record(ctx, append(targetEdits(change.Plan), templateEdit(change.Plan)), false); err != nil {
		return "", err
	}
	if !change.Started || !rollout.Resized(change.Workload, change.Plan) {
		if err := r.writeAll(ctx, ref, v1alpha1.PurposeRetarget, lowerTargets); err != nil {
			return "", err
		}
	}
	begunInPlace := r.journal.has(forWorkload(ref, v1alpha1.PurposeInPlace))
	if !change.Started && change.ManualRollout() == "" && (r.InPlace || begunInPlace || change.KeepsPods != "") {
		whyNot, err := r.resizeInPlace(ctx, change)
		switch {
		case err != nil || whyNot == "":
			return "", err
		case change.KeepsPods != "":
			return rollout.NextRelease(change, whyNot), nil
		}
		if _, skip, err := r.decideAgain(ctx, ref); err != nil || skip != nil {
			return cmp.Or(skip, &rollout.Skip{}).Why, err
		}
		say(r.Out, "%s is rolled out, not resized in place: %s.", ref, whyNot)
	}
	if !change.Started || !rollout.Resized(change.Workload, change.Plan) {
		if err := r.pace(ctx, ref); err != nil {
			return "", err
		}
	}
	return "", r.writeAll(ctx, ref, v1alpha1.PurposeResize, edited)
}

// finish moves a workload's HPA targets the rest of the way, once its pods have their sizes. It reports whether they have.
func (r *run) finish(ctx context.Context, plan *v1alpha1.WorkloadPlan) (bool, error) {
	ref := plan.ObjectRef
	if err := r.release(ctx, forWorkload(ref, v1alpha1.PurposePace)); err != nil {
		return false, err
	}
	w := r.cluster.Workload(ref)
	if !r.Confirm || w == nil {
		return true, r.writeAll(ctx, ref, v1alpha1.PurposeRetarget, edited)
	}
	// A higher target on the old requests would scale the workload down.
	switch previous, planned := rollout.TemplateHas(w, plan); {
	case !planned:
		return false, r.skip(ctx, rollout.Skip{Plan: plan, Why: "something else has changed its sizes during the rollout", Unchanged: previous})
	case !rollout.Resized(w, plan):
		say(r.Out, "Warning: the pods of %s do not have the new sizes. Run this again once they do.", ref)
		if plan.Deferred == "" {
			r.unfinished = append(r.unfinished, ref.String())
		}
		return false, nil
	default:
		return true, r.writeAll(ctx, ref, v1alpha1.PurposeRetarget, edited)
	}
}

func (r *run) warn(ctx context.Context, change rollout.Change) error {
	ref := change.Plan.ObjectRef
	live, err := r.get(ctx, ref)
	if err != nil {
		return err
	}
	if tool := owner(live); tool != "" && !change.Started {
		say(r.Out, "Warning: %s manages %s, and will undo this unless its source changes too.", tool, ref)
	}
	if change.VPA.Name != "" {
		say(r.Out, "Warning: %s sets the requests of %s, and will override these.", change.VPA, ref)
	}
	switch why := change.ManualRollout(); {
	case why == "":
	case rollout.Resized(change.Workload, change.Plan):
		say(r.Out, "Warning: %s does not roll out by itself, as %s. If a run whose journal is lost left it so, put that right by hand.", ref, why)
	default:
		say(r.Out, "Warning: the pods of %s keep their sizes until they are replaced, as %s.", ref, why)
	}
	return nil
}

// pace keeps a rollout within its disruption budgets.
func (r *run) pace(ctx context.Context, ref cluster.Ref) error {
	w := r.cluster.Workload(ref)
	if w == nil {
		return nil
	}
	edit := v1alpha1.Edit{Purpose: v1alpha1.PurposePace, Object: ref, Workload: ref}
	switch pace, possible := disruption.Paced(w); {
	case !possible || pace == w.Pace(w.Wanted):
		return nil
	case w.Kind == "StatefulSet":
		return r.ensure(ctx, edit, setting("spec.updateStrategy.rollingUpdate.maxUnavailable", int64(pace.Unavailable)))
	default:
		return r.ensure(ctx, edit, setting("spec.strategy.rollingUpdate", object{"maxSurge": int64(pace.Surge), "maxUnavailable": int64(pace.Unavailable)}))
	}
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
