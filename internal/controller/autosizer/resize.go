package autosizer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/autosize"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file changes running pods in place, and the targets of their HPAs.

// resize carries out changes to the workload's pods. A change that fails is tried again after a wait that doubles.
func (w *workload) resize(ctx context.Context, resizes []autosize.Resize) {
	r := w.reconciler
	for _, resize := range resizes {
		uid := resize.Pod.UID
		attempt := fmt.Sprint(uid, resize.Sizes, resize.Release)
		if w.mustWait(uid, attempt) {
			continue
		}
		if err := resizePod(ctx, r, resize); client.IgnoreNotFound(err) != nil {
			w.fail(uid, attempt, fmt.Sprintf("Pod %s could not be resized: %v.", resize.Pod.Name, err))
			continue
		}
		delete(w.state.failures, uid)
		r.retries.Reset(attempt)
		if resize.Sizes != nil {
			r.metrics.count(actionResize)
		}
	}
}

// failure is an attempt to change a pod that has failed.
type failure struct {
	// attempt identifies the pod and the change. Another change to the pod, such as an urgent raise, does not wait for it.
	attempt string
	// sentence tells users why it failed.
	sentence string
}

// mustWait reports whether the same attempt on a pod failed too recently for another.
func (w *workload) mustWait(pod types.UID, attempt string) bool {
	return w.state.failures[pod].attempt == attempt && w.reconciler.retries.IsInBackOffSinceUpdate(attempt, time.Now())
}

func (w *workload) fail(pod types.UID, attempt, sentence string) {
	w.state.failures[pod] = failure{attempt: attempt, sentence: sentence}
	w.reconciler.retries.Next(attempt, time.Now())
	w.reconciler.metrics.count(actionFailed)
}

// resizePod makes one change to a pod. The declared sizes are in the pod's annotation for as long as it has others.
func resizePod(ctx context.Context, c client.Client, resize autosize.Resize) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: resize.Pod.Namespace, Name: resize.Pod.Name}}
	if resize.Record != nil {
		if err := c.Patch(ctx, pod, annotationPatch(resize.Pod.UID, new(resize.Record.String()))); err != nil {
			return err
		}
	}
	if resize.Sizes != nil {
		if err := c.SubResource("resize").Patch(ctx, pod, sizesPatch(resize)); err != nil {
			return err
		}
	}
	if resize.Release {
		return c.Patch(ctx, pod, annotationPatch(resize.Pod.UID, nil))
	}
	return nil
}

// annotationPatch sets the Autosizer's annotation, or with nil removes it. The UID keeps the patch from reaching a newer
// pod of the same name.
func annotationPatch(uid types.UID, value *string) client.Patch {
	return strategicPatch(map[string]any{
		"metadata": map[string]any{"uid": uid, "annotations": map[string]*string{v1alpha1.AutosizedAnnotation: value}},
	})
}

func sizesPatch(resize autosize.Resize) client.Patch {
	lists := map[string][]corev1.Container{}
	for _, name := range slices.Sorted(maps.Keys(resize.Sizes)) {
		size, field := resize.Sizes[name], "containers"
		if size == resize.Pod.Spec[name] {
			continue
		}
		if resize.Pod.Shape.Container(name).Type == v1alpha1.ContainerSidecar {
			field = "initContainers"
		}
		resources := corev1.ResourceRequirements{Requests: size.Requests.List(), Limits: size.Limits.List()}
		lists[field] = append(lists[field], corev1.Container{Name: name, Resources: resources})
	}
	return strategicPatch(map[string]any{"metadata": map[string]any{"uid": resize.Pod.UID}, "spec": lists})
}

func strategicPatch(fields map[string]any) client.Patch {
	text, _ := json.Marshal(fields) // The values are plain, so this cannot fail.
	return client.RawPatch(types.StrategicMergePatchType, text)
}

// hpas returns the HPAs that have a utilization target for the workload.
func (w *workload) hpas() (hpas []*autoscalingv2.HorizontalPodAutoscaler) {
	for _, target := range slices.CompactFunc(slices.Clone(w.Targets), func(a, b cluster.Target) bool { return a.HPA == b.HPA }) {
		hpas = append(hpas, w.pass.hpas[client.ObjectKey{Namespace: w.Namespace, Name: target.HPA}])
	}
	return hpas
}

// moveHPATargets keeps the workload's HPAs scaling at their declared load. A target that has been moved goes on following
// the pods in any mode, and so returns to its declared value as they do.
func (w *workload) moveHPATargets(ctx context.Context) (failures error) {
	allowed := w.owner != nil && w.owner.Spec.MoveHPATargets && slices.ContainsFunc(w.pods, (*autosize.Pod).Controlled)
	for _, hpa := range w.hpas() {
		if allowed || metav1.HasAnnotation(hpa.ObjectMeta, v1alpha1.AutosizedAnnotation) {
			failures = errors.Join(failures, patchHPA(ctx, w.reconciler.live, w.reconciler, hpa, autosize.WithMovedTargets(hpa, w.Workload, w.pods)))
		}
	}
	return failures
}

// patchHPA gives an HPA the wanted targets and annotation. Both may have been trimmed, so it reads the whole object first.
func patchHPA(ctx context.Context, live client.Reader, writer client.Writer, hpa, wanted *autoscalingv2.HorizontalPodAutoscaler) error {
	record, moved := wanted.Annotations[v1alpha1.AutosizedAnnotation]
	if equality.Semantic.DeepEqual(hpa.Spec, wanted.Spec) && hpa.Annotations[v1alpha1.AutosizedAnnotation] == record {
		return nil
	}
	before := &autoscalingv2.HorizontalPodAutoscaler{}
	if err := live.Get(ctx, client.ObjectKeyFromObject(hpa), before); err != nil || before.ResourceVersion != hpa.ResourceVersion {
		return client.IgnoreNotFound(err) // If it has changed, the next pass decides again.
	}
	after := before.DeepCopy()
	for i, metric := range wanted.Spec.Metrics {
		after.Spec.Metrics[i].Resource = metric.Resource
		after.Spec.Metrics[i].ContainerResource = metric.ContainerResource
	}
	delete(after.Annotations, v1alpha1.AutosizedAnnotation)
	if moved {
		metav1.SetMetaDataAnnotation(&after.ObjectMeta, v1alpha1.AutosizedAnnotation, record)
	}
	if err := writer.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("moving the target of HPA %s: %w", hpa.Name, err)
	}
	return nil
}
