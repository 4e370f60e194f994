package render

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// mostRows bounds the page's size. A cluster of 150,000 pods usually has half as many workloads.
const mostRows = 25_000

// sheetData is what the page's scripts read; main.js has its types. Arrays of two are CPU and memory, in millicores and bytes.
type sheetData struct {
	Currency string `json:"currency"`
	Planned  bool   `json:"planned"`
	// From and Each place the points of the traces, in milliseconds.
	From      int64              `json:"from"`
	Each      int64              `json:"each"`
	Nodes     []nodeData         `json:"nodes,omitempty"`
	Workloads []workloadData     `json:"workloads,omitempty"`
	Findings  []v1alpha1.Finding `json:"findings,omitempty"`
	Blockers  []v1alpha1.Blocker `json:"blockers,omitempty"`
	Backtest  *v1alpha1.Backtest `json:"backtest,omitempty"`
	Timeline  *timelineData      `json:"timeline,omitempty"`
}

type nodeData struct {
	Name   string  `json:"name"`
	Pool   string  `json:"pool"`
	Cost   float64 `json:"cost"`
	Reason string  `json:"reason,omitempty"`
	// After is absent for a node that is retired, and without a plan.
	Today   [cluster.Resources]fill  `json:"today"`
	After   *[cluster.Resources]fill `json:"after,omitempty"`
	Retired bool                     `json:"retired,omitempty"`
}

// fill is in shares of allocatable.
type fill struct {
	Requested *float64 `json:"requested,omitempty"`
	Used      *float64 `json:"used,omitempty"`
	Limit     *float64 `json:"limit,omitempty"`
}

type workloadData struct {
	v1alpha1.ObjectRef
	Class v1alpha1.Class `json:"class"`
	Pods  int            `json:"pods"`
	// Money is the change a month, or without a plan the waste.
	Money      *float64        `json:"money,omitempty"`
	Containers []containerData `json:"containers"`
	Patch      string          `json:"patch,omitempty"`
	Notes      []string        `json:"notes,omitempty"`
}

type containerData struct {
	Name   string                        `json:"name"`
	Old    [2]cluster.Amounts            `json:"old"` // requests, limits
	New    [2]cluster.Amounts            `json:"new"`
	Reason string                        `json:"reason,omitempty"`
	Kills  int                           `json:"kills,omitempty"`
	Killed map[int]int                   `json:"killed,omitempty"`
	Traces [cluster.Resources]*traceData `json:"traces"`
}

// traceData has a byte for each point: its share of Top, in traceLevels parts, or one more for a gap.
type traceData struct {
	Top  float32 `json:"top"`
	Mean []byte  `json:"mean"`
	Peak []byte  `json:"peak"`
}

const traceLevels = 254

// timelineData has its times in milliseconds. Dated is whether they are since 1970, and not since the start.
type timelineData struct {
	Dated   bool        `json:"dated"`
	From    int64       `json:"from"`
	To      int64       `json:"to"`
	Events  []eventData `json:"events"`
	Omitted int         `json:"omitted"`
}

type eventData struct {
	At        int64              `json:"at"`
	Kind      v1alpha1.EventKind `json:"kind"`
	Namespace string             `json:"namespace"`
	Subject   string             `json:"subject"`
	Cause     string             `json:"cause"`
	Planned   bool               `json:"planned"`
	Incident  bool               `json:"incident"`
	New       bool               `json:"new"`
}

func (s *Sheet) data() sheetData {
	findings := s.Report.Findings
	d := sheetData{
		Currency: s.Report.Prices.Currency, From: s.Sketch.From.UnixMilli(), Each: s.Sketch.Each.Milliseconds(),
		Nodes: s.nodes(), Workloads: s.workloads(), Findings: findings[:min(len(findings), mostRows)], Timeline: timelineOf(s.played()),
	}
	if plan := s.Plan; plan != nil {
		d.Planned, d.Backtest, d.Blockers = true, plan.Backtest, plan.Blockers[:min(len(plan.Blockers), mostRows)]
	}
	return d
}

func shareOf(part, whole *resource.Quantity) *float64 {
	if part == nil || whole == nil {
		return nil
	}
	return cluster.Ratio(part.AsApproximateFloat64(), whole.AsApproximateFloat64())
}

func (s *Sheet) nodes() (nodes []nodeData) {
	verdicts := map[string]v1alpha1.NodePlan{}
	for _, n := range cmp.Or(s.Plan, &v1alpha1.Plan{}).Nodes {
		verdicts[n.Name] = n
	}
	today := func(l v1alpha1.ResourceLoad) fill {
		return fill{l.Commitment, shareOf(l.Peak, l.Allocatable), shareOf(&l.Limits, l.Allocatable)}
	}
	for _, n := range s.Report.Nodes {
		verdict := verdicts[n.Name]
		node := nodeData{
			Name: n.Name, Pool: n.Pool, Cost: n.MonthlyCost, Reason: verdict.Reason, Retired: verdict.Action == v1alpha1.ActionRetire,
			Today: [...]fill{today(n.CPU), today(n.Memory)},
		}
		if a := verdict.After; a != nil && !node.Retired {
			node.After = &[...]fill{
				{a.Commitment.CPU, a.Peak.CPU, shareOf(a.Limits.CPU, n.CPU.Allocatable)},
				{a.Commitment.Memory, a.Peak.Memory, shareOf(a.Limits.Memory, n.Memory.Allocatable)},
			}
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// workloads returns those with the most money at stake first.
func (s *Sheet) workloads() (workloads []workloadData) {
	plans := map[v1alpha1.ObjectRef]*v1alpha1.WorkloadPlan{}
	for i, w := range cmp.Or(s.Plan, &v1alpha1.Plan{}).Workloads {
		plans[w.ObjectRef] = &s.Plan.Workloads[i]
	}
	for _, w := range s.Report.Workloads {
		data := workloadData{ObjectRef: w.ObjectRef, Class: w.Class, Pods: w.Pods, Containers: []containerData{}}
		if s.Plan == nil {
			data.Money = w.MonthlyWaste
		} else if plan := plans[w.ObjectRef]; plan != nil {
			data.Money, data.Pods = &plan.MonthlyChange, plan.Replicas
		}
		workloads = append(workloads, data)
	}
	stake := func(w workloadData) float64 { return math.Abs(*cmp.Or(w.Money, new(0.0))) }
	slices.SortStableFunc(workloads, func(a, b workloadData) int { return cmp.Compare(stake(b), stake(a)) })
	workloads = workloads[:min(len(workloads), mostRows)]
	for i := range workloads {
		w := &workloads[i]
		for _, outline := range s.Sketch.Containers[w.ObjectRef] {
			w.Containers = append(w.Containers, containerOf(outline))
		}
		if plan := plans[w.ObjectRef]; plan != nil {
			w.adopt(plan)
		}
	}
	return workloads
}

func amountsOf(size v1alpha1.Size) [2]cluster.Amounts {
	s := cluster.SizeIn(size)
	return [...]cluster.Amounts{s.Requests, s.Limits}
}

func containerOf(o audit.Outline) containerData {
	c := containerData{Name: o.Name, Old: amountsOf(o.Size), New: amountsOf(o.Size), Kills: o.OOMKills}
	if o.Trace == nil {
		return c
	}
	c.Killed = o.Kills
	for r := range cluster.Resources {
		sampled := slices.DeleteFunc(slices.Clone(o.Peak[r]), usage.IsGap)
		if len(sampled) == 0 {
			continue
		}
		t := &traceData{Top: max(1, slices.Max(sampled))}
		level := func(v float32, round func(float64) float64) byte {
			if usage.IsGap(v) {
				return traceLevels + 1
			}
			return byte(round(traceLevels * min(1, float64(v)/float64(t.Top))))
		}
		for i := range o.Peak[r] {
			t.Mean, t.Peak = append(t.Mean, level(o.Mean[r][i], math.Round)), append(t.Peak, level(o.Peak[r][i], math.Ceil))
		}
		c.Traces[r] = t
	}
	return c
}

// adopt adds what a plan says of the workload.
func (w *workloadData) adopt(plan *v1alpha1.WorkloadPlan) {
	for _, c := range plan.Containers {
		if i := slices.IndexFunc(w.Containers, func(data containerData) bool { return data.Name == c.Name }); i >= 0 {
			w.Containers[i].Old, w.Containers[i].New, w.Containers[i].Reason = amountsOf(c.Previous), amountsOf(c.Size), c.Reason
		}
	}
	w.Notes = suggestions(plan)
	if !plan.Changed {
		return
	}
	if manifest.TemplatePath(plan.Kind) == nil {
		w.Notes = append(w.Notes, "No patch can resize this kind of workload, so set the new sizes where its pods are defined.")
	} else {
		patch, _ := manifest.Resize(plan)
		text, _ := yaml.Marshal(patch) // it has only maps, lists and strings
		w.Patch = strings.TrimSpace(string(text))
	}
	for _, t := range plan.HPAs {
		if t.TargetPercent != t.PreviousTargetPercent {
			w.Notes = append(w.Notes, "With it, move the "+string(t.Resource)+" target of HPA "+t.Name+" from "+
				number(int(t.PreviousTargetPercent))+"% to "+number(int(t.TargetPercent))+"%, so that it scales at the same load.")
		}
	}
}

func timelineOf(r *v1alpha1.Rehearsal) *timelineData {
	if r == nil {
		return nil
	}
	t := &timelineData{Events: []eventData{}, Omitted: r.Today.Omitted + r.Planned.Omitted}
	for planned, outcome := range []*v1alpha1.Outcome{&r.Today, &r.Planned} {
		for i, e := range outcome.Timeline {
			after := time.Duration(e.After)
			if !e.Time.IsZero() {
				t.Dated, t.From = true, e.Time.Add(-after).UnixMilli()
			}
			t.Events = append(t.Events, eventData{t.From + after.Milliseconds(), e.Kind, e.Object.Namespace, subject(&outcome.Timeline[i]), e.Cause, planned == 1, e.Kind.Incident(), e.New})
		}
	}
	t.To = t.From + time.Duration(r.Played).Milliseconds()
	return t
}
