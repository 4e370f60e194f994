package simulator

import (
	"cmp"
	"math"
	"slices"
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
	// hours has the same for each hour, and kinds for each pool and instance type.
	hours []nodeSeconds
	kinds map[nodeKind]*kindMeter
}

// nodeSeconds is the integrals over time, in seconds, of a number of nodes and of their monthly cost.
type nodeSeconds struct{ nodes, cost float64 }

func (s *nodeSeconds) add(nodes int, monthlyCost float64, span time.Duration) {
	s.nodes += float64(nodes) * span.Seconds()
	s.cost += monthlyCost * span.Seconds()
}

type nodeKind struct{ pool, instanceType string }

// kindMeter has the current nodes of one kind, and what they have added up to.
type kindMeter struct {
	nodes       int
	monthlyCost float64
	billed      nodeSeconds
}

// billUntil adds the current nodes' cost up to a moment. It must be called before the set of nodes changes.
func (m *meter) billUntil(now time.Duration) {
	m.costSeconds += m.monthlyCost * (now - m.billedUntil).Seconds()
	for _, kind := range m.kinds {
		kind.billed.add(kind.nodes, kind.monthlyCost, now-m.billedUntil)
	}
	for m.billedUntil < now {
		hour := int(m.billedUntil / time.Hour)
		if hour == len(m.hours) {
			m.hours = append(m.hours, nodeSeconds{})
		}
		end := min(now, time.Duration(hour+1)*time.Hour)
		m.hours[hour].add(m.totals.FinalNodes, m.monthlyCost, end-m.billedUntil)
		m.billedUntil = end
	}
}

func (m *meter) addNode(n *node) {
	m.count(n, +1)
	m.totals.MostNodes = max(m.totals.MostNodes, m.totals.FinalNodes)
}

func (m *meter) removeNode(n *node) { m.count(n, -1) }

func (m *meter) count(n *node, sign int) {
	m.totals.FinalNodes += sign
	m.monthlyCost += float64(sign) * n.monthlyCost
	key := nodeKind{pool: n.pool, instanceType: n.spec.TypeName()}
	if m.kinds[key] == nil {
		m.kinds[key] = &kindMeter{}
	}
	m.kinds[key].nodes += sign
	m.kinds[key].monthlyCost += float64(sign) * n.monthlyCost
}

// nodeHours returns the nodes and their cost over the time that has been billed. It lists only whole hours.
func (m *meter) nodeHours() v1alpha1.NodeHours {
	round := func(value, scale float64) float64 { return math.Round(value*scale)/scale + 0 } // Adding zero turns -0 into 0.
	billed, hour := m.billedUntil.Seconds(), time.Hour.Seconds()
	result := v1alpha1.NodeHours{MonthlyCost: policy.Cents(m.costSeconds / billed), NodesByHour: []float64{}, CostByHour: []float64{}}
	for i, h := range m.hours {
		result.MeanNodes += h.nodes / billed
		if i < int(m.billedUntil/time.Hour) {
			result.NodesByHour = append(result.NodesByHour, round(h.nodes/hour, 100))
			result.CostByHour = append(result.CostByHour, round(h.cost/hour/policy.HoursPerMonth, 10_000))
		}
	}
	result.MeanNodes = round(result.MeanNodes, 100)
	for key, kind := range m.kinds {
		result.Kinds = append(result.Kinds, v1alpha1.KindHours{
			Pool: key.pool, InstanceType: key.instanceType,
			MeanNodes: round(kind.billed.nodes/billed, 100), MonthlyCost: policy.Cents(kind.billed.cost / billed),
		})
	}
	slices.SortFunc(result.Kinds, func(a, b v1alpha1.KindHours) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.InstanceType, b.InstanceType))
	})
	return result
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
