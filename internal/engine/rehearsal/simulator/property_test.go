package simulator

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/scenario"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/verdict"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// generator makes random clusters and scenarios.
type generator struct{ *rand.Rand }

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// cluster returns a random cluster, which it writes in the text form of TestScenarios. In a calm one every pod stays within its requests.
func (g generator) cluster(calm bool) *fixture.Builder {
	nodes := 3 + g.IntN(5)
	var lines, all []string
	free := slices.Repeat([]int{7}, nodes)
	for n := range nodes {
		all = append(all, fmt.Sprint("n", n+1))
	}
	lines = append(lines, fmt.Sprintf("nodes %d size=4/8Gi", nodes), "DaemonSet agent requests=100m/256Mi use=0.05/200Mi on="+strings.Join(all, ","))
	for w := range 2 + g.IntN(6) {
		size, kind := 1+g.IntN(2), oneOf(g, "Deployment", "Deployment", "StatefulSet", "Pod", "Job")
		var on []string
		for range 1 + g.IntN(4) {
			if n := g.IntN(nodes); free[n] >= size && (kind != "Pod" || len(on) == 0) {
				on = append(on, all[n])
				free[n] -= size
			}
		}
		line := fmt.Sprintf("%s w%d requests=%dm/%dGi on=%s use=0.2/500Mi", kind, w, 500*size, size, strings.Join(on, ","))
		if !calm {
			var changes strings.Builder
			for _, at := range []int{g.IntN(30), 30 + g.IntN(30), 60 + g.IntN(30)} {
				fmt.Fprintf(&changes, ",%dm:%dm/%dMi%s", at, 100+g.IntN(3000), 100+g.IntN(4000), oneOf(g, "", "", "!"))
			}
			line += changes.String()
			line += oneOf(g, "", " limits=2/3Gi", fmt.Sprintf(" limits=%dm/%dGi", 500*size, size))
			line += oneOf(g, "", " priority=10", " priority=-20", " priority=2000000000")
			line += oneOf(g, "", "", " hpa=60,6", " hpa=0,6")
			line += oneOf(g, "", "", " spread", " tolerate=node.kubernetes.io/unreachable", " strategy=Recreate")
			if w%2 == 1 {
				line += fmt.Sprintf(" sidecar=%dm/40Mi,%dm:33m/50Mi", 7*w, 10*w)
			}
		}
		lines = append(lines, line+oneOf(g, "", " budget=1", " budget=50%"))
	}
	return buildCluster(arguments{"step": oneOf(g, "15s", "1m", "5m"), "length": "2h"}, strings.Join(lines, "\n"))
}

// minutes returns a random duration of at most so many minutes.
func (g generator) minutes(most int) v1alpha1.Duration {
	return v1alpha1.Duration(time.Duration(1+g.IntN(most*60)) * time.Second)
}

func (g generator) scenario() v1alpha1.Scenario {
	events := []v1alpha1.ScenarioEvent{
		{Traffic: &v1alpha1.Traffic{Factor: 0.5 + 3*g.Float64()}, For: g.minutes(60)},
		{Leak: &v1alpha1.Leak{
			Workload: "*", PerHour: memory.Quantity(oneOf[int64](g, 2, 20, 2000) * cluster.GiB), Disk: g.IntN(3) == 0, Pods: 1,
		}, For: g.minutes(30)},
		{LoseNode: oneOf(g, "n1", "n2", v1alpha1.FullestNode), For: g.minutes(40)},
		{LoseZone: oneOf(g, "z1", "z2"), For: g.minutes(40), DeleteAfter: oneOf(g, 0, g.minutes(10))},
		{LoseZone: "z2", For: g.minutes(40)},
		{Drain: []string{"n2", "n3"}, For: g.minutes(40)},
		{Taint: &v1alpha1.NodeTaint{Node: "n3", Key: "repair"}, For: g.minutes(40)},
		{Upgrade: &v1alpha1.Upgrade{AtOnce: 1 + g.IntN(2), Surge: g.IntN(2) == 0}},
		{Rollout: "*"},
		{Batch: &v1alpha1.BatchFlood{
			Pods: 20, Work: g.minutes(20), Use: cluster.Amounts{cpu: 800, memory: oneOf[int64](g, 1, 3) * cluster.GiB}.Total(),
		}, For: g.minutes(60)},
	}
	g.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	events = events[:g.IntN(5)]
	for i := range events {
		events[i].At = new(g.minutes(60))
	}
	return v1alpha1.Scenario{Events: events, Assume: v1alpha1.Assumptions{Autoscaler: oneOf(g, v1alpha1.Autoscalers()...)}}
}

// withoutImpossibleRollouts drops a scenario's rollouts if the cluster has nothing that can be rolled out.
func withoutImpossibleRollouts(s v1alpha1.Scenario, c *cluster.Cluster) v1alpha1.Scenario {
	if !slices.ContainsFunc(c.Workloads, scenario.CanRollOut) {
		s.Events = slices.DeleteFunc(s.Events, func(e v1alpha1.ScenarioEvent) bool { return e.Rollout != "" })
	}
	return s
}

func TestInvariantsHoldAndTheSameInputGivesTheSameBytes(t *testing.T) {
	kinds := map[v1alpha1.EventKind]int{}
	plan := &v1alpha1.Plan{Nodes: []v1alpha1.NodePlan{{Name: "n1", Action: v1alpha1.ActionRetire}}}
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := generator{rand.New(rand.NewPCG(seed, 0))}
			b := g.cluster(false)
			in := newInput(t, b)
			in.scenario = withoutImpossibleRollouts(g.scenario(), in.cluster)
			checked := must(in.rehearse(plan, checkedOptions(t)))
			checkOutcome(t, &checked.Today)
			checkOutcome(t, &checked.Planned)
			for _, e := range checked.Planned.Timeline {
				kinds[e.Kind]++
			}

			g.Shuffle(len(b.Pods), func(i, j int) { b.Pods[i], b.Pods[j] = b.Pods[j], b.Pods[i] })
			slices.Reverse(b.Nodes)
			shuffled := newInput(t, b)
			shuffled.scenario = in.scenario
			fast := must(shuffled.rehearse(plan, options{}))
			if diff := cmp.Diff(checked.text(), fast.text()); diff != "" {
				t.Errorf("shuffled objects, or the fast path, give other bytes:\n%s", diff)
			}
		})
	}
	const everyKind = 23
	if len(kinds) != everyKind && !t.Failed() {
		t.Errorf("the seeds reach only these kinds of event: %v", kinds)
	}
}

func TestAFullTimelineKeepsItsCausesAndCountsTheRest(t *testing.T) {
	in := newInput(t, buildCluster(arguments{"length": "24h"}, `nodes 3 size=4/8Gi
		Deployment web requests=1/1Gi limits=1/1Gi on=n1,n2,n3 use=0.2/2Gi
		Deployment api requests=1/1Gi limits=1/1Gi on=n1 use=0.2/500Mi,23h:0.2/2Gi`))
	in.scenario.Events = []v1alpha1.ScenarioEvent{{Traffic: &v1alpha1.Traffic{Factor: 1.1}, At: new(v1alpha1.Duration(0))}}
	o := &must(in.rehearse(&v1alpha1.Plan{}, options{})).Planned
	checkOutcome(t, o)
	listed := len(slices.DeleteFunc(slices.Clone(o.Timeline), func(e v1alpha1.Event) bool { return e.Kind != v1alpha1.EventOOMKilled || e.New }))
	if listed != verdict.MaxListedPerKind || o.Omitted < o.Totals.OOMKills-2*verdict.MaxListedPerKind || o.Omitted == 0 {
		t.Errorf("of %d kills, %d are listed and %d events omitted", o.Totals.OOMKills, listed, o.Omitted)
	}
}

func TestAnUnchangedClusterUnderItsHistoryHasNothingNew(t *testing.T) {
	for seed := range uint64(50) {
		in := newInput(t, generator{rand.New(rand.NewPCG(seed, 1))}.cluster(false))
		result := must(in.rehearse(&v1alpha1.Plan{}, options{}))
		if result.Planned.FirstVictim != nil || result.Planned.Totals.Casualties != result.Today.Totals.Casualties {
			t.Errorf("seed %d: %+v, and today %+v", seed, result.Planned.Totals, result.Today.Totals)
		}
	}
}

func TestVoluntaryDisruptionsNeverBreakABudget(t *testing.T) {
	drained := 0
	for seed := range uint64(100) {
		g := generator{rand.New(rand.NewPCG(seed, 2))}
		upgrade := v1alpha1.Scenario{
			Events: []v1alpha1.ScenarioEvent{{Upgrade: &v1alpha1.Upgrade{AtOnce: 1 + g.IntN(3), Surge: g.IntN(2) == 0}, At: new(g.minutes(30))}},
			Assume: v1alpha1.Assumptions{Autoscaler: oneOf(g, v1alpha1.Autoscalers()...)},
		}
		in := newInput(t, g.cluster(true))
		in.scenario = upgrade
		checkBudgets := func(s *simulation) {
			for _, b := range s.budgets {
				if h, w := b.health(), b.workloads[0]; h.Healthy < h.Desired && !w.Intermittent && w.Slots[0].Pod.Ready && !t.Failed() {
					t.Errorf("seed %d, at %s: budget %s has %+v", seed, s.now, b.Name, h)
				}
			}
		}
		for _, e := range must(in.rehearse(&v1alpha1.Plan{}, options{afterSettle: checkBudgets})).Planned.Timeline {
			if e.Kind == v1alpha1.EventDrained {
				drained++
			}
		}
	}
	if drained < 500 {
		t.Errorf("only %d pods were drained", drained)
	}
}
