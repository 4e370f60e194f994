package usage

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Timeline is a number of pods at each step, or sampling interval, of a usage history. It lists the steps at which the
// number changes, in order. Before the first of them the number is zero.
type Timeline []Count

// Count is the number of pods from one step on.
type Count struct{ Step, Pods int32 }

// At returns the number of pods at a step.
func (t Timeline) At(step int) int {
	next, _ := slices.BinarySearchFunc(t, int32(step+1), func(c Count, step int32) int { return cmp.Compare(c.Step, step) })
	if next == 0 {
		return 0
	}
	return int(t[next-1].Pods)
}

// Max returns the highest number of pods.
func (t Timeline) Max() int {
	most := int32(0)
	for _, count := range t {
		most = max(most, count.Pods)
	}
	return int(most)
}

// set gives the number of pods from a step on. The step must be later than every step that is already listed.
func (t *Timeline) set(step, pods int32) {
	last := int32(0)
	if len(*t) > 0 {
		last = (*t)[len(*t)-1].Pods
	}
	if pods != last {
		*t = append(*t, Count{step, pods})
	}
}

// combine returns the timeline that has, at each step, a function of the two timelines' numbers.
func combine(a, b Timeline, f func(a, b int32) int32) (result Timeline) {
	var inA, inB int32
	for len(a) > 0 || len(b) > 0 {
		step := int32(math.MaxInt32)
		for _, rest := range []Timeline{a, b} {
			if len(rest) > 0 {
				step = min(step, rest[0].Step)
			}
		}
		if len(a) > 0 && a[0].Step == step {
			inA = a[0].Pods
			a = a[1:]
		}
		if len(b) > 0 && b[0].Step == step {
			inB = b[0].Pods
			b = b[1:]
		}
		result.set(step, f(inA, inB))
	}
	return result
}

// higher returns the larger of the two numbers at each step.
func higher(a, b Timeline) Timeline {
	return combine(a, b, func(a, b int32) int32 { return max(a, b) })
}

// podChanges gives the change in the number of pods at each step. It sums timelines that are added in any order.
type podChanges map[int32]int32

func (c podChanges) add(t Timeline) {
	last := int32(0)
	for _, count := range t {
		c[count.Step] += count.Pods - last
		last = count.Pods
	}
}

func (c podChanges) timeline() (t Timeline) {
	pods := int32(0)
	for _, step := range slices.Sorted(maps.Keys(c)) {
		pods += c[step]
		t.set(step, pods)
	}
	return t
}

// timelineBuilder builds a timeline from steps that are added in ascending order. A step that is skipped has no pods.
type timelineBuilder struct {
	timeline Timeline
	// next is the step after the last one that was added.
	next int32
}

func (c *timelineBuilder) add(step, pods int32) {
	if step != c.next {
		c.timeline.set(c.next, 0)
	}
	c.timeline.set(step, pods)
	c.next = step + 1
}

// finish returns the timeline, for a history with the given number of steps.
func (c *timelineBuilder) finish(steps int) Timeline {
	if int(c.next) < steps {
		c.timeline.set(c.next, 0)
	}
	return c.timeline
}
