package replay

import (
	"sync"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file moves a Feed through a usage history. The Feed holds every container's sample at the current step, which is one
// sampling interval.

// maxBufferedSamples bounds a frameBuffer, unless a single step has more. A history is stored in blocks of time, and a
// block that plimsoll collect has written fits in one buffer.
const maxBufferedSamples = 6_000_000

// frameBuffer holds the feed's values at consecutive steps. A frame is the values of one step.
type frameBuffer struct {
	steps int
	// samples has a frame of Feed.Samples for each step, one after another.
	samples []Sample
	// totals has a frame for each step too, with one entry for each workload whose pod count and total CPU are replayed
	// (Feed.withTotals).
	totals []workloadTotals
}

// Play sets the feed to each step of the history in turn, from the given one, and calls visit. Afterwards the last sample holds.
// The calls of visit do not overlap, but they are made on other goroutines, while the next steps are being read.
func (f *Feed) Play(firstStep int, visit func()) error {
	return f.play(firstStep, false, visit)
}

// PlayUnbuffered has the same effect as Play, but reads one step at a time and takes no shortcut. Tests compare the two.
func (f *Feed) PlayUnbuffered(firstStep int, visit func()) error {
	return f.play(firstStep, true, visit)
}

func (f *Feed) play(firstStep int, unbuffered bool, visit func()) error {
	if f.usage == nil {
		return nil
	}
	t := newTransposer(f, unbuffered)
	maxSteps := max(1, maxBufferedSamples/max(1, len(f.Samples)))
	if unbuffered {
		maxSteps = 1
	}
	// One buffer is filled while the other is played.
	filling, playing := &frameBuffer{}, &frameBuffer{}
	var player sync.WaitGroup
	err := f.usage.ReplayFrom(firstStep, func(steps int, block *usage.Reader) {
		for first := 0; first < steps; first += maxSteps {
			t.fill(filling, block, first, min(steps-first, maxSteps))
			player.Wait()
			filling, playing = playing, filling
			full := playing
			player.Go(func() { f.playBuffer(full, visit) })
		}
	})
	player.Wait()

	// The last sample holds from here on, but its OOM kill does not repeat.
	f.Samples = t.latest
	for i := range f.Samples {
		s := &f.Samples[i]
		s.PreviousMemory = s.Use[memory]
		s.Killed = false
	}
	return err
}

func (f *Feed) playBuffer(buffer *frameBuffer, visit func()) {
	for step := range buffer.steps {
		f.Samples = buffer.samples[step*len(f.Samples):][:len(f.Samples)]
		for i, d := range f.withTotals {
			d.totals = buffer.totals[step*len(f.withTotals)+i]
		}
		visit()
	}
}
