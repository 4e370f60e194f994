package sizing

import (
	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// shiftFactor is how far a container's later use must pass its earlier peak to count as a change of level.
// No margin can foresee such a change, so the backtest sizes that container on its whole history.
const shiftFactor = 1.3

// backtest is a simulated cluster on which margins are tested against the usage history.
// A margin turns a container's usage into a request: it picks a level of usage, and multiplies it by a factor.
//
// The scheduler may fill any node completely, with any mix of pods. So pods are placed on simulated nodes without
// regard to when they peak, and a node is overloaded at a step, or sampling interval, if its pods together use more
// than they request. That test does not depend on how full the node is, so one replay of the history serves every
// margin.
//
// Only containers whose requests depend on the margin take part. Their requests have to be enough by themselves,
// without the room that a database on the same node leaves unused.
type backtest struct {
	usage     *usage.Usage
	policy    *policy.Policy
	nodeSizes NodeSizes

	// containers lists the containers that take part, in the order of the workloads. byProfile indexes them by their
	// profile, which is the summary of a container's usage history.
	containers []*testContainer
	byProfile  map[*usage.Profile]*testContainer

	nodes []*testNode
	// nodesNeeded is how many nodes the pods fill if each is placed once, at its testPod.size.
	// The backtest may place the pods several times in different random orders, so nodes can be longer than that.
	nodesNeeded int
	// nodesOfPod lists, by Pod.Index, the simulated nodes that hold a copy of the pod.
	nodesOfPod [][]*testNode
}

// testContainer is one container of a workload that takes part in the backtest, for one resource or both.
// All replicas share one testContainer.
type testContainer struct {
	profile   *usage.Profile
	takesPart [cluster.Resources]bool
	// early is the usage in the earlier part of the history, and all is the usage in the whole of it.
	early, all [cluster.Resources]usage.Levels
	// shifted is whether the usage rose by shiftFactor for some resource. For that resource, early equals all.
	shifted       bool
	replicas      int
	todayRequests cluster.Amounts
	// smallestNode is the allocatable of the smallest real node that the workload runs on.
	smallestNode cluster.Amounts
	// earlyRequest and fullRequest are the requests under the margin that is being tried, from early and from all. They
	// are in millicores or bytes.
	earlyRequest, fullRequest float64
}

// request returns the request that a margin would give the container. It must agree with proposal.requestByMethod.
func (c *testContainer) request(allowed marginRange, r cluster.Resource, m Margin, levels usage.Levels) float64 {
	request := max(m.level(levels)*m.Factor, allowed.burstFloor(levels, c.smallestNode[r]))
	return max(float64(minRequest(r)), unlessNeverExceeded(request, levels, float64(c.todayRequests[r])))
}

// testPod is a pod that has a container in the backtest.
type testPod struct {
	// index is the real pod's position in Cluster.Pods.
	index int
	// size is what the pod is placed by: the high use (about P99) of the containers that take part, plus the requests
	// of the others.
	size       cluster.Amounts
	containers []*testContainer
}

// testNode is a simulated node.
type testNode struct {
	allocatable cluster.Amounts
	containers  []*testContainer
	// placed sums the sizes of the node's pods, and fullness is that sum as a share of allocatable.
	placed   cluster.Amounts
	fullness float64
	// load is the containers' summed use at each step of the history, and lateLoad is the later part of it.
	// The replay leaves both sorted by value.
	load, lateLoad [cluster.Resources][]float32
}

// newBacktest selects the containers that take part, and places their pods on simulated nodes.
func newBacktest(c *cluster.Cluster, u *usage.Usage, p *policy.Policy, nodeSizes NodeSizes) *backtest {
	b := &backtest{
		usage: u, policy: p, nodeSizes: nodeSizes,
		byProfile:  map[*usage.Profile]*testContainer{},
		nodesOfPod: make([][]*testNode, len(c.Pods)),
	}
	podsByNodeSize := map[cluster.Amounts][]testPod{}
	for _, w := range c.Workloads {
		replica := b.addWorkload(w, Classify(c, p, w).Class)
		if len(replica.containers) == 0 {
			continue
		}
		for _, pod := range w.Pods {
			if pod.Live() && pod.Node != nil && pod.Node.HasAllocatable() {
				replica.index = pod.Index
				size := nodeSizes.of(pod.Node)
				podsByNodeSize[size] = append(podsByNodeSize[size], replica)
			}
		}
	}
	b.placeAll(podsByNodeSize)
	return b
}

// addWorkload registers the workload's containers that take part, and returns a pod that stands for each replica.
func (b *backtest) addWorkload(w *cluster.Workload, class v1alpha1.Class) testPod {
	var pod testPod
	for _, c := range containersOf(w, b.usage) {
		if c.Type == v1alpha1.ContainerInit {
			continue
		}
		tested := &testContainer{
			profile: c.Profile, replicas: len(w.LivePods()), todayRequests: c.Requests, smallestNode: b.nodeSizes.smallestOf(w),
		}
		for r := range cluster.Resources {
			if b.takesPart(w, class, c, r) {
				tested.include(r)
				pod.size[r] += int64(tested.all[r].High)
			} else {
				pod.size[r] += c.Requests[r]
			}
		}
		if tested.takesPart[cluster.CPU] || tested.takesPart[cluster.Memory] {
			b.containers = append(b.containers, tested)
			b.byProfile[c.Profile] = tested
			pod.containers = append(pod.containers, tested)
		}
	}
	return pod
}

// takesPart reports whether a container helps to choose a resource's margin.
//
// A workload takes part even if the policy excludes it, or the plan is limited to other namespaces or labels. Otherwise
// those choices would change the sizes of other workloads. A container whose usage has changed level, or whose replicas
// are unequal, gets the margin but does not help to choose it. Its request does not match its history, so it would lend
// the others room that they will not have.
func (b *backtest) takesPart(w *cluster.Workload, class v1alpha1.Class, c *Container, r cluster.Resource) bool {
	sizedByMargin := class == v1alpha1.ClassService || (class == v1alpha1.ClassMemoryHeavy && r == cluster.CPU)
	if !sizedByMargin || w.Shape.QoS == corev1.PodQOSGuaranteed {
		return false
	}
	if whyTooLittleHistory(b.usage, b.policy, w, c, r) != "" || !c.Profile.Steady(r) {
		return false
	}
	return r == cluster.CPU || (!presetOf(b.policy.Preset).coversMemory && c.Profile.Leak == nil)
}

// include makes the container take part for a resource, and reads its levels from its profile.
func (c *testContainer) include(r cluster.Resource) {
	c.takesPart[r] = true
	c.early[r] = c.profile.Early[r]
	c.all[r] = c.profile.All[r]
	later := c.all[r].High
	if r == cluster.Memory {
		later = c.all[r].Peak
	}
	if later > shiftFactor*c.early[r].Peak {
		c.early[r] = c.all[r]
		c.shifted = true
	}
}
