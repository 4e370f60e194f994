package simulator

import (
	"cmp"
	"container/heap"
	"math"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// never is later than any simulation ends, and far enough from overflow to be added to.
const never = time.Duration(math.MaxInt64 / 2)

// clock is virtual time. A moment is a time.Duration, counted from the start of the simulation.
type clock struct {
	now time.Duration
	// A step is one sampling interval of the usage history. stepEnd is when the current one ends, and stepLength is how
	// long each lasts.
	stepEnd, stepLength time.Duration
	// start is the date and time of moment 0.
	start time.Time

	timers timerHeap
	// timersSet counts the timers that have ever been set.
	timersSet int
}

// timer cannot be cancelled, so its function must check that it still applies.
type timer struct {
	at time.Duration
	// order makes timers of the same moment fire in the order in which they were set.
	order int
	fire  func()
}

// at sets a timer. A moment in the past means now.
func (c *clock) at(moment time.Duration, fire func()) {
	c.timersSet++
	heap.Push(&c.timers, timer{at: max(moment, c.now), order: c.timersSet, fire: fire})
}

func (c *clock) after(wait time.Duration, fire func()) { c.at(c.now+wait, fire) }

// fireNext moves to the next moment that has timers, and fires them.
// If the current step has no such moment, it moves to the end of the step and returns false.
func (c *clock) fireNext() bool {
	if len(c.timers) == 0 || c.timers[0].at > c.stepEnd {
		c.now = c.stepEnd
		return false
	}
	c.now = c.timers[0].at
	for len(c.timers) > 0 && c.timers[0].at == c.now {
		heap.Pop(&c.timers).(timer).fire()
	}
	return true
}

// date returns the date and time of the current moment.
func (c *clock) date() time.Time { return c.start.Add(c.now) }

// since returns the time since a moment, rounded to a second for a message.
func (c *clock) since(moment time.Duration) v1alpha1.Duration {
	return v1alpha1.Duration((c.now - moment).Round(time.Second))
}

// rampInStep returns the rest of a ramp that runs from one value at the start of the current step to another at its end.
func (c *clock) rampInStep(atStart, atEnd float64) ramp {
	r := ramp{level: atStart, rate: (atEnd - atStart) / c.stepLength.Seconds()}
	r.advance(c.now - (c.stepEnd - c.stepLength))
	return r
}

// timerHeap implements heap.Interface, with the earliest timer first.
type timerHeap []timer

func (h *timerHeap) Len() int      { return len(*h) }
func (h *timerHeap) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *timerHeap) Push(x any)    { *h = append(*h, x.(timer)) }

func (h *timerHeap) Less(i, j int) bool {
	a, b := &(*h)[i], &(*h)[j]
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.order, b.order)) < 0
}

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// ramp is an amount that changes at a constant rate per second, and stops at zero.
type ramp struct{ level, rate float64 }

func (r *ramp) add(other ramp) {
	r.level += other.level
	r.rate += other.rate
}

func (r *ramp) levelAfter(wait time.Duration) float64 { return max(0, r.level+r.rate*wait.Seconds()) }

func (r *ramp) advance(elapsed time.Duration) { r.level = r.levelAfter(elapsed) }

// timeToExceed returns how long it takes until the level is over a threshold, rounded up to a millisecond, or never.
func (r *ramp) timeToExceed(threshold float64) time.Duration {
	switch {
	case r.level > threshold:
		return 0
	case r.rate <= 0 || threshold-r.level > r.rate*never.Seconds():
		return never
	default:
		return time.Duration((threshold-r.level)/r.rate*1000+1) * time.Millisecond
	}
}
