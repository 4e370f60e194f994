package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ColocationNode is where the controller and one node's agent meet, so that the
// agent needs no right to any Node. It has its node's name. Users only read it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=plimsoll
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=.spec.pool
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=.status.admission.state
// +kubebuilder:printcolumn:name=CPU,type=string,JSONPath=.status.admission.capacity.cpu
// +kubebuilder:printcolumn:name=Memory,type=string,JSONPath=.status.admission.capacity.memory
// +kubebuilder:printcolumn:name=Step,type=string,JSONPath=.status.agent.step
// +kubebuilder:printcolumn:name=Reported,type=date,JSONPath=.status.agent.time
type ColocationNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ColocationNodeSpec `json:"spec"`
	// +optional
	Status ColocationNodeStatus `json:"status,omitzero"`
}

// ColocationNodeList is a list of nodes.
//
// +kubebuilder:object:root=true
type ColocationNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ColocationNode `json:"items"`
}

// ColocationNodeSpec is what the controller tells an agent.
//
// +kubebuilder:object:generate=true
type ColocationNodeSpec struct {
	// Pool is absent if no pool selects the node.
	// +optional
	Pool string `json:"pool,omitempty"`
	// Allocatable is what the node really has.
	Allocatable Resources `json:"allocatable"`

	ColocationSettings `json:",inline"`

	// OnlinePool is absent if none selects the node, and so is HotNodes, which is that pool's.
	// +optional
	OnlinePool string `json:"onlinePool,omitempty"`
	// +optional
	HotNodes *HotNodes `json:"hotNodes,omitempty"`
}

// ColocationNodeStatus has one part for each writer.
//
// +kubebuilder:object:generate=true
type ColocationNodeStatus struct {
	// +optional
	Agent *AgentReport `json:"agent,omitempty"`
	// +optional
	Admission *Admission `json:"admission,omitempty"`
	// Heat is the controller's too. It is present while a node of an OnlinePool is hot.
	// +optional
	Heat *Heat `json:"heat,omitempty"`
}

// Heat says why a node is hot.
//
// +kubebuilder:object:generate=true
type Heat struct {
	Since metav1.Time `json:"since"`
	// +optional
	CPU bool `json:"cpu,omitempty"`
	// +optional
	Memory bool `json:"memory,omitempty"`
	// Message has the figures of when that last changed.
	Message string `json:"message"`
}

// AgentReport is what an agent measured and did.
//
// +kubebuilder:object:generate=true
type AgentReport struct {
	// Time is when the node was last measured, by its own clock.
	Time   metav1.Time `json:"time"`
	Kernel Kernel      `json:"kernel"`
	// Problem says why the agent cannot guard the node. No batch is admitted meanwhile.
	// +optional
	Problem string `json:"problem,omitempty"`
	// +optional
	Online *OnlineUse `json:"online,omitempty"`
	// Batch is what batch pods use now.
	// +optional
	Batch Resources `json:"batch,omitzero"`
	// Evictions has the times at which the agent evicted or killed its last few batch pods.
	// +optional
	// +listType=atomic
	Evictions []metav1.Time `json:"evictions,omitempty"`
	// Evict lists the batch pods that the agent asks the controller to evict.
	// +optional
	// +listType=atomic
	Evict []EvictionRequest `json:"evict,omitempty"`
	// PinsCPUs is whether containers are given cpusets, as under the kubelet's static CPU manager. It is absent if unknown.
	// +optional
	PinsCPUs *bool `json:"pinsCPUs,omitempty"`

	// Enforcing is true from before the agent's first change to a cgroup until it has undone them all.
	// +optional
	Enforcing bool `json:"enforcing,omitempty"`
	// Step is how far the answer to pressure has gone.
	// +optional
	Step Step `json:"step,omitempty"`
	// Cause says what led to Step.
	// +optional
	Cause string `json:"cause,omitempty"`
	// MemoryCap is the cap on the BestEffort tier; in Observe mode, what it would be.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$`
	MemoryCap *resource.Quantity `json:"memoryCap,omitempty"`
	// Bystanders are the first few BestEffort pods that are not batch. They share MemoryCap with it.
	// +optional
	// +listType=atomic
	Bystanders []string `json:"bystanders,omitempty"`
	// SoftLimited counts the pods under a soft limit; in Observe mode, those that would be.
	// +optional
	SoftLimited int32 `json:"softLimited,omitempty"`
	// SoftLimitProblem says why soft limits were asked for and are not set.
	// +optional
	SoftLimitProblem string `json:"softLimitProblem,omitempty"`
}

// EvictionRequest asks for one attempt to evict a batch pod. The controller ignores it unless that pod is on the agent's node.
//
// +kubebuilder:object:generate=true
type EvictionRequest struct {
	UID types.UID `json:"uid"`
	// Time is when the agent asked. A later time asks for another attempt.
	Time metav1.Time `json:"time"`
	// Cause is cpu-pressure, memory-pressure or memory-emergency.
	Cause   string `json:"cause"`
	Message string `json:"message"`
}

// Kernel says what a node can do.
type Kernel struct {
	// Release is as uname gives it.
	// +optional
	Release string `json:"release,omitempty"`
	// CgroupDriver is systemd or cgroupfs. It is absent without cgroup v2.
	// +optional
	CgroupDriver string `json:"cgroupDriver,omitempty"`
	// Pressure is true if cgroups report stalls (PSI).
	Pressure bool `json:"pressure"`
	// Idle is true if a whole cgroup can yield the CPU (cpu.idle).
	Idle bool `json:"idle"`
	// Reclaim is true if a cgroup can be made to drop its cache (memory.reclaim).
	Reclaim bool `json:"reclaim"`
	// Kill is true if a cgroup can be killed in one step (cgroup.kill).
	Kill bool `json:"kill"`
	// Systemd is true if the agent can reach systemd, which soft limits need.
	Systemd bool `json:"systemd"`
}

// OnlineUse is the use of everything on a node but batch: online pods and the system.
//
// +kubebuilder:object:generate=true
type OnlineUse struct {
	// Since is when the history begins.
	Since metav1.Time `json:"since"`
	// Mean is taken over each resource's window.
	Mean Resources `json:"mean"`
	// Peak is predicted from the history.
	Peak Resources `json:"peak"`
	// HighestMemory is the most memory that has been in use.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$`
	HighestMemory *resource.Quantity `json:"highestMemory,omitempty"`
	// New is the part of Peak that new pods use within their requests. The
	// controller puts their whole requests in its place.
	New Resources `json:"new"`
	// P99 is taken of the whole over the history.
	// +optional
	P99 Resources `json:"p99,omitzero"`
	// PodsP99 is the sum of each online pod's P99.
	// +optional
	PodsP99 Resources `json:"podsP99,omitzero"`
	// Recent is the mean over the window for hot nodes. It is absent until the history is that long.
	// +optional
	Recent *Resources `json:"recent,omitempty"`
	// Pods has the online pods that use the most, while the node is not cool and its pool allows moves.
	// +optional
	// +listType=atomic
	Pods []PodUse `json:"pods,omitempty"`
}

// PodUse is a pod's mean over the window for hot nodes.
//
// +kubebuilder:object:generate=true
type PodUse struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Use       Resources `json:"use"`
}

// Step is one of the agent's answers to pressure. Each includes those before it.
type Step string

// The steps, in order. A calm node has none.
const (
	StepStopAdmission Step = "StopAdmission"
	StepThrottle      Step = "Throttle"
	StepReclaim       Step = "Reclaim"
	StepEvict         Step = "Evict"
	// StepKill answers a memory emergency, without the steps before it.
	StepKill Step = "Kill"
)

// AdmissionState says whether a node takes batch, or why not.
type AdmissionState string

// The states. A node takes batch in the first two.
const (
	// StateOpen is a quiet node, whose capacity grows to its target.
	StateOpen AdmissionState = "Open"
	// StateHolding is a node between the thresholds, whose capacity grows slowly.
	StateHolding AdmissionState = "Holding"
	// StateFull is a node whose online peak and batch leave nothing of its target.
	StateFull AdmissionState = "Full"
	// StateHot is a tainted node that batch is moved away from.
	StateHot AdmissionState = "Hot"
	// StatePressure is a node whose agent has stopped admission.
	StatePressure AdmissionState = "Pressure"
	// StateLearning is a node that has not been watched for long enough.
	StateLearning AdmissionState = "Learning"
	// StateStale is a node whose agent has not reported lately.
	StateStale AdmissionState = "Stale"
	// StateUnguarded is a node whose agent reports a problem.
	StateUnguarded AdmissionState = "Unguarded"
	// StateEvacuating is a node of a pool in Evacuate mode.
	StateEvacuating AdmissionState = "Evacuating"
)

// Admits reports whether a node in this state takes batch.
func (s AdmissionState) Admits() bool { return s == StateOpen || s == StateHolding }

// Admission is the controller's decision for a node. In Observe mode it shows what Enforce mode would do.
//
// +kubebuilder:object:generate=true
type Admission struct {
	State AdmissionState `json:"state"`
	// Message gives the reason, with the figures of when the decision last changed.
	Message string `json:"message"`
	// Capacity is what the node offers to batch. It is never under Allocated.
	Capacity Resources `json:"capacity"`
	// Allocated is what the node's batch pods request.
	Allocated Resources `json:"allocated"`
	// BatchPods counts them.
	BatchPods int32 `json:"batchPods"`

	// CPU is what the next decision needs to know of this one.
	// +optional
	CPU BandState `json:"cpu,omitzero"`
	// Memory is the same for memory.
	// +optional
	Memory BandState `json:"memory,omitzero"`
	// Evicted is the time of the last round of evictions.
	// +optional
	Evicted metav1.Time `json:"evicted,omitzero"`
	// Evictions has the time of each of the last few that a hot node called for.
	// +optional
	// +listType=atomic
	Evictions []metav1.Time `json:"evictions,omitempty"`
}

// BandState is where one resource of a node stands.
//
// +kubebuilder:object:generate=true
type BandState struct {
	// Hot is set over the upper threshold, and cleared under the lower one.
	// +optional
	Hot bool `json:"hot,omitempty"`
	// Grew is when capacity last grew.
	// +optional
	Grew metav1.Time `json:"grew,omitzero"`
}
