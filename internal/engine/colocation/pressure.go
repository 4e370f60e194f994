package colocation

import (
	"cmp"
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	// stepEvery is how long pressure lasts before each of the steps up to Reclaim, and before a throttle is halved.
	stepEvery = 2 * time.Second
	// easeWithin is the longest that a throttle outlasts its pressure.
	easeWithin = 10 * time.Second
	// leastCPU, in millicores, lets a throttled pod release its locks and answer signals.
	leastCPU = 10

	// A pod that stalls while batch uses next to nothing and the node has room does so by itself, as in a
	// narrow cpuset. That much of its stall is discounted for baselineLasts, or until it has paused for baselinePause.
	nextToNothingPercent, roomUnderPercent = 2, 75
	baselineLasts, baselinePause           = 10 * time.Minute, 5 * time.Second

	// goneWithin is how long an order to evict or kill may take to show.
	goneWithin = 5 * time.Second
)

// Strain is the pressure on one resource.
type Strain struct {
	// Stall is the worst online pod's in the last reading.
	Stall float64
	// Lasted runs up under pressure, and down without it. Stalled does so only for
	// an online pod's stall, and not for batch that is in the way of the cap.
	Lasted, Stalled time.Duration
	// Evicted is when it last cost a pod.
	Evicted time.Time
}

// Baseline is a stall that was measured while batch was not in a pod's way.
type Baseline struct {
	Stall float64
	// Measured is when that was, and Seen is when the pod last stalled.
	Measured, Seen time.Time
}

// answer takes the steps. excess is the memory that must go before the cap can be lowered.
func (t *turn) answer(excess int64) {
	var causes [cluster.Resources]string
	for r := range cluster.Resources {
		strain := &t.Strains[r]
		causes[r] = t.stalling(r)
		strain.Stalled = t.run(strain.Stalled, causes[r] != "")
		if r == cluster.Memory && excess > 0 {
			causes[r] = fmt.Sprintf("the online peak of %s leaves batch %s less memory than it needs",
				Share(r, t.measuredPeak(), t.allocatable), r.Format(float64(excess)))
		}
		if strain.Lasted = t.run(strain.Lasted, causes[r] != ""); causes[r] != "" {
			t.Cause, t.Pressed = causes[r], t.Time
		}
	}

	if !t.Pressed.IsZero() && t.Time.Sub(t.Pressed) < t.settings.CoolDown.Duration {
		t.orders.Step = v1alpha1.StepStopAdmission
	}
	// Batch that harms no one is not throttled: if it cannot be evicted, it must be able to finish.
	t.throttle(max(t.Strains[cluster.CPU].Stalled, t.Strains[cluster.Memory].Stalled))
	if causes[cluster.Memory] != "" && t.Strains[cluster.Memory].Lasted > 2*stepEvery {
		t.reclaim()
	}
	if !t.kill() {
		t.evict(cluster.Memory, causes[cluster.Memory], excess)
		t.evict(cluster.CPU, causes[cluster.CPU], 0)
	}
	t.followUp()
	if t.orders.Step != "" {
		t.orders.Cause = t.Cause
	}
}

// run moves a clock by one reading.
func (t *turn) run(clock time.Duration, up bool) time.Duration {
	if up {
		return clock + min(t.Span, stepEvery) // a gap in the readings is not evidence
	}
	return max(0, min(clock, easeWithin)-t.Span)
}

// stalling says which online pod suffers, if the worst has done so for two readings in a row.
func (t *turn) stalling(r cluster.Resource) (cause string) {
	threshold, held := rulesFor(t.settings, r).pressure, t.batchUse[r]
	for _, p := range t.batch {
		if r == cluster.Memory {
			held += p.Cache
		}
	}
	blameless := held < PercentOf(t.allocatable[r], nextToNothingPercent) && t.Node[r] < PercentOf(t.allocatable[r], roomUnderPercent)
	var worst *Pod
	var worstStall float64
	for _, p := range t.Reading.Pods {
		if p.Batch {
			continue
		}
		if stall := t.unexplainedStall(&p, r, blameless); stall > worstStall {
			worst, worstStall = p.Pod, stall
		}
	}
	if 100*min(worstStall, t.Strains[r].Stall) > float64(threshold) {
		cause = fmt.Sprintf("%s waits for %s %.0f%% of the time, over %d%%", worst.NamespacedName, r, 100*worstStall, threshold)
	}
	t.Strains[r].Stall = worstStall
	return cause
}

// unexplainedStall updates an online pod's baseline, and returns the part of its stall that neither that nor its own limits explain.
func (t *turn) unexplainedStall(p *PodReading, r cluster.Resource, blameless bool) float64 {
	record, stall := t.records[p.UID], p.ForeignStall(r)
	baseline := &record.Baselines[r]
	stalls := 100*stall > float64(rulesFor(t.settings, r).pressure)
	switch {
	case stalls && blameless:
		*baseline = Baseline{Stall: stall, Measured: t.Time, Seen: t.Time}
	case t.Time.Sub(baseline.Measured) >= baselineLasts || (!stalls && t.Time.Sub(baseline.Seen) >= baselinePause):
		*baseline = Baseline{}
	case stalls:
		baseline.Seen = t.Time
	}
	t.records[p.UID] = record
	if t.Online[r] >= PercentOf(t.allocatable[r], roomUnderPercent) { // The node has filled up since, so batch may be to blame after all.
		return stall
	}
	return max(0, stall-baseline.Stall)
}

// throttle holds each batch pod to half its request, and halves that again as
// pressure lasts. It serves memory too: a slower pod allocates more slowly.
func (t *turn) throttle(lasted time.Duration) {
	halvings := min(max(0, lasted-1)/stepEvery, 16)
	for _, p := range t.batch {
		hold := Hold{Pod: p.Pod, Amounts: p.Limits}
		if halvings > 0 && !p.Leaving { // a pod needs CPU to leave
			hold.Amounts[cluster.CPU] = max(leastCPU, p.Allocated[cluster.CPU]>>halvings)
			t.orders.Step = v1alpha1.StepThrottle
		}
		t.orders.Batch = append(t.orders.Batch, hold)
	}
}

func (t *turn) reclaim() {
	for _, p := range t.batch {
		if p.Cache >= cluster.MiB {
			t.orders.Reclaim = append(t.orders.Reclaim, Hold{Pod: p.Pod, Amounts: cluster.Amounts{cluster.Memory: p.Cache}})
			t.orders.Step = v1alpha1.StepReclaim
		}
	}
}

// kill answers a memory emergency, and reports whether there is one.
func (t *turn) kill() bool {
	const m = cluster.Memory
	if t.Node[m] <= PercentOf(t.allocatable[m], t.settings.Memory.EmergencyPercent) {
		return false
	}
	t.Cause = fmt.Sprintf("the node uses %s of its memory, over %d%%", Share(m, t.Node[m], t.allocatable), t.settings.Memory.EmergencyPercent)
	t.Pressed, t.orders.Step = t.Time, cmp.Or(t.orders.Step, v1alpha1.StepStopAdmission)

	need := t.Node[m] - PercentOf(t.allocatable[m], t.settings.Memory.CapPercent)
	var candidates []candidate
	for _, p := range t.batch {
		c, record := candidate{pod: p.Pod, work: p.Work, frees: p.Use[m]}, t.records[p.UID]
		if p.Leaving || !record.Killed.IsZero() {
			c.rank = -1
		}
		switch since := t.Time.Sub(record.Killed); {
		case since < stepEvery:
			need -= p.Use[m]
		case since > goneWithin: // in between, what it still holds outlives its processes, as a tmpfs does
			candidates = append(candidates, c)
		}
	}
	for _, c := range choose(candidates, need) {
		record := t.records[c.pod.UID]
		t.tally(record)
		record.Killed, record.Asked = t.Time, time.Time{}
		t.records[c.pod.UID] = record
		t.orders.Kill, t.orders.Step = append(t.orders.Kill, Verdict{Pod: c.pod, Cause: t.Cause, Kind: Emergency}), v1alpha1.StepKill
	}
	return true
}

// evict frees what is needed, or with no need known takes one pod, once pressure has lasted.
func (t *turn) evict(r cluster.Resource, cause string, need int64) {
	strain, after := &t.Strains[r], rulesFor(t.settings, r).evictAfter
	if cause == "" || strain.Lasted < after || t.Time.Sub(strain.Evicted) < after {
		return
	}
	need = max(need, 1)
	var candidates []candidate
	for _, p := range t.batch {
		c, asked := candidate{pod: p.Pod, work: p.Work, frees: p.Use[r]}, t.records[p.UID].Asked
		if p.Leaving || t.Time.Sub(asked) < goneWithin {
			need -= c.frees
			continue
		}
		if !asked.IsZero() { // it was asked for and is still here, so the others get their turn
			c.rank = int(asked.Unix())
		}
		candidates = append(candidates, c)
	}
	for _, c := range choose(candidates, need) {
		t.ask(c.pod, [...]Kind{CPUPressure, MemoryPressure}[r], cause)
		strain.Evicted, t.orders.Step = t.Time, v1alpha1.StepEvict
	}
}

// followUp evicts the pods that were killed, which would otherwise restart in place.
func (t *turn) followUp() {
	for _, p := range t.batch {
		if record := t.records[p.UID]; !record.Killed.IsZero() && !p.Leaving && t.Time.Sub(record.Asked) > 2*goneWithin {
			t.ask(p.Pod, Emergency, "it was killed in a memory emergency")
		}
	}
}

func (t *turn) ask(pod *Pod, kind Kind, cause string) {
	record := t.records[pod.UID]
	t.tally(record)
	record.Asked, record.Kind, record.Cause = t.Time, kind, cause
	t.records[pod.UID] = record
	t.orders.Evict = append(t.orders.Evict, Verdict{Pod: pod, Cause: cause, Kind: kind})
}

// tally counts a pod once, however often it is told to go.
func (t *turn) tally(record PodRecord) {
	if record.Asked.IsZero() && record.Killed.IsZero() {
		t.Evictions = tallied(t.Evictions, t.Time, 1)
	}
}
