package e2e

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/demo"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
	"plimsoll.dev/plimsoll/internal/source/snapshot"
	"plimsoll.dev/plimsoll/test/lab"
)

// tolerance bounds how far a live plan's size may be from the one made from the history itself.
const tolerance = 0.02

// The demo's history has a rollout. The scrape adds restarts, a kubelet that is scraped twice, and a gap.
func TestLivePlanMatchesThePlanFromFiles(t *testing.T) {
	l := lab.ForTest(t, lab.Etcd, lab.APIServer, lab.Prometheus, lab.VictoriaMetrics)
	objects, history := demo.Generate()
	cp := must(l.StartControlPlane(t.Context()))(t)
	check(t, cp.Create(t.Context(), objects))
	t.Setenv("KUBECONFIG", cp.Kubeconfig)
	for _, c := range objects.Controllers {
		check(t, cp.SetRollingUpdate(t.Context(), c))
	}
	// Sizes depend on the hour and the day of the week, so the file has the history at the time that the stores have it.
	window := prometheus.Window(time.Now(), history.Grid().Span(history.Grid().Steps), history.Grid().Step)
	path := filepath.Join(t.TempDir(), "moved.snapshot")
	file := must(snapshot.Append(path))(t)
	check(t, errors.Join(file.WriteHistory(movedHistory{history, window}), file.WriteObjects(objects), file.Close()))
	want := document[v1alpha1.Plan](t, "plan", "-f", path)

	const whole = "--history=15d" // So that the time that passes here drops no sample.
	load := func(store *lab.Store) {
		check(t, store.Load(t.Context(), lab.Scrape{
			Pods: objects.Pods, History: history, End: window.Time(window.Steps - 1), Twice: "node-03", Restarts: "search", GapFrom: 1500, GapTo: 1524,
		}))
	}

	t.Run("Prometheus, found in the cluster", func(t *testing.T) {
		store := must(l.StartPrometheus(t.Context()))(t)
		defer store.Stop()
		check(t, cp.Expose(t.Context(), metav1.ObjectMeta{Namespace: "monitoring", Name: "prometheus-k8s"}, 9090, store.Address))
		load(store)
		comparePlans(t, want, document[v1alpha1.Plan](t, "plan", whole))
		stdout, _ := plimsoll(t, 0, "doctor")
		contains(t, stdout, "ok prometheus: Service monitoring/prometheus-k8s", "ok metric: kube_pod_owner", "ok history")
	})

	t.Run("VictoriaMetrics, through a snapshot", func(t *testing.T) {
		store := must(l.StartVictoriaMetrics(t.Context()))(t)
		defer store.Stop()
		load(store)
		out := filepath.Join(t.TempDir(), "demo.snapshot")
		_, stderr := plimsoll(t, 0, "collect", "--out", out, "--prometheus", store.URL, whole)
		contains(t, stderr, "100%", "14 days of usage")
		comparePlans(t, want, document[v1alpha1.Plan](t, "plan", "-f", out))
	})
}

// movedHistory is a history on another grid of the same length.
type movedHistory struct {
	usage.History
	grid usage.Grid
}

func (h movedHistory) Grid() usage.Grid { return h.grid }

func comparePlans(t *testing.T, want, got *v1alpha1.Plan) {
	t.Helper()
	if len(got.Workloads) != len(want.Workloads) || got.Coverage == nil {
		t.Fatalf("got %d workloads, want %d; warnings: %q", len(got.Workloads), len(want.Workloads), got.Warnings)
	}
	worst := 0.0
	for i, w := range want.Workloads {
		for j, c := range w.Containers {
			live := got.Workloads[i].Containers[j]
			for _, pair := range [][2]*resource.Quantity{
				{c.Requests.CPU, live.Requests.CPU}, {c.Requests.Memory, live.Requests.Memory}, {c.Limits.CPU, live.Limits.CPU}, {c.Limits.Memory, live.Limits.Memory},
			} {
				if pair[0] == nil && pair[1] == nil {
					continue
				}
				off := math.Inf(1)
				if pair[0] != nil && pair[1] != nil {
					off = math.Abs(pair[1].AsApproximateFloat64()/pair[0].AsApproximateFloat64() - 1)
				}
				worst = max(worst, off)
				if off > tolerance {
					t.Errorf("%s, container %s: got %v, want %v\n%s\n%s", w.ObjectRef, c.Name, pair[1], pair[0], live.Reason, c.Reason)
				}
			}
		}
	}
	t.Logf("the worst size is %.1f%% off; %d nodes are kept against %d", 100*worst, got.After.Nodes, want.After.Nodes)
	if kept := got.After.Nodes - want.After.Nodes; kept < -1 || kept > 1 {
		t.Errorf("the live plan keeps %d nodes, want %d", got.After.Nodes, want.After.Nodes)
	}
	rules := func(p *v1alpha1.Plan) (names []string) {
		for _, f := range p.Findings {
			names = append(names, f.Rule+" "+f.Object.Name)
		}
		return slices.Sorted(slices.Values(names))
	}
	if diff := cmp.Diff(rules(want), rules(got)); diff != "" {
		t.Errorf("the findings differ:\n%s", diff)
	}
	if c := got.Coverage; c.Series != want.Coverage.Series || c.Guessed > 0 || c.Unmatched > 0 || c.Sampled > 0.995 || c.Sampled < 0.99 {
		t.Errorf("want the same series, each with its owner, and the gap reported; got %+v", c)
	}
}
