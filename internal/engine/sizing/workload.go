package sizing

import (
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Workload is the recommendation for one workload. The embedded Workload describes it as it is today.
type Workload struct {
	*cluster.Workload
	Classification
	// Containers is in the order of the workload's Shape.
	Containers []*Container
	// After holds the containers and resources of a pod made after the plan. Shape holds today's.
	After *cluster.Shape
	// HPAPercents holds the new utilization of each of the workload's HPA Targets, in the same order.
	HPAPercents []int32
	// SuggestedPercents holds the utilizations that go with the containers' suggestions. It is nil if no operator or
	// autoscaler owns a size.
	SuggestedPercents []int32
	// GuaranteeCost is how much more the pod of a workload of the class critical, which is made Guaranteed, requests
	// than it would without that class. It is nil for the other classes.
	GuaranteeCost *cluster.Amounts

	// RolloutBlocker is why the pods must not be replaced, or "". New sizes then wait for the workload's next
	// release.
	RolloutBlocker string

	// minAllowed and maxAllowed are the policy's bounds on requests. Zero is no bound.
	minAllowed, maxAllowed cluster.Amounts
	// demand is the number of pods over the history. It is nil if today's pods are all that the workload needs.
	demand *usage.Demand
	// coverPeak holds, for each resource, why the request must cover the peak, or "".
	coverPeak [cluster.Resources]string
	// lowerLimitReason is why the memory limits are lowered to protect other pods on the node, or "".
	lowerLimitReason string
	// smallestNode is the allocatable of the smallest node that the workload runs on.
	smallestNode cluster.Amounts
	// ceilings limits how far requests and limits may rise above today's, where a quota or the cluster has no room for
	// more.
	ceilings [cluster.Resources]ceiling
	// frozen is why the workload must keep today's sizes, or "".
	frozen string
	// unseenMember says which pod of a StatefulSet has no history, or is "".
	unseenMember string
}

// Changed reports whether any container's size differs from today's.
func (w *Workload) Changed() bool {
	return slices.ContainsFunc(w.Containers, func(c *Container) bool { return c.changed(cluster.CPU) || c.changed(cluster.Memory) })
}

// ShapeOf returns the shape that one of the workload's pods has after the plan, given its shape today.
// Pods from before the last rollout may differ from the workload's own Shape.
func (w *Workload) ShapeOf(today *cluster.Shape) *cluster.Shape {
	switch {
	case !w.Changed():
		return today
	case today == w.Shape:
		return w.After
	default:
		return today.Resized(w.NewSizes())
	}
}

// ExtraReplicas counts the pods that a workload needs at other times and does not have now. A plan made at night must
// leave room for the day.
func (w *Workload) ExtraReplicas() int {
	most := 0
	if w.demand != nil {
		most = w.demand.Base + w.demand.Extra.Max()
	}
	if w.Kind == "CronJob" && !w.Suspended && most == 0 { // The history shows no run, but one will come.
		const mostParallel = 1000
		most = min(max(1, w.SpecReplicas), mostParallel)
	}
	return max(0, most-len(w.LivePods()))
}

// keepToday puts one resource back to today's values in every container that changed it.
func (w *Workload) keepToday(r cluster.Resource, format string, args ...any) {
	for _, c := range w.Containers {
		if c.changed(r) {
			c.keepToday(r, format, args...)
		}
	}
	w.reshape()
}

// reshape brings After up to date with the containers' values.
func (w *Workload) reshape() {
	w.After = w.Shape
	if w.Changed() {
		w.After = w.Shape.Resized(w.NewSizes())
	}
}

// NewSizes returns the planned requests and limits of each container, by its name.
func (w *Workload) NewSizes() map[string]cluster.Size {
	sizes := make(map[string]cluster.Size, len(w.Containers))
	for _, c := range w.Containers {
		sizes[c.Name] = c.After()
	}
	return sizes
}

// Container is the recommendation for one container. The embedded Container has today's size.
type Container struct {
	*cluster.Container
	// Profile summarises the container's usage history. It is nil if the container has none.
	Profile *usage.Profile
	// Values holds the new request and limit of each resource.
	Values [cluster.Resources]Value
	// Suggestion is set if the size has to be changed through another object, such as an operator's resource.
	Suggestion *v1alpha1.Suggestion
}

// After returns the container's size after the plan.
func (c *Container) After() cluster.Size {
	var size cluster.Size
	for r, v := range c.Values {
		size.Requests[r], size.Limits[r] = v.Request, v.Limit
	}
	return size
}

// Reason returns the explanation of the container's new values as one line.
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

// keepToday puts one resource back to today's values.
func (c *Container) keepToday(r cluster.Resource, format string, args ...any) {
	v := &c.Values[r]
	v.Request, v.Limit = c.Requests[r], c.Limits[r]
	v.setByConstraint = true
	v.note("unchanged: "+format, args...)
}

// Value is one resource's request and limit, and how they came about.
type Value struct {
	// Request and Limit are in millicores or bytes. Zero means not set.
	Request, Limit int64
	// Steps explains the values, with one clause for each rule that affected them.
	Steps []string

	// equalsLimit is whether the request must equal the limit.
	equalsLimit bool
	// wholeCPUs is whether the values must be whole CPUs, as the static CPU manager requires.
	wholeCPUs bool
	// leastLimit is the lowest limit that the container can live with. No constraint may go under it.
	leastLimit int64
	// setByConstraint is set if a constraint, and not the usage, decided the request. The request may then be too low.
	setByConstraint bool
	// Quota names the ResourceQuota that keeps the values from rising further, if one does.
	Quota string
}

// note adds a step to the explanation.
func (v *Value) note(format string, args ...any) {
	v.Steps = append(v.Steps, fmt.Sprintf(format, args...))
}
