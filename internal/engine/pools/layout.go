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

// Layout lays a split and kubelet settings over a cluster. It is not safe for concurrent use.
type Layout struct {
	// poolOf is by node, and memberOf has only the workloads of dedicated pools.
	poolOf   map[string]string
	memberOf map[cluster.Ref]string
	// reserves is whether kubelets get the proposed settings.
	reserves bool
	// selecting remembers the constraints of members, so that replicas go on sharing theirs.
	selecting map[*cluster.Constraints]*cluster.Constraints
}

// NewLayout returns one with no split.
func NewLayout(reserves bool) *Layout {
	return &Layout{poolOf: map[string]string{}, memberOf: map[cluster.Ref]string{}, reserves: reserves, selecting: map[*cluster.Constraints]*cluster.Constraints{}}
}

// Adopted returns the layout that a plan counts on.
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

// Reserving returns the same split with the proposed kubelet settings.
func (l *Layout) Reserving() *Layout {
	with := *l
	with.reserves = true
	return &with
}

// Empty reports whether it changes nothing.
func (l *Layout) Empty() bool { return len(l.poolOf) == 0 && !l.reserves }

func dedicated(pool string) bool {
	return pool == v1alpha1.PoolIsolated || pool == v1alpha1.PoolMemoryHeavy
}

func taintOf(pool string) corev1.Taint {
	return corev1.Taint{Key: v1alpha1.PoolKey, Value: pool, Effect: corev1.TaintEffectNoSchedule}
}

func tolerationOf(pool string) corev1.Toleration {
	return corev1.Toleration{Key: v1alpha1.PoolKey, Operator: corev1.TolerationOpEqual, Value: pool, Effect: corev1.TaintEffectNoSchedule}
}

func labelled(set map[string]string, pool string) map[string]string {
	with := map[string]string{}
	maps.Copy(with, set)
	with[v1alpha1.PoolKey] = pool
	return with
}

// Cluster returns one with copies of the nodes. Its pods still point to the originals, of the same Index.
func (l *Layout) Cluster(c *cluster.Cluster) *cluster.Cluster {
	if l.Empty() {
		return c
	}
	laid := *c
	laid.Nodes = make([]*cluster.Node, len(c.Nodes))
	for i, original := range c.Nodes {
		node := *original
		if pool := l.poolOf[node.Name]; pool != "" {
			if node.Labels = labelled(node.Labels, pool); dedicated(pool) && !slices.Contains(node.Taints, taintOf(pool)) {
				node.Taints = append(slices.Clone(node.Taints), taintOf(pool))
			}
		}
		if l.reserves && configurable(original) {
			s := settingsFor(original)
			node.Allocatable, node.Kubelet = s.allocatable(original), &s.Kubelet
		}
		laid.Nodes[i] = &node
	}
	return &laid
}

// Pod returns a member as a copy that selects and tolerates its pool, and any other pod as it is.
func (l *Layout) Pod(pod *cluster.Pod) *cluster.Pod {
	pool := l.memberOf[pod.Workload.Ref]
	if pool == "" {
		return pod
	}
	if l.selecting[pod.Constraints] == nil {
		c := *pod.Constraints
		c.NodeSelector, c.Tolerations = labelled(c.NodeSelector, pool), append(slices.Clone(c.Tolerations), tolerationOf(pool))
		l.selecting[pod.Constraints] = &c
	}
	member := *pod
	member.Constraints = l.selecting[pod.Constraints]
	return &member
}

// Belongs reports whether the split leaves a pod on a node.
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
