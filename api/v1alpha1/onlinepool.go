package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Online use is the use of everything on a node but batch pods, and a node is hot while that use is too high. A ratio is
// the allocatable that a node advertises to the scheduler, divided by its real allocatable. A move is the eviction of a pod
// from a hot node.

// HotTaint is on a node whose online use is high. Its effect is PreferNoSchedule,
// so a pod that fits nowhere else is still placed.
const HotTaint = "plimsoll.dev/hot"

// BlockerLabel is on the pod that keeps new pods off a node whose pods request more than its ratio allows.
const BlockerLabel = "plimsoll.dev/blocker"

// An overcommitted node has both of these annotations for a resource. Each prefix is followed by "cpu" or "memory".
const (
	// AdvertisedAnnotationPrefix holds what Plimsoll's MutatingAdmissionPolicy puts in the node's allocatable.
	AdvertisedAnnotationPrefix = "plimsoll.dev/advertised-"
	// RealAnnotationPrefix holds what the kubelet reports.
	RealAnnotationPrefix = "plimsoll.dev/real-"
)

// OnlinePool selects nodes that may advertise more allocatable than they have, and that are tainted or relieved of pods
// when their use is too high. A node can be in a ColocationPool too.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=plimsoll
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=.spec.mode
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=.status.nodes
// +kubebuilder:printcolumn:name=Hot,type=integer,JSONPath=.status.hot
// +kubebuilder:printcolumn:name=CPU,type=number,JSONPath=.status.overcommit.ratios.cpu
// +kubebuilder:printcolumn:name=Memory,type=number,JSONPath=.status.overcommit.ratios.memory
// +kubebuilder:printcolumn:name=Overcommit,type=string,JSONPath=`.status.conditions[?(@.type=="Overcommitting")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type OnlinePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec OnlinePoolSpec `json:"spec"`
	// +optional
	Status OnlinePoolStatus `json:"status,omitzero"`
}

// OnlinePoolList is a list of pools.
//
// +kubebuilder:object:root=true
type OnlinePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []OnlinePool `json:"items"`
}

// OnlinePoolSpec says which nodes are in a pool, and how they are run.
//
// +kubebuilder:object:generate=true
type OnlinePoolSpec struct {
	// NodeSelector picks the nodes; an empty one picks all. A node that several
	// pools select belongs to the oldest.
	NodeSelector metav1.LabelSelector `json:"nodeSelector"`
	// Mode is Observe, which only reports, or Enforce.
	// +kubebuilder:default=Observe
	// +kubebuilder:validation:XValidation:rule="self != 'Evacuate'",message="must be Observe or Enforce"
	// +optional
	Mode ColocationMode `json:"mode,omitempty"`
	// Overcommit, if present, lets the nodes advertise more than they have.
	// +optional
	Overcommit *Overcommit `json:"overcommit,omitempty"`
	// +kubebuilder:default={}
	// +optional
	HotNodes HotNodes `json:"hotNodes,omitzero"`
}

// Overcommit gives the ratios of advertised to real allocatable that a pool starts from, and says how the controller raises
// and lowers them. Changing a ratio here resets it to the new value.
//
// +kubebuilder:object:generate=true
type Overcommit struct {
	// CPU is the starting ratio for CPU. CPUs that the static CPU manager gives to one container are not multiplied.
	// +kubebuilder:default=1.2
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4
	// +optional
	CPU float64 `json:"cpu,omitempty"`
	// Memory is the starting ratio for memory, and also the highest that it is raised to.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:XValidation:rule="self <= 1.5",message="must not be over 1.5"
	// +optional
	Memory float64 `json:"memory,omitempty"`
	// MaxCPU is the highest that the CPU ratio is raised to.
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4
	// +optional
	MaxCPU float64 `json:"maxCPU,omitempty"`
	// Step is how much a ratio goes up or down at a time.
	// +kubebuilder:default=0.1
	// +kubebuilder:validation:XValidation:rule="self >= 0.01 && self <= 0.5",message="must be between 0.01 and 0.5"
	// +optional
	Step float64 `json:"step,omitempty"`
	// QuietPeriod is how long a pool must go without trouble before a step up is recommended. Trouble is anything that
	// steps a ratio down: busy nodes, evictions of batch pods, or the signal.
	// +kubebuilder:default="168h"
	// +kubebuilder:validation:XValidation:rule="!self.contains('d') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, in hours and not days"
	// +optional
	QuietPeriod metav1.Duration `json:"quietPeriod,omitzero"`
	// AutoRaise raises the ratios whenever a step up would be recommended.
	// +optional
	AutoRaise bool `json:"autoRaise,omitempty"`

	// BusyPercent is the percentage of real allocatable over which a node's online use makes it busy. A resource's ratio
	// steps down while a tenth of the nodes are busy in that resource.
	// +kubebuilder:default=85
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	BusyPercent int32 `json:"busyPercent,omitempty"`
	// BusyFor is how long those nodes must stay busy, and the least time between two steps down.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s"
	// +optional
	BusyFor metav1.Duration `json:"busyFor,omitzero"`
	// BatchEvictionsPerHour is the rate of evictions of batch pods at which both ratios step down. It is a mean over the
	// pool's nodes that are also in a ColocationPool.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20
	// +optional
	BatchEvictionsPerHour int32 `json:"batchEvictionsPerHour,omitempty"`
	// Signal, if present, is a PromQL query that steps both ratios down while its result is too high.
	// +optional
	Signal *Signal `json:"signal,omitempty"`
}

// Signal is a figure from Prometheus, such as a service's P99 latency, and its bound.
type Signal struct {
	// Query is PromQL. Of several series, the highest counts.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Query string `json:"query"`
	// Above is the value over which the ratios step down.
	Above float64 `json:"above"`
}

// HotNodes says when a node is hot, by the mean of its online use over Window.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule="!has(self.cpu) || !has(self.cpu.coolBelowPercent) || self.cpu.coolBelowPercent < self.cpu.hotAbovePercent",message="cpu.coolBelowPercent must be under hotAbovePercent"
// +kubebuilder:validation:XValidation:rule="!has(self.memory) || !has(self.memory.coolBelowPercent) || self.memory.coolBelowPercent < self.memory.hotAbovePercent",message="memory.coolBelowPercent must be under hotAbovePercent"
type HotNodes struct {
	// +kubebuilder:default={}
	// +optional
	CPU HeatBand `json:"cpu,omitzero"`
	// +kubebuilder:default={}
	// +optional
	Memory HeatBand `json:"memory,omitzero"`
	// Window is the time over which a node's online use is averaged.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('1h')",message="must be a duration between 1s and 1h"
	// +optional
	Window metav1.Duration `json:"window,omitzero"`
	// Moves, if present, lets online pods be evicted from a node that stays hot.
	// +optional
	Moves *Moves `json:"moves,omitempty"`
}

// HeatBand has one resource's two thresholds, in percent of real allocatable.
type HeatBand struct {
	// HotAbovePercent is the use over which a node is hot, and is tainted.
	// +kubebuilder:default=85
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	HotAbovePercent int32 `json:"hotAbovePercent,omitempty"`
	// CoolBelowPercent is the use under which a node is cool again. Pods are moved only if both the node that they leave
	// and the nodes that they go to end up under it.
	// +kubebuilder:default=75
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	CoolBelowPercent int32 `json:"coolBelowPercent,omitempty"`
}

// Moves limits the evictions of pods from a pool's hot nodes.
type Moves struct {
	// After is how long a node must have been hot before pods are evicted from it.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s"
	// +optional
	After metav1.Duration `json:"after,omitzero"`
	// PerHour is the most pods that the pool moves in any hour.
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=50
	// +optional
	PerHour int32 `json:"perHour,omitempty"`
}

// ConditionOvercommitting is true if an OnlinePool's ratios are in force. The pool has ConditionReady too.
const ConditionOvercommitting = "Overcommitting"

// OnlinePoolStatus sums up a pool, and holds the state from which the controller makes its next decision.
//
// +kubebuilder:object:generate=true
type OnlinePoolStatus struct {
	// Nodes counts the pool's nodes, and Hot those of them that are hot.
	Nodes int32 `json:"nodes"`
	Hot   int32 `json:"hot"`
	// Allocatable is what the nodes have.
	// +optional
	Allocatable Resources `json:"allocatable,omitzero"`
	// Advertised is what they offer the scheduler.
	// +optional
	Advertised Resources `json:"advertised,omitzero"`
	// Lowering counts the nodes that advertise over the ratio, because their pods request that much.
	// +optional
	Lowering int32 `json:"lowering,omitempty"`
	// Overcommit is absent until the ratios have been in force. ConditionOvercommitting says whether they are.
	// +optional
	Overcommit *OvercommitStatus `json:"overcommit,omitempty"`
	// Stuck lists the first few hot nodes that no move can cool.
	// +optional
	// +listType=atomic
	Stuck []StuckNode `json:"stuck,omitempty"`
	// Moves lists the evictions from hot nodes in the last week, oldest first.
	// +optional
	// +listType=atomic
	Moves []HotMove `json:"moves,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// OvercommitRatios are advertised allocatable divided by real allocatable.
type OvercommitRatios struct {
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
}

// OvercommitStatus has a pool's present ratios, and the timers that decide their next step.
//
// +kubebuilder:object:generate=true
type OvercommitStatus struct {
	// Ratios are the present ratios, after all steps up and down.
	Ratios OvercommitRatios `json:"ratios"`
	// From has the ratios in the spec from which those steps began.
	From OvercommitRatios `json:"from"`
	// Recommended is the next step up, once the pool has been quiet for long enough.
	// +optional
	Recommended *OvercommitRatios `json:"recommended,omitempty"`
	// Message gives the reason for the last change of the ratios.
	Message string `json:"message"`
	// Lowered is the time of the last step down.
	// +optional
	Lowered metav1.Time `json:"lowered,omitzero"`
	// QuietSince is when the pool's time without trouble began, and is absent during trouble. It is moved forward by any
	// time without data, so that such time does not count.
	// +optional
	QuietSince metav1.Time `json:"quietSince,omitzero"`
	// BusySince is when a tenth of the nodes became busy. It is absent while fewer are.
	// +optional
	BusySince metav1.Time `json:"busySince,omitzero"`
	// BlindSince is when the signal, or the use of a tenth of the nodes, became unknown. It is absent while both are known.
	// +optional
	BlindSince metav1.Time `json:"blindSince,omitzero"`
}

// StuckNode is a hot node, and why nothing is moved off it.
type StuckNode struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// HotMove is the eviction of an online pod from a hot node.
//
// +kubebuilder:object:generate=true
type HotMove struct {
	Time     metav1.Time `json:"time"`
	Workload ObjectRef   `json:"workload"`
	Pod      string      `json:"pod"`
	From     string      `json:"from"`
	// To is the node on which the scheduler is expected to put the pod's replacement.
	To string `json:"to"`
}
