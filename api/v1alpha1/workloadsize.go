package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A container's declared size is the one that it would have without an Autosizer: its template's, with the defaults
// of any LimitRange.

// AutosizedAnnotation is on each pod and each HPA that an Autosizer controls. It holds what is needed to restore the object.
const AutosizedAnnotation = "plimsoll.dev/autosized"

// WorkloadSize holds an Autosizer's recommendation for one workload, and what has been done about it. It is in the
// workload's namespace. The controller writes it, and users only read it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=plimsoll
// +kubebuilder:printcolumn:name=Autosizer,type=string,JSONPath=.autosizer
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=.status.state
// +kubebuilder:printcolumn:name=CPU,type=string,JSONPath=.status.containers[0].recommended.requests.cpu
// +kubebuilder:printcolumn:name=Memory,type=string,JSONPath=.status.containers[0].recommended.requests.memory
// +kubebuilder:printcolumn:name=Saving,type=number,JSONPath=.status.monthlySaving
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=.status.message,priority=1
// +kubebuilder:printcolumn:name=Stuck,type=string,JSONPath=.status.stuck[0],priority=1
type WorkloadSize struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Autosizer is the name of the Autosizer that the workload belongs to.
	Autosizer string             `json:"autosizer"`
	Workload  ObjectRef          `json:"workload"`
	Status    WorkloadSizeStatus `json:"status"`
}

// WorkloadSizeList is a list of WorkloadSizes.
//
// +kubebuilder:object:root=true
type WorkloadSizeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []WorkloadSize `json:"items"`
}

// SizingState says in one word what an Autosizer is doing with a workload.
type SizingState string

// The states of a workload under an Autosizer.
const (
	// SizingLeftAlone is a workload whose sizes something else owns, or that cannot be resized safely.
	SizingLeftAlone SizingState = "LeftAlone"
	// SizingRollingOut is a workload whose running pods are resized only to end harm, until its rollout ends.
	SizingRollingOut SizingState = "RollingOut"
	// SizingNoUsage is a workload that has no recent usage. Only its memory limits can be raised.
	SizingNoUsage SizingState = "NoUsage"
	// SizingProvisional is a workload with less history than the Autosizer's minHistory.
	SizingProvisional SizingState = "Provisional"
	// SizingLowering is a workload with a lower size that would still be taken back if it did harm.
	SizingLowering SizingState = "Lowering"
	// SizingTakenBack is a workload that is not lowered for a while, because a lower size did harm.
	SizingTakenBack SizingState = "TakenBack"
	SizingSteady    SizingState = "Steady"
)

// WorkloadSizeStatus has the sizes of a workload's containers, and all that the next decision needs to know of earlier ones.
//
// +kubebuilder:object:generate=true
type WorkloadSizeStatus struct {
	State SizingState `json:"state"`
	// Message explains the state.
	// +optional
	Message string `json:"message,omitempty"`
	// Containers leaves out init containers, which keep their declared sizes.
	// +optional
	// +listType=map
	// +listMapKey=name
	Containers []ContainerSizes `json:"containers,omitempty"`
	// MonthlySaving is the cost of the requests that the recommendation frees, in US dollars at the default prices.
	// It is negative if the workload needs more than it declares.
	MonthlySaving float64 `json:"monthlySaving"`

	// Changed is the time of the last change of the recommendation, or of the last release.
	// +optional
	Changed metav1.Time `json:"changed,omitzero"`
	// Raised is when an applied size last rose. Only a pod from before that time is ever evicted.
	// +optional
	Raised metav1.Time `json:"raised,omitzero"`
	// Evicted is when a pod of the workload was last evicted to give it a larger size.
	// +optional
	Evicted metav1.Time `json:"evicted,omitzero"`
	// +optional
	Lowering *Lowering `json:"lowering,omitempty"`
	// Untried is true while no pod has run with the applied limits, because they cannot be had in place. The first new pod
	// that gets them is then treated as a canary.
	// +optional
	Untried bool `json:"untried,omitempty"`
	// +optional
	TakenBack *TakenBack `json:"takenBack,omitempty"`
	// Stuck says why pods do not have their applied size, for the first few such pods.
	// +optional
	// +listType=atomic
	Stuck []string `json:"stuck,omitempty"`
}

// ContainerSizes has the sizes of one container of a workload.
//
// +kubebuilder:object:generate=true
type ContainerSizes struct {
	Name string `json:"name"`
	// Declared is the size that the container has without an Autosizer.
	Declared    Size `json:"declared"`
	Recommended Size `json:"recommended"`
	// Reason explains the last change of Recommended.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Applied is the size that pods get in Enforce mode. It follows Recommended upwards at once, and downwards with care.
	// +optional
	Applied *Size `json:"applied,omitempty"`
	// Previous is the size that a lowering would be taken back to. It is present during a lowering.
	// +optional
	Previous *Size `json:"previous,omitempty"`
	// SlowStarter is true if a new pod keeps its declared CPU until it is ready.
	// +optional
	SlowStarter bool `json:"slowStarter,omitempty"`

	// Image and Runtime identify the release that the sizes are for. Runtime is a digest of the command and of the
	// program's memory settings.
	Image string `json:"image"`
	// +optional
	Runtime string `json:"runtime,omitempty"`
	// OutOfMemory is when the container was last OOM-killed, or about to be.
	// +optional
	OutOfMemory metav1.Time `json:"outOfMemory,omitzero"`
	// Leaking is true if the container has run out of memory at the highest limit that the Autosizer gives it.
	// +optional
	Leaking bool `json:"leaking,omitempty"`
}

// Lowering is a lower size that is being tried.
//
// +kubebuilder:object:generate=true
type Lowering struct {
	// Since is when the first few pods got the size.
	Since metav1.Time `json:"since"`
	// AllPodsSince is when the other pods got it. It is absent until then.
	// +optional
	AllPodsSince metav1.Time `json:"allPodsSince,omitzero"`
}

// TakenBack is the last lowering that was undone.
//
// +kubebuilder:object:generate=true
type TakenBack struct {
	Time   metav1.Time `json:"time"`
	Reason string      `json:"reason"`
	// Until is when a lower size may be tried again. The wait doubles each time.
	Until metav1.Time `json:"until"`
}
