package audit

import (
	"fmt"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	// A request is set under a container's high, so only a median this far over it shows growth.
	outgrownRequest = 1.25
	// A limit is set well over the peak, so a peak this near it does.
	outgrownLimit = 0.9
)

type follower struct {
	*v1alpha1.Progress
	// recent is the history since the plan, and may be nil.
	recent *usage.Usage
}

// Progress compares a cluster with a saved plan. Usage may be nil.
func Progress(c *cluster.Cluster, u *usage.Usage, p *policy.Policy, plan *v1alpha1.Plan) (*v1alpha1.Progress, error) {
	if err := rollout.CheckCluster(c, plan); err != nil {
		return nil, err
	}
	f := &follower{Progress: &v1alpha1.Progress{Planned: plan.Saving.Share, Incidents: []v1alpha1.Observation{}, Drift: []v1alpha1.Observation{}}, recent: u}
	if plan.Coverage != nil {
		var err error
		f.Since = plan.Coverage.To
		if f.recent, err = u.After(f.Since); err != nil {
			return nil, err
		}
	}
	f.countNodes(c, p, plan)
	resized := map[*cluster.Workload]bool{}
	for i := range plan.Workloads {
		planned := &plan.Workloads[i]
		_, changed, err := cluster.PlannedSizes(planned)
		if err != nil {
			return nil, err
		}
		if w := c.Workload(planned.ObjectRef); w != nil {
			resized[w] = f.compare(w, planned, changed)
		} else if changed {
			f.Gone++
		}
	}
	for _, w := range c.Workloads {
		if p.Shows(w) && !w.Shape.Colocated() {
			f.incidents(w, resized[w])
		}
	}
	slices.SortStableFunc(f.Incidents, func(a, b v1alpha1.Observation) int { return rank(b.Resized) - rank(a.Resized) })
	return f.Progress, nil
}

func rank(b bool) int { return map[bool]int{true: 1}[b] }

func (f *follower) countNodes(c *cluster.Cluster, p *policy.Policy, plan *v1alpha1.Plan) {
	f.Realised = v1alpha1.Share{Nodes: plan.Before.Nodes - len(c.Nodes), Monthly: plan.Before.MonthlyCost}
	for _, node := range c.Nodes {
		f.Realised.Monthly -= p.NodeCost(node)
	}
	for _, verdict := range plan.Nodes {
		if node := c.Node(verdict.Name); node != nil && node.Cordoned && verdict.Action == v1alpha1.ActionRetire {
			f.Cordoned = v1alpha1.Share{Nodes: f.Cordoned.Nodes + 1, Monthly: f.Cordoned.Monthly + p.NodeCost(node)}
		}
	}
	f.Realised.Monthly, f.Cordoned.Monthly = policy.Cents(f.Realised.Monthly), policy.Cents(f.Cordoned.Monthly)
}

// compare reports whether a workload has the sizes that the plan changed it to.
func (f *follower) compare(w *cluster.Workload, plan *v1alpha1.WorkloadPlan, changed bool) (resized bool) {
	previous, planned := w.Has(plan)
	switch resized = planned && changed; {
	case resized:
		f.Applied++
	case previous && changed:
		f.Waiting++
	}
	drift := func(kind v1alpha1.ObservationKind, container, format string, args ...any) {
		f.Drift = append(f.Drift, v1alpha1.Observation{Kind: kind, Workload: w.Ref, Resized: resized, Message: fmt.Sprintf("container %q: ", container) + fmt.Sprintf(format, args...)})
	}
	for _, c := range plan.Containers {
		size, now, profile := cluster.SizeIn(c.Size), w.Shape.Container(c.Name), f.recent.Profile(w, c.Name)
		if now == nil {
			drift(v1alpha1.ObservedEdit, c.Name, "it is gone")
			continue
		}
		if !previous && !now.Is(size) {
			drift(v1alpha1.ObservedEdit, c.Name, "it has %s, and the plan gave it %s", now.Size, size)
		}
		for r := range cluster.Resources {
			if profile == nil || profile.All[r].Steps == 0 || c.Type == v1alpha1.ContainerInit || !changed {
				continue
			}
			switch levels, request, limit := profile.All[r], float64(size.Requests[r]), float64(size.Limits[r]); {
			case r == cluster.Memory && limit > 0 && levels.Peak > outgrownLimit*limit:
				drift(v1alpha1.ObservedGrowth, c.Name, "its memory has peaked at %s, and the plan's limit is %s", r.Format(levels.Peak), r.Format(limit))
			case request > 0 && levels.Median > outgrownRequest*request:
				drift(v1alpha1.ObservedGrowth, c.Name, "its usual %s use is %s, and the plan's request is %s", r, r.Format(levels.Median), r.Format(request))
			}
		}
	}
	return resized
}

func (f *follower) incidents(w *cluster.Workload, resized bool) {
	observe := func(kind v1alpha1.ObservationKind, count int, format string, args ...any) {
		if count > 0 {
			f.Incidents = append(f.Incidents, v1alpha1.Observation{Kind: kind, Workload: w.Ref, Resized: resized, Message: fmt.Sprintf(format, append(args, count)...)})
		}
	}
	pods := func(is func(*cluster.Pod) bool) int {
		return len(slices.DeleteFunc(slices.Clone(w.Pods), func(p *cluster.Pod) bool { return !is(p) }))
	}
	since := func(at time.Time) bool { return at.IsZero() || at.After(f.Since) }
	for _, c := range w.Shape.Containers {
		kills := pods(func(p *cluster.Pod) bool { at, killed := p.OOMKilled[c.Name]; return killed && since(at) })
		if profile := f.recent.Profile(w, c.Name); profile != nil {
			if kills = max(kills, profile.OOMKills); profile.Throttled(c.Limits[cluster.CPU]) {
				observe(v1alpha1.ObservedThrottling, profile.Pods, "container %q is held back by its CPU limit (pods: %d)", c.Name)
			}
		}
		observe(v1alpha1.ObservedOOMKills, kills, "container %q was OOM-killed (kills seen: %d)", c.Name)
	}
	// An evicted pod does not say when it was, so one counts if it was made since.
	observe(v1alpha1.ObservedEvictions, pods(func(p *cluster.Pod) bool { return p.Evicted && since(p.Created) }), "the kubelet has evicted it (pods: %d)")
	observe(v1alpha1.ObservedCrashLoop, pods(func(p *cluster.Pod) bool { return p.CrashLooping && p.Live() }), "it is in a crash loop (pods: %d)")
	observe(v1alpha1.ObservedPending, pods((*cluster.Pod).Waiting), "it waits for a node (pods: %d)")
}
