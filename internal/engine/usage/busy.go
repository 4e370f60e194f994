package usage

import (
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// busiestShare is the share of steps in which the cluster counts as at its busiest.
const busiestShare = 0.05

// busyMean is a container's mean use in the steps of one stretch whose total reaches a threshold.
type busyMean struct {
	sum   float64
	steps int
}

// rush marks the busiest steps: of the early part and of the window, and for each resource.
type rush [2][cluster.Resources][]bool

func (s *survey) findBusySteps() (busy rush) {
	for part, end := range [...]int{s.Split, s.Grid.Steps} {
		for r := range cluster.Resources {
			busy[part][r] = make([]bool, s.Grid.Steps)
			threshold := busyThreshold(s.totals[r][s.From:end])
			for step := s.From; step < end; step++ {
				busy[part][r][step] = s.totals[r][step] >= threshold
			}
		}
	}
	return busy
}

func (s *survey) findBusyUse(busy rush) error {
	anyBusy := make([]bool, s.Grid.Steps)
	for step := range anyBusy {
		for _, part := range busy {
			anyBusy[step] = anyBusy[step] || part[cluster.CPU][step] || part[cluster.Memory][step]
		}
	}
	means := make([][2][cluster.Resources]busyMean, len(s.profiles))
	calm := func(first, steps int) bool {
		return !slices.Contains(anyBusy[min(first, len(anyBusy)):min(first+steps, len(anyBusy))], true)
	}
	err := s.read(Pass{From: s.From, To: s.Grid.Steps, Skip: calm}, func(b *sheaf) {
		sideBySide(s.shards, func(h *shard) {
			for p := h.first; p < min(h.end, len(means)); p++ {
				rows := h.swap(b, p)
				for r := range cluster.Resources {
					if slices.Contains(busy[0][r][b.First:][:b.Len], true) || slices.Contains(busy[1][r][b.First:][:b.Len], true) {
						h.column.combine(rows, r, b.Len)
						means[p][0][r].add(&h.column, r, busy[0][r][b.First:][:b.Len])
						means[p][1][r].add(&h.column, r, busy[1][r][b.First:][:b.Len])
					}
				}
			}
		})
	})
	for i, p := range s.profiles {
		for r := range cluster.Resources {
			p.Early[r].setBusy(means[i][0][r])
			p.All[r].setBusy(means[i][1][r])
		}
	}
	return err
}

func (m *busyMean) add(c *column, r cluster.Resource, busy []bool) {
	for i, counts := range busy {
		if counts && c.pods[i] > 0 {
			m.sum, m.steps = m.sum+float64(c.level(r, i)), m.steps+1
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

func (l *Levels) setBusy(m busyMean) {
	if m.steps == 0 {
		l.Busy = l.High // how it behaves then is unknown, so assume the worst
		return
	}
	l.Busy = min(max(l.Busy, m.sum/float64(m.steps)), l.Peak)
	l.High = max(l.High, l.Busy)
}
