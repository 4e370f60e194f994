package verdict

import (
	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Incident is a harmful event, such as an OOM kill, that today's cluster does not have. It has what a planner needs to
// correct the plan.
type Incident struct {
	v1alpha1.Event
	// Victim is the workload that was harmed. It is nil if the incident happened to a node.
	Victim *cluster.Workload
	// Crowded is set if the victim's node ran short of Resource.
	Crowded  bool
	Resource cluster.Resource
	// Count is how often an incident of this kind hit the workload on this node.
	Count int
	// Deficit is set for a Pending pod. It is the pod's requests minus a node's free room, summed over the nodes. Of merged
	// incidents it is the largest, in each resource.
	Deficit cluster.Amounts
}

// incidentKey is equal for the records that are merged into one Incident.
type incidentKey struct {
	kind     v1alpha1.EventKind
	workload *cluster.Workload
	node     string
}

// addIncident adds a new incident to j.Incidents, or merges it into an earlier one with the same key.
func (j *EventLog) addIncident(r *Record) {
	key := incidentKey{r.Kind, r.Workload, r.Node}
	if i, ok := j.incidentIndex[key]; ok {
		j.Incidents[i].Count++
		j.Incidents[i].Deficit = j.Incidents[i].Deficit.Max(r.Deficit)
		return
	}
	incident := Incident{Event: r.Event, Victim: r.Workload, Crowded: r.NodeOutOfCPU, Resource: cluster.CPU, Count: 1, Deficit: r.Deficit}
	if r.Kind == v1alpha1.EventEvicted || r.Kind == v1alpha1.EventKernelKilled {
		incident.Crowded = true
		incident.Resource = cluster.Memory
	}
	j.incidentIndex[key] = len(j.Incidents)
	j.Incidents = append(j.Incidents, incident)
}
