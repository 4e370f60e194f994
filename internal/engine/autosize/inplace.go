package autosize

import (
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// limitsFallSince is the first minor version of Kubernetes in which a memory limit can be lowered without a restart.
const limitsFallSince = 34

// InPlace returns the sizes that a running pod can be given on the way to the wanted ones, by container name. A resource
// keeps its current values if a change would restart the container, or if its program reads the value only at its start.
// minor is the cluster's minor version, or 0 if that is unknown.
func InPlace(shape *cluster.Shape, current, wanted map[string]cluster.Size, minor int) map[string]cluster.Size {
	reachable := map[string]cluster.Size{}
	for name, from := range current {
		c := shape.Container(name)
		to, resized := wanted[name]
		if !resized {
			to = from
		}
		for r := range cluster.Resources {
			limitStays := to.Limits[r] == from.Limits[r]
			limitCannotFall := r == cluster.Memory && to.Limits[r] < from.Limits[r] && minor > 0 && minor < limitsFallSince
			if c.RestartsOnResize[r] || c.Settings.ExposedAs("requests", r) != "" || limitCannotFall || (!limitStays && readsAtStart(c, r)) {
				setResource(&to, r, from)
			}
		}
		reachable[name] = to
	}
	return reachable
}

// readsAtStart reports whether a container's program sizes itself from a limit when it starts. A JVM does so for its
// threads, and for its heap unless that is fixed.
func readsAtStart(c *cluster.Container, r cluster.Resource) bool {
	if c.Settings.ExposedAs("limits", r) != "" {
		return true
	}
	if r == cluster.CPU {
		return c.Heap != nil
	}
	shareOfLimit := func(setting cluster.MemorySetting) bool { return setting.Fraction > 0 }
	return (c.Heap != nil && c.Heap.Bytes == 0) || slices.ContainsFunc(c.Settings.Memory, shareOfLimit)
}

// WithoutRaisedRequests returns the wanted sizes with no request above its current value, so that they take no more room.
func WithoutRaisedRequests(wanted, current map[string]cluster.Size) map[string]cluster.Size {
	sizes := map[string]cluster.Size{}
	for name, size := range wanted {
		for r := range cluster.Resources {
			size.Requests[r] = min(size.Requests[r], current[name].Requests[r])
		}
		sizes[name] = size
	}
	return sizes
}
