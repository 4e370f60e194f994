package controller

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/reservation"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// handOverTest has one node with 2 CPUs, all of which a reservation holds, and some unschedulable owners.
// Its reconciler has a recent snapshot of that, and fails to read another.
type handOverTest struct {
	*reservationReconciler
	res         *v1alpha1.Reservation
	placeholder *corev1.Pod
	owners      []*corev1.Pod
	events      *record.FakeRecorder
}

// newHandOverTest creates the owners db-0, db-1 and so on, with the given requests.
func newHandOverTest(t *testing.T, ownerRequests ...string) *handOverTest {
	t.Helper()
	h := &handOverTest{events: record.NewFakeRecorder(10), res: &v1alpha1.Reservation{
		ObjectMeta: metav1.ObjectMeta{Name: "failover", UID: "1"},
		Spec:       v1alpha1.ReservationSpec{Requests: fixture.List("2/1Gi")},
		Status:     v1alpha1.ReservationStatus{Phase: v1alpha1.ReservationHeld, Node: "n1"},
	}}
	h.res.Spec.Owners.Namespace = fixture.Namespace
	h.res.Spec.Owners.Selector = *fixture.Selector("db")
	h.placeholder = reservation.Placeholder(h.res, testNamespace)
	h.placeholder.Spec.NodeName = "n1"
	h.placeholder.Status.Phase = corev1.PodRunning

	b := fixture.New()
	b.AddNodes(1, "2/8Gi")
	h.owners = b.Add("StatefulSet", "db", fixture.Spec("-/-", "-/-"), make([]string, len(ownerRequests))...).Pods
	objects := []client.Object{h.res, h.placeholder}
	for i, pod := range h.owners {
		pod.UID = types.UID(pod.Name)
		pod.Spec = fixture.Spec(ownerRequests[i], "-/-")
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "full"}}
		objects = append(objects, pod)
	}
	b.Pods = append(b.Pods, h.placeholder)

	api := newFakeClient(t, objects...)
	unavailable := inMemory(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	h.reservationReconciler = &reservationReconciler{
		Client: api, live: api, events: h.events, namespace: testNamespace, tried: map[offerKey]*backoff{},
		snapshots: &snapshotReader{config: &rest.Config{Host: "127.0.0.1", Transport: unavailable}},
	}
	h.recent.Store(newSnapshot(cluster.Build(&b.Objects)))
	return h
}

func TestTheFirstOwnerThatFitsClaimsAReservation(t *testing.T) {
	h := newHandOverTest(t, "3/1Gi", "2/1Gi", "1/1Gi")
	_, err := h.offer(t.Context(), h.res)
	check(t, err)
	if status := h.res.Status; status.Phase != v1alpha1.ReservationClaimed || status.Owner.Name != "db-1" {
		t.Fatalf("the status is %+v", status)
	}
	owner, err := h.claimingPod(t.Context(), h.res)
	check(t, err)
	if !slices.Contains(owner.Spec.Tolerations, reservation.Toleration()) {
		t.Errorf("the owner's tolerations are %v", owner.Spec.Tolerations)
	}
}

func TestAnOwnerThatDoesNotFitIsToldOnceAndBackedOff(t *testing.T) {
	h := newHandOverTest(t, "3/1Gi")
	for range 2 {
		waiting, err := h.offer(t.Context(), h.res)
		check(t, err)
		if !waiting || h.res.Status.Phase != v1alpha1.ReservationHeld {
			t.Errorf("waiting is %t, and the status is %+v", waiting, h.res.Status)
		}
	}
	if count := len(h.events.Events); count != 1 || !strings.Contains(<-h.events.Events, "OwnerWaits") {
		t.Errorf("there are %d Events, want one OwnerWaits", count)
	}
}

func TestAnOwnerGetsNoSecondReservationThoughTheCacheLacksItsClaim(t *testing.T) {
	h := newHandOverTest(t, "1/1Gi")
	other := &v1alpha1.Reservation{ObjectMeta: metav1.ObjectMeta{Name: "other", UID: "2"}}
	other.Status = reservation.Claim(time.Now(), other, "db-0", "db-0")
	h.live = newFakeClient(t, other)
	_, err := h.offer(t.Context(), h.res)
	check(t, err)
	if h.res.Status.Owner != nil {
		t.Errorf("the status is %+v", h.res.Status)
	}
}

func TestNoClaimIsMadeOnASnapshotThatIsOutOfDate(t *testing.T) {
	h := newHandOverTest(t, "1/1Gi")
	h.res.Status.Node = "n2" // The placeholder has been replaced since the snapshot was read.
	if _, err := h.offer(t.Context(), h.res); !apierrors.IsServiceUnavailable(err) || h.res.Status.Owner != nil {
		t.Errorf("the error is %v, and the status is %+v", err, h.res.Status)
	}
}

func TestTheOwnerIsNominatedBeforeThePlaceholderIsDeleted(t *testing.T) {
	h := newHandOverTest(t, "1/1Gi")
	var deletions []string
	h.Client = interceptor.NewClient(h.Client.(client.WithWatch), interceptor.Funcs{
		Delete: func(ctx context.Context, api client.WithWatch, object client.Object, _ ...client.DeleteOption) error {
			var owner corev1.Pod
			err := api.Get(ctx, client.ObjectKeyFromObject(h.owners[0]), &owner)
			deletions = append(deletions, fmt.Sprintf("%s with the owner nominated to %q", object.GetName(), owner.Status.NominatedNodeName))
			return err
		},
	})
	check(t, h.handOver(t.Context(), "n1", h.placeholder, h.owners[0]))
	if want := []string{h.placeholder.Name + ` with the owner nominated to "n1"`}; !slices.Equal(deletions, want) {
		t.Errorf("the deletions are %q, want %q", deletions, want)
	}
}
