package plan_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/plan"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/retirement"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/demo"
)

// The real scheduler breaks ties at random, so what a second plan starts from is a matter of luck.
func TestHoweverTiesFallASecondPlanOfTheDemoRetiresNothing(t *testing.T) {
	objects, history := demo.Generate()
	c := cluster.Build(objects)
	u, err := usage.Measure(c, history, 0)
	p, policyErr := policy.New(v1alpha1.Policy{})
	if err != nil || policyErr != nil {
		t.Fatal(err, policyErr)
	}
	first, err := plan.Make(c, u, p, plan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	pods, result := first.Placement()
	objects.Nodes = slices.DeleteFunc(objects.Nodes, func(n *corev1.Node) bool { return result.Nodes[c.Node(n.Name).Index].Retired() })
	smaller := cluster.Build(objects)

	for seed := range uint64(20) {
		model := carryOutAtRandom(c, pods, result.Nodes, rand.New(rand.NewPCG(seed, 0)))
		var applied []placement.Pod
		for i, pod := range pods {
			now := *pod.Pod
			if n := model.NodeOf(placement.PodID(i)); n != placement.Nowhere {
				now.NodeName = c.Nodes[n].Name
			} else {
				now.NodeName = ""
			}
			now.Shape = pod.Shape
			now.Node = smaller.Node(now.NodeName)
			pod.Pod = &now
			if now.Node != nil || !now.PerNode {
				applied = append(applied, pod)
			}
		}
		search := retirement.New(smaller, p, applied)
		search.Settle()
		if n := slices.IndexFunc(search.Run("").Nodes, retirement.Verdict.Retired); n >= 0 {
			t.Errorf("with seed %d it retires %s", seed, smaller.Nodes[n].Name)
		}
	}
}

// carryOutAtRandom replaces the resized pods in any order, and then drains as apply does. A pod that finds no place is left Pending.
func carryOutAtRandom(c *cluster.Cluster, pods []placement.Pod, verdicts []retirement.Verdict, random *rand.Rand) *placement.Model {
	model := placement.New(c, pods)
	replace := func(p placement.PodID) {
		model.Bind(p, placement.Nowhere)
		if best := model.Favourites(p); len(best) > 0 {
			model.Bind(p, best[random.IntN(len(best))])
		}
	}
	for _, i := range random.Perm(len(pods)) {
		if pod := pods[i]; !pod.Extra && !pod.PerNode && pod.Shape != pod.Pod.Shape && len(pod.Pins) == 0 {
			replace(placement.PodID(i))
		}
	}
	var leaving []placement.PodID
	for n, v := range verdicts {
		if v.Retired() || v.Emptied || v.Held {
			model.SetStatus(placement.NodeID(n), placement.Closed)
		}
		if v.Retired() || v.Emptied {
			leaving = append(leaving, slices.DeleteFunc(model.PodsOn(placement.NodeID(n)), func(p placement.PodID) bool { return pods[p].PerNode })...)
		}
	}
	slices.SortStableFunc(leaving, func(a, b placement.PodID) int {
		return cmp.Compare(pods[b].Shape.Requests[cluster.Memory], pods[a].Shape.Requests[cluster.Memory])
	})
	for _, p := range leaving {
		replace(p)
	}
	return model
}
