package placement

import (
	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// localResult is the outcome of the first filters, which look at only one node: its name, cordon, taints, labels and free room.
// Most nodes of a full cluster fail one of those, and all the nodes with the same result get the same message.
type localResult uint8

const (
	// notOpen is for a node that the scheduler does not try, because its status is Closed or Gone.
	notOpen localResult = iota
	// passesLocally leaves the decision to the filters that look at other pods, and to the policy's.
	passesLocally
	// needsFilter is for a node on which all the filters must be run to get its message.
	needsFilter
	failsName
	failsCordon
	failsTaint
	failsNodeAffinity
)

// A node that has too little room has a combination of these bits as its localResult.
const (
	lacksSlot localResult = 8 << iota
	lacksCPU
	lacksMemory
	// localResultCount is one more than the highest localResult.
	localResultCount
)

// messages returns the scheduler's words for a result, or nil if the result does not reject the node by itself.
func (r localResult) messages() []string {
	switch r {
	case failsName:
		return []string{NotNamed.String()}
	case failsCordon:
		return []string{Unschedulable.String()}
	case failsTaint:
		return []string{UntoleratedTaint.String()}
	case failsNodeAffinity:
		return []string{NodeAffinity.String()}
	default:
		return r.shortageMessages()
	}
}

func (r localResult) shortageMessages() (messages []string) {
	for i, resource := range [...]corev1.ResourceName{corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory} {
		if r&(lacksSlot<<i) != 0 {
			messages = append(messages, shortageMessage(resource))
		}
	}
	return messages
}

// localResults caches each node's localResult for the pod that was explained last, since the next is often its replica.
type localResults struct {
	key      localResultsKey
	position logPosition
	byNode   []localResult
	// counts has the number of nodes with each result.
	counts [localResultCount]int
}

// localResultsKey is all that a localResult depends on in a pod.
type localResultsKey struct {
	// static has the pod's results for node selectors, node affinity and taints. Pods that ask the same of nodes share one.
	static           *static
	requests         cluster.Amounts
	onlyCPUAndMemory bool
}

// updateLocalResults brings the model's cache up to date for the pod that is being placed, and returns it.
func (c *cycle) updateLocalResults() *localResults {
	results := &c.localResults
	key := localResultsKey{c.static, c.pod.Shape.Requests, c.pod.onlyCPUAndMemory}
	changed, complete := c.changedNodes.readSince(&results.position)
	if complete && key == results.key {
		for _, n := range changed {
			results.counts[results.byNode[n]]--
			results.byNode[n] = c.localResult(n)
			results.counts[results.byNode[n]]++
		}
		return results
	}
	results.key = key
	results.byNode = resized(results.byNode, len(c.nodes))
	clear(results.counts[:])
	for i := range results.byNode {
		results.byNode[i] = c.localResult(NodeID(i))
		results.counts[results.byNode[i]]++
	}
	return results
}

func (c *cycle) localResult(n NodeID) localResult {
	requested, failed := &c.requested[n], c.static.nodes[n].failedBeforeResources()
	switch {
	case requested.status != Open:
		return notOpen
	case failed == 0 && c.pod.onlyCPUAndMemory:
		return c.roomResult(requested)
	case failed.Has(NotNamed):
		return failsName
	case failed.Has(Unschedulable):
		return failsCordon
	case failed.Has(UntoleratedTaint) && !c.namesTaints():
		return failsTaint
	case failed == NodeAffinity.when(true):
		return failsNodeAffinity
	default:
		return needsFilter
	}
}

func (c *cycle) roomResult(requested *nodeRequested) localResult {
	result := lacksSlot*localResult(oneIf(requested.freeSlots <= 0)) |
		lacksCPU*localResult(oneIf(requested.lacks(cluster.CPU, c.pod))) |
		lacksMemory*localResult(oneIf(requested.lacks(cluster.Memory, c.pod)))
	if result == 0 {
		return passesLocally
	}
	return result
}
