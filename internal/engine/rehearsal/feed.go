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
	// demands is indexed like Cluster.Workloads, and seats like Cluster.Pods.
	demands []*demand
	seats   []*seat
}

// demand is one workload's.
type demand struct {
	*cluster.Workload
	seats []*seat
	// load is the CPU that its ready replicas have to serve between them.
	load float64
	// recorded is how many pods ran at this step, or 0 if that is not known.
	recorded int
	crowds   []*usage.Crowd
	// runs marks Jobs, and autoscaled workloads that now have no pods. Their pods come and go as the history's did, and share one seat.
	runs bool
	// reserved marks the placeholder of a scenario's reservation.
	reserved bool
}

// seat is one of today's pods, and the use that any pod in its place has.
type seat struct {
	pod    *cluster.Pod
	demand *demand
	// position is its place among the workload's seats, between 0 and 1.
	position float64
	// samples runs parallel to the pod's containers, and cpu sums those that are known.
	samples []sample
	cpu     float64
}

// sample is a container's use. A gap in the history keeps the last value, and
// a container with no history at all has a usage.Gap.
type sample struct {
	use [cluster.Resources]float32
	// killed and throttled say that its demand was over today's limit, by an unknown amount.
	killed, throttled bool
	// seen is whether any step that was played had a value.
	seen         [cluster.Resources]bool
	memoryPerCPU float64
}

func newFeed(c *cluster.Cluster, u *usage.Usage) *feed {
	f := &feed{usage: u, seats: make([]*seat, len(c.Pods))}
	for _, w := range c.Workloads {
		d := &demand{Workload: w}
		d.runs = (w.RunsToCompletion || (w.MaxReplicas > 0 && len(w.LivePods()) == 0)) &&
			slices.ContainsFunc(w.Shape.Containers, func(c cluster.Container) bool { return u.Profile(w, c.Name) != nil })
		for _, pod := range w.Pods {
			if !d.runs && (pod.Waiting() || (pod.Live() && pod.Node != nil)) {
				f.seats[pod.Index] = f.addSeat(d, pod)
			}
		}
		if d.runs {
			f.addSeat(d, w.Replica)
		}
		for i, s := range d.seats {
			s.position = (float64(i) + 0.5) / float64(len(d.seats))
		}
		d.sumLoad()
		f.demands = append(f.demands, d)
	}
	return f
}

func (f *feed) addSeat(d *demand, pod *cluster.Pod) *seat {
	s := &seat{pod: pod, demand: d, samples: make([]sample, len(pod.Shape.Containers))}
	for i, c := range pod.Shape.Containers {
		p := f.usage.Profile(d.Workload, c.Name)
		for r := range cluster.Resources {
			s.samples[i].use[r] = usage.Gap()
			if c.Type != v1alpha1.ContainerInit && p != nil && p.All[r].Steps > 0 && f.usage.Implausible(p, r) == "" {
				s.samples[i].use[r], s.samples[i].memoryPerCPU = float32(p.All[r].Median), p.MemoryPerCPU()
			}
		}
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
		if pods++; !f.usage.Covers(s.pod) || !slices.ContainsFunc(s.samples, func(s sample) bool { return s.seen[memory] }) {
			blind++
		}
		for i, c := range s.pod.Shape.Containers {
			for r := range cluster.Resources {
				if requests[r] += c.Requests[r]; c.Type != v1alpha1.ContainerInit && !s.samples[i].seen[r] {
					unknown[r] += c.Requests[r]
				}
			}
		}
	}
	return 1 - max(unknown.Share(requests), float64(blind)/float64(max(1, pods)))
}

// play visits each step of the history from one on, with the feed set to it.
func (f *feed) play(from int, visit func()) error {
	if f.usage == nil {
		return nil
	}
	var targets []*sample
	err := f.usage.ReplayFrom(from, func(steps int, lanes []usage.Lane, crowds []usage.Crowd) {
		targets = targets[:0]
		for i := range lanes {
			targets = append(targets, f.seats[lanes[i].Pod.Index].sample(lanes[i].Profile.Container))
		}
		f.attach(crowds)
		for step := range steps {
			for i, target := range targets {
				target.read(&lanes[i], step)
			}
			for _, d := range f.demands {
				d.read(step)
			}
			visit()
		}
	})
	for _, target := range targets {
		if target != nil {
			target.killed = false // the last sample holds from here on, but its kill is over
		}
	}
	return err
}

func (f *feed) attach(crowds []usage.Crowd) {
	for _, d := range f.demands {
		d.crowds = d.crowds[:0]
	}
	for i := range crowds {
		p := crowds[i].Profile
		if d := f.demands[p.Workload.Index]; len(d.seats) > 0 && d.seats[0].sample(p.Container) != nil {
			d.crowds = append(d.crowds, &crowds[i])
		}
	}
}

// sample returns nil for a container that is not played. It works on a nil *seat.
func (s *seat) sample(container string) *sample {
	if s == nil {
		return nil
	}
	for i, c := range s.pod.Shape.Containers {
		if use := s.samples[i].use; c.Name == container && (!usage.IsGap(use[cpu]) || !usage.IsGap(use[memory])) {
			return &s.samples[i]
		}
	}
	return nil
}

func (s *sample) set(r cluster.Resource, v float32) {
	if !usage.IsGap(v) && !usage.IsGap(s.use[r]) {
		s.use[r], s.seen[r] = v, true
	}
}

func (s *sample) read(lane *usage.Lane, step int) {
	if s == nil {
		return
	}
	s.set(cpu, lane.Use[cpu][step])
	s.set(memory, lane.Use[memory][step])
	s.killed = lane.OOMKills != nil && lane.OOMKills[step] > 0
	s.throttled = lane.Throttled != nil && lane.Throttled[step] >= usage.HeavyThrottling
}

func (d *demand) read(step int) {
	pods, total := 0, 0.0
	for _, crowd := range d.crowds {
		count := crowd.Pods[step]
		if pods, total = max(pods, int(count)), total+crowd.CPU[step]; d.runs && count > 0 {
			s := d.seats[0].sample(crowd.Profile.Container)
			s.set(cpu, float32(crowd.CPU[step]/float64(count)))
			s.set(memory, crowd.Memory[step])
		} else if count > 1 {
			d.raise(crowd.Profile.Container, crowd.Memory[step])
		}
	}
	load := d.load
	if d.sumLoad(); pods > 0 || d.runs {
		d.recorded, load = pods, total
	}
	// An HPA's replicas came and went, so today's say nothing of the load at the time.
	if d.MaxReplicas > 0 && d.recorded > 0 {
		d.load = load
	}
}

// raise gives the fullest seat the memory of a pod that is gone and was fuller still: the same size had to hold it.
func (d *demand) raise(container string, peak float32) {
	var fullest *sample
	for _, seat := range d.seats {
		if s := seat.sample(container); s != nil && (fullest == nil || s.use[memory] > fullest.use[memory]) {
			fullest = s
		}
	}
	fullest.set(memory, max(peak, fullest.use[memory]))
}

func (d *demand) sumLoad() {
	d.load = 0
	for _, s := range d.seats {
		s.cpu = 0
		for i := range s.samples {
			if v := s.samples[i].use[cpu]; !usage.IsGap(v) {
				s.cpu += float64(v)
			}
		}
		if s.pod.Ready {
			d.load += s.cpu
		}
	}
}
