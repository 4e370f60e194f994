package usage

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file replays a usage history on today's pods. The history is read in blocks of consecutive steps, and a step is
// one sampling interval. The window is the part of the history that is summarised, and a Profile is the summary of one
// container of a workload.

// PodSeries is one container's use during a block, assigned to one of today's pods. Pods come and go, so a pod series
// may combine the samples of several pods of one workload.
type PodSeries struct {
	ReplicaSlot
	// Profile is nil for use that belongs to no container of today's workloads.
	Profile *Profile
	// Use holds millicores and bytes for each step of the block, with NaN where there is no sample.
	Use [cluster.Resources][]float32
	// Throttled and OOMKills are the pod's own, or nil. They are never taken from other pods, which may have had other limits.
	Throttled, OOMKills []float32
}

// ReplicaSlot says which container of which pod a pod series is assigned to.
type ReplicaSlot struct {
	// Pod is nil for use that none of today's pods can stand for. Node is then where the use happened, or nil if that
	// is unknown.
	Pod  *cluster.Pod
	Node *cluster.Node
	// PodIndex is Pod.Index, and Container is the container's position in Pod.Shape.Containers.
	// They and Init are copied here so that a replay need not load the pod.
	PodIndex, Container int32
	// Init is whether the container is an init container.
	Init bool
}

// Fill says what stands in for a pod at the steps where it has no sample.
type Fill int

const (
	// AsRecorded gives each sample to exactly one pod series, so sums are what really happened. A pod takes over the samples of
	// the pods that it replaced, unless the history says on which node they ran.
	AsRecorded Fill = iota
	// FromSiblings gives every live pod a sample whenever any pod of its workload has one, and drops the other samples.
	// The result is today's replicas under the past load.
	FromSiblings
)

// ReplayVisitor receives blocks of a replay, in order of time.
type ReplayVisitor struct {
	// Add receives pod series that start at the step first, and that are valid only during the call. All the pod series
	// of one call have the same Profile. For each block, one call has all of a profile's pod series that have a Pod.
	Add func(first int, podSeries []PodSeries)
	// Wanted marks, by pod index, the pods whose pod series Add needs. Add may receive other pods' pod series too. If
	// Wanted is nil, all are needed.
	Wanted []bool
	// Flush is called at the end of each block. It may be nil.
	Flush func()
}

// Replay gives each block of the window to one of the visitors. Different visitors may run concurrently.
func (u *Usage) Replay(fill Fill, visitors ...ReplayVisitor) error {
	slots := u.slots(fill)
	var onBlock []func(*groupedBlock)
	for _, visitor := range visitors {
		r := u.newReader(fill, slots)
		r.wanted = visitor.Wanted
		r.emitUnassigned = func(podSeries []PodSeries) { visitor.Add(r.block.First, podSeries) }
		onBlock = append(onBlock, func(block *groupedBlock) {
			r.block = block
			visitor.play(r)
		})
	}
	return u.replay(u.From, onBlock...)
}

// play gives the visitor all the pod series of the reader's block.
func (p ReplayVisitor) play(r *Reader) {
	for _, profile := range r.usage.profiles {
		r.reset()
		r.appendPodSeries(profile.index, nil)
		p.Add(r.block.First, r.podSeries)
		if r.fill == AsRecorded {
			r.emitUnusedDonors(profile)
		}
	}
	if r.fill == AsRecorded {
		r.emitUnmatchedRows()
	}
	if p.Flush != nil {
		p.Flush()
	}
}

// ContainerTotals is the total use, during a block, of all the pods that ran one container of a workload, including
// pods that are gone.
type ContainerTotals struct {
	Profile *Profile
	// These are indexed by step. Pods counts the pods with a sample, CPU is their sum in millicores, and Memory is their
	// highest use in bytes.
	Pods   []int32
	CPU    []float64
	Memory []float32
}

// ReplayFrom visits the blocks from a step of the window on, with a reader that fills FromSiblings.
func (u *Usage) ReplayFrom(from int, visit func(steps int, block *Reader)) error {
	r := u.newReader(FromSiblings, u.slots(FromSiblings))
	return u.replay(from, func(s *groupedBlock) {
		r.block = s
		visit(s.Len, r)
	})
}

func (u *Usage) replay(from int, visitors ...func(*groupedBlock)) error {
	if err := u.read(Pass{From: from, To: u.Grid.Steps}, visitors...); err != nil {
		return fmt.Errorf("replaying the usage history: %w", err)
	}
	return nil
}

// slots lists, for each profile, the pods of today that run its container.
func (u *Usage) slots(fill Fill) [][]ReplicaSlot {
	byProfile := make([][]ReplicaSlot, len(u.profiles))
	all := make([]ReplicaSlot, 0, len(u.cluster.Pods))
	for i, p := range u.profiles {
		first := len(all)
		for _, pod := range p.Workload.Pods {
			container := slices.IndexFunc(pod.Shape.Containers, func(c cluster.Container) bool { return c.Name == p.Container })
			takesPart := pod.Bound() || (fill == FromSiblings && pod.Live())
			if !takesPart || container < 0 {
				continue
			}
			all = append(all, ReplicaSlot{
				Pod: pod, Node: pod.Node, PodIndex: int32(pod.Index), Container: int32(container),
				Init: pod.Shape.Containers[container].Type == v1alpha1.ContainerInit,
			})
		}
		byProfile[i] = all[first:]
	}
	return byProfile
}

// Sum adds pod series together step by step, one block at a time. The zero value is ready.
type Sum struct {
	// block holds the sum at each step of the current block, and seen marks the steps at which any pod series had a sample.
	block [cluster.Resources][]float64
	seen  [cluster.Resources][]bool
}

// Add includes a pod series of the current block.
func (s *Sum) Add(series *PodSeries) {
	for r, column := range series.Use {
		if len(s.block[r]) == 0 {
			s.block[r] = zeroed(s.block[r], len(column))
			s.seen[r] = zeroed(s.seen[r], len(column))
		}
		sums, seen := s.block[r][:len(column)], s.seen[r][:len(column)]
		for i, v := range column {
			if !IsGap(v) {
				sums[i] += float64(v)
				seen[i] = true
			}
		}
	}
}

// Flush visits the total at each step where any pod series had a sample, and ends the block.
func (s *Sum) Flush(visit func(r cluster.Resource, total float64)) {
	for r := range cluster.Resources {
		for i, total := range s.block[r] {
			if s.seen[r][i] {
				visit(r, total)
			}
		}
		s.block[r] = s.block[r][:0]
	}
}
