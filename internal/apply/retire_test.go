package apply

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// fakeCluster has the nodes n1 and n2, with one pod of a Deployment on each, and a run whose plan retires n1.
// It is that run's reader and its Eviction API. An evicted pod is replaced on n2 at once.
type fakeCluster struct {
	*testing.T
	objects cluster.Objects
	// cached is the last fresh reading. Latest returns it, as a cache would whose watches had stalled.
	cached *cluster.Objects
	// evictionStatus is the HTTP status with which evictions are answered.
	evictionStatus int
	evicted        []string
	run            *run
	out            strings.Builder
}

func newFakeCluster(t *testing.T, podRequests string) *fakeCluster {
	t.Helper()
	b := fixture.New()
	var nodes []runtime.Object
	for _, node := range b.AddNodes(2, "4/8Gi") {
		node.Labels[corev1.LabelTopologyZone] = "z1"
		nodes = append(nodes, node)
	}
	for _, pod := range b.Deploy("web", fixture.Spec(podRequests, "-/-"), "n1", "n2").Pods {
		pod.UID = types.UID(pod.Name)
	}
	f := &fakeCluster{T: t, objects: b.Objects, evictionStatus: http.StatusCreated}
	core, err := typedcorev1.NewForConfig(&rest.Config{Host: "127.0.0.1", Transport: f, QPS: -1})
	f.check(err)
	options := Options{
		Journal: filepath.Join(t.TempDir(), "journal"), Confirm: true, EvictAtOnce: 1,
		Patience: time.Minute, Timeout: time.Second, Out: &f.out, Progress: io.Discard,
	}
	f.run = newRun(options, f, dynamicfake.NewSimpleDynamicClient(scheme.Scheme, nodes...), core)
	f.run.policy = policy.Default()
	f.run.plan = &v1alpha1.Plan{Nodes: []v1alpha1.NodePlan{{Name: "n1", Action: v1alpha1.ActionRetire}}}
	f.check(f.run.open(t.Context()))
	t.Cleanup(func() { f.check(f.run.close()) })
	return f
}

func (f *fakeCluster) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func nodeRef(name string) v1alpha1.ObjectRef {
	return v1alpha1.ObjectRef{APIVersion: "v1", Kind: "Node", Name: name}
}

// field returns the value at a path in a node, as the API has it now.
func (f *fakeCluster) field(node, path string) any {
	f.Helper()
	live, err := f.run.get(f.Context(), nodeRef(node))
	f.check(err)
	return valueAt(live.Object, splitPath(path))
}

// setField changes a node as another user would.
func (f *fakeCluster) setField(node, path string, value any) {
	f.Helper()
	live, err := f.run.get(f.Context(), nodeRef(node))
	f.check(err)
	setAt(live.Object, splitPath(path), value)
	_, err = f.run.resource(nodeRef(node)).Update(f.Context(), live, metav1.UpdateOptions{})
	f.check(err)
}

func (f *fakeCluster) cordoned(node string) bool { return f.field(node, "spec.unschedulable") == true }

func (f *fakeCluster) Fresh(context.Context) (*cluster.Objects, error) {
	f.cached = cluster.Trim(&f.objects)
	for _, node := range f.cached.Nodes {
		node.Spec.Unschedulable = f.cordoned(node.Name)
	}
	return f.cached, nil
}

func (f *fakeCluster) Latest(context.Context) (*cluster.Objects, error) { return f.cached, nil }

func (f *fakeCluster) Stop() {}

func (f *fakeCluster) RoundTrip(request *http.Request) (*http.Response, error) {
	if f.evictionStatus == http.StatusCreated {
		name := path.Base(path.Dir(request.URL.Path))
		f.evicted = append(f.evicted, name)
		pod := f.objects.Pods[slices.IndexFunc(f.objects.Pods, func(pod *corev1.Pod) bool { return pod.Name == name })]
		pod.Name += "-replacement"
		pod.UID = types.UID(pod.Name)
		pod.Spec.NodeName = "n2"
	}
	answer := httptest.NewRecorder()
	answer.WriteHeader(f.evictionStatus)
	return answer.Result(), nil
}

func TestADrainSeesItsOwnCordonAndEvictionsThoughTheCacheIsStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeCluster(t, "1/1Gi")
		emptied, err := f.run.retire(t.Context())
		f.check(err)
		if !slices.Equal(emptied, []string{"n1"}) || !slices.Equal(f.evicted, []string{"web-0"}) || !f.cordoned("n1") {
			t.Errorf("it emptied %v and evicted %v:\n%s", emptied, f.evicted, &f.out)
		}
	})
}

func TestADrainThatCannotFinishLeavesNoCordon(t *testing.T) {
	for name, c := range map[string]struct {
		podRequests    string
		evictionStatus int
		want           string
	}{
		"the pod fits nowhere":        {"3/1Gi", http.StatusCreated, "do not all fit on the others"},
		"a budget keeps refusing":     {"1/1Gi", http.StatusTooManyRequests, "the API has refused to evict pod shop/web-0"},
		"the Eviction API has failed": {"1/1Gi", http.StatusInternalServerError, "evicting shop/web-0"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFakeCluster(t, c.podRequests)
				f.evictionStatus = c.evictionStatus
				if _, err := f.run.retire(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("the error is %v, want %q", err, c.want)
				}
				if f.cordoned("n1") || len(f.evicted) > 0 || len(f.run.journal.Edits) > 0 {
					t.Errorf("it evicted %v, and the journal has %v:\n%s", f.evicted, f.run.journal.Edits, &f.out)
				}
			})
		})
	}
}

func TestAFailedDrainKeepsSomeoneElsesCordon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeCluster(t, "1/1Gi")
		f.evictionStatus = http.StatusInternalServerError
		f.setField("n1", "spec.unschedulable", true)
		if _, err := f.run.retire(t.Context()); err == nil || !f.cordoned("n1") {
			t.Errorf("the error is %v, and the output:\n%s", err, &f.out)
		}
	})
}
