package simulator

import (
	"math"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// meter keeps a simulation's running totals: its nodes, their cost, their peak use, and the time that pods lose.
type meter struct {
	// totals has the counts of nodes and of seconds. Its FinalNodes is the current number of nodes.
	totals v1alpha1.Totals
	// peak is the highest share of its allocatable that any node has used.
	peak [cluster.Resources]float64
	// monthlyCost is that of the current nodes. CostSeconds is its integral over time, in seconds, up to billedUntil.
	monthlyCost, costSeconds float64
	billedUntil              time.Duration
}

// billUntil adds the current nodes' cost up to a moment. It must be called before the set of nodes changes.
func (m *meter) billUntil(now time.Duration) {
	m.costSeconds += m.monthlyCost * (now - m.billedUntil).Seconds()
	m.billedUntil = now
}

func (m *meter) addNode(n *node) {
	m.totals.FinalNodes++
	m.totals.MostNodes = max(m.totals.MostNodes, m.totals.FinalNodes)
	m.monthlyCost += n.monthlyCost
}

func (m *meter) removeNode(n *node) {
	m.totals.FinalNodes--
	m.monthlyCost -= n.monthlyCost
}

// observeUse raises the peak if a node's use is a higher share of its allocatable.
func (m *meter) observeUse(n *node, r cluster.Resource, use float64) {
	if allocatable := float64(n.allocatable[r]); use > m.peak[r]*allocatable && allocatable > 0 {
		m.peak[r] = use / allocatable
	}
}

// roundedTotals returns the totals for a document. The cost is the mean over the time that has been billed.
func (m *meter) roundedTotals() v1alpha1.Totals {
	t := m.totals
	t.MonthlyCost = policy.Cents(m.costSeconds / m.billedUntil.Seconds())
	t.Peak = v1alpha1.Ratios{CPU: cluster.Ratio(m.peak[cpu], 1), Memory: cluster.Ratio(m.peak[memory], 1)}
	t.ThrottledSeconds = math.Round(t.ThrottledSeconds)
	t.StarvedSeconds = math.Round(t.StarvedSeconds)
	t.PendingSeconds = math.Round(t.PendingSeconds)
	return t
}
