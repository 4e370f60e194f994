package autosize

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Record is the value of a pod's v1alpha1.AutosizedAnnotation. It is stored, so the names of its fields must not change.
type Record struct {
	// Declared has the size that each long-running container would have without an Autosizer, by its name.
	Declared map[string]v1alpha1.Size `json:"declared"`
	// Raises has the last raise of each container's memory limit that was made in place.
	Raises map[string]LimitRaise `json:"raises,omitempty"`
}

// LimitRaise is a raise of a running container's memory limit.
type LimitRaise struct {
	Time metav1.Time `json:"time"`
	// From is the limit before it, in bytes.
	From int64 `json:"from"`
}

// newRecord returns the record of a pod that has its declared shape.
func newRecord(declared *cluster.Shape) *Record {
	record := &Record{Declared: map[string]v1alpha1.Size{}}
	for _, c := range declared.Containers {
		if c.Type != v1alpha1.ContainerInit {
			record.Declared[c.Name] = c.Declared()
		}
	}
	return record
}

// recordOf returns nil if a pod has no record that can be read.
func recordOf(pod *corev1.Pod) *Record {
	var record Record
	text, annotated := pod.Annotations[v1alpha1.AutosizedAnnotation]
	if !annotated || json.Unmarshal([]byte(text), &record) != nil {
		return nil
	}
	return &record
}

// String returns the record as the annotation holds it.
func (r *Record) String() string {
	text, _ := json.Marshal(r) // A Record has only plain fields, so this cannot fail.
	return string(text)
}

func (r *Record) declaredSizes() map[string]cluster.Size {
	sizes := map[string]cluster.Size{}
	for name, size := range r.Declared {
		sizes[name] = cluster.SizeIn(size)
	}
	return sizes
}

// AsDeclared returns a pod as it would be without an Autosizer. It returns a copy unless the pod has never been resized.
func AsDeclared(pod *corev1.Pod) *corev1.Pod {
	record := recordOf(pod)
	if record == nil {
		return pod
	}
	declared := pod.DeepCopy()
	delete(declared.Annotations, v1alpha1.AutosizedAnnotation)
	cluster.SetSizes(&declared.Spec, record.declaredSizes())
	for _, statuses := range [][]corev1.ContainerStatus{declared.Status.InitContainerStatuses, declared.Status.ContainerStatuses} {
		for i := range statuses {
			statuses[i].Resources = nil
			statuses[i].AllocatedResources = nil
		}
	}
	return declared
}

// Undo returns a cluster's objects as they would be without an Autosizer. It does not change its argument.
func Undo(objects *cluster.Objects) *cluster.Objects {
	undone := *objects
	undone.Pods = slices.Clone(objects.Pods)
	for i, pod := range undone.Pods {
		undone.Pods[i] = AsDeclared(pod)
	}
	undone.HPAs = slices.Clone(objects.HPAs)
	for i, hpa := range undone.HPAs {
		undone.HPAs[i] = WithDeclaredTargets(hpa)
	}
	return &undone
}

// Pod is a pod with its three sizes. The embedded Pod has the declared ones.
type Pod struct {
	*cluster.Pod
	// record is nil if no Autosizer controls the pod yet.
	record *Record
	// Spec has the sizes in the pod's spec, and Actual those that its kubelet has put in force, by container name.
	Spec, Actual map[string]cluster.Size
	// resize is the pod's condition about a resize that has not been carried out. It is zero if there is none.
	resize corev1.PodCondition
}

// NewPod pairs a pod of the cluster that Undo leads to with the object as it really is.
func NewPod(declared *cluster.Pod, object *corev1.Pod) *Pod {
	p := &Pod{Pod: declared, record: recordOf(object), Spec: map[string]cluster.Size{}}
	for _, c := range slices.Concat(object.Spec.InitContainers, object.Spec.Containers) {
		if declared.Shape.Container(c.Name).Type != v1alpha1.ContainerInit {
			p.Spec[c.Name] = cluster.SizeOf(&c.Resources)
		}
	}
	p.Actual = maps.Clone(p.Spec)
	for _, status := range slices.Concat(object.Status.InitContainerStatuses, object.Status.ContainerStatuses) {
		if _, lasting := p.Spec[status.Name]; lasting && status.Resources != nil {
			p.Actual[status.Name] = cluster.SizeOf(status.Resources)
		}
	}
	for _, c := range object.Status.Conditions {
		if c.Type == corev1.PodResizePending || (c.Type == corev1.PodResizeInProgress && p.resize.Type == "") {
			p.resize = c
		}
	}
	return p
}

// Controlled reports whether an Autosizer has taken the pod on, and has not restored it.
func (p *Pod) Controlled() bool { return p.record != nil }

// killedSince reports whether a container of the pod has been OOM-killed after a time.
func (p *Pod) killedSince(since time.Time) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.OOMKilled)), since.Before)
}

// limitAt returns the memory limit that a container had at a time in the past.
func (p *Pod) limitAt(container string, at time.Time) int64 {
	if raise, raised := p.lastRaise(container); raised && !at.After(raise.Time.Time) {
		return raise.From
	}
	return p.Actual[container].Limits[cluster.Memory]
}

func (p *Pod) lastRaise(container string) (raise LimitRaise, raised bool) {
	if p.record != nil {
		raise, raised = p.record.Raises[container]
	}
	return raise, raised
}

// raiseHadNoEffect reports whether a container was OOM-killed again after its limit was raised in place, although it has
// never been seen above the old limit. Some kubelets raise a container's limit and leave its pod's as it was.
func (s *Sizer) raiseHadNoEffect(p *Pod, container string) bool {
	const tolerance = 1.02
	raise, raised := p.lastRaise(container)
	summary := s.Summaries.Of(p.Workload, container)
	return raised && p.OOMKilled[container].After(raise.Time.Time) && summary != nil &&
		summary.Latest().Time.After(raise.Time.Time) && summary.PeakMemory() <= tolerance*float64(raise.From)
}

// SignalsOf reads a workload's pods. growing has the containers that the nodes' agents report, by the UID of their pod.
func SignalsOf(now time.Time, w *cluster.Workload, pods []*Pod, growing map[types.UID][]v1alpha1.GrowingContainer) (signals Signals) {
	var revisions []string
	for _, p := range pods {
		for _, name := range slices.Sorted(maps.Keys(p.Spec)) {
			if at := p.OOMKilled[name]; !at.IsZero() {
				signals.Shortages = append(signals.Shortages, Shortage{Container: name, Time: at, Limit: p.limitAt(name, at), Killed: true})
			}
		}
		if !p.Live() {
			continue
		}
		for _, report := range growing[p.UID] {
			if report.MemoryLimit == p.Actual[report.Container].Limits[cluster.Memory] {
				signals.Shortages = append(signals.Shortages, Shortage{Container: report.Container, Time: now, Limit: report.MemoryLimit})
			}
		}
		switch {
		case w.Transient() || p.Phase != corev1.PodRunning:
		case p.Ready:
			signals.Ready = append(signals.Ready, p.Actual)
		default:
			signals.Unready = append(signals.Unready, p.Actual)
		}
		signals.CrashLooping = signals.CrashLooping || p.CrashLooping
		revisions = append(revisions, p.Labels[appsv1.DefaultDeploymentUniqueLabelKey]+p.Labels[appsv1.ControllerRevisionHashLabelKey])
	}
	signals.RollingOut = !w.Transient() && len(slices.Compact(revisions)) > 1
	return signals
}
