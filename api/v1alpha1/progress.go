package v1alpha1

import "time"

// Progress is what has become of a saved plan.
type Progress struct {
	// Since is the end of the plan's history. It is absent if the plan had none, and then any incident counts.
	Since time.Time `json:"since,omitzero"`
	// Planned is the plan's saving, and Realised the nodes that the cluster has fewer than it had, with their price.
	Planned  Share `json:"planned"`
	Realised Share `json:"realised"`
	// Cordoned is the retired nodes that take no pods, and are still paid for.
	Cordoned Share `json:"cordoned"`
	// Of the workloads that the plan changes, Applied have their new sizes, Waiting their old ones, and Gone no longer exist.
	Applied int `json:"applied"`
	Waiting int `json:"waiting"`
	Gone    int `json:"gone"`
	// Incidents is of every workload in scope, and Drift of those that the plan lists.
	Incidents []Observation `json:"incidents"`
	Drift     []Observation `json:"drift"`
}

// Observation is something that has happened to a workload since a plan.
type Observation struct {
	Kind     ObservationKind `json:"kind"`
	Workload ObjectRef       `json:"workload"`
	// Resized is whether it has the sizes that the plan changed it to.
	Resized bool   `json:"resized"`
	Message string `json:"message"`
}

// ObservationKind is a stable name for what has happened.
type ObservationKind string

// The kinds of incident, and then of drift.
const (
	ObservedOOMKills   ObservationKind = "oom-killed"
	ObservedEvictions  ObservationKind = "evicted"
	ObservedCrashLoop  ObservationKind = "crash-loop"
	ObservedPending    ObservationKind = "pending"
	ObservedThrottling ObservationKind = "throttled"

	ObservedEdit   ObservationKind = "edited"   // Its sizes are neither the old ones nor the plan's.
	ObservedGrowth ObservationKind = "outgrown" // The workload now uses more than the plan's sizes allow for.
)
