package sizing

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// The fewest samples that a container is sized on, and one that runs only briefly.
const (
	minSamples      = 12
	minBriefSamples = 3
)

// exempt returns why a workload is left as it is whatever its usage, or "".
func (s *Sizes) exempt(w *Workload) string {
	_, excluded := s.policy.Override(w.Workload)
	unread := cmp.Or(w.Unread, s.cluster.Unread(w.Namespace, "HorizontalPodAutoscaler", "VerticalPodAutoscaler", "LimitRange"))
	if s.cluster.Forbidden(w.Kind) != "" { // A workload that was not read may have an operator above it.
		unread = s.cluster.Unread(w.Namespace, w.Kind)
	}
	switch {
	case s.usage == nil:
		return "no usage history was given"
	case !s.policy.Shows(w.Workload):
		return "it is out of scope"
	case excluded:
		return "the policy excludes it"
	case s.policy.IsSystem(w.Namespace):
		return "it is in a system namespace"
	case unread != "":
		return unread + ", so a change might be refused, undone or alter its scaling"
	case w.frozen != "":
		return w.frozen
	case w.Invalid:
		return w.Reason
	case w.Static:
		return "it is a static pod, which its kubelet reads from a file"
	case w.Shape.Other[v1alpha1.ResourceBatchPods] > 0:
		return "it runs as colocated batch, so its requests hold no node"
	case w.Placeholder():
		return "it holds the room of a Reservation"
	case w.Shape.PodLevel:
		return "it sets pod-level resources, which override the containers'"
	case w.Mixed:
		return fmt.Sprintf("%s runs pods of several sizes", w.Ref)
	case w.Drifted && w.VPA.Name == "":
		return "its template and its newest pod have different sizes, so a rollout is pending or something else sets them"
	case onlyHoldsRoom(w):
		return "its pods are placeholders, which hold room on purpose"
	default:
		return ""
	}
}

var (
	pauseImage      = regexp.MustCompile(`^(mirrored-)?pause($|-)`)
	placeholderName = regexp.MustCompile(`over-?provision|placeholder|balloon|headroom|(capacity|node|cluster)-(buffer|reserv)`)
)

// onlyHoldsRoom reports whether a workload's pods exist to be preempted: they run
// the pause image, or they do nothing and their priority or their name says why.
func onlyHoldsRoom(w *Workload) bool {
	const idleCPU, idleMemory = 5, 32 * cluster.MiB
	pauses, idle := true, true
	for _, c := range w.Containers {
		if c.Type != v1alpha1.ContainerApp || slices.Contains(w.Injected, c.Name) {
			continue
		}
		pauses = pauses && pauseImage.MatchString(cluster.ImageName(c.Image))
		idle = idle && c.Profile != nil && c.Profile.All[cluster.CPU].High < idleCPU && c.Profile.All[cluster.Memory].Peak < idleMemory
	}
	return pauses || (idle && (w.Replica.Priority < 0 || placeholderName.MatchString(w.Name+" "+w.Replica.PriorityClass)))
}

// findUnseenMember returns why a StatefulSet cannot be sized, or "". Its pods
// hold different data, so one pod's history says little about another.
func (s *Sizes) findUnseenMember(w *cluster.Workload) string {
	if w.Replica.Controller.Kind != "StatefulSet" || !slices.ContainsFunc(w.Pods, s.usage.Covers) {
		return ""
	}
	if i := slices.IndexFunc(w.Pods, func(p *cluster.Pod) bool { return p.Bound() && !s.usage.Covers(p) }); i >= 0 {
		return fmt.Sprintf("too little history: none of pod %s, and a StatefulSet's pods differ", w.Pods[i].Name)
	}
	return ""
}

// lacksHistory returns why a container's history of a resource is too little to size it on, or "".
func (s *Sizes) lacksHistory(w *Workload, c *Container, r cluster.Resource) string {
	if c.Profile == nil || c.Profile.All[r].Steps == 0 {
		return "too little history: no samples"
	}
	if why := s.usage.Implausible(c.Profile, r); why != "" {
		return why
	}
	steps, needed := c.Profile.All[r].Steps, time.Duration(s.policy.Sizing.MinHistory)
	seen := s.usage.Grid.Span(steps + 1) // a sample at each end of the span counts
	fewest := minSamples
	if w.RunsToCompletion || c.Type == v1alpha1.ContainerInit {
		seen, fewest = s.usage.Window()+s.usage.Grid.Step, minBriefSamples
	}
	if w.Schedule != "" {
		period, err := longestPeriod(w.Schedule, s.usage.Coverage.To)
		if err != nil {
			return "its schedule cannot be read, so how much history it takes is unknown"
		}
		if seen < period {
			return fmt.Sprintf("too little history: %s, and it runs as rarely as every %s", Span(seen), Span(period))
		}
	}
	if seen < needed {
		return fmt.Sprintf("too little history: %s, and it takes %s", Span(seen-s.usage.Grid.Step), Span(needed))
	}
	if steps < fewest {
		return fmt.Sprintf("too little history: it takes %d samples, and has %d", fewest, steps)
	}
	return ""
}

// longestPeriod returns the longest wait between a schedule's coming runs.
func longestPeriod(spec string, now time.Time) (time.Duration, error) {
	schedule, err := parseSchedule(spec)
	if err != nil {
		return 0, err
	}
	var longest time.Duration
	run := schedule.Next(now)
	if run.IsZero() {
		return 0, fmt.Errorf("schedule %q never runs", spec)
	}
	// After each run, skip to the next hour's: waits within an hour never matter.
	for end := run.AddDate(1, 0, 0); run.Before(end); {
		from := run.Add(time.Hour - time.Second)
		next := schedule.Next(from)
		if next.IsZero() {
			break
		}
		longest, run = max(longest, next.Sub(run)), next
	}
	return longest, nil
}

// parseSchedule drops a time zone prefix, which shifts runs but not the waits between them.
func parseSchedule(spec string) (cron.Schedule, error) {
	if fields := strings.Fields(spec); len(fields) > 0 && strings.Contains(fields[0], "TZ=") {
		spec = strings.Join(fields[1:], " ")
	}
	return cron.ParseStandard("TZ=UTC " + spec)
}

// StartTime returns text that is equal for CronJobs which start at the same time of day on the days that they run.
func StartTime(spec string) string {
	schedule, err := parseSchedule(spec)
	if err != nil {
		return spec
	}
	return schedule.Next(time.Unix(-1, 0).UTC()).Format(time.TimeOnly)
}

// Span words a duration in its largest unit.
func Span(d time.Duration) string {
	switch hours := d.Hours(); {
	case hours >= 48:
		return fmt.Sprintf("%.3g days", math.Round(hours/2.4)/10)
	case hours >= 2:
		return fmt.Sprintf("%.0f hours", hours)
	default:
		return fmt.Sprintf("%.0f minutes", d.Minutes())
	}
}

// backtested reports whether a container takes part in the backtest of a resource's margin. Scope and
// exclusions play no part, so that they do not change the sizes of other workloads. A container
// whose level has shifted, or whose replicas are unequal, gets the margin but does not help to choose it:
// its request does not match its history, and would lend the others room that they will not have.
func (s *Sizes) backtested(w *Workload, c *Container, r cluster.Resource) bool {
	classes := []v1alpha1.Class{v1alpha1.ClassService}
	if r == cluster.CPU {
		classes = append(classes, v1alpha1.ClassMemoryHeavy)
	}
	return slices.Contains(classes, w.Class) && c.Type != v1alpha1.ContainerInit &&
		w.Shape.QoS != corev1.PodQOSGuaranteed && s.lacksHistory(w, c, r) == "" && c.Profile.Steady(r) &&
		(r == cluster.CPU || (!s.preset.coversMemory && c.Profile.Leak == nil))
}

// DescribeLeak words a leak for a reason or a finding.
func DescribeLeak(leak *usage.Leak) string {
	return fmt.Sprintf("memory grows by about %s a day and does not level off", cluster.Memory.Format(leak.BytesPerDay))
}
