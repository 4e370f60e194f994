package usage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Summaries keeps a Summary of each container of each workload up to date, as samples arrive. It is not safe for concurrent use.
type Summaries struct {
	// Step is the time between two samples, and Period is the time that one entry of a Summary covers.
	Step, Period time.Duration
	// Through is the time of the latest sample.
	Through time.Time
	// ByContainer has no summary without a period.
	ByContainer map[ContainerKey]*Summary

	// pods has the pods that have had a sample lately, by namespace and name.
	pods map[[2]string]*podLifetime
}

// ContainerKey identifies one container of a workload.
type ContainerKey struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Workload  string `json:"workload"`
	Container string `json:"container"`
}

// podLifetime says when a pod was seen. started is zero if the pod was running before the samples began.
type podLifetime struct{ started, lastSeen time.Time }

// NewSummaries returns empty summaries.
func NewSummaries(step, period time.Duration) *Summaries {
	return &Summaries{Step: step, Period: period, ByContainer: map[ContainerKey]*Summary{}, pods: map[[2]string]*podLifetime{}}
}

// staleSteps is how many steps may pass without a sample before usage counts as stale. It allows for the time that a
// store takes to ingest a sample, and that the controller takes to read it.
const staleSteps = 4

// IsRecent reports whether a sample is new enough to size on.
func (s *Summaries) IsRecent(sample, now time.Time) bool { return now.Sub(sample) <= staleSteps*s.Step }

// Of returns the summary of a workload's container, or nil if it has had no sample.
func (s *Summaries) Of(w *cluster.Workload, container string) *Summary {
	return s.ByContainer[ContainerKey{w.Namespace, w.Kind, w.Name, container}]
}

// Usage returns a Usage that has only the profiles of one workload's long-running containers. Throttling up to the time
// throttledUntil counts as caused by a CPU limit that no longer applies.
func (s *Summaries) Usage(c *cluster.Cluster, w *cluster.Workload, throttledUntil time.Time) *Usage {
	u := &Usage{cluster: c, truncated: true, byKey: map[profileKey]int{}}
	began := s.Through
	for _, container := range w.Shape.Containers {
		if summary := s.Of(w, container.Name); summary != nil && container.Type != v1alpha1.ContainerInit {
			u.byKey[profileKey{w, container.Name}] = len(u.profiles)
			u.profiles = append(u.profiles, summary.profile(w, container.Name, throttledUntil))
			if start := time.Unix(summary.Periods[0].Start, 0); start.Before(began) {
				began = start
			}
		}
	}
	steps := int(s.Through.Sub(began) / s.Step)
	u.Grid = Grid{Start: s.Through.Add(-time.Duration(steps-1) * s.Step), Step: s.Step, Steps: steps}
	u.Coverage.To = s.Through
	return u
}

// Add takes in a batch of samples. It ignores the steps that it has had already, and pods that belong to no workload.
func (s *Summaries) Add(lineage *cluster.Lineage, batch Batch) {
	s.addBlock(lineage, batch.Grid, batch.Series, Block{Len: batch.Grid.Steps, Rows: batch.Rows}, func(time.Time) {})
}

// Summarise feeds the window's samples into summaries, and calls afterStep with the time of each step. It leaves out
// the containers that have no plausible usage. The summaries never hold anything from after that time.
func (u *Usage) Summarise(s *Summaries, afterStep func(time.Time)) error {
	lineage := cluster.NewLineage(u.cluster)
	series := slices.Clone(u.history.Series())
	for i := range series {
		series[i].PeakRSS = 0 // It is the peak of the whole history.
		if profile := u.origins[i].profile; profile >= 0 && u.Implausible(u.profiles[profile], cluster.Memory) != "" {
			series[i] = Series{}
		}
	}
	s.Through = u.Began()
	err := u.history.Scan(u.From, u.Grid.Steps, func(block Block) { s.addBlock(lineage, u.Grid, series, block, afterStep) })
	if err != nil {
		return fmt.Errorf("reading the usage history: %w", err)
	}
	return nil
}

// containerRows are the rows of a block that belong to one container of a workload.
type containerRows struct {
	key ContainerKey
	// transient is whether the pods end by themselves. Their start is then a part of their work.
	transient bool
	rows      []podRow
}

// podRow is the samples of one pod's container.
type podRow struct {
	*Row
	pod *podLifetime
	rss float32
}

func (s *Summaries) addBlock(lineage *cluster.Lineage, grid Grid, series []Series, block Block, afterStep func(time.Time)) {
	groups := s.groupRows(lineage, series, block.Rows)
	for i := range min(block.Len, grid.Steps-block.First) {
		now := grid.Time(block.First + i)
		if !now.After(s.Through) {
			continue
		}
		// After a gap in all the samples, a pod that is new to the summaries need not have just started.
		continuous := len(s.ByContainer) > 0 && now.Sub(s.Through) <= s.Step
		for _, group := range groups {
			if step, sampled := s.combine(group, i, now, continuous); sampled {
				if s.ByContainer[group.key] == nil {
					s.ByContainer[group.key] = &Summary{}
				}
				s.ByContainer[group.key].add(step, s.Period)
				s.Through = now
			}
		}
		afterStep(now)
	}
	s.forgetOld()
}

func (s *Summaries) groupRows(lineage *cluster.Lineage, series []Series, rows []Row) map[ContainerKey]*containerRows {
	groups := map[ContainerKey]*containerRows{}
	for i := range rows {
		of := series[rows[i].Series]
		w, _ := lineage.Find(of.Namespace, of.Pod, of.OwnerKind, of.OwnerName)
		if w == nil {
			continue
		}
		key := ContainerKey{w.Namespace, w.Kind, w.Name, of.Container}
		if key.Container == "" {
			key.Container = soleContainer(w.Shape)
		}
		pod := [2]string{of.Namespace, of.Pod}
		s.pods[pod] = cmp.Or(s.pods[pod], &podLifetime{})
		groups[key] = cmp.Or(groups[key], &containerRows{key: key, transient: w.Transient()})
		groups[key].rows = append(groups[key].rows, podRow{Row: &rows[i], pod: s.pods[pod], rss: float32(of.PeakRSS)})
	}
	return groups
}

// combine returns what a container's pods used at one step of a block, and whether any of them has a sample there.
func (s *Summaries) combine(group *containerRows, i int, now time.Time, continuous bool) (step StepUse, sampled bool) {
	step.Time = now
	var cpuSum, cpuPods float32
	for _, row := range group.rows {
		cpu, memory := row.Use[cluster.CPU][i], row.Use[cluster.Memory][i]
		if IsGap(memory) {
			continue
		}
		sampled = true
		if row.pod.lastSeen.IsZero() && continuous {
			row.pod.started = now
		}
		row.pod.lastSeen = now
		step.Use[cluster.Memory] = max(step.Use[cluster.Memory], memory)
		step.rss = max(step.rss, row.rss)
		if row.OOMKills != nil && row.OOMKills[i] > 0 {
			step.Kills += int32(row.OOMKills[i])
		}
		switch starting := now.Sub(row.pod.started) < s.Period/(time.Hour/startupDuration); {
		case IsGap(cpu):
		case starting && !group.transient:
			step.startupCPU = max(step.startupCPU, cpu)
		default:
			step.Use[cluster.CPU] = max(step.Use[cluster.CPU], cpu)
			step.Throttled = step.Throttled || (row.Throttled != nil && row.Throttled[i] >= HeavyThrottling)
			cpuSum += cpu
			cpuPods++
		}
	}
	if mean := cpuSum / cpuPods; cpuPods == 0 {
		step.Use[cluster.CPU] = Gap()
	} else if step.Use[cluster.CPU] <= unevenFactor*mean {
		step.Use[cluster.CPU] = mean
	}
	return step, sampled
}

// forgetOld drops the pods and the containers that have had no sample for long.
func (s *Summaries) forgetOld() {
	maps.DeleteFunc(s.pods, func(_ [2]string, pod *podLifetime) bool { return s.Through.Sub(pod.lastSeen) > s.Period })
	oldest := s.Through.Add(-SummaryPeriods * s.Period).Unix()
	maps.DeleteFunc(s.ByContainer, func(_ ContainerKey, summary *Summary) bool { return summary.last().Start < oldest })
}
