package instancetype

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// excludedBy returns the first of the pods whose node selector or affinity accepts an example
// and refuses a new node that is modelled on it, or nil.
func excludedBy(pods []*cluster.Pod, example, node *cluster.Node) *cluster.Pod {
	for _, pod := range pods {
		selector := nodeaffinity.NewRequiredNodeAffinity(pod.Constraints.NodeSelector, &corev1.Affinity{NodeAffinity: pod.Constraints.NodeAffinity})
		// A DaemonSet's pod has the name of its node in place of the template's affinity.
		if template := pod.Workload.Template; pod.PerNode && template != nil {
			selector = nodeaffinity.NewRequiredNodeAffinity(template.Spec.NodeSelector, template.Spec.Affinity)
		}
		accepts := func(labels map[string]string) bool {
			matches, _ := selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: example.Name, Labels: labels}})
			return matches
		}
		if !accepts(node.Labels) && accepts(example.Labels) {
			return pod
		}
	}
	return nil
}

// daemons returns the DaemonSet pods that a new node of the pool must run.
func (p *Pool) daemons() (pods []*cluster.Pod) {
	for _, pod := range p.example.Pods {
		if pod.PerNode && pod.Live() {
			pods = append(pods, pod)
		}
	}
	return pods
}

// Excluder returns a DaemonSet that would not run on some of the types that the pool could otherwise have, or nil.
// A plan does not choose those types.
func (p *Pool) Excluder() *cluster.Workload {
	for _, node := range p.suitableTypes() {
		if pod := excludedBy(p.daemons(), p.example, node); pod != nil {
			return pod.Workload
		}
	}
	return nil
}
