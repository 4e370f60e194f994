package controller

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/internal/source/kube"
)

// silentServer is an API server with one node. Its watches stay open, and never send an event.
type silentServer struct {
	cordoned    atomic.Bool
	openWatches atomic.Int64
}

func (s *silentServer) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.FormValue("watch") == "" {
		return inMemory(s.list).RoundTrip(request)
	}
	body, stream := io.Pipe()
	s.openWatches.Add(1)
	go func() {
		<-request.Context().Done()
		s.openWatches.Add(-1)
		_ = stream.Close()
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func (s *silentServer) list(w http.ResponseWriter, request *http.Request) {
	version := 1
	if s.cordoned.Load() {
		version = 2
	}
	items := ""
	if path.Base(request.URL.Path) == "nodes" {
		items = fmt.Sprintf(`{"metadata": {"name": "n1", "resourceVersion": "%d"}, "spec": {"unschedulable": %t}}`, version, s.cordoned.Load())
	}
	_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "NodeList", "metadata": {"resourceVersion": "%d"}, "items": [%s]}`, version, items)
}

func TestASnapshotIsFreshAndItsCacheEndsWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &silentServer{}
		reader := &snapshotReader{config: &rest.Config{Host: "127.0.0.1", Transport: server, QPS: -1, Timeout: time.Hour}}
		wantWatches := func(when string, want int) {
			synctest.Wait()
			if got := int(server.openWatches.Load()); got != want {
				t.Errorf("%s, %d watches are open, want %d", when, got, want)
			}
		}
		go func() { _ = reader.Start(t.Context()) }()
		wantWatches("before the first read", 0)

		_, err := reader.read(t.Context())
		check(t, err)
		time.Sleep(cacheIdleTimeout - time.Minute)
		server.cordoned.Store(true)
		snapshot, err := reader.read(t.Context())
		check(t, err)
		if !snapshot.Node("n1").Cordoned {
			t.Error("the snapshot lacks a cordon that no watch has shown")
		}

		time.Sleep(cacheIdleTimeout - time.Minute)
		wantWatches("while the cache is in use", len(kube.Kinds()))
		time.Sleep(2 * time.Minute)
		wantWatches("once the cache is idle", 0)
	})
}

func TestTheHandOverTaintIsDroppedWithoutChangingTheCachedNode(t *testing.T) {
	cached := fixture.New().AddNodes(1, "1/1Gi")[0]
	cached.Spec.Taints = []corev1.Taint{{Key: v1alpha1.HandOverTaint}, {Key: "dedicated"}}
	objects := withoutHandOverTaints(&cluster.Objects{Nodes: []*corev1.Node{cached}})
	if taints := objects.Nodes[0].Spec.Taints; len(taints) != 1 || taints[0].Key != "dedicated" || len(cached.Spec.Taints) != 2 {
		t.Errorf("the result has %v, and the cached node %v", taints, cached.Spec.Taints)
	}
}
