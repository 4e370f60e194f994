package htmlpage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/render/runbook"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// This file builds the JSON for the HTML page's list of workloads, from the report and the plan that a Page holds.

// workloadData is a row of the page's list of workloads, with the details that open under it.
type workloadData struct {
	v1alpha1.ObjectRef
	// Class says which rules size the workload, such as those for a service or for batch.
	Class v1alpha1.Class `json:"class"`
	Pods  int            `json:"pods"`
	// Team is absent if it is the namespace.
	Team string `json:"team,omitempty"`
	// Incidents is present if the workload has any in the rehearsal.
	Incidents *incidentCounts `json:"incidents,omitempty"`
	// Money is the change in the monthly cost of its requests, or without a plan their monthly waste.
	Money      *float64        `json:"money,omitempty"`
	Containers []containerData `json:"containers"`
	// Edits set the new sizes and HPA targets, in the order in which to make them.
	Edits []editData `json:"edits,omitempty"`
	Notes []string   `json:"notes,omitempty"`
}

// editData is a patch or a command that a reader can copy.
type editData struct {
	Title string `json:"title"`
	Hint  string `json:"hint"`
	Text  string `json:"text"`
}

// incidentCounts are a workload's incidents in a rehearsal: on today's cluster, on the planned one, and the new ones of those.
type incidentCounts struct {
	Today   int `json:"today"`
	Planned int `json:"planned"`
	New     int `json:"new"`
	// Kinds names the kinds of incident.
	Kinds []string `json:"kinds"`
}

type containerData struct {
	Name string                 `json:"name"`
	Type v1alpha1.ContainerType `json:"type"`
	// Old and New each have the requests and then the limits. They are the same without a plan.
	Old    [2]cluster.Amounts `json:"old"`
	New    [2]cluster.Amounts `json:"new"`
	Reason string             `json:"reason,omitempty"`
	// Kills counts the OOM kills. Killed counts them by the index of the point, in Traces, at which they happened.
	Kills  int                           `json:"kills,omitempty"`
	Killed map[int]int                   `json:"killed,omitempty"`
	Traces [cluster.Resources]*traceData `json:"traces"`
}

// traceData is a container's use of one resource over time, with one byte for each point to keep the page small.
// A byte from 0 to traceLevels stands for that many parts of Top, and traceGap for a point with no sample.
type traceData struct {
	Top  float32 `json:"top"`
	Mean []byte  `json:"mean"`
	Peak []byte  `json:"peak"`
}

const (
	traceLevels = 254
	traceGap    = traceLevels + 1
)

// workloads returns at most mostRows workloads, with the largest saving, cost or waste first.
func (p *Page) workloads() (workloads []workloadData) {
	plans := map[v1alpha1.ObjectRef]*v1alpha1.WorkloadPlan{}
	for i, w := range cmp.Or(p.Plan, &v1alpha1.Plan{}).Workloads {
		plans[w.ObjectRef] = &p.Plan.Workloads[i]
	}
	incidents := incidentsByWorkload(p.shownRehearsal())
	for _, w := range p.Report.Workloads {
		data := workloadData{ObjectRef: w.ObjectRef, Class: w.Class, Pods: w.Pods, Containers: []containerData{}, Incidents: incidents[w.ObjectRef]}
		if w.Team != w.Namespace {
			data.Team = w.Team
		}
		if p.Plan == nil {
			data.Money = w.MonthlyWaste
		} else if plan := plans[w.ObjectRef]; plan != nil {
			data.Pods = plan.Replicas
			if plan.Changed || p.Report.Coverage != nil {
				data.Money = &plan.MonthlyChange
			}
		}
		workloads = append(workloads, data)
	}
	magnitude := func(w workloadData) float64 { return math.Abs(*cmp.Or(w.Money, new(0.0))) }
	slices.SortStableFunc(workloads, func(a, b workloadData) int { return cmp.Compare(magnitude(b), magnitude(a)) })
	workloads = workloads[:min(len(workloads), mostRows)]
	for i := range workloads {
		w := &workloads[i]
		for _, chart := range p.Charts.Containers[w.ObjectRef] {
			w.Containers = append(w.Containers, containerOf(chart))
		}
		if plan := plans[w.ObjectRef]; plan != nil {
			w.addPlan(plan)
		}
	}
	return workloads
}

// incidentsByWorkload counts the incidents of a rehearsal, which may be nil.
func incidentsByWorkload(r *v1alpha1.Rehearsal) map[v1alpha1.ObjectRef]*incidentCounts {
	counts := map[v1alpha1.ObjectRef]*incidentCounts{}
	r = cmp.Or(r, &v1alpha1.Rehearsal{})
	longWait := wording.LongWait(r)
	for _, w := range r.IncidentsByWorkload() {
		own := &incidentCounts{Today: w.Today.Incidents, Planned: w.Planned.Incidents, New: w.Planned.NewIncidents}
		for _, kind := range wording.IncidentKinds(w, longWait) {
			own.Kinds = append(own.Kinds, kind.Name)
		}
		counts[w.ObjectRef] = own
	}
	return counts
}

// amountsOf returns a size's requests and its limits.
func amountsOf(size v1alpha1.Size) [2]cluster.Amounts {
	s := cluster.SizeIn(size)
	return [...]cluster.Amounts{s.Requests, s.Limits}
}

// containerOf returns a container as it is today.
func containerOf(o audit.ContainerChart) containerData {
	c := containerData{Name: o.Name, Type: o.Type, Old: amountsOf(o.Size), New: amountsOf(o.Size), Kills: o.OOMKills}
	if o.Trace == nil {
		return c
	}
	c.Killed = o.Kills
	for r := range cluster.Resources {
		c.Traces[r] = encodeTrace(o.Mean[r], o.Peak[r])
	}
	return c
}

// encodeTrace returns nil if no point has a sample. Peaks are rounded up, so that a chart never understates one.
func encodeTrace(mean, peak []float32) *traceData {
	sampled := slices.DeleteFunc(slices.Clone(peak), usage.IsGap)
	if len(sampled) == 0 {
		return nil
	}
	t := &traceData{Top: max(1, slices.Max(sampled))}
	level := func(v float32, round func(float64) float64) byte {
		if usage.IsGap(v) {
			return traceGap
		}
		return byte(round(traceLevels * min(1, float64(v)/float64(t.Top))))
	}
	for i := range peak {
		t.Mean = append(t.Mean, level(mean[i], math.Round))
		t.Peak = append(t.Peak, level(peak[i], math.Ceil))
	}
	return t
}

// addPlan adds the workload's planned sizes, their reasons, the edits that set them, and notes on what else has to change.
func (w *workloadData) addPlan(plan *v1alpha1.WorkloadPlan) {
	for _, c := range plan.Containers {
		if i := slices.IndexFunc(w.Containers, func(data containerData) bool { return data.Name == c.Name }); i >= 0 {
			w.Containers[i].Old = amountsOf(c.Previous)
			w.Containers[i].New = amountsOf(c.Size)
			w.Containers[i].Reason = c.Reason
		}
	}
	w.Notes = wording.Suggestions(plan)
	if !plan.Changed {
		return
	}
	// While old and new pods run together, an HPA has the lower of its two targets, which errs towards more replicas.
	for _, t := range plan.HPAs {
		if t.TargetPercent < t.PreviousTargetPercent {
			w.Edits = append(w.Edits, hpaEdit(plan.ObjectRef, t, "before you set the new sizes"))
		}
	}
	if manifest.TemplatePath(plan.Kind) == nil {
		w.Notes = append(w.Notes, "No patch can resize this kind of workload, so set the new sizes where its pods are defined.")
	} else {
		w.Edits = append(w.Edits, sizeEdit(plan))
	}
	for _, t := range plan.HPAs {
		if t.TargetPercent > t.PreviousTargetPercent {
			w.Edits = append(w.Edits, hpaEdit(plan.ObjectRef, t, "after the pods have the new sizes"))
		}
	}
}

// sizeEdit returns the strategic merge patch that sets a workload's new sizes.
func sizeEdit(plan *v1alpha1.WorkloadPlan) editData {
	var lines []string
	for _, t := range plan.HPAs {
		if t.TargetPercent != t.PreviousTargetPercent { // Whoever gets only the copied patch must learn of the HPA too.
			lines = append(lines, fmt.Sprintf("# Also set the %s target of HPA %s to %d%%.", t.Resource, t.Name, t.TargetPercent))
		}
	}
	patch, _ := manifest.Resize(plan)
	text, _ := yaml.Marshal(patch) // Maps, lists and strings cannot fail to encode.
	lines = append(lines, strings.TrimSpace(string(text)))
	return editData{Title: "New sizes", Hint: "If you do not use plimsoll apply, this is a patch for Kustomize, or for kubectl patch --patch-file.", Text: strings.Join(lines, "\n")}
}

// hpaEdit returns the command that moves an HPA's target. when says at what point to run it.
func hpaEdit(workload v1alpha1.ObjectRef, t v1alpha1.HPATarget, when string) editData {
	return editData{
		Title: "New HPA target",
		Hint: fmt.Sprintf("Run this %s. It changes the %s target from %d%% to %d%%, so that the HPA scales at the same load as today.",
			when, t.Resource, t.PreviousTargetPercent, t.TargetPercent),
		Text: runbook.HPACommand(workload, t),
	}
}
