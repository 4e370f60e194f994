package rehearsal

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

// feed holds what the history asks of each workload at the present step. Every sim reads the same one.
type feed struct {
	usage *usage.Usage
	// demands is indexed by Workload.Index, with the past workloads last. Seats is indexed like Cluster.Pods.
	demands []*demand
	seats   []*seat
	// counted lists the demands whose levels matter.
	counted []*demand
	// samples holds those of every seat, in the order of the demands.
	samples []sample
}

// demand is one workload's.
type demand struct {
	*cluster.Workload
	seats []*seat
	level
	// Its seats' samples are the feed's in [first, end).
	first, end int
	autoscaled bool
	// history is how many pods it had at each step. It is nil if today's pods are all that it had.
	history *usage.Demand
	// runs marks transient workloads, and those that now have no pods. Their pods come and go as the history's did, and share one seat.
	runs bool
	// reserved marks the placeholder of a scenario's reservation.
	reserved bool
}

// level is what the history says of a workload as a whole.
type level struct {
	// recorded is how many pods ran at this step, or 0 if that is not known. If it is, total is the CPU that they used.
	recorded int
	total    float64
}

// load returns the CPU that its ready replicas have to serve between them.
func (d *demand) load() (load float64) {
	// An HPA's replicas came and went, so today's say nothing of the load at the time.
	if d.autoscaled && d.recorded > 0 {
		return d.total
	}
	for _, s := range d.seats {
		if s.pod.Ready {
			load += s.cpu()
		}
	}
	return load
}

// seat is one of today's pods, and the use that any pod in its place has.
type seat struct {
	pod    *cluster.Pod
	demand *demand
	// position is its place among the workload's seats, between 0 and 1.
	position float64
	// Its samples run parallel to the pod's containers, and begin at the first of the frame's.
	frame *[]sample
	first int
}

func (s *seat) samples() []sample { return (*s.frame)[s.first:][:len(s.pod.Shape.Containers)] }

// cpu sums the samples that are known.
func (s *seat) cpu() (sum float64) {
	for _, sample := range s.samples() {
		if v := sample.use[cpu]; !usage.IsGap(v) {
			sum += float64(v)
		}
	}
	return sum
}

// tap is the place of one container's sample. The frame is another at each step.
type tap struct {
	frame *[]sample
	place int32
}

func (t *tap) sample() *sample { return &(*t.frame)[t.place] }

// sample is a container's use. A gap in the history keeps the last value, and
// a container with no history at all has a usage.Gap.
type sample struct {
	use [cluster.Resources]float32
	// before is its memory at the last step.
	before float32
	// killed and throttled say that its demand was over today's limit, by an unknown amount.
	killed, throttled bool
	// seen is whether any step that was played had a value.
	seen [cluster.Resources]bool
}

func newFeed(c *cluster.Cluster, u *usage.Usage) *feed {
	f := &feed{usage: u, seats: make([]*seat, len(c.Pods))}
	for _, w := range c.Workloads {
		d := &demand{Workload: w, autoscaled: w.MaxReplicas > 0, history: u.DemandOf(w), first: len(f.samples)}
		d.runs = d.history != nil && d.history.Base == 0
		for _, pod := range w.Pods {
			if !d.runs && (pod.Waiting() || (pod.Live() && pod.Node != nil)) {
				f.seats[pod.Index] = f.addSeat(d, pod)
			}
		}
		if d.runs {
			f.addSeat(d, d.history.Replica)
		}
		for i, s := range d.seats {
			s.position = (float64(i) + 0.5) / float64(len(d.seats))
		}
		d.end, f.demands = len(f.samples), append(f.demands, d)
		if d.autoscaled || d.runs {
			f.counted = append(f.counted, d)
		}
	}
	for _, past := range u.PastDemands() {
		f.addPast(past)
	}
	return f
}

// addPast adds pods that match no workload. Each has the same use for as long as it runs.
func (f *feed) addPast(past *usage.Demand) {
	d := &demand{Workload: past.Workload, history: past, runs: true, first: len(f.samples)}
	sample := &f.addSeat(d, past.Workload.Replica).samples()[0]
	for r, amount := range past.Use {
		sample.use[r] = float32(amount)
	}
	d.end = len(f.samples)
	f.demands = append(f.demands, d)
}

// podsAt returns how many pods the workload had at a step of the history. Its history must not be nil.
func (d *demand) podsAt(step int) int {
	if d.runs {
		return d.history.Extra.At(step)
	}
	return len(d.seats) + d.history.Extra.At(step)
}

func (f *feed) addSeat(d *demand, pod *cluster.Pod) *seat {
	s := &seat{pod: pod, demand: d, frame: &f.samples, first: len(f.samples)}
	for _, c := range pod.Shape.Containers {
		p, usual := f.usage.Profile(d.Workload, c.Name), sample{}
		for r := range cluster.Resources {
			usual.use[r] = usage.Gap()
			if c.Type != v1alpha1.ContainerInit && p != nil && p.All[r].Steps > 0 && f.usage.Implausible(p, r) == "" {
				usual.use[r] = float32(p.All[r].Median)
			}
		}
		f.samples = append(f.samples, usual)
	}
	d.seats = append(d.seats, s)
	return s
}

// measured returns the least share that had history in what was played: of the running pods, or of either of their requests.
func (f *feed) measured() float64 {
	var requests, unknown cluster.Amounts
	pods, blind := 0, 0
	for _, s := range f.seats {
		if s == nil || s.pod.Node == nil {
			continue
		}
		if pods++; !f.usage.Covers(s.pod) || !slices.ContainsFunc(s.samples(), func(s sample) bool { return s.seen[memory] }) {
			blind++
		}
		for i, c := range s.pod.Shape.Containers {
			for r := range cluster.Resources {
				if requests[r] += c.Requests[r]; c.Type != v1alpha1.ContainerInit && !s.samples()[i].seen[r] {
					unknown[r] += c.Requests[r]
				}
			}
		}
	}
	return 1 - max(unknown.Share(requests), float64(blind)/float64(max(1, pods)))
}
