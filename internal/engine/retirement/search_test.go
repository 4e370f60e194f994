package retirement

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/fixture/large"
)

// settled returns a search in which some workloads get far more than they have, so that Settle had pods to move.
func settled(t *testing.T, nodes int, seed uint64) *Search {
	t.Helper()
	c, _, policy := large.New(large.Size{Nodes: nodes, Pods: 25 * nodes / 2, Daemons: 1, Seed: seed}).Place().Build(t)
	var pods []placement.Pod
	for _, pod := range c.Pods {
		shape, first := pod.Shape, &pod.Shape.Containers[0]
		if !pod.PerNode && pod.Workload.Index%10 == 0 {
			shape = shape.Resized(map[string]cluster.Size{first.Name: {Requests: first.Requests.Plus(cluster.Amounts{cluster.CPU: 6 * cluster.Core})}})
		}
		pods = append(pods, placement.Pod{Pod: pod, Shape: shape})
	}
	s := New(c, policy, pods)
	s.Settle()
	return s
}

func TestStoppingAttemptsEarlyChangesNoResult(t *testing.T) {
	for seed := range uint64(10) {
		nodes := []int{24, thoroughUpTo + 50}[seed%2]
		plain, quick := settled(t, nodes, seed), settled(t, nodes, seed)
		plain.neverStopEarly = true
		if diff := cmp.Diff(plain.Run(""), quick.Run("")); diff != "" {
			t.Errorf("seed %d:\n%s", seed, diff)
		}
	}
}
