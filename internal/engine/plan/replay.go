package plan

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// replayResult is what the pods' recorded use adds up to on their planned nodes. Unlike in a rehearsal, nothing reacts to
// that use.
type replayResult struct {
	// summary is nil if no kept node has any sample.
	summary *v1alpha1.Replay
	// peaks is indexed like the nodes. It has each node's highest use as a share of its allocatable, if the node has any sample.
	peaks []v1alpha1.Ratios
}

// nodeReplay sums the use of the pods that the plan puts on one node.
type nodeReplay struct {
	sum usage.Sum
	// unmeasured is the requests of the containers with no history, which count as used. It and peak are in millicores and
	// bytes.
	unmeasured cluster.Amounts
	peak       [cluster.Resources]float64
	// steps counts the history's sampling intervals that have a sample, and overloadedSteps those in which use is over
	// allocatable.
	steps, overloadedSteps [cluster.Resources]int
}

// replay adds up the history on the planned placement.
func (p *Plan) replay() (replayResult, error) {
	nodes := make([]nodeReplay, len(p.plannedCluster.Nodes))
	if p.usage == nil {
		return p.summariseReplay(nodes), nil
	}
	nodeOf := slices.Repeat([]placement.NodeID{placement.Nowhere}, len(p.cluster.Pods))
	for i, pod := range p.pods {
		switch n := p.nodes.Placement[i]; {
		case n == placement.Nowhere || pod.Terminating:
		case pod.Node != nil && pod.Node.Like != nil: // A new node's DaemonSet pod has no history.
			nodes[n].unmeasured = nodes[n].unmeasured.Plus(pod.Shape.Requests)
		default:
			unmeasured, _ := p.usage.Unmeasured(pod.Pod, pod.Shape)
			nodes[n].unmeasured = nodes[n].unmeasured.Plus(unmeasured)
			nodeOf[pod.Index] = n
		}
	}
	// The history is read in blocks of time. Two visitors share the blocks. They may run concurrently, so each has its own sums.
	second := slices.Clone(nodes)
	if err := p.usage.Replay(usage.FromSiblings, p.player(nodes, nodeOf), p.player(second, nodeOf)); err != nil {
		return replayResult{}, err
	}
	for i := range nodes {
		nodes[i].merge(&second[i])
	}
	return p.summariseReplay(nodes), nil
}

// player returns a visitor of the history that adds each pod's samples to its node. nodeOf is indexed like Cluster.Pods.
func (p *Plan) player(nodes []nodeReplay, nodeOf []placement.NodeID) usage.ReplayVisitor {
	add := func(_ int, series []usage.PodSeries) {
		for i := range series {
			// An init container is left out. FromSiblings would copy its samples to the workload's other pods, in which it
			// finished long ago.
			if s := &series[i]; nodeOf[s.PodIndex] != placement.Nowhere && !s.Init {
				nodes[nodeOf[s.PodIndex]].sum.Add(s)
			}
		}
	}
	flush := func() {
		for i := range nodes {
			nodes[i].flush(p.plannedCluster.Nodes[i].Allocatable)
		}
	}
	return usage.ReplayVisitor{Add: add, Flush: flush}
}

// flush takes the sums of one block of steps into the peaks and the counts.
func (n *nodeReplay) flush(allocatable cluster.Amounts) {
	n.sum.Flush(func(r cluster.Resource, total float64) {
		total += float64(n.unmeasured[r])
		n.peak[r] = max(n.peak[r], total)
		n.steps[r]++
		if total > float64(allocatable[r]) {
			n.overloadedSteps[r]++
		}
	})
}

func (n *nodeReplay) merge(other *nodeReplay) {
	for r := range cluster.Resources {
		n.peak[r] = max(n.peak[r], other.peak[r])
		n.steps[r] += other.steps[r]
		n.overloadedSteps[r] += other.overloadedSteps[r]
	}
}

func (p *Plan) summariseReplay(nodes []nodeReplay) replayResult {
	var highest, overloaded [cluster.Resources]*float64
	var steps, overloadedSteps [cluster.Resources]int
	result := replayResult{peaks: make([]v1alpha1.Ratios, len(nodes))}
	for i := range nodes {
		n := &nodes[i]
		var peak [cluster.Resources]*float64
		for r := range cluster.Resources {
			if n.steps[r] == 0 {
				continue
			}
			steps[r] += n.steps[r]
			overloadedSteps[r] += n.overloadedSteps[r]
			peak[r] = cluster.Ratio(n.peak[r], float64(p.plannedCluster.Nodes[i].Allocatable[r]))
			if peak[r] != nil && (highest[r] == nil || *peak[r] > *highest[r]) {
				highest[r] = peak[r]
			}
		}
		result.peaks[i] = ratios(peak)
	}
	if highest[cluster.CPU] == nil && highest[cluster.Memory] == nil {
		return result
	}
	for r := range cluster.Resources {
		overloaded[r] = cluster.Ratio(float64(overloadedSteps[r]), float64(steps[r]))
	}
	result.summary = &v1alpha1.Replay{Peak: ratios(highest), Overloaded: ratios(overloaded)}
	return result
}

func ratios(values [cluster.Resources]*float64) v1alpha1.Ratios {
	return v1alpha1.Ratios{CPU: values[cluster.CPU], Memory: values[cluster.Memory]}
}
