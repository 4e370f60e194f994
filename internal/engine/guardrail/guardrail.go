// Package guardrail works out the objects that keep a plan's saving from coming back as an outage.
//
// None replaces what a cluster has, and none changes the size of a planned pod. Where
// something exists or nothing would be safe, the result says so instead.
package guardrail

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/pools"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// name is that of each object of which a namespace gets one.
const name = "plimsoll"

type proposer struct {
	*pools.Input
	// own holds the workloads whose templates may be patched.
	own     []*sizing.Workload
	changes []v1alpha1.Change
	// allowed holds the disruptions that a Deployment's proposed budget allows.
	allowed map[*cluster.Workload]int
}

// Propose returns the guardrails of a cluster whose pods are to be placed so, and the paces that keep rollouts within its budgets, old and new.
func Propose(in *pools.Input, placed []placement.NodeID) ([]v1alpha1.Change, []v1alpha1.Pace) {
	p := &proposer{Input: in, allowed: map[*cluster.Workload]int{}}
	byNamespace := map[string][]*sizing.Workload{}
	var namespaces []string
	for _, w := range in.Sizes.Workloads {
		// One that is scaled to zero or suspended has to be able to come back.
		if w.Current() || (w.Template != nil && w.Kind != "Job") {
			byNamespace[w.Namespace] = append(byNamespace[w.Namespace], w)
		}
		if in.Policy.MayChange(w.Workload) && manifest.TemplatePath(w.Kind) != nil {
			p.own, namespaces = append(p.own, w), append(namespaces, w.Namespace)
		}
	}
	p.budgets()
	p.priorities()
	p.spreads(placed)
	p.softLimits()
	if in.Policy.Scope.Selector != "" { // what binds a whole namespace is not within a part of it
		return p.changes, p.paces()
	}
	for _, namespace := range slices.Compact(namespaces) {
		if len(in.Cluster.Pods) == 0 || in.Cluster.Info.Incomplete != "" {
			p.skip(v1alpha1.TopicQuota, cluster.Ref{Kind: "Namespace", Name: namespace},
				"the input may not show all of its pods, such as an operator's, and a quota or a default limit could refuse those; plan from the live cluster")
			continue
		}
		p.limitRange(in.Cluster.Namespaces[namespace], byNamespace[namespace])
		p.quota(in.Cluster.Namespaces[namespace], byNamespace[namespace])
	}
	return p.changes, p.paces()
}

func (p *proposer) add(changes ...v1alpha1.Change) { p.changes = append(p.changes, changes...) }

// patch returns a change to a workload's template, unless rolling it out would do harm of its own.
func patch(topic v1alpha1.Topic, w *sizing.Workload, template, before manifest.Object, format string, args ...any) v1alpha1.Change {
	if w.RolloutBlocker != "" {
		return manifest.Leave(topic, v1alpha1.ChangeSkip, w.Ref, "%s, but a patch cannot be rolled out, because %s", fmt.Sprintf(format, args...), w.RolloutBlocker)
	}
	if pace, possible := runbookPace(w.Workload); !possible || pace.Recreate {
		return manifest.Leave(topic, v1alpha1.ChangeSkip, w.Ref, "%s, but a patch would stop too many of its pods at once", fmt.Sprintf(format, args...))
	}
	return manifest.Patch(topic, w.Ref, template, before, format, args...)
}

func (p *proposer) keep(topic v1alpha1.Topic, ref cluster.Ref, format string, args ...any) {
	p.add(manifest.Leave(topic, v1alpha1.ChangeKeep, ref, format, args...))
}

func (p *proposer) skip(topic v1alpha1.Topic, ref cluster.Ref, format string, args ...any) {
	p.add(manifest.Leave(topic, v1alpha1.ChangeSkip, ref, format, args...))
}

// unseen reports whether objects of a kind may exist and not be in the input, and says so once.
func (p *proposer) unseen(topic v1alpha1.Topic, kind string) bool {
	if p.Cluster.WouldShow(kind) {
		return false
	}
	if !slices.ContainsFunc(p.changes, func(c v1alpha1.Change) bool { return c.Topic == topic }) {
		p.skip(topic, cluster.Ref{Kind: kind, Name: "*"}, "the input has none and may have left them out, so a new one could clash; plan from the live cluster or a snapshot")
	}
	return true
}
