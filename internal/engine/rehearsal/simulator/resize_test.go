package simulator

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// resizeTime is in the middle of a step, and late enough for quiet pods to be on the fast path.
const resizeTime = 10*time.Minute + 20*time.Second

// resizeRun is the result of resizing every pod of the workload "web" at resizeTime.
type resizeRun struct {
	outcome v1alpha1.Outcome
	// refusal is the error of the last resize.
	refusal error
	// wasOnFastPath is whether the last pod was on the fast path when it was resized.
	wasOnFastPath bool
	// requestedAfter is what the scheduler counts on the first node just after the resize.
	requestedAfter cluster.Amounts
}

func runResize(in input, size cluster.Size, o options) *resizeRun {
	run := &resizeRun{}
	changes := &change.Set{}
	resize := func(s *simulation) {
		web := s.workloads[slices.IndexFunc(s.workloads, func(w *workload) bool { return w.Name == "web" })]
		for _, p := range web.pods {
			run.wasOnFastPath = p.onFastPath
			run.refusal = s.resizePod(p, map[string]cluster.Size{"app": size})
		}
		run.requestedAfter = s.nodes[0].requested()
	}
	scheduled := false
	check := o.afterSettle
	o.afterSettle = func(s *simulation) {
		if check != nil {
			check(s)
		}
		if s.variant.Changes == changes && !scheduled {
			scheduled = true
			s.at(resizeTime, func() { resize(s) })
		}
	}
	run.outcome = must(in.rehearseChanges(changes, o)).Planned
	return run
}

func amounts(text string) cluster.Amounts { return cluster.AmountsOf(fixture.List(text)) }

func TestResizingARunningPod(t *testing.T) {
	const quiet = "Deployment web requests=1/1Gi limits=2/2Gi on=n1 use=0.5/500Mi"
	for _, test := range []struct {
		name, workloads, requests, limits string
		// requested is the sum on the node after the resize.
		requested string
		refused   bool
		// today and resized are the kinds of the first event without the resize and with it, or empty for none.
		today, resized v1alpha1.EventKind
	}{
		{
			name: "a higher memory limit prevents a kill", workloads: quiet + ",30m:0.5/3Gi",
			requests: "1/2Gi", limits: "2/4Gi", requested: "1/2Gi", today: v1alpha1.EventOOMKilled,
		},
		{
			name: "a lower memory limit is enforced", workloads: quiet + ",30m:0.5/1500Mi",
			requests: "1/1Gi", limits: "2/1Gi", requested: "1/1Gi", resized: v1alpha1.EventOOMKilled,
		},
		{
			name: "a lower CPU limit starves", workloads: quiet,
			requests: "100m/1Gi", limits: "200m/2Gi", requested: "100m/1Gi", resized: v1alpha1.EventStarved,
		},
		{
			name: "an HPA measures against the new request", workloads: quiet + " hpa=50,3",
			requests: "500m/1Gi", limits: "2/2Gi", requested: "500m/1Gi", resized: v1alpha1.EventScaled,
		},
		{name: "the node has no room", workloads: quiet, requests: "5/1Gi", limits: "5/2Gi", requested: "1/1Gi", refused: true},
		{name: "the QoS class would change", workloads: quiet, requests: "2/2Gi", limits: "2/2Gi", requested: "1/1Gi", refused: true},
		{name: "the limit is under the use", workloads: quiet, requests: "1/100Mi", limits: "2/200Mi", requested: "1/1Gi", refused: true},
		{name: "the request is over the limit", workloads: quiet, requests: "3/1Gi", limits: "2/2Gi", requested: "1/1Gi", refused: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			in := newInput(t, buildCluster(arguments{}, "nodes 1 size=4/8Gi\n"+test.workloads))
			size := cluster.Size{Requests: amounts(test.requests), Limits: amounts(test.limits)}
			checked, fast := runResize(in, size, checkedOptions(t)), runResize(in, size, options{})
			if !fast.wasOnFastPath {
				t.Error("the pod was not on the fast path")
			}
			if diff := cmp.Diff(string(must(json.Marshal(checked.outcome))), string(must(json.Marshal(fast.outcome)))); diff != "" {
				t.Errorf("the fast path changes the result:\n%s", diff)
			}
			if (fast.refusal != nil) != test.refused || fast.requestedAfter != amounts(test.requested) {
				t.Errorf("the resize returns %v, and leaves requests of %v on the node", fast.refusal, fast.requestedAfter)
			}
			today := must(in.rehearse(&v1alpha1.Plan{}, options{})).Today
			if firstKind(&today) != test.today || firstKind(&fast.outcome) != test.resized {
				t.Errorf("without the resize:\n%s\nwith it:\n%s", describeOutcome(&today, ""), describeOutcome(&fast.outcome, ""))
			}
		})
	}
}

func firstKind(o *v1alpha1.Outcome) v1alpha1.EventKind {
	if len(o.Timeline) == 0 {
		return ""
	}
	return o.Timeline[0].Kind
}

func TestTheRoomThatAResizeFreesGoesToAPendingPod(t *testing.T) {
	in := newInput(t, buildCluster(arguments{}, `nodes 1 size=4/8Gi
		Deployment web requests=3/1Gi on=n1 use=0.5/500Mi
		Deployment api requests=1/1Gi on=n1 use=0.5/500Mi,5m:1/500Mi hpa=50,2`))
	run := runResize(in, cluster.Size{Requests: amounts("1/1Gi")}, checkedOptions(t))
	placed := slices.ContainsFunc(run.outcome.Timeline, func(e v1alpha1.Event) bool {
		return e.Kind == v1alpha1.EventPlaced && time.Duration(e.After) == resizeTime
	})
	if run.refusal != nil || !placed {
		t.Errorf("the resize returns %v, and then:\n%s", run.refusal, describeOutcome(&run.outcome, ""))
	}
}
