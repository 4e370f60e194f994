package replay

import (
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Sample is one container's use during one step, which is one sampling interval of the history.
type Sample struct {
	// Use is in millicores and bytes. Where the history has a gap, the last value holds.
	// A resource of which the container has no usable history at all is a usage.Gap, which is NaN.
	Use [cluster.Resources]float32
	// PreviousMemory is the memory use at the step before.
	PreviousMemory float32
	// Killed and Throttled say that the demand for memory or CPU was over today's limit, by an unknown amount.
	Killed, Throttled bool
	// measured is whether any step that has been played had a value.
	measured [cluster.Resources]bool
}

// SampleRef refers to one container's sample at whichever step is current.
type SampleRef struct {
	frame *[]Sample
	// Index is the sample's position in Feed.Samples, unless the sample belongs to a ConstantDemand.
	Index int32
}

// Current returns the sample of the current step.
func (r *SampleRef) Current() *Sample { return &(*r.frame)[r.Index] }

// HasHistory reports whether the container has a usable history of either resource.
func (s *Sample) HasHistory() bool { return !usage.IsGap(s.Use[cpu]) || !usage.IsGap(s.Use[memory]) }

// MemoryUnderLoad returns the container's memory if it uses the given millicores.
// Each millicore above the recorded use adds memoryPerCPU bytes.
func (s *Sample) MemoryUnderLoad(millicores, memoryPerCPU float64) float64 {
	if extra := millicores - float64(s.Use[cpu]); extra > 0 {
		return float64(s.Use[memory]) + extra*memoryPerCPU
	}
	return float64(s.Use[memory])
}

// set ignores a gap, and a resource of which the container has no usable history.
func (s *Sample) set(r cluster.Resource, value float32) {
	if !usage.IsGap(value) && !usage.IsGap(s.Use[r]) {
		s.Use[r] = value
		s.measured[r] = true
	}
}

// advance moves the sample on to a step of the container's series, which is nil if the part of the history that is being
// read has none.
func (s *Sample) advance(series *usage.PodSeries, step int) {
	s.PreviousMemory = s.Use[memory]
	if series == nil {
		s.Killed, s.Throttled = false, false
		return
	}
	s.set(cpu, series.Use[cpu][step])
	s.set(memory, series.Use[memory][step])
	s.Killed = series.OOMKills != nil && series.OOMKills[step] > 0
	s.Throttled = series.Throttled != nil && series.Throttled[step] >= usage.HeavyThrottling
}

// advanceMany calls advance for a number of steps from the first, and stores the result of the i-th in out[i*stride].
func (s *Sample) advanceMany(series *usage.PodSeries, first, steps int, out []Sample, stride int) {
	done := 0
	if series != nil && !usage.IsGap(s.Use[cpu]+s.Use[memory]) {
		done = s.advanceUntilGap(series, first, steps, out, stride)
	}
	for ; done < steps; done++ {
		s.advance(series, first+done)
		out[done*stride] = *s
	}
}

// advanceUntilGap is a faster advanceMany for the usual series, which has both resources at every step.
// It stops at the first gap, and returns how many steps it has done.
func (s *Sample) advanceUntilGap(series *usage.PodSeries, first, steps int, out []Sample, stride int) (done int) {
	cpus := series.Use[cpu][first:][:steps]
	memories := series.Use[memory][first:][:steps]
	previous := s.Use[memory]
	for ; done < steps && !usage.IsGap(cpus[done]+memories[done]); done++ {
		next := &out[done*stride]
		next.Use[cpu], next.Use[memory] = cpus[done], memories[done]
		next.PreviousMemory = previous
		next.Killed, next.Throttled = false, false
		next.measured[cpu], next.measured[memory] = true, true
		previous = memories[done]
	}
	if series.OOMKills != nil {
		for i := range done {
			out[i*stride].Killed = series.OOMKills[first+i] > 0
		}
	}
	if series.Throttled != nil {
		for i := range done {
			out[i*stride].Throttled = series.Throttled[first+i] >= usage.HeavyThrottling
		}
	}
	if done > 0 {
		*s = out[(done-1)*stride]
	}
	return done
}
