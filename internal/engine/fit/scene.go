// Package fit answers questions about single pods: why one is Pending, and how
// many more like one a cluster has room for.
package fit

import (
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/plan"
)

// Scene is a cluster's pods on its nodes, today or as a plan leaves them.
type Scene struct {
	pods []placement.Pod
	// on gives each pod's node. If it is nil, they are where they are today.
	on      []placement.NodeID
	retired []placement.NodeID
}

// Today returns the pods that hold or need room, as they are.
func Today(c *cluster.Cluster) Scene {
	var s Scene
	for _, pod := range c.Pods {
		if (pod.Bound() && pod.Node != nil) || pod.Waiting() {
			s.pods = append(s.pods, placement.Pod{Pod: pod, Shape: pod.Shape})
		}
	}
	return s
}

// After returns the cluster once a plan is carried out.
func After(p *plan.Plan) Scene {
	pods, result := p.Placement()
	s := Scene{pods: pods, on: result.Placement}
	for i, verdict := range result.Nodes {
		if verdict.Retired() {
			s.retired = append(s.retired, placement.NodeID(i))
		}
	}
	return s
}

// model returns the scene with more pods after its own.
func (s Scene) model(c *cluster.Cluster, more ...placement.Pod) *placement.Model {
	m := placement.New(c, slices.Concat(s.pods, more))
	for i, n := range s.on {
		m.Bind(placement.PodID(i), n)
	}
	for _, n := range s.retired {
		m.SetStatus(n, placement.Gone)
	}
	return m
}

// caveats describes the gaps in the input that make a cluster look roomier than it is.
func caveats(c *cluster.Cluster) (warnings []string) {
	if c.Info.Incomplete != "" {
		warnings = append(warnings, "The pod list is incomplete, so nodes look emptier than they are: "+c.Info.Incomplete+".")
	}
	warnings = append(warnings, audit.SetAsideWarnings(c)...)
	if len(c.Info.Forbidden) > 0 {
		warnings = append(warnings, "Listing these kinds is forbidden, so the answer leaves them out: "+strings.Join(c.Info.Forbidden, ", ")+".")
	}
	if i := slices.IndexFunc(c.Pods, func(p *cluster.Pod) bool { return p.Bound() && p.Workload.Placeholder() }); i >= 0 {
		warnings = append(warnings, "Room that a Reservation holds counts as taken, though its owner would get it. One is "+c.Pods[i].Workload.Name+", on "+c.Pods[i].NodeName+".")
	}
	return warnings
}

// unknowns warns of what decides a pod's placement and is not in the model.
func unknowns(pod *cluster.Pod) (warnings []string) {
	for _, pin := range pod.Pins {
		if pin.Rule == cluster.RuleUnknownConstraint {
			warnings = append(warnings, "This leaves something out: "+pin.Message+".")
		}
	}
	return warnings
}
