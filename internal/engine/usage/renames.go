package usage

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// renames finds the containers that a release has renamed. Their usage history is then kept under the new name. A
// Series names one container of one pod in that history.
type renames struct {
	series []Series
	// containers lists the container names of each pod in the history. It is built when it is first needed.
	containers map[podName][]string
}

type podName struct{ namespace, name string }

// newName returns today's name for a container of a pod that is gone, or "". The container counts as renamed
// if it is the pod's only one that the workload lacks, and the pod lacks exactly one of the workload's.
func (r *renames) newName(s Series, today *cluster.Shape) string {
	if r.containers == nil {
		r.containers = map[podName][]string{}
		for _, other := range r.series {
			pod := podName{other.Namespace, other.Pod}
			r.containers[pod] = append(r.containers[pod], other.Container)
		}
	}
	had := r.containers[podName{s.Namespace, s.Pod}]
	if s.Container == "" || slices.ContainsFunc(had, func(name string) bool { return name != s.Container && today.Container(name) == nil }) {
		return ""
	}
	var added []string
	for _, c := range today.Containers {
		if c.Type == v1alpha1.ContainerApp && !slices.Contains(had, c.Name) {
			added = append(added, c.Name)
		}
	}
	if len(added) != 1 {
		return ""
	}
	return added[0]
}
