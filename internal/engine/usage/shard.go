package usage

import (
	"math"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file has the first pass of a survey, which reads a usage history into one profile, or summary, for each
// container of a workload. The history comes in blocks of consecutive steps, or sampling intervals. A series is the
// samples of one container of one pod, and a row is its part of a block. The window is the part of the history that is
// summarised.

// shard is one goroutine's part of a survey: a range of the profiles. No two shards write to the same profile or series.
type shard struct {
	*survey
	ownProfiles []*Profile
	// takesUnmatched is set on the last shard, which also reads the series that match no profile.
	takesUnmatched bool
	// sums and present are the shard's parts of survey.totals and Usage.sampled, by step.
	sums    [cluster.Resources][]float64
	present []bool
	// presentUpTo is the end of the last block that is known to have a sample at every step.
	presentUpTo int

	buffer rowBuffer
	// levels is scratch space for observeDay.
	levels []float32
}

func newShard(s *survey, profiles []*Profile) *shard {
	sh := &shard{survey: s, ownProfiles: profiles, present: make([]bool, s.Grid.Steps)}
	for r := range cluster.Resources {
		sh.sums[r] = make([]float64, s.Grid.Steps)
	}
	return sh
}

// observeOldPeaks reads a block from before the window, of which only the highest memory use matters.
func (s *shard) observeOldPeaks(block *groupedBlock) {
	for _, p := range s.ownProfiles {
		if len(block.positionsOf(p.index)) > 0 {
			s.buffer.addUp(block, p.index, nil, cluster.Memory)
			p.PeakEver = max(p.PeakEver, float64(slices.Max(s.buffer.totals[cluster.Memory].peak)))
		}
	}
}

// observeAll reads a block of the window.
func (s *shard) observeAll(block *groupedBlock) {
	for _, p := range s.ownProfiles {
		if len(block.positionsOf(p.index)) == 0 {
			continue
		}
		observeRow := func(row *Row) {
			s.observePresence(row, block.First)
			s.observeSeries(p, row, block.First)
		}
		s.buffer.addUp(block, p.index, observeRow, cluster.CPU, cluster.Memory)
		for r := range cluster.Resources {
			s.observeTotals(p, r, block.First)
		}
	}
	if !s.takesUnmatched {
		return
	}
	for rows := range s.buffer.chunks(block, len(s.profiles)) {
		for i := range rows {
			s.observePresence(&rows[i], block.First)
			s.observeUnmatched(&rows[i], block.First)
		}
	}
}

// observePresence records the steps at which a series has any sample, and its latest memory use. The row starts at the
// step first.
func (s *shard) observePresence(row *Row, first int) {
	stats := &s.stats[row.Series]
	memory := row.Use[cluster.Memory]
	sampled := s.present[first:]
	// If another series has marked every step of this block, a row with no gaps need not be read step by step.
	if s.presentUpTo == first+len(memory) && stats.samples > 0 && (row.NoGaps || !hasGap(memory)) {
		stats.samples += len(memory)
		stats.last = first + len(memory) - 1
		s.latestMemory[row.Series] = memory[len(memory)-1]
		return
	}
	samples := 0
	last := -1
	for i, cpu := range row.Use[cluster.CPU] {
		if IsGap(cpu) && IsGap(memory[i]) {
			continue
		}
		if samples+stats.samples == 0 {
			stats.first = first + i
		}
		samples++
		last = i
		sampled[i] = true
	}
	if samples == len(memory) {
		s.presentUpTo = first + samples
	}
	if samples > 0 {
		stats.samples += samples
		stats.last = first + last
	}
	for last >= 0 && IsGap(memory[last]) {
		last--
	}
	if last >= 0 {
		s.latestMemory[row.Series] = memory[last]
	}
}

// observeSeries records the statistics that have to be computed for each pod separately.
func (s *shard) observeSeries(p *Profile, row *Row, first int) {
	origin := &s.origins[row.Series]
	stats := &s.stats[row.Series]
	cpu := row.Use[cluster.CPU]
	memory := row.Use[cluster.Memory]
	p.levelStats[cluster.CPU].histogram.addAll(cpu)
	stats.trend.addAll(first, memory, s.Grid, &p.growth)
	stats.memoryOnCPU.addPairs(cpu, memory)
	p.hourly[cluster.CPU].addAll(&stats.cpuHour, s.calendar.hourOf[first:], cpu)
	stats.hasKills = stats.hasKills || row.OOMKills != nil
	startupEnd := min(max(0, stats.first+s.startupSteps-first), len(cpu))
	for _, v := range cpu[:startupEnd] {
		if !IsGap(v) {
			p.StartupCPU = max(p.StartupCPU, float64(v))
			stats.startupCPU += float64(v)
		}
	}
	for _, share := range row.Throttled {
		if IsGap(share) {
			continue
		}
		p.Throttling.add(share)
		if origin.pod != nil {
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

// observeTotals records the statistics of all of a container's replicas together, from the totals in the buffer.
// It cuts the block, which starts at the step first, at the boundaries of the profile's days.
func (s *shard) observeTotals(p *Profile, r cluster.Resource, first int) {
	stepsPerDay := s.Grid.StepsIn(day)
	steps := len(s.buffer.totals[r].pods)
	for from := 0; from < steps; {
		daysAgo := (s.Grid.Steps - 1 - first - from) / stepsPerDay
		to := min(steps, s.Grid.Steps-daysAgo*stepsPerDay-first)
		s.observeDay(p, &p.Days[len(p.Days)-1-daysAgo], r, first, from, to)
		from = to
	}
}

// observeDay records the steps in [from, to) of a block that starts at the step first. They all lie in the day d.
func (s *shard) observeDay(p *Profile, d *Day, r cluster.Resource, first, from, to int) {
	stats := &p.levelStats[r]
	totals := &s.buffer.totals[r]
	clusterSums := s.sums[r][first:]
	levels := s.levels[:0]
	sum := stats.sum
	daySum := d.sum[r]
	var peak float32
	var steps int
	for i := from; i < to; i++ {
		level := Gap()
		if totals.pods[i] > 0 {
			level = totals.level(r, i)
			clusterSums[i] += totals.sum[i]
			sum += float64(level)
			daySum += float64(level)
			peak = larger(peak, totals.peak[i])
			steps++
		}
		levels = append(levels, level)
	}
	s.levels = levels
	stats.sum = sum
	d.sum[r] = daySum
	stats.steps += steps
	raise(&d.Peak[r], float64(peak))
	raise(&stats.bestHour, stats.hour.addAll(first+from, levels))
	if r == cluster.Memory {
		p.countPods(first+from, totals.pods[from:to])
		p.hourly[r].addAll(&p.memoryHour, s.calendar.hourOf[first+from:], levels)
		stats.histogram.addAll(levels)
		d.lowerFloor(levels)
		if steps > 0 && first+from >= s.Split { // No block crosses Split, where the window's early part ends.
			raise(&p.LatePeak, float64(peak))
		}
	}
	d.Steps[r] += steps
}

// raise sets the peak to v if v is higher.
func raise(peak *float64, v float64) {
	if v > *peak {
		*peak = v
	}
}
