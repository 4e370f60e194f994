package rehearsal

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/online"
	"plimsoll.dev/plimsoll/internal/engine/reservation"
)

// This file does the API server's part for custom resources: it lays them over the defaults, and checks their ranges.
// TestController, in test/e2e, compares the two.

func (s *script) resolvePool(p *problems) {
	s.pool = &v1alpha1.ColocationPoolSpec{ColocationSettings: colocation.Defaults()}
	s.pool.Mode = v1alpha1.ModeEnforce
	text, err := json.Marshal(cmp.Or(s.Assume.Colocation, s.pool))
	_, selectorErr := metav1.LabelSelectorAsSelector(&cmp.Or(s.Assume.Colocation, s.pool).NodeSelector)
	err = errors.Join(err, selectorErr, json.Unmarshal(text, s.pool))
	p.unless(err == nil, "assume.colocation: %w", err)

	pool, c, m := s.pool, s.pool.CPU, s.pool.Memory
	s.Assume.Colocation = pool
	percents := []int32{
		c.AdmitBelowPercent, c.EvictAbovePercent, c.GrowthPercent, c.TargetPercent, c.PressurePercent, pool.Prediction.Percentile,
		m.AdmitBelowPercent, m.EvictAbovePercent, m.GrowthPercent, m.TargetPercent, m.PressurePercent, m.CapPercent, m.EmergencyPercent,
	}
	p.unless(slices.Min(percents) > 0 && slices.Max(percents) <= 100, "assume.colocation: a percentage must be between 1 and 100")
	prediction := pool.Prediction
	p.unless(min(c.Period.Duration, m.Period.Duration, c.Window.Duration, m.Window.Duration, prediction.History.Duration) >= time.Second,
		"assume.colocation: a period, a window or a history must be at least 1s")
	p.unless(min(pool.CoolDown.Duration, prediction.WarmUp.Duration, cmp.Or(pool.MaxWait.Duration, time.Second)) >= time.Second,
		"assume.colocation: coolDown, warmUp and maxWait must be at least 1s")
	p.unless(min(c.EvictAfter.Duration, m.EvictAfter.Duration) >= 5*time.Second, "assume.colocation: evictAfter must be at least 5s")
	p.unless(c.AdmitBelowPercent < c.EvictAbovePercent && m.AdmitBelowPercent < m.EvictAbovePercent, "assume.colocation: admitBelowPercent must be under evictAbovePercent")
	p.unless(m.TargetPercent <= m.CapPercent, "assume.colocation.memory: targetPercent must not be over capPercent")
	p.unless(m.CapPercent < m.EmergencyPercent, "assume.colocation.memory: capPercent must be under emergencyPercent")
	p.unless(prediction.WarmUp.Duration <= prediction.History.Duration, "assume.colocation.prediction: warmUp must not be longer than history")
	p.unless(prediction.Percentile >= 50, "assume.colocation.prediction: percentile must be at least 50")
	p.unless(prediction.Deviations >= 1 && prediction.Deviations <= 10, "assume.colocation.prediction: deviations must be between 1 and 10")
	if soft := pool.SoftLimit; soft != nil {
		soft.PercentOfRequest = cmp.Or(soft.PercentOfRequest, 150)
		p.unless(soft.PercentOfRequest >= 100 && soft.PercentOfRequest <= 1000, "assume.colocation.softLimit: percentOfRequest must be between 100 and 1000")
	}
	p.unless(pool.Mode == v1alpha1.ModeEnforce, "assume.colocation: batch runs only in Enforce mode")
}

func (s *script) resolveOnline(p *problems) {
	given, pool := s.Assume.Online, online.Defaults()
	if pool.Mode = v1alpha1.ModeEnforce; given.Overcommit == nil {
		pool.Overcommit = nil
	}
	if given.HotNodes.Moves == nil {
		pool.HotNodes.Moves = nil
	}
	text, err := json.Marshal(given)
	_, selectorErr := metav1.LabelSelectorAsSelector(&given.NodeSelector)
	err = errors.Join(err, selectorErr, json.Unmarshal(text, &pool))
	p.unless(err == nil, "assume.online: %w", err)

	s.Assume.Online = &pool
	member := func(n *cluster.Node) bool { return online.PoolOf([]v1alpha1.OnlinePool{{Spec: pool}}, n.Labels) != nil }
	p.unless(err != nil || slices.ContainsFunc(s.cluster.Nodes, member), "assume.online selects no node")
	p.unless(pool.Mode == v1alpha1.ModeEnforce, "assume.online: a pool does something only in Enforce mode")
	hot := pool.HotNodes
	for _, band := range []v1alpha1.HeatBand{hot.CPU, hot.Memory} {
		p.unless(0 < band.CoolBelowPercent && band.CoolBelowPercent < band.HotAbovePercent && band.HotAbovePercent <= 100,
			"assume.online.hotNodes: coolBelowPercent must be under hotAbovePercent, and both between 1 and 100")
	}
	p.unless(hot.Window.Duration >= time.Second && hot.Window.Duration <= time.Hour, "assume.online.hotNodes.window must be between 1s and 1h")
	if m := hot.Moves; m != nil {
		p.unless(m.After.Duration >= time.Second && m.PerHour >= 1 && m.PerHour <= 50, "assume.online.hotNodes.moves: after must be at least 1s, and perHour between 1 and 50")
	}
	if o := pool.Overcommit; o != nil {
		p.unless(min(o.CPU, o.MaxCPU, o.Memory) >= 1 && max(o.CPU, o.MaxCPU) <= 4 && o.Memory <= 1.5, "assume.online.overcommit: a ratio must be between 1 and 4 for CPU, or 1.5 for memory")
		p.unless(o.Step >= 0.01 && o.Step <= 0.5, "assume.online.overcommit.step must be between 0.01 and 0.5")
		p.unless(min(o.QuietPeriod.Duration, o.BusyFor.Duration) >= time.Second, "assume.online.overcommit: quietPeriod and busyFor must be at least 1s")
		p.unless(o.BusyPercent >= 1 && o.BusyPercent <= 100 && o.BatchEvictionsPerHour >= 1 && o.BatchEvictionsPerHour <= 20,
			"assume.online.overcommit: busyPercent must be between 1 and 100, and batchEvictionsPerHour between 1 and 20")
		p.unless(o.Signal == nil, "assume.online.overcommit.signal cannot be rehearsed, as a history has none; leave it out")
	}
}

func (s *script) resolveReservation(p *problems, spec *v1alpha1.ReservationSpec) {
	before := len(*p)
	spec.TTL.Duration = p.duration("reserve.ttl", new(v1alpha1.Duration(spec.TTL.Duration)), 24*time.Hour)
	for name, amount := range spec.Requests {
		if amount.AsApproximateFloat64() > mostBytes || (name == cpu.Name() && amount.AsApproximateFloat64() > mostCores) {
			p.unless(false, "reserve: an amount is more than any machine has")
			break
		}
	}
	r := &v1alpha1.Reservation{Spec: *spec}
	err := reservation.Check(r)
	p.unless(err == nil, "reserve: %w", err)
	p.unless(len(spec.Requests) > 0, "reserve: it needs requests")
	p.unless(spec.Node == "" || s.cluster.Node(spec.Node) != nil, "reserve: node %q not found", spec.Node)
	p.unless(err != nil || slices.ContainsFunc(s.cluster.Pods, func(pod *cluster.Pod) bool { return reservation.Selects(r, pod.Namespace, pod.Labels) }),
		"reserve: its owners' namespace and selector match no pod")
	if len(*p) == before {
		s.placeholders[spec] = placeholderDemand(spec, len(s.placeholders)+1, s.nextWorkloadIndex())
		s.added = append(s.added, s.placeholders[spec])
	}
}
