package online

import (
	"cmp"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// What a search spends on each size of set: sums, and trials on the model.
const (
	mostSums   = 200_000
	mostTrials = 500
)

type candidate struct {
	id  placement.PodID
	pod *cluster.Pod
	use cluster.Amounts
}

// search looks for the smallest set of candidates that covers a need and is accepted. Of those, it takes the first in their order.
type search struct {
	candidates []candidate
	need       cluster.Amounts
	accept     func([]candidate) bool

	// most[k] is the most that any k candidates use of each resource.
	most         []cluster.Amounts
	sums, trials int
}

// least returns a size under which no set covers the need, or 0 if none does.
func (s *search) least() int {
	s.most = make([]cluster.Amounts, len(s.candidates)+1)
	for r := range cluster.Resources {
		heaviest := slices.SortedFunc(slices.Values(s.candidates), func(a, b candidate) int { return cmp.Compare(b.use[r], a.use[r]) })
		for k, p := range heaviest {
			s.most[k+1][r] = s.most[k][r] + p.use[r]
		}
	}
	return max(0, slices.IndexFunc(s.most, s.need.Within))
}

// run must follow least.
func (s *search) run(from, to int) bool {
	for size := from; size <= min(to, len(s.candidates)); size++ {
		if s.sums, s.trials = 0, 0; s.extend(nil, cluster.Amounts{}, s.candidates, size) {
			return true
		}
	}
	return false
}

func (s *search) extend(set []candidate, sum cluster.Amounts, rest []candidate, missing int) bool {
	if s.sums++; !s.need.Within(sum.Plus(s.most[missing])) {
		return false
	}
	if missing == 0 {
		s.trials++
		return s.accept(set)
	}
	for i := 0; i+missing <= len(rest) && s.sums < mostSums && s.trials < mostTrials; i++ {
		if s.extend(append(set, rest[i]), sum.Plus(rest[i].use), rest[i+1:], missing-1) {
			return true
		}
	}
	return false
}
