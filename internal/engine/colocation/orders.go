package colocation

import (
	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Orders are the limits that a node should have now, and the actions to take. A limit that they do not name is to be
// as Kubernetes set it.
type Orders struct {
	// Enforce is false in Observe mode once no batch pod is left. The other fields then only say what would be done.
	Enforce bool
	// Step is the strongest response to pressure that is in effect, or "". Cause says why it is.
	Step  v1alpha1.Step
	Cause string

	// MemoryCap is the memory limit of the BestEffort tier, in bytes. Zero means no limit.
	MemoryCap int64
	// Batch has the limits of each batch pod: those it declared, or less CPU while it is throttled.
	Batch []PodAmounts
	// SoftLimits has the memory.high of online pods. The caller must call Narrow before it sets them.
	SoftLimits []PodAmounts

	// The remaining fields are actions, which are each ordered once. Reclaim has the page cache to take from batch pods.
	Reclaim []PodAmounts
	// Kill and Evict have batch pods.
	Kill, Evict []PodAction
	// Lifted has the online pods whose soft limits have just been removed for good.
	Lifted []PodAction
}

// PodAmounts is an amount of CPU and memory for one pod: its limits, or in Orders.Reclaim the memory to take back. A limit
// of zero means no limit.
type PodAmounts struct {
	Pod     *Pod
	Amounts cluster.Amounts
}

// Narrow removes the soft limits that should be reported and not set. That is all of them in Observe mode, and on a
// kernel without PSI, where the agent could not see a pod hang under one.
func (o *Orders) Narrow(mode v1alpha1.ColocationMode, kernel v1alpha1.Kernel) {
	if mode == v1alpha1.ModeObserve || !kernel.Pressure {
		o.SoftLimits = nil
		o.Lifted = nil
	}
}
