package controller

import "time"

// backoff spaces out attempts that are costly and keep failing. Its zero value allows an attempt at once.
type backoff struct {
	// last is the time of the last attempt, and wait is how long after it the next one is allowed.
	last time.Time
	wait time.Duration
}

// over reports whether the next attempt is allowed.
func (b *backoff) over(now time.Time) bool { return now.Sub(b.last) >= b.wait }

// extend records an attempt, and doubles the wait within the bounds.
func (b *backoff) extend(now time.Time, least, most time.Duration) {
	b.last = now
	b.wait = min(max(2*b.wait, least), most)
}
