package simulator

import (
	"encoding/json"
	"testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/scenario"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// input is what a test simulates.
type input struct {
	cluster  *cluster.Cluster
	usage    *usage.Usage
	policy   *policy.Policy
	scenario v1alpha1.Scenario
}

// newInput returns a fixture's cluster with an empty scenario.
func newInput(t *testing.T, b *fixture.Builder) input {
	t.Helper()
	c, u, p := b.Build(t)
	return input{cluster: c, usage: u, policy: p}
}

// report is a rehearsal's document.
type report struct{ v1alpha1.Rehearsal }

func (r *report) text() string { return string(must(json.MarshalIndent(r, "", " "))) }

// rehearse simulates today's cluster and the one that a plan leads to.
func (in input) rehearse(plan *v1alpha1.Plan, o options) (*report, error) {
	changes, warnings, err := change.FromPlan(in.cluster, in.policy, plan)
	if err != nil {
		return nil, err
	}
	r, err := in.rehearseChanges(changes, o)
	if err != nil {
		return nil, err
	}
	r.Warnings = append(r.Warnings, warnings...)
	return r, nil
}

func (in input) rehearseChanges(changes *change.Set, o options) (*report, error) {
	s, err := scenario.Resolve(in.scenario, in.cluster, in.usage, in.policy, 0)
	if err != nil {
		return nil, err
	}
	results, played, err := play(s, []Variant{Changed(&change.Set{}), Changed(changes)}, o)
	if err != nil {
		return nil, err
	}
	r := &report{v1alpha1.Rehearsal{
		Cluster: s.Info, Scenario: s.Spec, Prices: s.Policy.PriceBasis(s.Cluster), Played: v1alpha1.Duration(played),
		Today: results[0].Outcome, Planned: results[1].Outcome, Warnings: s.Warnings(played),
	}}
	if in.usage != nil {
		r.Coverage = &in.usage.Coverage
	}
	return r, nil
}
