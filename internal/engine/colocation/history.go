package colocation

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file records a node's online use, which is the use of everything on it but batch pods, and predicts the
// peak of that use.

// slots is the number of Slots in a series, whatever time the series covers. Over ten hours, each is five minutes
// long.
const slots = 120

// recentSlots is the number of Slots in a series of History.Recent.
const recentSlots = 20

// Slot sums up the samples of a stretch of time.
type Slot struct {
	// Start is when the slot begins, in seconds since 1970.
	Start int64
	// Seconds is the time that its samples cover. Mean and Peak are in millicores or bytes.
	Seconds, Mean, Peak float32
}

// Series is the use of one resource over time, oldest first.
type Series []Slot

// add records a sample that covers the span up to now, and drops the slots that are older than keep. The series has
// about parts slots.
func (s Series) add(now time.Time, span, keep time.Duration, parts int, amount int64) Series {
	if len(s) == 0 || now.Sub(time.Unix(s[len(s)-1].Start, 0)) >= max(keep/time.Duration(parts), time.Second) {
		s = append(s, Slot{Start: now.Unix()})
	}
	last, value := &s[len(s)-1], float32(amount)
	last.Seconds += float32(span.Seconds())
	last.Mean += (value - last.Mean) * float32(span.Seconds()) / last.Seconds
	last.Peak = max(last.Peak, value)
	cutoff := now.Add(-keep).Unix()
	for len(s) > 1 && s[0].Start <= cutoff {
		s = s[1:]
	}
	return s
}

// level returns the use that a slot counts as: the mean for CPU, and the peak for memory. A burst of CPU only delays a
// pod, but a burst of memory can kill one.
func (s Slot) level(r cluster.Resource) float64 {
	if r == cluster.CPU {
		return float64(s.Mean)
	}
	return float64(s.Peak)
}

// average returns the mean of a value over the slots, each weighted by the time that it covers.
func (s Series) average(of func(Slot) float64) float64 {
	var sum, seconds float64
	for _, slot := range s {
		sum += of(slot) * float64(slot.Seconds)
		seconds += float64(slot.Seconds)
	}
	if seconds == 0 {
		return 0
	}
	return sum / seconds
}

func (s Series) mean() int64 {
	return int64(s.average(func(slot Slot) float64 { return float64(slot.Mean) }))
}

// percentiles returns the given percentile of the slots' levels, and the 99th.
func (s Series) percentiles(r cluster.Resource, percent int32) (asked, p99 int64) {
	if len(s) == 0 {
		return 0, 0
	}
	// fromTop is the position of a percentile among the levels in falling order.
	fromTop := func(percent int32) int { return len(s) - (len(s)*int(percent)+99)/100 }
	// Only the few highest levels matter, and keeping those in order is much faster than sorting all.
	needed := fromTop(min(percent, 99)) + 1
	highest := make([]float64, 0, slots/2+2)
	for _, slot := range s {
		level := slot.level(r)
		if len(highest) < needed {
			highest = append(highest, level)
		} else if level <= highest[needed-1] {
			continue
		}
		i := len(highest) - 1
		for ; i > 0 && highest[i-1] < level; i-- {
			highest[i] = highest[i-1]
		}
		highest[i] = level
	}
	return int64(highest[fromTop(percent)]), int64(highest[fromTop(99)])
}

// History is a node's online use over time. Its size does not grow with the time that it covers.
type History struct {
	// Since is the time of the first reading.
	Since time.Time
	// Node is the node's online use over the time that the prediction looks back. Window is the same over the time whose
	// mean decides whether the node takes batch.
	Node, Window [cluster.Resources]Series
	// Tasks has the use of each online pod over the prediction's history. The empty UID has the use of the system's
	// processes.
	Tasks map[types.UID]*[cluster.Resources]Series
	// Recent has the use of each online pod over the window by which an OnlinePool judges whether a node is too busy. The
	// empty UID has the node's whole online use.
	Recent map[types.UID]*[cluster.Resources]Series
	// Floor is the peak that an earlier agent predicted, and InheritedHighest is the most memory that it saw in use.
	// They are lower bounds until FloorUntil.
	Floor            cluster.Amounts
	InheritedHighest int64
	FloorUntil       [cluster.Resources]time.Time
}

// Inherit takes the peaks from an earlier agent's last report, so that replacing an agent forgets none. The peak of
// memory lasts for a whole history, because the earlier agent may itself have inherited it a moment ago.
func (h *History) Inherit(report *v1alpha1.AgentReport, s *v1alpha1.ColocationSettings) {
	if report == nil || report.Online == nil {
		return
	}
	h.Floor = cluster.AmountsIn(report.Online.Peak)
	h.InheritedHighest = h.Floor[cluster.Memory]
	if highest := report.Online.HighestMemory; highest != nil {
		h.InheritedHighest = highest.Value()
	}
	h.FloorUntil[cluster.CPU] = report.Time.Add(min(report.Time.Sub(report.Online.Since.Time), s.Prediction.History.Duration))
	h.FloorUntil[cluster.Memory] = report.Time.Add(s.Prediction.History.Duration)
}

// addNode records the node's online use in Node and Window. After a gap longer than the whole history, Since starts again.
func (h *History) addNode(reading *Reading, online cluster.Amounts, s *v1alpha1.ColocationSettings) {
	keep := s.Prediction.History.Duration
	if node := h.Node[cluster.CPU]; len(node) == 0 || reading.Time.Sub(time.Unix(node[len(node)-1].Start, 0)) > keep+reading.Span {
		h.Since = reading.Time
	}
	for r := range cluster.Resources {
		h.Node[r] = h.Node[r].add(reading.Time, reading.Span, keep, slots, online[r])
		h.Window[r] = h.Window[r].add(reading.Time, reading.Span, rulesFor(s, r).Window.Duration, slots, online[r])
	}
}

// addTasks records each online pod's use, and forgets the pods that are gone. The node's own series still has their
// use.
func (h *History) addTasks(reading *Reading, s *v1alpha1.ColocationSettings) {
	tasks := make(map[types.UID]*[cluster.Resources]Series, len(h.Tasks))
	add := func(uid types.UID, use cluster.Amounts) {
		tasks[uid] = h.Tasks[uid]
		if tasks[uid] == nil {
			tasks[uid] = new([cluster.Resources]Series)
		}
		for r := range cluster.Resources {
			tasks[uid][r] = tasks[uid][r].add(reading.Time, reading.OnlineSampleSpan, s.Prediction.History.Duration, slots, use[r])
		}
	}
	add("", reading.System)
	for _, p := range reading.Pods {
		if !p.Batch {
			add(p.UID, p.Use)
		}
	}
	h.Tasks = tasks
}

// predict returns the predicted peak of online use. That is the larger of two estimates, after "Take it to the Limit"
// (EuroSys 2021): the sum of a percentile of each series in Tasks, and the node's mean plus some standard deviations. It
// also returns the node's P99, and the sum of its pods' P99s.
func (h *History) predict(now time.Time, s *v1alpha1.ColocationSettings) (peak, p99, podsP99 cluster.Amounts) {
	for r := range cluster.Resources {
		var sum int64
		for uid, task := range h.Tasks {
			usual, high := task[r].percentiles(r, s.Prediction.Percentile)
			sum += usual
			if uid != "" {
				podsP99[r] += high
			}
		}
		_, p99[r] = h.Node[r].percentiles(r, 99)
		mean := h.Node[r].average(func(slot Slot) float64 { return slot.level(r) })
		variance := h.Node[r].average(func(slot Slot) float64 { return (slot.level(r) - mean) * (slot.level(r) - mean) })
		peak[r] = max(sum, int64(mean+float64(s.Prediction.Deviations)*math.Sqrt(variance)))
		if now.Before(h.FloorUntil[r]) {
			peak[r] = max(peak[r], h.Floor[r])
		}
	}
	return peak, p99, podsP99
}

// highest returns the most online memory that has been in use, in bytes.
func (h *History) highest(now time.Time) (most int64) {
	if now.Before(h.FloorUntil[cluster.Memory]) {
		most = h.InheritedHighest
	}
	for _, slot := range h.Node[cluster.Memory] {
		most = max(most, int64(slot.Peak))
	}
	return most
}

// mean returns the mean online use over each resource's Window.
func (h *History) mean() (mean cluster.Amounts) {
	for r := range cluster.Resources {
		mean[r] = h.Window[r].mean()
	}
	return mean
}
