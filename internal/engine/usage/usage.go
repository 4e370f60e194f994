package usage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Usage is a history that has been matched to a cluster and summarised. A nil
// *Usage stands for no history, and has no profiles.
type Usage struct {
	Grid Grid
	// The window is the steps in [From, Grid.Steps). Its early part ends before Split.
	From, Split int
	// Busiest is the step at which the cluster's summed CPU use is highest.
	Busiest  int
	Coverage v1alpha1.Coverage
	// Unread is a pod that has a sample in the last step, from a namespace in
	// which no pod was read. It shows that the pod list is incomplete.
	Unread string
	// Stray is the first series that matches no container, if there is one.
	Stray Series
	// Stale says why the history is too old to describe today's pods, or is "".
	Stale string
	Past  Past
	Kills KillCoverage

	cluster  *cluster.Cluster
	history  History
	origins  []origin // by series
	profiles []*Profile
	// profileOf repeats the origins' profiles compactly. It has their number where there is none.
	profileOf []int32
	covered   []bool    // by pod
	sampled   []bool    // by step
	latest    []float32 // by series: the last sample of memory, or a Gap
	// cut is whether the history goes on past the grid, and nothing of that may be known.
	cut bool
	// largestNode holds the most of each resource that any node has.
	largestNode cluster.Amounts
	byKey       map[profileKey]int
	demands     map[*cluster.Workload]*Demand
	// unmatched is by series. It is needed only until the survey ends.
	unmatched map[int]*unmatchedSeries
}

// KillCoverage counts the samples of long-running containers by what is known of their OOM kills.
type KillCoverage struct {
	Samples int
	// Unrecorded counts those without a record of kills, and Missing those of them whose source looked for one in vain.
	Unrecorded, Missing int
}

type profileKey struct {
	workload  *cluster.Workload
	container string
}

// origin is where a series belongs in today's cluster.
type origin struct {
	// profile indexes Usage.profiles, and is -1 if the series matches no container.
	profile int
	// pod is nil unless the pod still holds room on a node.
	pod *cluster.Pod
	// runs is whether that pod still has the container. Its index is repeated, as every block asks for it.
	runs bool
	// current is whether it is also live, and on a known node.
	current  bool
	podIndex int32
	// node is where a pod that is gone ran, if that was recorded and the node remains.
	node *cluster.Node
}

// Measure matches a history to the cluster's workloads and summarises its last
// stretch, or all of it if window is zero. It reads the history twice.
func Measure(c *cluster.Cluster, h History, window time.Duration) (*Usage, error) {
	return measure(&Usage{Grid: h.Grid(), cluster: c, history: h}, window)
}

// Before measures again, knowing only what came before a step.
func (u *Usage) Before(step int, window time.Duration) (*Usage, error) {
	grid := u.Grid
	grid.Steps = step
	return measure(&Usage{Grid: grid, cluster: u.cluster, history: u.history, cut: true}, window)
}

// After measures again, knowing only the steps that begin at a time or later. It returns nil if there is none, and works on a nil *Usage.
func (u *Usage) After(t time.Time) (*Usage, error) {
	if u == nil || u.Coverage.To.Sub(t) < u.Grid.Step {
		return nil, nil //nolint:nilnil // a nil *Usage is no history
	}
	return Measure(u.cluster, u.history, u.Coverage.To.Sub(t).Truncate(u.Grid.Step))
}

func measure(u *Usage, window time.Duration) (*Usage, error) {
	u.byKey, u.unmatched = map[profileKey]int{}, map[int]*unmatchedSeries{}
	if window > 0 {
		u.From = max(0, u.Grid.Steps-u.Grid.StepsIn(window))
	}
	u.Split = u.From + (u.Grid.Steps-u.From)*2/3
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
	u.cover(s)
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

// Profiles returns all of them, even those with no sample in the window.
func (u *Usage) Profiles() []*Profile { return u.profiles }

// Window returns the length of the summarised history.
func (u *Usage) Window() time.Duration { return u.Grid.Span(u.Grid.Steps - u.From) }

// Began returns when the window starts, which is a step before its first sample.
func (u *Usage) Began() time.Time { return u.Grid.Time(u.From - 1) }

// OOMKills counts a container's kills in the history and in its pods' statuses,
// and those of them that hit pods that still run. A status shows only a pod's
// last kill. It works on a nil *Usage.
func (u *Usage) OOMKills(w *cluster.Workload, container string) (all, live int) {
	for _, pod := range w.Pods {
		at, killed := pod.OOMKilled[container]
		if killed && (u == nil || at.IsZero() || u.spans(at)) {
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

// spans takes what came after the last sample as part of the window, unless the history was cut there.
func (u *Usage) spans(at time.Time) bool {
	return !at.Before(u.Began()) && (!u.cut || !at.After(u.Grid.Time(u.Grid.Steps-1)))
}

// LatestMemory sums the last samples of the containers of a node's pods. It leaves
// out the pods that have none in the history's last hour, and works on a nil *Usage.
func (u *Usage) LatestMemory(node *cluster.Node) map[*cluster.Pod]float64 {
	if u == nil {
		return nil
	}
	sums := map[*cluster.Pod]float64{}
	for i, o := range u.origins {
		if o.pod == nil || o.pod.Node != node || IsGap(u.latest[i]) {
			continue
		}
		if c := o.pod.Shape.Container(u.profiles[o.profile].Container); c != nil && c.Type != v1alpha1.ContainerInit {
			sums[o.pod] += float64(u.latest[i])
		}
	}
	return sums
}

func (u *Usage) match() {
	lineage := cluster.NewLineage(u.cluster)
	u.origins = make([]origin, 0, len(u.history.Series()))
	renames := renames{series: u.history.Series()}
	for _, s := range u.history.Series() {
		o := origin{profile: -1, node: u.cluster.Node(s.Node)}
		if pod := u.cluster.Pod(s.Namespace, s.Pod); pod != nil && pod.Bound() {
			o.pod, o.podIndex = pod, int32(pod.Index)
		} else if pod != nil && pod.Node != nil {
			o.node = pod.Node
		}
		u.Coverage.Series++
		w, guessed := lineage.Find(s.Namespace, s.Pod, s.OwnerKind, s.OwnerName)
		if w != nil && s.Container == "" {
			s.Container = soleContainer(w.Shape)
		}
		if w != nil && o.pod == nil && w.Shape.Container(s.Container) == nil {
			s.Container = cmp.Or(renames.newName(s, w.Shape), s.Container)
		}
		if w == nil || (w.Shape.Container(s.Container) == nil && (o.pod == nil || o.pod.Shape.Container(s.Container) == nil)) {
			u.Stray = cmp.Or(u.Stray, s)
			u.noteUnmatched(len(u.origins), s, w, o.pod != nil)
			u.Coverage.Unmatched++
			u.origins = append(u.origins, origin{profile: -1, node: o.node})
			continue
		}
		if o.pod == nil {
			u.Coverage.Gone++
		}
		if guessed {
			u.Coverage.Guessed++
		}
		key := profileKey{w, s.Container}
		if _, known := u.byKey[key]; !known {
			u.byKey[key] = len(u.profiles)
			u.profiles = append(u.profiles, &Profile{Workload: w, Container: s.Container, index: len(u.profiles)})
		}
		o.profile, o.runs = u.byKey[key], o.pod != nil && o.pod.Shape.Container(s.Container) != nil
		o.current = o.runs && o.pod.Live() && o.pod.Node != nil
		u.profiles[o.profile].PeakRSS = max(u.profiles[o.profile].PeakRSS, s.PeakRSS)
		u.origins = append(u.origins, o)
	}
	u.profileOf = make([]int32, len(u.origins))
	for i, o := range u.origins {
		if u.profileOf[i] = int32(o.profile); o.profile < 0 {
			u.profileOf[i] = int32(len(u.profiles))
		}
	}
}

// soleContainer returns the container that a whole pod's usage is that of, or "" if several run.
func soleContainer(shape *cluster.Shape) string {
	running := slices.DeleteFunc(slices.Clone(shape.Containers), func(c cluster.Container) bool { return c.Type == v1alpha1.ContainerInit })
	if len(running) != 1 {
		return ""
	}
	return running[0].Name
}

// Unmeasured returns the requests of a pod's long-running containers that have
// no history, and whether any of its containers has some.
func (u *Usage) Unmeasured(pod *cluster.Pod, shape *cluster.Shape) (requests cluster.Amounts, measured [cluster.Resources]bool) {
	for _, c := range shape.Containers {
		if c.Type == v1alpha1.ContainerInit {
			continue
		}
		p := u.Profile(pod.Workload, c.Name)
		for r := range cluster.Resources {
			if p != nil && p.All[r].Steps > 0 {
				measured[r] = true
			} else {
				requests[r] += c.Requests[r]
			}
		}
	}
	for r := range cluster.Resources {
		if !measured[r] {
			requests[r] = shape.Requests[r]
		}
	}
	return requests, measured
}

// Covers reports whether the history describes a pod of today. Its samples must
// fill half of the time since the first, or it must have none and have taken
// over from a pod whose samples reach the end. It works on a nil *Usage.
func (u *Usage) Covers(pod *cluster.Pod) bool {
	return u != nil && pod.Index >= 0 && u.covered[pod.Index]
}

func (u *Usage) findCovered(s *survey) {
	u.covered = make([]bool, len(u.cluster.Pods))
	sampled := float64(u.SampledSince(u.From)) / float64(u.Grid.Steps-u.From)
	seen, succeeded := make([]bool, len(u.cluster.Pods)), map[*cluster.Workload]bool{}
	for i, o := range u.origins {
		switch t := s.tracks[i]; {
		case t.samples == 0 || o.profile < 0:
		case o.pod != nil:
			seen[o.pod.Index] = true
			u.covered[o.pod.Index] = u.covered[o.pod.Index] || 2*float64(t.samples) >= sampled*float64(u.Grid.Steps-t.first)
		case u.Grid.Span(u.Grid.Steps-1-t.last) <= sustained:
			succeeded[u.profiles[o.profile].Workload] = true
		}
	}
	for i, pod := range u.cluster.Pods {
		u.covered[i] = u.covered[i] || (!seen[i] && succeeded[pod.Workload])
	}
}

func (u *Usage) cover(s *survey) {
	u.findCovered(s)
	var pods, measuredPods int
	var requests, unmeasured cluster.Amounts
	listed := map[string]bool{}
	for _, pod := range u.cluster.Pods {
		listed[pod.Namespace] = true
		if !pod.Bound() {
			continue
		}
		missing := pod.Shape.Requests
		if u.Covers(pod) {
			missing, _ = u.Unmeasured(pod, pod.Shape)
			measuredPods++
		}
		pods, requests, unmeasured = pods+1, requests.Plus(pod.Shape.Requests), unmeasured.Plus(missing)
	}
	share := func(part, whole int) float64 { return *cluster.Ratio(float64(part), float64(max(1, whole))) }
	u.Coverage.From, u.Coverage.To = u.Began().UTC(), u.Grid.Time(u.Grid.Steps-1).UTC()
	u.Coverage.Step = v1alpha1.Duration(u.Grid.Step)
	u.Coverage.Sampled = share(u.SampledSince(u.From), u.Grid.Steps-u.From)
	u.Coverage.Pods = share(measuredPods, pods)
	u.Coverage.Requests = requests.Minus(unmeasured).Over(requests)

	for i, series := range u.history.Series() {
		if t := s.tracks[i]; t.samples > 0 && t.last == u.Grid.Steps-1 && !listed[series.Namespace] && u.cluster.Namespaces[series.Namespace] == nil {
			u.Unread = series.Namespace + "/" + series.Pod
			return
		}
	}
}
