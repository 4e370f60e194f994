package colocation

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Decision is what the controller should do about a node.
type Decision struct {
	v1alpha1.Admission
	// Evict lists batch pods in the order to try them, until Quota of them are on their way.
	Evict []*Pod
	Quota int
	// Recheck is when the decision may change with nothing new to go on. Zero is never.
	Recheck time.Duration
}

// admission is one decision in the making.
type admission struct {
	Decision
	now                    time.Time
	settings               *v1alpha1.ColocationSettings
	report                 *v1alpha1.AgentReport
	previous               v1alpha1.Admission
	allocatable, allocated cluster.Amounts
}

// Admit decides what a node offers to batch, given its pods that have not ended.
// All that it remembers is in the node's status, so another leader decides the same.
func Admit(now time.Time, node *v1alpha1.ColocationNode, pods []*Pod) *Decision {
	a := &admission{now: now, settings: &node.Spec.ColocationSettings, report: node.Status.Agent, allocatable: cluster.AmountsIn(node.Spec.Allocatable)}
	if node.Status.Admission != nil {
		a.previous = *node.Status.Admission
	}
	a.CPU, a.Memory, a.Evicted, a.Evictions = a.previous.CPU, a.previous.Memory, a.previous.Evicted, a.previous.Evictions
	for _, p := range pods {
		if a.allocated = a.allocated.Plus(p.Allocated); p.Batch {
			a.BatchPods++
		}
	}

	capacity := a.allocated
	if !a.blind() && !a.hot() && !a.pressed() {
		capacity = a.offer(pods)
	}
	a.Capacity, a.Allocated = capacity.Total(), a.allocated.Total()
	a.moveAway(pods)

	// Figures drift with every report. Only a change of decision is worth a write.
	if a.State == a.previous.State && capacity == cluster.AmountsIn(a.previous.Capacity) && a.State != v1alpha1.StateUnguarded {
		a.Message = a.previous.Message
	}
	return &a.Decision
}

func (a *admission) enter(state v1alpha1.AdmissionState, format string, args ...any) bool {
	a.State, a.Message = state, fmt.Sprintf(format, args...)
	return true
}

func (a *admission) recheckAt(at time.Time) {
	wait := max(at.Sub(a.now), time.Second)
	a.Recheck = min(cmp.Or(a.Recheck, wait), wait)
}

func (a *admission) band(r cluster.Resource) *v1alpha1.BandState {
	if r == cluster.CPU {
		return &a.CPU
	}
	return &a.Memory
}

// blind reports whether the node is closed whatever its use: by the switch, or for lack of data.
func (a *admission) blind() bool {
	if a.settings.Mode == v1alpha1.ModeEvacuate {
		return a.enter(v1alpha1.StateEvacuating, "the pool is in Evacuate mode")
	}
	if a.report == nil {
		return a.enter(v1alpha1.StateStale, "no agent has reported from this node")
	}
	limit, at := StaleAfter(a.settings), a.report.Time.UTC().Format(time.RFC3339)
	switch age := a.now.Sub(a.report.Time.Time); {
	case age > limit:
		return a.enter(v1alpha1.StateStale, "the agent last reported at %s, over %s ago", at, limit)
	case age < -limit:
		return a.enter(v1alpha1.StateStale, "the node's clock is %s ahead", -age.Round(time.Second))
	}
	a.recheckAt(a.report.Time.Add(limit + time.Second))
	switch warmUp := a.settings.Prediction.WarmUp.Duration; {
	case a.report.Problem != "":
		return a.enter(v1alpha1.StateUnguarded, "%s", a.report.Problem)
	case a.report.Online == nil || a.report.Time.Sub(a.report.Online.Since.Time) < warmUp:
		return a.enter(v1alpha1.StateLearning, "the agent has watched this node for less than %s", v1alpha1.Duration(warmUp))
	case a.settings.Mode == v1alpha1.ModeEnforce && !a.report.Enforcing:
		return a.enter(v1alpha1.StateLearning, "the agent has not begun to guard this node")
	}
	return false
}

// hot applies the thresholds. A node stays hot until it is under the lower one, so that it cannot flap.
func (a *admission) hot() (hot bool) {
	for r := range cluster.Resources {
		rules, band, mean := rulesFor(a.settings, r), a.band(r), cluster.AmountsIn(a.report.Online.Mean)[r]
		band.Hot = mean > PercentOf(a.allocatable[r], rules.EvictAbovePercent) || (band.Hot && !a.quiet(r))
		if band.Hot {
			hot = a.enter(v1alpha1.StateHot, "%s; a node is hot from over %d%% until under %d%%", a.mean(r), rules.EvictAbovePercent, rules.AdmitBelowPercent)
		}
	}
	return hot
}

func (a *admission) quiet(r cluster.Resource) bool {
	return cluster.AmountsIn(a.report.Online.Mean)[r] < PercentOf(a.allocatable[r], rulesFor(a.settings, r).AdmitBelowPercent)
}

func (a *admission) mean(r cluster.Resource) string {
	return fmt.Sprintf("online use of %s over %s is %s", r, v1alpha1.Duration(rulesFor(a.settings, r).Window.Duration),
		Share(r, cluster.AmountsIn(a.report.Online.Mean)[r], a.allocatable))
}

func (a *admission) pressed() bool {
	return a.report.Step != "" && a.enter(v1alpha1.StatePressure, "%s", a.report.Cause)
}

// offer returns the capacity of a node that is in good health.
func (a *admission) offer(pods []*Pod) (capacity cluster.Amounts) {
	peak := cluster.AmountsIn(a.report.Online.Peak).Minus(cluster.AmountsIn(a.report.Online.New))
	for _, p := range pods {
		if !p.Batch && p.newAt(a.report.Time.Time, a.settings) {
			peak = peak.Plus(p.Requests)
		}
	}
	var room cluster.Amounts
	for r := range cluster.Resources {
		step := grain(a.allocatable, r)
		room[r] = max(0, PercentOf(a.allocatable[r], rulesFor(a.settings, r).target)-peak[r]) / step * step
		capacity[r] = max(a.allocated[r], a.approach(r, room[r]))
	}

	a.enter(v1alpha1.StateOpen, "an online peak of %s leaves %s for batch", Describe(peak), Describe(room))
	for r := range cluster.Resources {
		if !a.quiet(r) {
			a.enter(v1alpha1.StateHolding, "%s, so its capacity grows slowly until that is under %d%%", a.mean(r), rulesFor(a.settings, r).AdmitBelowPercent)
		}
	}
	// Without closing here, the scheduler would refill each place before capacity could shrink.
	for r := range cluster.Resources {
		least := max(1, a.allocated[r])
		if a.previous.State == v1alpha1.StateFull {
			least += grain(a.allocatable, r)
		}
		if room[r] < least {
			a.enter(v1alpha1.StateFull, "an online peak of %s leaves %s of %s under the target of %d%%, and batch requests %s",
				Share(r, peak[r], a.allocatable), r.Format(float64(room[r])), r, rulesFor(a.settings, r).target, r.Format(float64(a.allocated[r])))
		}
	}
	return capacity
}

// approach shrinks capacity to room at once, and grows it by a step in each period.
// Between the thresholds, a step is a hundredth of the node.
func (a *admission) approach(r cluster.Resource, room int64) int64 {
	rules, band, current := rulesFor(a.settings, r), a.band(r), cluster.AmountsIn(a.previous.Capacity)[r]
	if room <= current {
		return room
	}
	if hundredth := grain(a.allocatable, r); room >= current+2*hundredth {
		step := hundredth
		if a.quiet(r) {
			step *= int64(rules.GrowthPercent)
		}
		if a.now.Sub(band.Grew.Time) >= rules.Period.Duration {
			current = min(room, current+step)
			band.Grew = metav1.NewTime(a.now.Truncate(time.Second))
		}
		a.recheckAt(band.Grew.Add(rules.Period.Duration))
	}
	return current
}

// moveAway evicts everything from a node that is evacuated, and from a hot one a quarter in each period.
func (a *admission) moveAway(pods []*Pod) {
	period := ReportInterval(a.settings)
	switch {
	case a.State == v1alpha1.StateHot && a.settings.Mode == v1alpha1.ModeEnforce:
		if period = a.settings.CPU.Period.Duration; a.Memory.Hot {
			period = a.settings.Memory.Period.Duration
		}
	case a.State != v1alpha1.StateEvacuating:
		return
	}
	var candidates []candidate
	for _, p := range pods {
		if c := (candidate{pod: p}); p.Batch && !p.Leaving {
			if !p.Started.IsZero() { // the controller sees no use, so work goes by the request
				c.work = a.now.Sub(p.Started) / cluster.Core * time.Duration(p.Allocated[cluster.CPU])
			}
			candidates = append(candidates, c)
		}
	}
	if len(candidates) == 0 {
		return
	}
	if a.State != a.previous.State || a.now.Sub(a.Evicted.Time) >= period {
		for _, c := range inOrder(candidates) {
			a.Evict = append(a.Evict, c.pod)
		}
		if a.Evicted, a.Quota = metav1.NewTime(a.now.Truncate(time.Second)), len(candidates); a.State == v1alpha1.StateHot {
			a.Quota = (len(candidates) + 3) / 4
			a.Evictions = tallied(a.Evictions, a.now, a.Quota)
		}
	}
	a.recheckAt(a.Evicted.Add(period))
}
