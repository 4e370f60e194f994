package online

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// For each size of set, a search adds up at most maxSums partial sets, and tries at most maxTrials on the placement model.
const (
	maxSums   = 200_000
	maxTrials = 500
)

// candidate is a pod that could be evicted from a node that is too busy, with its recent use in millicores and bytes.
type candidate struct {
	id  placement.PodID
	pod *cluster.Pod
	use cluster.Amounts
}

// search looks for the smallest set of candidates whose use adds up to need, and that accept agrees to. Among sets of
// one size, it takes the first in the order of the candidates.
type search struct {
	candidates []candidate
	need       cluster.Amounts
	accept     func([]candidate) bool

	// most[k] is the most that any k candidates use of each resource.
	most []cluster.Amounts
	// sums and trials count the work that has been spent on the current size.
	sums, trials int
}

// minSize returns a lower bound on the size of a set that covers the need, or 0 if all candidates together do not.
func (s *search) minSize() int {
	s.most = make([]cluster.Amounts, len(s.candidates)+1)
	for r := range cluster.Resources {
		heaviest := slices.SortedFunc(slices.Values(s.candidates), func(a, b candidate) int { return cmp.Compare(b.use[r], a.use[r]) })
		for k, p := range heaviest {
			s.most[k+1][r] = s.most[k][r] + p.use[r]
		}
	}
	return max(0, slices.IndexFunc(s.most, s.need.Within))
}

// run tries sets of each size in [from, to], and reports whether one was accepted. minSize must have been called.
func (s *search) run(from, to int) bool {
	for size := from; size <= min(to, len(s.candidates)); size++ {
		s.sums = 0
		s.trials = 0
		if s.extend(nil, cluster.Amounts{}, s.candidates, size) {
			return true
		}
	}
	return false
}

// extend adds missing more candidates from rest to a set whose use is sum, in every way, until a set is accepted.
func (s *search) extend(set []candidate, sum cluster.Amounts, rest []candidate, missing int) bool {
	s.sums++
	if !s.need.Within(sum.Plus(s.most[missing])) {
		return false
	}
	if missing == 0 {
		s.trials++
		return s.accept(set)
	}
	for i := 0; i+missing <= len(rest) && s.sums < maxSums && s.trials < maxTrials; i++ {
		if s.extend(append(set, rest[i]), sum.Plus(rest[i].use), rest[i+1:], missing-1) {
			return true
		}
	}
	return false
}
