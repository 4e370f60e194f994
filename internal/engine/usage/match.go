package usage

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file matches each series of a usage history, which is the samples of one container of one pod, to a container of
// one of today's workloads. All the series of that container share one Profile, which summarises them. Usage holds the
// history and the profiles.

// origin is where a series belongs in today's cluster.
type origin struct {
	// profile indexes Usage.profiles, and is -1 if the series matches no container.
	profile int
	// pod is nil unless the pod still holds room on a node.
	pod *cluster.Pod
	// runs is whether pod is set and still has the container.
	runs bool
	// current is whether runs is true, and the pod is live and on a known node.
	current bool
	// podIndex is pod.Index. It is copied here because it is read for every block of the history.
	podIndex int32
	// node is the node that the pod ran on, and matters only once the pod is gone or has finished. It is nil if that
	// was not recorded, or if the node is gone.
	node *cluster.Node
}

// match finds the origin of every series, and creates a profile for each container that has any.
func (u *Usage) match() {
	series := u.history.Series()
	m := &matcher{Usage: u, lineage: cluster.NewLineage(u.cluster), renames: renames{series: series}}
	u.Coverage.Series = len(series)
	u.origins = make([]origin, len(series))
	for i, s := range series {
		u.origins[i] = m.originOf(i, s)
	}
	u.profileOf = make([]int32, len(u.origins))
	for i, o := range u.origins {
		u.profileOf[i] = int32(o.profile)
		if o.profile < 0 {
			u.profileOf[i] = int32(len(u.profiles))
		}
	}
}

// matcher matches series to the containers of today's workloads, and counts the results in Coverage.
type matcher struct {
	*Usage
	lineage *cluster.Lineage
	renames renames
}

// originOf matches the series that has the given index.
func (m *matcher) originOf(index int, s Series) origin {
	o := origin{node: m.cluster.Node(s.Node)}
	if pod := m.cluster.Pod(s.Namespace, s.Pod); pod != nil && pod.Bound() {
		o.pod = pod
		o.podIndex = int32(pod.Index)
	} else if pod != nil && pod.Node != nil {
		o.node = pod.Node
	}
	w, guessed := m.lineage.Find(s.Namespace, s.Pod, s.OwnerKind, s.OwnerName)
	if w != nil && s.Container == "" {
		s.Container = soleContainer(w.Shape)
	}
	if w != nil && o.pod == nil && w.Shape.Container(s.Container) == nil {
		s.Container = cmp.Or(m.renames.newName(s, w.Shape), s.Container)
	}
	o.runs = o.pod != nil && o.pod.Shape.Container(s.Container) != nil
	if w == nil || (w.Shape.Container(s.Container) == nil && !o.runs) {
		m.FirstUnmatched = cmp.Or(m.FirstUnmatched, s)
		m.noteUnmatched(index, s, w, o.pod != nil)
		m.Coverage.Unmatched++
		return origin{profile: -1, node: o.node}
	}
	if o.pod == nil {
		m.Coverage.Gone++
	}
	if guessed {
		m.Coverage.Guessed++
	}
	p := m.profileFor(w, s.Container)
	p.PeakRSS = max(p.PeakRSS, s.PeakRSS)
	o.profile = p.index
	o.current = o.runs && o.pod.Live() && o.pod.Node != nil
	return o
}

// profileFor returns the profile of a workload's container, and creates it if it is new.
func (m *matcher) profileFor(w *cluster.Workload, container string) *Profile {
	key := profileKey{w, container}
	if i, known := m.byKey[key]; known {
		return m.profiles[i]
	}
	p := &Profile{Workload: w, Container: container, index: len(m.profiles)}
	m.byKey[key] = p.index
	m.profiles = append(m.profiles, p)
	return p
}

// soleContainer returns the name of a pod's only long-running container, or "" if it has several. A series for a whole
// pod is taken to be that container's.
func soleContainer(shape *cluster.Shape) string {
	running := slices.DeleteFunc(slices.Clone(shape.Containers), func(c cluster.Container) bool { return c.Type == v1alpha1.ContainerInit })
	if len(running) != 1 {
		return ""
	}
	return running[0].Name
}
