package rehearsal

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// What a verdict of safe has to rest on.
const (
	leastHistory  = 24 * time.Hour
	leastMeasured = 0.9
	// mostUnexplained is the share of allocatable that usage with no workload and no known requests may reach.
	mostUnexplained = 0.01
)

// close ends what is still open when the play does.
func (s *sim) close() {
	if s.flood != nil {
		s.endFlood()
	}
	for _, p := range s.pending {
		s.dequeue(p)
	}
	for _, w := range s.workloads {
		if w.perNode {
			w.wanted = 0
		}
	}
	for _, n := range s.nodes {
		for _, seat := range n.daemons {
			if n.present() {
				s.workloads[seat.demand.Index].wanted++
			}
		}
	}
	s.bill()
}

func (s *sim) outcome() v1alpha1.Outcome {
	o := v1alpha1.Outcome{Judgement: s.judgement(), Totals: s.totals, Timeline: append([]v1alpha1.Event{}, s.timeline...), Omitted: s.omitted, StandIns: s.standIns}
	t := &o.Totals
	t.MonthlyCost = policy.Cents(s.spent / s.now.Seconds())
	t.Peak = v1alpha1.Ratios{CPU: cluster.Ratio(s.peak[cpu], 1), Memory: cluster.Ratio(s.peak[memory], 1)}
	if s.usage == nil {
		t.Peak = v1alpha1.Ratios{}
	}
	t.ThrottledSeconds, t.StarvedSeconds, t.PendingSeconds = math.Round(t.ThrottledSeconds), math.Round(t.StarvedSeconds), math.Round(t.PendingSeconds)
	for _, w := range s.workloads {
		if w.short {
			t.Unrecovered++
		}
		if w.lowest != nil && lower(w.lowest, t.LowestReady) {
			t.LowestReady = w.lowest
		}
		if w.lowest != nil || w.casualties.Incidents > 0 {
			o.Workloads = append(o.Workloads, w.outcome())
			t.Recovery = max(t.Recovery, o.Workloads[len(o.Workloads)-1].Recovery)
		}
	}
	if s.flood != nil {
		o.Batch = &s.flood.outcome
	}
	if s.steward != nil {
		o.Online = &s.steward.outcome
	}
	return o
}

func (w *workload) outcome() v1alpha1.WorkloadOutcome {
	o := v1alpha1.WorkloadOutcome{
		ObjectRef: w.Ref, Casualties: w.casualties, Recovery: v1alpha1.Duration(w.recovery.Round(time.Second)),
		Wanted: w.wanted, Ready: w.ready, Terminating: len(w.pods) - w.active,
	}
	if w.lowest != nil {
		o.LowestReady = &w.lowest.Ready
	}
	for _, p := range w.pods {
		if p.phase == pending {
			o.Pending++
		}
	}
	return o
}

// judgement lets an incident outweigh a lack of data: what was seen to fail has failed.
func (s *sim) judgement() v1alpha1.Judgement {
	if s.first != nil {
		hit := len(slices.DeleteFunc(slices.Clone(s.workloads), func(w *workload) bool { return w.casualties.NewIncidents == 0 }))
		reason := plural(s.totals.NewIncidents, "new incident")
		if hit > 0 {
			reason += " in " + plural(hit, "workload")
		}
		return v1alpha1.Judgement{Verdict: v1alpha1.VerdictUnsafe, Reason: reason, FirstVictim: s.first}
	}
	if lack := s.lack(); lack != "" {
		return v1alpha1.Judgement{Verdict: v1alpha1.VerdictNotEnoughData, Reason: "no new incident, but " + lack}
	}
	reason := "no incident"
	if s.leaked > 0 {
		reason = "the leak harms nothing else, though what leaks has " + plural(s.leaked, "incident")
	} else if known := s.totals.Incidents; known > 0 {
		reason = "no new incident, beside " + plural(known, "expected one")
	}
	return v1alpha1.Judgement{Verdict: v1alpha1.VerdictSafe, Reason: strings.Join(append([]string{reason}, s.smallGaps()...), "; ")}
}

// smallGaps describes what the history lacks where that is too little to withhold a verdict of safe.
func (s *sim) smallGaps() (gaps []string) {
	u := s.usage
	if u.Past.Pods > 0 {
		gaps = append(gaps, "the replay includes "+plural(u.Past.Pods, "pod")+" with no known workload")
	}
	if u.Coverage.Unmatched > 0 && u.Past.Pods == 0 {
		gaps = append(gaps, "the replay leaves out "+plural(u.Coverage.Unmatched, "container")+" that no workload has")
	}
	if k := u.Kills; k.Unrecorded > 0 {
		gaps = append(gaps, fmt.Sprintf("%.0f%% of the history has no record of OOM kills, so only each running pod's last kill is known there",
			math.Ceil(100*float64(k.Unrecorded)/float64(k.Samples))))
	}
	return gaps
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// lack says why the input cannot show that anything is safe, or "".
func (s *sim) lack() string {
	u := s.usage
	switch {
	case s.setup.stale:
		return "the cluster has changed since the plan, so not all of that could be rehearsed"
	case s.info.Incomplete != "":
		return "the pod list is incomplete"
	case u == nil:
		return "there is no usage history, so each pod was taken to use its requests"
	case u.Stale != "":
		return u.Stale
	}
	if measured := s.feed.measured(); measured < leastMeasured {
		return fmt.Sprintf("only %.0f%% of what runs has a usable history", math.Floor(100*measured))
	}
	if sampled := u.Grid.Span(u.SampledSince(s.from)); sampled < leastHistory {
		return fmt.Sprintf("%s of usage is less than a day's cycle", sizing.Span(sampled))
	}
	for r, use := range u.Past.Unexplained {
		if use > mostUnexplained*float64(s.allocatable[r]) {
			r := cluster.Resource(r)
			return fmt.Sprintf("up to %s of %s was used by containers that match no workload, and whose requests are unknown", r.Format(use), r)
		}
	}
	return s.lackOfKills()
}

// lackOfKills says why the OOM kills that are known are too few to go by, or "".
func (s *sim) lackOfKills() string {
	if k := s.usage.Kills; float64(k.Missing) > (1-leastMeasured)*float64(k.Samples) {
		return fmt.Sprintf("%.0f%% of the history has no record of restarts and their reasons, so OOM kills there are unknown", 100*float64(k.Missing)/float64(k.Samples))
	}
	for _, w := range s.cluster.Workloads {
		for _, c := range w.Shape.Containers {
			limit, profile := s.setup.sizes[w][c.Name].Limits[memory], s.usage.Profile(w, c.Name)
			if limit > 0 && limit < c.Limits[memory] && profile != nil && profile.KillsUnknown {
				return fmt.Sprintf("the plan lowers a memory limit of %s, and the history does not record whether its earlier pods were OOM-killed", w.Ref)
			}
		}
	}
	return ""
}

// unseen lists what no replay can show.
func (s *script) unseen() []string {
	spikes := "Usage, of which there is no history."
	if s.usage != nil {
		spikes = fmt.Sprintf("Spikes between samples, which are %s apart. Memory is taken to move steadily from one to the next.", v1alpha1.Duration(s.stride))
	}
	return []string{
		spikes,
		"Demand above an old limit. A container that was throttled or killed recorded only what it was allowed.",
		"Kills and throttling of pods that have since been replaced. Their limits may have been others.",
		"Latency. The replay shows when a pod is short of CPU, not what its callers feel.",
		"Load to come, which may differ from any in the history.",
	}
}
