package audit

import (
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// usageMeter records the distribution, over time, of the summed usage of a set of pods. The usage history is read in
// blocks of consecutive steps, and a step is one sampling interval.
type usageMeter struct {
	// sum adds up the block of the history that is being replayed.
	sum        usage.Sum
	histograms [cluster.Resources]usage.Histogram
	// hotAbove is the CPU use, in millicores, above which a node counts as hot, which means nearly out of CPU. It is 0
	// for anything but a node.
	hotAbove float64
	// hotSteps is the length of the current run of hot steps, and longestHotSteps the length of the longest run.
	hotSteps, longestHotSteps int
}

// flush moves the sums of one block of the history into the histograms.
func (m *usageMeter) flush() {
	m.sum.Flush(func(r cluster.Resource, total float64) {
		m.histograms[r].Add(usage.Sample(total))
		if r != cluster.CPU || m.hotAbove == 0 {
			return
		}
		if total <= m.hotAbove {
			m.hotSteps = 0
			return
		}
		m.hotSteps++
		m.longestHotSteps = max(m.longestHotSteps, m.hotSteps)
	})
}

func (m *usageMeter) measured() bool {
	return m.histograms[cluster.CPU].Count() > 0 || m.histograms[cluster.Memory].Count() > 0
}

// podGroup adds up the pods of one row of a report, such as a node, a pool, a namespace or a workload.
type podGroup struct {
	usageMeter
	// nodes, allocatable, surplus and the monthly cost are zero unless the group is made of nodes. surplus is what
	// overcommitted nodes advertise to the scheduler beyond their real allocatable.
	nodes                int
	allocatable, surplus cluster.Amounts
	cost                 float64

	// pods counts the group's pods, and size sums their requests and limits.
	pods int
	size cluster.Size
	// unbounded is set for a resource that some pod has no limit on.
	unbounded [cluster.Resources]bool
	// roomUnknown is whether a pod is on a node that does not report its allocatable.
	roomUnknown bool
	// unmeasured sums the requests that have no history, and unmeasuredPods counts the pods that have none.
	unmeasured     cluster.Amounts
	unmeasuredPods [cluster.Resources]int
	// padded sums each pod's P99 use times a safety factor, usage.HeadroomMargin, in millicores and bytes. A pod with
	// no history counts at its requests.
	padded [cluster.Resources]float64
}
