// Package sizing chooses each container's requests and limits.
//
// A size starts as a formula over the container's usage, which its workload's
// class selects. It then passes through each constraint that could make the
// change unsafe or inadmissible. Where one cannot be met, today's value stays.
// Every step leaves a sentence behind, and those sentences are the explanation.
package sizing

import (
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Sizes holds the outcome for every workload of a cluster.
type Sizes struct {
	// Workloads is indexed like Cluster.Workloads.
	Workloads []*Workload
	// Backtest is nil if no margins were chosen by one.
	Backtest *v1alpha1.Backtest

	cluster *cluster.Cluster
	usage   *usage.Usage
	policy  *policy.Policy
	preset  preset
	margins margins
	rooms   map[string][]cluster.Amounts
}

// Workload is the outcome for one workload.
type Workload struct {
	*cluster.Workload
	Classification
	// Containers is in the order of the workload's Shape.
	Containers []*Container
	// After is the shape of a pod made after the plan.
	After *cluster.Shape
	// Percents gives the new value of each of the workload's Targets.
	Percents []int32
	// GuaranteeCost is what a critical workload's pod requests above its inferred class's size.
	GuaranteeCost *cluster.Amounts

	// RolloutBlocker is why its pods must not be replaced, or "". New sizes then wait for its next release.
	RolloutBlocker string

	// minAllowed and maxAllowed are the policy's bounds on requests. Zero is no bound.
	minAllowed, maxAllowed cluster.Amounts
	// demand is nil if its present pods are all that it needs.
	demand *usage.Demand
	// coverPeak holds, for each resource, why the request must cover the peak, or "".
	coverPeak [cluster.Resources]string
	// confined is why its memory limits are lowered for a neighbour's sake, or "".
	confined string
	// node is the allocatable of the smallest node that the workload runs on.
	node cluster.Amounts
	// ceilings holds back raises that the cluster turned out to have no room for.
	ceilings [cluster.Resources]ceiling
	// frozen is why the workload may not change at all, if holding back its raises was not enough.
	frozen       string
	unseenMember string
}

// Container is the outcome for one container. The embedded one has today's size.
type Container struct {
	*cluster.Container
	// Profile is nil if the container has no history.
	Profile    *usage.Profile
	Values     [cluster.Resources]Value
	Suggestion *v1alpha1.Suggestion
}

// Value is one resource's request and limit, and how they came about.
type Value struct {
	Request, Limit int64
	Steps          []string

	// tied is whether the request must equal the limit.
	tied bool
	// whole is whether it must be whole CPUs.
	whole bool
	// leastLimit is what no constraint may take the limit under.
	leastLimit int64
	// held is set when today's values stay for a reason other than that they are right.
	held bool
	// Quota names the ResourceQuota that holds a raise back, if one does.
	Quota string
}

func (v *Value) note(format string, args ...any) {
	v.Steps = append(v.Steps, fmt.Sprintf(format, args...))
}

// Choose sizes every workload. Usage may be nil, and then nothing changes.
func Choose(c *cluster.Cluster, u *usage.Usage, p *policy.Policy) (*Sizes, error) {
	s := &Sizes{cluster: c, usage: u, policy: p, preset: presetOf(p.Preset)}
	s.rooms = s.roomsByPool()
	for _, w := range c.Workloads {
		s.Workloads = append(s.Workloads, s.newWorkload(w))
	}
	if err := s.chooseMargins(); err != nil {
		return nil, err
	}
	for _, w := range s.Workloads {
		s.size(w)
	}
	s.fitQuotas()
	return s, nil
}

func (s *Sizes) newWorkload(w *cluster.Workload) *Workload {
	sized := &Workload{Workload: w, Classification: Classify(s.cluster, s.policy, w), unseenMember: s.findUnseenMember(w)}
	sized.RolloutBlocker, sized.demand = disruption.RolloutBlocker(s.policy, w), s.usage.DemandOf(w)
	sized.minAllowed, sized.maxAllowed = s.policy.Bounds(w)
	for i := range w.Shape.Containers {
		c := &w.Shape.Containers[i]
		sized.Containers = append(sized.Containers, &Container{Container: c, Profile: s.usage.Profile(w, c.Name)})
	}
	if unread := s.cluster.Unread(w.Namespace, "ResourceQuota"); unread != "" {
		unknown := ceiling{why: unread + ", so more might be refused", limits: true}
		sized.ceilings = [cluster.Resources]ceiling{unknown, unknown}
	}
	for _, pod := range w.Pods {
		if pod.Node != nil && (sized.node == cluster.Amounts{} || pod.Node.Allocatable.Within(sized.node)) {
			sized.node = pod.Node.Allocatable
		}
	}
	return sized
}

// size works a workload out from the start. It can be run again after a ceiling is added.
func (s *Sizes) size(w *Workload) {
	if w.Class == v1alpha1.ClassCritical {
		s.sizeAs(w, w.Inferred)
		ordinary := w.After.Requests
		s.sizeAs(w, w.Class)
		w.GuaranteeCost = new(w.After.Requests.Minus(ordinary))
		return
	}
	s.sizeAs(w, w.Class)
}

func (s *Sizes) sizeAs(w *Workload, class v1alpha1.Class) {
	for _, c := range w.Containers {
		c.Suggestion = nil
		for r := range cluster.Resources {
			c.Values[r] = s.propose(w, c, r, class)
		}
	}
	if class == v1alpha1.ClassCritical {
		w.tieTheRest()
	}
	w.deferToOwners()
	w.applyCeilings(w.ceilings)
	s.fitNode(w)
	s.fitLimitRanges(w)
	w.retarget()
	s.keepQoS(w, class)
}

// Withhold takes back a workload's raised requests, or if it has none left,
// all of its changes. A pod from before the last rollout can grow without a raise.
func (s *Sizes) Withhold(workload *cluster.Workload, why string) {
	w, raised := s.Workloads[workload.Index], false
	for r := range cluster.Resources {
		if w.After.Requests[r] > w.Shape.Requests[r] && w.ceilings[r].why == "" {
			w.ceilings[r], raised = ceiling{why: why}, true
		}
	}
	if !raised {
		w.frozen = why
	}
	s.size(w)
	s.fitQuotas()
}

// After returns the container's size after the plan.
func (c *Container) After() cluster.Size {
	var size cluster.Size
	for r, v := range c.Values {
		size.Requests[r], size.Limits[r] = v.Request, v.Limit
	}
	return size
}

// Reason returns the container's steps as one line.
func (c *Container) Reason() string {
	cpu, memory := c.Values[cluster.CPU].Steps, c.Values[cluster.Memory].Steps
	if slices.Equal(cpu, memory) {
		return strings.Join(cpu, "; ")
	}
	return "CPU: " + strings.Join(cpu, "; ") + ". Memory: " + strings.Join(memory, "; ")
}

func (c *Container) changed(r cluster.Resource) bool {
	return c.Values[r].Request != c.Requests[r] || c.Values[r].Limit != c.Limits[r]
}

// hold puts one resource back to today's values.
func (c *Container) hold(r cluster.Resource, format string, args ...any) {
	v := &c.Values[r]
	v.Request, v.Limit, v.held = c.Requests[r], c.Limits[r], true
	v.note("unchanged: "+format, args...)
}

// hold puts one resource back to today's values in every container that changed it.
func (w *Workload) hold(r cluster.Resource, format string, args ...any) {
	for _, c := range w.Containers {
		if c.changed(r) {
			c.hold(r, format, args...)
		}
	}
	w.reshape()
}

// Changed reports whether any container's size differs from today's.
func (w *Workload) Changed() bool {
	return slices.ContainsFunc(w.Containers, func(c *Container) bool { return c.changed(cluster.CPU) || c.changed(cluster.Memory) })
}

func (w *Workload) reshape() {
	outdated := func(c *Container) bool { return w.After.Container(c.Name).Size != c.After() }
	if w.After != nil && w.Changed() && !slices.ContainsFunc(w.Containers, outdated) {
		return
	}
	w.After = nil
	w.After = w.ShapeOf(w.Shape)
}

// ShapeOf returns what one of the workload's pods asks for after the plan.
func (w *Workload) ShapeOf(today *cluster.Shape) *cluster.Shape {
	if !w.Changed() {
		return today
	}
	if today == w.Shape && w.After != nil {
		return w.After
	}
	sizes := make(map[string]cluster.Size, len(w.Containers))
	for _, c := range w.Containers {
		sizes[c.Name] = c.After()
	}
	return today.Resized(sizes)
}

// ReservedFor returns the shape that the plan keeps room for, for one of the workload's pods. That is
// its new shape. A pod that may not be restarted keeps its present requests too, if they are larger.
func (s *Sizes) ReservedFor(pod *cluster.Pod) *cluster.Shape {
	w := s.Workloads[pod.Workload.Index]
	if !w.Changed() || (w.RolloutBlocker == "" && disruption.RestartBlocker(s.policy, pod) == "") {
		return w.ShapeOf(pod.Shape)
	}
	larger := map[string]cluster.Size{}
	for _, c := range w.Containers {
		if today := pod.Shape.Container(c.Name); today != nil && !c.After().Requests.Within(today.Requests) {
			larger[c.Name] = cluster.Size{Requests: today.Requests.Max(c.After().Requests), Limits: today.Limits.Max(c.After().Limits)}
		}
	}
	if len(larger) == 0 {
		return pod.Shape
	}
	return pod.Shape.Resized(larger)
}

// Load returns what one of a workload's pods is expected to use where that is more than
// the shape requests: a container that was left alone may be asking for too little.
func (s *Sizes) Load(workload *cluster.Workload, shape *cluster.Shape) cluster.Amounts {
	w, load := s.Workloads[workload.Index], shape.Requests
	for _, c := range shape.Containers {
		profile := s.usage.Profile(workload, c.Name)
		if profile == nil || c.Type == v1alpha1.ContainerInit {
			continue
		}
		sized := slices.IndexFunc(w.Containers, func(other *Container) bool { return other.Name == c.Name })
		for r := range cluster.Resources {
			if sized >= 0 && !w.Containers[sized].Values[r].held {
				continue
			}
			// No backtest has shown that neighbours absorb its peaks, and running out of memory kills.
			level := profile.Current[r].High
			if r == cluster.Memory {
				level = profile.Current[r].Peak
			}
			load[r] += max(0, int64(level)-c.Requests[r])
		}
	}
	return load
}

// ExtraReplicas counts the pods that a workload needs at times and does not
// have now. A plan made at night must leave room for the day.
func (w *Workload) ExtraReplicas() int {
	most := 0
	if w.demand != nil {
		most = w.demand.Base + w.demand.Extra.Max()
	}
	if w.Kind == "CronJob" && !w.Suspended && most == 0 {
		const mostParallel = 1000
		most = min(max(1, w.Wanted), mostParallel)
	}
	return max(0, most-len(w.LivePods()))
}
