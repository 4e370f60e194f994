package apply

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// errReleased is wrapped by the error for a template that someone else changed while its pods were being resized in place.
var errReleased = errors.New("got a new template during the resize")

// templateDigest identifies a workload's template, apart from the sizes that the journal's edit sets.
func (r *run) templateDigest(workload *unstructured.Unstructured) string {
	ref := cluster.Ref{APIVersion: workload.GetAPIVersion(), Kind: workload.GetKind(), Namespace: workload.GetNamespace(), Name: workload.GetName()}
	old := workload.DeepCopy()
	for _, edit := range r.journal.edits(forWorkload(ref, v1alpha1.PurposeResize)) {
		_, _ = setFields(old, edit, unedited) // Sizes that someone else has set stay, and so change the digest.
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(show(valueAt(old.Object, at("spec.template"))))))
}

// releasedDuringHold reports whether a held workload's template is no longer the one that its pods were made from.
func (r *run) releasedDuringHold(ref cluster.Ref, live object) bool {
	return slices.ContainsFunc(r.journal.edits(forWorkload(ref, v1alpha1.PurposeHold)), func(hold v1alpha1.Edit) bool {
		return hold.Template != "" && hold.Template != r.templateDigest(&unstructured.Unstructured{Object: live})
	})
}

// swapTemplate brings a workload's template to a state without replacing its pods, which have the plan's sizes already.
// It holds the controller, changes the template, marks the pods as made from that template, and lets go.
// The digest is that of the template from which the pods were made.
func (r *run) swapTemplate(ctx context.Context, plan *v1alpha1.WorkloadPlan, digest string, want state) error {
	// It takes moments, and Ctrl-C must not leave the controller held.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*r.Timeout)
	defer cancel()
	ref, hold := plan.ObjectRef, setting("spec.updateStrategy", object{"type": "OnDelete"})
	if ref.Kind == "Deployment" {
		hold = setting("spec.paused", true)
	}
	return inTurn(
		func() error {
			return r.ensure(ctx, v1alpha1.Edit{Purpose: v1alpha1.PurposeHold, Object: ref, Workload: ref, Template: digest}, hold)
		},
		func() error { return r.writeAll(ctx, ref, v1alpha1.PurposeResize, want) },
		func() error { return r.markPods(ctx, plan) },
		func() error {
			return r.journal.forget(forWorkload(ref, v1alpha1.PurposeInPlace, v1alpha1.PurposeRevision))
		},
		func() error { return r.releaseHold(ctx, ref) })
}

// held reports whether the last reading shows a workload's controller held by this journal's edit.
func (r *run) held(ref cluster.Ref) bool {
	w := r.cluster.Workload(ref)
	return w != nil && w.ManualRollout() != "" && r.journal.has(forWorkload(ref, v1alpha1.PurposeHold))
}

// finishHolds completes the resizes in place that an earlier run left with their controllers held.
func (r *run) finishHolds(ctx context.Context) error {
	holds := r.journal.edits(purpose(v1alpha1.PurposeHold))
	for _, hold := range holds {
		i := slices.IndexFunc(r.plan.Workloads, func(w v1alpha1.WorkloadPlan) bool { return w.ObjectRef == hold.Workload })
		var err error
		aboutToHold := r.cluster.Workload(hold.Workload) != nil && r.journal.has(forWorkload(hold.Workload, v1alpha1.PurposeInPlace))
		if i >= 0 && (aboutToHold || r.held(hold.Workload)) {
			err = r.swapTemplate(ctx, &r.plan.Workloads[i], hold.Template, edited)
		}
		if refused(err) {
			say(r.Out, "The resize in place that an earlier run began is taken back: %v.", err)
			err = r.abandonInPlace(ctx, hold.Workload, unedited)
		}
		if err != nil {
			return err
		}
		if err := r.release(ctx, forWorkload(hold.Workload, v1alpha1.PurposeHold, v1alpha1.PurposeRevision)); err != nil {
			return err
		}
	}
	if len(holds) == 0 {
		return nil
	}
	return r.readFresh(ctx)
}

// markPods makes a held workload's pods count as made from its present template.
func (r *run) markPods(ctx context.Context, plan *v1alpha1.WorkloadPlan) error {
	if !r.Confirm {
		return nil
	}
	live, err := r.awaitController(ctx, plan.ObjectRef, func(object) bool { return true })
	if err != nil {
		return err
	}
	if r.releasedDuringHold(plan.ObjectRef, live) { // Marking the old pods would keep that release from rolling out.
		return fmt.Errorf("%s %w", plan.ObjectRef, errReleased)
	}
	if err := r.readFresh(ctx); err != nil {
		return err
	}
	for _, pod := range r.livePods(plan.ObjectRef) {
		// A pod that was made a moment ago has the old sizes.
		err := r.set(ctx, podEdit(pod), sizes(plan, "spec"))
		if err == nil && plan.Kind == "Deployment" {
			err = r.ensure(ctx, v1alpha1.Edit{Purpose: v1alpha1.PurposeRevision, Object: pod.Controller, Workload: plan.ObjectRef}, sizesOf(live, plan))
		} else if err == nil {
			label := podEdit(pod)
			label.Purpose = v1alpha1.PurposeRevision
			err = r.ensure(ctx, label, setting("metadata.labels."+appsv1.ControllerRevisionHashLabelKey, valueAt(live, at("status.updateRevision"))))
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// sizesOf proposes, for a ReplicaSet, the resources of its Deployment's template.
func sizesOf(deployment object, plan *v1alpha1.WorkloadPlan) proposal {
	return func(live object) []v1alpha1.Field {
		fields := sizes(plan, templateSpec(plan.Kind))(live)
		for i, field := range fields {
			fields[i].Old, fields[i].New = valueAt(live, field.Path), valueAt(deployment, field.Path)
		}
		return fields
	}
}

// releaseHold lets a controller go once it has seen that all of its pods are up to date. It reads them from a cache that may lag.
// If a release has changed the template, the controller is let go at once, to roll that out.
func (r *run) releaseHold(ctx context.Context, ref cluster.Ref) error {
	held := forWorkload(ref, v1alpha1.PurposeHold)
	if r.Confirm && r.journal.has(held) {
		_, err := r.awaitController(ctx, ref, func(live object) bool {
			return podsFollowTemplate(live) || r.releasedDuringHold(ref, live)
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return r.release(ctx, held)
}

// awaitController returns a workload once its controller has seen its latest spec, and its status meets a condition.
func (r *run) awaitController(ctx context.Context, ref cluster.Ref, condition func(live object) bool) (live object, err error) {
	const interval = 50 * time.Millisecond
	err = wait.PollUntilContextTimeout(ctx, interval, r.Timeout, true, func(ctx context.Context) (bool, error) {
		now, err := r.get(ctx, ref)
		if err != nil {
			return false, err
		}
		live = now.Object
		return number(live, "status.observedGeneration") >= now.GetGeneration() && condition(live), nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return nil, &StoppedError{fmt.Sprintf("after %s, the controller of %s has not caught up with its template", r.Timeout, ref)}
	}
	return live, err
}

// earlierRevision looks for a ReplicaSet of a Deployment that already has the template with a plan's sizes.
// The controller would roll out to that one. It says so, or returns "".
func (r *run) earlierRevision(ctx context.Context, plan *v1alpha1.WorkloadPlan) (string, error) {
	pods := r.livePods(plan.ObjectRef)
	if plan.Kind != "Deployment" || len(pods) == 0 {
		return "", nil
	}
	deployment, err := r.get(ctx, plan.ObjectRef)
	if err != nil {
		return "", err
	}
	sets, err := r.resource(pods[0].Controller).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(pods[0].Workload.Selector)})
	if err != nil {
		return "", fmt.Errorf("listing the ReplicaSets of %s: %w", plan.ObjectRef, err)
	}
	propose := sizes(plan, templateSpec(plan.Kind))
	for _, field := range propose(deployment.Object) {
		setAt(deployment.Object, field.Path, field.New)
	}
	for _, set := range sets.Items {
		unstructured.RemoveNestedField(set.Object, "spec", "template", "metadata", "labels", appsv1.DefaultDeploymentUniqueLabelKey)
		if set.GetName() != pods[0].Controller.Name && metav1.IsControlledBy(&set, deployment) &&
			equal(valueAt(set.Object, at("spec.template")), valueAt(deployment.Object, at("spec.template"))) {
			return fmt.Sprintf("its earlier ReplicaSet %s has those sizes, and its controller would roll out to that", set.GetName()), nil
		}
	}
	return "", nil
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
