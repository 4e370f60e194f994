package plan_test

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

// checker judges a plan from the raw objects, in the most literal way and with
// none of the engine's code. It knows only the features that fixtures use.
type checker struct {
	testing.TB
	*fx.Builder
	plan *v1alpha1.Plan
	// kept holds the nodes that stay, by name.
	kept map[string]*corev1.Node
	// pods holds copies of the pods, with their planned size and node.
	pods  []*corev1.Pod
	moved map[string]bool
}

func checkPlan(tb testing.TB, b *fx.Builder, plan *v1alpha1.Plan) *checker {
	tb.Helper()
	c := &checker{TB: tb, Builder: b, plan: plan, kept: map[string]*corev1.Node{}, moved: map[string]bool{}}
	if len(plan.Nodes) != len(b.Nodes) {
		c.Fatalf("the plan has %d nodes and the cluster %d", len(plan.Nodes), len(b.Nodes))
	}
	for _, node := range b.Nodes {
		verdict := plan.Nodes[slices.IndexFunc(plan.Nodes, func(n v1alpha1.NodePlan) bool { return n.Name == node.Name })]
		if verdict.Reason == "" {
			c.Errorf("node %s has no reason", node.Name)
		}
		if verdict.Action == v1alpha1.ActionKeep {
			c.kept[node.Name] = node
		}
	}
	for _, pod := range b.Pods {
		c.carryOut(pod.DeepCopy())
	}
	for _, pod := range c.pods {
		if !c.moved[pod.Name] {
			continue
		}
		if why := c.refusal(pod, c.kept[pod.Spec.NodeName]); why != "" {
			c.Errorf("pod %s is moved to %s: %s", pod.Name, pod.Spec.NodeName, why)
		}
	}
	for _, node := range c.kept {
		for name, allocatable := range node.Status.Allocatable {
			if requested := c.requested(node, name, nil); requested > allocatable.MilliValue() {
				c.Errorf("node %s has too little %s", node.Name, name)
			}
		}
	}
	return c
}

func ownerKind(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	return pod.OwnerReferences[0].Kind
}

// resize gives a pod its planned requests.
func (c *checker) resize(pod *corev1.Pod) {
	for _, w := range c.plan.Workloads {
		if (ownerKind(pod) == "" && w.Name == pod.Name) || (ownerKind(pod) != "" && w.Name == pod.OwnerReferences[0].Name) {
			requests := w.Containers[0].Requests
			pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = *cmp.Or(requests.CPU, &resource.Quantity{})
			pod.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = *cmp.Or(requests.Memory, &resource.Quantity{})
		}
	}
}

// carryOut gives a pod its planned size and node.
func (c *checker) carryOut(pod *corev1.Pod) {
	c.resize(pod)
	for _, move := range c.plan.Moves {
		if move.Pod != pod.Name {
			continue
		}
		if move.From != pod.Spec.NodeName || c.moved[pod.Name] || c.kept[move.To] == nil || (move.From != "" && !c.mayEvict(pod)) {
			c.Fatalf("the move %+v is not allowed", move)
		}
		pod.Spec.NodeName = move.To
		c.moved[pod.Name] = true
	}
	switch listed := slices.ContainsFunc(c.plan.Unplaced, func(u v1alpha1.UnplacedPod) bool { return u.Pod == pod.Name }); {
	case c.kept[pod.Spec.NodeName] != nil:
		c.pods = append(c.pods, pod)
	case pod.Spec.NodeName == "" && !listed:
		c.Errorf("Pending pod %s is neither placed nor listed as unplaced", pod.Name)
	case pod.Spec.NodeName != "" && ownerKind(pod) != "DaemonSet":
		c.Errorf("pod %s is left on retired node %s", pod.Name, pod.Spec.NodeName)
	}
}

func (c *checker) mayEvict(pod *corev1.Pod) bool {
	for _, budget := range c.Budgets {
		healthy := 0
		for _, other := range c.Pods {
			if selects(budget.Spec.Selector, other) && other.Spec.NodeName != "" {
				healthy++
			}
		}
		if selects(budget.Spec.Selector, pod) && healthy <= budget.Spec.MinAvailable.IntValue() {
			return false
		}
	}
	return ownerKind(pod) != "" && ownerKind(pod) != "DaemonSet" && len(pod.Annotations) == 0
}

func selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	return selector.MatchLabels["app"] == pod.Labels["app"]
}

// requested sums a resource over a node's pods, in thousandths.
func (c *checker) requested(node *corev1.Node, name corev1.ResourceName, except *corev1.Pod) (sum int64) {
	for _, pod := range c.pods {
		if pod.Spec.NodeName == node.Name && pod != except {
			sum += request(pod, name)
		}
	}
	return sum
}

func request(pod *corev1.Pod, name corev1.ResourceName) int64 {
	if name == corev1.ResourcePods {
		return 1000
	}
	q := pod.Spec.Containers[0].Resources.Requests[name]
	return q.MilliValue()
}

// refusal returns why a pod could not be on a node beside all the other pods, or "".
func (c *checker) refusal(pod *corev1.Pod, node *corev1.Node) string {
	for _, name := range append(slices.Collect(maps.Keys(pod.Spec.Containers[0].Resources.Requests)), corev1.ResourcePods) {
		if allocatable := node.Status.Allocatable[name]; c.requested(node, name, pod)+request(pod, name) > allocatable.MilliValue() {
			return "too little " + string(name)
		}
	}
	for key, value := range pod.Spec.NodeSelector {
		if node.Labels[key] != value {
			return "node selector"
		}
	}
	if node.Spec.Unschedulable || (len(node.Spec.Taints) > 0 && len(pod.Spec.Tolerations) == 0) {
		return "cordon or taint"
	}
	return cmp.Or(c.volumeRefusal(pod, node), c.neighbourRefusal(pod, node))
}

func (c *checker) volumeRefusal(pod *corev1.Pod, node *corev1.Node) string {
	for _, v := range pod.Spec.Volumes {
		volume := c.Volumes[slices.IndexFunc(c.Volumes, func(pv *corev1.PersistentVolume) bool { return pv.Name == v.Name })]
		a := volume.Spec.NodeAffinity
		if a != nil && a.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0] != node.Labels[corev1.LabelTopologyZone] {
			return "volume zone"
		}
	}
	attached := len(pod.Spec.Volumes)
	for _, other := range c.pods {
		if other != pod && other.Spec.NodeName == node.Name {
			attached += len(other.Spec.Volumes)
		}
	}
	for _, csi := range c.CSINodes {
		if csi.Name == node.Name && len(pod.Spec.Volumes) > 0 && attached > int(*csi.Spec.Drivers[0].Allocatable.Count) {
			return "attach limit"
		}
	}
	return ""
}

// terms returns the required terms of a pod's affinity and of its anti-affinity.
func terms(pod *corev1.Pod) (beside, apart []corev1.PodAffinityTerm) {
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		beside = a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		apart = a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return beside, apart
}

func (c *checker) neighbourRefusal(pod *corev1.Pod, node *corev1.Node) string {
	beside, apart := terms(pod)
	for _, other := range c.pods {
		otherNode := c.kept[other.Spec.NodeName]
		if other == pod || otherNode == nil {
			continue
		}
		near := func(to *corev1.Pod) func(corev1.PodAffinityTerm) bool {
			return func(t corev1.PodAffinityTerm) bool {
				return selects(t.LabelSelector, to) && otherNode.Labels[t.TopologyKey] == node.Labels[t.TopologyKey]
			}
		}
		if _, theirs := terms(other); slices.ContainsFunc(apart, near(other)) || slices.ContainsFunc(theirs, near(pod)) {
			return "anti-affinity with " + other.Name
		}
		if otherNode == node && len(pod.Spec.Containers[0].Ports) > 0 && slices.Equal(pod.Spec.Containers[0].Ports, other.Spec.Containers[0].Ports) {
			return "host port"
		}
		beside = slices.DeleteFunc(slices.Clone(beside), near(other))
	}
	if len(beside) > 0 {
		return "affinity"
	}
	return ""
}

// survives reports whether a node's pods can be placed on the other kept nodes, trying every way.
func (c *checker) survives(lost string) bool {
	node := c.kept[lost]
	delete(c.kept, lost)
	defer func() { c.kept[lost] = node }()
	var place func(from int) bool
	place = func(from int) bool {
		i := slices.IndexFunc(c.pods[from:], func(p *corev1.Pod) bool {
			return p.Spec.NodeName == lost && ownerKind(p) != "DaemonSet" && ownerKind(p) != ""
		})
		if i < 0 {
			return true
		}
		pod := c.pods[from+i]
		defer func() { pod.Spec.NodeName = lost }()
		for _, other := range c.kept {
			pod.Spec.NodeName = other.Name
			if c.refusal(pod, other) == "" && place(from+i+1) {
				return true
			}
		}
		return false
	}
	return place(0)
}
