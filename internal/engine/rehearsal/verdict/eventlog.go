// Package verdict decides whether a simulated cluster is safe.
//
// An incident is an event that does harm, such as an OOM kill or an eviction. A step is one interval of the usage history.
//
// Every cluster is compared with a baseline, which is today's cluster under the history with no scenario. An incident
// is new unless the baseline has one like it within a step either way, which is then said to excuse it.
// Only a new incident makes a verdict unsafe, and a verdict of safe also needs enough history.
package verdict

import (
	"maps"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	// MaxListedPerKind bounds the events of one kind in a timeline, so that routine events cannot crowd out rare ones.
	// New incidents are counted apart from the others of their kind.
	MaxListedPerKind = 500
	// StarvedBelow is the share of its CPU demand under which a pod is short of CPU. A lasting shortage is starvation.
	StarvedBelow = 0.9
	// starvationGrades is the number of grades of severity that starvation is divided into.
	starvationGrades = 3
	// baselineSlack makes the baseline's starvation count as a little worse than it is,
	// so that a tiny difference across the border of two grades is no new incident.
	baselineSlack = 0.85
)

// Record is an event, with the facts that judging it needs.
type Record struct {
	v1alpha1.Event
	// Workload is nil for an event of a node or of the scenario.
	Workload *cluster.Workload
	// Excused marks an incident that is never new, even if the baseline has none like it:
	// the input itself shows it, or the scenario is meant to cause it.
	Excused bool
	// Leaking is set if the scenario makes the workload leak at the time.
	Leaking bool
	// Episode is set for an incident that lasts, and is recorded again in each step.
	Episode *Episode
	// CPUShare is the share of its demand that a starved pod gets.
	CPUShare float64
	// NodeOutOfCPU is set if a pod is starved by its neighbours, and not only by its own limit.
	NodeOutOfCPU bool
	// Deficit is set for a Pending pod. It is the pod's requests minus a node's free room, summed over the nodes whose
	// status is Open.
	Deficit cluster.Amounts
}

// Episode links the records of one lasting incident. The incident is listed once, and once more if it becomes new later.
type Episode struct {
	listed, listedAsNew bool
}

// Tally counts the incidents of one step of the baseline. Each of them excuses one similar incident in another cluster.
type Tally map[similarity]int

// similarity is equal for incidents that can excuse each other.
type similarity struct {
	workload *cluster.Workload
	kind     v1alpha1.EventKind
	// grade is the severity of starvation, from 0 for the mildest. It is 0 for other kinds.
	grade int
}

// category groups the events that share the bound of MaxListedPerKind.
type category struct {
	kind v1alpha1.EventKind
	new  bool
}

// EventLog collects one cluster's events and judges them. An event is judged a step late,
// when the baseline's incidents of the following step are known too.
type EventLog struct {
	// Timeline lists the judged events in order. Omitted counts the events that it had no room for.
	Timeline []v1alpha1.Event
	Omitted  int
	// Casualties counts the judged incidents by kind, including the omitted ones.
	Casualties v1alpha1.Casualties
	// Incidents has the first new incident of each kind, workload and node.
	Incidents []Incident

	// current has the records of this step, and previous those of the last step. Neither has been judged.
	current, previous []*Record
	// excuses has the baseline's incidents that have excused nothing yet: of two steps ago, of the last step and of this one.
	excuses [3]Tally

	listed     map[category]int
	byWorkload map[*cluster.Workload]*v1alpha1.Casualties
	// incidentIndex has the position of each of Incidents.
	incidentIndex map[incidentKey]int
	// firstNew is the first new incident, or nil.
	firstNew *v1alpha1.Event
	// leakIncidents counts the incidents of the workloads that the scenario makes leak.
	leakIncidents int
}

// NewEventLog returns an empty EventLog.
func NewEventLog() *EventLog {
	return &EventLog{
		listed:        map[category]int{},
		byWorkload:    map[*cluster.Workload]*v1alpha1.Casualties{},
		incidentIndex: map[incidentKey]int{},
	}
}

// Add adds a record to the current step. The caller may go on filling it in until the step ends.
func (j *EventLog) Add(r *Record) { j.current = append(j.current, r) }

// Full reports whether the timeline takes no more events of a kind. The caller can then skip formatting the event's cause.
func (j *EventLog) Full(kind v1alpha1.EventKind) bool {
	return j.listed[category{kind, false}] == MaxListedPerKind && (!kind.Incident() || j.listed[category{kind, true}] == MaxListedPerKind)
}

// CasualtiesOf counts the judged events of one workload.
func (j *EventLog) CasualtiesOf(w *cluster.Workload) v1alpha1.Casualties {
	if c := j.byWorkload[w]; c != nil {
		return *c
	}
	return v1alpha1.Casualties{}
}

// Tally counts the incidents of the current step. Starvation also counts in every milder grade.
func (j *EventLog) Tally() (tally Tally) {
	for _, r := range j.current {
		if !r.needsExcuse() {
			continue
		}
		if tally == nil {
			tally = Tally{}
		}
		for key := r.similarity(baselineSlack); key.grade >= 0; key.grade-- {
			tally[key]++
		}
	}
	return tally
}

// EndStep takes the baseline's tally of the current step, and judges and lists the events of the step before.
func (j *EventLog) EndStep(baseline Tally) {
	j.excuses = [...]Tally{j.excuses[1], j.excuses[2], maps.Clone(baseline)}
	for _, r := range j.previous {
		if r.needsExcuse() {
			excused := j.spendExcuse(r.similarity(1))
			r.New = !excused
		}
		if e := r.Episode; e != nil {
			if e.listedAsNew || (e.listed && !r.New) {
				continue
			}
			e.listed = true
			e.listedAsNew = r.New
		}
		j.list(r)
	}
	j.previous, j.current = j.current, j.previous[:0]
}

func (r *Record) needsExcuse() bool { return r.Kind.Incident() && !r.Excused }

// similarity grades starvation as if the pod got its CPU share multiplied by slack.
func (r *Record) similarity(slack float64) similarity {
	key := similarity{workload: r.Workload, kind: r.Kind}
	if r.Kind == v1alpha1.EventStarved {
		key.grade = int(starvationGrades * (1 - r.CPUShare*slack/StarvedBelow))
	}
	return key
}

// spendExcuse uses up the baseline's oldest similar incident, and reports whether there was one.
func (j *EventLog) spendExcuse(key similarity) bool {
	for _, tally := range j.excuses {
		if tally[key] > 0 {
			tally[key]--
			return true
		}
	}
	return false
}

// list counts a judged event, and adds it to the timeline if there is room.
func (j *EventLog) list(r *Record) {
	Count(&j.Casualties, &r.Event)
	if r.Workload != nil && r.Kind.Incident() {
		if j.byWorkload[r.Workload] == nil {
			j.byWorkload[r.Workload] = &v1alpha1.Casualties{}
		}
		Count(j.byWorkload[r.Workload], &r.Event)
	}
	if r.Kind.Incident() && r.Leaking {
		j.leakIncidents++
	}
	if r.New {
		j.addIncident(r)
		if j.firstNew == nil {
			j.firstNew = &r.Event
		}
	}
	if key := (category{r.Kind, r.New}); j.listed[key] < MaxListedPerKind {
		j.listed[key]++
		j.Timeline = append(j.Timeline, r.Event)
	} else {
		j.Omitted++
	}
}

// Count adds a judged event to the casualties, which are the counts of incidents by kind.
func Count(c *v1alpha1.Casualties, e *v1alpha1.Event) {
	switch e.Kind {
	case v1alpha1.EventOOMKilled:
		c.OOMKills++
	case v1alpha1.EventKernelKilled:
		c.KernelKills++
	case v1alpha1.EventEvicted:
		c.Evictions++
	case v1alpha1.EventPreempted:
		c.Preemptions++
	case v1alpha1.EventStarved:
		c.Starved++
	case v1alpha1.EventStranded:
		c.Stranded++
	case v1alpha1.EventOutage:
		c.Outages++
	case v1alpha1.EventDrainBlocked:
		c.BlockedDrains++
	default:
	}
	if e.Kind.Incident() {
		c.Incidents++
	}
	if e.New {
		c.NewIncidents++
	}
}
