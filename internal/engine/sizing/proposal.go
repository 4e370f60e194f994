package sizing

import (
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
}

// propose returns the values that the container's own history calls for.
func (s *Sizes) propose(w *Workload, c *Container, r cluster.Resource, class v1alpha1.Class) Value {
	why := s.exempt(w)
	if why == "" {
		why = s.lacksHistory(w, c, r)
	}
	if why == "" && r == cluster.Memory && c.Profile.Leak != nil {
		why = DescribeLeak(c.Profile.Leak) + ", and more memory would only delay the kill"
	}
	if why != "" {
		return Value{Request: c.Requests[r], Limit: c.Limits[r], held: true, Steps: []string{"unchanged: " + why}}
	}

	p := &proposal{
		Sizes: s, w: w, c: c, r: r, class: class, levels: c.Profile.All[r],
		todayRequest: float64(c.Requests[r]), todayLimit: float64(c.Limits[r]),
	}
	if r == cluster.CPU {
		p.proposeCPU()
	} else {
		p.proposeMemory()
	}
	p.coverScaling()
	p.settle()
	return p.Value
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
	if p.request == p.todayRequest || p.tiny(p.Request, p.c.Requests[p.r]) {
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
