package cluster

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PastPod is what a usage history says of a pod that is gone, and whose workload was not read.
type PastPod struct {
	Namespace, Name string
	Requests        Amounts
	GPUs            int64
	// Node is where the pod ran. It is nil if that is not known, or if the node is gone.
	Node *Node
}

// PastWorkload returns a workload whose Replica, or model pod, stands for pods like a past one, so that a plan can keep
// room for them. It is not part of the cluster. index becomes its Index.
//
// The pod's spec is unknown. If it ran on a dedicated node, which has a GPU or its node group's taint, it can run only
// there, unless it is known to have needed a GPU: then any node with a GPU will do.
func (c *Cluster) PastWorkload(past PastPod, index int) *Workload {
	requests := past.Requests.List()
	spec := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, PreemptionPolicy: new(corev1.PreemptNever)}
	switch {
	case past.GPUs > 0:
		requests[c.gpuResource()] = *resource.NewQuantity(past.GPUs, resource.DecimalSI)
		spec.Tolerations = c.gpuTolerations()
	case past.Node != nil && past.Node.Dedicated():
		here := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{past.Node.Name}}
		terms := []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{here}}}
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
		}}
		spec.Tolerations = appendTolerations(nil, past.Node)
	}
	spec.Containers = []corev1.Container{{Name: "pod", Resources: corev1.ResourceRequirements{Requests: requests}}}

	w := &Workload{
		Ref:   Ref{APIVersion: "v1", Kind: "Pod", Namespace: past.Namespace, Name: past.Name},
		Index: index, Past: true, RunsToCompletion: true,
	}
	object := &corev1.Pod{Spec: spec}
	b := &builder{Cluster: c}
	pod := &Pod{
		Index: -1, Namespace: past.Namespace, Name: past.Name,
		Workload: w, Controller: w.Ref, Shape: b.newShape(object), NeverPreempts: true,
	}
	pod.readSpec(&spec)
	pod.QoS = pod.Shape.QoS
	pod.Constraints = b.newConstraints(pod, object)
	pod.Platform = c.UsualPlatform
	if past.Node != nil {
		pod.Platform = past.Node.Platform
	}
	w.Replica, w.Shape = pod, pod.Shape
	return w
}

// gpuResource returns the name under which the cluster's nodes offer GPUs.
func (c *Cluster) gpuResource() corev1.ResourceName {
	for _, node := range c.Nodes {
		if node.GPUs == 0 {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(node.Other)) {
			if strings.HasSuffix(string(name), "/gpu") {
				return name
			}
		}
	}
	return "nvidia.com/gpu"
}

func (c *Cluster) gpuTolerations() (tolerations []corev1.Toleration) {
	for _, node := range c.Nodes {
		if node.GPUs > 0 {
			tolerations = appendTolerations(tolerations, node)
		}
	}
	return tolerations
}

// appendTolerations adds the tolerations that a pod needs to run on the nodes of one node's group.
func appendTolerations(tolerations []corev1.Toleration, node *Node) []corev1.Toleration {
	for _, taint := range node.Taints {
		toleration := corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists}
		if !isStateTaint(taint) && !slices.Contains(tolerations, toleration) {
			tolerations = append(tolerations, toleration)
		}
	}
	return tolerations
}
