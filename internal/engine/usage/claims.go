package usage

import (
	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// HeadroomMargin multiplies each pod's P99 in the headroom ratio.
func HeadroomMargin(r cluster.Resource) float64 {
	if r == cluster.CPU {
		return 1.5
	}
	return 1.2
}

// Exposure returns what a pod could take of a node: its limits, and for a container
// that has none, its peak or else its request. It works on a nil *Usage.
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

// Padded returns a pod's part in the headroom ratio, with the request of a container that has no history. It works on a nil *Usage.
func (u *Usage) Padded(pod *cluster.Pod, shape *cluster.Shape) cluster.Amounts {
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
