package usage

import (
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Lane is one container's use during a block, assigned to one of today's pods.
// Pods come and go, so a lane may be stitched from several of a workload's pods.
type Lane struct {
	Seat
	// Profile is nil for use that belongs to no container of today's workloads.
	Profile *Profile
	Use     [cluster.Resources][]float32
	// Throttled and OOMKills are the pod's own, or nil. Its forerunners may have had other limits.
	Throttled, OOMKills []float32
}

// Seat is whose a lane is.
type Seat struct {
	// Pod is nil for use that none of today's pods can stand for. Node is then
	// where it happened, if that is known.
	Pod  *cluster.Pod
	Node *cluster.Node
	// These say, without a look at the pod, what its index is, which of its containers this is, and whether that is an init container.
	PodIndex, Container int32
	Init                bool
}

// Fill says what stands in for a pod at the steps where it has no sample.
type Fill int

const (
	// AsRecorded gives each sample to exactly one lane, so sums are what
	// really happened. A pod takes over the samples of the siblings that it
	// replaced, unless it is known where those ran.
	AsRecorded Fill = iota
	// FromSiblings gives every live pod a sample whenever any sibling has one,
	// and drops the rest: it shows today's replicas under the past load.
	FromSiblings
)

// Replay visits the window block by block. The lanes are valid only during the call.
func (u *Usage) Replay(fill Fill, visit func(first, steps int, lanes []Lane)) error {
	return u.replay(fill, u.From, func(b Block, r *replayer) { visit(b.First, b.Len, r.lanes) })
}

// Crowd is all the pods that ran one container of a workload during a block, whether or not they remain.
type Crowd struct {
	Profile *Profile
	// Pods counts those with a sample at each step. CPU is their sum, and Memory the fullest one's.
	Pods   []int32
	CPU    []float64
	Memory []float32
}

// ReplayFrom is Replay with FromSiblings, from a step of the window on. It also gives the crowds of the
// profiles that are wanted, and of those in which any pod has samples that no longer runs on a known node.
func (u *Usage) ReplayFrom(from int, wanted func(*Profile) bool, visit func(steps int, lanes []Lane, crowds []Crowd)) error {
	var crowds []Crowd
	columns, former := make([][cluster.Resources]column, len(u.profiles)), make([]bool, len(u.origins))
	for i, o := range u.origins {
		former[i] = !o.runs || !o.pod.Live() || o.pod.Node == nil
	}
	return u.replay(FromSiblings, from, func(b Block, r *replayer) {
		crowds = crowds[:0]
		for i, p := range u.profiles {
			if !wanted(p) && !slices.ContainsFunc(r.rows[i], func(row *Row) bool { return former[row.Series] }) {
				continue
			}
			cpu, memory := &columns[i][cluster.CPU], &columns[i][cluster.Memory]
			cpu.combine(r.rows[i], cluster.CPU, b.Len)
			memory.combine(r.rows[i], cluster.Memory, b.Len)
			crowds = append(crowds, Crowd{Profile: p, Pods: cpu.pods, CPU: cpu.sum, Memory: memory.peak})
		}
		visit(b.Len, r.lanes, crowds)
	})
}

func (u *Usage) replay(fill Fill, from int, visit func(Block, *replayer)) error {
	r := &replayer{Usage: u, fill: fill, rows: make(rowsByProfile, len(u.profiles)), seats: make([][]Seat, len(u.profiles))}
	for i, p := range u.profiles {
		for _, pod := range p.Workload.Pods {
			at := slices.IndexFunc(pod.Shape.Containers, func(c cluster.Container) bool { return c.Name == p.Container })
			if (pod.Bound() || (fill == FromSiblings && pod.Live())) && at >= 0 {
				r.seats[i] = append(r.seats[i], Seat{pod, pod.Node, int32(pod.Index), int32(at), pod.Shape.Containers[at].Type == v1alpha1.ContainerInit})
			}
		}
	}
	own := make([]*Row, len(u.cluster.Pods))
	err := scan(u.history, from, u.Grid.Steps, func(b Block) {
		r.lanes, r.spare = r.lanes[:0], r.spare[:0]
		r.rows.fill(u, b)
		for i := range u.profiles {
			if !r.copyWhole(i) {
				r.stitch(i, b.Len, own)
			}
		}
		for i := 0; fill == AsRecorded && i < len(b.Rows); i++ {
			if o := u.origins[b.Rows[i].Series]; o.profile < 0 && o.node != nil {
				r.lanes = append(r.lanes, Lane{Seat: Seat{Node: o.node}, Use: b.Rows[i].Use})
			}
		}
		visit(b, r)
	})
	if err != nil {
		return fmt.Errorf("replaying the usage history: %w", err)
	}
	return nil
}

type replayer struct {
	*Usage
	fill          Fill
	rows          rowsByProfile
	seats         [][]Seat // by profile
	lanes, donors []Lane
	// spare holds the block's columns that had gaps to fill.
	spare []float32
}

// copyWhole appends one profile's lanes if each is simply its pod's own row, and reports whether it has.
func (r *replayer) copyWhole(profile int) bool {
	rows, seats := r.rows[profile], r.seats[profile]
	if len(rows) != len(seats) {
		return false
	}
	for i, row := range rows {
		if o := &r.origins[row.Series]; !row.Whole || !o.runs || o.podIndex != seats[i].PodIndex {
			return false
		}
	}
	first := len(r.lanes)
	r.lanes = slices.Grow(r.lanes, len(rows))[:first+len(rows)]
	for i, row := range rows {
		lane := &r.lanes[first+i]
		lane.Seat, lane.Profile, lane.Use, lane.Throttled, lane.OOMKills = seats[i], r.profiles[profile], row.Use, row.Throttled, row.OOMKills
	}
	return true
}

// stitch appends one profile's lanes. Own is scratch space, by pod, and is left empty.
func (r *replayer) stitch(profile, steps int, own []*Row) {
	p := r.profiles[profile]
	donors := r.donors[:0]
	for _, row := range r.rows[profile] {
		o := &r.origins[row.Series]
		if o.runs {
			own[o.podIndex] = row
		}
		switch lane := (Lane{Seat: Seat{Node: o.node}, Profile: p, Use: row.Use}); {
		case r.fill == FromSiblings:
			donors = append(donors, lane)
		case o.pod != nil && own[o.pod.Index] == row:
		case o.node != nil:
			r.lanes = append(r.lanes, lane)
		case lane.sampled():
			lane.Use = cloneUse(row.Use) // its samples are moved out one by one
			donors = append(donors, lane)
		}
	}
	next := 0
	r.donors = donors
	for _, seat := range r.seats[profile] {
		lane := Lane{Seat: seat, Profile: p}
		if row := own[lane.PodIndex]; row != nil {
			lane.Use, lane.Throttled, lane.OOMKills, own[lane.PodIndex] = row.Use, row.Throttled, row.OOMKills, nil
		} else if len(donors) == 0 {
			continue
		}
		for res := range cluster.Resources {
			lane.Use[res] = r.filled(lane.Use[res], res, steps, donors, &next)
		}
		r.lanes = append(r.lanes, lane)
	}
	if r.fill == AsRecorded {
		r.lanes = append(r.lanes, slices.DeleteFunc(donors, func(l Lane) bool { return !l.sampled() })...)
	}
}

// filled returns a column with its gaps taken from the donors. Next remembers
// the donor last used, so that different pods draw on different donors.
func (r *replayer) filled(column []float32, res cluster.Resource, steps int, donors []Lane, next *int) []float32 {
	if column != nil && (len(donors) == 0 || !hasGap(column)) {
		return column
	}
	if column == nil {
		column = Gaps(steps)
	} else {
		r.spare = append(r.spare, column...)
		column = r.spare[len(r.spare)-steps:]
	}
	gaps := 0
	for _, v := range column {
		if IsGap(v) {
			gaps++
		}
	}
	start := *next
	for k := 0; k < len(donors) && gaps > 0; k++ {
		donor := donors[(start+k)%len(donors)].Use[res]
		for i, v := range donor {
			if IsGap(column[i]) && !IsGap(v) {
				column[i], gaps = v, gaps-1
				if r.fill == AsRecorded {
					donor[i] = Gap()
				}
				if res == cluster.Memory { // the last resource: both start from the same donor
					*next = start + k + 1
				}
			}
		}
	}
	return column
}

func (l *Lane) sampled() bool {
	present := func(v float32) bool { return !IsGap(v) }
	return slices.ContainsFunc(l.Use[cluster.CPU], present) || slices.ContainsFunc(l.Use[cluster.Memory], present)
}

func cloneUse(use [cluster.Resources][]float32) [cluster.Resources][]float32 {
	return [cluster.Resources][]float32{slices.Clone(use[cluster.CPU]), slices.Clone(use[cluster.Memory])}
}

// Sum adds lanes together step by step, one block at a time. The zero value is ready.
type Sum struct {
	block [cluster.Resources][]float64
	seen  [cluster.Resources][]bool
}

// Add includes a lane of the current block.
func (s *Sum) Add(lane *Lane) {
	for r, column := range lane.Use {
		if len(s.block[r]) == 0 {
			s.block[r], s.seen[r] = zeroed(s.block[r], len(column)), zeroed(s.seen[r], len(column))
		}
		sums, seen := s.block[r][:len(column)], s.seen[r][:len(column)]
		for i, v := range column {
			if !IsGap(v) {
				sums[i], seen[i] = sums[i]+float64(v), true
			}
		}
	}
}

// Flush visits the total at each step where any lane had a sample, and ends the block.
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
