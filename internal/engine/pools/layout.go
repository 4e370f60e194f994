// Package pools proposes how to divide nodes and workloads by their tolerance
// for overcommit, and what each pool's kubelets should hold back.
package pools

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Layout is a proposed change to a cluster: a pool for each node and workload, and new kubelet settings.
// It is not safe for concurrent use.
type Layout struct {
	// poolOf gives the pool of each node, by name.
	poolOf map[string]string
	// memberOf gives the pool of each workload that is in a dedicated pool, which is a tainted one. Those workloads are the
	// pool's members.
	memberOf map[cluster.Ref]string
	// setsKubelets is true if kubelets get the proposed reservations and eviction thresholds.
	setsKubelets bool
	// memberConstraints maps a member's constraints to a copy that selects its pool, so that replicas go on sharing one.
	memberConstraints map[*cluster.Constraints]*cluster.Constraints
}

// NewLayout returns a layout with no pools. If setsKubelets is true, it gives kubelets the proposed settings.
func NewLayout(setsKubelets bool) *Layout {
	return &Layout{
		poolOf: map[string]string{}, memberOf: map[cluster.Ref]string{}, setsKubelets: setsKubelets,
		memberConstraints: map[*cluster.Constraints]*cluster.Constraints{},
	}
}

// Adopted returns the layout of those of a plan's proposals that are adopted, which means that the plan counts on them
// being applied. The proposals are the split of the nodes into pools, and the kubelet settings.
func Adopted(p v1alpha1.Proposals) *Layout {
	l := NewLayout(p.Kubelets != nil && p.Kubelets.Adopted)
	if p.Split == nil || !p.Split.Adopted {
		return l
	}
	for _, pool := range p.Split.Pools {
		for _, node := range slices.Concat(pool.Nodes, pool.Replaced) {
			l.poolOf[node] = pool.Name
		}
		for _, workload := range pool.Workloads {
			l.memberOf[workload] = pool.Name
		}
	}
	return l
}

// WithKubeletSettings returns a layout with the same pools, and with the proposed kubelet settings.
func (l *Layout) WithKubeletSettings() *Layout {
	with := *l
	with.setsKubelets = true
	return &with
}

// Empty reports whether the layout changes nothing.
func (l *Layout) Empty() bool { return len(l.poolOf) == 0 && !l.setsKubelets }

// dedicated reports whether a pool is tainted, so that only its members run there.
func dedicated(pool string) bool {
	return pool == v1alpha1.PoolIsolated || pool == v1alpha1.PoolMemoryHeavy
}

func taintOf(pool string) corev1.Taint {
	return corev1.Taint{Key: v1alpha1.PoolKey, Value: pool, Effect: corev1.TaintEffectNoSchedule}
}

func tolerationOf(pool string) corev1.Toleration {
	return corev1.Toleration{Key: v1alpha1.PoolKey, Operator: corev1.TolerationOpEqual, Value: pool, Effect: corev1.TaintEffectNoSchedule}
}

// withPoolLabel returns a copy of some labels, with the label of a pool added.
func withPoolLabel(set map[string]string, pool string) map[string]string {
	with := map[string]string{}
	maps.Copy(with, set)
	with[v1alpha1.PoolKey] = pool
	return with
}

// Cluster returns a cluster whose nodes are copies with the layout's labels, taints and allocatable.
// Its pods still point to the original nodes, which have the same Index.
func (l *Layout) Cluster(c *cluster.Cluster) *cluster.Cluster {
	if l.Empty() {
		return c
	}
	changed := *c
	changed.Nodes = make([]*cluster.Node, len(c.Nodes))
	for i, original := range c.Nodes {
		node := *original
		if pool := l.poolOf[node.Name]; pool != "" {
			node.Labels = withPoolLabel(node.Labels, pool)
			if dedicated(pool) && !slices.Contains(node.Taints, taintOf(pool)) {
				node.Taints = append(slices.Clone(node.Taints), taintOf(pool))
			}
		}
		if l.setsKubelets && configurable(original) {
			s := settingsFor(original)
			node.Allocatable = s.allocatable(original)
			node.Kubelet = &s.Kubelet
		}
		changed.Nodes[i] = &node
	}
	return &changed
}

// Pod returns a copy of a member's pod that selects and tolerates its pool. It returns any other pod as it is.
func (l *Layout) Pod(pod *cluster.Pod) *cluster.Pod {
	pool := l.memberOf[pod.Workload.Ref]
	if pool == "" {
		return pod
	}
	if l.memberConstraints[pod.Constraints] == nil {
		c := *pod.Constraints
		c.NodeSelector = withPoolLabel(c.NodeSelector, pool)
		c.Tolerations = append(slices.Clone(c.Tolerations), tolerationOf(pool))
		l.memberConstraints[pod.Constraints] = &c
	}
	member := *pod
	member.Constraints = l.memberConstraints[pod.Constraints]
	return &member
}

// Belongs reports whether a pod may stay on a node once both are in their pools.
func (l *Layout) Belongs(pod *cluster.Pod, node *cluster.Node) bool {
	pool, wanted := l.poolOf[node.Name], l.memberOf[pod.Workload.Ref]
	return pool == wanted || (wanted == "" && (!dedicated(pool) || pod.Constraints.Tolerating(taintOf(pool)) != nil))
}

// Lacking says what of a plan's adopted split a cluster does not have yet, or returns "".
func Lacking(c *cluster.Cluster, p v1alpha1.Proposals) string {
	l := Adopted(p)
	for _, node := range c.Nodes {
		if pool := l.poolOf[node.Name]; dedicated(pool) && !node.FromKarpenter() && node.Labels[v1alpha1.PoolKey] != pool {
			return "node " + node.Name + " is not in pool " + pool
		}
	}
	for _, w := range c.Workloads {
		if pool := l.memberOf[w.Ref]; pool != "" && w.Replica.Constraints.NodeSelector[v1alpha1.PoolKey] != pool {
			return w.String() + " does not select pool " + pool
		}
	}
	return ""
}
