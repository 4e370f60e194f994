package usage

import (
	"slices"
	"sync"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// In this file a profile is the summary of one container of a workload, and a series is the samples of one container of
// one pod. A step is one sampling interval, and a block is a run of steps. The window is the part of the history that
// is summarised, and its early part is the first two thirds.

// survey makes the two passes over a history that fill in the profiles. The first pass finds each container's own
// levels, and the cluster's total at every step. The second finds what each container uses while that total is highest.
type survey struct {
	*Usage
	// shards divide the profiles among goroutines.
	shards []*shard
	// stats is indexed by series.
	stats []seriesStats
	// startupSteps is the number of steps for which a new container counts as starting.
	startupSteps int
	// totals is the summed use of all profiles at each step.
	totals [cluster.Resources][]float64
	// unexplained is the summed use, at each step, of the series that have neither a workload nor known requests.
	unexplained [cluster.Resources][]float64
	calendar    *calendar
}

// seriesStats is what the survey accumulates about one series.
type seriesStats struct {
	// samples counts the steps that have a sample. first and last are the earliest and the latest of those steps.
	samples     int
	first, last int
	// trend follows the memory since the container's last restart.
	trend memoryTrend
	// memoryOnCPU relates each memory sample to the CPU sample of the same step.
	memoryOnCPU regression
	// cpuHour is the CPU use in the hour that is being read.
	cpuHour partialHour
	// startupCPU is the sum of the CPU samples of the first startupSteps steps, in millicores.
	startupCPU float64
	// hasKills is whether the history has counts of OOM kills for the series.
	hasKills bool
}

func newSurvey(u *Usage) *survey {
	s := &survey{
		Usage:        u,
		stats:        make([]seriesStats, len(u.origins)),
		startupSteps: u.Grid.StepsIn(startupDuration),
		calendar:     newCalendar(u.Grid, u.From),
	}
	u.latestMemory = Gaps(len(u.origins))
	u.sampled = make([]bool, u.Grid.Steps)
	hour, perDay := u.Grid.StepsIn(sustainedDuration), u.Grid.StepsIn(day)
	days := (u.Grid.Steps - u.From + perDay - 1) / perDay
	for r := range cluster.Resources {
		s.totals[r] = make([]float64, u.Grid.Steps)
		s.unexplained[r] = make([]float64, u.Grid.Steps)
	}
	for _, p := range u.profiles {
		for r := range cluster.Resources {
			p.levelStats[r].hour.ring = make([]float32, hour)
			p.hourly[r] = newHourly(s.calendar, p.Workload)
		}
		p.basePods = int32(basePods(p.Workload))
		if u.looksForScaleDowns(p) {
			p.presentPods = &timelineBuilder{}
		}
		p.Days = make([]Day, days)
		for d := range p.Days {
			p.Days[d].From = u.Grid.Time(max(u.From, u.Grid.Steps-(days-d)*perDay) - 1).UTC()
		}
	}
	s.makeShards()
	return s
}

// makeShards divides the profiles so that each shard has about the same number of series.
// The number of shards is fixed, so that floating-point sums do not depend on the machine.
func (s *survey) makeShards() {
	const shards = 4
	seriesOf := make([]int, len(s.profiles)+1)
	for _, profile := range s.profileOf {
		seriesOf[profile]++
	}
	first, taken := 0, 0
	for profile := range s.profiles {
		taken += seriesOf[profile]
		if len(s.shards) < shards-1 && taken*shards >= (len(s.shards)+1)*len(s.profileOf) {
			s.shards = append(s.shards, newShard(s, s.profiles[first:profile+1]))
			first = profile + 1
		}
	}
	last := newShard(s, s.profiles[first:])
	last.takesUnmatched = true
	s.shards = append(s.shards, last)
}

// readSharded runs a pass in which all the shards visit each block concurrently.
func (s *survey) readSharded(pass Pass, visit func(*shard, *groupedBlock)) error {
	return s.read(pass, func(block *groupedBlock) {
		var group sync.WaitGroup
		for _, sh := range s.shards {
			group.Go(func() { visit(sh, block) })
		}
		group.Wait()
	})
}

// run reads the history in three stretches: before the window, the window's early part, and the rest. It then derives
// what depends on the totals.
func (s *survey) run() error {
	if err := s.readSharded(Pass{To: s.From}, (*shard).observeOldPeaks); err != nil {
		return err
	}
	if err := s.readSharded(Pass{From: s.From, To: s.Split}, (*shard).observeAll); err != nil {
		return err
	}
	for _, p := range s.profiles {
		p.Early = p.levels()
	}
	if err := s.readSharded(Pass{From: s.Split, To: s.Grid.Steps}, (*shard).observeAll); err != nil {
		return err
	}
	s.finishFirstPass()
	s.findDemands()
	s.findPast()
	s.findKillRecords()
	busy := s.findBusySteps()
	if err := s.findBusyUse(busy); err != nil {
		return err
	}
	s.findCurrentLevels(busy.all)
	return nil
}

// levels summarises the samples that have been read so far.
func (p *Profile) levels() [cluster.Resources]Levels {
	return [cluster.Resources]Levels{p.levelStats[cluster.CPU].levels(), p.levelStats[cluster.Memory].levels()}
}

// finishFirstPass merges the shards' results, and completes what the series and the profiles have accumulated.
func (s *survey) finishFirstPass() {
	s.mergeShards()
	s.finishSeries()
	s.findBusiestStep()
	s.finishProfiles()
}

func (s *survey) mergeShards() {
	for _, sh := range s.shards {
		for step, present := range sh.present {
			s.sampled[step] = s.sampled[step] || present
			for r := range cluster.Resources {
				s.totals[r][step] += sh.sums[r][step]
			}
		}
	}
}

// finishSeries adds the statistics of each series to its profile.
func (s *survey) finishSeries() {
	for i, origin := range s.origins {
		if stats := &s.stats[i]; origin.profile >= 0 && stats.samples > 0 {
			p := s.profiles[origin.profile]
			p.Pods++
			p.Samples += stats.samples
			ongoing := s.Grid.Span(s.Grid.Steps-1-stats.last) <= sustainedDuration
			stats.trend.end(s.Grid, &p.growth, ongoing)
			p.coupling.add(stats.memoryOnCPU.moments())
			p.hourly[cluster.CPU].close(stats.cpuHour)
			if s.showsStart(stats, origin.pod) {
				p.StartupWork = max(p.StartupWork, 1, stats.startupCPU*s.Grid.Step.Seconds())
			}
			if !ongoing {
				s.latestMemory[i] = Gap()
			}
		}
	}
}

func (s *survey) findBusiestStep() {
	for step := s.From; step < s.Grid.Steps; step++ {
		if totals := s.totals[cluster.CPU]; step == s.From || totals[step] > totals[s.Busiest] {
			s.Busiest = step
		}
	}
}

func (s *survey) finishProfiles() {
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

// showsStart reports whether a series begins because its pod started, and not because the history begins or resumes
// after a gap. The pod is nil if it is gone.
func (s *survey) showsStart(stats *seriesStats, pod *cluster.Pod) bool {
	if stats.first == s.From || !s.sampled[stats.first-1] {
		return false
	}
	return pod == nil || pod.Started.IsZero() || pod.Started.After(s.Grid.Time(stats.first-1).Add(-startupDuration))
}

// findCurrentLevels sets the usage that each profile's container is sized on, from its hourly means, and then frees the
// means.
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

// findKillRecords works out for which containers an OOM kill would have gone unseen. If the source does not say whether
// it records kills, a count of kills for any container is taken to mean that it records them for all.
func (s *survey) findKillRecords() {
	anyColumn := slices.ContainsFunc(s.stats, func(stats seriesStats) bool { return stats.hasKills })
	for i, series := range s.history.Series() {
		origin := s.origins[i]
		if origin.profile < 0 || s.stats[i].samples == 0 {
			continue
		}
		p := s.profiles[origin.profile]
		if c := p.Workload.Shape.Container(p.Container); c == nil || c.Type == v1alpha1.ContainerInit {
			continue
		}
		s.Kills.Samples += s.stats[i].samples
		if series.Kills == KillsRecorded || (series.Kills == "" && anyColumn) {
			continue
		}
		s.Kills.Unrecorded += s.stats[i].samples
		if series.Kills != "" {
			s.Kills.Missing += s.stats[i].samples
		}
		p.KillsUnknown = p.KillsUnknown || origin.pod == nil
		p.HiddenRestarts = p.HiddenRestarts || series.Kills == KillsUnexplained ||
			(origin.pod != nil && slices.Contains(origin.pod.UnexplainedRestarts, p.Container))
	}
}

// SampledSince counts the steps, from the given step on, that hold any sample. Steps before the window do not count.
func (u *Usage) SampledSince(step int) int {
	count := 0
	for _, sampled := range u.sampled[step:] {
		if sampled {
			count++
		}
	}
	return count
}
