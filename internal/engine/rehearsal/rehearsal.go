package rehearsal

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// overtime is the most that is played after the history has ended, on its last sample.
const overtime = 24 * time.Hour

// Input is what a rehearsal is of.
type Input struct {
	Cluster *cluster.Cluster
	// Usage may be nil, and then each container uses its requests.
	Usage    *usage.Usage
	Policy   *policy.Policy
	Scenario v1alpha1.Scenario
	// Skip is how many steps at the start of the usage's window are not played.
	Skip int

	// inspect, which tests set, is called whenever a sim has settled.
	inspect func(*sim)
	// plain, which tests set, plays every pod and every controller at every step.
	plain bool
}

// Run plays the input on today's cluster and on the one that a plan leads to.
func Run(in Input, plan *v1alpha1.Plan) (*v1alpha1.Rehearsal, error) {
	doc, _, err := RunForIncidents(in, plan)
	return doc, err
}

// RunForIncidents does what Run does, and also returns the planned cluster's new incidents.
func RunForIncidents(in Input, plan *v1alpha1.Plan) (*v1alpha1.Rehearsal, []Incident, error) {
	script, err := newScript(in)
	if err != nil {
		return nil, nil, err
	}
	after, err := planned(in.Cluster, plan)
	if err != nil {
		return nil, nil, err
	}
	sims, err := script.play(today(), after)
	if err != nil {
		return nil, nil, err
	}
	doc := &v1alpha1.Rehearsal{
		TypeMeta: v1alpha1.NewTypeMeta(v1alpha1.KindRehearsal),
		Cluster:  script.info, Scope: in.Policy.Scope, Coverage: script.coverage(), Scenario: script.Scenario, Prices: in.Policy.PriceBasis(in.Cluster),
		Played: v1alpha1.Duration(sims[0].now), Today: sims[0].outcome(), Planned: sims[1].outcome(),
		Unseen: script.unseen(), Warnings: slices.Concat(script.warnings(sims[0].now), after.warnings),
	}
	doc.Judgement = doc.Planned.Judgement
	if seen := plan.Coverage; len(script.Events) == 0 && seen != nil && doc.Coverage != nil && !doc.Coverage.To.After(seen.To) {
		doc.HeldOut = plan.Forecast
	}
	return doc, sims[1].incidents, nil
}

// play runs a sim of each setup through one pass over the history, beside the baseline.
func (s *script) play(setups ...*setup) ([]*sim, error) {
	s.feed = newFeed(s.cluster, s.usage)
	var sims []*sim
	for _, setup := range setups {
		sims = append(sims, newSim(s, setup))
		sims[len(sims)-1].schedule()
	}
	all, baseline := sims, sims[0]
	if len(s.Events) > 0 || s.Assume.Online != nil || !setups[0].asToday() {
		baseline = newSim(s, today())
		all = append(slices.Clone(sims), baseline)
	}
	judge := func() {
		tally := baseline.tally()
		for _, sim := range all {
			sim.judge(tally)
		}
	}
	step := func() {
		var group sync.WaitGroup
		for _, sim := range all[1:] {
			group.Go(sim.step)
		}
		all[0].step()
		group.Wait()
		judge()
	}

	if err := s.feed.play(s.from, s.plain, step); err != nil {
		return nil, err
	}
	for end := s.end(); baseline.now < s.length+overtime && (baseline.now < end || slices.ContainsFunc(sims, (*sim).busy)); {
		step()
	}
	for _, sim := range all {
		sim.close()
	}
	judge()
	judge()
	return sims, nil
}

// end is when the history is over, and whatever the scenario did has had time to show.
func (s *script) end() time.Duration {
	end := s.length
	if s.usage == nil {
		end = s.patience + s.stride
	}
	for _, e := range s.Events {
		end = max(end, time.Duration(*e.At+e.For)+s.patience+s.stride)
	}
	return end
}

func (s *script) coverage() *v1alpha1.Coverage {
	if s.usage == nil {
		return nil
	}
	return &s.usage.Coverage
}

func (s *script) warnings(played time.Duration) []string {
	warnings := slices.Clone(s.notes)
	if s.usage != nil && played > s.length {
		warnings = append(warnings, fmt.Sprintf("The scenario outlasts the history, so its last %s runs on the final sample.", v1alpha1.Duration(played-s.length)))
	}
	return warnings
}
