package autosize

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/fixture"
)

const (
	step = 5 * time.Minute
	day  = fixture.Day
)

// story plays one workload under an Autosizer in Enforce mode. It stands in for the controller and for the kubelets.
type story struct {
	*testing.T
	*fixture.Builder
	web       *fixture.Workload
	spec      v1alpha1.AutosizerSpec
	now       time.Time
	summaries *usage.Summaries

	// refusal is the reason with which the kubelets refuse a resize that raises a request, or "".
	refusal string
	// checkResult and checkError are the outcome of the PromQL check, and growing is what the agents report.
	checkResult, checkError string
	growing                 map[types.UID][]v1alpha1.GrowingContainer

	// status and actions are those of the last pass.
	status  v1alpha1.WorkloadSizeStatus
	actions Actions
	// writes counts the passes that changed the status, and resizes the changes to a pod's sizes.
	writes, resizes int
}

func newStory(t *testing.T, kind string, spec corev1.PodSpec, replicas int) *story {
	t.Helper()
	s := &story{T: t, Builder: fixture.New(), spec: Defaults(), summaries: usage.NewSummaries(step, time.Hour)}
	s.spec.Mode = v1alpha1.AutosizerEnforce
	s.now = s.Grid.Start
	s.AddNodes(2, "64/256Gi")
	s.web = s.Add(kind, "web", spec, slices.Repeat([]string{"n1"}, replicas)...)
	for _, pod := range s.web.Pods {
		pod.UID = types.UID(pod.Name)
		pod.CreationTimestamp = metav1.NewTime(s.now)
		setReady(pod, true)
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", Resources: pod.Spec.Containers[0].Resources.DeepCopy()}}
	}
	return s
}

func deployment(t *testing.T, requests, limits string, replicas int) *story {
	t.Helper()
	return newStory(t, "Deployment", fixture.Spec(requests, limits), replicas)
}

func setCondition(pod *corev1.Pod, condition corev1.PodCondition) {
	sameType := func(c corev1.PodCondition) bool { return c.Type == condition.Type }
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, sameType)
	if condition.Status != "" {
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
	}
}

func setReady(pod *corev1.Pod, ready bool) {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
	setCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: status})
}

// use lets time pass, in which each pod uses cores and MiB. With no use there are no samples.
func (s *story) use(length time.Duration, cores, mib float64) {
	s.Helper()
	for range length / step {
		s.now = s.now.Add(step)
		batch := usage.Batch{Grid: usage.Grid{Start: s.now, Step: step, Steps: 1}}
		for i, pod := range s.web.Pods {
			batch.Series = append(batch.Series, usage.Series{Namespace: pod.Namespace, Pod: pod.Name, Container: "app"})
			use := [cluster.Resources][]float32{{float32(cores * cluster.Core)}, {float32(mib * cluster.MiB)}}
			batch.Rows = append(batch.Rows, usage.Row{Series: i, Use: use})
		}
		if mib > 0 {
			s.summaries.Add(cluster.NewLineage(cluster.Build(&s.Objects)), batch)
		}
		s.pass()
	}
}

// useUntil lets the pods use half a core and 1000 MiB until the workload has a state.
func (s *story) useUntil(state v1alpha1.SizingState) {
	s.Helper()
	for began := s.now; s.status.State != state; s.use(step, 0.5, 1000) {
		if s.now.Sub(began) > 10*day {
			s.Fatalf("the state has not become %s: %+v", state, s.status)
		}
	}
}

// model returns the declared cluster, the workload in it, and its pods.
func (s *story) model() (c *cluster.Cluster, w *cluster.Workload, pods []*Pod) {
	c = cluster.Build(Undo(&s.Objects))
	for _, object := range s.web.Pods {
		pods = append(pods, NewPod(c.Pod(object.Namespace, object.Name), object))
	}
	return c, pods[0].Workload, pods
}

// pass decides and acts once. No pod may change its QoS class.
func (s *story) pass() {
	s.Helper()
	c, w, pods := s.model()
	sizer, err := New(&s.spec, policy.Default(), Input{Cluster: c, NodeRoom: sizing.NewNodeRoom(c, policy.Default()), Summaries: s.summaries})
	if err != nil {
		s.Fatal(err)
	}
	signals := SignalsOf(s.now, w, pods, s.growing)
	signals.CheckResult, signals.CheckError = s.checkResult, s.checkError
	status := sizer.Review(s.now, w, s.status, signals)
	if !equality.Semantic.DeepEqual(status, s.status) {
		s.writes++
	}
	s.status = status
	s.actions = Actions{}
	switch s.spec.Mode {
	case v1alpha1.AutosizerEnforce:
		s.actions = sizer.Actions(s.now, w, &s.status, pods)
	case v1alpha1.AutosizerRestore:
		s.actions = Restore(pods, c.Minor)
	case v1alpha1.AutosizerObserve:
	}
	for _, resize := range s.actions.Resizes {
		s.carryOut(resize)
		if qos := resize.Pod.Shape.Resized(resize.Sizes).QoS; qos != resize.Pod.Shape.QoS {
			s.Errorf("pod %s has become %s", resize.Pod.Name, qos)
		}
	}
}

func (s *story) carryOut(resize Resize) {
	pod := s.web.Pods[slices.IndexFunc(s.web.Pods, func(pod *corev1.Pod) bool { return pod.UID == resize.Pod.UID })]
	if resize.Record != nil {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AutosizedAnnotation, resize.Record.String())
	}
	if resize.Release {
		delete(pod.Annotations, v1alpha1.AutosizedAnnotation)
	}
	if resize.Sizes == nil {
		return
	}
	s.resizes++
	cluster.SetSizes(&pod.Spec, resize.Sizes)
	pending := corev1.PodCondition{Type: corev1.PodResizePending, Reason: s.refusal, LastTransitionTime: metav1.NewTime(s.now)}
	if s.refusal != "" && !resize.Sizes["app"].Requests.Within(inForce(pod).Requests) {
		pending.Status = corev1.ConditionTrue
	} else {
		pod.Status.ContainerStatuses[0].Resources = pod.Spec.Containers[0].Resources.DeepCopy()
	}
	setCondition(pod, pending)
}

func inForce(pod *corev1.Pod) cluster.Size {
	return cluster.SizeOf(pod.Status.ContainerStatuses[0].Resources)
}

// size returns what is in force in the last pod, which is never the only canary.
func (s *story) size() cluster.Size { return inForce(s.web.Pods[len(s.web.Pods)-1]) }

// kill makes the kernel kill the first pod's container, a minute after the last pass.
func (s *story) kill() { s.killAt(s.now.Add(time.Minute)) }

func (s *story) killAt(at time.Time) {
	s.web.Pods[0].Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
		Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.NewTime(at),
	}
}

func crashLoop(pod *corev1.Pod) {
	setReady(pod, false)
	pod.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
}

func sizeOf(requests, limits string) cluster.Size {
	return cluster.Size{Requests: cluster.AmountsOf(fixture.List(requests)), Limits: cluster.AmountsOf(fixture.List(limits))}
}

func (s *story) requireSize(requests, limits string) {
	s.Helper()
	if want := sizeOf(requests, limits); s.size() != want {
		s.Fatalf("the pod has %v, want %v. Its workload has %+v", s.size(), want, s.status)
	}
}

// requireRequests requires that the requests are within two bounds.
func (s *story) requireRequests(least, most string) {
	s.Helper()
	if got := s.size().Requests; !sizeOf(least, "-/-").Requests.Within(got) || !got.Within(sizeOf(most, "-/-").Requests) {
		s.Fatalf("the pod requests %v, want from %s to %s. Its workload has %+v", got, least, most, s.status)
	}
}

func (s *story) requireState(state v1alpha1.SizingState, message string) {
	s.Helper()
	if s.status.State != state || !strings.Contains(s.status.Message, message) {
		s.Fatalf("the state is %s (%s), want %s (%s)", s.status.State, s.status.Message, state, message)
	}
}

func (s *story) requireStuck(reason string) {
	s.Helper()
	if s.actions.Eviction != nil || !strings.Contains(strings.Join(s.actions.Stuck, "\n"), reason) {
		s.Fatalf("the actions are %+v, want no eviction and a pod that is stuck with %q", s.actions, reason)
	}
}

// newPod returns a pod as the workload's controller would create it.
func (s *story) newPod() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: fixture.Meta("web-new"), Spec: *s.web.Template.Spec.DeepCopy()}
	pod.OwnerReferences = fixture.OwnedBy(s.web.Kind, s.web.Name)
	return pod
}

// admitted returns the size that a new pod gets.
func (s *story) admitted() cluster.Size {
	s.Helper()
	pod := s.newPod()
	Admit(pod, &s.status, s.LimitRanges, s.Quotas)
	return cluster.SizeOf(&pod.Spec.Containers[0].Resources)
}

// edit changes the container in the template and in every pod, as a release that has been rolled out does.
func (s *story) edit(change func(*corev1.Container)) {
	change(&s.web.Template.Spec.Containers[0])
	for _, pod := range s.web.Pods {
		s.replace(pod)
	}
}

// replace gives a pod the containers that a new one would get.
func (s *story) replace(pod *corev1.Pod) {
	replacement := s.newPod()
	Admit(replacement, &s.status, nil, nil)
	pod.CreationTimestamp = metav1.NewTime(s.now)
	pod.Annotations = replacement.Annotations
	pod.Spec.Containers = replacement.Spec.Containers
	pod.Status.ContainerStatuses[0].Resources = pod.Spec.Containers[0].Resources.DeepCopy()
}
