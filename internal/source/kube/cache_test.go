package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// fakeServer is an in-memory API server for lists and watches. Unlike a real one, it can delay or stall its watches.
type fakeServer struct {
	mu sync.Mutex
	// version counts the writes to all resources, as etcd's revision does.
	version int
	// objects has the JSON of each object, by resource and then by name.
	objects map[string]map[string]json.RawMessage
	watches map[string][]chan []byte
	// lag is how long each event takes to arrive.
	lag time.Duration
	// refusals has the HTTP status with which to answer a request such as "watch pods" or "list pods".
	refusals map[string]int
	down     bool
	// requests counts them by verb and resource. A list of only metadata has the verb "check".
	requests map[string]int
}

// put creates or replaces an object. fields is JSON for the fields beside its metadata.
func (s *fakeServer) put(resource, name, fields string) { s.write("MODIFIED", resource, name, fields) }

func (s *fakeServer) remove(resource, name string) { s.write("DELETED", resource, name, `"spec": {}`) }

func (s *fakeServer) write(event, resource, name, fields string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	kind := Kinds()[slices.IndexFunc(Kinds(), func(k Kind) bool { return k.Resource == resource })]
	namespace := "shop"
	if kind.Global {
		namespace = ""
	}
	object := fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"namespace": %q, "name": %q, "resourceVersion": "%d"}, %s}`,
		path.Join(kind.Group, kind.Version), kind.Name, namespace, name, s.version, fields)
	if s.objects[resource] == nil {
		s.objects[resource] = map[string]json.RawMessage{}
	}
	s.objects[resource][name] = object
	if event == "DELETED" {
		delete(s.objects[resource], name)
	}
	for _, events := range s.watches[resource] {
		events <- fmt.Appendf(nil, `{"type": %q, "object": %s}`, event, object)
	}
}

// configure changes the server's settings while requests may be running.
func (s *fakeServer) configure(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// takeRequests returns the requests since the last call.
func (s *fakeServer) takeRequests() map[string]int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.requests
	s.requests = map[string]int{}
	return taken
}

// goDown ends all watches, and refuses connections from then on.
func (s *fakeServer) goDown() {
	s.configure(func() {
		s.down = true
		for _, events := range slices.Concat(slices.Collect(maps.Values(s.watches))...) {
			close(events)
		}
		clear(s.watches)
	})
	synctest.Wait()
}

func (s *fakeServer) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return nil, syscall.ECONNREFUSED
	}
	resource, verb := path.Base(request.URL.Path), "list"
	if request.FormValue("watch") != "" {
		verb = "watch"
	} else if request.Header.Get("Accept") == acceptMetadata {
		verb = "check"
	}
	s.requests[verb+" "+resource]++
	answer := httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/json")
	if code := s.refusals[strings.Replace(verb, "check", "list", 1)+" "+resource]; code != 0 {
		answer.WriteHeader(code)
		return answer.Result(), nil
	}
	if verb == "watch" {
		response := answer.Result()
		response.Body = s.watch(request.Context(), resource)
		return response, nil
	}
	err := json.NewEncoder(answer).Encode(s.page(resource, request))
	return answer.Result(), err
}

func (s *fakeServer) page(resource string, request *http.Request) map[string]any {
	first, _ := strconv.Atoi(request.FormValue("continue"))
	limit, _ := strconv.Atoi(request.FormValue("limit"))
	names := slices.Sorted(maps.Keys(s.objects[resource]))[first:]
	metadata := map[string]string{"resourceVersion": strconv.Itoa(s.version)}
	if len(names) > limit {
		names = names[:limit]
		metadata["continue"] = strconv.Itoa(first + limit)
	}
	items := []json.RawMessage{}
	for _, name := range names {
		items = append(items, s.objects[resource][name])
	}
	return map[string]any{"apiVersion": "v1", "kind": "List", "metadata": metadata, "items": items}
}

func (s *fakeServer) watch(ctx context.Context, resource string) io.ReadCloser {
	events := make(chan []byte, 100)
	s.watches[resource] = append(s.watches[resource], events)
	body, stream := io.Pipe()
	lag := s.lag
	go func() {
		defer func() { _ = stream.Close() }()
		for {
			select {
			case event, open := <-events:
				if !open {
					return
				}
				select {
				case <-time.After(lag):
					_, _ = stream.Write(event)
				case <-ctx.Done():
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return body
}

// withCache runs a test on a fake clock, against a server that has one node and one pod.
func withCache(t *testing.T, test func(*testing.T, *fakeServer, *Cache)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := &fakeServer{
			objects:  map[string]map[string]json.RawMessage{},
			watches:  map[string][]chan []byte{},
			refusals: map[string]int{},
			requests: map[string]int{},
		}
		server.put("nodes", "n1", `"spec": {}`)
		server.put("pods", "web", podSpec)
		client, err := Connect(t.Context(), &rest.Config{Host: "127.0.0.1", Transport: server, QPS: -1})
		if err != nil {
			t.Fatal(err)
		}
		server.takeRequests()
		cache := NewCache(client)
		defer cache.Stop()
		test(t, server, cache)
	})
}

const podSpec = `"spec": {"nodeName": "n1", "containers": [{"name": "app", "env": [{"name": "PASSWORD", "value": "secret"}]}]}`

// mustRead also waits until the watches that the read has started are open.
func mustRead(t *testing.T, read func(context.Context) (*cluster.Objects, error)) *cluster.Objects {
	t.Helper()
	objects, err := read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return objects
}

func TestTheCacheHasTheTrimmedObjectsOfAList(t *testing.T) {
	withCache(t, func(t *testing.T, server *fakeServer, cache *Cache) {
		t.Helper()
		compare := func(when string) {
			listed, err := cache.client.Objects(t.Context(), "")
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(cluster.Trim(listed), mustRead(t, cache.Fresh)); diff != "" {
				t.Errorf("%s, the cache differs from a list:\n%s", when, diff)
			}
		}
		putEveryKind := func(name string) {
			for _, kind := range Kinds() {
				server.put(kind.Resource, name, podSpec)
			}
			server.put("verticalpodautoscalers", name+"-off", `"spec": {"updatePolicy": {"updateMode": "Off"}}`)
			server.put("pods", name+"-absurd", `"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "1e999"}}}]}`)
		}
		putEveryKind("listed")
		for i := range pageSize {
			server.put("pods", fmt.Sprint("replica-", i), podSpec)
		}
		compare("after its first list")
		server.takeRequests()

		putEveryKind("watched")
		server.remove("pods", "web")
		if objects := mustRead(t, cache.Fresh); len(objects.SetAside) != 2 || len(objects.VPAs) != 2 {
			t.Errorf("it set aside %v and has %d VPAs, want two of each", objects.SetAside, len(objects.VPAs))
		}
		for request := range server.takeRequests() {
			if !strings.HasPrefix(request, "check") {
				t.Errorf("the second read sent %q", request)
			}
		}
		compare("after its watches' events")
	})
}

func TestLatestFollowsTheWatchesAndSendsNoRequest(t *testing.T) {
	withCache(t, func(t *testing.T, server *fakeServer, cache *Cache) {
		t.Helper()
		mustRead(t, cache.Latest)
		server.takeRequests()
		server.put("nodes", "n1", `"spec": {"unschedulable": true}`)
		time.Sleep(time.Millisecond)
		if !mustRead(t, cache.Latest).Nodes[0].Spec.Unschedulable {
			t.Error("the cordon is missing")
		}
		if requests := server.takeRequests(); len(requests) > 0 {
			t.Errorf("it sent %v", requests)
		}
	})
}

func TestFreshHasEveryEarlierWrite(t *testing.T) {
	for name, c := range map[string]struct {
		lag   time.Duration
		lists int
	}{
		"it waits for a watch that lags":  {lag: catchUpTimeout / 2, lists: 0},
		"it lists if a watch has stalled": {lag: time.Hour, lists: 1},
	} {
		t.Run(name, func(t *testing.T) {
			withCache(t, func(t *testing.T, server *fakeServer, cache *Cache) {
				t.Helper()
				server.lag = c.lag
				mustRead(t, cache.Fresh)
				server.takeRequests()
				server.put("nodes", "n1", `"spec": {"unschedulable": true}`)
				server.remove("pods", "web")
				server.put("services", "later", `"spec": {}`) // No event of a node or a pod has the version of the lists.
				if stale := mustRead(t, cache.Latest); stale.Nodes[0].Spec.Unschedulable || len(stale.Pods) == 0 {
					t.Fatal("the watches do not lag, so this test shows nothing")
				}
				if fresh := mustRead(t, cache.Fresh); !fresh.Nodes[0].Spec.Unschedulable || len(fresh.Pods) > 0 {
					t.Error("the cordon or the eviction is missing")
				}
				if requests := server.takeRequests(); requests["list nodes"] != c.lists || requests["list pods"] != c.lists {
					t.Errorf("it sent %v, want %d lists each of nodes and pods", requests, c.lists)
				}
			})
		})
	}
}

func TestAKindThatMayNotBeWatchedIsListedAtEachRead(t *testing.T) {
	withCache(t, func(t *testing.T, server *fakeServer, cache *Cache) {
		t.Helper()
		server.refusals["watch pods"] = http.StatusForbidden
		mustRead(t, cache.Fresh)
		server.takeRequests()
		for i := range 2 {
			server.put("pods", fmt.Sprint("new-", i), podSpec)
			if objects := mustRead(t, cache.Latest); len(objects.Pods) != 2+i || len(objects.Forbidden) > 0 {
				t.Errorf("it has %d pods, want %d, and %v is forbidden", len(objects.Pods), 2+i, objects.Forbidden)
			}
		}
		if diff := cmp.Diff(map[string]int{"list pods": 2}, server.takeRequests()); diff != "" {
			t.Errorf("the requests differ:\n%s", diff)
		}
	})
}

func TestAForbiddenKindIsReportedAsByAList(t *testing.T) {
	withCache(t, func(t *testing.T, server *fakeServer, cache *Cache) {
		t.Helper()
		mustRead(t, cache.Fresh)
		server.configure(func() { server.refusals["list nodes"] = http.StatusForbidden })
		if objects := mustRead(t, cache.Fresh); !slices.Equal(objects.Forbidden, []string{"Node"}) || len(objects.Nodes) > 0 {
			t.Errorf("%v is forbidden, and it has %d nodes", objects.Forbidden, len(objects.Nodes))
		}
		server.configure(func() { server.refusals["list pods"] = http.StatusForbidden })
		_, want := cache.client.Objects(t.Context(), "")
		if _, got := cache.Fresh(t.Context()); got == nil || got.Error() != want.Error() {
			t.Errorf("the error is %v, want %v", got, want)
		}
	})
}

func TestAnAbsentCRDIsNoErrorAndIsFoundOnceInstalled(t *testing.T) {
	withCache(t, func(t *testing.T, server *fakeServer, cache *Cache) {
		t.Helper()
		server.refusals["list verticalpodautoscalers"] = http.StatusNotFound
		if objects := mustRead(t, cache.Fresh); len(objects.Forbidden) > 0 {
			t.Errorf("%v is forbidden", objects.Forbidden)
		}
		server.configure(func() { clear(server.refusals) })
		server.put("verticalpodautoscalers", "web", `"spec": {}`)
		if vpas := mustRead(t, cache.Fresh).VPAs; len(vpas) != 1 {
			t.Errorf("it has %d VPAs, want 1", len(vpas))
		}
	})
}

func TestAReadFailsWhileTheServerIsDownAndThenRecovers(t *testing.T) {
	withCache(t, func(t *testing.T, server *fakeServer, cache *Cache) {
		t.Helper()
		mustRead(t, cache.Fresh)
		time.Sleep(time.Minute) // The reflector then takes the end of a watch as normal, and tries to open the next.
		server.goDown()
		if _, err := cache.Latest(t.Context()); err == nil {
			t.Error("it returned objects that no watch keeps up to date")
		}
		server.configure(func() { server.down = false })
		server.remove("pods", "web")
		if pods := mustRead(t, cache.Latest).Pods; len(pods) > 0 {
			t.Error("it lacks a deletion that was made during the outage")
		}
	})
}

func TestStopFreesTheObjectsUntilTheNextRead(t *testing.T) {
	withCache(t, func(t *testing.T, _ *fakeServer, cache *Cache) {
		t.Helper()
		mustRead(t, cache.Fresh)
		cache.Stop()
		if len(cache.informers) > 0 {
			t.Errorf("%d informers are left", len(cache.informers))
		}
		if pods := mustRead(t, cache.Latest).Pods; len(pods) != 1 {
			t.Errorf("it has %d pods, want 1", len(pods))
		}
	})
}
