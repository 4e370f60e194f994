package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	// gatewayMargin multiplies a gateway's memory peak, which grows with its connections.
	gatewayMargin = 1.2
	// widestLimit is the most that a swinging container's limit is above its peak.
	widestLimit = 2.5
	// A small container's limit is at least this far above its peak: the first
	// where that costs nothing, the second where the request has to follow.
	freeSlack = 256 * cluster.MiB
	paidSlack = 32 * cluster.MiB
	// Beside its heap or its cache, a program takes this share of it and this much more.
	nonHeapShare = 0.1
	nonHeapBytes = 192 * cluster.MiB
)

func (p *proposal) proposeMemory() {
	peak := max(p.c.Profile.PeakEver, p.levels.Peak)
	limited := p.todayLimit > 0 || p.class == v1alpha1.ClassCritical || p.policy.Sizing.MemoryLimits == v1alpha1.LimitsAdd
	p.leastLimit = int64(math.Ceil(p.c.Profile.PeakEver))
	covered := p.whyCovered()
	switch {
	case covered != "" && limited && p.limitFollowsRequest():
		p.tied = true
		p.requestFrom("limit = peak", peak, p.policy.Sizing.LimitMargin, ", "+covered)
		p.request = max(p.request, peak+paidSlack)
		p.limit = p.request
	case covered != "":
		p.coverPeakMemory(peak, covered)
	case p.class == v1alpha1.ClassGateway:
		p.requestFrom("peak", p.levels.Peak, gatewayMargin, ", for a gateway")
	default:
		p.requestByMethod()
	}
	if limited && !p.tied {
		p.proposeMemoryLimit(peak)
	}
	if p.c.Heap != nil {
		p.coverHeap(peak)
	}
	p.coverSettings(peak, covered != "")
	p.coverKills(peak)
}

// coverPeakMemory requests more than the container has used, and leaves its limit to proposeMemoryLimit.
func (p *proposal) coverPeakMemory(peak float64, why string) {
	if shift := p.c.Profile.Shifts[cluster.Memory]; shift != nil && shift.Factor < 1 {
		peak = p.levels.Peak
	}
	p.requestFrom("peak", peak, p.policy.Sizing.LimitMargin, ", "+why)
	p.request = max(p.request, peak+paidSlack)
}

// tightens reports whether the policy lowers memory limits even where that buys nothing.
func (p *proposal) tightens() bool {
	return p.byPercentile() || p.policy.Sizing.MemoryLimits == v1alpha1.LimitsTighten
}

// limitFollowsRequest reports whether the limit equals a request that covers the peak. A Guaranteed pod frees room in
// no other way. Nor does a runtime that sizes its heap from its limit, since it would grow past a lower request.
func (p *proposal) limitFollowsRequest() bool {
	return p.guaranteed() || p.tightens() || p.todayLimit == 0 || (p.c.Heap != nil && p.c.Heap.Fraction > 0)
}

// proposeMemoryAfterKill raises the memory of a container that is being killed, and has too little history to be sized.
func (p *proposal) proposeMemoryAfterKill(lack string) {
	p.note("%s, so it can only grow", lack)
	p.request, p.limit, p.held = p.todayRequest, p.todayLimit, true
	p.tied = p.todayLimit > 0 && p.w.Shape.QoS == corev1.PodQOSGuaranteed
	peak := p.todayRequest
	if profile := p.c.Profile; profile != nil && p.usage.Implausible(profile, cluster.Memory) == "" {
		peak = max(peak, profile.PeakEver)
	}
	p.coverKills(peak)
}

// whyCovered returns why the memory request has to be above the peak, or "".
func (p *proposal) whyCovered() string {
	switch {
	case p.guaranteed():
		return "for a Guaranteed pod"
	case p.c.Type == v1alpha1.ContainerInit:
		return "for an init container"
	case p.class == v1alpha1.ClassBatch:
		return "for batch"
	case p.class == v1alpha1.ClassMemoryHeavy:
		return "for a memory-heavy service"
	case p.preset.coversMemory:
		return "under the safe preset"
	default:
		return ""
	}
}

// proposeMemoryLimit raises a limit only as far as the peak demands. It lowers
// one only for a reason, because a lower limit frees no node and can cause kills.
func (p *proposal) proposeMemoryLimit(peak float64) {
	margin := p.policy.Sizing.LimitMargin
	least := max(peak*margin, float64(smallest(cluster.Memory)))
	roomy, formula := roomyLimit(peak, p.levels.Median, p.margins.limit)
	why := cmp.Or(p.w.confined, p.whyLimitHoldsRequest())
	switch {
	case p.byPercentile() || (p.todayLimit > 0 && p.todayLimit < least):
		p.limit = least
		p.note("limit = peak %s x %g", p.r.Format(peak), margin)
	case p.todayLimit == 0 || (p.tightens() && p.todayLimit > roomy):
		p.limit = roomy
		p.note("limit = %s", formula)
	case why != "" && p.todayLimit > roomy:
		p.limit = roomy
		p.note("limit = %s, because %s", formula, why)
	default:
		p.limit = p.todayLimit
		p.note("limit stays: it is well above the peak of %s, and a lower one would free nothing", p.r.Format(peak))
	}
}

// whyLimitHoldsRequest returns why today's limit would keep the request from falling, or "".
func (p *proposal) whyLimitHoldsRequest() string {
	for _, lr := range p.cluster.Namespaces[p.w.Namespace].LimitRanges {
		if ratio := lr.MaxRatio[cluster.Memory]; ratio > 0 && p.todayLimit > ratio*p.request {
			return fmt.Sprintf("LimitRange %q bounds its ratio to the request", lr.Name)
		}
	}
	return ""
}

// roomyLimit gives more room to a container whose peak is far above its
// median: one that has swung before is the likeliest to set a new peak.
func roomyLimit(peak, median, margin float64) (limit float64, formula string) {
	factor := max(margin, min(widestLimit, margin*peak/max(1, median)))
	if peak*factor < peak+freeSlack {
		return peak + freeSlack, fmt.Sprintf("peak %s + %s", cluster.Memory.Format(peak), cluster.Memory.Format(freeSlack))
	}
	return peak * factor, fmt.Sprintf("peak %s x %.2f (the margin, widened by how far it swings)", cluster.Memory.Format(peak), factor)
}

// coverHeap keeps room for all that a JVM may yet take, however little it has used.
func (p *proposal) coverHeap(peak float64) {
	heap, today := *p.c.Heap, p.todayLimit
	if today == 0 {
		today = p.todayRequest
	}
	var floor float64
	var why string
	switch {
	case heap.Bytes > 0:
		floor = withOverhead(float64(heap.Bytes))
		if today > float64(heap.Bytes) || p.limit == 0 {
			floor = min(floor, today) // it lives within this now
		}
		why = fmt.Sprintf("the JVM's heap is fixed at %s", p.r.Format(float64(heap.Bytes)))
	case heap.Fraction > 0 && p.limit > 0:
		// A lower limit means a smaller heap, which must still hold the whole
		// peak. A higher one means a larger heap, which the JVM would fill.
		floor = max(peak/heap.Fraction, heap.Fraction*p.todayLimit*(1+nonHeapShare))
		why = fmt.Sprintf("the JVM's heap is %.0f%% of the limit", 100*heap.Fraction)
		if p.todayLimit > 0 {
			floor = min(floor, p.todayLimit)
		}
		if peak <= p.todayLimit && p.limit > p.todayLimit {
			p.limit, p.request = p.todayLimit, min(p.request, p.todayLimit)
			p.note("not raised: %s, and would grow with it", why)
		}
	case heap.Fraction == 0:
		floor, why = today, "the JVM's heap setting cannot be read"
	}
	if heap.Bytes > 0 && floor <= max(p.limit, p.request) {
		p.note("that is enough: %s", why)
	}
	if p.limit == 0 {
		p.raiseRequest(floor, why)
		return
	}
	p.floorLimit(floor, why)
	if !p.tied && p.whyCovered() != "" { // The JVM will grow into its heap, so the node must have that room.
		p.raiseRequest(floor, why)
	}
}

// withOverhead returns the memory that a program takes in all, given the amount that it manages itself.
func withOverhead(managed float64) float64 { return managed*(1+nonHeapShare) + nonHeapBytes }

// coverSettings keeps the limit from falling under what the program was told that it may use. If the
// request is meant to cover the peak, it also covers the amounts that the program will grow into.
func (p *proposal) coverSettings(peak float64, covered bool) {
	settings := &p.c.Settings
	if settings.Unrecorded {
		p.keepLimit("this snapshot did not record its program's settings")
	}
	var told, fills float64
	var names []string
	for _, setting := range settings.Memory {
		switch {
		case setting.Bytes > 0:
			told += float64(setting.Bytes)
			names = append(names, fmt.Sprintf("%s is %s", setting.Name, p.r.Format(float64(setting.Bytes))))
			if setting.Fills {
				fills += float64(setting.Bytes)
			}
		case setting.Fraction > 0: // A lower limit means a smaller heap, which must still hold the whole peak.
			floor := max(withOverhead(peak)/setting.Fraction, withOverhead(setting.Fraction*p.todayLimit))
			p.floorLimit(min(floor, cmp.Or(p.todayLimit, floor)), fmt.Sprintf("%s is %.0f%% of the limit", setting.Name, 100*setting.Fraction))
		default:
			p.floorLimit(cmp.Or(p.todayLimit, p.todayRequest), setting.Name+" is not known")
		}
	}
	if told == 0 {
		return
	}
	heap := p.heapBytes()
	floor := withOverhead(told + heap)
	if !slices.ContainsFunc(settings.Memory, func(s cluster.MemorySetting) bool { return !s.Volume }) && heap == 0 {
		floor = max(floor, told+peak) // The program needs its own memory beside the files.
	}
	why := strings.Join(names, ", and ")
	p.floorLimit(min(floor, cmp.Or(p.todayLimit, floor)), why)
	if covered && fills > 0 {
		p.raiseRequest(min(withOverhead(fills+heap), p.todayRequest), why)
	}
}

// heapBytes returns the most that the container's JVM heap may be today, or 0 without one.
func (p *proposal) heapBytes() float64 {
	if p.c.Heap == nil {
		return 0
	}
	return float64(p.c.Heap.Bytes) + p.c.Heap.Fraction*p.todayLimit
}

// coverKills treats usage that ended in an OOM kill as a lower bound.
func (p *proposal) coverKills(peak float64) {
	kills, live := p.usage.OOMKills(p.w.Workload, p.c.Name)
	if kills == 0 {
		if p.c.Profile != nil && p.c.Profile.HiddenRestarts {
			p.keepAtLeastToday("it has restarted, and nothing records whether it was OOM-killed")
		}
		return
	}
	p.constrained = true
	p.note("it was OOM-killed (kills seen: %d), so its usage is only a lower bound", kills)
	p.raiseRequest(p.todayRequest, "it must not shrink")
	if p.limit == 0 {
		p.raiseRequest(peak*p.policy.Sizing.LimitMargin, "it wanted more than it got")
		return
	}
	p.raiseLimit(p.todayLimit, "it must not shrink")
	p.leastLimit = max(p.leastLimit, p.c.Limits[cluster.Memory])
	// A kill of a pod that is gone, far under today's limit, was under an older one.
	if live > 0 || peak >= 0.8*p.todayLimit {
		demand := max(peak, p.todayLimit)
		p.raiseLimit(demand*p.policy.Sizing.LimitMargin, "it wanted more than it got")
		// How much more is unknown, so the request goes halfway to the new limit.
		p.raiseRequest(demand*(1+p.policy.Sizing.LimitMargin)/2, "it wanted more than it got")
	}
}
