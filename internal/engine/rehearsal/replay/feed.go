// Package replay turns a usage history into the demand of each container, one step at a time. A step is one sampling
// interval of the history.
//
// The history was recorded on today's pods, but a simulation deletes pods and creates others. So demand belongs
// to a Slot, which stands for one of today's pods, and every simulated pod takes its demand from a slot.
package replay

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	cpu    = cluster.CPU
	memory = cluster.Memory
)

// Feed holds the demand of every workload at the current step of a history. Simulations share one, and only read it.
type Feed struct {
	// Demands is indexed by Workload.Index. The cluster's workloads come first, and then those that only the history has.
	Demands []*Demand
	// Slots is indexed like Cluster.Pods. It has nil for a pod that is not replayed.
	Slots []*Slot
	// Samples has the current sample of each container of each slot, in the order of Demands.
	Samples []Sample

	// usage is nil if there is no history.
	usage *usage.Usage
	// withTotals lists the demands whose workload totals are replayed: the autoscaled and the intermittent ones.
	withTotals []*Demand
}

// Demand is what the history asks of one workload.
type Demand struct {
	*cluster.Workload
	Slots []*Slot
	// PodCounts says how many pods the workload had at each step. It is nil if today's pods are all that it had.
	PodCounts *usage.Demand
	// scaleDowns says how many of today's pods the workload did not have at each step.
	scaleDowns usage.Timeline
	// Autoscaled is set if the workload has an HPA.
	Autoscaled bool
	// Intermittent is set for a workload with no permanent pods, such as a CronJob or one that is scaled to zero.
	// Its pods come and go as they did in the history, and they all share one slot.
	Intermittent bool

	// totals is for the current step. It is zero unless the demand is autoscaled or intermittent.
	totals workloadTotals
	// The samples of the slots are Feed.Samples[firstSample:endSample].
	firstSample, endSample int
}

// workloadTotals sums all the pods that a workload had at one step, including pods that no longer exist.
type workloadTotals struct {
	// pods is 0 if the number is not known.
	pods int
	// cpu is in millicores.
	cpu float64
}

// RecordedPods returns how many pods an autoscaled workload had at the current step, or 0 if that is not known.
func (d *Demand) RecordedPods() int { return d.totals.pods }

// PodsVary reports whether the workload's number of pods changed over the history.
func (d *Demand) PodsVary() bool { return d.PodCounts != nil || len(d.scaleDowns) > 0 }

// PodsAt returns how many pods the workload had at a step of the history.
func (d *Demand) PodsAt(step int) int {
	if d.Intermittent {
		return d.PodCounts.Extra.At(step)
	}
	pods := max(0, len(d.Slots)-d.scaleDowns.At(step))
	if d.PodCounts != nil {
		pods += d.PodCounts.Extra.At(step)
	}
	return pods
}

// ScaledDownAt reports whether the workload had fewer pods than today at a step of the history.
func (d *Demand) ScaledDownAt(step int) bool { return d.scaleDowns.At(step) > 0 }

// Load returns the millicores that the workload's ready replicas have to serve together at the current step.
func (d *Demand) Load() (load float64) {
	// An HPA's replicas came and went, so today's replicas do not add up to the load at the time.
	if d.Autoscaled && d.totals.pods > 0 {
		return d.totals.cpu
	}
	for _, s := range d.Slots {
		if s.Pod.Ready {
			load += s.CPU()
		}
	}
	return load
}

// Slot is the place of one replica in a workload. It has the demand of one of today's pods, and of any pod that replaces it.
type Slot struct {
	Pod    *cluster.Pod
	Demand *Demand
	// Position is the slot's place among the workload's slots, scaled to lie between 0 and 1.
	Position float64

	// frame points to the samples of the current step. The slot's own begin at firstSample, one for each container.
	frame       *[]Sample
	firstSample int
}

// Sample returns a reference to the sample of a container, given by its position in Pod.Shape.Containers.
func (s *Slot) Sample(container int) SampleRef {
	return SampleRef{frame: s.frame, Index: int32(s.firstSample + container)}
}

func (s *Slot) samples() []Sample { return (*s.frame)[s.firstSample:][:len(s.Pod.Shape.Containers)] }

// CPU returns the millicores that the slot's containers use at the current step. A container with no history adds nothing.
func (s *Slot) CPU() (sum float64) {
	for _, sample := range s.samples() {
		if v := sample.Use[cpu]; !usage.IsGap(v) {
			sum += float64(v)
		}
	}
	return sum
}

// NewFeed returns a feed in which each container uses its median, until Play is called. The usage may be nil.
func NewFeed(c *cluster.Cluster, u *usage.Usage) *Feed {
	f := &Feed{usage: u, Slots: make([]*Slot, len(c.Pods))}
	for _, w := range c.Workloads {
		f.addWorkload(w)
	}
	for _, past := range u.PastDemands() {
		f.addPastWorkload(past)
	}
	return f
}

// ConstantDemand returns the demand of a workload that is in no history. The pod must have one container.
func ConstantDemand(pod *cluster.Pod, use cluster.Amounts) *Demand {
	d := &Demand{Workload: pod.Workload}
	frame := []Sample{{Use: [...]float32{float32(use[cpu]), float32(use[memory])}}}
	d.Slots = []*Slot{{Pod: pod, Demand: d, frame: &frame}}
	return d
}

func (f *Feed) addWorkload(w *cluster.Workload) {
	d := &Demand{Workload: w, Autoscaled: w.MaxReplicas > 0, PodCounts: f.usage.DemandOf(w), firstSample: len(f.Samples)}
	d.scaleDowns = f.usage.ScaleDownsOf(w)
	d.Intermittent = d.PodCounts != nil && d.PodCounts.Base == 0
	if d.Intermittent {
		f.addSlot(d, d.PodCounts.Replica)
	} else {
		for _, pod := range w.Pods {
			if pod.Waiting() || (pod.Live() && pod.Node != nil) {
				f.Slots[pod.Index] = f.addSlot(d, pod)
			}
		}
	}
	for i, s := range d.Slots {
		s.Position = (float64(i) + 0.5) / float64(len(d.Slots))
	}
	d.endSample = len(f.Samples)
	f.Demands = append(f.Demands, d)
	if d.Autoscaled || d.Intermittent {
		f.withTotals = append(f.withTotals, d)
	}
}

// addPastWorkload adds pods of the history that match no workload of today. Each has a constant use for as long as it runs.
func (f *Feed) addPastWorkload(past *usage.Demand) {
	d := &Demand{Workload: past.Workload, PodCounts: past, Intermittent: true, firstSample: len(f.Samples)}
	slot := f.addSlot(d, past.Workload.Replica)
	for r, amount := range past.Use {
		slot.samples()[0].Use[r] = float32(amount)
	}
	d.endSample = len(f.Samples)
	f.Demands = append(f.Demands, d)
}

func (f *Feed) addSlot(d *Demand, pod *cluster.Pod) *Slot {
	s := &Slot{Pod: pod, Demand: d, frame: &f.Samples, firstSample: len(f.Samples)}
	for _, c := range pod.Shape.Containers {
		profile := f.usage.Profile(d.Workload, c.Name)
		var median Sample
		for r := range cluster.Resources {
			median.Use[r] = usage.Gap()
			if c.Type != v1alpha1.ContainerInit && profile != nil && profile.All[r].Steps > 0 && f.usage.Implausible(profile, r) == "" {
				median.Use[r] = float32(profile.All[r].Median)
			}
		}
		f.Samples = append(f.Samples, median)
	}
	d.Slots = append(d.Slots, s)
	return s
}

// MeasuredShare returns how much of the cluster had samples in the steps that were played, from 0 to 1. It is the
// lowest of three shares: of the running pods, of their CPU requests and of their memory requests. There must be a history.
func (f *Feed) MeasuredShare() float64 {
	var requests, unmeasuredRequests cluster.Amounts
	var pods, unmeasuredPods int
	for _, s := range f.Slots {
		if s == nil || s.Pod.Node == nil {
			continue
		}
		pods++
		if !f.usage.Covers(s.Pod) || !slices.ContainsFunc(s.samples(), func(s Sample) bool { return s.measured[memory] }) {
			unmeasuredPods++
		}
		for i, c := range s.Pod.Shape.Containers {
			for r := range cluster.Resources {
				requests[r] += c.Requests[r]
				if c.Type != v1alpha1.ContainerInit && !s.samples()[i].measured[r] {
					unmeasuredRequests[r] += c.Requests[r]
				}
			}
		}
	}
	return 1 - max(unmeasuredRequests.Share(requests), float64(unmeasuredPods)/float64(max(1, pods)))
}
