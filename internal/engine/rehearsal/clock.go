package rehearsal

import (
	"cmp"
	"container/heap"
	"math"
	"time"
)

// never is later than any rehearsal, and far enough from overflow to be added to.
const never = time.Duration(math.MaxInt64 / 2)

// clock is virtual time, counted from the start of what is played.
type clock struct {
	now    time.Duration
	timers timers
	set    int
}

// timer cannot be cancelled. What it does must check that it still applies.
type timer struct {
	at    time.Duration
	order int
	do    func()
}

func (c *clock) at(when time.Duration, do func()) {
	c.set++
	heap.Push(&c.timers, timer{max(when, c.now), c.set, do})
}

func (c *clock) after(wait time.Duration, do func()) { c.at(c.now+wait, do) }

// tick moves to the next moment that has timers, and runs them in the order in
// which they were set. If that is after end, it moves to end and returns false.
func (c *clock) tick(end time.Duration) bool {
	if len(c.timers) == 0 || c.timers[0].at > end {
		c.now = end
		return false
	}
	for c.now = c.timers[0].at; len(c.timers) > 0 && c.timers[0].at == c.now; {
		heap.Pop(&c.timers).(timer).do()
	}
	return true
}

type timers []timer

func (t *timers) Len() int      { return len(*t) }
func (t *timers) Swap(i, j int) { (*t)[i], (*t)[j] = (*t)[j], (*t)[i] }
func (t *timers) Push(x any)    { *t = append(*t, x.(timer)) }

func (t *timers) Less(i, j int) bool {
	return cmp.Or(cmp.Compare((*t)[i].at, (*t)[j].at), cmp.Compare((*t)[i].order, (*t)[j].order)) < 0
}

func (t *timers) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}

// ramp is an amount that changes steadily, by rate each second.
type ramp struct{ level, rate float64 }

func (r *ramp) add(other ramp) { r.level, r.rate = r.level+other.level, r.rate+other.rate }

func (r *ramp) in(wait time.Duration) float64 { return max(0, r.level+r.rate*wait.Seconds()) }

// passes returns how long it takes to be over a mark, to the millisecond.
func (r *ramp) passes(mark float64) time.Duration {
	switch {
	case r.level > mark:
		return 0
	case r.rate <= 0 || mark-r.level > r.rate*never.Seconds():
		return never
	default:
		return time.Duration((mark-r.level)/r.rate*1000+1) * time.Millisecond
	}
}
