package retirement

import (
	"slices"
	"sync"

	"plimsoll.dev/plimsoll/internal/engine/placement"
)

// Each place in a drain depends on the last, so an attempt has one core. But every attempt starts from
// the cluster as Settle left it, and a second model of that can make the attempt that is likely to come next.

// twin is a search with such a model.
type twin struct {
	Search
	busy sync.WaitGroup
}

// startTwin makes one in the background, and returns what ends it.
func (s *Search) startTwin() (stop func()) {
	t, settled := &twin{Search: *s}, s.model.Since(placement.Mark{})
	t.busy.Go(func() {
		t.model = placement.New(t.cluster, t.pods)
		t.model.Caps = t.caps
		t.model.KeepPlatforms(t.policy)
		t.model.Redo(settled)
	})
	s.twin = t
	return func() {
		t.busy.Wait()
		s.twin = nil
	}
}

// share calls do for each node, in any order, with the search or with its twin. It must leave that as it finds it.
func (s *Search) share(nodes []nodeID, do func(*Search, nodeID)) {
	left := make(chan nodeID, len(nodes))
	for _, n := range nodes {
		left <- n
	}
	close(left)
	work := func(s *Search) {
		for n := range left {
			do(s, n)
		}
	}
	var group sync.WaitGroup
	if t := s.twin; t != nil {
		group.Go(func() {
			t.busy.Wait()
			work(&t.Search)
		})
	}
	work(s)
	group.Wait()
}

// attemptLater returns a function that gives what attempt would. If there is a twin, it starts on that now.
func (s *Search) attemptLater(nodes []nodeID) func() *outcome {
	t, lacking := s.twin, s.lacking
	if t == nil {
		return func() *outcome { return s.attempt(nodes) }
	}
	var result *outcome
	t.busy.Wait()
	t.effort, t.leastSaving, t.lacking, t.past = 0, s.leastSaving, lacking, slices.Clone(s.past)
	t.busy.Go(func() { result = t.attempt(nodes) })
	return func() *outcome {
		if t.busy.Wait(); lacking == nil && t.lacking != nil {
			return s.attempt(nodes) // the effort of working that out must count once
		}
		s.effort += t.effort
		return result
	}
}
