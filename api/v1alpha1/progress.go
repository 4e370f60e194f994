package v1alpha1

import "time"

// Progress says how far a saved plan has been carried out, and what has happened to its workloads since.
type Progress struct {
	// Since is the end of the plan's history. It is absent if the plan had none, and then any incident counts.
	Since time.Time `json:"since,omitzero"`
	// Planned is the nodes that the plan removes, and Realised is how many fewer nodes the cluster has now.
	// Each has their monthly price.
	Planned  Share `json:"planned"`
	Realised Share `json:"realised"`
	// Cordoned is the nodes that the plan removes and that are cordoned, but still exist and are paid for.
	Cordoned Share `json:"cordoned"`
	// Of the workloads that the plan changes, Applied counts those with their new requests and limits, Waiting those with
	// their old ones, and Gone those that no longer exist.
	Applied int `json:"applied"`
	Waiting int `json:"waiting"`
	Gone    int `json:"gone"`
	// Incidents lists harm, such as OOM kills, to any workload that the report covers. Drift lists the plan's workloads
	// whose sizes or usage no longer match the plan.
	Incidents []Observation `json:"incidents"`
	Drift     []Observation `json:"drift"`
}

// Observation is something that has happened to a workload since a plan.
type Observation struct {
	Kind     ObservationKind `json:"kind"`
	Workload ObjectRef       `json:"workload"`
	// Resized is whether the workload has the new requests and limits that the plan gave it.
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
