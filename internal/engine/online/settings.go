package online

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// Defaults returns the spec that the API server's defaulting gives an OnlinePool in which overcommit and hotNodes.moves are
// both present and empty.
func Defaults() v1alpha1.OnlinePoolSpec {
	of := func(d time.Duration) metav1.Duration { return metav1.Duration{Duration: d} }
	band := v1alpha1.HeatBand{HotAbovePercent: 85, CoolBelowPercent: 75}
	return v1alpha1.OnlinePoolSpec{
		Mode: v1alpha1.ModeObserve,
		Overcommit: &v1alpha1.Overcommit{
			CPU:                   1.2,
			Memory:                1,
			MaxCPU:                2,
			Step:                  0.1,
			QuietPeriod:           of(7 * 24 * time.Hour),
			BusyPercent:           85,
			BusyFor:               of(10 * time.Minute),
			BatchEvictionsPerHour: 3,
		},
		HotNodes: v1alpha1.HotNodes{
			CPU:    band,
			Memory: band,
			Window: of(colocation.HotWindow),
			Moves:  &v1alpha1.Moves{After: of(10 * time.Minute), PerHour: 5},
		},
	}
}

// PoolOf returns the pool that a node with these labels belongs to, or nil.
func PoolOf(pools []v1alpha1.OnlinePool, node labels.Set) *v1alpha1.OnlinePool {
	return colocation.Oldest(pools, node, func(p *v1alpha1.OnlinePool) (*metav1.ObjectMeta, *metav1.LabelSelector) {
		return &p.ObjectMeta, &p.Spec.NodeSelector
	})
}

// Ratios has, for each resource, a node's advertised allocatable divided by its real allocatable.
type Ratios [cluster.Resources]float64

// RatiosIn converts the ratios of a status.
func RatiosIn(document v1alpha1.OvercommitRatios) Ratios {
	return Ratios{document.CPU, document.Memory}
}

// document converts ratios for a status. It rounds away the floating-point error that repeated steps add up.
func (r Ratios) document() v1alpha1.OvercommitRatios {
	round := func(ratio float64) float64 { return math.Round(ratio*1e6) / 1e6 }
	return v1alpha1.OvercommitRatios{CPU: round(r[cluster.CPU]), Memory: round(r[cluster.Memory])}
}

// InForce returns the ratios that apply to a pool's nodes now. They are 1 for a nil pool, and for one that is not
// overcommitting.
func InForce(pool *v1alpha1.OnlinePool) Ratios {
	if pool == nil || pool.Spec.Mode != v1alpha1.ModeEnforce || pool.Spec.Overcommit == nil || pool.Status.Overcommit == nil ||
		!meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.ConditionOvercommitting) {
		return Ratios{1, 1}
	}
	return RatiosIn(pool.Status.Overcommit.Ratios)
}

// hasFreshReport reports whether a node's agent has measured it lately.
func hasFreshReport(now time.Time, node *v1alpha1.ColocationNode) bool {
	report := node.Status.Agent
	return report != nil && report.Online != nil && now.Sub(report.Time.Time).Abs() <= colocation.StaleAfter(&node.Spec.ColocationSettings)
}

// Recent returns the recent mean use of everything on a node but batch pods, if its agent's report is fresh and has it.
func Recent(now time.Time, node *v1alpha1.ColocationNode) (use cluster.Amounts, known bool) {
	if node == nil || !hasFreshReport(now, node) || node.Status.Agent.Online.Recent == nil {
		return use, false
	}
	return cluster.AmountsIn(*node.Status.Agent.Online.Recent), true
}

// statusTime truncates a time to whole seconds, as the API server stores it, so that a status compares equal after a
// write.
func statusTime(now time.Time) metav1.Time { return metav1.NewTime(now.Truncate(time.Second)) }
