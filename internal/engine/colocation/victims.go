package colocation

import (
	"cmp"
	"slices"
	"time"
)

// Verdict names a pod that something is done to, and says why.
type Verdict struct {
	Pod   *Pod
	Cause string
	// Kind is set if the pod is to go.
	Kind Kind
}

// Kind is one of the few reasons for which a pod is removed. Metrics have it as the label "cause".
type Kind string

// The kinds. The first three are the agent's, and only the last is for an online pod.
const (
	CPUPressure    Kind = "cpu-pressure"
	MemoryPressure Kind = "memory-pressure"
	Emergency      Kind = "memory-emergency"
	HotNode        Kind = "hot-node"
	Evacuation     Kind = "evacuation"
	Move           Kind = "move"
)

// candidate is a batch pod that could be made to go.
type candidate struct {
	pod *Pod
	// rank comes before priority: it puts doomed pods first, and those that a budget has protected last.
	rank int
	// work is the CPU time that would be lost.
	work time.Duration
	// frees is what its going would give back.
	frees int64
}

// inOrder sorts candidates: lowest priority first, and then least work lost.
func inOrder(candidates []candidate) []candidate {
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.pod.Priority, b.pod.Priority), cmp.Compare(a.work, b.work),
			cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	return candidates
}

// choose takes candidates in order until they free what is needed, and then
// spares each, last first, that the others can do without.
func choose(candidates []candidate, need int64) (chosen []candidate) {
	for _, c := range inOrder(candidates) {
		if need > 0 && c.frees > 0 {
			chosen, need = append(chosen, c), need-c.frees
		}
	}
	for i, c := range slices.Backward(slices.Clone(chosen)) {
		if need+c.frees <= 0 {
			need += c.frees
			chosen = slices.Delete(chosen, i, i+1)
		}
	}
	return chosen
}
