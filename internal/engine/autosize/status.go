package autosize

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file reads the sizes in a workload's status, and decides whether they still apply to a container.

// sizePicker selects one of the sizes of a container's status.
type sizePicker func(*v1alpha1.ContainerSizes) *v1alpha1.Size

func recommendedSize(c *v1alpha1.ContainerSizes) *v1alpha1.Size { return &c.Recommended }
func appliedSize(c *v1alpha1.ContainerSizes) *v1alpha1.Size     { return cmp.Or(c.Applied, &c.Declared) }
func previousSize(c *v1alpha1.ContainerSizes) *v1alpha1.Size {
	return cmp.Or(c.Previous, appliedSize(c))
}

// AppliedSizes returns the size that each container gets, by its name.
func AppliedSizes(status *v1alpha1.WorkloadSizeStatus) map[string]cluster.Size {
	sizes := map[string]cluster.Size{}
	for i, c := range status.Containers {
		sizes[c.Name] = cluster.SizeIn(*appliedSize(&status.Containers[i]))
	}
	return sizes
}

// HasLessMemory reports whether a container's applied request or limit of memory is under its declared one.
func HasLessMemory(c *v1alpha1.ContainerSizes) bool {
	applied, declared := cluster.SizeIn(*appliedSize(c)), cluster.SizeIn(c.Declared)
	return applied.Requests[cluster.Memory] < declared.Requests[cluster.Memory] || applied.Limits[cluster.Memory] < declared.Limits[cluster.Memory]
}

// findContainer returns nil if the status has no container of that name.
func findContainer(status *v1alpha1.WorkloadSizeStatus, name string) *v1alpha1.ContainerSizes {
	if i := slices.IndexFunc(status.Containers, func(c v1alpha1.ContainerSizes) bool { return c.Name == name }); i >= 0 {
		return &status.Containers[i]
	}
	return nil
}

// sameDeclaration reports whether a container has the declared size, the command and the memory settings that its status is for.
func sameDeclaration(stored *v1alpha1.ContainerSizes, c *cluster.Container) bool {
	return cluster.SizeIn(stored.Declared) == c.Size && stored.Runtime == c.RuntimeDigest()
}

// carriedOver returns the size that a container gets from its status, which may be nil or from before a release.
//
// If the release declares another size or other settings, its author knows something that the history does not, and the
// declared size applies. A new image keeps the size, but not a memory limit under the declared one.
func carriedOver(stored *v1alpha1.ContainerSizes, c *cluster.Container, pick sizePicker) cluster.Size {
	if stored == nil || !sameDeclaration(stored, c) {
		return c.Size
	}
	size := cluster.SizeIn(*pick(stored))
	if stored.Image != c.Image && size.Limits[cluster.Memory] < c.Limits[cluster.Memory] {
		setResource(&size, cluster.Memory, c.Size)
	}
	return size
}

// sizesFor returns the sizes that a status gives to the long-running containers of a pod with the declared shape.
func sizesFor(status *v1alpha1.WorkloadSizeStatus, declared *cluster.Shape, pick sizePicker) map[string]cluster.Size {
	sizes := map[string]cluster.Size{}
	for i, c := range declared.Containers {
		if c.Type != v1alpha1.ContainerInit {
			sizes[c.Name] = carriedOver(findContainer(status, c.Name), &declared.Containers[i], pick)
		}
	}
	return sizes
}

// inCanary reports whether only a few pods are to have the applied size, and the others the previous one.
func inCanary(status *v1alpha1.WorkloadSizeStatus) bool {
	return status.Lowering != nil && status.Lowering.AllPodsSince.IsZero()
}

// setResource copies the request and the limit of one resource.
func setResource(size *cluster.Size, r cluster.Resource, from cluster.Size) {
	size.Requests[r] = from.Requests[r]
	size.Limits[r] = from.Limits[r]
}
