package guardrail

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// limitRange gives defaults to containers to come. It has no min, max or ratio, which would refuse colocated batch.
func (p *proposer) limitRange(ns *cluster.Namespace, workloads []*sizing.Workload) {
	const topic = v1alpha1.TopicLimitRange
	ref := cluster.Ref{APIVersion: "v1", Kind: "LimitRange", Namespace: ns.Name, Name: name}
	if len(ns.LimitRanges) > 0 {
		ref.Name = ns.LimitRanges[0].Name
		p.keep(topic, ref, "with two, which default wins is not defined")
		return
	}
	if p.unseen(topic, "LimitRange") {
		return
	}
	var defaults cluster.Size
	for r := range cluster.Resources {
		defaults.Requests[r], defaults.Limits[r] = p.defaults(workloads, r)
	}
	if defaults == (cluster.Size{}) {
		p.skip(topic, ref, "some containers have neither requests nor a history to size them by, and a default would be a guess for them")
		return
	}
	reason := "a container without requests gets the namespace's median"
	if defaults.Limits[cluster.Memory] > 0 {
		reason += ", and one without a memory limit its largest"
	} else {
		reason += "; there is no default memory limit, as it would reach containers that the plan leaves without one"
	}
	spec := corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: defaults.Requests.List(), Default: defaults.Limits.List()}}}
	change := manifest.Create(topic, ref, manifest.Of(&spec), "%s", reason)
	// A pod that got a default would make the plan stale for its workload.
	change.AfterSizes = anyContainer(workloads, today, func(c cluster.Container) bool {
		return lacks(c.Requests, defaults.Requests) || lacks(c.Limits, defaults.Limits)
	})
	p.add(change)
}

func today(w *sizing.Workload) *cluster.Shape   { return w.Shape }
func planned(w *sizing.Workload) *cluster.Shape { return w.After }

func anyContainer(workloads []*sizing.Workload, shape func(*sizing.Workload) *cluster.Shape, is func(cluster.Container) bool) bool {
	return slices.ContainsFunc(workloads, func(w *sizing.Workload) bool {
		return !w.Shape.Colocated() && slices.ContainsFunc(shape(w).Containers, is)
	})
}

func lacks(has, wanted cluster.Amounts) bool {
	return (has[cluster.CPU] == 0 && wanted[cluster.CPU] > 0) || (has[cluster.Memory] == 0 && wanted[cluster.Memory] > 0)
}

// defaults returns zero for one that would change what a planned pod needs of a node, or could kill it.
func (p *proposer) defaults(workloads []*sizing.Workload, r cluster.Resource) (request, limit int64) {
	var requests []int64
	most := int64(math.MaxInt64)
	for _, w := range workloads {
		if w.Shape.Colocated() {
			continue
		}
		for _, c := range w.After.Containers {
			switch {
			case c.Requests[r] > 0:
				requests = append(requests, c.Requests[r])
			case c.Type == v1alpha1.ContainerInit: // it has ended before the others start
				most = min(most, w.After.Requests[r])
			default:
				return 0, 0
			}
			limit = max(limit, c.Limits[r], c.Requests[r])
			if profile := p.Usage.Profile(w.Workload, c.Name); profile != nil && r == cluster.CPU {
				limit = max(limit, roundUp(r, profile.All[r].Peak*p.Policy.Sizing.LimitMargin))
			}
		}
	}
	if len(requests) == 0 {
		return 0, 0
	}
	if (r == cluster.CPU && !p.Policy.Guardrails.CPULimits) || (r == cluster.Memory && anyContainer(workloads, planned, func(c cluster.Container) bool { return c.Limits[r] == 0 })) {
		limit = 0
	}
	slices.Sort(requests)
	return min(requests[(len(requests)-1)/2], most), limit
}

// roundUp gives whole cores or Gi, and under four of them, eighths.
func roundUp(r cluster.Resource, amount float64) int64 {
	unit := map[cluster.Resource]float64{cluster.CPU: cluster.Core, cluster.Memory: cluster.GiB}[r]
	if amount < 4*unit {
		unit /= 8
	}
	return int64(math.Ceil(amount/unit) * unit)
}

// quota has room for every HPA's maximum and every rollout's surge at once, and a tenth more for pods that are ending.
func (p *proposer) quota(ns *cluster.Namespace, workloads []*sizing.Workload) {
	const topic, slack = v1alpha1.TopicQuota, 1.1
	ref := cluster.Ref{APIVersion: "v1", Kind: "ResourceQuota", Namespace: ns.Name, Name: name}
	need, needToday := p.need(workloads, planned), p.need(workloads, today)
	if len(ns.Quotas) > 0 {
		for _, q := range ns.Quotas {
			ref.Name = q.Name
			p.keep(topic, ref, "%s", judge(q, need))
		}
		return
	}
	if p.unseen(topic, "ResourceQuota") {
		return
	}
	// The API refuses a container that lacks a request which a quota counts. A default of ours supplies it.
	defaulted := p.changes[len(p.changes)-1]
	var hard cluster.Amounts
	limits := manifest.Object{}
	for r := range cluster.Resources {
		request, _ := p.defaults(workloads, r)
		supplied := request > 0 && defaulted.Topic == v1alpha1.TopicLimitRange && defaulted.Action == v1alpha1.ChangeCreate
		if need[r] > 0 && (supplied || !anyContainer(workloads, planned, func(c cluster.Container) bool { return c.Requests[r] == 0 })) {
			hard[r] = roundUp(r, slack*float64(need[r]))
			limits["requests."+string(r.Name())] = r.Quantity(hard[r]).String()
		}
	}
	if len(limits) == 0 {
		p.skip(topic, ref, "some containers have no requests, and a quota would refuse their pods")
		return
	}
	p.boundBatch(limits, ns, workloads, hard)
	change := manifest.Create(topic, ref, manifest.Object{"hard": limits},
		"it has room for every HPA's maximum and every rollout's surge at the planned sizes, and a tenth more")
	change.AfterSizes = !needToday.Within(need) || anyContainer(workloads, today, func(c cluster.Container) bool { return lacks(c.Requests, hard) })
	p.add(change)
}

// boundBatch adds the batch resources to the quota of a namespace that has batch. Without them its pods would no longer be converted.
// Converted pods get room for a run that overlaps the last, beside the room of the pods that may be converted later.
func (p *proposer) boundBatch(limits manifest.Object, ns *cluster.Namespace, workloads []*sizing.Workload, hard cluster.Amounts) {
	var converted cluster.Amounts
	for _, pod := range p.Cluster.Pods {
		if pod.Namespace == ns.Name && pod.Shape.Colocated() {
			converted = converted.Plus(cluster.Amounts{pod.Shape.Other[v1alpha1.ResourceBatchCPU], pod.Shape.Other[v1alpha1.ResourceBatchMemory]})
		}
	}
	labelled := ns.Class == v1alpha1.ClassBatch || slices.ContainsFunc(workloads, func(w *sizing.Workload) bool { return w.LabelledClass == v1alpha1.ClassBatch })
	if !labelled && converted == (cluster.Amounts{}) {
		return
	}
	for r, name := range []corev1.ResourceName{v1alpha1.ResourceBatchCPU, v1alpha1.ResourceBatchMemory} {
		if hard[r] > 0 {
			amount := colocation.BatchQuantity(cluster.Resource(r), hard[r]+2*converted[r])
			limits["requests."+string(name)] = amount.String()
		}
	}
}

func (p *proposer) need(workloads []*sizing.Workload, shape func(*sizing.Workload) *cluster.Shape) (need cluster.Amounts) {
	for _, w := range workloads {
		pods := max(w.Replicas()+w.ExtraReplicas(), w.Wanted, w.MaxReplicas, 1)
		switch {
		case w.Kind == "DaemonSet":
			pods = max(pods, len(p.Cluster.Nodes)) + 1
		case w.RunsToCompletion: // a run may overlap the last
			pods *= 2
		default:
			pods += max(1, w.Pace(pods).Surge)
		}
		requests := shape(w).Requests
		if w.RolloutBlocker != "" { // It keeps today's sizes until its next release.
			requests = requests.Max(w.Shape.Requests)
		}
		need = need.Plus(requests.Times(pods))
	}
	return need
}

func judge(q *cluster.Quota, need cluster.Amounts) string {
	for r := range cluster.Resources {
		if hard := *cmp.Or(q.Requests[r], &need[r]); hard < need[r] {
			return "it allows " + r.Format(float64(hard)) + " of " + r.String() + ", and the namespace needs " + r.Format(float64(need[r])) + " with every HPA at its maximum and every rollout under way"
		}
	}
	return "it has room for the planned requests, with their HPAs and rollouts"
}
