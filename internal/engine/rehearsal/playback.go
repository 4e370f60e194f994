package rehearsal

import (
	"sync"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// A history comes as a column of steps for each container, and is played a step at a time for all containers.
// Turning it about for a few steps at once, a workload at a time, reads each column while it is in the cache.
const framesAtOnce = 16

// frame is the feed at one step.
type frame struct {
	samples []sample
	levels  []level
}

// lane is where a sample comes from during a block.
type lane struct {
	*usage.Lane
	into *sample
}

// crowd has the sample of its container in each seat that plays it.
type crowd struct {
	*usage.Crowd
	into []*sample
}

// play visits each step of the history from one on, with the feed set to it.
func (f *feed) play(from int, visit func()) error {
	if f.usage == nil {
		return nil
	}
	frames := make([]frame, framesAtOnce)
	for i := range frames {
		frames[i] = frame{make([]sample, len(f.samples)), make([]level, len(f.demands))}
	}
	counted := func(p *usage.Profile) bool { return p.Workload.MaxReplicas > 0 || f.demands[p.Workload.Index].runs }
	err := f.usage.ReplayFrom(from, counted, func(steps int, lanes []usage.Lane, crowds []usage.Crowd) {
		f.attach(lanes, crowds)
		for first := 0; first < steps; first += framesAtOnce {
			next := frames[:min(framesAtOnce, steps-first)]
			var group sync.WaitGroup
			group.Go(func() { f.record(f.demands[:len(f.demands)/2], first, next) })
			f.record(f.demands[len(f.demands)/2:], first, next)
			group.Wait()
			for _, frame := range next {
				copy(f.samples, frame.samples)
				for i, d := range f.demands {
					d.level = frame.levels[i]
				}
				visit()
			}
		}
	})
	for i := range f.samples { // the last sample holds from here on, but its kill is over
		s := &f.samples[i]
		s.before, s.killed = s.use[memory], false
	}
	return err
}

// record takes some of the demands through the next steps of the block, and keeps each step in a frame.
func (f *feed) record(demands []*demand, first int, frames []frame) {
	for _, d := range demands {
		samples := f.samples[d.first:d.end]
		for i := range frames {
			for j := range samples {
				s := &samples[j]
				s.before, s.killed, s.throttled = s.use[memory], false, false
			}
			for _, l := range d.lanes {
				l.into.read(l.Lane, first+i)
			}
			d.readCrowds(first + i)
			copy(frames[i].samples[d.first:], samples)
			frames[i].levels[d.Index] = d.level
		}
	}
}

func (f *feed) attach(lanes []usage.Lane, crowds []usage.Crowd) {
	for _, d := range f.demands {
		d.lanes, d.crowds = d.lanes[:0], d.crowds[:0]
	}
	for i := range lanes {
		if seat := f.seats[lanes[i].PodIndex]; seat != nil && seat.samples[lanes[i].Container].played() {
			seat.demand.lanes = append(seat.demand.lanes, lane{&lanes[i], &seat.samples[lanes[i].Container]})
		}
	}
	for i := range crowds {
		c, p := crowd{Crowd: &crowds[i]}, crowds[i].Profile
		d := f.demands[p.Workload.Index]
		if len(d.seats) == 0 || d.seats[0].sample(p.Container) == nil {
			continue
		}
		for _, seat := range d.seats {
			if s := seat.sample(p.Container); s != nil {
				c.into = append(c.into, s)
			}
		}
		d.crowds = append(d.crowds, c)
	}
}

// sample returns nil for a container that is not played.
func (s *seat) sample(container string) *sample {
	for i := range s.samples {
		if s.pod.Shape.Containers[i].Name == container && s.samples[i].played() {
			return &s.samples[i]
		}
	}
	return nil
}

func (s *sample) played() bool { return !usage.IsGap(s.use[cpu]) || !usage.IsGap(s.use[memory]) }

func (s *sample) set(r cluster.Resource, v float32) {
	if !usage.IsGap(v) && !usage.IsGap(s.use[r]) {
		s.use[r], s.seen[r] = v, true
	}
}

func (s *sample) read(lane *usage.Lane, step int) {
	s.set(cpu, lane.Use[cpu][step])
	s.set(memory, lane.Use[memory][step])
	s.killed = lane.OOMKills != nil && lane.OOMKills[step] > 0
	s.throttled = lane.Throttled != nil && lane.Throttled[step] >= usage.HeavyThrottling
}

func (d *demand) readCrowds(step int) {
	var now level
	for _, c := range d.crowds {
		count := c.Pods[step]
		if now = (level{max(now.recorded, int(count)), now.total + c.CPU[step]}); d.runs && count > 0 {
			c.into[0].set(cpu, float32(c.CPU[step]/float64(count)))
			c.into[0].set(memory, c.Memory[step])
		} else if count > 1 {
			c.raise(c.Memory[step])
		}
	}
	if now.recorded > 0 || d.runs {
		d.level = now
	}
}

// raise gives the fullest seat the memory of a pod that is gone and was fuller still: the same size had to hold it.
func (c crowd) raise(peak float32) {
	fullest := c.into[0]
	for _, s := range c.into[1:] {
		if s.use[memory] > fullest.use[memory] {
			fullest = s
		}
	}
	fullest.set(memory, max(peak, fullest.use[memory]))
}
