package fit

import (
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// inputWarnings describes the gaps in the input that make a cluster look roomier than it is.
func inputWarnings(c *cluster.Cluster) (warnings []string) {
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

// unknownConstraints warns of what decides a pod's placement and is not in the model.
func unknownConstraints(pod *cluster.Pod) (warnings []string) {
	for _, pin := range pod.Pins {
		if pin.Rule == cluster.RuleUnknownConstraint {
			warnings = append(warnings, "This leaves something out: "+pin.Message+".")
		}
	}
	return warnings
}
