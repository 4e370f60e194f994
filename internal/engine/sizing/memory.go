package sizing

import (
	"fmt"
	"math"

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
	// Beside its heap, a JVM takes this share of it and this much more.
	nonHeapShare = 0.1
	nonHeapBytes = 192 * cluster.MiB
)

func (p *proposal) proposeMemory() {
	peak := p.c.Profile.PeakEver
	limited := p.todayLimit > 0 || p.class == v1alpha1.ClassCritical || p.policy.Sizing.MemoryLimits == v1alpha1.LimitsAdd
	p.leastLimit = int64(math.Ceil(peak))

	if why := p.whyTied(); why != "" {
		p.tied = true
		name := "peak"
		if limited {
			name = "limit = peak"
		}
		p.requestFrom(name, peak, p.policy.Sizing.LimitMargin, ", "+why)
		p.request = max(p.request, peak+paidSlack)
		if limited {
			p.limit = p.request
		}
	} else {
		if p.class == v1alpha1.ClassGateway {
			p.requestFrom("peak", p.levels.Peak, gatewayMargin, ", for a gateway")
		} else {
			p.requestByMethod()
		}
		if limited {
			p.proposeMemoryLimit(peak)
		}
	}
	if p.c.Heap != nil {
		p.coverHeap(peak)
	}
	p.coverKills(peak)
}

// whyTied returns why the memory request has to equal the limit, or "".
func (p *proposal) whyTied() string {
	switch {
	case p.guaranteed():
		return "for a Guaranteed pod"
	case p.c.Type == v1alpha1.ContainerInit:
		return "for an init container"
	case p.class == v1alpha1.ClassBatch:
		return "for batch"
	case p.class == v1alpha1.ClassMemoryHeavy:
		return "for a memory-heavy service"
	case p.preset.tiesMemory:
		return "under the safe preset"
	default:
		return ""
	}
}

// proposeMemoryLimit is generous where it lowers a limit, since that frees no
// node, and raises one only as far as the peak demands.
func (p *proposal) proposeMemoryLimit(peak float64) {
	margin := p.policy.Sizing.LimitMargin
	least := max(peak*margin, float64(smallest(cluster.Memory)))
	roomy, formula := roomyLimit(peak, p.levels.Median, p.margins.limit)
	switch {
	case p.byPercentile() || (p.todayLimit > 0 && p.todayLimit < least):
		p.limit = least
		p.note("limit = peak %s x %g", p.r.Format(peak), margin)
	case p.todayLimit > 0 && p.todayLimit <= roomy:
		p.limit = p.todayLimit
		p.note("limit stays: it is well above the peak of %s", p.r.Format(peak))
	default:
		p.limit = roomy
		p.note("limit = %s", formula)
	}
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
		floor = float64(heap.Bytes)*(1+nonHeapShare) + nonHeapBytes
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
	p.raiseLimit(floor, why)
	p.leastLimit = max(p.leastLimit, int64(min(floor, p.limit)))
}

// coverKills treats usage that ended in an OOM kill as a lower bound.
func (p *proposal) coverKills(peak float64) {
	kills, live := p.usage.OOMKills(p.w.Workload, p.c.Name)
	if kills == 0 {
		return
	}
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
