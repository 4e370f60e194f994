package placement

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Preemption is a node on which a pod fits once others are deleted.
type Preemption struct {
	Node NodeID
	// Victims is ordered by importance, highest first.
	Victims []PodID
	// Violations counts the victims whose loss breaks a disruption budget.
	// Preemption avoids those where it can, but deletes them where it cannot.
	Violations int
}

// Preemptions returns where an unbound pod that fits nowhere could displace
// pods of lower priority, with the scheduler's choice first. The rejection
// covers the other nodes. It ignores the pod's preemptionPolicy.
func (m *Model) Preemptions(p PodID) ([]Preemption, Rejection) {
	var options []Preemption
	var rejection Rejection
	for _, n := range m.open {
		option, messages := m.preemptOn(p, n)
		rejection.add(1, messages...)
		if len(option.Victims) > 0 {
			options = append(options, option)
		}
	}
	slices.SortStableFunc(options, m.ComparePreemptions)
	return options, rejection
}

// ComparePreemptions orders options by the harm that they do. The scheduler picks at random among equals.
func (m *Model) ComparePreemptions(a, b Preemption) int {
	priorities := func(option Preemption) (sum int64) {
		for _, v := range option.Victims {
			sum += int64(m.pods[v].Priority) - math.MinInt32 // The offset makes every victim add to the sum.
		}
		return sum
	}
	topA, topB := &m.pods[a.Victims[0]], &m.pods[b.Victims[0]]
	return cmp.Or(
		cmp.Compare(a.Violations, b.Violations),
		cmp.Compare(topA.Priority, topB.Priority),
		cmp.Compare(priorities(a), priorities(b)),
		cmp.Compare(len(a.Victims), len(b.Victims)),
		compareStarts(topB, topA))
}

// compareStarts orders pods by their start time. A pod that has not started comes last.
func compareStarts(a, b *pod) int {
	if a.Started.IsZero() != b.Started.IsZero() {
		return b.Started.Compare(a.Started)
	}
	return a.Started.Compare(b.Started)
}

func (m *Model) moreImportantFirst(a, b PodID) int {
	return cmp.Or(cmp.Compare(m.pods[b].Priority, m.pods[a].Priority), compareStarts(&m.pods[a], &m.pods[b]))
}

// preemptOn removes every pod of lower priority, and then puts back those that
// leave room. It returns either victims or the scheduler's words for why not.
func (m *Model) preemptOn(p PodID, n NodeID) (Preemption, []string) {
	option := Preemption{Node: n}
	if failed := m.Check(p, n); failed == 0 || !m.resolvable(p, n, failed.First()) {
		return option, []string{"Preemption is not helpful for scheduling"}
	}
	lower := slices.DeleteFunc(m.PodsOn(n), func(v PodID) bool { return m.pods[v].Priority >= m.pods[p].Priority })
	if len(lower) == 0 {
		return option, []string{"No preemption victims found for incoming pod"}
	}
	mark := m.Mark()
	defer m.Undo(mark)
	for _, v := range lower {
		m.Bind(v, Nowhere)
	}
	if failed := m.Check(p, n); failed != 0 {
		return option, m.Messages(p, n, failed.First())
	}

	slices.SortStableFunc(lower, m.moreImportantFirst)
	violating, others := m.splitByBudgets(lower)
	for i, v := range slices.Concat(violating, others) {
		m.Bind(v, n)
		if m.Check(p, n) == 0 {
			continue
		}
		m.Bind(v, Nowhere)
		option.Victims = append(option.Victims, v)
		if i < len(violating) {
			option.Violations++
		}
	}
	slices.SortStableFunc(option.Victims, m.moreImportantFirst)
	return option, nil
}

// resolvable reports whether deleting pods could make a node pass the first filter that it fails.
func (m *Model) resolvable(p PodID, n NodeID, first Reason) bool {
	switch first {
	case Resources:
		// Since Kubernetes 1.33 the scheduler does not preempt for a request that is larger than the whole node.
		return m.olderThan(33) || !slices.ContainsFunc(m.Shortages(p, n), func(s Shortage) bool {
			return s.Resource != corev1.ResourcePods && s.Requested > s.Allocatable
		})
	case HostPorts, AttachLimit, Spread, PodAntiAffinity, ExistingAntiAffinity:
		return true
	default:
		return false
	}
}

// splitByBudgets charges each pod in turn to its disruption budgets. It separates the pods that exceed a budget from the others.
func (m *Model) splitByBudgets(pods []PodID) (violating, others []PodID) {
	spent := map[*cluster.Budget]int{}
	for _, p := range pods {
		exceeded := false
		for _, budget := range m.pods[p].Budgets {
			if budget.EmptySelector || len(m.pods[p].Labels) == 0 {
				continue
			}
			allowed := m.Disruptions(budget)
			spent[budget]++
			exceeded = exceeded || spent[budget] > allowed
		}
		if exceeded {
			violating = append(violating, p)
		} else {
			others = append(others, p)
		}
	}
	return violating, others
}

// FailureMessage returns what the scheduler records on an unbound pod that fits nowhere.
func (m *Model) FailureMessage(p PodID) string {
	rejection := m.Explain(p)
	if rejection.Nodes == 0 {
		return rejection.String()
	}
	message := rejection.String() + ". "
	if m.cluster.Minor == 34 {
		message += "no new claims to deallocate, " // That version's DynamicResources plugin says this of every pod.
	}
	if m.pods[p].NeverPreempts {
		return message + "preemption: not eligible due to preemptionPolicy=Never."
	}
	if options, notHelped := m.Preemptions(p); len(options) == 0 {
		return message + "preemption: " + notHelped.String() + "."
	}
	return rejection.String() + "."
}
