package sizing

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// tieTheRest makes a critical workload's unsized values equal too, as the
// Guaranteed class demands of every container. It uses today's limit, so nothing
// gets less than it has. An init container with none takes the largest app
// container's size, which adds nothing to what the pod requests.
func (w *Workload) tieTheRest() {
	if !w.Changed() {
		return
	}
	for r := range cluster.Resources {
		largest := slices.MaxFunc(w.Containers, func(x, y *Container) int { return cmp.Compare(x.Values[r].Limit, y.Values[r].Limit) }).Values[r].Limit
		for _, c := range w.Containers {
			v := &c.Values[r]
			if v.tied || (v.Limit > 0 && v.Request == v.Limit) {
				continue
			}
			if v.Limit == 0 && c.Type == v1alpha1.ContainerInit {
				v.Limit = max(largest, v.Request)
				if r == cluster.Memory && c.Profile != nil {
					v.Limit = max(v.Limit, roundUp(r, c.Profile.PeakEver+paidSlack))
				}
			}
			if v.Limit > 0 {
				v.Request, v.tied, v.leastLimit = v.Limit, true, v.Limit
				v.note("request = limit = %s all the same, for a Guaranteed pod", r.Format(float64(v.Limit)))
			}
		}
	}
}

// keepQoS checks the class that the new sizes add up to. A critical workload is
// Guaranteed or is left alone. No other becomes Guaranteed by accident: the
// kernel would then kill Burstable services before it.
func (s *Sizes) keepQoS(w *Workload, class v1alpha1.Class) {
	wanted := class == v1alpha1.ClassCritical || w.Shape.QoS == corev1.PodQOSGuaranteed
	if !wanted && w.After.QoS == corev1.PodQOSGuaranteed {
		s.loosenCPULimit(w)
	}
	if wanted == (w.After.QoS == corev1.PodQOSGuaranteed) {
		return
	}
	why := "the new size would make the pod Guaranteed"
	if wanted {
		why = "the pod can only be Guaranteed if every container can be resized, and one cannot"
	}
	for r := range cluster.Resources {
		w.hold(r, "%s", why)
	}
	w.retarget()
}

// loosenCPULimit parts one CPU limit from its request. Requests, and so HPAs, are untouched.
func (s *Sizes) loosenCPULimit(w *Workload) {
	const looser = 1.25
	for _, c := range w.Containers {
		if _, owned := w.ownerOf(c, cluster.CPU); c.Type != v1alpha1.ContainerApp || owned != "" {
			continue
		}
		v := &c.Values[cluster.CPU]
		tight := v.Limit
		v.Limit = roundUp(cluster.CPU, looser*float64(tight))
		if w.reshape(); s.violation(w, cluster.CPU) == "" && !w.ceilings[cluster.CPU].limits {
			v.note("limit raised to %s, so that the pod stays Burstable", cluster.CPU.Format(float64(v.Limit)))
			return
		}
		v.Limit = tight
	}
	w.reshape()
}
