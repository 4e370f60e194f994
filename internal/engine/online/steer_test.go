package online

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

const day = 24 * time.Hour

func epoch() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) }

// reporting returns a node of 10 cores and 100Gi, whose agent has just reported a steady use.
func reporting(now time.Time, name string, use cluster.Amounts) *v1alpha1.ColocationNode {
	return &v1alpha1.ColocationNode{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.ColocationNodeSpec{
			Allocatable:        cluster.Amounts{10 * core, 100 * gib}.Total(),
			ColocationSettings: colocation.Defaults(),
			HotNodes:           new(Defaults().HotNodes),
		},
		Status: v1alpha1.ColocationNodeStatus{
			Agent: &v1alpha1.AgentReport{Time: statusTime(now), Online: &v1alpha1.OnlineUse{Recent: new(use.Total()), Peak: use.Total()}},
		},
	}
}

// testPool is a pool of 20 nodes, which is reviewed once a minute.
type testPool struct {
	*testing.T
	spec   *v1alpha1.Overcommit
	status *v1alpha1.OvercommitStatus
	now    time.Time
	// busy nodes use 90% of a resource, and silent ones do not report.
	busy      [cluster.Resources]int
	silent    int
	signal    *float64
	evictions []metav1.Time
}

func newTestPool(t *testing.T, cpu, memory float64) *testPool {
	t.Helper()
	h := &testPool{T: t, spec: Defaults().Overcommit, now: epoch()}
	h.spec.CPU = cpu
	h.spec.Memory = memory
	h.review()
	return h
}

func (h *testPool) review() {
	observations := Observations{Signal: h.signal}
	for i := range 20 {
		use := cluster.Amounts{5 * core, 50 * gib}
		for r, high := range (cluster.Amounts{9 * core, 90 * gib}) {
			if i < h.busy[r] {
				use[r] = high
			}
		}
		node := reporting(h.now, fmt.Sprint(i), use)
		if i < h.silent {
			node.Status.Agent.Time = statusTime(h.now.Add(-time.Hour))
		}
		if i < 2 {
			node.Spec.Pool = "mixed"
			node.Status.Agent.Evictions = h.evictions
		}
		observations.Nodes = append(observations.Nodes, node)
	}
	h.status = Steer(h.now, h.spec, h.status, observations)
}

// wantTimeline requires each change of the ratios or of the recommendation, with its time since the call.
func (h *testPool) wantTimeline(length time.Duration, want string) {
	h.Helper()
	state := func() string {
		text := fmt.Sprint(h.status.Ratios.CPU, "/", h.status.Ratios.Memory)
		if next := h.status.Recommended; next != nil {
			text += fmt.Sprint(", next ", next.CPU, "/", next.Memory)
		}
		return text
	}
	var events []string
	stride := time.Minute
	if length > day {
		stride = time.Hour
	}
	for passed, last := time.Duration(0), state(); passed <= length; passed += stride {
		h.review()
		if state() != last {
			last = state()
			events = append(events, fmt.Sprint(v1alpha1.Duration(passed), ": ", state()))
		}
		if passed < length {
			h.now = h.now.Add(stride)
		}
	}
	if got := strings.Join(events, "; "); got != want {
		h.Errorf("the timeline is\n%s\nwant\n%s", got, want)
	}
}

func TestAQuietWeekRecommendsAStepAndTakesItOnlyIfAsked(t *testing.T) {
	h := newTestPool(t, 1.2, 1)
	h.wantTimeline(30*day, "7d: 1.2/1, next 1.3/1")
	h.spec.CPU = 1.3
	h.wantTimeline(8*day, "0s: 1.3/1; 7d: 1.3/1, next 1.4/1")
	h.spec.AutoRaise = true
	h.spec.MaxCPU = 1.55
	h.wantTimeline(30*day, "0s: 1.4/1; 7d: 1.5/1; 14d: 1.55/1")
	h.spec.MaxCPU = 1.4
	h.wantTimeline(30*day, "0s: 1.4/1")
}

func TestBusyNodesStepTheirResourceDown(t *testing.T) {
	h := newTestPool(t, 1.25, 1.2)
	h.busy[cpu] = 1
	h.wantTimeline(time.Hour, "")
	h.busy[cpu] = 2
	h.wantTimeline(9*time.Minute, "")
	h.busy[cpu] = 0
	h.wantTimeline(time.Minute, "")
	h.busy[cpu] = 2
	h.wantTimeline(time.Hour, "10m: 1.15/1.2; 20m: 1.05/1.2; 30m: 1/1.2")
	h.busy = [...]int{0, 20}
	h.wantTimeline(5*time.Minute, "0s: 1/1.1")

	// Quiet counts from the end of the trouble, and memory climbs no higher than it was set.
	h.busy = [...]int{0, 0}
	h.spec.AutoRaise = true
	h.wantTimeline(15*day, "7d: 1.1/1.2; 14d: 1.2/1.2")
}

func TestEachEvictionCountsTowardsOneStep(t *testing.T) {
	h := newTestPool(t, 1.5, 1.2)
	h.evictions = slices.Repeat([]metav1.Time{statusTime(h.now)}, 2)
	h.wantTimeline(2*time.Hour, "")
	h.evictions = append(h.evictions, statusTime(h.now), statusTime(h.now))
	h.wantTimeline(time.Minute, "")
	h.evictions = append(h.evictions, statusTime(h.now))
	h.wantTimeline(2*time.Hour, "0s: 1.4/1.1")
}

func TestTimeWithoutDataIsNotQuiet(t *testing.T) {
	h := newTestPool(t, 1.5, 1)
	h.wantTimeline(2*day, "")
	h.silent = 2
	h.wantTimeline(10*day, "")
	h.silent = 1
	h.spec.Signal = &v1alpha1.Signal{Above: 0.25}
	h.wantTimeline(10*day, "")
	h.signal = new(0.25)
	h.wantTimeline(6*day, "5d: 1.5/1, next 1.6/1")
	h.signal = new(0.26)
	h.wantTimeline(15*time.Minute, "0s: 1.4/1; 10m: 1.3/1")
}

func TestAStatusChangesOnlyWithADecision(t *testing.T) {
	for _, busy := range []int{0, 20} {
		h := newTestPool(t, 1, 1)
		h.busy[cpu] = busy
		h.wantTimeline(time.Hour, "")
		before := *h.status
		h.wantTimeline(5*time.Hour, "")
		if *h.status != before {
			t.Errorf("the status was %+v, and is %+v", before, *h.status)
		}
	}
}

func TestANodeStaysHotUntilItIsCool(t *testing.T) {
	var heat *v1alpha1.Heat
	var got []string
	for i, millicores := range []int64{8500, 8600, 9900, 7600, 7500, 8400, 9000} {
		now := epoch().Add(time.Duration(i) * time.Minute)
		node := reporting(now, "n", cluster.Amounts{millicores, gib})
		node.Status.Heat = heat
		heat = Heat(now, node)
		if heat != nil {
			got = append(got, fmt.Sprint(i, " since ", heat.Since.Minute(), " ", strings.Fields(heat.Message)[8]))
		}
		node.Status.Heat = heat
		if Heat(now.Add(2*time.Minute), node) != nil {
			t.Error("a node is hot by a stale report")
		}
	}
	if want := []string{"1 since 1 (86%);", "2 since 1 (86%);", "3 since 1 (86%);", "6 since 6 (90%);"}; !slices.Equal(got, want) {
		t.Errorf("it is hot at %q, want %q", got, want)
	}
}

func TestARefusalKeepsTheRatios(t *testing.T) {
	h := newTestPool(t, 2, 1)
	h.busy[cpu] = 20
	h.wantTimeline(10*time.Minute, "10m: 1.9/1")
	pool := &v1alpha1.OnlinePool{
		Spec:   v1alpha1.OnlinePoolSpec{Mode: v1alpha1.ModeEnforce, Overcommit: h.spec},
		Status: v1alpha1.OnlinePoolStatus{Overcommit: h.status},
	}
	for i, policy := range []Policy{PolicyMissing, PolicyInForce} {
		pool.Status = Review(h.now, pool, &Facts{Policy: policy})
		if InForce(pool)[cpu] != []float64{1, 1.9}[i] {
			t.Errorf("the pool has %+v", pool.Status)
		}
	}
}
