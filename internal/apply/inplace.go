package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
)

// hold stops a workload's controller from rolling out, if its pods are to be resized in place, and reports whether they are.
func (r *run) hold(ctx context.Context, plan *v1alpha1.WorkloadPlan) (bool, error) {
	edit := v1alpha1.Edit{Purpose: v1alpha1.PurposeHold, Object: plan.ObjectRef, Workload: plan.ObjectRef}
	held, begun := len(r.journal.edits(same(edit))) > 0, len(r.journal.edits(forWorkload(plan.ObjectRef, v1alpha1.PurposeResize))) > 0
	if !held && (begun || !r.InPlace) {
		return false, nil
	}
	live, err := r.get(ctx, plan.ObjectRef)
	if err != nil {
		return false, err
	}
	if held && begun && manual(live.Object) == "" { // an earlier run ended just after it had let go
		return false, r.release(ctx, same(edit))
	}
	if why := cmp.Or(rollout.WhyNotInPlace(r.cluster, r.cluster.Workload(plan.ObjectRef), plan), needsRestart(live.Object)); why != "" && !held {
		say(r.Out, "%s is rolled out, not resized in place: %s.", plan.ObjectRef, why)
		return false, nil
	}
	if plan.Kind == "Deployment" {
		return true, r.ensure(ctx, edit, setting("spec.paused", true))
	}
	return true, r.ensure(ctx, edit, setting("spec.updateStrategy", object{"type": "OnDelete"}))
}

// needsRestart looks for what the engine does not read.
func needsRestart(live object) string {
	switch template := show(valueAt(live, at("spec.template.spec"))); {
	case manual(live) != "":
		return manual(live)
	case !rolledOut(live):
		return "a rollout is under way"
	case strings.Contains(template, `"restartPolicy":"RestartContainer"`):
		return "its resize policy would restart all of its pods at once"
	case strings.Contains(template, `"resourceFieldRef":`):
		return "it is told its sizes when it starts"
	default:
		return ""
	}
}

// resizePods gives a held workload's pods their sizes, and makes them count as made from its new template.
// None of this is in the journal: putting the old template back rolls them out.
func (r *run) resizePods(ctx context.Context, plan *v1alpha1.WorkloadPlan) error {
	revision, err := r.revision(ctx, plan)
	w := r.cluster.Workload(plan.ObjectRef)
	if err != nil || w == nil {
		return err
	}
	for _, pod := range w.LivePods() {
		ref := cluster.Ref{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
		// A pod is marked as new before it is resized, so that no undo can take a resized one for an old one.
		var err error
		if plan.Kind == "Deployment" {
			err = r.set(ctx, pod.Controller, sizes(plan, "spec.template.spec"))
		} else if r.Confirm {
			err = r.set(ctx, ref, setting("metadata.labels."+appsv1.ControllerRevisionHashLabelKey, revision))
		}
		if err == nil {
			err = r.set(ctx, ref, sizes(plan, "spec"), "resize")
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	if r.Confirm {
		if err := r.await(ctx, r.Timeout, func() (string, error) { return r.unresized(ctx, plan.ObjectRef) }); err != nil {
			return err
		}
	}
	return r.release(ctx, forWorkload(plan.ObjectRef, v1alpha1.PurposeHold))
}

// revision waits until a workload's controller has seen its new template, and returns what a StatefulSet's calls it.
func (r *run) revision(ctx context.Context, plan *v1alpha1.WorkloadPlan) (name string, err error) {
	if !r.Confirm {
		return "", nil
	}
	err = r.await(ctx, r.Timeout, func() (string, error) {
		live, err := r.get(ctx, plan.ObjectRef)
		if err != nil || number(live.Object, "status.observedGeneration") < live.GetGeneration() {
			return fmt.Sprintf("the controller of %s has not seen its new template", plan.ObjectRef), err
		}
		name, _ = valueAt(live.Object, at("status.updateRevision")).(string)
		return "", nil
	})
	return name, err
}

// unresized names a pod whose kubelet has yet to apply its sizes, or returns "".
func (r *run) unresized(ctx context.Context, ref cluster.Ref) (string, error) {
	for _, known := range cmp.Or(r.cluster.Workload(ref), &cluster.Workload{}).LivePods() {
		pod, err := r.core.Pods(known.Namespace).Get(ctx, known.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return "", fmt.Errorf("reading pod %s: %w", known, err)
		}
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodResizePending || c.Type == corev1.PodResizeInProgress {
				return strings.TrimSuffix(fmt.Sprintf("pod %s is not resized yet: %s", known, c.Message), ": "), nil
			}
		}
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if c, has := known.Shape.Container(status.Name), status.Resources; c != nil && has != nil && status.State.Running != nil &&
				c.Size != (cluster.Size{Requests: cluster.AmountsOf(has.Requests), Limits: cluster.AmountsOf(has.Limits)}) {
				return fmt.Sprintf("pod %s is not resized yet", known), nil
			}
		}
	}
	return "", nil
}
