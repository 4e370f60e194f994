package colocation

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file keeps the part of a node's History that an OnlinePool needs: the mean over the last few minutes of online use,
// which is the use of everything but batch pods. A node is hot once that mean is over the pool's upper threshold, and cool
// while it is under the lower one. A pool that makes moves evicts pods from its hot nodes.

// HotWindow is the time over which recent use is averaged, unless a node's OnlinePool sets another.
const HotWindow = 5 * time.Minute

func hotWindow(spec *v1alpha1.ColocationNodeSpec) time.Duration {
	if spec.HotNodes != nil {
		return spec.HotNodes.Window.Duration
	}
	return HotWindow
}

// addRecent records the node's online use. If the reading has samples of online pods, it also records those, and
// forgets the pods that are gone.
func (h *History) addRecent(reading *Reading, online cluster.Amounts, window time.Duration) {
	before := h.Recent
	if before == nil || reading.OnlineSampleSpan > 0 {
		h.Recent = make(map[types.UID]*[cluster.Resources]Series, len(before))
	}
	add := func(uid types.UID, span time.Duration, use cluster.Amounts) {
		h.Recent[uid] = before[uid]
		if h.Recent[uid] == nil {
			h.Recent[uid] = new([cluster.Resources]Series)
		}
		for r := range cluster.Resources {
			h.Recent[uid][r] = h.Recent[uid][r].add(reading.Time, span, window, recentSlots, use[r])
		}
	}
	add("", reading.Span, online)
	for _, p := range reading.Pods {
		if reading.OnlineSampleSpan > 0 && !p.Batch {
			add(p.UID, reading.OnlineSampleSpan, p.Use)
		}
	}
}

// recent returns the mean use of a pod over the window for hot nodes, or with the empty UID that of the node.
func (h *History) recent(uid types.UID) cluster.Amounts {
	return cluster.Amounts{h.Recent[uid][cluster.CPU].mean(), h.Recent[uid][cluster.Memory].mean()}
}

// reportRecent adds the node's recent use to a report, once a whole window has been seen. If the node is not cool and
// its pool makes moves, it also lists the pods that use most.
func (h *History) reportRecent(spec *v1alpha1.ColocationNodeSpec, reading *Reading, into *v1alpha1.OnlineUse) {
	const maxListed = 32
	if h.Recent == nil || reading.Time.Sub(h.Since) < hotWindow(spec) {
		return
	}
	into.Recent = new(measured(h.recent("")))
	hot := spec.HotNodes
	allocatable := cluster.AmountsIn(spec.Allocatable)
	if hot == nil || hot.Moves == nil || h.recent("").Within(cluster.Amounts{
		PercentOf(allocatable[cluster.CPU], hot.CPU.CoolBelowPercent), PercentOf(allocatable[cluster.Memory], hot.Memory.CoolBelowPercent),
	}) {
		return
	}
	for _, p := range reading.Pods {
		if h.Recent[p.UID] != nil && !p.Leaving && p.Namespace != "" {
			into.Pods = append(into.Pods, v1alpha1.PodUse{Namespace: p.Namespace, Name: p.Name, Use: measured(h.recent(p.UID))})
		}
	}
	slices.SortStableFunc(into.Pods, func(a, b v1alpha1.PodUse) int {
		return cmp.Compare(cluster.AmountsIn(b.Use).Share(allocatable), cluster.AmountsIn(a.Use).Share(allocatable))
	})
	into.Pods = into.Pods[:min(len(into.Pods), maxListed)]
}
