package usage

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// busiestShare is the share of steps in which the cluster counts as at its busiest.
const busiestShare = 0.05

// survey makes the two passes that fill in the profiles. The first finds each
// container's own levels and the cluster's total at every step. The second
// finds what each container uses while that total is highest.
type survey struct {
	*Usage
	rows   rowsByProfile
	column column
	tracks []track // by series
	// totals is indexed by step.
	totals [cluster.Resources][]float64
}

// track follows one series.
type track struct {
	samples     int
	first, last int
	stretch     stretch
	// pairs relates the memory samples to those of CPU.
	pairs regression
}

func newSurvey(u *Usage) *survey {
	s := &survey{
		Usage:  u,
		rows:   make(rowsByProfile, len(u.profiles)),
		tracks: make([]track, len(u.origins)),
	}
	u.latest, u.sampled = Gaps(len(u.origins)), make([]bool, u.Grid.Steps)
	hour, perDay := u.Grid.StepsIn(sustained), u.Grid.StepsIn(day)
	days := (u.Grid.Steps - u.From + perDay - 1) / perDay
	for r := range cluster.Resources {
		s.totals[r] = make([]float64, u.Grid.Steps)
	}
	for _, p := range u.profiles {
		for r := range cluster.Resources {
			p.meters[r].hour.ring = make([]float32, hour)
		}
		p.crowd.ring = make([]int32, hour)
		p.Days = make([]Day, days)
		for d := range p.Days {
			p.Days[d].From = u.Grid.Time(max(u.From, u.Grid.Steps-(days-d)*perDay) - 1).UTC()
		}
	}
	return s
}

func (s *survey) run() error {
	if err := scan(s.history, 0, s.From, s.observeOldPeaks); err != nil {
		return err
	}
	if err := scan(s.history, s.From, s.Split, s.observe); err != nil {
		return err
	}
	for _, p := range s.profiles {
		p.Early = p.levels()
	}
	if err := scan(s.history, s.Split, s.Grid.Steps, s.observe); err != nil {
		return err
	}
	s.finish()
	return s.findBusyUse()
}

func (p *Profile) levels() [cluster.Resources]Levels {
	return [cluster.Resources]Levels{p.meters[cluster.CPU].levels(), p.meters[cluster.Memory].levels()}
}

func (s *survey) observeOldPeaks(b Block) {
	s.rows.fill(s.Usage, b)
	for i, p := range s.profiles {
		if len(s.rows[i]) > 0 {
			s.column.combine(s.rows[i], cluster.Memory, b.Len)
			p.PeakEver = max(p.PeakEver, float64(slices.Max(s.column.peak)))
		}
	}
}

func (s *survey) observe(b Block) {
	for i := range b.Rows {
		s.observeSeries(&b.Rows[i], b.First)
	}
	s.rows.fill(s.Usage, b)
	for i, p := range s.profiles {
		if len(s.rows[i]) == 0 {
			continue
		}
		for r := range cluster.Resources {
			s.column.combine(s.rows[i], r, b.Len)
			s.observeColumn(p, r, b.First)
		}
	}
}

// observeSeries takes what has to be read pod by pod.
func (s *survey) observeSeries(row *Row, first int) {
	origin, t := s.origins[row.Series], &s.tracks[row.Series]
	p := &Profile{} // an unmatched series is only tracked
	if origin.profile >= 0 {
		p = s.profiles[origin.profile]
	}
	starting := s.Grid.StepsIn(startup)
	for i, cpu := range row.Use[cluster.CPU] {
		step, memory := first+i, row.Use[cluster.Memory][i]
		if IsGap(cpu) && IsGap(memory) {
			continue
		}
		if t.samples == 0 {
			t.first = step
		}
		t.samples, t.last, s.sampled[step] = t.samples+1, step, true
		if !IsGap(cpu) {
			p.meters[cluster.CPU].histogram.Add(cpu)
			if step-t.first < starting {
				p.StartupCPU = max(p.StartupCPU, float64(cpu))
			}
		}
		if !IsGap(memory) {
			t.stretch.add(step, float64(memory), s.Grid, &p.ramps)
			s.latest[row.Series] = memory
		}
		if !IsGap(cpu) && !IsGap(memory) {
			t.pairs.add(float64(cpu), float64(memory))
		}
	}
	for _, share := range row.Throttled {
		if IsGap(share) {
			continue
		}
		if p.Throttling.add(share); origin.pod != nil {
			p.LiveThrottling.add(share)
		}
	}
	for _, kills := range row.OOMKills {
		if kills > 0 {
			p.OOMKills += int(math.Ceil(float64(kills)))
			if origin.pod != nil {
				p.LiveOOMKills += int(math.Ceil(float64(kills)))
			}
		}
	}
}

// observeColumn takes what is read from all of a container's replicas together.
func (s *survey) observeColumn(p *Profile, r cluster.Resource, first int) {
	m, perDay := &p.meters[r], s.Grid.StepsIn(day)
	for i, pods := range s.column.pods {
		if pods == 0 {
			continue
		}
		step, level := first+i, s.column.level(r, i)
		s.totals[r][step] += s.column.sum[i]
		m.steps, m.sum = m.steps+1, m.sum+float64(level)
		m.bestHour = max(m.bestHour, m.hour.add(step, level))

		d := &p.Days[len(p.Days)-1-(s.Grid.Steps-1-step)/perDay]
		d.Steps[r]++
		d.sum[r] += float64(level)
		d.Peak[r] = max(d.Peak[r], float64(s.column.peak[i]))
		if r == cluster.CPU {
			p.crowd.add(pods)
			continue
		}
		m.histogram.Add(level)
		if d.Steps[r] == 1 || float64(level) < d.floor {
			d.floor = float64(level)
		}
		if step >= s.Split {
			p.LatePeak = max(p.LatePeak, float64(level))
		}
	}
}

func (s *survey) finish() {
	for i, origin := range s.origins {
		if t := &s.tracks[i]; origin.profile >= 0 && t.samples > 0 {
			p := s.profiles[origin.profile]
			p.Pods, p.Samples = p.Pods+1, p.Samples+t.samples
			ongoing := s.Grid.Span(s.Grid.Steps-1-t.last) <= sustained
			t.stretch.end(s.Grid, &p.ramps, ongoing)
			p.coupling.add(t.pairs.moments())
			if !ongoing {
				s.latest[i] = Gap()
			}
		}
	}
	for step := s.From; step < s.Grid.Steps; step++ {
		if totals := s.totals[cluster.CPU]; step == s.From || totals[step] > totals[s.Busiest] {
			s.Busiest = step
		}
	}
	for _, p := range s.profiles {
		p.All = p.levels()
		p.PeakEver = max(p.PeakEver, p.All[cluster.Memory].Peak)
		p.MostPods = int(p.crowd.most)
		p.OOMKills, _ = s.OOMKills(p.Workload, p.Container)
		if !p.Workload.RunsToCompletion {
			p.Leak = p.findLeak(s.Grid)
		}
	}
}

// SampledSince counts the steps of the window, from one on, that hold any sample.
func (u *Usage) SampledSince(step int) int {
	count := 0
	for _, sampled := range u.sampled[step:] {
		if sampled {
			count++
		}
	}
	return count
}

// busyMean is a container's mean use in the steps of one stretch whose total reaches a threshold.
type busyMean struct {
	sum   float64
	steps int
}

func (s *survey) findBusyUse() error {
	ends := [2]int{s.Split, s.Grid.Steps} // of the early part and of the window
	var thresholds [2][cluster.Resources]float64
	for part, end := range ends {
		for r := range cluster.Resources {
			thresholds[part][r] = busyThreshold(s.totals[r][s.From:end])
		}
	}
	means := make([][2][cluster.Resources]busyMean, len(s.profiles))
	err := scan(s.history, s.From, s.Grid.Steps, func(b Block) {
		s.rows.fill(s.Usage, b)
		for r := range cluster.Resources {
			totals := s.totals[r][b.First : b.First+b.Len]
			if slices.Max(totals) < min(thresholds[0][r], thresholds[1][r]) {
				continue
			}
			for p, rows := range s.rows {
				s.column.combine(rows, r, b.Len)
				for i, total := range totals {
					for part, end := range ends {
						if s.column.pods[i] > 0 && b.First+i < end && total >= thresholds[part][r] {
							means[p][part][r].sum += float64(s.column.level(r, i))
							means[p][part][r].steps++
						}
					}
				}
			}
		}
	})
	for i, p := range s.profiles {
		for r := range cluster.Resources {
			p.Early[r].setBusy(means[i][0][r])
			p.All[r].setBusy(means[i][1][r])
		}
	}
	return err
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
