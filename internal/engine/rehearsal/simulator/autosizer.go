package simulator

import (
	"errors"
	"maps"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/autosize"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Autosizer is what an Autosizer has decided over a history.
type Autosizer struct {
	// Decisions is in order of time.
	Decisions []Decision
	// EvictAfter is how long a raise may wait before its pod is evicted, and the least time between two evictions in a workload.
	EvictAfter time.Duration
}

// Decision gives the containers of a workload new sizes, by their names.
type Decision struct {
	// After is the time since the start of the simulation.
	After    time.Duration
	Workload *cluster.Workload
	Sizes    map[string]cluster.Size
}

// autosizerController carries out an Autosizer's decisions. It resizes running pods in place, and evicts a pod that needs
// a raise which it cannot get so. addPod gives the sizes to new pods.
type autosizerController struct {
	sim *simulation
	*Autosizer
	// waiting lists the workloads that have a pod without its sizes.
	waiting []*workload
}

// autosized is the last decision for a workload.
type autosized struct {
	sizes map[string]cluster.Size
	// decidedAt and evictedAt are the moments of that decision and of the last eviction.
	decidedAt, evictedAt time.Duration
}

// schedule sets a timer for each decision, and one that keeps retrying the resizes that wait.
func (c *autosizerController) schedule() {
	for _, decision := range c.Decisions {
		c.sim.at(decision.After, func() { c.decide(decision) })
	}
	c.retry()
}

func (c *autosizerController) retry() {
	c.waiting = slices.DeleteFunc(c.waiting, c.resizePods)
	c.sim.after(c.sim.stepLength, c.retry)
}

func (c *autosizerController) decide(decision Decision) {
	w := c.sim.workloads[decision.Workload.Index]
	w.autosized.sizes = decision.Sizes
	w.autosized.decidedAt = c.sim.now
	if !c.resizePods(w) && !slices.Contains(c.waiting, w) {
		c.waiting = append(c.waiting, w)
	}
}

// resizePods brings a workload's pods as close to their sizes as it can, and reports whether all of them have those.
func (c *autosizerController) resizePods(w *workload) (done bool) {
	if w.Transient() { // Its pods are sized only when they are created.
		return true
	}
	done = true
	var all []map[string]cluster.Size
	for _, p := range slices.Clone(w.pods) {
		if p.phase >= terminating {
			continue
		}
		current := p.sizes()
		reachable := autosize.InPlace(p.shape, current, w.autosized.sizes, c.sim.scenario.Cluster.Minor)
		if !maps.Equal(reachable, current) && errors.Is(c.sim.resizePod(p, reachable), errNoRoom) {
			_ = c.sim.resizePod(p, autosize.WithoutRaisedRequests(reachable, current)) // A Guaranteed pod cannot have only its limits raised.
		}
		current = p.sizes()
		all = append(all, current)
		if !maps.Equal(current, w.autosized.sizes) {
			done = false
			c.evictIfNeeded(p)
		}
	}
	if w.hpa != nil {
		for i, target := range w.Targets {
			w.hpa.metrics[i].targetPercent = autosize.TargetPercent(w.Workload, target, all...)
		}
	}
	return done
}

// sizes returns the requests and limits of the pod's long-running containers, by their names.
func (p *pod) sizes() map[string]cluster.Size {
	sizes := map[string]cluster.Size{}
	for i := range p.containers {
		sizes[p.containers[i].Name] = p.containers[i].Size
	}
	return sizes
}

// evictIfNeeded evicts a pod that suffers for lack of a raise, under the conditions of package autosize.
func (c *autosizerController) evictIfNeeded(p *pod) {
	s, w := c.sim, p.workload
	killed := slices.ContainsFunc(p.containers, func(c container) bool { return c.killedInStep > 0 })
	switch {
	case p.phase != started || p.PerNode || p.createdAt >= w.autosized.decidedAt || !p.needsRaise():
	case s.now-max(w.autosized.decidedAt, w.autosized.evictedAt) < c.EvictAfter:
	case p.ready && (w.ready < w.desired || (w.desired < 2 && !killed)):
	case len(disruption.WithoutBudgets(disruption.EvictionBlockers(s.scenario.Policy, p.Pod))) > 0 || s.budgets.whyNotEvictable(p) != "":
	case c.hasRoom(p):
		w.autosized.evictedAt = s.now
		s.log.podEvent(v1alpha1.EventReplaced, p, "it needs a larger size, which it cannot get in place")
		s.deletePod(p, s.scenario.PodStop, "was evicted for a larger size")
	}
}

// needsRaise reports whether a container uses more than it requests, or has been killed, and is to get more.
func (p *pod) needsRaise() bool {
	return slices.ContainsFunc(p.containers, func(c container) bool {
		wanted, use := p.workload.autosized.sizes[c.Name], c.sample.Current().Use
		overRequest := func(r cluster.Resource) bool {
			return wanted.Requests[r] > c.Requests[r] && use[r] > float32(c.Requests[r])
		}
		return overRequest(cpu) || overRequest(memory) || (wanted.Limits[memory] > c.Limits[memory] && c.killedInStep > 0)
	})
}

// hasRoom reports whether the replacement of a pod would get a node.
func (c *autosizerController) hasRoom(p *pod) bool {
	s := c.sim
	shape := p.shape.Resized(p.workload.autosized.sizes)
	fitsInPlaceOfIt := shape.Requests.Minus(p.shape.Requests).Within(s.model.Free(p.node.id))
	if fitsInPlaceOfIt || (s.scenario.Spec.Assume.Autoscaler != v1alpha1.AutoscalerNone && shape.Requests.Within(p.node.allocatable)) {
		return true
	}
	replacement := s.model.Add(placement.Pod{Pod: s.layout.Pod(p.Pod), Shape: shape})
	defer s.model.Remove(replacement)
	if int(replacement) == len(s.pods) {
		s.pods = append(s.pods, nil)
	}
	return s.model.Schedule(replacement) != placement.Nowhere
}
