package eviction

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// down stands for a refused connection among HTTP status codes.
const down = 0

// scriptedServer stands for an API server, as the real one cannot be held in the moment of its start.
// It gives its codes in turn, and the last from then on.
type scriptedServer struct {
	codes []int
	asked atomic.Int64
}

func (s *scriptedServer) RoundTrip(*http.Request) (*http.Response, error) {
	code := s.codes[min(int(s.asked.Add(1)), len(s.codes))-1]
	if code == down {
		return nil, syscall.ECONNREFUSED
	}
	answer := httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/json")
	answer.WriteHeader(code)
	_, err := answer.WriteString(`{"apiVersion": "v1", "kind": "Event"}`)
	return answer.Result(), err
}

func TestAnEventOutlastsTheStartOfTheAPIServer(t *testing.T) {
	for name, c := range map[string]struct {
		codes []int
		tries int64
	}{
		"its roles are not read yet": {[]int{down, http.StatusForbidden, http.StatusCreated}, 3},
		"it is not ready in other ways": {
			[]int{down, http.StatusUnauthorized, http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusCreated},
			5,
		},
		"a refusal with no outage is final":          {[]int{http.StatusForbidden}, 1},
		"a refusal of the Event itself is final":     {[]int{down, http.StatusUnprocessableEntity}, 2},
		"a refusal that lasts for a minute is final": {[]int{down, down, http.StatusForbidden}, 2 + 6}, // tries are 10 s apart
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &scriptedServer{codes: c.codes}
				core, err := typedcorev1.NewForConfigAndClient(&rest.Config{Host: "127.0.0.1"}, &http.Client{Transport: server})
				if err != nil {
					t.Fatal(err)
				}
				New(t.Context(), core, corev1.EventSource{}).Events.Event(Node("n1"), corev1.EventTypeWarning, "BatchKilled", "Killed")
				time.Sleep(time.Hour) // synctest's clock makes this instant.
				if got := server.asked.Load(); got != c.tries {
					t.Errorf("it was sent %d times, want %d", got, c.tries)
				}
			})
		})
	}
}
