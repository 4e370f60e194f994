package colocation

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Converting a pod to batch sets its CPU and memory to zero, and may replace its priority. A Declaration records what the
// pod's author wrote, and is kept in an annotation. This file builds declarations and reads them back.

// earlierDeclaration returns the sizes and the priority that a conversion saved in the pod's annotation. It returns
// nil if there is no such annotation, or it cannot be read.
func earlierDeclaration(pod *corev1.Pod) *v1alpha1.Declaration {
	var declared v1alpha1.Declaration
	text := pod.Annotations[v1alpha1.DeclaredAnnotation] // Anyone who creates a pod can write this, so it is checked before it is parsed.
	words := strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(`{}":,`, r) })
	if slices.ContainsFunc(slices.Collect(words), cluster.AbsurdQuantity) || json.Unmarshal([]byte(text), &declared) != nil {
		return nil
	}
	return &declared
}

// declarationOf returns the sizes and the priority that a pod's author wrote. Values that a conversion has replaced
// come from earlier, which may be nil.
func declarationOf(pod *corev1.Pod, earlier *v1alpha1.Declaration) *v1alpha1.Declaration {
	declared := &v1alpha1.Declaration{Containers: map[string]v1alpha1.Size{}}
	if pod.Spec.Priority != nil {
		declared.Priority = *pod.Spec.Priority
	}
	if earlier == nil {
		earlier = &v1alpha1.Declaration{}
	} else if pod.Spec.PriorityClassName == v1alpha1.BatchPriorityClass {
		declared.Priority = earlier.Priority
	}
	for _, c := range containers(pod) {
		declared.Containers[c.Name] = sizeOf(&c.Resources, earlier.Containers[c.Name])
	}
	declared.Pod = earlier.Pod
	if pod.Spec.Resources != nil {
		if size := sizeOf(pod.Spec.Resources, v1alpha1.Size{}); size != (v1alpha1.Size{}) {
			declared.Pod = &size
		}
	}
	return declared
}

// sizeOf returns a container's size, with each zero replaced by the value from before the conversion.
func sizeOf(now *corev1.ResourceRequirements, earlier v1alpha1.Size) v1alpha1.Size {
	size := cluster.Size{Requests: cluster.AmountsOf(now.Requests), Limits: cluster.AmountsOf(now.Limits)}
	for r := range cluster.Resources {
		size.Requests[r] = cmp.Or(size.Requests[r], cluster.AmountsIn(earlier.Requests)[r])
		size.Limits[r] = cmp.Or(size.Limits[r], cluster.AmountsIn(earlier.Limits)[r])
	}
	return size.Declared()
}

// asDeclared returns a pod that has only the containers and sizes of a declaration.
func asDeclared(pod *corev1.Pod, declared *v1alpha1.Declaration) *corev1.Pod {
	list := func(amounts v1alpha1.Resources) corev1.ResourceList { return cluster.AmountsIn(amounts).List() }
	plain := &corev1.Pod{
		Spec: corev1.PodSpec{InitContainers: slices.Clone(pod.Spec.InitContainers), Containers: slices.Clone(pod.Spec.Containers)},
	}
	for _, c := range containers(plain) {
		size := declared.Containers[c.Name]
		c.Resources = corev1.ResourceRequirements{Requests: list(size.Requests), Limits: list(size.Limits)}
	}
	if declared.Pod != nil {
		plain.Spec.Resources = &corev1.ResourceRequirements{Requests: list(declared.Pod.Requests), Limits: list(declared.Pod.Limits)}
	}
	return plain
}

// podLimits returns a whole pod's limits as the kubelet computes them. A resource is limited if the pod has a limit
// for it, or if every container has one.
func podLimits(pod *corev1.Pod, declared *v1alpha1.Declaration) cluster.Amounts {
	plain := asDeclared(pod, declared)
	plain.Spec.Overhead = pod.Spec.Overhead
	limits := cluster.AmountsOf(resourcehelper.PodLimits(plain, resourcehelper.PodResourcesOptions{}))
	for r := range cluster.Resources {
		if declared.Pod != nil && cluster.AmountsIn(declared.Pod.Limits)[r] != 0 {
			continue
		}
		for _, size := range declared.Containers {
			if cluster.AmountsIn(size.Limits)[r] == 0 {
				limits[r] = 0
			}
		}
	}
	return limits
}
