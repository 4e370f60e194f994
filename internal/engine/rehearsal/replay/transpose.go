package replay

import (
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// none is the index of something that is absent.
const none = -1

// transposer reorders a history for a simulation. A history stores many steps (sampling intervals) of one container
// together, in blocks of time. A simulation needs frames, each of which has all the containers of one step.
//
// A frame has a sample for each container of each slot. A slot stands for one of today's pods, and for any pod that
// replaces it.
type transposer struct {
	// workloads is indexed like Feed.Demands.
	workloads []workloadCursor
	// firstSampleOf is indexed like Cluster.Pods. It has the index of each pod's first sample, or none.
	firstSampleOf []int32
	// latest is the frame of the last step that has been read.
	latest []Sample
	// totalsPerFrame is the length of Feed.withTotals.
	totalsPerFrame int
	// stepByStep turns off the shortcut that reads many steps of one container at once.
	stepByStep bool

	// series and aggregates belong to the workload that is being read. Series is indexed like that
	// workload's samples, and has nil for a container that the current block has nothing of.
	series     []*usage.PodSeries
	aggregates []aggregate
}

// workloadCursor is the transposer's state for one workload.
type workloadCursor struct {
	demand *Demand
	// profiles has the history of each of the workload's containers.
	profiles []*usage.Profile
	// firstSample and endSample repeat the demand's, so that the usual workload is read without following the pointer.
	firstSample, endSample int
	// totalsIndex is the workload's position in Feed.withTotals, or none.
	totalsIndex int
	// latestTotals is from the last step that had any pod.
	latestTotals workloadTotals
}

// aggregate is one container's series over all the pods that its workload has had, including those that no longer exist.
type aggregate struct {
	*usage.ContainerTotals
	// samples points to that container's latest sample in each slot.
	samples []*Sample
}

func newTransposer(f *Feed, stepByStep bool) *transposer {
	t := &transposer{
		firstSampleOf:  slices.Repeat([]int32{none}, len(f.Slots)),
		latest:         slices.Clone(f.Samples),
		totalsPerFrame: len(f.withTotals),
		stepByStep:     stepByStep,
	}
	for _, d := range f.Demands {
		t.workloads = append(t.workloads, workloadCursor{demand: d, firstSample: d.firstSample, endSample: d.endSample, totalsIndex: none})
	}
	for i, d := range f.withTotals {
		t.workloads[d.Index].totalsIndex = i
	}
	for _, profile := range f.usage.Profiles() {
		w := &t.workloads[profile.Workload.Index]
		w.profiles = append(w.profiles, profile)
	}
	for i, slot := range f.Slots {
		if slot != nil {
			t.firstSampleOf[i] = int32(slot.firstSample)
		}
	}
	return t
}

// fill replaces a buffer's contents with a number of a block's steps, from the first one given.
func (t *transposer) fill(buffer *frameBuffer, block *usage.Reader, first, steps int) {
	buffer.steps = steps
	buffer.samples = withLength(buffer.samples, steps*len(t.latest))
	buffer.totals = withLength(buffer.totals, steps*t.totalsPerFrame)
	for i := range t.workloads {
		w := &t.workloads[i]
		t.findSeries(w, block)
		if w.totalsIndex != none || len(t.aggregates) > 0 || t.stepByStep {
			t.fillStepByStep(buffer, w, first)
			continue
		}
		for j, series := range t.series {
			index := w.firstSample + j
			t.latest[index].advanceMany(series, first, steps, buffer.samples[index:], len(t.latest))
		}
	}
}

// withLength reuses a slice's memory if it can. The contents of the result are arbitrary.
func withLength[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }

// findSeries sets t.series and t.aggregates to what a block has of one workload.
func (t *transposer) findSeries(w *workloadCursor, block *usage.Reader) {
	series, aggregates := block.Read(w.profiles, w.totalsIndex != none)
	t.series = withLength(t.series, w.endSample-w.firstSample)
	clear(t.series)
	for i := range series {
		first := t.firstSampleOf[series[i].PodIndex]
		if index := first + series[i].Container; first != none && t.latest[index].HasHistory() {
			t.series[int(index)-w.firstSample] = &series[i]
		}
	}
	t.aggregates = t.aggregates[:0]
	for i := range aggregates {
		container := aggregates[i].Profile.Container
		slots := w.demand.Slots
		if len(slots) == 0 || t.latestSample(slots[0], container) == nil {
			continue
		}
		a := aggregate{ContainerTotals: &aggregates[i]}
		for _, slot := range slots {
			if s := t.latestSample(slot, container); s != nil {
				a.samples = append(a.samples, s)
			}
		}
		t.aggregates = append(t.aggregates, a)
	}
}

// latestSample returns nil if the slot has no such container, or the container has no history.
func (t *transposer) latestSample(slot *Slot, container string) *Sample {
	for i := range slot.Pod.Shape.Containers {
		if s := &t.latest[slot.firstSample+i]; slot.Pod.Shape.Containers[i].Name == container && s.HasHistory() {
			return s
		}
	}
	return nil
}

// fillStepByStep reads all of a workload's containers at one step before the next, because an aggregate compares them.
func (t *transposer) fillStepByStep(buffer *frameBuffer, w *workloadCursor, first int) {
	samples := t.latest[w.firstSample:w.endSample]
	for step := range buffer.steps {
		for i, series := range t.series {
			samples[i].advance(series, first+step)
		}
		w.applyAggregates(t.aggregates, first+step)
		copy(buffer.samples[step*len(t.latest)+w.firstSample:], samples)
		if w.totalsIndex != none {
			buffer.totals[step*t.totalsPerFrame+w.totalsIndex] = w.latestTotals
		}
	}
}

// applyAggregates updates the workload's totals at a step, and brings the pods that no longer exist into its samples. An
// intermittent workload, such as a CronJob, has no permanent pods and only one slot. That gets the mean CPU and the highest
// memory of the pods that ran.
func (w *workloadCursor) applyAggregates(aggregates []aggregate, step int) {
	var totals workloadTotals
	for _, a := range aggregates {
		pods := a.Pods[step]
		totals.pods = max(totals.pods, int(pods))
		totals.cpu += a.CPU[step]
		if w.demand.Intermittent && pods > 0 {
			a.samples[0].set(cpu, float32(a.CPU[step]/float64(pods)))
			a.samples[0].set(memory, a.Memory[step])
		} else if pods > 1 {
			a.raiseFullestSlot(a.Memory[step])
		}
	}
	if totals.pods > 0 || w.demand.Intermittent {
		w.latestTotals = totals
	}
}

// raiseFullestSlot gives the slot that uses the most memory at least the peak of all pods.
// The pod with that peak may be gone, but the workload's size has to hold such a pod too.
func (a aggregate) raiseFullestSlot(peak float32) {
	fullest := a.samples[0]
	for _, s := range a.samples[1:] {
		if s.Use[memory] > fullest.Use[memory] {
			fullest = s
		}
	}
	fullest.set(memory, max(peak, fullest.Use[memory]))
}
