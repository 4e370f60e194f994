package eviction

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"
)

// startupGrace is how long after an outage the API server may still be filling its caches.
const startupGrace = time.Minute

// retryingSink keeps Events from being lost when the API server restarts. A broadcaster retries while the server is
// out of reach, but drops an Event at the first refusal, and a server that is starting refuses everyone until it has
// read the RBAC roles. Only the broadcaster's one goroutine calls the sink.
type retryingSink struct {
	record.EventSink
	// unreachable is when the API server last failed to answer.
	unreachable time.Time
}

func (s *retryingSink) Create(event *corev1.Event) (*corev1.Event, error) {
	return s.wrapIfTransient(s.EventSink.Create(event))
}

func (s *retryingSink) Patch(event *corev1.Event, data []byte) (*corev1.Event, error) {
	return s.wrapIfTransient(s.EventSink.Patch(event, data))
}

// wrapIfTransient wraps a refusal that comes soon after an outage, which makes the broadcaster retry: it gives up only
// on a bare StatusError. A later refusal stays bare, because all other Events wait while one is retried.
func (s *retryingSink) wrapIfTransient(event *corev1.Event, err error) (*corev1.Event, error) {
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err != nil && !answered:
		s.unreachable = time.Now()
	case answered && time.Since(s.unreachable) < startupGrace && mayBeTransient(refusal):
		err = fmt.Errorf("the API server may still be starting: %w", err)
	}
	return event, err
}

// mayBeTransient reports whether an API server that is still starting could give this refusal.
func mayBeTransient(refusal *apierrors.StatusError) bool {
	if apierrors.IsForbidden(refusal) {
		return !apierrors.HasStatusCause(refusal, corev1.NamespaceTerminatingCause)
	}
	return apierrors.IsUnauthorized(refusal) || apierrors.IsTooManyRequests(refusal) ||
		refusal.Status().Code >= http.StatusInternalServerError
}
