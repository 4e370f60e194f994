package render

import (
	"fmt"
	"path"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// planProposals is the part of a plan's summary.
func (p *page) planProposals(plan *v1alpha1.Plan) {
	if split := plan.Proposals.Split; split != nil {
		p.heading("Pool split")
		p.note("%s", describeCost(plan, split.Proposal, "pools.adoptSplit"))
		p.splitTable(split)
	}
	if k := plan.Proposals.Kubelets; k != nil {
		p.heading("Kubelet settings")
		p.note("%s %s", describeLoss(k), describeCost(plan, k.Proposal, "pools.adoptKubelets"))
	}
}

func describeCost(plan *v1alpha1.Plan, proposal v1alpha1.Proposal, key string) string {
	if proposal.Cost == nil {
		return fmt.Sprintf("It needs more nodes than the cluster has: %s.", proposal.Obstacles[0])
	}
	text := "It costs no node"
	if cost := proposal.Cost; cost.Nodes != 0 || cost.Monthly != 0 {
		text = fmt.Sprintf("It costs %s (%s a month)", count(cost.Nodes, "node"), money(cost.Monthly, plan.Saving.Prices.Currency))
	}
	if len(proposal.Shortfalls) > 0 {
		text += ", and with it " + proposal.Shortfalls[0]
	}
	if proposal.Adopted {
		return text + ". The plan counts on it."
	}
	return fmt.Sprintf("%s. The plan does not count on it; to adopt it, set the policy's %s and plan again.", text, key)
}

func describeLoss(k *v1alpha1.Kubelets) string {
	if k.Allocatable.CPU.IsZero() && k.Allocatable.Memory.IsZero() {
		return "The configuration leaves allocatable as it is."
	}
	return fmt.Sprintf("The configuration takes %s CPU and %s of memory from the kept nodes' allocatable.", cpu(k.Allocatable.CPU), memory(k.Allocatable.Memory))
}

func (p *page) splitTable(split *v1alpha1.Split) {
	var rows [][]string
	for _, pool := range split.Pools {
		members := "all others"
		if len(pool.Taints) > 0 {
			members = number(len(pool.Workloads))
		}
		of := func(ratio, ceiling *float64) string { return fmt.Sprintf("%s of %gx", times(ratio), *ceiling) }
		rows = append(rows, []string{
			pool.Name, number(len(pool.Nodes) + len(pool.Replaced)), members,
			of(pool.LimitOvercommit.CPU, pool.Ceilings.CPU), of(pool.LimitOvercommit.Memory, pool.Ceilings.Memory),
		})
	}
	p.table("POOL|>NODES|>WORKLOADS|>CPU LIMITS|>MEMORY LIMITS", rows)
	if slices.ContainsFunc(split.Pools, func(pool v1alpha1.SplitPool) bool { return pool.Name == v1alpha1.PoolMixed }) {
		p.note("General and mixed share their online pods, and so their figures.")
	}
}

func nodeRef(name string) v1alpha1.ObjectRef { return v1alpha1.ObjectRef{Kind: "Node", Name: name} }

func (r *runbook) pools(split *v1alpha1.Split) {
	if len(split.Pools) < 2 && !slices.ContainsFunc(split.Pools, func(p v1alpha1.SplitPool) bool { return len(p.Taints) > 0 }) {
		r.heading("No pool split")
		r.paragraph("No workload can be given a pool of its own, so there is nothing to label. What is left is the ceilings. %s", describeCost(r.folder.plan, split.Proposal, "pools.adoptSplit"))
		r.splitTable(split)
		return
	}
	c := r.begin("pools", "Split the pools")
	r.paragraph("%s", describeCost(r.folder.plan, split.Proposal, "pools.adoptSplit"))
	r.splitTable(split)
	r.prose("This labels the nodes, and rolls out the tolerations for their taints, which come later. Give each pool a node group with its label and taint, " +
		"or a node that is replaced will leave its pool. Kustomize cannot change nodes, so run the script in any case.")
	changes := where(split.Changes, func(c v1alpha1.Change) bool { return c.Topic == v1alpha1.TopicPool && !c.AfterSizes })
	r.changes(changes)
	c.add(changes...)
	for _, pool := range split.Pools {
		for _, node := range pool.Nodes {
			if !slices.Contains(pool.Unchanged, node) {
				c.run(kubectl(nodeRef(node), "label", v1alpha1.PoolKey+"="+pool.Name), kubectl(nodeRef(node), "label", v1alpha1.PoolKey+"-"))
			}
		}
	}
	r.end(c)
}

func (r *runbook) members(split *v1alpha1.Split) {
	changes := where(split.Changes, func(c v1alpha1.Change) bool { return c.Topic == v1alpha1.TopicPool && c.AfterSizes })
	if len(changes) == 0 {
		return
	}
	c := r.begin("pool-members", "Move workloads into their pools")
	r.prose("The pools are sized for the new requests, so those must be live. The script taints the pools' nodes, drains one at a time, and then gives each member its selector.")
	r.changes(changes)
	var tainted []string
	for _, pool := range split.Pools {
		for _, node := range pool.Nodes {
			for _, taint := range pool.Taints {
				tainted = append(tainted, node)
				c.run(command("kubectl", "taint", "--overwrite", "node", node, taint.ToString()), command("kubectl", "taint", "node", node, v1alpha1.PoolKey+"-")+" || true")
			}
		}
	}
	for _, node := range tainted {
		uncordon := kubectl(nodeRef(node), "uncordon")
		c.run(kubectl(nodeRef(node), "drain", "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=30m")+"\n"+uncordon, uncordon)
	}
	c.add(changes...)
	r.end(c)
}

func (r *runbook) kubelets(k *v1alpha1.Kubelets) {
	c := r.begin("kubelets", "Configure the kubelets")
	r.paragraph("%s %s", describeLoss(k), describeCost(r.folder.plan, k.Proposal, "pools.adoptKubelets"))
	static := false
	for _, pool := range k.Pools {
		file := r.put(c.dir, "", pool.Configuration, pool.Pool)
		r.paragraph("Pool %s, %s (%s), takes %s.", pool.Pool, count(len(pool.Nodes), "node"), r.list(pool.Nodes, 3), path.Join(c.dir, file))
		r.gap()
		r.bullets(pool.Notes...)
		if pool.Karpenter != nil {
			patch := r.put(c.dir, "", pool.Karpenter, pool.Pool, "karpenter")
			r.bullets(fmt.Sprintf("Karpenter owns these nodes: merge %s into that object instead. It then replaces the %d kept nodes that came from it, within its disruption budget, and again if you roll back by restoring the object.",
				path.Join(c.dir, patch), pool.Replaces))
		}
		static = static || pool.Configuration["cpuManagerPolicy"] != nil
	}
	r.prose("On a managed cluster, set the same fields on the node group. Otherwise, on one node at a time:")
	steps := []string{"Drain the node, and stop its kubelet.", "Merge the file into the kubelet's configuration, or copy it into its --config-dir as 50-plimsoll.conf."}
	if static {
		steps = append(steps, "If the file has cpuManagerPolicy, delete /var/lib/kubelet/cpu_manager_state. The kubelet does not start while that is of another policy.")
	}
	r.gap()
	r.steps(append(steps, "Start the kubelet, wait until the node is Ready, and uncordon it.")...)
	r.prose("To roll back, take the same steps with the earlier configuration.")
}
