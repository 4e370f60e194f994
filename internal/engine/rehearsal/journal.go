package rehearsal

import (
	"fmt"
	"maps"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// mostOfAKind bounds a timeline, without letting routine events crowd out rare ones.
const mostOfAKind = 500

// journal is a sim's timeline and totals. An event is held back for a step, until the baseline has been past it.
type journal struct {
	// fresh holds the events of this step, and held those of the last.
	fresh, held []*entry
	// credits counts the baseline's incidents that have excused none yet: of two steps ago, of the last, and of this one.
	credits [3]map[harm]int

	timeline []v1alpha1.Event
	listed   map[listing]int
	omitted  int
	first    *v1alpha1.Event
	// incidents has the first new incident of each kind, workload and node, and reported has the index of each.
	incidents []Incident
	reported  map[incidentKey]int
	// leaked counts the incidents of workloads that the scenario makes leak.
	leaked int

	totals v1alpha1.Totals
	peak   [cluster.Resources]float64
	// spending is the nodes' monthly cost now, and spent its sum over time until billed.
	spending, spent float64
	billed          time.Duration
}

type entry struct {
	v1alpha1.Event
	// workload is nil for what happens to a node.
	workload *workload
	// excused marks an incident that the input itself shows, or that the scenario is meant to cause.
	excused, leaking bool
	episode          *episode
	// served is the share of its demand that a starved pod gets.
	served float64
	// crowded is whether its neighbours starve it, and not only its own limit.
	crowded bool
	deficit cluster.Amounts
}

// episode is an incident that lasts. It is judged in each step, and listed once, or again when it becomes new.
type episode struct {
	step        time.Duration
	listed, new bool
}

// harm is a kind of incident. Each one of the baseline's excuses one like it, within a step either way.
type harm struct {
	workload *demand
	kind     v1alpha1.EventKind
	// grade tells starvation apart by how severe it is.
	grade int
}

func gradeOf(served float64) int { return int(3 * (1 - served/fed)) }

type listing struct {
	kind v1alpha1.EventKind
	new  bool
}

func newJournal() journal {
	return journal{listed: map[listing]int{}, reported: map[incidentKey]int{}}
}

func (s *sim) since(then time.Duration) v1alpha1.Duration {
	return v1alpha1.Duration((s.now - then).Round(time.Second))
}

func (s *sim) record(w *workload, event v1alpha1.Event) *entry {
	if event.After = s.since(0); s.usage != nil {
		event.Time = s.origin.Add(time.Duration(event.After))
	}
	e := &entry{Event: event, workload: w, leaking: w != nil && w.leak != nil}
	e.excused = e.leaking && event.Kind == v1alpha1.EventOutage
	s.fresh = append(s.fresh, e)
	return e
}

// full reports whether the timeline will take no more events of a kind, so that nobody will read their causes.
func (j *journal) full(kind v1alpha1.EventKind) bool {
	return j.listed[listing{kind, false}] == mostOfAKind && (!kind.Incident() || j.listed[listing{kind, true}] == mostOfAKind)
}

func (j *journal) cause(kind v1alpha1.EventKind, format string, args ...any) string {
	if j.full(kind) {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// harm records an incident. For batch it is none.
func (s *sim) harm(kind v1alpha1.EventKind, p *pod, format string, args ...any) *entry {
	if p.workload.colocated {
		kind = v1alpha1.EventBatchLost
	}
	event := v1alpha1.Event{Kind: kind, Object: p.ref(), Cause: s.cause(kind, format, args...)}
	if p.node != nil {
		event.Node = p.node.spec.Name
	}
	return s.record(p.workload, event)
}

func (s *sim) note(kind v1alpha1.EventKind, p *pod, format string, args ...any) {
	s.harm(kind, p, format, args...)
}

func (s *sim) noteWorkload(kind v1alpha1.EventKind, w *workload, format string, args ...any) {
	s.record(w, v1alpha1.Event{Kind: kind, Object: w.Ref, Cause: s.cause(kind, format, args...)})
}

func (s *sim) noteNode(kind v1alpha1.EventKind, n *node, format string, args ...any) {
	s.record(nil, v1alpha1.Event{Kind: kind, Object: n.spec.Ref(), Node: n.spec.Name, Cause: fmt.Sprintf(format, args...)})
}

func (s *sim) noteScenario(format string, args ...any) {
	s.record(nil, v1alpha1.Event{Kind: v1alpha1.EventScenario, Cause: fmt.Sprintf(format, args...)})
}

func (s *sim) notePeak(n *node, r cluster.Resource, use float64) {
	if allocatable := float64(n.allocatable[r]); use > s.peak[r]*allocatable && allocatable > 0 {
		s.peak[r] = use / allocatable
	}
}

func (s *sim) bill() {
	s.spent, s.billed = s.spent+s.spending*(s.now-s.billed).Seconds(), s.now
}

// tally counts the incidents of the step that has just been played. Starvation also counts in every milder grade.
func (j *journal) tally() (counts map[harm]int) {
	const slack = 0.85 // so that a hair's difference is no worse grade
	for _, e := range j.fresh {
		if !e.judged() {
			continue
		}
		if counts == nil {
			counts = map[harm]int{}
		}
		for key := e.harm(slack); key.grade >= 0; key.grade-- {
			counts[key]++
		}
	}
	return counts
}

func (e *entry) judged() bool { return e.Kind.Incident() && !e.excused }

func (e *entry) harm(slack float64) harm {
	key := harm{kind: e.Kind}
	if e.workload != nil {
		key.workload = e.workload.demand
	}
	if e.Kind == v1alpha1.EventStarved {
		key.grade = gradeOf(e.served * slack)
	}
	return key
}

// spend uses up the oldest credit for an incident, and reports whether there was one.
func (j *journal) spend(key harm) bool {
	for _, credits := range j.credits {
		if credits[key] > 0 {
			credits[key]--
			return true
		}
	}
	return false
}

// judge takes the baseline's tally of the step that has just been played, and lists the events of the one before.
func (j *journal) judge(baseline map[harm]int) {
	j.credits = [...]map[harm]int{j.credits[1], j.credits[2], maps.Clone(baseline)}
	for _, e := range j.held {
		e.New = e.judged() && !j.spend(e.harm(1))
		if lasting := e.episode; lasting != nil {
			if lasting.new || (lasting.listed && !e.New) {
				continue
			}
			lasting.listed, lasting.new = true, e.New
		}
		j.list(e)
	}
	j.held, j.fresh = j.fresh, j.held[:0]
}

func (j *journal) list(e *entry) {
	if count(&j.totals.Casualties, e); e.workload != nil {
		count(&e.workload.casualties, e)
	}
	if e.Kind.Incident() && e.leaking {
		j.leaked++
	}
	if e.New {
		j.report(e)
	}
	if e.New && j.first == nil {
		j.first = &e.Event
	}
	if key := (listing{e.Kind, e.New}); j.listed[key] < mostOfAKind {
		j.listed[key]++
		j.timeline = append(j.timeline, e.Event)
	} else {
		j.omitted++
	}
}

func count(c *v1alpha1.Casualties, e *entry) {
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
