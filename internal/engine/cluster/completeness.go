package cluster

import (
	"cmp"
	"fmt"
)

// raceAllowance is the share of pods that may be missing because lists are
// read one after another while the cluster changes.
const raceAllowance = 0.05

// missingPods compares the pods that were read with those that controllers
// count or declare. It returns the evidence that some are missing, if any.
func (b *builder) missingPods(controllers []*Controller) string {
	if len(b.Nodes) == 0 {
		return ""
	}
	if len(b.Pods) == 0 {
		return "the input holds nodes but no pods"
	}
	ready := map[owner]int{}
	for _, c := range controllers {
		ready[ownerOf(c.ref())] = int(c.Ready)
	}
	missing, evidence := 0, ""
	for _, w := range b.Workloads {
		counted := 0
		for _, part := range w.parts {
			counted = max(counted, ready[part])
		}
		if w.Declared > 0 && !w.RunsToCompletion && w.Kind != "DaemonSet" {
			return fmt.Sprintf("%s asks for pods, and none was read", w.Ref)
		}
		if counted <= len(w.Pods) {
			continue
		}
		gap := fmt.Sprintf("%s counts more pods (%d) than were read (%d)", w.Ref, counted, len(w.Pods))
		if len(w.Pods) == 0 {
			return gap
		}
		missing, evidence = missing+counted-len(w.Pods), cmp.Or(evidence, gap)
	}
	if float64(missing) > raceAllowance*float64(len(b.Pods)) {
		return evidence
	}
	return ""
}
