package agent

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/agent/cgroup"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// censusEvery is the most time between two measurements of each online pod's
// use. Reading a group's memory costs more than all else, and only the prediction needs it.
const censusEvery = 10 * time.Second

// counter turns a total that only rises into a rate.
type counter struct {
	total time.Duration
	at    time.Time
}

// rate is false for the first total, and for one that has been reset.
func (c *counter) rate(now time.Time, total time.Duration) (perSecond float64, ok bool) {
	last := *c
	*c = counter{total, now}
	if last.at.IsZero() || total < last.total || !now.After(last.at) {
		return 0, false
	}
	return float64(total-last.total) / float64(now.Sub(last.at)), true
}

// gauge is one group's files, and what was last read from them.
type gauge struct {
	*cgroup.Meter
	colocation.PodReading
	group  cgroup.Group
	cpu    counter
	stalls [cluster.Resources]counter
	limits [cluster.Resources]limitCounts
}

func newGauge(g cgroup.Group) *gauge { return &gauge{Meter: cgroup.NewMeter(g), group: g} }

// measureCPU keeps the last use if there is no new sample.
func (g *gauge) measureCPU(now time.Time) (sampled bool, err error) {
	if g.Work, err = g.CPU(); err != nil {
		return false, err
	}
	cores, sampled := g.cpu.rate(now, g.Work)
	if sampled {
		g.Use[cluster.CPU] = int64(cores * cluster.Core)
	}
	return sampled, nil
}

func (g *gauge) measure(now time.Time) (err error) {
	if _, err = g.measureCPU(now); err == nil {
		g.Use[cluster.Memory], g.Cache, err = g.Memory()
	}
	return err
}

// sensor reads a node.
type sensor struct {
	tree *cgroup.Tree
	proc *cgroup.Meter
	// machine is read in every tick. At a census, it is read again as wholeMachine, beside allPods.
	machine, wholeMachine, allPods, tier *gauge
	pods                                 map[types.UID]*gauge
	pressure                             bool

	// found has a pod for each pod's group that there was at the last census. It has only a UID and a QoS class.
	found []*colocation.Pod

	last, lastCensus time.Time
	// censusDue is zero until there has been one.
	censusDue time.Time
	// pins is what pinsCPUs last found, at pinsRead.
	pins     *bool
	pinsRead time.Time
}

func newSensor(tree *cgroup.Tree, proc string) *sensor {
	s := &sensor{
		tree: tree, proc: cgroup.NewMeter(cgroup.Group(proc)), pods: map[types.UID]*gauge{},
		machine: newGauge(tree.Root), wholeMachine: newGauge(tree.Root), allPods: newGauge(tree.Pods), tier: newGauge(tree.Tier(corev1.PodQOSBestEffort)),
	}
	_, err := s.tier.Meter.Stall("memory")
	s.pressure = err == nil
	return s
}

func (s *sensor) close() {
	s.proc.Close()
	for _, g := range []*gauge{s.machine, s.wholeMachine, s.allPods, s.tier} {
		g.Close()
	}
	for _, g := range s.pods {
		g.Close()
	}
}

// read returns nil and no error when it has only set its counters.
func (s *sensor) read(now time.Time, pods []*colocation.Pod, settings *v1alpha1.ColocationSettings) (*colocation.Reading, error) {
	sampled, cpuErr := s.machine.measureCPU(now)
	memory, memoryErr := s.proc.MachineMemory()
	tier, _, tierErr := s.tier.Memory()
	if err := errors.Join(cpuErr, memoryErr, tierErr); err != nil {
		return nil, err
	}
	reading := &colocation.Reading{Time: now, Span: now.Sub(s.last), Node: cluster.Amounts{s.machine.Use[cluster.CPU], memory}, Tier: tier}
	s.last = now

	census := !now.Before(s.censusDue)
	if census {
		s.findGroups()
	}
	if err := s.readPods(reading, s.withUnlisted(pods), census, settings); err != nil {
		return nil, err
	}
	if census {
		_, err := s.wholeMachine.measureCPU(now)
		if err := errors.Join(err, s.allPods.measure(now)); err != nil {
			return nil, err
		}
		reading.Census, s.lastCensus = now.Sub(s.lastCensus), now
		reading.System = cluster.Amounts{max(0, s.wholeMachine.Use[cluster.CPU]-s.allPods.Use[cluster.CPU]), max(0, memory-s.allPods.Use[cluster.Memory])}
	}
	if !sampled {
		return nil, nil
	}
	if census {
		s.censusDue = now.Add(min(censusEvery, colocation.ReportInterval(settings)) - tickEvery/2)
	}
	return reading, nil
}

func (s *sensor) findGroups() {
	s.found = nil
	for _, class := range []corev1.PodQOSClass{corev1.PodQOSGuaranteed, corev1.PodQOSBurstable, corev1.PodQOSBestEffort} {
		for _, uid := range s.tree.PodUIDs(class) {
			s.found = append(s.found, &colocation.Pod{NamespacedName: types.NamespacedName{Name: string(uid)}, UID: uid, CgroupUID: uid, QoS: class})
		}
	}
}

// withUnlisted adds the pods that the inventory lacks, as it does while the controller is down. They are guarded as online pods.
func (s *sensor) withUnlisted(listed []*colocation.Pod) []*colocation.Pod {
	all, known := slices.Clone(listed), make(map[types.UID]bool, len(listed))
	for _, pod := range listed {
		known[pod.CgroupUID] = true
	}
	for _, pod := range s.found {
		if !known[pod.CgroupUID] {
			all = append(all, pod)
		}
	}
	return all
}

// readPods leaves out the pods that have no group, not yet or no longer.
func (s *sensor) readPods(reading *colocation.Reading, pods []*colocation.Pod, census bool, settings *v1alpha1.ColocationSettings) (failure error) {
	seen := make(map[types.UID]*gauge, len(pods))
	reading.Pods = make([]colocation.PodReading, 0, len(pods))
	for _, pod := range pods {
		g, known := s.pods[pod.UID]
		if !known {
			g = newGauge(s.tree.Pod(pod.QoS, pod.CgroupUID))
		}
		var err error
		if g.Pod = pod; pod.Batch || census || !known {
			err = g.measure(reading.Time)
		}
		if err == nil && !pod.Batch && s.pressure {
			err = errors.Join(
				g.measureStall(reading.Time, cluster.CPU, settings.CPU.PressurePercent, s.proc),
				g.measureStall(reading.Time, cluster.Memory, settings.Memory.PressurePercent, s.proc))
		}
		if err == nil {
			seen[pod.UID], reading.Pods = g, append(reading.Pods, g.PodReading)
		} else if g.Close(); !cgroup.Gone(err) {
			failure = err
		}
	}
	for uid, g := range s.pods {
		if seen[uid] == nil {
			g.Close()
		}
	}
	s.pods = seen
	return failure
}

// pinsCPUs reports whether any container has a cpuset, or returns nil while no pod runs. The static CPU manager gives one to all.
func (s *sensor) pinsCPUs(reading *colocation.Reading) *bool {
	if len(reading.Pods) > 0 && reading.Time.Sub(s.pinsRead) >= time.Minute {
		s.pinsRead, s.pins = reading.Time, new(slices.ContainsFunc(reading.Pods, func(p colocation.PodReading) bool {
			return s.tree.Pod(p.QoS, p.CgroupUID).HasCpuset()
		}))
	}
	return s.pins
}
