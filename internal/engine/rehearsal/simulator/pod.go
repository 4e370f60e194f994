package simulator

import (
	"cmp"
	"math"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
)

// podPhase is a stage of a pod's life. The constants are in the order of that life.
type podPhase int

const (
	pending podPhase = iota
	// bound pods wait for their node to come up, or for the pods that they preempted to go.
	bound
	started
	// terminating pods have been deleted, and still hold their room on the node.
	terminating
	removed
)

// pod is a simulated pod. The fields that every step (sampling interval of the history) reads come first, so that they
// share cache lines.
type pod struct {
	// running is whether the pod has processes. It is false on a node that is down.
	running, ready bool
	// onFastPath is set while the pod's use is only added to its node's totals, by fastPath. The pod's own cpu and memory
	// are then out of date.
	onFastPath bool
	// inRecordedRestart is set while the pod restarts after an OOM kill that the history records.
	// The samples of the other replicas already include the load that they took over.
	inRecordedRestart bool
	// slot supplies the pod's recorded use. It stands for one of today's pods, and for any pod that replaces it.
	slot     *replay.Slot
	workload *workload
	// node is nil while the pod is pending.
	node *node
	// bindOrder is higher for a pod that was bound later.
	bindOrder int

	// containers leaves out init containers.
	containers []container
	// limits are those of the pod's own cgroup, as cgroupLimits returns them.
	limits [cluster.Resources]float64
	cpu    podCPU
	// memory and disk are in bytes, as of the kubelet's last update.
	memory, disk ramp
	// soleContainer is the backing array of containers if there is only one, which keeps it next to the pod in memory.
	soleContainer [1]container

	// Pod is the slot's pod, or for a new pod a copy with another name. Its Shape and Node are always those of today.
	*cluster.Pod
	id placement.PodID
	// shape has the pod's current requests and limits.
	shape *cluster.Shape
	// reserved has the requests that the scheduler counts. It differs from shape only while a workload's new sizes are deferred.
	reserved    *cluster.Shape
	phase       podPhase
	everStarted bool
	// unreadyInInput marks a pod that was Pending or not ready in the input, and still is.
	unreadyInInput bool
	// outdated marks a pod that a rollout is to replace.
	outdated bool
	// unschedulable is set once the scheduler has found no node for the pod.
	unschedulable bool
	// refused is set once a kubelet has refused the pod for its NUMA zones.
	refused bool
	// The two times count from the start of the simulation. unreadySince is when the pod was queued for the scheduler, or
	// last stopped being ready.
	createdAt, unreadySince time.Duration
	// tolerationExpiry is when a NoExecute taint will have the pod deleted, or 0.
	tolerationExpiry time.Duration
	// replaces is a phrase such as "replaces web-1, which was preempted". It is empty if the pod replaces none.
	replaces string
	// job is nil unless the pod belongs to the batch queue.
	job *batchJob
	// agentView is the pod as Plimsoll's agent on its node sees it. It is nil until an agent has read the pod at its
	// current size.
	agentView *colocation.Pod
}

// container is a long-running container of a simulated pod.
type container struct {
	running bool
	// alreadyWarm marks a container that ran before the simulation began, until its memory is first computed.
	alreadyWarm bool
	// sample refers to the container's recorded use in the current step.
	sample replay.SampleRef
	// limits are as cgroupLimits returns them.
	limits [cluster.Resources]float64
	// cpu is the container's demand in millicores, capped at its limit.
	cpu float64
	// memory moves towards targetMemory, and gets there at targetTime or at the end of the step, whichever is later.
	memory       ramp
	targetMemory float64
	targetTime   time.Duration
	// memoryPerCPU is the bytes that the container needs for each millicore of load beyond its sample.
	memoryPerCPU float64

	// Container has the current requests and limits.
	*cluster.Container
	// recordedLimits are the limits under which the history was recorded.
	recordedLimits cluster.Amounts
	startedAt      time.Duration
	// backoff is how long the kubelet waited before the last restart.
	backoff time.Duration
	// killedInStep is the end of the last step in which the container was OOM-killed.
	killedInStep time.Duration
}

// cgroupLimits makes a missing limit infinite. It raises the others slightly,
// because a sample that only reached a limit may have been rounded up past it.
func cgroupLimits(declared cluster.Amounts) (limits [cluster.Resources]float64) {
	for r, limit := range declared {
		limits[r] = math.Inf(1)
		if limit != 0 {
			limits[r] = float64(limit) * (1 + roundoff)
		}
	}
	return limits
}

func (p *pod) ref() cluster.Ref {
	return cluster.Ref{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name}
}

// isNew reports whether the pod was created during the simulation. The other pods count as older than the history.
func (p *pod) isNew() bool { return p.Pod != p.slot.Pod }

// memoryOf sums the memory of the pods' containers as of their kubelet's last update. No pod may be on the fast path.
func memoryOf(pods ...*pod) (bytes float64) {
	for _, p := range pods {
		for i := range p.containers {
			bytes += p.containers[i].memory.level
		}
	}
	return bytes
}

// without removes a pod from a slice, in place.
func without(pods []*pod, p *pod) []*pod {
	return slices.DeleteFunc(pods, func(other *pod) bool { return other == p })
}

// sortLargestFirst orders pods by their largest request as a share of the cluster.
func (s *simulation) sortLargestFirst(pods []*pod) {
	total := s.scenario.Allocatable
	slices.SortStableFunc(pods, func(a, b *pod) int {
		return cmp.Compare(b.reserved.Requests.Share(total), a.reserved.Requests.Share(total))
	})
}
