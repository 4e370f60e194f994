package colocation

import (
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// A soft limit is the memory.high that the agent sets on a Burstable pod, at a percentage of the pod's memory
// request. This file decides those limits. The receiver, guardTick, holds one measurement of the node, a record
// for each pod, and the orders so far.

// A pod that cannot get under memory.high is not killed: it hangs. So the limit is removed from a pod that, for hangAfter,
// waits for memory for more than hangStall of the time or stays over the limit. The waiting time (PSI) is a mean over CPUs,
// so by itself it would miss one hung thread among many.
const (
	hangStall = 0.1
	hangAfter = 3 * time.Second
)

// softLimits orders each pod's memory.high, and removes it for good from a pod that hangs under it.
func (t *guardTick) softLimits() {
	const m = cluster.Memory
	for _, p := range t.Reading.Pods {
		record := t.records[p.UID]
		was := record.SoftLimit
		record.SoftLimit = t.softLimitFor(p, record)
		if was != 0 && (p.Stall[m] > hangStall || p.Use[m] > was) {
			record.TimeAtSoftLimit += t.Span
		} else {
			record.TimeAtSoftLimit = max(0, record.TimeAtSoftLimit-t.Span)
		}
		if record.SoftLimit != 0 && record.TimeAtSoftLimit >= hangAfter {
			record = PodRecord{Lifted: true}
			t.orders.Lifted = append(t.orders.Lifted, PodAction{Pod: p.Pod, Cause: fmt.Sprintf(
				"it cannot get under its soft limit of %s, and waits for memory %.0f%% of the time", m.Format(float64(was)), 100*p.Stall[m])})
		}
		if record.SoftLimit != 0 {
			t.orders.SoftLimits = append(t.orders.SoftLimits, PodAmounts{Pod: p.Pod, Amounts: cluster.Amounts{m: record.SoftLimit}})
		}
		if t.settings.Mode == v1alpha1.ModeObserve {
			record.SoftLimit = 0 // No limit is set in this mode, so Enforce mode must check the pod's use again.
		}
		t.records[p.UID] = record
	}
}

// softLimitFor returns a pod's soft limit in bytes, or zero if it should have none.
func (t *guardTick) softLimitFor(p PodReading, record PodRecord) int64 {
	const m = cluster.Memory
	if t.settings.SoftLimit == nil || !p.TakesSoftLimit || record.Lifted || p.Leaving {
		return 0
	}
	limit := PercentOf(p.Requests[m], t.settings.SoftLimit.PercentOfRequest)
	if hard := p.Limits[m]; hard != 0 && hard <= limit {
		return 0
	}
	if limit != record.SoftLimit && p.Use[m] >= limit {
		return 0 // The pod would hang at once.
	}
	return limit
}
