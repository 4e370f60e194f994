package sizing

import (
	"cmp"
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// proposal is one container's one resource while its formula is worked out.
type proposal struct {
	*Sizes
	w      *Workload
	c      *Container
	r      cluster.Resource
	class  v1alpha1.Class
	levels usage.Levels

	Value
	// request and limit are not yet rounded. A limit of zero is none.
	request, limit float64
	// todayRequest and todayLimit are zero if not set.
	todayRequest, todayLimit float64
	// constrained is whether the container was killed or throttled at today's size.
	constrained bool
}

// propose returns the values that the container's own history calls for.
func (s *Sizes) propose(w *Workload, c *Container, r cluster.Resource, class v1alpha1.Class) Value {
	unchanged := func(why string) Value {
		return Value{Request: c.Requests[r], Limit: c.Limits[r], held: true, Steps: []string{"unchanged: " + why}}
	}
	if why := s.exempt(w); why != "" {
		return unchanged(why)
	}
	p := &proposal{Sizes: s, w: w, c: c, r: r, class: class, todayRequest: float64(c.Requests[r]), todayLimit: float64(c.Limits[r])}
	_, recentKills := s.usage.OOMKills(w.Workload, c.Name)
	switch lack := cmp.Or(w.unseenMember, s.lacksHistory(w, c, r)); {
	case lack != "" && (r == cluster.CPU || recentKills == 0):
		return unchanged(lack)
	case lack != "":
		p.proposeMemoryAfterKill(lack)
	case r == cluster.Memory && c.Profile.Leak != nil:
		return unchanged(DescribeLeak(c.Profile.Leak) + ", and more memory would only delay the kill")
	default:
		p.proposeFromHistory()
	}
	p.coverScaling()
	p.settle()
	p.applyPolicyBounds()
	return p.Value
}

func (p *proposal) proposeFromHistory() {
	profile := p.c.Profile
	p.levels = profile.Current[p.r]
	if shift := profile.Shifts[p.r]; shift != nil {
		p.note("its use changed to %.2g times the earlier level on %s, so it is sized for the new level", shift.Factor, shift.Time.Format("Jan 2 at 15:04 MST"))
	}
	if p.r == cluster.CPU && profile.Uneven {
		p.note("its replicas are unequal, so it is sized for the busiest")
	}
	if p.r == cluster.CPU {
		p.proposeCPU()
	} else {
		p.proposeMemory()
	}
	if why := p.w.coverPeak[p.r]; why != "" {
		p.raiseRequest(p.levels.Peak, why)
	}
	if profile.MissesWeekdays {
		p.keepAtLeastToday("it has not been seen through a weekday")
	}
	p.keepExposedSizes()
}

// keepAtLeastToday lets the request and the limit rise, but not fall.
func (p *proposal) keepAtLeastToday(why string) {
	p.raiseRequest(p.todayRequest, why)
	p.keepLimit(why)
}

// keepLimit lets the limit rise, but not fall.
func (p *proposal) keepLimit(why string) { p.floorLimit(p.todayLimit, why) }

// floorLimit raises a limit to a floor, under which no later constraint may take it.
func (p *proposal) floorLimit(floor float64, why string) {
	if p.limit > 0 {
		p.raiseLimit(floor, why)
		p.leastLimit = max(p.leastLimit, int64(floor))
	}
}

// keepExposedSizes leaves alone a value that the program reads through the Downward API, because
// another value would make it behave differently. Only an OOM kill or throttling still raises it.
func (p *proposal) keepExposedSizes() {
	settings := &p.c.Settings
	limitAs, requestAs := settings.ExposedAs("limits", p.r), settings.ExposedAs("requests", p.r)
	if p.tied && p.limit > 0 {
		limitAs = cmp.Or(limitAs, requestAs)
	}
	if limitAs != "" {
		if !p.constrained || p.limit < p.todayLimit {
			p.limit = p.todayLimit
			p.note("limit stays: the program reads it as %s", limitAs)
		}
		p.leastLimit = max(p.leastLimit, int64(p.todayLimit))
		if p.tied && p.limit > 0 {
			p.request = p.limit
		}
		p.request = min(p.request, cmp.Or(p.limit, p.request))
	}
	if requestAs != "" && (!p.constrained || p.request < p.todayRequest) {
		p.request = p.todayRequest
		p.note("request stays: the program reads it as %s", requestAs)
	}
}

// applyPolicyBounds moves the request within minAllowed and maxAllowed. A limit follows only if it has to.
func (p *proposal) applyPolicyBounds() {
	least, most := p.w.minAllowed[p.r], p.w.maxAllowed[p.r]
	switch {
	case p.Request < least:
		p.Request = least
		if p.Limit > 0 && (p.tied || p.Limit < least) {
			p.Limit = max(p.Limit, least)
		}
		p.note("request raised to the policy's minAllowed of %s", p.r.Format(float64(least)))
	case most == 0 || p.Request <= most:
	case p.tied && p.Limit > 0 && p.guaranteed() && most < p.leastLimit:
		p.Request, p.Limit, p.held = p.c.Requests[p.r], p.c.Limits[p.r], true
		p.note("unchanged: the policy's maxAllowed of %s would put a Guaranteed pod's limit under what it needs", p.r.Format(float64(most)))
	default:
		p.Request, p.held = most, true
		p.tied = p.tied && p.guaranteed()
		if p.tied && p.Limit > 0 {
			p.Limit = most
		}
		p.note("request lowered to the policy's maxAllowed of %s", p.r.Format(float64(most)))
	}
}

func (p *proposal) guaranteed() bool {
	return p.class == v1alpha1.ClassCritical || p.w.Shape.QoS == corev1.PodQOSGuaranteed
}

func (p *proposal) byPercentile() bool { return p.policy.Sizing.Method == v1alpha1.MethodPercentile }

// requestFrom sets the request to a named level times a factor.
func (p *proposal) requestFrom(name string, level, factor float64, why string) {
	p.request = level * factor
	p.note("request = %s %s x %g%s", name, p.r.Format(level), factor, why)
}

// requestByMethod applies the policy's method, for the classes that have no rule of their own.
func (p *proposal) requestByMethod() {
	if sizing := p.policy.Sizing; p.byPercentile() {
		level := p.c.Profile.Quantile(p.r, sizing.Percentile/100)
		p.requestFrom("P"+strconv.FormatFloat(sizing.Percentile, 'f', -1, 64), level, sizing.RequestMargin, "")
		if !p.c.Profile.Steady(p.r) {
			p.raiseRequest(p.levels.Busy*sizing.RequestMargin, "its busiest replica uses about that much now")
		}
		return
	}
	m := p.margins.request[p.r]
	p.request = m.level(p.levels) * m.factor
	p.note("request = %s x %g", m.describe(p.r, p.levels), m.factor)
	p.raiseRequest(p.preset.ladders[p.r].burstFloor(p.r, p.levels, p.w.node), "its peak is too large for neighbours to absorb")
	if enough := unlessNeverExceeded(p.request, p.levels, p.todayRequest); enough < p.request {
		p.request = enough
		p.note("not raised: it never used more than today's request")
	}
}

func (p *proposal) raiseRequest(floor float64, why string) {
	if floor > p.request {
		p.request = floor
		p.note("request at least %s: %s", p.r.Format(floor), why)
	}
}

func (p *proposal) raiseLimit(floor float64, why string) {
	if floor > p.limit {
		p.limit = floor
		p.note("limit at least %s: %s", p.r.Format(floor), why)
	}
}

// settle rounds the values, and keeps today's where the change is too small to be worth a rollout.
func (p *proposal) settle() {
	p.request = max(p.request, float64(smallest(p.r)))
	if p.limit > 0 && (p.tied || p.todayLimit == 0) {
		p.limit = max(p.limit, p.request)
	}
	p.Request, p.Limit = p.round(p.request), p.round(p.limit)
	if p.limit == p.todayLimit || p.c.Limits[p.r] >= p.leastLimit && p.tiny(p.Limit, p.c.Limits[p.r]) {
		p.keep(&p.Limit, p.c.Limits[p.r], p.limit != p.todayLimit, "limit")
	}
	if p.tied && p.Limit > 0 {
		p.Request = p.Limit
		return
	}
	mustRise := p.w.coverPeak[p.r] != "" && p.Request > p.c.Requests[p.r]
	if p.request == p.todayRequest || (p.tiny(p.Request, p.c.Requests[p.r]) && !mustRise) {
		p.keep(&p.Request, p.c.Requests[p.r], p.request != p.todayRequest, "request")
	}
	if p.Limit > 0 && p.Request > p.Limit {
		p.Request = p.Limit
		p.note("request held to the limit")
	}
}

func (p *proposal) keep(value *int64, today int64, mention bool, name string) {
	if mention && *value != today {
		p.note("%s stays: %s is too small a change", name, p.r.Format(float64(*value)))
	}
	*value = today
}

func (p *proposal) tiny(value, today int64) bool {
	share, change := *p.policy.Sizing.MinChange, math.Abs(float64(value-today))
	return today > 0 && value > 0 && share > 0 && (change < share*float64(today) || change < float64(smallest(p.r)))
}

// smallest is the least request that is proposed, and the least change.
func smallest(r cluster.Resource) int64 {
	if r == cluster.CPU {
		return 10
	}
	return 16 * cluster.MiB
}

func (p *proposal) round(amount float64) int64 {
	if p.whole {
		return int64(math.Ceil(amount/cluster.Core)) * cluster.Core
	}
	return roundUp(p.r, amount)
}

// roundUp gives a figure that people would write, at most 1% higher for all but the smallest.
func roundUp(r cluster.Resource, amount float64) int64 {
	if amount == 0 {
		return 0
	}
	step := 1.0
	switch {
	case r == cluster.Memory:
		step = max(cluster.MiB, math.Exp2(math.Floor(math.Log2(amount))-7))
	case amount > 10*cluster.Core:
		step = 100
	case amount > cluster.Core:
		step = 10
	case amount > 500:
		step = 5
	}
	const roundoff = 1e-9 // so that 100 x 1.1 is 110
	return int64(math.Ceil(amount/step-roundoff) * step)
}
