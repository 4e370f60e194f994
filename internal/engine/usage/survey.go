package usage

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// survey makes the two passes that fill in the profiles. The first finds each
// container's own levels and the cluster's total at every step. The second
// finds what each container uses while that total is highest.
type survey struct {
	*Usage
	shards []*shard
	tracks []track // by series
	// starting is the number of steps in startup.
	starting int
	// totals is indexed by step.
	totals [cluster.Resources][]float64
	// unexplained is the summed use, at each step, that Past.Unexplained is the peak of.
	unexplained [cluster.Resources][]float64
	calendar    *calendar
}

// shard surveys the profiles in [first, end). The last also takes the series that have none.
type shard struct {
	*survey
	hand
	first, end int
	// sums and present are its parts of the survey's totals and of the usage's sampled.
	sums    [cluster.Resources][]float64
	present []bool
	// presentUpTo is the end of the last block that is known to have a sample at every step.
	presentUpTo int
}

// track follows one series.
type track struct {
	samples     int
	first, last int
	stretch     stretch
	// pairs relates the memory samples to those of CPU.
	pairs regression
	// cpuHour is its CPU in the hour that is being read, and startupCPU the sum of its first samples.
	cpuHour    partialHour
	startupCPU float64
	// hasKills is whether it has a column of OOM kills.
	hasKills bool
}

func newSurvey(u *Usage) *survey {
	s := &survey{
		Usage:    u,
		tracks:   make([]track, len(u.origins)),
		starting: u.Grid.StepsIn(startup),
		calendar: newCalendar(u.Grid, u.From),
	}
	u.latest, u.sampled = Gaps(len(u.origins)), make([]bool, u.Grid.Steps)
	hour, perDay := u.Grid.StepsIn(sustained), u.Grid.StepsIn(day)
	days := (u.Grid.Steps - u.From + perDay - 1) / perDay
	for r := range cluster.Resources {
		s.totals[r] = make([]float64, u.Grid.Steps)
		s.unexplained[r] = make([]float64, u.Grid.Steps)
	}
	for _, p := range u.profiles {
		for r := range cluster.Resources {
			p.meters[r].hour.ring = make([]float32, hour)
			p.hourly[r] = newHourly(s.calendar, p.Workload)
		}
		p.basePods = int32(basePods(p.Workload))
		p.Days = make([]Day, days)
		for d := range p.Days {
			p.Days[d].From = u.Grid.Time(max(u.From, u.Grid.Steps-(days-d)*perDay) - 1).UTC()
		}
	}
	s.divide()
	return s
}

// divide gives each shard about as many series. Their number is fixed, so that sums do not depend on the machine.
func (s *survey) divide() {
	const shards = 4
	series := make([]int, len(s.profiles)+1)
	for _, p := range s.profileOf {
		series[p]++
	}
	first, taken := 0, 0
	for p, count := range series {
		if taken += count; p == len(s.profiles) || (len(s.shards) < shards-1 && taken*shards >= (len(s.shards)+1)*len(s.profileOf)) {
			h := &shard{survey: s, first: first, end: p + 1, present: make([]bool, s.Grid.Steps)}
			for r := range cluster.Resources {
				h.sums[r] = make([]float64, s.Grid.Steps)
			}
			s.shards, first = append(s.shards, h), p+1
		}
	}
}

// observe has each shard observe the steps in [from, to).
func (s *survey) observe(from, to int, do func(*shard, *sheaf)) error {
	return s.read(Pass{From: from, To: to}, func(b *sheaf) { sideBySide(s.shards, func(h *shard) { do(h, b) }) })
}

func (s *survey) run() error {
	if err := s.observe(0, s.From, (*shard).observeOldPeaks); err != nil {
		return err
	}
	if err := s.observe(s.From, s.Split, (*shard).observeAll); err != nil {
		return err
	}
	for _, p := range s.profiles {
		p.Early = p.levels()
	}
	if err := s.observe(s.Split, s.Grid.Steps, (*shard).observeAll); err != nil {
		return err
	}
	s.finish()
	s.findDemands()
	s.findPast()
	s.findKillRecords()
	busy := s.findBusySteps()
	if err := s.findBusyUse(busy); err != nil {
		return err
	}
	s.findCurrentLevels(busy[1])
	return nil
}

func (p *Profile) levels() [cluster.Resources]Levels {
	return [cluster.Resources]Levels{p.meters[cluster.CPU].levels(), p.meters[cluster.Memory].levels()}
}

func (s *shard) observeOldPeaks(b *sheaf) {
	for _, p := range s.profiles[s.first:min(s.end, len(s.profiles))] {
		if rows := s.swap(b, p.index); len(rows) > 0 {
			s.column.combine(rows, cluster.Memory, b.Len)
			p.PeakEver = max(p.PeakEver, float64(slices.Max(s.column.peak)))
		}
	}
}

func (s *shard) observeAll(b *sheaf) {
	for profile := s.first; profile < s.end; profile++ {
		rows := s.swap(b, profile)
		for i := range rows {
			s.observePresence(&rows[i], b.First)
		}
		if profile == len(s.profiles) {
			for i := range rows {
				s.observeUnmatched(&rows[i], b.First)
			}
		}
		if len(rows) == 0 || profile == len(s.profiles) {
			continue
		}
		p := s.profiles[profile]
		for i := range rows {
			s.observeSeries(p, &rows[i], b.First)
		}
		for r := range cluster.Resources {
			s.column.combine(rows, r, b.Len)
			s.observeColumn(p, r, b.First)
		}
	}
}

// observePresence notes the steps at which a series has any sample.
func (s *shard) observePresence(row *Row, first int) {
	t, memory, sampled := &s.tracks[row.Series], row.Use[cluster.Memory], s.present[first:]
	if last := len(memory) - 1; s.presentUpTo == first+len(memory) && t.samples > 0 && (row.Whole || !hasGap(memory)) {
		t.samples, t.last, s.latest[row.Series] = t.samples+len(memory), first+last, memory[last]
		return
	}
	samples, last := 0, -1
	for i, cpu := range row.Use[cluster.CPU] {
		if IsGap(cpu) && IsGap(memory[i]) {
			continue
		}
		if samples+t.samples == 0 {
			t.first = first + i
		}
		samples, last, sampled[i] = samples+1, i, true
	}
	if samples == len(memory) {
		s.presentUpTo = first + samples
	}
	if samples > 0 {
		t.samples, t.last = t.samples+samples, first+last
	}
	for ; last >= 0 && IsGap(memory[last]); last-- {
		continue
	}
	if last >= 0 {
		s.latest[row.Series] = memory[last]
	}
}

// observeSeries takes what has to be read pod by pod.
func (s *shard) observeSeries(p *Profile, row *Row, first int) {
	origin, t, cpu, memory := &s.origins[row.Series], &s.tracks[row.Series], row.Use[cluster.CPU], row.Use[cluster.Memory]
	p.meters[cluster.CPU].histogram.addAll(cpu)
	t.stretch.addAll(first, memory, s.Grid, &p.ramps)
	t.pairs.addPairs(cpu, memory)
	p.hourly[cluster.CPU].addAll(&t.cpuHour, s.calendar.hourOf[first:], cpu)
	t.hasKills = t.hasKills || row.OOMKills != nil
	for _, v := range cpu[:min(max(0, t.first+s.starting-first), len(cpu))] {
		if !IsGap(v) {
			p.StartupCPU = max(p.StartupCPU, float64(v))
			t.startupCPU += float64(v)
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

// observeColumn takes what is read from all of a container's replicas together, a day at a time.
func (s *shard) observeColumn(p *Profile, r cluster.Resource, first int) {
	perDay := s.Grid.StepsIn(day)
	for from, end := 0, len(s.column.pods); from < end; {
		ago := (s.Grid.Steps - 1 - first - from) / perDay
		to := min(end, s.Grid.Steps-ago*perDay-first)
		s.observeDay(p, &p.Days[len(p.Days)-1-ago], r, first, from, to)
		from = to
	}
}

func (s *shard) observeDay(p *Profile, d *Day, r cluster.Resource, first, from, to int) {
	m, c, totals := &p.meters[r], &s.column, s.sums[r][first:]
	levels, sum, daySum, peak, steps := c.levels[:0], m.sum, d.sum[r], float32(0), 0
	for i := from; i < to; i++ {
		level := Gap()
		if c.pods[i] > 0 {
			level, totals[i] = c.level(r, i), totals[i]+c.sum[i]
			sum, daySum, peak, steps = sum+float64(level), daySum+float64(level), larger(peak, c.peak[i]), steps+1
		}
		levels = append(levels, level)
	}
	c.levels, m.sum, m.steps, d.sum[r] = levels, sum, m.steps+steps, daySum
	raise(&d.Peak[r], float64(peak))
	raise(&m.bestHour, m.hour.addAll(first+from, levels))
	if r == cluster.Memory {
		p.countPods(first+from, c.pods[from:to])
		p.hourly[r].addAll(&p.memoryHour, s.calendar.hourOf[first+from:], levels)
		m.histogram.addAll(levels)
		d.lowerFloor(levels)
		if steps > 0 && first+from >= s.Split { // no block spans that
			raise(&p.LatePeak, float64(peak))
		}
	}
	d.Steps[r] += steps
}

func raise(peak *float64, v float64) {
	if v > *peak {
		*peak = v
	}
}

func (s *survey) finish() {
	for _, h := range s.shards {
		for step, present := range h.present {
			s.sampled[step] = s.sampled[step] || present
			for r := range cluster.Resources {
				s.totals[r][step] += h.sums[r][step]
			}
		}
	}
	for i, origin := range s.origins {
		if t := &s.tracks[i]; origin.profile >= 0 && t.samples > 0 {
			p := s.profiles[origin.profile]
			p.Pods, p.Samples = p.Pods+1, p.Samples+t.samples
			ongoing := s.Grid.Span(s.Grid.Steps-1-t.last) <= sustained
			t.stretch.end(s.Grid, &p.ramps, ongoing)
			p.coupling.add(t.pairs.moments())
			p.hourly[cluster.CPU].close(t.cpuHour)
			if s.showsStart(t, origin.pod) {
				p.StartupWork = max(p.StartupWork, 1, t.startupCPU*s.Grid.Step.Seconds())
			}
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
		p.hourly[cluster.Memory].close(p.memoryHour)
		p.OOMKills, _ = s.OOMKills(p.Workload, p.Container)
		if !p.Workload.RunsToCompletion {
			p.Leak = p.findLeak(s.Grid)
		}
	}
}

// showsStart reports whether a series begins because its pod started, and not because the history
// or a gap in it does. The pod is nil if it is gone.
func (s *survey) showsStart(t *track, pod *cluster.Pod) bool {
	if t.first == s.From || !s.sampled[t.first-1] {
		return false
	}
	return pod == nil || pod.Started.IsZero() || pod.Started.After(s.Grid.Time(t.first-1).Add(-startup))
}

// findCurrentLevels takes the cluster's busiest steps, and then drops the hourly means.
func (s *survey) findCurrentLevels(busySteps [cluster.Resources][]bool) {
	for r := range cluster.Resources {
		busy := make([]float64, max(0, s.calendar.hours))
		for step, hour := range s.calendar.hourOf {
			if hour >= 0 && busySteps[r][step] {
				busy[hour]++
			}
		}
		for _, p := range s.profiles {
			p.findCurrentLevels(r, levelSeries{calendar: s.calendar, means: p.hourly[r].means, busy: busy, least: leastChange(r)})
		}
	}
	for _, p := range s.profiles {
		p.MissesWeekdays = !p.Workload.Transient() && !p.hourly[cluster.Memory].seenOnWeekdays(s.calendar)
		p.hourly = [cluster.Resources]hourly{}
	}
}

// findKillRecords works out for which containers an OOM kill would have gone unseen. Where the
// source does not say, a history that has a column of kills for any container has them for all.
func (s *survey) findKillRecords() {
	anyColumn := slices.ContainsFunc(s.tracks, func(t track) bool { return t.hasKills })
	for i, series := range s.history.Series() {
		origin := s.origins[i]
		if origin.profile < 0 || s.tracks[i].samples == 0 {
			continue
		}
		p := s.profiles[origin.profile]
		if c := p.Workload.Shape.Container(p.Container); c == nil || c.Type == v1alpha1.ContainerInit {
			continue
		}
		s.Kills.Samples += s.tracks[i].samples
		if series.Kills == KillsRecorded || (series.Kills == "" && anyColumn) {
			continue
		}
		s.Kills.Unrecorded += s.tracks[i].samples
		if series.Kills != "" {
			s.Kills.Missing += s.tracks[i].samples
		}
		p.KillsUnknown = p.KillsUnknown || origin.pod == nil
		p.HiddenRestarts = p.HiddenRestarts || series.Kills == KillsUnexplained ||
			(origin.pod != nil && slices.Contains(origin.pod.UnexplainedRestarts, p.Container))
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
