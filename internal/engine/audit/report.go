// Package audit describes a cluster as it is today: where its capacity goes,
// and what is risky.
package audit

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// hotUtilization is where a node counts as hot, for either resource.
const hotUtilization = 0.85

// Report measures the cluster. Usage may be nil, and then what depends on it is absent.
func Report(c *cluster.Cluster, u *usage.Usage, p *policy.Policy) (*v1alpha1.Report, error) {
	l := newLedger(c, u, p)
	if err := l.measure(); err != nil {
		return nil, err
	}
	l.count()

	report := &v1alpha1.Report{
		TypeMeta: v1alpha1.NewTypeMeta(v1alpha1.KindReport),
		Cluster:  Info(c, u),
		Scope:    p.Scope,
		Prices:   p.PriceBasis(c),
		Total:    v1alpha1.GroupReport{Nodes: len(c.Nodes), Load: l.load(l.total)},
		Pools:    groups(l, l.pools),
		Nodes:    l.nodeReports(),

		Namespaces: groups(l, l.namespaces),
		Workloads:  l.workloadReports(),
		QoS:        groups(l, l.qos),
		Pods:       podReports(c, p),
		Warnings:   append(Warnings(c, u, p), idleIgnores(c)...),
	}
	if u != nil {
		report.Coverage = &u.Coverage
	}
	l.audit(report)
	return report, nil
}

// Info describes the cluster, with what the history shows to be missing from it.
func Info(c *cluster.Cluster, u *usage.Usage) v1alpha1.ClusterInfo {
	info := c.Info
	if u != nil && u.Unread != "" && len(c.Nodes) > 0 {
		info.Incomplete = cmp.Or(info.Incomplete, "the history has pod "+u.Unread+" running, and nothing of its namespace was read")
	}
	return info
}

func groups[K ~string](l *ledger, accounts map[K]*account) []v1alpha1.GroupReport {
	reports := []v1alpha1.GroupReport{}
	for _, name := range slices.Sorted(maps.Keys(accounts)) {
		if a := accounts[name]; a.pods > 0 || a.nodes > 0 || a.measured() {
			reports = append(reports, v1alpha1.GroupReport{Name: string(name), Nodes: a.nodes, Load: l.load(a)})
		}
	}
	return reports
}

func (l *ledger) nodeReports() []v1alpha1.NodeReport {
	reports := make([]v1alpha1.NodeReport, len(l.cluster.Nodes))
	for i, node := range l.cluster.Nodes {
		load := l.load(&l.nodes[i])
		reports[i] = v1alpha1.NodeReport{
			Name: node.Name, Pool: l.policy.Pool(node), Zone: node.Zone, InstanceType: node.InstanceType,
			Hot: isHot(load.CPU) || isHot(load.Memory), Load: load,
		}
	}
	return reports
}

func isHot(load v1alpha1.ResourceLoad) bool {
	return load.Utilization != nil && *load.Utilization >= hotUtilization
}

func (l *ledger) workloadReports() []v1alpha1.WorkloadReport {
	reports := []v1alpha1.WorkloadReport{}
	for i, w := range l.cluster.Workloads {
		if l.shown[i] {
			reports = append(reports, v1alpha1.WorkloadReport{
				ObjectRef: w.Ref,
				Class:     sizing.Classify(l.cluster, l.policy, w).Class,
				QoS:       w.Replica.QoS,
				Declared:  w.Declared > 0,
				Load:      l.load(&l.workloads[i]),
			})
		}
	}
	return reports
}

func podReports(c *cluster.Cluster, p *policy.Policy) []v1alpha1.PodReport {
	reports := []v1alpha1.PodReport{}
	for _, pod := range c.Pods {
		if p.Shows(pod.Workload) {
			reports = append(reports, v1alpha1.PodReport{
				Namespace: pod.Namespace, Name: pod.Name, Node: pod.NodeName, Phase: cmp.Or(pod.Phase, phaseOf(pod)),
				QoS: pod.QoS, Requests: pod.Shape.Requests.Total(), Workload: pod.Workload.Ref,
			})
		}
	}
	return reports
}

// phaseOf returns the phase that an API server gives a new pod, unless it has a node.
func phaseOf(pod *cluster.Pod) corev1.PodPhase {
	if pod.NodeName == "" {
		return corev1.PodPending
	}
	return ""
}
