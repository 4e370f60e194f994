package simulator

import (
	"slices"
	"sync"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/scenario"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/verdict"
)

// Variant says how a simulated cluster differs from today's at the start.
type Variant struct {
	Changes *change.Set
	// Overcommit is the allocatable that each node advertises, divided by its real allocatable.
	Overcommit [cluster.Resources]float64
	// Autosizer is nil unless sizes change while the history is played.
	Autosizer *Autosizer
}

// Changed returns today's cluster after a set of changes, with no overcommit.
func Changed(changes *change.Set) Variant {
	return Variant{Changes: changes, Overcommit: [...]float64{1, 1}}
}

func (v Variant) isToday() bool { return v.Changes.Empty() && v == Changed(v.Changes) }

// Result is what became of one variant.
type Result struct {
	Outcome v1alpha1.Outcome
	// Incidents lists the harmful events, such as OOM kills, that today's cluster does not have under the history alone.
	Incidents []verdict.Incident
	NodeHours v1alpha1.NodeHours
}

// options are set only by tests.
type options struct {
	// noFastPath simulates every pod and runs every controller at every step.
	noFastPath bool
	// afterSettle is called whenever a simulation has nothing left to do at the current moment.
	afterSettle func(*simulation)
}

// Play simulates each variant through one pass over the history, and judges it against the baseline:
// today's cluster under the history alone. It returns a result for each variant, and how much virtual time passed.
// There must be at least one variant.
func Play(s *scenario.Scenario, variants []Variant) ([]Result, time.Duration, error) {
	return play(s, variants, options{})
}

func play(s *scenario.Scenario, variants []Variant, o options) ([]Result, time.Duration, error) {
	feed := replay.NewFeed(s.Cluster, s.Usage)
	group := newLockstep(s, feed, variants, o)
	playHistory := feed.Play
	if o.noFastPath {
		playHistory = feed.PlayUnbuffered
	}
	if err := playHistory(s.FirstStep, group.step); err != nil {
		return nil, 0, err
	}
	for group.needsOvertime() {
		group.step()
	}
	group.finish()

	var measuredShare float64
	if s.Usage != nil {
		measuredShare = feed.MeasuredShare()
	}
	results := make([]Result, len(variants))
	for i := range variants {
		results[i] = group.all[i].result(measuredShare)
	}
	return results, group.baseline.now, nil
}

// lockstep advances simulations together, because they share a feed, which has the history's current samples, and are all
// judged against one baseline.
type lockstep struct {
	// all has a simulation of each variant, followed by the baseline unless the first variant serves as that.
	all      []*simulation
	baseline *simulation
}

func newLockstep(s *scenario.Scenario, feed *replay.Feed, variants []Variant, o options) *lockstep {
	l := &lockstep{}
	for _, variant := range variants {
		sim := newSimulation(s, feed, variant, o)
		sim.startScenario()
		l.all = append(l.all, sim)
	}
	l.baseline = l.all[0]
	if len(s.Spec.Events) > 0 || s.Spec.Assume.Online != nil || !variants[0].isToday() {
		l.baseline = newSimulation(s, feed, Changed(&change.Set{}), o)
		l.all = append(l.all, l.baseline)
	}
	return l
}

// step plays one sampling interval of the history on all simulations in parallel.
func (l *lockstep) step() {
	var others sync.WaitGroup
	for _, sim := range l.all[1:] {
		others.Go(sim.step)
	}
	l.all[0].step()
	others.Wait()
	l.judge()
}

func (l *lockstep) judge() {
	tally := l.baseline.log.journal.Tally()
	for _, sim := range l.all {
		sim.log.journal.EndStep(tally)
	}
}

// needsOvertime reports whether another step must be played although the history has ended.
func (l *lockstep) needsOvertime() bool {
	s, now := l.baseline.scenario, l.baseline.now
	if now >= s.HistoryLength+scenario.MaxOvertime {
		return false
	}
	unfinished := func(sim *simulation) bool { return sim.playsScenario && sim.busy() }
	return now < s.End() || slices.ContainsFunc(l.all, unfinished)
}

func (l *lockstep) finish() {
	for _, sim := range l.all {
		sim.finish()
	}
	// A verdict.EventLog judges its events a step late, so the last of them take two more steps.
	l.judge()
	l.judge()
}
