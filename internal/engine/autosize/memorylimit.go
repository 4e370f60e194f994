package autosize

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// This file raises the memory limit of a container that comes close to it, and stops doing so for one that leaks.

// limitStep is the factor of one raise of a memory limit.
const limitStep = 1.5

// String completes a sentence whose subject is the container.
func (s *Shortage) String() string {
	switch {
	case s.Limit == 0:
		return "was OOM-killed"
	case s.Killed:
		return "was OOM-killed at " + cluster.Memory.Format(float64(s.Limit))
	default:
		return "was growing towards its memory limit of " + cluster.Memory.Format(float64(s.Limit))
	}
}

// findShortages gives each container the newest shortage that has not been answered.
func (r *review) findShortages() {
	for _, c := range r.containers {
		for _, shortage := range r.signals.Shortages {
			if shortage.Container == c.Name && r.isNews(c, shortage) {
				c.shortage = &shortage
				c.outOfMemory = shortage.Time
			}
		}
	}
}

// answerShortages raises the recommended limit of each container that is short of memory, unless package sizing has done so.
// A container whose limit cannot rise is marked as leaking.
func (r *review) answerShortages() {
	const daysInWeek = 7
	for _, c := range r.containers {
		if r.now.Sub(c.outOfMemory) > r.week()/daysInWeek {
			c.leaking = false
		}
		if c.shortage == nil {
			continue
		}
		raised := c.recommended
		raised.Limits[cluster.Memory] = min(sizing.RoundUp(cluster.Memory, float64(r.leastMemoryLimit(c))), r.highestMemoryLimit(c))
		if r.workload.Shape.QoS == corev1.PodQOSGuaranteed {
			raised.Requests[cluster.Memory] = raised.Limits[cluster.Memory]
		}
		if c.recommended.Limits[cluster.Memory] <= c.shortage.Limit && r.mayHave(c, raised) {
			c.recommended = raised
			c.reason = fmt.Sprintf("It %s.", c.shortage)
			r.status.Changed = metav1.NewTime(r.now)
		}
		c.leaking = c.leaking || c.recommended.Limits[cluster.Memory] <= c.shortage.Limit
	}
}

// mayHave reports whether a size has a higher memory limit than the container's recommended one, and breaks no rule.
func (r *review) mayHave(c *container, size cluster.Size) bool {
	sizes := map[string]cluster.Size{}
	for _, other := range r.containers {
		sizes[other.Name] = other.recommended
	}
	sizes[c.Name] = size
	_, most := r.policy.Bounds(r.workload)
	overBound := most[cluster.Memory] > 0 && size.Requests[cluster.Memory] > max(most[cluster.Memory], c.recommended.Requests[cluster.Memory])
	return size.Limits[cluster.Memory] > c.recommended.Limits[cluster.Memory] && !overBound && !r.leftToHPA(c, cluster.Memory) && r.admissible(sizes)
}

// isNews reports whether a shortage of a container has yet to be answered.
func (r *review) isNews(c *container, shortage Shortage) bool {
	switch {
	case shortage.Limit == 0 || r.now.Sub(shortage.Time) >= r.week() || !shortage.Time.After(c.outOfMemory):
		return false
	case shortage.Killed:
		return shortage.Limit >= c.applied.Limits[cluster.Memory]
	case c.leaking: // The agent goes on reporting it, and one record in a period is enough.
		return r.now.Sub(c.outOfMemory) >= r.Summaries.Period
	default:
		return shortage.Limit >= c.recommended.Limits[cluster.Memory]
	}
}

// highestMemoryLimit returns the limit that a container has after all the raises that the Autosizer and the LimitRanges allow.
func (r *review) highestMemoryLimit(c *container) int64 {
	if *r.Spec.MaxLimitRaises == 0 {
		return c.Limits[cluster.Memory]
	}
	highest := sizing.RoundUp(cluster.Memory, float64(c.Limits[cluster.Memory])*math.Pow(limitStep, float64(*r.Spec.MaxLimitRaises)))
	for _, limitRange := range r.Cluster.Namespaces[r.workload.Namespace].LimitRanges {
		if most := limitRange.Max[cluster.Memory]; most > 0 {
			highest = min(highest, max(most, c.Limits[cluster.Memory]))
		}
	}
	return highest
}

// leastMemoryLimit returns the limit that a container needs beyond what its history shows, or 0.
func (r *review) leastMemoryLimit(c *container) int64 {
	limit := c.recommended.Limits[cluster.Memory]
	profile := r.usage.Profile(r.workload, c.Name)
	switch {
	case c.shortage != nil:
		return max(c.Limits[cluster.Memory], int64(limitStep*float64(c.shortage.Limit)))
	case profile == nil || !r.hasFreshUsage(c) || r.limitTakesRoom(c):
		return 0
	case profile.PeakEver*r.policy.Sizing.LimitMargin > float64(limit):
		return int64(limitStep * float64(limit))
	default:
		return 0
	}
}

// limitTakesRoom reports whether a larger limit would cost something, because the request or a heap grows with it.
func (r *review) limitTakesRoom(c *container) bool {
	return r.workload.Shape.QoS == corev1.PodQOSGuaranteed || readsAtStart(c.Container, cluster.Memory)
}

// withinMemoryBound cuts a proposed size back to the highest limit that the container may have. Page cache fills whatever
// limit it is given, so a limit does not rise while the memory that is not cache stays well under it.
func (r *review) withinMemoryBound(c *container, proposed cluster.Size) cluster.Size {
	most := r.highestMemoryLimit(c)
	limit := max(c.Limits[cluster.Memory], c.recommended.Limits[cluster.Memory])
	profile := r.usage.Profile(r.workload, c.Name)
	if c.shortage == nil && profile != nil && profile.PeakRSS > 0 && float64(profile.PeakRSS)*r.policy.Sizing.LimitMargin <= float64(limit) {
		most = min(most, limit)
	}
	if least, _ := r.policy.Bounds(r.workload); most > 0 {
		most = max(most, least[cluster.Memory])
		proposed.Limits[cluster.Memory] = min(proposed.Limits[cluster.Memory], most)
		proposed.Requests[cluster.Memory] = min(proposed.Requests[cluster.Memory], most)
	}
	return proposed
}
