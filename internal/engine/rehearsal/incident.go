package rehearsal

import (
	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Incident is a new incident in the planned cluster, with what a planner needs to repair it.
type Incident struct {
	v1alpha1.Event
	// Victim is nil if the incident happened to a node.
	Victim *cluster.Workload
	// Crowded is set if the victim's node ran short of Resource.
	Crowded  bool
	Resource cluster.Resource
	// Count is how often the same happened to the workload on that node.
	Count int
	// Deficit is the most by which the free room of all nodes fell short of one such Pending pod on each of them.
	Deficit cluster.Amounts
}

type incidentKey struct {
	kind     v1alpha1.EventKind
	workload *workload
	node     string
}

// report keeps a new incident, unless one of the same kind has already hit the workload on that node.
func (j *journal) report(e *entry) {
	key := incidentKey{e.Kind, e.workload, e.Node}
	if i, ok := j.reported[key]; ok {
		j.incidents[i].Count++
		j.incidents[i].Deficit = j.incidents[i].Deficit.Max(e.deficit)
		return
	}
	j.reported[key] = len(j.incidents)
	incident := Incident{Event: e.Event, Crowded: e.crowded, Resource: cpu, Count: 1, Deficit: e.deficit}
	if e.workload != nil {
		incident.Victim = e.workload.Workload
	}
	if e.Kind == v1alpha1.EventEvicted || e.Kind == v1alpha1.EventKernelKilled {
		incident.Crowded, incident.Resource = true, memory
	}
	j.incidents = append(j.incidents, incident)
}

// deficit returns Incident.Deficit for a pod that has no node.
func (s *sim) deficit(p *pod) (deficit cluster.Amounts) {
	requests := s.model.Pod(p.id).Shape.Requests
	for _, n := range s.nodes {
		if s.model.Status(n.id) == placement.Open {
			deficit = deficit.Plus(requests).Minus(s.model.Free(n.id))
		}
	}
	return deficit
}
