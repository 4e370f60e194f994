package autosizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/autosize"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// mostStuck is how many stuck pods a WorkloadSize lists.
const mostStuck = 5

// workload is one workload during one pass.
type workload struct {
	*cluster.Workload
	reconciler *reconciler
	pass       *pass
	// owner is nil if no Autosizer selects the workload any more.
	owner *autosizer
	// key names the workload's WorkloadSize, and size is that object. size is nil if it does not exist yet.
	key   client.ObjectKey
	size  *v1alpha1.WorkloadSize
	state *workloadState
	// pods is set only while the workload is being handled, to save memory.
	pods []*autosize.Pod
}

// workloadState is what the reconciler remembers of a workload from pass to pass. Nothing depends on it for safety.
type workloadState struct {
	// handled is when a pass last got to the workload.
	handled time.Time
	// written is the WorkloadSize as it was last written, until the cache has that version.
	written *v1alpha1.WorkloadSize
	// checked is when the Autosizer's PromQL check last ran, and the next two fields are its outcome.
	checked                 time.Time
	checkResult, checkError string
	// failures has the last attempt to resize or evict a pod, if that failed, by the pod's UID.
	failures map[types.UID]failure
}

// newWorkload returns nil if there is nothing to do for a workload.
func (r *reconciler) newWorkload(p *pass, declared *cluster.Workload) *workload {
	w := &workload{Workload: declared, reconciler: r, pass: p}
	w.key = client.ObjectKey{Namespace: declared.Namespace, Name: autosize.ObjectName(declared.Kind, declared.Name)}
	w.size = p.sizes[w.key]
	claims := func(a *autosizer) bool {
		if a.sizer == nil { // An Autosizer that cannot work keeps its workloads, so that a typo restores no pod.
			return w.size != nil && w.size.Autosizer == a.Name
		}
		return a.sizer.Selects(declared)
	}
	if i := slices.IndexFunc(p.autosizers, claims); i >= 0 {
		w.owner = p.autosizers[i]
	}
	if w.owner == nil && w.size == nil {
		return nil
	}
	if r.workloads[w.key] == nil {
		r.workloads[w.key] = &workloadState{failures: map[types.UID]failure{}}
	}
	w.state = r.workloads[w.key]
	if written := w.state.written; written != nil && (w.size == nil || isNewer(written, w.size)) {
		w.size = written
	} else {
		w.state.written = nil
	}
	return w
}

func isNewer(a, b client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order > 0
}

// urgent reports whether a pod of the workload is about to run out of memory, or has been OOM-killed.
func (w *workload) urgent() bool {
	return slices.ContainsFunc(w.Pods, func(p *cluster.Pod) bool {
		return len(w.pass.growing[p.UID]) > 0 || (len(p.OOMKilled) > 0 && p.Live())
	})
}

// handle decides for the workload, and acts. It records a decision before it acts on it, so that no leader can repeat one.
func (w *workload) handle(ctx context.Context) error {
	w.state.handled = time.Now()
	for _, pod := range w.Pods {
		w.pods = append(w.pods, autosize.NewPod(pod, w.pass.pods[client.ObjectKey{Namespace: pod.Namespace, Name: pod.Name}]))
	}
	defer func() { w.pods = nil }()
	switch {
	case w.owner == nil || (w.owner.sizer == nil && w.owner.Spec.Mode == v1alpha1.AutosizerRestore):
		return w.release(ctx)
	case w.owner.sizer == nil:
		return nil
	}
	status, actions := w.decide(ctx)
	evict := actions.Eviction != nil && w.mayEvict(ctx, actions.Eviction)
	if evict {
		status.Evicted.Time = w.pass.now
	}
	stuckPods := w.listStuck(&status, &actions)
	if err := w.record(ctx, w.owner.Name, status); err != nil {
		return err
	}
	w.reconciler.metrics.set(w, stuckPods)
	w.resize(ctx, actions.Resizes)
	if evict {
		w.evict(ctx, actions.Eviction)
	}
	return w.moveHPATargets(ctx)
}

// listStuck puts the first few pods that cannot get their sizes into a status, and returns how many there are in all.
func (w *workload) listStuck(status *v1alpha1.WorkloadSizeStatus, actions *autosize.Actions) int {
	stuck := actions.Stuck
	for _, p := range w.pods {
		if last, failed := w.state.failures[p.UID]; failed && actions.Concerns(p.UID) {
			stuck = append(stuck, last.sentence)
		}
	}
	status.Stuck = stuck[:min(len(stuck), mostStuck)]
	return len(stuck)
}

// decide returns the workload's next status, and what the Autosizer's mode lets be done to its pods.
func (w *workload) decide(ctx context.Context) (status v1alpha1.WorkloadSizeStatus, actions autosize.Actions) {
	sizer, now := w.owner.sizer, w.pass.now
	if w.size != nil {
		status = w.size.Status
	}
	signals := autosize.SignalsOf(now, w.Workload, w.pods, w.pass.growing)
	if status.Lowering != nil && sizer.Spec.Mode == v1alpha1.AutosizerEnforce {
		signals.CheckResult, signals.CheckError = w.check(ctx, status.Lowering.Since.Time)
	}
	w.reconciler.usage.mu.RLock()
	defer w.reconciler.usage.mu.RUnlock()
	status = sizer.Review(now, w.Workload, status, signals)
	switch sizer.Spec.Mode {
	case v1alpha1.AutosizerEnforce:
		actions = sizer.Actions(now, w.Workload, &status, w.pods)
	case v1alpha1.AutosizerRestore:
		actions = autosize.Restore(w.pods, w.pass.cluster.Minor)
	case v1alpha1.AutosizerObserve:
	}
	// A failure is of no more interest once the pod needs nothing.
	maps.DeleteFunc(w.state.failures, func(uid types.UID, _ failure) bool { return !actions.Concerns(uid) })
	return status, actions
}

// check runs the Autosizer's PromQL check, at most once in a step, for the lowering that began at a time.
func (w *workload) check(ctx context.Context, began time.Time) (result, problem string) {
	const timeout = 10 * time.Second
	r, state := w.reconciler, w.state
	query := w.owner.sizer.CheckQuery(w.Workload)
	switch {
	case query == "":
		return "", ""
	case r.Prometheus == nil:
		return "", "the controller has no Prometheus"
	case state.checked.After(began) && time.Since(state.checked) < r.Step:
		return state.checkResult, state.checkError
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	state.checked = time.Now()
	state.checkResult = ""
	store, err := r.Prometheus()
	if err == nil {
		state.checkResult, err = store.Firing(ctx, query, time.Now())
	}
	state.checkError = firstError(state.checkError, err)
	return state.checkResult, state.checkError
}

// firstError returns the text of the first in a series of errors, or "" if err is nil. A text that changed from one
// attempt to the next would cause a write each time.
func firstError(first string, err error) string {
	if err == nil {
		return ""
	}
	return cmp.Or(first, err.Error())
}

// record writes the workload's WorkloadSize if it has changed.
func (w *workload) record(ctx context.Context, autosizer string, status v1alpha1.WorkloadSizeStatus) error {
	before := cmp.Or(w.size, &v1alpha1.WorkloadSize{})
	if before.Autosizer == autosizer && equality.Semantic.DeepEqual(before.Status, status) {
		return nil
	}
	size := before.DeepCopy()
	size.Namespace, size.Name = w.key.Namespace, w.key.Name
	size.Autosizer = autosizer
	size.Workload = w.Ref
	size.Status = status
	var err error
	if w.size == nil {
		err = w.reconciler.Create(ctx, size)
	} else {
		err = w.reconciler.Update(ctx, size)
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		w.state.written = nil
	}
	if err != nil {
		return fmt.Errorf("writing its WorkloadSize: %w", err)
	}
	w.size = size
	w.state.written = size
	w.announce(&before.Status)
	return nil
}

// announce records Events and metrics for what is new in the workload's status.
func (w *workload) announce(before *v1alpha1.WorkloadSizeStatus) {
	r, status := w.reconciler, &w.size.Status
	if status.TakenBack != nil && !equality.Semantic.DeepEqual(before.TakenBack, status.TakenBack) {
		r.metrics.count(actionTakeBack)
		r.Events.Event(w.reference(), corev1.EventTypeWarning, "SizeTakenBack", "A lower size was taken back, because "+status.TakenBack.Reason)
	}
	for _, c := range status.Containers {
		i := slices.IndexFunc(before.Containers, func(other v1alpha1.ContainerSizes) bool { return other.Name == c.Name })
		if i < 0 {
			continue
		}
		was := &before.Containers[i]
		if c.Leaking && !was.Leaking {
			r.Events.Eventf(w.reference(), corev1.EventTypeWarning, "MemoryLeak",
				"Container %q runs out of memory at the highest limit that the Autosizer gives it", c.Name)
		}
		killedThen := func(p *autosize.Pod) bool { return p.OOMKilled[c.Name].Equal(c.OutOfMemory.Time) }
		if autosize.HasLessMemory(was) && !c.OutOfMemory.Equal(&was.OutOfMemory) && slices.ContainsFunc(w.pods, killedThen) {
			r.metrics.killsAfterLowering.Inc()
		}
	}
}

// reference returns what an Event about the workload's sizes refers to.
func (w *workload) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: v1alpha1.APIVersion, Kind: "WorkloadSize", Namespace: w.key.Namespace, Name: w.key.Name, UID: w.size.UID}
}

// release restores a workload that no working Autosizer selects any more, and then deletes its WorkloadSize.
func (w *workload) release(ctx context.Context) error {
	w.reconciler.metrics.forget(w.key)
	restore := autosize.Restore(w.pods, w.pass.cluster.Minor)
	w.resize(ctx, restore.Resizes)
	if len(restore.Resizes) > 0 {
		status := v1alpha1.WorkloadSizeStatus{State: v1alpha1.SizingLeftAlone, Message: "Its pods are being given their declared sizes again."}
		if w.listStuck(&status, &restore) == 0 {
			return w.moveHPATargets(ctx)
		}
		return errors.Join(w.record(ctx, w.size.Autosizer, status), w.moveHPATargets(ctx))
	}
	// The WorkloadSize stays until a pass has seen every HPA restored.
	for _, hpa := range w.hpas() {
		if declared := autosize.WithDeclaredTargets(hpa); declared != hpa {
			return patchHPA(ctx, w.reconciler.live, w.reconciler, hpa, declared)
		}
	}
	w.state.written = nil
	return client.IgnoreNotFound(w.reconciler.Delete(ctx, w.size.DeepCopy()))
}
