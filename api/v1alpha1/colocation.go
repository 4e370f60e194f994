package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
)

// Colocation runs batch pods on the CPU and memory that a node's other pods, called online, leave unused. A webhook
// converts each batch pod: it moves the pod's CPU and memory requests to the extended resources below.

// The extended resources that a node offers to batch.
const (
	// ResourceBatchCPU counts millicores.
	ResourceBatchCPU corev1.ResourceName = "plimsoll.dev/batch-cpu"
	// ResourceBatchMemory counts bytes.
	ResourceBatchMemory corev1.ResourceName = "plimsoll.dev/batch-memory"
	// ResourceBatchPods switches a node on and off for batch. Each batch pod requests one, and a node has the resource only
	// while it takes new batch pods. The scheduler reads a missing resource as zero and the kubelet ignores it, so removing
	// it keeps out new batch and no other pod, and never fails a pod that is running.
	ResourceBatchPods corev1.ResourceName = "plimsoll.dev/batch-pods"
)

const (
	// NoBatchTaint is on a node that batch is being moved away from. Its effect
	// is PreferNoSchedule, since a stronger one would keep out online pods too.
	NoBatchTaint = "plimsoll.dev/no-batch"
	// DeclaredAnnotation holds a converted pod's Declaration, as JSON.
	DeclaredAnnotation = "plimsoll.dev/declared"
	// NotConvertedAnnotation says why a pod that is labelled batch runs as an ordinary one.
	NotConvertedAnnotation = "plimsoll.dev/not-converted"
	// SoftLimitAnnotation exempts a pod from the memory.high that its pool would set, if its value is "off".
	SoftLimitAnnotation = "plimsoll.dev/soft-limit"

	// BatchPriorityClass is the PriorityClass of converted pods. It never preempts.
	BatchPriorityClass = "plimsoll-batch"
	// BatchPriority is its value, which Cluster Autoscaler counts as expendable.
	BatchPriority int32 = -1000
	// HighPriority is the lowest priority at which a pod is never converted.
	HighPriority int32 = 1000
)

// The environment variables that tell a converted container its limits, if it declared them.
const (
	// CPULimitVariable is in whole cores, rounded up.
	CPULimitVariable = "PLIMSOLL_CPU_LIMIT"
	// MemoryLimitVariable is in bytes.
	MemoryLimitVariable = "PLIMSOLL_MEMORY_LIMIT"
)

// Declaration is what a batch pod asked for before it was converted.
type Declaration struct {
	// Priority orders batch pods for eviction, lowest first.
	Priority int32 `json:"priority"`
	// Containers has each container's requests and limits by its name, including those of init containers.
	Containers map[string]Size `json:"containers"`
	// Pod is the pod's own requests and limits, if it had any.
	Pod *Size `json:"pod,omitempty"`
}

// ColocationStatus is what the status command prints.
type ColocationStatus struct {
	TypeMeta

	Pools []ColocationPool `json:"pools"`
	// Nodes are those that a pool selects, or that still hold batch.
	Nodes []ColocationNode `json:"nodes"`
	// Stranded lists the converted pods that have no node while no pool can offer them one.
	Stranded []WaitingPod `json:"stranded,omitempty"`

	OnlinePools  []OnlinePool  `json:"onlinePools,omitempty"`
	Reservations []Reservation `json:"reservations,omitempty"`
	// WorkloadSizes has the recommendation for each workload of the Autosizers.
	Autosizers    []Autosizer    `json:"autosizers,omitempty"`
	WorkloadSizes []WorkloadSize `json:"workloadSizes,omitempty"`
	// Overcommitted lists the nodes that advertise more than they have, also those that no pool has any more.
	Overcommitted []OvercommittedNode `json:"overcommitted,omitempty"`
	// Forbidden lists the resources that could not be read.
	Forbidden []string `json:"forbidden,omitempty"`
}

// OvercommittedNode is what a node has, and what it offers the scheduler.
type OvercommittedNode struct {
	Name        string    `json:"name"`
	Allocatable Resources `json:"allocatable"`
	Advertised  Resources `json:"advertised"`
}
