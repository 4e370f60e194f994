package colocation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	cpu, memory = cluster.CPU, cluster.Memory
	gib         = cluster.GiB
)

func epoch() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) }

// testNode is a node of 10 cores and 100Gi in Enforce mode, whose use is the sum of its pods'.
type testNode struct {
	*testing.T
	Guard
	spec v1alpha1.ColocationNodeSpec
	now  time.Time
	pods []*PodReading
	last *Reading
}

func newTestNode(t *testing.T) *testNode {
	t.Helper()
	r := &testNode{
		T:    t,
		now:  epoch(),
		spec: v1alpha1.ColocationNodeSpec{Allocatable: cluster.Amounts{10_000, 100 * gib}.Total(), ColocationSettings: Defaults()},
	}
	r.spec.Mode = v1alpha1.ModeEnforce
	return r
}

func (r *testNode) online(name string, millicores, gibs int64) *PodReading {
	p := &PodReading{Use: cluster.Amounts{millicores, gibs * gib}, Pod: &Pod{
		NamespacedName: types.NamespacedName{Namespace: "ns", Name: name},
		UID:            types.UID(name),
		QoS:            corev1.PodQOSBurstable,
		Started:        epoch().Add(-time.Hour),
	}}
	r.pods = append(r.pods, p)
	return p
}

func (r *testNode) batch(name string, gibs int64, priority int32, work time.Duration) *PodReading {
	p := r.online(name, 1000, gibs)
	p.Batch = true
	p.QoS = corev1.PodQOSBestEffort
	p.Priority = priority
	p.Work = work
	p.Allocated = p.Use
	return p
}

func (r *testNode) remove(p *PodReading) {
	r.pods = slices.DeleteFunc(r.pods, func(q *PodReading) bool { return q == p })
}

func (r *testNode) tickFor(span time.Duration) *Orders {
	r.now = r.now.Add(span)
	r.last = &Reading{Time: r.now, Span: span, OnlineSampleSpan: span}
	for _, p := range r.pods {
		r.last.Pods = append(r.last.Pods, *p)
		r.last.Node = r.last.Node.Plus(p.Use)
		if p.QoS == corev1.PodQOSBestEffort {
			r.last.BestEffortMemory += p.Use[memory]
		}
	}
	return r.Decide(&r.spec, r.last)
}

func (r *testNode) tick() *Orders { return r.tickFor(time.Second) }

// wantTimeline runs for some seconds, and requires each change of step and each kill, eviction and lifted limit, with its second.
func (r *testNode) wantTimeline(seconds int, want string) (last *Orders) {
	r.Helper()
	var events []string
	step := v1alpha1.Step("")
	for second := 1; second <= seconds; second++ {
		last = r.tick()
		var what []string
		if last.Step != step {
			step = last.Step
			what = append(what, "step="+string(step))
		}
		for i, actions := range [][]PodAction{last.Kill, last.Evict, last.Lifted} {
			for _, v := range actions {
				what = append(what, []string{"kill ", "evict ", "lift "}[i]+v.Pod.Name)
			}
		}
		if len(what) > 0 {
			events = append(events, fmt.Sprint(second, ": ", strings.Join(what, ", ")))
		}
	}
	if got := strings.Join(events, "; "); got != want {
		r.Errorf("the timeline is\n%s\nwant\n%s", got, want)
	}
	return last
}

func (r *testNode) wantCap(orders *Orders, gibs int64) {
	r.Helper()
	if orders.MemoryCap != gibs*gib {
		r.Errorf("the cap is %s, want %dGi", memory.Format(float64(orders.MemoryCap)), gibs)
	}
}

func TestMemoryPressureIsAnsweredInSteps(t *testing.T) {
	r := newTestNode(t)
	db := r.online("db", 1000, 30)
	r.batch("old", 5, 0, time.Hour).Cache = gib
	r.batch("young", 5, 0, time.Minute)
	r.wantTimeline(5, "")
	db.Stall[memory] = 0.3
	r.wantTimeline(17, "2: step=StopAdmission; 4: step=Throttle; 6: step=Reclaim; 16: step=Evict, evict young; 17: step=Reclaim")
	db.Stall[memory] = 0
	r.wantTimeline(70, "1: step=Throttle; 8: step=StopAdmission; 60: step=")
}

func TestThrottlingDeepensAndEnds(t *testing.T) {
	r := newTestNode(t)
	web, job := r.online("web", 5000, 1), r.batch("job", 1, 0, 0)
	job.Limits = cluster.Amounts{2000, 2 * gib}
	var quotas []int64
	for second := range 40 {
		web.Stall[cpu] = 0.5
		if second > 20 {
			web.Stall[cpu] = 0
		}
		hold := r.tick().Batch[0]
		quotas = append(quotas, hold.Amounts[cpu])
		if hold.Amounts[memory] != 2*gib {
			t.Errorf("the memory limit is %d", hold.Amounts[memory])
		}
	}
	got := slices.Compact(quotas)
	want := []int64{2000, 500, 250, 125, 62, 31, 15, 10, 62, 125, 250, 500, 2000}
	if !slices.Equal(got, want) {
		t.Errorf("the quota goes %v, want %v", got, want)
	}
}

func TestBatchIsNotBlamedForABlipOrAPodsOwnLimit(t *testing.T) {
	r := newTestNode(t)
	web := r.online("web", 1000, 10)
	r.batch("job", 5, 0, 0).Stall = [2]float64{1, 1}
	web.Stall[cpu] = 0.9
	r.wantTimeline(1, "")
	web.Stall[cpu] = 0
	r.wantTimeline(1, "")
	web.Stall = [2]float64{0.9, 0.9}
	web.OwnStall = [2]float64{0.7, 0.85}
	r.wantTimeline(300, "")
}

func TestTheRestOfAStallCounts(t *testing.T) {
	r := newTestNode(t)
	web := r.online("web", 1000, 10)
	r.batch("job", 5, 0, 0)
	web.Stall[cpu] = 0.84
	web.OwnStall[cpu] = 0.1
	r.wantTimeline(4, "2: step=StopAdmission; 4: step=Throttle")
}

func TestAStallWithoutBatchExcusesOnlyThatMuchWhileItLasts(t *testing.T) {
	for name, test := range map[string]struct {
		alone float64
		pause int
	}{"it has ended": {0.6, 6}, "it was smaller": {0.2, 0}} {
		t.Run(name, func(t *testing.T) {
			r := newTestNode(t)
			db := r.online("db", 1000, 10)
			db.Stall[memory] = test.alone
			r.wantTimeline(3, "")
			db.Stall[memory] = 0
			r.wantTimeline(test.pause, "")
			r.batch("job", 5, 0, 0)
			db.Stall[memory] = 0.6
			r.wantTimeline(4, "2: step=StopAdmission; 4: step=Throttle")
		})
	}
}

func TestReplacingTheAgentKeepsTheCap(t *testing.T) {
	r := newTestNode(t)
	db := r.online("db", 1000, 70)
	r.batch("job", 5, 0, 0)
	r.wantTimeline(5, "")
	db.Use[memory] = 30 * gib
	for range 3 { // Each agent lives for only a few seconds.
		orders := r.wantTimeline(5, "")
		r.wantCap(orders, 20)
		report := r.Report(&r.spec, r.last, orders)
		r.Guard = Guard{MemoryCap: orders.MemoryCap}
		r.History.Inherit(report, &r.spec.ColocationSettings)
	}
	r.wantCap(r.tickFor(9*time.Hour), 20)
	r.wantCap(r.tickFor(2*time.Hour), 60)
}

func TestAPodThatStallsByItselfThrottlesBatchOnlyBriefly(t *testing.T) {
	r := newTestNode(t)
	pinned := r.online("pinned", 2000, 10)
	job := r.batch("job", 5, 0, 0)
	pinned.Stall[cpu] = 0.9
	throttled := 0
	for range 3600 {
		orders := r.tick()
		job.Use[cpu] = 7000
		if orders.Batch[0].Amounts[cpu] > 0 {
			job.Use[cpu] = orders.Batch[0].Amounts[cpu]
			throttled++
		}
		if len(orders.Evict) > 0 {
			t.Fatalf("%+v", orders.Evict[0])
		}
	}
	if throttled == 0 || throttled > 120 {
		t.Errorf("batch is throttled for %d s of an hour", throttled)
	}

	pinned.Use[cpu] = 9900
	job.Use[cpu] = minThrottledCPU
	r.wantTimeline(122, "3: step=StopAdmission; 5: step=Throttle; 122: step=Evict, evict job") // on a busy node it is better off elsewhere
}

func TestAStepInOnlineUseThatLeavesRoomEvictsNothing(t *testing.T) {
	r := newTestNode(t)
	db := r.online("db", 1000, 20)
	r.batch("job", 25, 0, 0)
	var highest int64
	for minute := range 1500 {
		db.Use[memory] = []int64{20, 55, 20}[minute/500] * gib
		if orders := r.tickFor(time.Minute); orders.Step != "" {
			t.Fatalf("at minute %d, %s", minute, orders.Cause)
		}
		highest = max(highest, r.Peak[memory])
	}
	if highest < 90*gib {
		t.Errorf("the prediction has reached only %d, so this shows nothing", highest)
	}
}

func TestEvictionComesBeforeTheCapIsLowered(t *testing.T) {
	r := newTestNode(t)
	db := r.online("db", 1000, 40)
	r.batch("valuable", 10, 100, time.Second)
	r.batch("old", 10, 0, time.Hour)
	young := r.batch("young", 10, 0, time.Minute)
	r.wantCap(r.wantTimeline(5, ""), 50)

	db.Use[memory] = 64 * gib
	r.wantCap(r.wantTimeline(16, "2: step=StopAdmission; 16: step=Evict, evict young"), 50)
	// While the victim is on its way out, its use counts as freed.
	young.Leaving = true
	r.wantCap(r.wantTimeline(100, "1: step=StopAdmission"), 50)
	r.remove(young)
	r.wantCap(r.tick(), 26)
}

func TestARefusedEvictionPassesToTheNextPod(t *testing.T) {
	r := newTestNode(t)
	r.online("db", 1000, 72)
	r.batch("protected", 10, 0, 0)
	r.batch("next", 10, 1, 0)
	orders := r.wantTimeline(45, "1: step=StopAdmission; 15: step=Evict, evict protected; 16: step=StopAdmission; "+
		"30: step=Evict, evict next; 31: step=StopAdmission; 45: step=Evict, evict protected")
	if orders.MemoryCap <= 20*gib || orders.MemoryCap > 21*gib {
		t.Errorf("the first cap is %d, want just over the tier's use", orders.MemoryCap)
	}
}

func TestAnEmergencyKillsInItsFirstReading(t *testing.T) {
	r := newTestNode(t)
	db := r.online("db", 1000, 40)
	r.online("bystander", 0, 1).QoS = corev1.PodQOSBestEffort
	r.batch("tiny", 1, 0, time.Second)
	large := r.batch("large", 20, 0, time.Minute)
	r.batch("valuable", 20, 100, 0)
	r.wantTimeline(3, "")
	db.Use[memory] = 55 * gib
	// The second reading comes before the memory is free, and must cost no other pod.
	r.wantTimeline(2, "1: step=Kill, kill large, evict large; 2: step=StopAdmission")
	large.Use[memory] = 0
	r.wantTimeline(11, "1: step=StopAdmission; 10: evict large")
}

func TestTheDeathOfBatchIsNotAnOnlinePeak(t *testing.T) {
	r := newTestNode(t)
	r.online("db", 1000, 20)
	r.wantTimeline(3, "")
	// The node was read before the pod died, and the pod after.
	r.now = r.now.Add(time.Second)
	r.Decide(&r.spec, &Reading{Time: r.now, Span: time.Second, Node: cluster.Amounts{9000, 80 * gib}})
	r.wantCap(r.wantTimeline(3, ""), 70)
}

func TestBystandersKeepTheirRoom(t *testing.T) {
	r := newTestNode(t)
	db := r.online("db", 1000, 40)
	r.online("proxy", 0, 4).QoS = corev1.PodQOSBestEffort
	orders := r.tick()
	r.wantCap(orders, 50)
	if got := r.Report(&r.spec, r.last, orders).Bystanders; !slices.Equal(got, []string{"ns/proxy"}) {
		t.Errorf("the bystanders are %v", got)
	}
	db.Use[memory] = 77 * gib // over the target, so no batch can come
	r.wantCap(r.wantTimeline(30, ""), 0)
}

func TestObserveModeEnforcesOnlyWhileBatchIsLeft(t *testing.T) {
	r := newTestNode(t)
	r.spec.Mode = v1alpha1.ModeObserve
	r.online("db", 1000, 40)
	job := r.batch("job", 1, 0, 0)
	if !r.tick().Enforce {
		t.Error("running batch is not held")
	}
	r.remove(job)
	if orders := r.tick(); orders.Enforce || orders.MemoryCap != 50*gib {
		t.Errorf("with no batch, the orders are %+v", orders)
	}
}

func TestSoftLimits(t *testing.T) {
	r := newTestNode(t)
	r.spec.SoftLimit = &v1alpha1.SoftLimit{PercentOfRequest: 150}
	pod := func(name string, use, limit int64) *PodReading {
		p := r.online(name, 0, use)
		p.TakesSoftLimit = true
		p.Requests[memory] = 2 * gib
		p.Limits[memory] = limit * gib
		return p
	}
	leak := pod("leak", 1, 0)
	pod("already-over", 4, 0)
	pod("tight", 1, 3)
	pod("exempt", 1, 0).TakesSoftLimit = false
	if got := r.tick().SoftLimits; len(got) != 1 || got[0].Pod != leak.Pod || got[0].Amounts[memory] != 3*gib {
		t.Fatalf("the soft limits are %+v", got)
	}
	leak.Use[memory] = 3 * gib
	leak.Stall[memory] = 0.85
	leak.OwnStall[memory] = 0.85
	r.wantTimeline(5, "3: lift leak")
	leak.Use[memory] = gib
	leak.Stall[memory] = 0
	if got := r.tick().SoftLimits; len(got) != 0 {
		t.Errorf("a lifted limit has come back: %+v", got)
	}
}

func TestASoftLimitIsNotSetUnderUseNorKeptOverAHiddenHang(t *testing.T) {
	r := newTestNode(t)
	r.spec.Mode = v1alpha1.ModeObserve
	r.spec.SoftLimit = &v1alpha1.SoftLimit{PercentOfRequest: 150}
	grown, wide := r.online("grown", 0, 1), r.online("wide", 0, 1)
	for _, p := range r.pods {
		p.TakesSoftLimit = true
		p.Requests[memory] = 2 * gib
	}
	r.tick()
	r.spec.Mode = v1alpha1.ModeEnforce
	grown.Use[memory] = 6 * gib
	if got := r.tick().SoftLimits; len(got) != 1 || got[0].Pod != wide.Pod {
		t.Fatalf("the soft limits are %+v", got)
	}
	wide.Use[memory] = 3*gib + 1
	wide.Stall[memory] = 0.06
	r.wantTimeline(5, "3: lift wide")
}

func TestVictimsAreEnoughAndNoneCanBeSpared(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var candidates []candidate
		var all, freed int64
		for i := range random.IntN(8) {
			pod := &Pod{NamespacedName: types.NamespacedName{Name: fmt.Sprint(i)}, Priority: random.Int32N(3)}
			candidates = append(candidates, candidate{pod: pod, work: time.Duration(random.IntN(4)), frees: random.Int64N(10)})
			all += candidates[i].frees
		}
		need := random.Int64N(30)
		chosen := chooseVictims(candidates, need)
		highest := int32(-1)
		for _, c := range chosen {
			freed += c.frees
			highest = max(highest, c.pod.Priority)
		}
		var lower int64
		for _, c := range candidates {
			if c.pod.Priority < highest {
				lower += c.frees
			}
		}
		spare := slices.ContainsFunc(chosen, func(c candidate) bool { return freed-c.frees >= need })
		if freed < min(need, all) || spare || (len(chosen) > 0 && lower >= need) {
			t.Fatalf("for %d, %+v are chosen from %+v", need, chosen, candidates)
		}
	}
}
