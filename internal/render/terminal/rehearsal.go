package terminal

import (
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/section"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// Rehearsal writes the result of simulating today's cluster and the planned one under the recorded usage. The scenario is
// the events, such as the loss of a node, that the simulation adds.
func Rehearsal(w io.Writer, r *v1alpha1.Rehearsal, o render.Options) error {
	return render.Write(w, r, o, func(out *render.Builder) { writeRehearsal(out, r) })
}

func writeRehearsal(out *render.Builder, r *v1alpha1.Rehearsal) {
	section.Opening(out, r.Cluster, r.Scope, r.Coverage)
	section.Comparison(out, r)
	section.Incidents(out, r.IncidentsByWorkload(), section.Column(r), wording.LongWait(r))
	if out.All || r.Planned.FirstVictim != nil {
		incidentTable(out, "Incidents with "+section.Subject(r), &r.Planned)
	}
	timeline(out, "Timeline with "+section.Subject(r), &r.Planned)
	if out.All || (r.Today.FirstVictim != nil && r.Planned.FirstVictim == nil) {
		incidentTable(out, "Incidents today", &r.Today)
		timeline(out, "Timeline today", &r.Today)
	}
	section.Warnings(out, r.Warnings)
	blindSpots(out, r.Unseen)
}

// Sweep writes the result of repeating the simulation for each pair of CPU and memory overcommit ratios.
func Sweep(w io.Writer, s *v1alpha1.Sweep, o render.Options) error {
	return render.Write(w, s, o, func(out *render.Builder) {
		section.Opening(out, s.Cluster, v1alpha1.Scope{}, s.Coverage)
		section.SweepResult(out, s)
		section.Warnings(out, s.Warnings)
		blindSpots(out, s.Unseen)
	})
}

// incidentTable lists the workloads that had incidents, with the most new incidents first. An incident is harm, such as an
// OOM kill or an eviction. It is new if today's cluster does not have it without the scenario's events.
func incidentTable(out *render.Builder, title string, o *v1alpha1.Outcome) {
	affected := slices.DeleteFunc(slices.Clone(o.Workloads), func(w v1alpha1.WorkloadOutcome) bool { return w.Incidents == 0 })
	if len(affected) == 0 {
		return
	}
	slices.SortStableFunc(affected, func(a, b v1alpha1.WorkloadOutcome) int { return b.NewIncidents - a.NewIncidents })
	shown, more := render.Few(out, affected, render.FewRows)
	var rows [][]string
	for _, w := range shown {
		lowest := wording.Unknown
		if w.LowestReady != nil {
			lowest = wording.Number(*w.LowestReady)
		}
		rows = append(rows, []string{
			wording.Name(w.ObjectRef), wording.Number(w.Incidents), wording.Number(w.NewIncidents),
			wording.Number(w.OOMKills + w.KernelKills), wording.Number(w.Evictions + w.Preemptions),
			lowest, fmt.Sprintf("%d of %d", w.Ready, w.Wanted),
		})
	}
	out.Heading("%s", title)
	out.Table("WORKLOAD|>INCIDENTS|>NEW|>KILLED|>EVICTED|>LOWEST READY|>READY AT THE END", rows)
	out.More(more)
}

// Without --all, a timeline shows a few events of each kind, from a window around the first notable event.
// That is the first new incident, or the first of the scenario's events after the start.
const (
	mostOfEachKind = 2
	windowBefore   = v1alpha1.Duration(time.Minute)
	windowAfter    = v1alpha1.Duration(6 * time.Hour)
)

// timeline lists a rehearsal's events in order. New incidents are shown even after the window.
func timeline(out *render.Builder, title string, o *v1alpha1.Outcome) {
	from := v1alpha1.Duration(0)
	until := v1alpha1.Duration(math.MaxInt64)
	notable := func(e v1alpha1.Event) bool { return e.New || (e.Kind == v1alpha1.EventScenario && e.After > 0) }
	if i := slices.IndexFunc(o.Timeline, notable); i >= 0 {
		from = o.Timeline[i].After - windowBefore
		until = o.Timeline[i].After + windowAfter
	}
	var lines []string
	seen := map[string]int{}
	for i, e := range o.Timeline {
		kind := string(e.Kind)
		if e.New {
			kind += " (new)"
		}
		if !out.All && (e.After < from || (e.After > until && !e.New) || seen[kind] == mostOfEachKind) {
			continue
		}
		seen[kind]++
		if e.Object.Name != "" {
			kind += " " + wording.EventSubject(&o.Timeline[i])
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s.", wording.EventTime(&o.Timeline[i]), kind, e.Cause))
	}
	if len(lines) == 0 {
		return
	}
	out.Heading("%s", title)
	out.Bullets(lines...)
	out.More(len(o.Timeline) - len(lines))
	if o.Omitted > 0 {
		out.Note("There were too many events to list them all. The totals include those that are left out (events: %s).", wording.Number(o.Omitted))
	}
}
