package audit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// leastForRanks is how many workloads it takes before they need telling apart.
const leastForRanks = 5

// ranks is how the users' workloads stand by priority.
type ranks struct {
	// usual is the median of the online ones, and lowest the one that a preemption takes first. It may be nil.
	usual  int32
	lowest *cluster.Workload
}

func (a *auditor) isBatch(w *cluster.Workload) bool {
	return sizing.Classify(a.cluster, a.policy, w).Class == v1alpha1.ClassBatch
}

func (a *auditor) rank(workloads []*cluster.Workload) (r ranks) {
	online := slices.DeleteFunc(slices.Clone(workloads), func(w *cluster.Workload) bool { return a.isBatch(w) || !a.cluster.KnowsPriority(w.Replica) })
	slices.SortStableFunc(online, func(x, y *cluster.Workload) int { return cmp.Compare(x.Replica.Priority, y.Replica.Priority) })
	if len(online) > 0 {
		r.usual, r.lowest = online[(len(online)-1)/2].Replica.Priority, online[0]
	}
	return r
}

func (a *auditor) checkRanks(workloads []*cluster.Workload, r ranks) {
	differs := func(w *cluster.Workload) bool {
		return w.Replica.Priority != r.usual || !a.cluster.KnowsPriority(w.Replica)
	}
	if len(workloads) >= leastForRanks && !slices.ContainsFunc(workloads, differs) {
		a.about(cluster.Ref{Kind: "Cluster", Name: cmp.Or(a.cluster.Info.ID, "cluster")}).find(v1alpha1.RuleSinglePriority, warning,
			"Give critical services a higher PriorityClass, and batch a lower one.",
			"all %d workloads have priority %d, so preemption and eviction cannot tell them apart", len(workloads), r.usual)
	}
}

func (a *auditor) checkPriorityClass(w *cluster.Workload) {
	class := cmp.Or(w.TemplatePriorityClass, w.Replica.PriorityClass)
	if class == "" || a.cluster.HasPriorityClass(class) || !a.cluster.WouldShow("PriorityClass") {
		return
	}
	const fix = "Create the PriorityClass, or correct the name."
	if s := a.aboutWorkload(w); len(a.cluster.Nodes) == 0 {
		s.find(v1alpha1.RuleUnknownPriorityClass, warning, fix, "PriorityClass %q is not in the input, and without it no pod can be created", class)
	} else {
		s.find(v1alpha1.RuleUnknownPriorityClass, severe, fix, "PriorityClass %q does not exist, so no new pod can be created", class)
	}
}

func (a *auditor) checkPriority(w *cluster.Workload, r ranks) {
	s, pod := a.aboutWorkload(w), w.Replica
	if a.isBatch(w) {
		if r.lowest != nil && pod.Priority > r.lowest.Replica.Priority && a.cluster.KnowsPriority(pod) {
			s.find(v1alpha1.RuleBatchOutranksOnline, severe, "Give batch a PriorityClass under every online workload's, with preemptionPolicy: Never.",
				"it is batch, and its priority of %d is above the %d of %s", pod.Priority, r.lowest.Replica.Priority, r.lowest.Ref)
		}
		return
	}
	if pod.Priority > max(0, r.usual) && w.Shape.QoS != corev1.PodQOSGuaranteed && pod.PriorityClass != "system-node-critical" {
		s.find(v1alpha1.RuleWeakQoS, warning, "Make it Guaranteed; plan does for the class critical.",
			"its priority of %d is above the usual %d, but it is %s, and the kernel's OOM killer does not read priorities", pod.Priority, r.usual, w.Shape.QoS)
	}
}
