package usage

import (
	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file computes what a pod counts for in two ratios of a node pool. The headroom ratio is allocatable over the
// pods' summed P99 use, with a safety factor. The other is summed limits over allocatable. Usage is the summarised
// usage history, and a shape is a pod's containers and their resources.

// HeadroomMargin returns the factor by which each pod's P99 use is multiplied in the headroom ratio.
func HeadroomMargin(r cluster.Resource) float64 {
	if r == cluster.CPU {
		return 1.5
	}
	return 1.2
}

// Exposure returns the most that a pod could use of a node: the sum of its limits. A container with no limit counts at
// its peak, or if it has no history, at its request. It works on a nil *Usage.
func (u *Usage) Exposure(w *cluster.Workload, shape *cluster.Shape) cluster.Amounts {
	amounts := shape.Limits
	for _, c := range shape.Containers {
		profile := u.Profile(w, c.Name)
		for r := range cluster.Resources {
			switch {
			case !shape.Unbounded[r] || c.Limits[r] > 0 || c.Type == v1alpha1.ContainerInit:
			case profile != nil && profile.All[r].Steps > 0:
				amounts[r] += int64(profile.All[r].Peak)
			default:
				amounts[r] += c.Requests[r]
			}
		}
	}
	return amounts
}

// HeadroomUse returns what a pod counts for in the headroom ratio: its P99 use times HeadroomMargin. A container with no
// history counts at its request. It works on a nil *Usage.
func (u *Usage) HeadroomUse(pod *cluster.Pod, shape *cluster.Shape) cluster.Amounts {
	amounts, _ := u.Unmeasured(pod, shape)
	for _, c := range shape.Containers {
		profile := u.Profile(pod.Workload, c.Name)
		for r := range cluster.Resources {
			if profile != nil && profile.All[r].Steps > 0 && c.Type != v1alpha1.ContainerInit {
				amounts[r] += int64(profile.Quantile(r, 0.99) * HeadroomMargin(r))
			}
		}
	}
	return amounts
}
