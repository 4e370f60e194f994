package autosize

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// This file raises the memory limit of a container that comes close to it, and stops doing so for one that leaks.

// limitStep is the factor of one raise of a memory limit.
const limitStep = 1.5

// String completes a sentence whose subject is the container.
func (s *Shortage) String() string {
	if s.Killed {
		return "was OOM-killed at " + cluster.Memory.Format(float64(s.Limit))
	}
	return "was growing towards its memory limit of " + cluster.Memory.Format(float64(s.Limit))
}

// findShortages gives each container the newest shortage that has not been answered, and marks the containers that leak.
func (r *review) findShortages() {
	for _, c := range r.containers {
		for _, shortage := range r.signals.Shortages {
			if shortage.Container == c.Name && r.isNews(c, shortage) {
				c.shortage = &shortage
				c.outOfMemory = shortage.Time
			}
		}
		const daysInWeek = 7
		switch {
		case c.shortage != nil && c.shortage.Limit >= r.highestMemoryLimit(c):
			c.leaking = true
		case r.now.Sub(c.outOfMemory) > r.week()/daysInWeek:
			c.leaking = false
		}
	}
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

// killedAtLowerLimit returns the containers that have been OOM-killed, but never at their declared limit or a higher one.
func (r *review) killedAtLowerLimit() map[string]bool {
	lower := map[string]bool{}
	for _, c := range r.containers {
		var highest int64
		for _, shortage := range r.signals.Shortages {
			if shortage.Container == c.Name && shortage.Killed {
				highest = max(highest, shortage.Limit)
			}
		}
		lower[c.Name] = highest > 0 && highest < c.Limits[cluster.Memory]
	}
	return lower
}

// highestMemoryLimit returns the limit that a container has after all the raises that the Autosizer allows.
func (r *review) highestMemoryLimit(c *container) int64 {
	if *r.Spec.MaxLimitRaises == 0 {
		return c.Limits[cluster.Memory]
	}
	return sizing.RoundUp(cluster.Memory, float64(c.Limits[cluster.Memory])*math.Pow(limitStep, float64(*r.Spec.MaxLimitRaises)))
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
