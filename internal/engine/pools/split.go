package pools

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// Input is a cluster at its planned sizes.
type Input struct {
	Cluster *cluster.Cluster
	// Usage may be nil.
	Usage  *usage.Usage
	Policy *policy.Policy
	Sizes  *sizing.Sizes
	// Pods are those that hold or need room.
	Pods []placement.Pod
}

// Splittable reports whether any node can be part of a split.
func (in *Input) Splittable() bool { return slices.ContainsFunc(in.Cluster.Nodes, plain) }

// Ceilings returns a pool's. Online pods move freely between general and mixed, so the two share the lower of theirs.
func (in *Input) Ceilings(pool string) [cluster.Resources]float64 {
	if pool != v1alpha1.PoolGeneral && pool != v1alpha1.PoolMixed {
		return in.Policy.Ceilings(pool)
	}
	general, mixed := in.Policy.Ceilings(v1alpha1.PoolGeneral), in.Policy.Ceilings(v1alpha1.PoolMixed)
	return [...]float64{min(general[cluster.CPU], mixed[cluster.CPU]), min(general[cluster.Memory], mixed[cluster.Memory])}
}

// plain reports whether a node is an ordinary worker. One that is set apart already stays as it is.
func plain(node *cluster.Node) bool {
	setApart := func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && t.Key != v1alpha1.PoolKey && !strings.HasPrefix(t.Key, "node.kubernetes.io/")
	}
	known := slices.Contains([]string{"", v1alpha1.PoolGeneral, v1alpha1.PoolMixed}, node.Labels[v1alpha1.PoolKey]) || dedicated(node.Labels[v1alpha1.PoolKey])
	return known && node.Worker() && node.GPUs == 0 && node.Labels[corev1.LabelOSStable] != "windows" && !slices.ContainsFunc(node.Taints, setApart)
}

// home returns the laxest pool that a workload tolerates in both resources, or "" for general. A critical one tolerates
// no overcommit of either. A memory-heavy one tolerates that of CPU, and little of memory, so memory decides.
// It also says why one that should be in a dedicated pool is not.
func (in *Input) home(w *sizing.Workload) (pool, stays string) {
	if selected := w.Replica.Constraints.NodeSelector[v1alpha1.PoolKey]; selected != "" {
		return map[bool]string{true: selected}[dedicated(selected)], ""
	}
	pool = map[v1alpha1.Class]string{v1alpha1.ClassCritical: v1alpha1.PoolIsolated, v1alpha1.ClassMemoryHeavy: v1alpha1.PoolMemoryHeavy}[w.Class]
	if pool == "" || !w.Current() || !in.Policy.Shows(w.Workload) || w.Replica.PerNode {
		return "", ""
	}
	if !in.Policy.MayChange(w.Workload) || (w.Kind != "Deployment" && w.Kind != "StatefulSet") {
		return "", "its template is not to be patched, or was not read"
	}
	if _, possible := disruption.Paced(w.Workload); !possible {
		return "", "its rollout would break its disruption budget"
	}
	for _, pod := range w.LivePods() {
		if blockers := disruption.EvictionBlockers(in.Policy, pod); len(blockers) > 0 {
			return "", blockers[0].Message
		}
		if pod.Node != nil && !plain(pod.Node) {
			return "", "it runs on node " + pod.NodeName + ", which is set apart"
		}
	}
	return pool, ""
}

// Split chooses each pool's nodes. A dedicated pool gets what its pods and its ceilings need and
// some spares, as the search for nodes to retire takes back what is too much. A node keeps a pool that it has.
func (in *Input) Split(l *Layout, spares int) {
	for _, w := range in.Sizes.Workloads {
		if pool, _ := in.home(w); pool != "" {
			l.memberOf[w.Ref] = pool
		}
	}
	for _, node := range in.Cluster.Nodes {
		if pool := node.Labels[v1alpha1.PoolKey]; pool != "" && plain(node) {
			l.poolOf[node.Name] = pool
		}
	}
	for _, pool := range []string{v1alpha1.PoolIsolated, v1alpha1.PoolMemoryHeavy} {
		if slices.ContainsFunc(in.Pods, func(p placement.Pod) bool { return l.memberOf[p.Workload.Ref] == pool }) {
			in.dedicate(l, pool, spares)
		}
	}
	for _, node := range in.Cluster.Nodes {
		// Online pods run in mixed as they do in general, so the two are one until the kept nodes are known.
		if plain(node) && !dedicated(l.poolOf[node.Name]) {
			l.poolOf[node.Name] = v1alpha1.PoolGeneral
		}
	}
}

// draft is a dedicated pool that is being given nodes.
type draft struct {
	cluster *cluster.Cluster
	// offered is in order of preference.
	chosen, offered []placement.NodeID
	// held counts the members that run on each node today.
	held map[placement.NodeID]int
}

func (in *Input) dedicate(l *Layout, pool string, spares int) {
	// In the model every node on offer is in the pool, so that a spread over zones sees them all.
	trial, d := NewLayout(l.reserves), &draft{held: map[placement.NodeID]int{}}
	trial.memberOf = l.memberOf
	for i, node := range in.Cluster.Nodes {
		pinned := func(pod *cluster.Pod) bool {
			return !pod.PerNode && len(disruption.EvictionBlockers(in.Policy, pod)) > 0
		}
		switch has := l.poolOf[node.Name]; {
		case has == pool:
			d.chosen, trial.poolOf[node.Name] = append(d.chosen, placement.NodeID(i)), pool
		case has == "" && plain(node) && node.Ready && !node.Cordoned && !slices.ContainsFunc(node.Pods, pinned):
			d.offered, trial.poolOf[node.Name] = append(d.offered, placement.NodeID(i)), pool
		}
	}
	var pods, daemons []placement.Pod
	var exposure cluster.Amounts
	for _, p := range in.Pods {
		if p.PerNode {
			daemons = append(daemons, p)
		} else if l.memberOf[p.Workload.Ref] == pool && !p.Terminating {
			if p.Node != nil {
				d.held[placement.NodeID(p.Node.Index)]++
			}
			p.Pod, p.Extra, exposure = trial.Pod(p.Pod), true, exposure.Plus(in.Usage.Exposure(p.Workload, p.Shape))
			pods = append(pods, p)
		}
	}
	slices.SortStableFunc(pods, func(a, b placement.Pod) int {
		return cmp.Compare(b.Shape.Requests.Share(exposure), a.Shape.Requests.Share(exposure))
	})
	d.cluster = trial.Cluster(in.Cluster)
	had, model := len(d.chosen), placement.New(d.cluster, slices.Concat(pods, daemons))
	d.rank()
	for i := range pods {
		n := model.FirstFit(placement.PodID(i), d.chosen, nil)
		if n == placement.Nowhere {
			n = d.take(model.FirstFit(placement.PodID(i), d.offered, nil))
		}
		model.Bind(placement.PodID(i), n)
	}
	for len(d.offered) > 0 && d.exceeds(exposure, in.Policy.Ceilings(pool)) {
		d.take(d.offered[0])
	}
	for ; spares > 0 && len(d.offered) > 0 && len(d.chosen) > had; spares-- {
		d.take(d.offered[0])
	}
	for _, n := range d.chosen {
		l.poolOf[in.Cluster.Nodes[n].Name] = pool
	}
}

// rank prefers the zone in which the pool has the fewest nodes, and then the node from which the fewest members must move.
func (d *draft) rank() {
	inZone := map[string]int{}
	for _, n := range d.chosen {
		inZone[d.cluster.Nodes[n].Zone]++
	}
	slices.SortFunc(d.offered, func(a, b placement.NodeID) int {
		return cmp.Or(cmp.Compare(inZone[d.cluster.Nodes[a].Zone], inZone[d.cluster.Nodes[b].Zone]), cmp.Compare(d.held[b], d.held[a]), cmp.Compare(a, b))
	})
}

func (d *draft) take(n placement.NodeID) placement.NodeID {
	if n != placement.Nowhere {
		d.chosen, d.offered = append(d.chosen, n), slices.DeleteFunc(d.offered, func(other placement.NodeID) bool { return other == n })
		d.rank()
	}
	return n
}

func (d *draft) exceeds(exposure cluster.Amounts, ceilings [cluster.Resources]float64) bool {
	for _, n := range d.chosen {
		exposure = exposure.Minus(d.cluster.Nodes[n].Scaled(ceilings).Allocatable)
	}
	return !exposure.Within(cluster.Amounts{})
}
