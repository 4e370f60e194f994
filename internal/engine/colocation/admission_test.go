package colocation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// admissionTest runs Admit for one node, on reports that the test makes up.
type admissionTest struct {
	*testNode
	status v1alpha1.ColocationNodeStatus
}

func newAdmissionTest(t *testing.T) *admissionTest {
	t.Helper()
	return &admissionTest{testNode: newTestNode(t)}
}

// report lets a period pass, and has the agent report a steady use.
func (d *admissionTest) report(millicores, gibs int64) *Decision {
	d.now = d.now.Add(30 * time.Second)
	use := cluster.Amounts{millicores, gibs * gib}.Total()
	d.status.Agent = &v1alpha1.AgentReport{
		Time:      metav1.NewTime(d.now),
		Enforcing: true,
		Online:    &v1alpha1.OnlineUse{Since: metav1.NewTime(epoch().Add(-time.Hour)), Mean: use, Peak: use},
	}
	return d.admit()
}

func (d *admissionTest) admit() *Decision {
	var pods []*Pod
	for _, p := range d.pods {
		pods = append(pods, p.Pod)
	}
	decision := Admit(d.now, &v1alpha1.ColocationNode{Spec: d.spec, Status: d.status}, pods)
	d.status.Admission = &decision.Admission
	return decision
}

func (d *admissionTest) settle(millicores, gibs int64) (decision *Decision) {
	for range 30 {
		decision = d.report(millicores, gibs)
	}
	return decision
}

func (d *admissionTest) want(decision *Decision, want string) {
	d.Helper()
	if got := fmt.Sprint(decision.State, " ", Describe(cluster.AmountsIn(decision.Capacity)), ", evicts ", decision.Quota); got != want {
		d.Errorf("the decision is %s (%s), want %s", got, decision.Message, want)
	}
}

func TestCapacityGrowsSlowlyAndShrinksAtOnce(t *testing.T) {
	d := newAdmissionTest(t)
	d.want(d.report(2000, 30), "Open 500m CPU and 5Gi, evicts 0")
	d.want(d.admit(), "Open 500m CPU and 5Gi, evicts 0")
	d.want(d.report(2000, 30), "Open 1 CPU and 10Gi, evicts 0")
	d.want(d.settle(2000, 30), "Open 7 CPU and 50Gi, evicts 0")
	d.want(d.report(5000, 55), "Open 4 CPU and 25Gi, evicts 0")
}

func TestBetweenTheThresholdsCapacityGrowsSlowly(t *testing.T) {
	d := newAdmissionTest(t)
	d.settle(2000, 30)
	d.want(d.report(7500, 50), "Holding 1.5 CPU and 30Gi, evicts 0")
	d.want(d.report(6000, 30), "Holding 1.6 CPU and 35Gi, evicts 0")
	d.want(d.settle(6000, 30), "Holding 2.9 CPU and 50Gi, evicts 0") // the last hundredth is not worth a write

	d = newAdmissionTest(t)
	d.want(d.settle(2000, 62), "Holding 7 CPU and 17Gi, evicts 0")
}

func TestANewOnlinePodCountsAtItsRequestAndEvictsNothing(t *testing.T) {
	d := newAdmissionTest(t)
	d.batch("job", 10, 0, 0)
	d.settle(2000, 30)
	fresh := d.online("fresh", 0, 0)
	fresh.Requests = cluster.Amounts{2000, 20 * gib}
	fresh.Started = time.Time{}
	d.want(d.admit(), "Open 5 CPU and 30Gi, evicts 0")

	// What it then uses is not counted a second time.
	fresh.Started = d.now
	d.status.Agent.Online.Peak = cluster.Amounts{3000, 40 * gib}.Total()
	d.status.Agent.Online.New = cluster.Amounts{1000, 10 * gib}.Total()
	d.want(d.admit(), "Open 5 CPU and 30Gi, evicts 0")

	fresh.Requests = cluster.Amounts{9000, 90 * gib}
	d.want(d.admit(), "Full 1 CPU and 10Gi, evicts 0")
	d.want(d.settle(2000, 30), "Open 6.5 CPU and 50Gi, evicts 0")
}

func TestANodeThatHoversAtAThresholdDoesNotFlap(t *testing.T) {
	d, random := newAdmissionTest(t), rand.New(rand.NewPCG(3, 4))
	d.settle(2000, 30)
	var states []v1alpha1.AdmissionState
	var capacities []cluster.Amounts
	for _, around := range []int64{8000, 6000} {
		for range 500 {
			states = append(states, d.report(around-100+random.Int64N(200), 30).State)
		}
	}
	changes := len(slices.CompactFunc(states, func(a, b v1alpha1.AdmissionState) bool {
		return a.Admits() == b.Admits()
	}))
	if changes > 3 {
		t.Errorf("admission has changed %d times", changes)
	}
	d.settle(3000, 30)
	for range 500 {
		capacities = append(capacities, cluster.AmountsIn(d.report(2950+random.Int64N(100), 30).Capacity))
	}
	if changes := len(slices.Compact(capacities)); changes > 2 {
		t.Errorf("noise has changed the capacity %d times", changes)
	}
}

func TestAHotNodeGivesUpAQuarterInEachPeriod(t *testing.T) {
	d := newAdmissionTest(t)
	for i := range 8 {
		d.batch(fmt.Sprint(i), 1, int32(i%2), 0).Started = epoch().Add(time.Duration(i) * time.Second)
	}
	decision := d.report(1000, 81)
	d.want(decision, "Hot 8 CPU and 8Gi, evicts 2")
	var order []string
	for _, p := range decision.Evict {
		order = append(order, p.Name)
	}
	if fmt.Sprint(order) != "[6 4 2 0 7 5 3 1]" {
		t.Errorf("the order is %s, want low priority and then young first", order)
	}
	d.want(d.admit(), "Hot 8 CPU and 8Gi, evicts 0")
	d.want(d.report(1000, 61), "Hot 8 CPU and 8Gi, evicts 2")
	d.spec.Mode = v1alpha1.ModeObserve
	d.want(d.report(1000, 61), "Hot 8 CPU and 8Gi, evicts 0")
	d.spec.Mode = v1alpha1.ModeEvacuate
	d.want(d.admit(), "Evacuating 8 CPU and 8Gi, evicts 8")
}

func TestWithoutGoodDataANodeAdmitsNoneAndEvictsNone(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*admissionTest)
		want  v1alpha1.AdmissionState
	}{
		"no report":       {func(d *admissionTest) { d.status.Agent = nil }, v1alpha1.StateStale},
		"an old report":   {func(d *admissionTest) { d.now = d.now.Add(101 * time.Second) }, v1alpha1.StateStale},
		"a clock ahead":   {func(d *admissionTest) { d.now = d.now.Add(-time.Hour) }, v1alpha1.StateStale},
		"a problem":       {func(d *admissionTest) { d.status.Agent.Problem = "cgroup v1" }, v1alpha1.StateUnguarded},
		"a short history": {func(d *admissionTest) { d.status.Agent.Online.Since.Time = d.now.Add(-time.Minute) }, v1alpha1.StateLearning},
		"no cap yet":      {func(d *admissionTest) { d.status.Agent.Enforcing = false }, v1alpha1.StateLearning},
	} {
		for _, millicores := range []int64{0, 9500} {
			t.Run(fmt.Sprint(name, " at ", millicores), func(t *testing.T) {
				d := newAdmissionTest(t)
				d.batch("job", 10, 0, 0)
				d.settle(millicores, 0)
				d.status.Admission.Evicted = metav1.Time{}
				test.spoil(d)
				d.want(d.admit(), string(test.want)+" 1 CPU and 10Gi, evicts 0")
			})
		}
	}
}

func TestCapacityIsNeverUnderWhatIsAllocated(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, allocatable := range []cluster.Amounts{{}, {1, 1}, {10_000, 100 * gib}} { // zero must not divide
		d := newAdmissionTest(t)
		d.spec.Allocatable = allocatable.Total()
		for i := range 1000 {
			var allocated cluster.Amounts
			d.batch(fmt.Sprint(i), random.Int64N(20), 0, 0).Leaving = random.IntN(4) == 0
			if random.IntN(3) == 0 {
				d.pods = d.pods[len(d.pods)/2:]
			}
			for _, p := range d.pods {
				allocated = allocated.Plus(p.Allocated)
			}
			d.spec.Mode = []v1alpha1.ColocationMode{v1alpha1.ModeObserve, v1alpha1.ModeEnforce, v1alpha1.ModeEvacuate}[random.IntN(3)]
			d.tick()
			if decision := d.report(random.Int64N(12_000), random.Int64N(110)); !allocated.Within(cluster.AmountsIn(decision.Capacity)) {
				t.Fatalf("%v is allocated of %+v", allocated, decision.Admission)
			}
		}
	}
}
