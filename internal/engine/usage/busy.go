package usage

import (
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file finds what each container uses while the whole cluster is at its busiest. The receiver, a survey, reads the
// usage history into one profile, or summary, for each container of a workload. A step is one sampling interval, and a
// block is a run of steps. The window is the part of the history that is summarised, and its early part is the first
// two thirds.

// busiestShare is the share of steps in which the cluster counts as at its busiest.
const busiestShare = 0.05

// busyMean accumulates a container's mean use over the cluster's busiest steps.
type busyMean struct {
	sum   float64
	steps int
}

// busySteps marks, for each resource and step, whether the cluster's total use is among its highest.
type busySteps struct {
	// early ranks only the steps of the window's early part, and all ranks the whole window.
	early, all [cluster.Resources][]bool
}

func (s *survey) findBusySteps() (busy busySteps) {
	for r := range cluster.Resources {
		busy.early[r] = markBusiest(s.totals[r], s.From, s.Split)
		busy.all[r] = markBusiest(s.totals[r], s.From, s.Grid.Steps)
	}
	return busy
}

// markBusiest marks the steps with the highest totals among those in [from, to).
func markBusiest(totals []float64, from, to int) []bool {
	marks := make([]bool, len(totals))
	threshold := busyThreshold(totals[from:to])
	for step := from; step < to; step++ {
		marks[step] = totals[step] >= threshold
	}
	return marks
}

// resourcesIn returns the resources that have a busy step in a block. The block may reach past the last step.
func (b *busySteps) resourcesIn(first, steps int) (resources []cluster.Resource) {
	for r := range cluster.Resources {
		from := min(first, len(b.all[r]))
		to := min(first+steps, len(b.all[r]))
		if slices.Contains(b.early[r][from:to], true) || slices.Contains(b.all[r][from:to], true) {
			resources = append(resources, r)
		}
	}
	return resources
}

// findBusyUse is the survey's second pass over the history. It sets Levels.Busy of every profile, and reads only the
// blocks that have a busy step.
func (s *survey) findBusyUse(busy busySteps) error {
	early := make([][cluster.Resources]busyMean, len(s.profiles))
	all := make([][cluster.Resources]busyMean, len(s.profiles))
	hasNoBusyStep := func(first, steps int) bool { return len(busy.resourcesIn(first, steps)) == 0 }
	err := s.readSharded(Pass{From: s.From, To: s.Grid.Steps, Skip: hasNoBusyStep}, func(sh *shard, block *groupedBlock) {
		resources := busy.resourcesIn(block.First, block.Len)
		for _, p := range sh.ownProfiles {
			sh.buffer.addUp(block, p.index, nil, resources...)
			for _, r := range resources {
				early[p.index][r].add(&sh.buffer.totals[r], r, busy.early[r][block.First:][:block.Len])
				all[p.index][r].add(&sh.buffer.totals[r], r, busy.all[r][block.First:][:block.Len])
			}
		}
	})
	for i, p := range s.profiles {
		for r := range cluster.Resources {
			p.Early[r].setBusy(early[i][r])
			p.All[r].setBusy(all[i][r])
		}
	}
	return err
}

// add takes the steps of one block that busy marks.
func (m *busyMean) add(totals *stepTotals, r cluster.Resource, busy []bool) {
	for step, isBusy := range busy {
		if isBusy && totals.pods[step] > 0 {
			m.sum += float64(totals.level(r, step))
			m.steps++
		}
	}
}

// busyThreshold returns the least total among the busiest steps.
func busyThreshold(totals []float64) float64 {
	seen := slices.DeleteFunc(slices.Clone(totals), func(total float64) bool { return total == 0 })
	if len(seen) == 0 {
		return 0
	}
	slices.Sort(seen)
	return seen[int(float64(len(seen)-1)*(1-busiestShare))]
}

// setBusy raises Busy, which holds the overall mean until then, to the mean over the busy steps.
func (l *Levels) setBusy(m busyMean) {
	if m.steps == 0 {
		l.Busy = l.High // The container has no sample in a busy step, so the worst is assumed.
		return
	}
	l.Busy = min(max(l.Busy, m.sum/float64(m.steps)), l.Peak)
	l.High = max(l.High, l.Busy)
}
