package controller

import (
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

const testNamespace = "plimsoll-system"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newFakeClient returns an in-memory client that has the indexes of the manager's cache.
func newFakeClient(t *testing.T, objects ...client.Object) client.WithWatch {
	t.Helper()
	scheme, err := NewScheme()
	check(t, err)
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).
		WithStatusSubresource(&v1alpha1.Reservation{}).
		WithIndex(&corev1.Pod{}, byNode, nodeIndex).
		WithIndex(&corev1.Pod{}, byTargetNode, targetNodeIndex).
		Build()
}

// inMemory is an http.RoundTripper that answers with a handler, and opens no connection.
type inMemory http.HandlerFunc

func (handle inMemory) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/json")
	handle(answer, request)
	return answer.Result(), nil
}
