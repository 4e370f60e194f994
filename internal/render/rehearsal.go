package render

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal"
)

// Rehearsal writes a rehearsal.
func Rehearsal(w io.Writer, r *v1alpha1.Rehearsal, o Options) error {
	return write(w, r, o, func(p *page) { p.rehearsal(r) })
}

func (p *page) rehearsal(r *v1alpha1.Rehearsal) {
	p.opening(r.Cluster, r.Scope, r.Coverage)
	p.comparison(r)
	p.casualties("Incidents with the plan", &r.Planned)
	p.timeline("Timeline with the plan", &r.Planned)
	if p.All || (r.Today.FirstVictim != nil && r.Planned.FirstVictim == nil) {
		p.casualties("Incidents today", &r.Today)
		p.timeline("Timeline today", &r.Today)
	}
	p.warnings(r.Warnings)
	p.heading("What a replay cannot see")
	p.bullets(r.Unseen...)
}

// comparison says what was played, and how it ended today and with the plan.
func (p *page) comparison(r *v1alpha1.Rehearsal) {
	p.scenario(r.Scenario)
	p.standIns("Today", r.Today.StandIns)
	p.standIns("With the plan", r.Planned.StandIns)
	p.paragraphIn(verdictStyle(r.Verdict), "%s with the plan: %s.", verdictWord(r.Verdict), r.Reason)
	p.victim(r.FirstVictim)
	if len(r.Scenario.Events) > 0 {
		p.paragraphIn(verdictStyle(r.Today.Verdict), "%s today: %s.", verdictWord(r.Today.Verdict), r.Today.Reason)
		p.victim(r.Today.FirstVictim)
	}

	rows := totalRows(r.Prices.Currency, &r.Today.Totals, &r.Planned.Totals)
	if r.Today.Batch != nil {
		rows = append(rows, batchRows(r.Today.Batch, r.Planned.Batch)...)
	}
	if today, planned := r.Today.Online, r.Planned.Online; today != nil {
		ratios := func(o *v1alpha1.OnlineOutcome) string { return fmt.Sprintf("%g / %g", o.Ratios.CPU, o.Ratios.Memory) }
		rows = append(rows, []string{"Ratios at the end, CPU / memory", ratios(today), ratios(planned)},
			[]string{"Times a node turned hot", number(today.Heated), number(planned.Heated)}, []string{"Pods moved off one", number(today.Moves), number(planned.Moves)})
	}
	p.gap()
	p.table("|TODAY|PLANNED", rows)
	if o := r.Today.Online; o != nil {
		if refusal := cmp.Or(o.Refusal, r.Planned.Online.Refusal); refusal != "" {
			p.note("%s", refusal)
		}
	}
	for i, b := range []*v1alpha1.BatchOutcome{r.Today.Batch, r.Planned.Batch} {
		if b != nil && b.Waiting != "" {
			p.note("%s jobs still wait at the end, as %s.", []string{"Today", "With the plan"}[i], b.Waiting)
		}
	}
	p.note("An incident is expected, and not new, if today's cluster has it under the history as it was, or a scenario's leak does it to its own workload.")

	if r.HeldOut != nil {
		p.forecast(r.HeldOut)
	}
}

func (p *page) scenario(s v1alpha1.Scenario) {
	var events []string
	for i, e := range s.Events {
		if events = append(events, rehearsal.Describe(&s.Events[i])); *e.At > 0 {
			events[i] += ", from " + lapseIn(4, *e.At) + " in"
		}
	}
	text := "Scenario: the history as it was."
	if len(events) > 0 {
		text = "Scenario: " + strings.Join(events, "; ") + "."
	}
	if s.Assume.Autoscaler != v1alpha1.AutoscalerNone {
		text += fmt.Sprintf(" Nodes follow %s.", s.Assume.Autoscaler)
	}
	if s.Assume.Online != nil {
		text += " An online pool runs on both clusters."
	}
	p.note("%s", text)
}

func (p *page) standIns(when string, picked []v1alpha1.StandIn) {
	for _, s := range picked {
		if s.Named == v1alpha1.FullestNode {
			p.note("%s the fullest node is %s.", when, s.Node)
		} else {
			p.note("%s there is no %s, so the fullest node, %s, stands in.", when, s.Named, s.Node)
		}
	}
}

func verdictWord(v v1alpha1.Verdict) string {
	return strings.ToUpper(string(v[:1])) + strings.ReplaceAll(string(v[1:]), "-", " ")
}

func verdictStyle(v v1alpha1.Verdict) style {
	return map[v1alpha1.Verdict]style{v1alpha1.VerdictSafe: good, v1alpha1.VerdictUnsafe: bad, v1alpha1.VerdictNotEnoughData: strong}[v]
}

func (p *page) victim(e *v1alpha1.Event) {
	if e != nil {
		p.note("First victim: %s", describeVictim(e))
	}
}

func describeVictim(e *v1alpha1.Event) string {
	return fmt.Sprintf("%s, %s at %s: %s.", subject(e), e.Kind, moment(e), e.Cause)
}

func subject(e *v1alpha1.Event) string {
	switch {
	case e.Object.Namespace == "":
		return e.Object.Name
	case e.Node != "":
		return name(e.Object) + " on " + e.Node
	default:
		return name(e.Object)
	}
}

func moment(e *v1alpha1.Event) string {
	if e.Time.IsZero() {
		return "+" + time.Duration(e.After).String()
	}
	return e.Time.Format("Jan 02 15:04:05")
}

// lapse returns a time in its two largest units.
func lapse(d v1alpha1.Duration) string { return lapseIn(2, d) }

func lapseIn(units int, d v1alpha1.Duration) (text string) {
	seconds := int(time.Duration(d).Round(time.Second).Seconds())
	for i, unit := range []int{24 * 3600, 3600, 60, 1} {
		if seconds >= unit && units > 0 {
			text, seconds = text+fmt.Sprintf("%d%c", seconds/unit, "dhms"[i]), seconds%unit
		}
		if text != "" {
			units--
		}
	}
	return cmp.Or(text, "0s")
}

func podTime(seconds float64) string {
	switch minutes := seconds / 60; {
	case seconds == 0:
		return "0"
	case minutes < 120:
		return count(max(1, int(minutes+0.5)), "pod-minute")
	default:
		return count(int(minutes/60+0.5), "pod-hour")
	}
}

// sideBySide returns a row for each label, with a cell for today and one for the plan.
func sideBySide[T any](today, planned T, labels []string, cells func(T) []string) (rows [][]string) {
	before, after := cells(today), cells(planned)
	for i, label := range labels {
		rows = append(rows, []string{label, before[i], after[i]})
	}
	return rows
}

func totalRows(currency string, today, planned *v1alpha1.Totals) [][]string {
	labels := []string{
		"Nodes", "Cost a month", "Most asked of a node", "Incidents", "  OOM kills at a limit", "  Kills by a full node", "  Evictions", "  Preemptions",
		"  Starved pods", "  Stranded pods", "  Outages", "  Blocked drains",
		"Throttled by a limit", "Squeezed by neighbours", "Pending", "Lowest ready", "Time to recover",
	}
	rows := sideBySide(today, planned, labels, func(t *v1alpha1.Totals) []string {
		nodes := change(number(t.Nodes), number(t.FinalNodes))
		if t.MostNodes > max(t.Nodes, t.FinalNodes) {
			nodes += fmt.Sprintf(", at most %s", number(t.MostNodes))
		}
		lowest, recovery := unknown, unknown
		if l := t.LowestReady; l != nil {
			lowest, recovery = fmt.Sprintf("%d of %d, %s", l.Ready, l.Wanted, name(l.Workload)), lapse(t.Recovery)
		}
		if t.Unrecovered > 0 {
			recovery = "never, for " + count(t.Unrecovered, "workload")
		}
		return []string{
			nodes, money(t.MonthlyCost, currency), fmt.Sprintf("%s CPU, %s memory", percent(t.Peak.CPU), percent(t.Peak.Memory)),
			fmt.Sprintf("%s, %s new", number(t.Incidents), number(t.NewIncidents)), number(t.OOMKills), number(t.KernelKills), number(t.Evictions), number(t.Preemptions),
			number(t.Starved), number(t.Stranded), number(t.Outages), number(t.BlockedDrains),
			podTime(t.ThrottledSeconds), podTime(t.StarvedSeconds), podTime(t.PendingSeconds), lowest, recovery,
		}
	})
	// Kills and evictions are listed even as zeros, since those are what a reader looks for.
	return slices.DeleteFunc(rows, func(row []string) bool {
		return (slices.Contains(labels[8:12], row[0]) && row[1] == "0" && row[2] == "0") || (row[0] == labels[2] && today.Peak.CPU == nil)
	})
}

func batchRows(today, planned *v1alpha1.BatchOutcome) [][]string {
	return sideBySide(today, planned, []string{"CPU use with batch", "Batch finished", "Batch lost"}, func(b *v1alpha1.BatchOutcome) []string {
		return []string{
			percent(b.OnlineCPU) + " -> " + percent(b.TotalCPU),
			fmt.Sprintf("%s of %s in %s", number(b.Finished), number(b.Finished+b.Unfinished), lapse(b.Lasted)),
			fmt.Sprintf("%s, %.1f core-hours", count(b.Interrupted, "run"), b.LostCoreHours),
		}
	})
}

func (p *page) casualties(title string, o *v1alpha1.Outcome) {
	hit := slices.DeleteFunc(slices.Clone(o.Workloads), func(w v1alpha1.WorkloadOutcome) bool { return w.Incidents == 0 })
	if len(hit) == 0 {
		return
	}
	slices.SortStableFunc(hit, func(a, b v1alpha1.WorkloadOutcome) int { return b.NewIncidents - a.NewIncidents })
	shown, more := few(p, hit, fewRows)
	var rows [][]string
	for _, w := range shown {
		lowest := unknown
		if w.LowestReady != nil {
			lowest = number(*w.LowestReady)
		}
		rows = append(rows, []string{
			name(w.ObjectRef), number(w.Incidents), number(w.NewIncidents), number(w.OOMKills + w.KernelKills), number(w.Evictions + w.Preemptions),
			lowest, fmt.Sprintf("%d of %d", w.Ready, w.Wanted),
		})
	}
	p.heading("%s", title)
	p.table("WORKLOAD|>INCIDENTS|>NEW|>KILLED|>EVICTED|>LOWEST READY|>READY AT THE END", rows)
	p.more(more)
}

// timeline shows, unless all is asked for, the first two events of each kind from where the story starts.
func (p *page) timeline(title string, o *v1alpha1.Outcome) {
	const eachKind, leadIn, aftermath = 2, v1alpha1.Duration(time.Minute), v1alpha1.Duration(6 * time.Hour)
	from, until := v1alpha1.Duration(0), v1alpha1.Duration(math.MaxInt64)
	if i := slices.IndexFunc(o.Timeline, func(e v1alpha1.Event) bool { return e.New || (e.Kind == v1alpha1.EventScenario && e.After > 0) }); i >= 0 {
		from, until = o.Timeline[i].After-leadIn, o.Timeline[i].After+aftermath
	}
	var lines []string
	seen := map[string]int{}
	for i, e := range o.Timeline {
		kind := string(e.Kind)
		if e.New {
			kind += " (new)"
		}
		if !p.All && (e.After < from || (e.After > until && !e.New) || seen[kind] == eachKind) {
			continue
		}
		if seen[kind]++; e.Object.Name != "" {
			kind += " " + subject(&o.Timeline[i])
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s.", moment(&o.Timeline[i]), kind, e.Cause))
	}
	if len(lines) == 0 {
		return
	}
	p.heading("%s", title)
	p.bullets(lines...)
	if p.more(len(o.Timeline) - len(lines)); o.Omitted > 0 {
		p.note("Too many events of some kinds were recorded to keep them all. The totals count the other %s.", number(o.Omitted))
	}
}
