package cluster

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Lineage finds the workload that a pod in a usage history belongs to. Most such pods no longer exist, so it goes by
// the name of the pod's owner, or by the pod's own name.
type Lineage struct {
	cluster *Cluster
	// owners maps every known controller, direct or top, to its workload.
	owners map[owner]*Workload
	// kinds maps lower-case kinds to their real spelling.
	kinds map[string]string
	// truncated maps the start of a long controller name to its workload, or to
	// nil if several start so.
	truncated map[name]*Workload
}

// maxGeneratedPrefix is where the API server cuts a generateName, to leave
// room for five random characters.
const maxGeneratedPrefix = 63 - randomSuffixLength

const randomSuffixLength = 5

// NewLineage indexes the cluster's controllers.
func NewLineage(c *Cluster) *Lineage {
	l := &Lineage{cluster: c, owners: map[owner]*Workload{}, truncated: map[name]*Workload{}}
	l.kinds = map[string]string{"replicaset": "ReplicaSet", "job": "Job"}
	for _, w := range c.Workloads {
		for _, controller := range w.controllers {
			l.owners[controller] = w
			l.kinds[strings.ToLower(controller.kind)] = controller.kind
			if prefix := controller.name + "-"; len(prefix) >= minTruncatedPrefix && controller.kind != "Pod" {
				key := name{controller.namespace, prefix[:min(len(prefix), maxGeneratedPrefix)]}
				if known, seen := l.truncated[key]; seen && known != w {
					l.truncated[key] = nil
				} else {
					l.truncated[key] = w
				}
			}
		}
	}
	return l
}

// minTruncatedPrefix is the shortest controller name whose pods' names can be
// cut, given the ten characters and the dash that a template hash adds.
const minTruncatedPrefix = maxGeneratedPrefix - 11

// Find returns the workload of a pod, or nil. The owner may be empty. guessed is set if the result rests only on the
// pod's name.
func (l *Lineage) Find(namespace, pod, ownerKind, ownerName string) (w *Workload, guessed bool) {
	if p := l.cluster.Pod(namespace, pod); p != nil {
		return p.Workload, false
	}
	if ownerName == "" || ownerKind == "" {
		return l.byPodName(namespace, pod), true
	}
	ownerKind = cmp.Or(l.kinds[strings.ToLower(ownerKind)], ownerKind)
	if w := l.owners[owner{namespace, ownerKind, ownerName}]; w != nil {
		return w, false
	}
	// A ReplicaSet or Job that is gone was named after its parent.
	parent, _ := cutLast(ownerName)
	switch ownerKind {
	case "ReplicaSet", "ReplicationController":
		return l.lookUp(namespace, parent, replicaSetParents...), false
	case "Job":
		return l.lookUp(namespace, parent, "CronJob"), false
	}
	if !isBuiltInController(ownerKind) { // The owner may be the operator above the pod's workload.
		w = l.byPodName(namespace, pod)
	}
	return w, w != nil
}

var (
	replicaSetParents = []string{"Deployment", "Rollout", "DeploymentConfig"}

	digits       = regexp.MustCompile(`^\d+$`)
	randomSuffix = regexp.MustCompile(`^[a-z0-9]{5}$`)
	// A template hash has no vowels, or in hexadecimal has a digit. A word,
	// such as the "worker" of api-worker, is neither.
	templateHash = regexp.MustCompile(`^([bcdfghjklmnpqrstvwxz0-9]{5,10}|[a-z0-9]*\d[a-z0-9]*)$`)
)

// byPodName finds a workload from the patterns by which controllers name their pods. It tries the longest owner name
// first.
func (l *Lineage) byPodName(namespace, pod string) *Workload {
	base, suffix := cutLast(pod)
	if digits.MatchString(suffix) {
		if w := l.lookUp(namespace, base, "StatefulSet"); w != nil {
			return w
		}
	}
	if randomSuffix.MatchString(suffix) {
		if w := l.lookUp(namespace, base, "ReplicaSet", "DaemonSet", "Job", "ReplicationController", "CloneSet"); w != nil {
			return w
		}
		parent, middle := cutLast(base)
		if digits.MatchString(middle) {
			if w := l.lookUp(namespace, parent, "CronJob", "Job"); w != nil { // The number is a CronJob's run, or an indexed Job's index.
				return w
			}
		}
		if cronJob, run := cutLast(parent); digits.MatchString(middle) && digits.MatchString(run) { // This is an indexed Job of a CronJob.
			if w := l.lookUp(namespace, cronJob, "CronJob"); w != nil {
				return w
			}
		}
		if len(middle) >= 5 && len(middle) <= 10 && templateHash.MatchString(middle) {
			if w := l.lookUp(namespace, parent, replicaSetParents...); w != nil {
				return w
			}
		}
	}
	if len(pod) == maxGeneratedPrefix+randomSuffixLength {
		for length := maxGeneratedPrefix; length >= minTruncatedPrefix; length-- {
			if w, known := l.truncated[name{namespace, pod[:length]}]; known {
				return w
			}
		}
	}
	return nil
}

// lookUp returns the workload of the controller with that name, trying the kinds in order. It returns nil if there is
// none.
func (l *Lineage) lookUp(namespace, name string, kinds ...string) *Workload {
	i := slices.IndexFunc(kinds, func(kind string) bool { return l.owners[owner{namespace, kind, name}] != nil })
	if i < 0 {
		return nil
	}
	return l.owners[owner{namespace, kinds[i], name}]
}

// cutLast splits a name at its last dash.
func cutLast(name string) (before, after string) {
	cut := strings.LastIndexByte(name, '-')
	return name[:max(0, cut)], name[cut+1:]
}
