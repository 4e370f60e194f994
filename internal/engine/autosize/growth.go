package autosize

import (
	"slices"
	"time"
)

// This file has the decision of a node's agent that a container is about to reach its memory limit.

const (
	// growthWindow is the time over which a container's rate of growth is measured.
	growthWindow = 15 * time.Second
	// growthHorizon is how long before it would reach its limit a container is reported. A raise takes a few seconds.
	growthHorizon = time.Minute
	// A container is reported only from leastFull of its limit on. From nearlyFull on, any growth is enough.
	leastFull, nearlyFull = 0.7, 0.9
	// leastGrowth is the share of its limit that a container must have grown by within the window.
	leastGrowth = 0.005
)

// Growth follows one container's memory. The zero value is ready to use.
type Growth struct {
	// samples has those of the last growthWindow, oldest first.
	samples []memorySample
}

type memorySample struct {
	time  time.Time
	bytes int64
}

// Observe records a container's memory without its page cache, and reports whether its limit should be raised.
// nodeFree is the memory that nothing on the node uses. All amounts are in bytes.
func (g *Growth) Observe(now time.Time, bytes, limit, nodeFree int64) bool {
	g.samples = slices.DeleteFunc(g.samples, func(s memorySample) bool { return now.Sub(s.time) > growthWindow })
	g.samples = append(g.samples, memorySample{now, bytes})
	oldest, middle := g.samples[0], g.samples[len(g.samples)/2]
	// A container that has jumped to a level and stays there is not growing, so both halves of the window must show growth.
	half := leastGrowth / 2 * float64(limit)
	if float64(middle.bytes-oldest.bytes) < half || float64(bytes-middle.bytes) < half {
		return false
	}
	perSecond := float64(bytes-middle.bytes) / now.Sub(middle.time).Seconds()
	full := float64(bytes) / float64(limit)
	reachesLimit := float64(bytes)+perSecond*growthHorizon.Seconds() >= float64(limit)
	hasRoom := float64(nodeFree) >= limitStep*float64(limit)-float64(bytes)
	return hasRoom && (full >= nearlyFull || (full >= leastFull && reachesLimit))
}
