package colocation

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Converting a pod to batch sets the CPU and memory in its spec to zero, and the node's agent later writes the limits to
// its cgroups. This file lets the containers still learn their declared sizes, which are those that the pod's author wrote.

// exposeLimits puts each container's declared limits into environment variables, so that a runtime can learn them
// before the agent has set them. It also replaces Downward API references with the declared values, since they would
// now give the size of the whole node.
func exposeLimits(pod *corev1.Pod, declared *v1alpha1.Declaration) {
	for _, c := range containers(pod) {
		var env []corev1.EnvVar // Plimsoll's variables come first, so that the others can refer to them.
		for _, v := range [][2]string{{v1alpha1.CPULimitVariable, "limits.cpu"}, {v1alpha1.MemoryLimitVariable, "limits.memory"}} {
			c.Env = slices.DeleteFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == v[0] })
			if value := downwardAPIValue(declared, c.Name, &corev1.ResourceFieldSelector{Resource: v[1]}); value != "" {
				env = append(env, corev1.EnvVar{Name: v[0], Value: value})
			}
		}
		for _, e := range c.Env {
			if e.ValueFrom != nil {
				if value := downwardAPIValue(declared, c.Name, e.ValueFrom.ResourceFieldRef); value != "" {
					e.Value = value
					e.ValueFrom = nil
				}
			}
			env = append(env, e)
		}
		c.Env = env
	}
	for i, file := range downwardFiles(pod) {
		if value := downwardAPIValue(declared, "", file.ResourceFieldRef); value != "" {
			key := v1alpha1.DeclaredAnnotation + "-" + strconv.Itoa(i)
			pod.Annotations[key] = value
			file.ResourceFieldRef = nil
			file.FieldRef = &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['" + key + "']"}
		}
	}
}

// downwardFiles returns pointers to the Downward API files in a pod's volumes, including its projected volumes.
func downwardFiles(pod *corev1.Pod) (files []*corev1.DownwardAPIVolumeFile) {
	add := func(items []corev1.DownwardAPIVolumeFile) {
		for i := range items {
			files = append(files, &items[i])
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.DownwardAPI != nil {
			add(volume.DownwardAPI.Items)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.DownwardAPI != nil {
				add(source.DownwardAPI.Items)
			}
		}
	}
	return files
}

// downwardAPIValue returns what a Downward API selector would have given before conversion, or "" if conversion does
// not change its value.
func downwardAPIValue(declared *v1alpha1.Declaration, container string, ref *corev1.ResourceFieldSelector) string {
	if ref == nil {
		return ""
	}
	size := declared.Containers[cmp.Or(ref.ContainerName, container)]
	for r := range cluster.Resources {
		var amount int64
		switch ref.Resource {
		case "requests." + string(r.Name()):
			amount = cluster.AmountsIn(size.Requests)[r]
		case "limits." + string(r.Name()):
			amount = cluster.AmountsIn(size.Limits)[r]
			if amount == 0 && declared.Pod != nil {
				amount = cluster.AmountsIn(declared.Pod.Limits)[r]
			}
		}
		if amount > 0 {
			divisor := cmp.Or(r.Amount(ref.Divisor), r.Amount(*resource.NewQuantity(1, resource.DecimalSI)))
			return strconv.FormatInt((amount+divisor-1)/divisor, 10)
		}
	}
	return ""
}
