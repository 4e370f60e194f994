package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KindAutosizer is the kind of an Autosizer.
const KindAutosizer = "Autosizer"

// Autosizer selects workloads, and keeps their pods' requests and limits close to what they use. It never edits a pod template.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=plimsoll
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=.spec.mode
// +kubebuilder:printcolumn:name=Workloads,type=integer,JSONPath=.status.workloads
// +kubebuilder:printcolumn:name=Saving,type=integer,JSONPath=.status.monthlySaving
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type Autosizer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec AutosizerSpec `json:"spec"`
	// +optional
	Status AutosizerStatus `json:"status,omitzero"`
}

// AutosizerList is a list of Autosizers.
//
// +kubebuilder:object:root=true
type AutosizerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Autosizer `json:"items"`
}

// AutosizerMode says whether an Autosizer changes pods.
//
// +kubebuilder:validation:Enum=Observe;Enforce;Restore
type AutosizerMode string

// The modes of an Autosizer.
const (
	// AutosizerObserve publishes recommendations. Running pods stay as they are, and new pods get their templates' sizes.
	AutosizerObserve AutosizerMode = "Observe"
	// AutosizerEnforce resizes running pods, and sizes new ones.
	AutosizerEnforce AutosizerMode = "Enforce"
	// AutosizerRestore gives every pod its template's size again.
	AutosizerRestore AutosizerMode = "Restore"
)

// AutosizerSpec says which workloads are sized, within which bounds, and how fast.
//
// +kubebuilder:object:generate=true
type AutosizerSpec struct {
	// Mode is Observe, which only recommends, Enforce, or Restore, which gives every pod its template's size again.
	// +kubebuilder:default=Observe
	// +optional
	Mode AutosizerMode `json:"mode,omitempty"`
	// NamespaceSelector picks namespaces by their labels. An empty one picks all but the system namespaces.
	// +optional
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector,omitzero"`
	// Selector picks Deployments, StatefulSets, DaemonSets and CronJobs by their labels and their pods' labels.
	// An empty one picks all. A workload that several Autosizers select belongs to the oldest.
	// +optional
	Selector metav1.LabelSelector `json:"selector,omitzero"`

	// MinAllowed is the least request of each container.
	// +optional
	MinAllowed Resources `json:"minAllowed,omitzero"`
	// MaxAllowed is the largest request of each container.
	// +optional
	MaxAllowed Resources `json:"maxAllowed,omitzero"`
	// MaxLimitRaises is how many times a memory limit may be raised by half. A container that needs more is reported as a leak.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10
	// +optional
	MaxLimitRaises *int32 `json:"maxLimitRaises,omitempty"`
	// MoveHPATargets allows changing a request that an HPA scales on. The HPA's target is then changed too, so that
	// it scales at the same load.
	// +optional
	MoveHPATargets bool `json:"moveHPATargets,omitempty"`

	// MinHistory is the usage history that a container needs for its final size. With less, its size is provisional.
	// +kubebuilder:default="72h"
	// +kubebuilder:validation:XValidation:rule="!self.contains('d') && duration(self) >= duration('1s') && duration(self) <= duration('168h')",message="must be a duration between 1s and 168h, in hours and not days"
	// +optional
	MinHistory metav1.Duration `json:"minHistory,omitzero"`
	// LowerAfter is how long after a change of size, or a release, nothing is lowered.
	// +kubebuilder:default="6h"
	// +kubebuilder:validation:XValidation:rule="!self.contains('d') && duration(self) >= duration('1s') && duration(self) <= duration('168h')",message="must be a duration between 1s and 168h, in hours and not days"
	// +optional
	LowerAfter metav1.Duration `json:"lowerAfter,omitzero"`
	// CanaryPercent is the share of a workload's pods that get a lower size first. At least one pod does.
	// +kubebuilder:default=10
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	CanaryPercent int32 `json:"canaryPercent,omitempty"`
	// CanaryFor is how long the other pods wait.
	// +kubebuilder:default="15m"
	// +kubebuilder:validation:XValidation:rule="!self.contains('d') && duration(self) >= duration('1s') && duration(self) <= duration('168h')",message="must be a duration between 1s and 168h, in hours and not days"
	// +optional
	CanaryFor metav1.Duration `json:"canaryFor,omitzero"`
	// WatchFor is how long after that a lower size is still taken back if it does harm.
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:XValidation:rule="!self.contains('d') && duration(self) >= duration('1s') && duration(self) <= duration('168h')",message="must be a duration between 1s and 168h, in hours and not days"
	// +optional
	WatchFor metav1.Duration `json:"watchFor,omitzero"`
	// Check is a PromQL query. A lower size is taken back if the query has a result, as an alert would fire.
	// $namespace and $workload stand for the workload's namespace and name.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Check string `json:"check,omitempty"`
	// EvictAfter is how long a raise that a pod needs may wait for room on its node, before the pod is evicted.
	// It is also the least time between two evictions in one workload.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:XValidation:rule="!self.contains('d') && duration(self) >= duration('1s') && duration(self) <= duration('168h')",message="must be a duration between 1s and 168h, in hours and not days"
	// +optional
	EvictAfter metav1.Duration `json:"evictAfter,omitzero"`
}

// AutosizerStatus sums up the WorkloadSizes of an Autosizer.
//
// +kubebuilder:object:generate=true
type AutosizerStatus struct {
	// Workloads counts the workloads that belong to the Autosizer.
	Workloads int32 `json:"workloads"`
	// MonthlySaving is the cost of the requests that the recommendations free, in US dollars at the default prices.
	MonthlySaving int64 `json:"monthlySaving"`
	// Conditions has the condition Ready, which says whether the Autosizer can work.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
