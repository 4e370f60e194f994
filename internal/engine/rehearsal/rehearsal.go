// Package rehearsal plays a usage history, and a scenario on top of it, on clusters in virtual time. A scenario is a list
// of events, such as the loss of a node. The package reports whether a set of changes causes incidents, such as OOM kills
// or evictions, that today's cluster does not have.
//
// This package has the entry points and assembles the documents. The work is done by four packages below it:
//
//   - scenario validates the user's scenario and fills in its defaults.
//   - replay turns the history into each container's demand, one step at a time.
//   - verdict compares a cluster's incidents with the baseline's, and decides whether the history suffices.
//   - simulator runs a cluster's kubelets and controllers. It imports the other three.
package rehearsal

import (
	"errors"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/change"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/scenario"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/simulator"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/verdict"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Input is today's cluster, and the history and the scenario to play on it.
type Input struct {
	Cluster *cluster.Cluster
	// Usage may be nil, and then each container uses its requests.
	Usage    *usage.Usage
	Policy   *policy.Policy
	Scenario v1alpha1.Scenario
	// Skip is how many steps (sampling intervals) at the start of the usage's window are not played.
	Skip int
}

// ScenarioError names everything that is wrong with a scenario, on a line each.
type ScenarioError struct{ error }

// Run plays the input on today's cluster, and on the cluster that a saved plan leads to.
func Run(in Input, plan *v1alpha1.Plan) (*v1alpha1.Rehearsal, error) {
	resolved, err := resolve(in)
	if err != nil {
		return nil, err
	}
	changes, warnings, err := change.FromPlan(in.Cluster, in.Policy, plan)
	if err != nil {
		return nil, err
	}
	doc, _, err := compareWithToday(resolved, changes)
	if err != nil {
		return nil, err
	}
	doc.Warnings = append(doc.Warnings, warnings...)
	// A plan tends to do well on the history that it was made from, so its forecast is shown too. That is the result of
	// planning without the last part of the history, and playing that part.
	planSawHistory := plan.Coverage != nil && doc.Coverage != nil && !doc.Coverage.To.After(plan.Coverage.To)
	if planSawHistory && len(in.Scenario.Events) == 0 {
		doc.HeldOut = plan.Forecast
	}
	return doc, nil
}

// RunChanges plays the input on today's cluster, and on that cluster after a set of changes.
// It also returns the changed cluster's new incidents.
func RunChanges(in Input, changes *change.Set) (*v1alpha1.Rehearsal, []verdict.Incident, error) {
	resolved, err := resolve(in)
	if err != nil {
		return nil, nil, err
	}
	return compareWithToday(resolved, changes)
}

// Describe puts an event of a Rehearsal's scenario into words.
func Describe(e *v1alpha1.ScenarioEvent) string { return scenario.Describe(e) }

// resolve checks that there is something to rehearse, and validates the scenario.
func resolve(in Input) (*scenario.Scenario, error) {
	if len(in.Cluster.Nodes) == 0 {
		return nil, errors.New("the input has no nodes, so there is nothing to rehearse on")
	}
	if in.Policy.Scope != (v1alpha1.Scope{}) && !slices.ContainsFunc(in.Cluster.Workloads, in.Policy.InScope) {
		return nil, errors.New("no workload is in the namespace and selector given, so a plan would change none")
	}
	resolved, err := scenario.Resolve(in.Scenario, in.Cluster, in.Usage, in.Policy, in.Skip)
	if err != nil {
		return nil, &ScenarioError{err}
	}
	return resolved, nil
}

func compareWithToday(s *scenario.Scenario, changes *change.Set) (*v1alpha1.Rehearsal, []verdict.Incident, error) {
	if s.Spec.Assume.Autosizer != nil {
		return nil, nil, &ScenarioError{errors.New("assume.autosizer needs --autosize")}
	}
	return compareVariant(s, variantOf(s, changes))
}

// compareVariant plays a scenario on today's cluster and on a variant of it.
func compareVariant(s *scenario.Scenario, variant simulator.Variant) (*v1alpha1.Rehearsal, []verdict.Incident, error) {
	variants := []simulator.Variant{simulator.Changed(&change.Set{}), variant}
	results, played, err := simulator.Play(s, variants)
	if err != nil {
		return nil, nil, err
	}
	today, planned := results[0], results[1]
	return &v1alpha1.Rehearsal{
		TypeMeta:  v1alpha1.NewTypeMeta(v1alpha1.KindRehearsal),
		Cluster:   s.Info,
		Scope:     s.Policy.Scope,
		Coverage:  coverage(s.Usage),
		Scenario:  s.Spec,
		Prices:    s.Policy.PriceBasis(s.Cluster),
		Played:    v1alpha1.Duration(played),
		Today:     today.Outcome,
		Planned:   planned.Outcome,
		Bill:      billOf(s, today.NodeHours, planned.NodeHours),
		Judgement: planned.Outcome.Judgement,
		Unseen:    verdict.Limitations(s.Usage),
		Warnings:  s.Warnings(played),
	}, planned.Incidents, nil
}

func coverage(u *usage.Usage) *v1alpha1.Coverage {
	if u == nil {
		return nil
	}
	return &u.Coverage
}
