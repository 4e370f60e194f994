package guardrail

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/disruption"
	"plimsoll.dev/plimsoll/internal/engine/manifest"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// priorities ranks critical workloads over the rest, and batch under them. Others keep the default of zero.
func (p *proposer) priorities() {
	const topic = v1alpha1.TopicPriority
	classes := []struct {
		of         v1alpha1.Class
		name       string
		value      int32
		preemption corev1.PreemptionPolicy
		why        string
	}{
		{v1alpha1.ClassCritical, "plimsoll-critical", 1_000_000, corev1.PreemptLowerPriority, "critical pods are evicted last, and may preempt others when a node fails"},
		// Under -10, Cluster Autoscaler would add no node for it.
		{v1alpha1.ClassBatch, "plimsoll-low", -1, corev1.PreemptNever, "batch is evicted first, and preempts nothing"},
	}
	for _, w := range p.own {
		if class := w.Replica.PriorityClass; class != "" && class != classes[0].name && class != classes[1].name && class != v1alpha1.BatchPriorityClass && w.Replica.Priority < 2_000_000_000 {
			p.keep(topic, cluster.Ref{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass", Name: class},
				"the cluster has priorities of its own, as %s shows, so none is added", w.Ref)
			return
		}
	}
	for _, class := range classes {
		var patches []v1alpha1.Change
		for _, w := range p.own {
			if w.Class == class.of && w.Template.Spec.PriorityClassName == "" {
				patches = append(patches, patch(topic, w, inSpec("priorityClassName", class.name), inSpec("priorityClassName", nil), "it is %s", w.Class))
			}
		}
		if ref := (cluster.Ref{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass", Name: class.name}); len(patches) > 0 && !p.Cluster.HasPriorityClass(class.name) {
			change := manifest.Leave(topic, v1alpha1.ChangeCreate, ref, "%s", class.why)
			change.Manifest = manifest.New(ref, class.value, "value")
			change.Manifest["preemptionPolicy"] = class.preemption
			p.add(change)
		}
		p.add(patches...)
	}
}

func inSpec(field string, value any) manifest.Object {
	return manifest.Object{"spec": manifest.Object{field: value}}
}

func (p *proposer) budgets() {
	const topic, many = v1alpha1.TopicBudget, 10
	index := cluster.NewLabelIndex[*cluster.Workload]()
	taken := map[cluster.Ref]bool{}
	budget := func(namespace, name string) cluster.Ref {
		return cluster.Ref{APIVersion: "policy/v1", Kind: "PodDisruptionBudget", Namespace: namespace, Name: name}
	}
	for _, w := range p.Cluster.Workloads {
		index.Add(w, w.Namespace, w.Replica.Labels)
		for _, b := range w.Budgets {
			taken[budget(w.Namespace, b.Name)] = true
		}
	}
	for _, w := range p.own {
		selector, err := metav1.LabelSelectorAsSelector(w.Selector)
		if !w.Replicated() || w.Selector == nil || err != nil {
			continue
		}
		ref := budget(w.Namespace, w.Name+"-"+name)
		switch others := slices.DeleteFunc(index.Select(w.Namespace, selector), func(o *cluster.Workload) bool { return o == w.Workload || !o.Current() }); {
		case len(w.Budgets) > 0:
			p.keep(topic, budget(w.Namespace, w.Budgets[0].Name), "it guards %s", w.Ref)
		case p.unseen(topic, "PodDisruptionBudget"):
		case len(others) > 0:
			p.skip(topic, w.Ref, "its selector also matches the pods of %s, and a pod with two budgets cannot be evicted", others[0].Ref)
		case taken[ref]:
			p.skip(topic, w.Ref, "another budget has the name %s", ref.Name)
		default:
			spec, share := manifest.Object{"selector": manifest.Of(w.Selector), "maxUnavailable": 1}, "one"
			if w.Kind == "Deployment" && w.Replicas() >= many {
				spec["maxUnavailable"], share = "10%", "a tenth"
			}
			if w.Kind == "Deployment" && p.Cluster.Minor >= 27 { // a StatefulSet's unready pod may be catching up
				spec["unhealthyPodEvictionPolicy"] = "AlwaysAllow"
			}
			taken[ref] = true
			change := manifest.Create(topic, ref, spec, "a drain takes %s of the %d replicas of %s at a time", share, w.Replicas(), w.Ref)
			change.AfterSizes = w.Pace(w.Wanted).Recreate // it would forbid the rollout of its sizes
			p.add(change)
			if w.Kind == "Deployment" {
				p.allowed[w.Workload] = max(1, w.Replicas()/many)
			}
		}
	}
}

// runbookPace is disruption.Paced for a runbook, whose steps narrow only a Deployment's strategy.
func runbookPace(w *cluster.Workload) (pace cluster.Pace, possible bool) {
	pace, possible = disruption.Paced(w)
	return pace, possible && (w.Kind == "Deployment" || pace == w.Pace(w.Wanted))
}

func (p *proposer) paces() (paces []v1alpha1.Pace) {
	for _, w := range p.Cluster.Workloads {
		pace, possible := runbookPace(w)
		if allowed, proposed := p.allowed[w]; proposed && !pace.Recreate {
			pace.Unavailable = min(pace.Unavailable, allowed)
		}
		switch {
		case !possible:
			paces = append(paces, v1alpha1.Pace{Workload: w.Ref})
		case pace != w.Pace(w.Wanted):
			usual := cmp.Or(cmp.Or(w.Strategy, &appsv1.DeploymentStrategy{}).RollingUpdate, &appsv1.RollingUpdateDeployment{})
			quarter := new(intstr.FromString("25%"))
			paces = append(paces, v1alpha1.Pace{
				Workload: w.Ref,
				During:   &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt(pace.Surge)), MaxUnavailable: new(intstr.FromInt(pace.Unavailable))},
				Usual:    &appsv1.RollingUpdateDeployment{MaxSurge: cmp.Or(usual.MaxSurge, quarter), MaxUnavailable: cmp.Or(usual.MaxUnavailable, quarter)},
			})
		}
	}
	return paces
}

// spreads are soft, so that they leave no pod Pending. Each costs a rollout, so only a workload
// gets one that has over half of its replicas on one node or in one zone, today or as planned.
func (p *proposer) spreads(placed []placement.NodeID) {
	planned, zones := map[*cluster.Workload][]*cluster.Node{}, map[string]bool{}
	for i, n := range placed {
		if n != placement.Nowhere {
			node := p.Cluster.Nodes[n]
			planned[p.Pods[i].Workload], zones[node.Zone] = append(planned[p.Pods[i].Workload], node), true
		}
	}
	keys := []string{corev1.LabelHostname}
	if delete(zones, ""); len(zones) > 1 {
		keys = append(keys, corev1.LabelTopologyZone)
	}
	for _, w := range p.own {
		var today []*cluster.Node
		for _, pod := range w.LivePods() {
			if pod.Node != nil {
				today = append(today, pod.Node)
			}
		}
		i := slices.IndexFunc(keys, func(key string) bool { return crowded(today, key) || crowded(planned[w.Workload], key) })
		if i >= 0 && w.Replicated() && w.Selector != nil && len(p.Cluster.Nodes) > 1 {
			p.spread(w, keys, keys[i])
		}
	}
}

func crowded(nodes []*cluster.Node, key string) bool {
	counts := map[string]int{}
	return slices.ContainsFunc(nodes, func(n *cluster.Node) bool {
		value, labelled := n.Labels[key]
		counts[value]++
		return labelled && counts[value] > (len(nodes)+1)/2
	})
}

func (p *proposer) spread(w *sizing.Workload, keys []string, cause string) {
	if c := w.Replica.Constraints; !c.DefaultSpreads || slices.ContainsFunc(c.Terms, func(t cluster.Term) bool { return t.TopologyKey == cause }) {
		p.keep(v1alpha1.TopicSpread, w.Ref, "most of its replicas share a %s, but it has a spread or an affinity of its own", cause)
		return
	}
	var constraints []corev1.TopologySpreadConstraint
	for _, key := range keys {
		constraints = append(constraints, corev1.TopologySpreadConstraint{TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: w.Selector})
	}
	const field = "topologySpreadConstraints"
	p.add(patch(v1alpha1.TopicSpread, w, inSpec(field, manifest.List(constraints)), inSpec(field, nil), "most of its replicas share a %s", cause))
}
