package colocation

import (
	"testing"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// runMinutes runs a testNode for some minutes, after setting each minute's use.
func (r *testNode) runMinutes(minutes int, set func(minute int)) {
	for minute := range minutes {
		set(minute)
		r.tickFor(time.Minute)
	}
}

func (r *testNode) wantPeak(low, high int64) {
	r.Helper()
	if peak := r.Peak[cpu]; peak < low || peak > high {
		r.Errorf("the peak is %dm, want %d to %d", peak, low, high)
	}
}

func TestPeaksThatHaveNotYetCoincidedAreSummed(t *testing.T) {
	r := newTestNode(t)
	day, night := r.online("day", 0, 1), r.online("night", 0, 1)
	r.runMinutes(600, func(minute int) {
		day.Use[cpu] = int64(minute / 300 * 3000)
		night.Use[cpu] = 3000 - day.Use[cpu]
	})
	r.wantPeak(6000, 6000)
}

func TestTheNodeRemembersPodsThatAreGoneUntilItsHistoryEnds(t *testing.T) {
	r := newTestNode(t)
	r.online("steady", 1000, 1)
	burst := r.online("burst", 2000, 1)
	r.runMinutes(300, func(int) {})
	r.remove(burst)
	r.runMinutes(295, func(int) {})
	r.wantPeak(4950, 5050) // a mean of 2 cores and three deviations of 1
	r.runMinutes(310, func(int) {})
	r.wantPeak(1000, 1000)
	if kept := len(r.History.Node[cpu]); kept > slots || len(r.History.Tasks) != 2 {
		t.Errorf("the history has %d slots and %d tasks", kept, len(r.History.Tasks))
	}
}

func TestEachResourceHasItsOwnWindow(t *testing.T) {
	r := newTestNode(t)
	r.spec.Memory.Window.Duration = 10 * time.Minute
	web := r.online("web", 0, 0)
	r.runMinutes(120, func(minute int) { web.Use = cluster.Amounts{6000, 60 * gib}.Times(minute / 89) })
	if got, want := r.History.mean(), (cluster.Amounts{3000, 60 * gib}); got != want {
		t.Errorf("the mean is %v, want %v", got, want)
	}
}

func TestAReplacedAgentInheritsThePeak(t *testing.T) {
	old := newTestNode(t)
	old.online("web", 5000, 1)
	old.runMinutes(31, func(int) {})
	r := newTestNode(t)
	r.now = old.now
	r.History.Inherit(old.Report(&old.spec, old.last, &Orders{}), &r.spec.ColocationSettings)
	r.online("web", 1000, 1)
	r.runMinutes(29, func(int) {})
	r.wantPeak(5000, 5000)
	r.runMinutes(1, func(int) {})
	r.wantPeak(1000, 1000)
}
