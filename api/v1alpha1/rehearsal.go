package v1alpha1

import (
	"cmp"
	"slices"
	"time"
)

// A rehearsal simulates a cluster over its usage history, with a scenario's events added, such as a lost node.
// An incident is harm in that simulation, such as an OOM kill. A flood is a scenario's queue of batch jobs,
// which run on what other pods leave unused. The patience is how long the scenario lets a pod be missing or
// short of CPU before that is an incident.

// Rehearsal is a scenario played on today's cluster and on the planned one.
type Rehearsal struct {
	TypeMeta

	Cluster ClusterInfo `json:"cluster"`
	Scope   Scope       `json:"scope,omitzero"`
	// Coverage is absent when there is no usage history.
	Coverage *Coverage  `json:"coverage,omitempty"`
	Scenario Scenario   `json:"scenario"`
	Prices   PriceBasis `json:"prices"`
	// Played is the simulated time. It is longer than the history if the scenario is.
	Played Duration `json:"played"`

	// Judgement is the verdict on the planned cluster.
	Judgement
	// HeldOut is the plan's forecast, which plays no part in the verdict. It is set
	// for a scenario with no events, on a history that the plan was made from.
	HeldOut *HeldOut `json:"heldOut,omitempty"`
	Today   Outcome  `json:"today"`
	Planned Outcome  `json:"planned"`
	// Bill is set if a node autoscaler was simulated over a usage history.
	Bill *Bill `json:"bill,omitempty"`
	// Autosizing and Resizes are set if Planned is today's cluster under an Autosizer. Resizes is in order of time.
	Autosizing *Autosizing `json:"autosizing,omitempty"`
	Resizes    []Resize    `json:"resizes,omitzero"`
	// Unseen lists the risks that a simulation cannot show.
	Unseen   []string `json:"unseen"`
	Warnings []string `json:"warnings,omitempty"`
}

// Autosizing sums up what an Autosizer would have done over a history.
type Autosizing struct {
	// From is when the Autosizer is switched on.
	From time.Time `json:"from"`
	// Workloads counts the workloads that it selects, and Resized counts those of them that it resized.
	Workloads int `json:"workloads"`
	Resized   int `json:"resized"`
	// TakenBack counts the lower sizes that it undid.
	TakenBack int `json:"takenBack"`
	// Leaks lists the workloads that ran out of memory at the highest limit that it gives.
	Leaks []ObjectRef `json:"leaks,omitempty"`
	// DeclaredRequests is what today's pods of the selected workloads request. MeanRequests is the mean of what they
	// would have requested since From.
	DeclaredRequests Resources `json:"declaredRequests"`
	MeanRequests     Resources `json:"meanRequests"`
	// MonthlySaving is the cost of the difference. It is saved only if nodes are removed.
	MonthlySaving float64 `json:"monthlySaving"`
}

// Resize is an Autosizer's decision to give one container of a workload a new size. It uses no sample after its time.
type Resize struct {
	Time time.Time `json:"time"`
	ObjectRef
	Container string `json:"container"`
	Size
	Reason string `json:"reason"`
}

// Verdict is the answer of a rehearsal.
type Verdict string

// The verdicts.
const (
	VerdictSafe Verdict = "safe"
	// VerdictUnsafe means an incident that today's cluster does not have under the history as it was.
	VerdictUnsafe Verdict = "unsafe"
	// VerdictNotEnoughData means no such incident, on too little history to rely on that.
	VerdictNotEnoughData Verdict = "not-enough-data"
)

// Judgement is a verdict and its grounds.
type Judgement struct {
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	// FirstVictim is the first new incident.
	FirstVictim *Event `json:"firstVictim,omitempty"`
}

// Outcome is what became of one cluster.
type Outcome struct {
	Judgement
	Totals Totals `json:"totals"`
	// Batch is set if the scenario has a flood.
	Batch *BatchOutcome `json:"batch,omitempty"`
	// Online is set if the scenario has an OnlinePool.
	Online *OnlineOutcome `json:"online,omitempty"`
	// Workloads lists those that had an incident or lost a replica.
	Workloads []WorkloadOutcome `json:"workloads,omitempty"`
	// StandIns lists the nodes that were picked in place of a name in the scenario. The fullest node stands in for the name
	// "fullest", and for a node that this cluster lacks.
	StandIns []StandIn `json:"standIns,omitempty"`
	// Timeline has the first 500 events of each kind, and as many new incidents. Omitted counts the rest.
	Timeline []Event `json:"timeline"`
	Omitted  int     `json:"omitted,omitempty"`
}

// StandIn is the node that was picked for a name in a scenario.
type StandIn struct {
	Named string `json:"named"`
	Node  string `json:"node"`
}

// Totals sum up an Outcome. Colocated batch is left out of all but the nodes' figures.
type Totals struct {
	// Nodes counts the nodes at the start, MostNodes at their peak and FinalNodes at the end.
	Nodes      int `json:"nodes"`
	MostNodes  int `json:"mostNodes"`
	FinalNodes int `json:"finalNodes"`
	// MonthlyCost is the mean over the time played.
	MonthlyCost float64 `json:"monthlyCost"`
	// Peak is the most that any node's pods asked of its allocatable.
	Peak Ratios `json:"peak"`

	Casualties
	// The next three are summed over pods. A pod is throttled by its own limit, and starved by its neighbours.
	ThrottledSeconds float64 `json:"throttledSeconds"`
	StarvedSeconds   float64 `json:"starvedSeconds"`
	PendingSeconds   float64 `json:"pendingSeconds"`
	// LowestReady is the workload that lost the largest share of its replicas, if any lost one.
	LowestReady *Readiness `json:"lowestReady,omitempty"`
	// Recovery is the longest that a workload took to get its replicas back, and Unrecovered counts those that never did.
	Recovery    Duration `json:"recovery"`
	Unrecovered int      `json:"unrecovered"`
}

// Casualties counts incidents.
type Casualties struct {
	// OOMKills are at a pod's own limit, and KernelKills on a node that ran out.
	OOMKills    int `json:"oomKills"`
	KernelKills int `json:"kernelKills"`
	// Evictions are the kubelet's, under pressure.
	Evictions   int `json:"evictions"`
	Preemptions int `json:"preemptions"`
	// The next four count the events EventStarved, EventStranded, EventOutage and EventDrainBlocked.
	Starved       int `json:"starved"`
	Stranded      int `json:"stranded"`
	Outages       int `json:"outages"`
	BlockedDrains int `json:"blockedDrains"`
	// Incidents counts those of every kind, and NewIncidents those of them that make a verdict unsafe.
	Incidents    int `json:"incidents"`
	NewIncidents int `json:"newIncidents"`
}

// Readiness is a workload's ready replicas at one moment.
type Readiness struct {
	Workload ObjectRef `json:"workload"`
	Ready    int       `json:"ready"`
	Wanted   int       `json:"wanted"`
}

// IncidentsByWorkload lists the workloads that have incidents on today's cluster or on the planned one. Those with the
// most new incidents come first, then those with the most under the plan, and then those with the most today.
func (r *Rehearsal) IncidentsByWorkload() (all []WorkloadIncidents) {
	positions := map[ObjectRef]int{}
	entry := func(ref ObjectRef) *WorkloadIncidents {
		if _, listed := positions[ref]; !listed {
			positions[ref] = len(all)
			all = append(all, WorkloadIncidents{ObjectRef: ref})
		}
		return &all[positions[ref]]
	}
	for _, w := range r.Today.Workloads {
		entry(w.ObjectRef).Today = w.Casualties
	}
	for _, w := range r.Planned.Workloads {
		entry(w.ObjectRef).Planned = w.Casualties
	}
	all = slices.DeleteFunc(all, func(w WorkloadIncidents) bool { return w.Today.Incidents+w.Planned.Incidents == 0 })
	slices.SortStableFunc(all, func(a, b WorkloadIncidents) int {
		return cmp.Or(b.Planned.NewIncidents-a.Planned.NewIncidents, b.Planned.Incidents-a.Planned.Incidents, b.Today.Incidents-a.Today.Incidents)
	})
	return all
}

// WorkloadOutcome is what became of one workload.
type WorkloadOutcome struct {
	ObjectRef
	Casualties
	// LowestReady is absent if it lost no replica.
	LowestReady *int     `json:"lowestReady,omitempty"`
	Recovery    Duration `json:"recovery,omitzero"`
	// The rest count its pods at the end.
	Wanted      int `json:"wanted"`
	Ready       int `json:"ready"`
	Pending     int `json:"pending"`
	Terminating int `json:"terminating"`
}

// BatchOutcome is what a flood gained and lost.
type BatchOutcome struct {
	Finished   int `json:"finished"`
	Unfinished int `json:"unfinished"`
	// Interrupted counts the runs that were evicted or killed. Each starts again from nothing.
	Interrupted int `json:"interrupted"`
	// Waiting says why jobs had no node when the flood was called off, if any had none.
	Waiting string `json:"waiting,omitempty"`
	// Lasted is the time until the last job finished, or the flood was called off.
	Lasted Duration `json:"lasted"`
	// DoneCoreHours went into finished jobs, and LostCoreHours into interrupted runs.
	DoneCoreHours float64 `json:"doneCoreHours"`
	LostCoreHours float64 `json:"lostCoreHours"`
	// OnlineCPU is the mean use of allocatable during the flood without batch, and TotalCPU with it.
	OnlineCPU *float64 `json:"onlineCPU,omitempty"`
	TotalCPU  *float64 `json:"totalCPU,omitempty"`
	// Teams has each team's part, if the flood has teams.
	Teams []TeamOutcome `json:"teams,omitempty"`
}

// TeamOutcome is what one team of a flood gained and lost.
type TeamOutcome struct {
	Name          string  `json:"name"`
	Finished      int     `json:"finished"`
	Unfinished    int     `json:"unfinished"`
	Interrupted   int     `json:"interrupted"`
	LostCoreHours float64 `json:"lostCoreHours"`
	// ContendedShare is the team's part of batch's CPU while every team had jobs waiting. It is absent if that never happened.
	ContendedShare *float64 `json:"contendedShare,omitempty"`
}

// OnlineOutcome is what an OnlinePool did.
type OnlineOutcome struct {
	// Ratios are the ratios of advertised to real allocatable that are in force at the end.
	Ratios OvercommitRatios `json:"ratios"`
	// Refusal says why the ratios that the pool asks for are not in force.
	Refusal string `json:"refusal,omitempty"`
	// Heated counts the times that a node's use went over the pool's threshold (it turned hot), and Moves the pods that
	// were evicted from such nodes.
	Heated int `json:"heated"`
	Moves  int `json:"moves"`
}

// Event is one entry of a timeline.
type Event struct {
	// After is the time since the history began. Time is absent without a history.
	After Duration  `json:"after"`
	Time  time.Time `json:"time,omitzero"`
	Kind  EventKind `json:"kind"`
	// Object is the pod, workload or node that it happened to.
	Object ObjectRef `json:"object,omitzero"`
	// Workload is set if Object is a pod.
	Workload  ObjectRef `json:"workload,omitzero"`
	Container string    `json:"container,omitempty"`
	Node      string    `json:"node,omitempty"`
	Cause     string    `json:"cause"`
	// New marks an incident that makes the verdict unsafe.
	New bool `json:"new,omitempty"`
}

// EventKind is a stable name for what happened.
type EventKind string

// The kinds of incident.
const (
	EventOOMKilled    EventKind = "OOMKilled"    // A container reached a memory limit of its own.
	EventKernelKilled EventKind = "KernelKilled" // The node ran out of memory before the kubelet could act.
	EventEvicted      EventKind = "Evicted"      // The kubelet evicted a pod.
	EventPreempted    EventKind = "Preempted"    // The scheduler preempted a pod.
	EventStarved      EventKind = "Starved"      // A pod was short of CPU for longer than the patience.
	EventStranded     EventKind = "Stranded"     // A pod was Pending or out of reach for longer than the patience.
	EventOutage       EventKind = "Outage"       // A workload lost all of several replicas, or its only one for good.
	EventDrainBlocked EventKind = "DrainBlocked" // A drain was given up after an hour.
)

// The other kinds of event.
const (
	EventScenario    EventKind = "Scenario"    // A part of the scenario began or ended.
	EventPending     EventKind = "Pending"     // No node takes a pod.
	EventPlaced      EventKind = "Placed"      // A replacement, or a pod that had been Pending, got a node.
	EventWaiting     EventKind = "Waiting"     // A pod waited as long as a Stranded one, but not for lack of room, and within a disruption budget.
	EventDrained     EventKind = "Drained"     // A pod was evicted through the Eviction API.
	EventDeleted     EventKind = "Deleted"     // A pod went with its node, or for a NoExecute taint.
	EventRecovered   EventKind = "Recovered"   // A workload has its replicas back.
	EventScaled      EventKind = "Scaled"      // An HPA changed a workload's replicas.
	EventTainted     EventKind = "Tainted"     // A node was tainted or cordoned.
	EventUntainted   EventKind = "Untainted"   // A node's taint or cordon was removed.
	EventNodeDown    EventKind = "NodeDown"    // A node stopped.
	EventNodeUp      EventKind = "NodeUp"      // A node began to take pods.
	EventNodeOrdered EventKind = "NodeOrdered" // A node began to boot.
	EventNodeRemoved EventKind = "NodeRemoved" // A node left the cluster.
	EventBatchLost   EventKind = "BatchLost"   // A batch run was interrupted.
	EventRatio       EventKind = "Ratio"       // An OnlinePool's ratios changed, or a step was recommended.
	EventMoved       EventKind = "Moved"       // An online pod was evicted from a hot node.
	EventStaysHot    EventKind = "StaysHot"    // No move can cool a hot node.
	EventReplaced    EventKind = "Replaced"    // An Autosizer evicted a pod, because a raise could not be made in place.
	EventReservation EventKind = "Reservation" // A reservation was held, lost, used, or expired.
)

// Incident reports whether an event of this kind is harm.
func (k EventKind) Incident() bool {
	switch k {
	case EventOOMKilled, EventKernelKilled, EventEvicted, EventPreempted, EventStarved, EventStranded, EventOutage, EventDrainBlocked:
		return true
	default:
		return false
	}
}

// HeldOut is a forecast of risk. It plays the last quarter of the history on today's cluster,
// and on another plan that was made without that quarter. Its Judgement is of that other plan.
type HeldOut struct {
	// Fitted is the length of the history that the other plan was made from, and Replayed that of the part that was played.
	Fitted   Duration `json:"fitted"`
	Replayed Duration `json:"replayed"`
	Judgement
	// Today and Planned are absent if the history is too short to be split.
	Today   *Totals `json:"today,omitempty"`
	Planned *Totals `json:"planned,omitempty"`
}

// Sweep is a scenario played on a cluster that is packed ever more tightly.
type Sweep struct {
	TypeMeta

	Cluster  ClusterInfo `json:"cluster"`
	Coverage *Coverage   `json:"coverage,omitempty"`
	Scenario Scenario    `json:"scenario"`
	Prices   PriceBasis  `json:"prices"`
	// Points is ordered by memory ratio, and then by CPU ratio.
	Points []SweepPoint `json:"points"`
	// Highest is the cheapest point that was safe, and for which every point with no higher ratios was safe too. Among
	// equals it has the lowest ratios. It is absent if none was safe.
	Highest  *SweepPoint `json:"highest,omitempty"`
	Unseen   []string    `json:"unseen"`
	Warnings []string    `json:"warnings,omitempty"`
}

// SweepPoint is the outcome of one pair of overcommit ratios: advertised allocatable over real.
type SweepPoint struct {
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
	Judgement
	Totals Totals `json:"totals"`
}
