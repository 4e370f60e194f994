package pools

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Outcome is a layout once nodes have been retired under it.
type Outcome struct {
	*Input
	*Layout
	// Kept holds the nodes that stay, as they are laid out. Placement is indexed like Pods.
	Kept      []*cluster.Node
	Placement []placement.NodeID
}

// DescribeSplit returns the split of the kept nodes.
func (o Outcome) DescribeSplit() *v1alpha1.Split {
	exposure, allocatable := map[string]cluster.Amounts{}, map[string]cluster.Amounts{}
	for i, n := range o.Placement {
		if pod := o.Pods[i]; n != placement.Nowhere && !pod.Shape.Colocated() {
			pool := o.poolOf[o.Input.Cluster.Nodes[n].Name]
			exposure[pool] = exposure[pool].Plus(o.Usage.Exposure(pod.Workload, pod.Shape))
		}
	}
	nodes := map[string][]*cluster.Node{}
	for _, node := range o.Kept {
		pool := o.poolOf[node.Name]
		nodes[pool], allocatable[pool] = append(nodes[pool], node), allocatable[pool].Plus(node.Allocatable)
	}
	nodes[v1alpha1.PoolGeneral], nodes[v1alpha1.PoolMixed] = o.mix(nodes[v1alpha1.PoolGeneral])

	split := &v1alpha1.Split{Pools: []v1alpha1.SplitPool{}}
	for _, name := range []string{v1alpha1.PoolGeneral, v1alpha1.PoolMixed, v1alpha1.PoolMemoryHeavy, v1alpha1.PoolIsolated} {
		if len(nodes[name]) == 0 {
			continue
		}
		pool, ceilings := o.describePool(name, nodes[name]), o.Ceilings(name)
		shared := o.poolOf[nodes[name][0].Name]
		pool.Ceilings = v1alpha1.Ratios{CPU: &ceilings[cluster.CPU], Memory: &ceilings[cluster.Memory]}
		pool.LimitOvercommit = exposure[shared].Over(allocatable[shared])
		split.Pools, split.Changes = append(split.Pools, pool), slices.Concat(split.Changes, o.selectors(pool), nodePools(pool, nodes[name]))
	}
	split.Changes = slices.Concat(o.daemonTolerations(split.Pools), split.Changes)
	for _, w := range o.Sizes.Workloads {
		if _, stays := o.home(w); stays != "" {
			split.Changes = append(split.Changes, manifest.Leave(v1alpha1.TopicPool, v1alpha1.ChangeSkip, w.Ref, "it is %s, but gets no pool of its own: %s", w.Class, stays))
		}
	}
	if len(nodes[v1alpha1.PoolMixed]) > 0 {
		ref := cluster.Ref{APIVersion: v1alpha1.APIVersion, Kind: "ColocationPool", Name: "plimsoll-" + v1alpha1.PoolMixed}
		spec := manifest.Object{"mode": v1alpha1.ModeObserve, "nodeSelector": manifest.Object{"matchLabels": labelled(nil, v1alpha1.PoolMixed)}}
		split.Changes = append(split.Changes, manifest.Create(v1alpha1.TopicColocation, ref, spec,
			"once its mode is Enforce, batch runs on what online pods leave of this pool; general stays online-only, to fall back on"))
	}
	return split
}

func (o Outcome) describePool(name string, nodes []*cluster.Node) v1alpha1.SplitPool {
	pool := v1alpha1.SplitPool{Name: name, Nodes: []string{}, Labels: labelled(nil, name)}
	for _, node := range nodes {
		switch {
		// Karpenter's present NodePools are general as they are. A label on one would have its nodes replaced.
		case o.Input.Cluster.Node(node.Name).Labels[v1alpha1.PoolKey] == name || (node.FromKarpenter() && name == v1alpha1.PoolGeneral):
			pool.Nodes, pool.Unchanged = append(pool.Nodes, node.Name), append(pool.Unchanged, node.Name)
		case !node.FromKarpenter():
			pool.Nodes = append(pool.Nodes, node.Name)
		default:
			pool.Replaced = append(pool.Replaced, node.Name)
		}
	}
	if dedicated(name) {
		pool.Taints = []corev1.Taint{taintOf(name)}
	}
	for _, w := range o.Input.Cluster.Workloads {
		if o.memberOf[w.Ref] == name {
			pool.Workloads = append(pool.Workloads, w.Ref)
		}
	}
	return pool
}

// mix picks the idlest general nodes, until they have room for all batch at once. At least half stay online-only.
func (o Outcome) mix(nodes []*cluster.Node) (general, mixed []*cluster.Node) {
	isMixed := func(n *cluster.Node) bool {
		return o.Input.Cluster.Node(n.Name).Labels[v1alpha1.PoolKey] == v1alpha1.PoolMixed
	}
	idle, targets := map[int]cluster.Amounts{}, colocation.Defaults()
	for _, node := range nodes {
		idle[node.Index] = node.Scaled([...]float64{float64(targets.CPU.TargetPercent) / 100, float64(targets.Memory.TargetPercent) / 100}).Allocatable
	}
	var batch cluster.Amounts
	for i, pod := range o.Pods {
		if !pod.Workload.Past && o.Sizes.Workloads[pod.Workload.Index].Class == v1alpha1.ClassBatch {
			batch = batch.Plus(pod.Shape.Requests)
		} else if n := int(o.Placement[i]); n >= 0 {
			idle[n] = idle[n].Minus(o.Usage.Padded(pod.Pod, pod.Shape))
		}
	}
	picked := map[*cluster.Node]bool{}
	for _, node := range slices.SortedStableFunc(slices.Values(nodes), func(a, b *cluster.Node) int {
		return cmp.Compare(idle[b.Index][cluster.Memory], idle[a.Index][cluster.Memory])
	}) {
		if picked[node] = !batch.Within(cluster.Amounts{}) && 2*(len(picked)+1) <= len(nodes); picked[node] {
			batch = batch.Minus(cluster.Amounts{max(0, idle[node.Index][cluster.CPU]), max(0, idle[node.Index][cluster.Memory])})
		}
	}
	chosenBefore := slices.ContainsFunc(nodes, func(n *cluster.Node) bool { return o.Input.Cluster.Node(n.Name).Labels[v1alpha1.PoolKey] != "" })
	for _, node := range nodes {
		if isMixed(node) || (picked[node] && !chosenBefore) {
			mixed = append(mixed, node)
		} else {
			general = append(general, node)
		}
	}
	return general, mixed
}

// selectors first lets a pool's members in, so that no taint ever leaves them without a place,
// and then sends them there. They fit there only at their planned sizes.
func (o Outcome) selectors(pool v1alpha1.SplitPool) (changes []v1alpha1.Change) {
	for _, ref := range pool.Workloads {
		w := o.Sizes.Workloads[o.Input.Cluster.Workload(ref).Index]
		if w.Replica.Constraints.NodeSelector[v1alpha1.PoolKey] != "" {
			continue
		}
		if w.Replica.Constraints.Tolerating(taintOf(pool.Name)) == nil {
			patch, before := tolerating(w.Template, tolerationOf(pool.Name))
			changes = append(changes, manifest.Patch(v1alpha1.TopicPool, ref, patch, before, "it is %s, so it tolerates the taint of pool %s", w.Class, pool.Name))
		}
		patch, before := manifest.Object{}, manifest.Object{}
		manifest.Set(patch, pool.Name, "spec", "nodeSelector", v1alpha1.PoolKey)
		manifest.Set(before, nil, "spec", "nodeSelector", v1alpha1.PoolKey)
		change := manifest.Patch(v1alpha1.TopicPool, ref, patch, before, "it is %s, so it runs in pool %s", w.Class, pool.Name)
		change.AfterSizes = true
		changes = append(changes, change)
	}
	return changes
}

// tolerating repeats the tolerations that a template has, since a patch replaces the whole list.
func tolerating(template *corev1.PodTemplateSpec, t corev1.Toleration) (patch, before manifest.Object) {
	patch, before = manifest.Object{}, manifest.Object{}
	manifest.Set(patch, manifest.List(append(slices.Clone(template.Spec.Tolerations), t)), "spec", "tolerations")
	manifest.Set(before, manifest.List(template.Spec.Tolerations), "spec", "tolerations")
	return patch, before
}

// daemonTolerations covers the system's DaemonSets too: without one, a pod that ends on a tainted node is not replaced.
func (o Outcome) daemonTolerations(pools []v1alpha1.SplitPool) (changes []v1alpha1.Change) {
	for _, w := range o.Input.Cluster.Workloads {
		barred := func(pod *cluster.Pod) bool {
			return slices.ContainsFunc(pools, func(p v1alpha1.SplitPool) bool {
				return dedicated(p.Name) && pod.Constraints.Tolerating(taintOf(p.Name)) == nil && (slices.Contains(p.Nodes, pod.NodeName) || slices.Contains(p.Replaced, pod.NodeName))
			})
		}
		switch {
		case !w.Replica.PerNode || w.Static || !slices.ContainsFunc(w.LivePods(), barred):
		case w.Kind != "DaemonSet" || w.Template == nil || w.Operated():
			changes = append(changes, manifest.Leave(v1alpha1.TopicPool, v1alpha1.ChangeSkip, w.Ref, "its template cannot be patched; make it tolerate %s before any node is tainted", v1alpha1.PoolKey))
		default:
			patch, before := tolerating(w.Template, corev1.Toleration{Key: v1alpha1.PoolKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
			changes = append(changes, manifest.Patch(v1alpha1.TopicPool, w.Ref, patch, before, "it runs on every node, so it must tolerate the pools' taints"))
		}
	}
	return changes
}

// nodePools returns the NodePool from which Karpenter buys a pool's nodes, like those that it stands for.
func nodePools(pool v1alpha1.SplitPool, nodes []*cluster.Node) []v1alpha1.Change {
	if len(pool.Replaced) == 0 {
		return nil
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *cluster.Node) bool { return !n.FromKarpenter() })
	ref := cluster.Ref{APIVersion: "karpenter.sh/v1", Kind: "NodePool", Name: "plimsoll-" + pool.Name}
	class := nodeClassOf(nodes[0])
	if class == nil {
		return []v1alpha1.Change{manifest.Leave(v1alpha1.TopicPool, v1alpha1.ChangeSkip, ref,
			"no label of node %s names its node class; copy its NodePool, and add the pool's label and taints", nodes[0].Name)}
	}
	requirements := []any{}
	for _, key := range []string{corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone, corev1.LabelArchStable, "karpenter.sh/capacity-type"} {
		values := map[string]bool{}
		for _, node := range nodes {
			values[node.Labels[key]] = true
		}
		if delete(values, ""); len(values) > 0 {
			requirements = append(requirements, manifest.Object{"key": key, "operator": "In", "values": slices.Sorted(maps.Keys(values))})
		}
	}
	template := manifest.Object{"nodeClassRef": class, "requirements": requirements}
	spec := manifest.Object{"template": manifest.Object{"metadata": manifest.Object{"labels": pool.Labels}, "spec": template}}
	if len(pool.Taints) > 0 {
		template["taints"] = manifest.List(pool.Taints)
	} else { // no pod asks for mixed, so Karpenter is told to fill it first, up to its size
		var capacity cluster.Amounts
		for _, node := range nodes {
			capacity = capacity.Plus(node.Capacity)
		}
		spec["weight"], spec["limits"] = 100, manifest.Object{"cpu": cluster.CPU.Quantity(capacity[cluster.CPU]).String()}
	}
	return []v1alpha1.Change{manifest.Create(v1alpha1.TopicPool, ref, spec, "Karpenter buys the pool's nodes from it (nodes replaced: about %d)", len(pool.Replaced))}
}

// nodeClassOf reads the label in which Karpenter records a node's class. It returns nil if there is none.
func nodeClassOf(node *cluster.Node) manifest.Object {
	for _, class := range []struct{ label, group, kind string }{
		{"karpenter.k8s.aws/ec2nodeclass", "karpenter.k8s.aws", "EC2NodeClass"},
		{"karpenter.azure.com/aksnodeclass", "karpenter.azure.com", "AKSNodeClass"},
		{"eks.amazonaws.com/nodeclass", "eks.amazonaws.com", "NodeClass"},
	} {
		if name := node.Labels[class.label]; name != "" {
			return manifest.Object{"group": class.group, "kind": class.kind, "name": name}
		}
	}
	return nil
}
