package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/controller"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// Site is a test of colocation, with an administrator's client. Its methods fail
// the test where others would return an error, and its pods are in the namespace "default".
type Site struct {
	testing.TB
	API client.Client
}

// NewSite joins a test to a control plane.
func NewSite(tb testing.TB, cp *ControlPlane) *Site {
	tb.Helper()
	s := &Site{TB: tb}
	scheme, err := controller.NewScheme()
	s.Check(err)
	s.API, err = client.New(cp.Config, client.Options{Scheme: scheme})
	s.Check(err)
	return s
}

// Check ends the test on an error.
func (s *Site) Check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Await waits until check returns no error.
func (s *Site) Await(check func() error) {
	s.Helper()
	s.Check(Eventually(s.Context(), func(context.Context) error { return check() }))
}

// Lacks returns an error if text lacks any of the parts.
func Lacks(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from: %s", part, text)
		}
	}
	return nil
}

// Pod returns a pod with one container, whose sizes are written as for fixture.List.
func Pod(name, requests, limits string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}, Spec: fixture.Spec(requests, limits)}
}

// Node returns one with 250 pod slots, and its name in the label "name". Its size is written as for fixture.List.
func Node(name, size string) *corev1.Node {
	list := fixture.List(size)
	list[corev1.ResourcePods] = fixture.List("250/-")[corev1.ResourceCPU]
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name, corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Capacity: list, Allocatable: list},
	}
}

// Batch labels a pod or a namespace.
func Batch[T metav1.Object](object T) T {
	object.SetLabels(map[string]string{v1alpha1.ClassKey: string(v1alpha1.ClassBatch)})
	return object
}

func get[T client.Object](s *Site, namespace, name string, into T) T {
	s.Helper()
	s.Check(s.API.Get(s.Context(), client.ObjectKey{Namespace: namespace, Name: name}, into))
	return into
}

// Pod reads a pod.
func (s *Site) Pod(name string) *corev1.Pod {
	s.Helper()
	return get(s, metav1.NamespaceDefault, name, &corev1.Pod{})
}

// Node reads a node.
func (s *Site) Node(name string) *corev1.Node {
	s.Helper()
	return get(s, "", name, &corev1.Node{})
}

// Pool reads a pool.
func (s *Site) Pool(name string) *v1alpha1.ColocationPool {
	s.Helper()
	return get(s, "", name, &v1alpha1.ColocationPool{})
}

// ColocationNode reads a node's ColocationNode, and returns an empty one if there is none yet.
func (s *Site) ColocationNode(name string) *v1alpha1.ColocationNode {
	s.Helper()
	colocationNode := &v1alpha1.ColocationNode{}
	s.Check(client.IgnoreNotFound(s.API.Get(s.Context(), client.ObjectKey{Name: name}, colocationNode)))
	return colocationNode
}

// CreatePool takes its spec as JSON, and waits for the CRD to be served.
func (s *Site) CreatePool(name, spec string) {
	s.Helper()
	pool := &v1alpha1.ColocationPool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.create(pool, &pool.Spec, spec)
}

// CreateOnlinePool is the same for an OnlinePool.
func (s *Site) CreateOnlinePool(name, spec string) {
	s.Helper()
	pool := &v1alpha1.OnlinePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.create(pool, &pool.Spec, spec)
}

// Reserve is the same for a Reservation.
func (s *Site) Reserve(name, spec string) {
	s.Helper()
	r := &v1alpha1.Reservation{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.create(r, &r.Spec, spec)
}

func (s *Site) create(object client.Object, spec any, text string) {
	s.Helper()
	s.Check(json.Unmarshal([]byte(text), spec))
	s.Await(func() error { return s.API.Create(s.Context(), object) })
}

// OnlinePool reads one.
func (s *Site) OnlinePool(name string) *v1alpha1.OnlinePool {
	s.Helper()
	return get(s, "", name, &v1alpha1.OnlinePool{})
}

// SetOnlinePool merges JSON into its spec.
func (s *Site) SetOnlinePool(name, spec string) {
	s.Helper()
	s.Check(s.API.Patch(s.Context(), s.OnlinePool(name), client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))))
}

// AwaitAdvertised waits until a node's allocatable CPU is an amount.
func (s *Site) AwaitAdvertised(node, cpu string) {
	s.Helper()
	s.Await(func() error {
		if n := s.Node(node); n.Status.Allocatable.Cpu().String() != cpu {
			return fmt.Errorf("%s advertises %s CPU, want %s: %v", node, n.Status.Allocatable.Cpu(), cpu, n.Annotations)
		}
		return nil
	})
}

// AwaitReservation waits until one is in a phase, with all the parts in its message.
func (s *Site) AwaitReservation(name string, phase v1alpha1.ReservationPhase, parts ...string) (r *v1alpha1.Reservation) {
	s.Helper()
	s.Await(func() error {
		r = get(s, "", name, &v1alpha1.Reservation{})
		return Lacks(fmt.Sprint(r.Status.Phase, ": ", r.Status.Message), append(parts, string(phase)+": ")...)
	})
	return r
}

// SetPool merges JSON into a pool's spec.
func (s *Site) SetPool(name, spec string) {
	s.Helper()
	s.Check(s.API.Patch(s.Context(), s.Pool(name), client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))))
}

// AwaitState waits until the controller has decided on a state for a node, and its gate matches.
func (s *Site) AwaitState(node string, state v1alpha1.AdmissionState) (admission *v1alpha1.Admission) {
	s.Helper()
	s.Await(func() error {
		colocationNode := s.ColocationNode(node)
		_, open := s.Node(node).Status.Allocatable[v1alpha1.ResourceBatchPods]
		admission = colocationNode.Status.Admission
		if admission == nil || admission.State != state || open != (state.Admits() && colocationNode.Spec.Mode == v1alpha1.ModeEnforce) {
			text, _ := json.Marshal(colocationNode.Status) // The text is only for the message.
			return fmt.Errorf("%s is not %s; its gate is open: %t; %s", node, state, open, text)
		}
		return nil
	})
	return admission
}

// AwaitUnschedulable waits until the scheduler has turned a pod away for a reason.
func (s *Site) AwaitUnschedulable(name, reason string) {
	s.Helper()
	s.Await(func() error {
		pod := s.Pod(name)
		if pod.Spec.NodeName != "" {
			s.Fatalf("%s has been placed on %s", name, pod.Spec.NodeName)
		}
		return Lacks(fmt.Sprint(pod.Status.Conditions), reason)
	})
}

// AwaitGone waits until pods no longer exist.
func (s *Site) AwaitGone(names ...string) {
	s.Helper()
	for _, name := range names {
		s.Await(func() error {
			if err := s.API.Get(s.Context(), client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: name}, &corev1.Pod{}); !apierrors.IsNotFound(err) {
				return fmt.Errorf("%s is not gone (%w)", name, err)
			}
			return nil
		})
	}
}

// Events returns those of a pod or a node, as "Reason: message" on a line each.
func (s *Site) Events(name string) (text string) {
	s.Helper()
	var events corev1.EventList
	s.Check(s.API.List(s.Context(), &events, client.MatchingFields{"involvedObject.name": name}))
	var lines []string
	for _, event := range events.Items {
		lines = append(lines, event.Reason+": "+event.Message)
	}
	return strings.Join(lines, "\n")
}

// AwaitEvent waits until the Events of a pod or a node have all the parts.
func (s *Site) AwaitEvent(name string, parts ...string) {
	s.Helper()
	s.Await(func() error { return Lacks(s.Events(name), parts...) })
}

// AwaitBlocked waits until a node has a running blocker, or has none at all.
func (s *Site) AwaitBlocked(node string, want bool) {
	s.Helper()
	s.Await(func() error {
		var pods corev1.PodList
		s.Check(s.API.List(s.Context(), &pods, client.HasLabels{v1alpha1.BlockerLabel}, client.MatchingFields{"spec.nodeName": node}))
		if (!want && len(pods.Items) == 0) || (want && len(pods.Items) == 1 && pods.Items[0].Status.Phase == corev1.PodRunning) {
			return nil
		}
		return fmt.Errorf("the blockers of %s are %+v", node, pods.Items)
	})
}
