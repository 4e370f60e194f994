package usage

import (
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Usage is a history of CPU and memory use that has been matched to a cluster and summarised. The history has a series
// of samples for each container of each pod, and the summary has a Profile for each container of each workload. A nil
// *Usage stands for no history, and has no profiles.
type Usage struct {
	// Grid gives the time of each step, which is one sampling interval.
	Grid Grid
	// The window, which is the part of the history that is summarised, is the steps in [From, Grid.Steps). Its early
	// part, is the steps in [From, Split). Sizes that are fitted on that part can be tested on the rest.
	From, Split int
	// Busiest is the step at which the cluster's summed CPU use is highest.
	Busiest  int
	Coverage v1alpha1.Coverage
	// UnlistedPod names a pod that has a sample in the last step, but from whose namespace no object was read. It shows
	// that the list of pods is incomplete. It is "" if there is no such pod.
	UnlistedPod string
	// FirstUnmatched is the first series that matches no container, if there is one.
	FirstUnmatched Series
	// Stale says why the history is too old to describe today's pods, or is "".
	Stale string
	// Past is the usage that matches none of today's workloads.
	Past  Past
	Kills KillCoverage

	cluster *cluster.Cluster
	history History
	// truncated is whether Before made this Usage. The history then goes on past Grid, and nothing from there may be used.
	truncated bool
	// largestNode holds the most of each resource that any node has.
	largestNode cluster.Amounts

	profiles []*Profile
	// byKey gives the position in profiles of each container.
	byKey      map[profileKey]int
	demands    map[*cluster.Workload]*Demand
	scaleDowns map[*cluster.Workload]Timeline

	// origins gives, by series, the profile, pod and node that it belongs to.
	origins []origin
	// profileOf is a compact copy of each origin's profile. It has len(profiles) for a series that matches none.
	profileOf []int32
	// latestMemory holds each series' last sample of memory, or a Gap if the series ended over an hour before the history.
	latestMemory []float32
	// unmatched holds, by series, those that match no profile. It is freed once the history has been read.
	unmatched map[int]*unmatchedSeries
	// covered holds the result of Covers, by pod index.
	covered []bool
	// sampled marks the steps of the window at which any series has a sample.
	sampled []bool
}

// KillCoverage counts the samples of long-running containers by what is known of their OOM kills.
type KillCoverage struct {
	Samples int
	// Unrecorded counts the samples of containers whose kills were not recorded. Missing counts those among them for which
	// the source looked for a record and found none.
	Unrecorded, Missing int
}

type profileKey struct {
	workload  *cluster.Workload
	container string
}

// Measure matches a history to the cluster's workloads, and summarises the last part of it that is as long as window.
// If window is zero, it summarises the whole history. It reads the history twice.
func Measure(c *cluster.Cluster, h History, window time.Duration) (*Usage, error) {
	return measure(&Usage{Grid: h.Grid(), cluster: c, history: h}, window)
}

// Before measures the history again, using only the steps before the given one.
func (u *Usage) Before(step int, window time.Duration) (*Usage, error) {
	grid := u.Grid
	grid.Steps = step
	return measure(&Usage{Grid: grid, cluster: u.cluster, history: u.history, truncated: true}, window)
}

// After measures the history again, using only the steps that begin at t or later. It returns nil if there are none,
// and works on a nil *Usage.
func (u *Usage) After(t time.Time) (*Usage, error) {
	if u == nil || u.Coverage.To.Sub(t) < u.Grid.Step {
		return nil, nil //nolint:nilnil // a nil *Usage is no history
	}
	return Measure(u.cluster, u.history, u.Coverage.To.Sub(t).Truncate(u.Grid.Step))
}

func measure(u *Usage, window time.Duration) (*Usage, error) {
	u.byKey = map[profileKey]int{}
	u.unmatched = map[int]*unmatchedSeries{}
	if window > 0 {
		u.From = max(0, u.Grid.Steps-u.Grid.StepsIn(window))
	}
	u.Split = u.From + (u.Grid.Steps-u.From)*2/3 // The early part is the first two thirds.
	for _, node := range u.cluster.Nodes {
		for r := range cluster.Resources {
			u.largestNode[r] = max(u.largestNode[r], node.Capacity[r])
		}
	}
	u.match()

	s := newSurvey(u)
	if err := s.run(); err != nil {
		return nil, fmt.Errorf("reading the usage history: %w", err)
	}
	u.findCoverage(s)
	u.findStale(s)
	u.findWrongUnits()
	return u, nil
}

// Profile returns the history of a workload's container, or nil if there is none.
func (u *Usage) Profile(w *cluster.Workload, container string) *Profile {
	if u == nil {
		return nil
	}
	if i, ok := u.byKey[profileKey{w, container}]; ok && u.profiles[i].Samples > 0 {
		return u.profiles[i]
	}
	return nil
}

// Profiles returns all the profiles, including those with no sample in the window.
func (u *Usage) Profiles() []*Profile { return u.profiles }

// Window returns the length of the summarised history.
func (u *Usage) Window() time.Duration { return u.Grid.Span(u.Grid.Steps - u.From) }

// Began returns when the window starts, which is a step before its first sample.
func (u *Usage) Began() time.Time { return u.Grid.Time(u.From - 1) }

// OOMKills returns the number of a container's OOM kills, and how many of them hit pods that still exist. A kill in a
// pod's status is in the second number only if that pod's limit is no lower than the workload's. Each number is the
// larger of the history's and that of the pods' statuses, which show only a pod's last kill. It works on a nil *Usage.
func (u *Usage) OOMKills(w *cluster.Workload, container string) (all, live int) {
	for _, pod := range w.Pods {
		at, killed := pod.OOMKilled[container]
		if killed && (u == nil || at.IsZero() || u.inWindow(at)) {
			all++
			if c := pod.Shape.Container(container); c != nil && w.Shape.Container(container) != nil &&
				c.Limits[cluster.Memory] >= w.Shape.Container(container).Limits[cluster.Memory] {
				live++
			}
		}
	}
	if p := u.Profile(w, container); p != nil {
		return max(all, p.OOMKills), max(live, p.LiveOOMKills)
	}
	return all, live
}

// inWindow reports whether a time is in the window. A time after the last sample counts too, unless the history was truncated.
func (u *Usage) inWindow(at time.Time) bool {
	return !at.Before(u.Began()) && (!u.truncated || !at.After(u.Grid.Time(u.Grid.Steps-1)))
}

// LatestMemory returns, for each pod on a node, the sum of its containers' last samples of memory. It leaves out the
// pods that have no sample in the history's last hour, and works on a nil *Usage.
func (u *Usage) LatestMemory(node *cluster.Node) map[*cluster.Pod]float64 {
	if u == nil {
		return nil
	}
	sums := map[*cluster.Pod]float64{}
	for i, o := range u.origins {
		if o.pod == nil || o.pod.Node != node || IsGap(u.latestMemory[i]) {
			continue
		}
		if c := o.pod.Shape.Container(u.profiles[o.profile].Container); c != nil && c.Type != v1alpha1.ContainerInit {
			sums[o.pod] += float64(u.latestMemory[i])
		}
	}
	return sums
}
