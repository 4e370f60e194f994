package v1alpha1

import (
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// APIVersion is the apiVersion of every document in this package.
const APIVersion = "plimsoll.dev/v1alpha1"

// The kinds of document.
const (
	KindPolicy              = "Policy"
	KindReport              = "Report"
	KindPlan                = "Plan"
	KindWorkloadExplanation = "WorkloadExplanation"
	KindNodeExplanation     = "NodeExplanation"
	KindPodExplanation      = "PodExplanation"
	KindFit                 = "Fit"
	KindScenario            = "Scenario"
	KindRehearsal           = "Rehearsal"
	KindJournal             = "Journal"
	KindSweep               = "Sweep"
	KindDiagnosis           = "Diagnosis"
	KindColocationStatus    = "ColocationStatus"
	KindColocationNode      = "ColocationNode"
)

// ClassKey is the label or annotation that sets a workload's Class. It is read from the workload, then from its pods, then
// from its namespace. A pod of the class batch runs on other pods' unused capacity only if the pod or its namespace has the
// label, and not just the annotation.
const ClassKey = "plimsoll.dev/class"

// Class says by which rules a workload's requests and limits are chosen.
type Class string

// The classes of workload.
const (
	// ClassService is the default. Its requests assume that workloads do not all peak at the same time.
	ClassService Class = "service"
	// ClassGateway carries other services' traffic, and requests extra CPU for bursts.
	ClassGateway Class = "gateway"
	// ClassMemoryHeavy is a database, cache or JVM. Its memory is not overcommitted.
	ClassMemoryHeavy Class = "memory-heavy"
	// ClassBatch runs to completion. Its memory request covers its peak.
	ClassBatch Class = "batch"
	// ClassCritical is never inferred. It makes the workload's pods Guaranteed.
	ClassCritical Class = "critical"
)

// Classes lists every Class.
func Classes() []Class {
	return []Class{ClassService, ClassGateway, ClassMemoryHeavy, ClassBatch, ClassCritical}
}

// ContainerType tells a pod's containers apart by when they run.
type ContainerType string

// The types of container.
const (
	ContainerApp     ContainerType = "app"
	ContainerSidecar ContainerType = "sidecar" // A sidecar is an init container with restartPolicy: Always.
	ContainerInit    ContainerType = "init"
)

// TypeMeta names a document's schema.
type TypeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// NewTypeMeta returns the header of a document of the given kind.
func NewTypeMeta(kind string) TypeMeta {
	return TypeMeta{APIVersion: APIVersion, Kind: kind}
}

// ObjectRef names a Kubernetes object.
type ObjectRef struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// String returns the reference as "Kind namespace/name".
func (r ObjectRef) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Resources is an amount of CPU and of memory. Either may be absent.
//
// ---
// The usual pattern for a quantity allows exponents that Go cannot parse, and one such value would stop every list of its kind.
// +kubebuilder:object:generate=true
type Resources struct {
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$`
	CPU *resource.Quantity `json:"cpu,omitempty"`
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[^eE]*([eE][+-]?[0-9]{1,2}|Ei?)?$`
	Memory *resource.Quantity `json:"memory,omitempty"`
}

// Size is a container's requests and limits. An absent limit means none.
//
// +kubebuilder:object:generate=true
type Size struct {
	Requests Resources `json:"requests"`
	Limits   Resources `json:"limits"`
}

// Ratios is a plain number for CPU and for memory. Either may be absent.
type Ratios struct {
	CPU    *float64 `json:"cpu,omitempty"`
	Memory *float64 `json:"memory,omitempty"`
}

// ClusterInfo identifies the cluster that a document describes, and says how
// much of it was seen.
type ClusterInfo struct {
	// ID is the UID of the kube-system namespace, when that was read.
	ID string `json:"id,omitempty"`
	// Version is the API server's, or else the newest kubelet's.
	Version string `json:"version,omitempty"`
	// Synthetic marks generated data.
	Synthetic bool `json:"synthetic,omitempty"`
	// Autoscaler is what adds and removes nodes, if one was found.
	Autoscaler string `json:"autoscaler,omitempty"`

	Nodes     int `json:"nodes"`
	Pods      int `json:"pods"`
	Workloads int `json:"workloads"`

	// Incomplete says why the pod list is known to lack pods.
	Incomplete string `json:"incomplete,omitempty"`
	// Forbidden lists the kinds that could not be read.
	Forbidden []string `json:"forbidden,omitempty"`
	// SetAside lists the single objects that could not be read. Whatever depends on them is left alone.
	SetAside []ObjectRef `json:"setAside,omitempty"`
	// SkippedKinds counts the objects that were not needed, by kind.
	SkippedKinds map[string]int `json:"skippedKinds,omitempty"`
	// SkippedFiles counts the files in folders that hold no objects.
	SkippedFiles int `json:"skippedFiles,omitempty"`
}

// Coverage says how much of the cluster the usage history describes.
type Coverage struct {
	// From and To bound the history. To is "now" for everything derived from it.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Step is the time between two samples.
	Step Duration `json:"step"`
	// Sampled is the share of steps that hold any sample.
	Sampled float64 `json:"sampled"`
	// Pods is the share of running pods that have history.
	Pods float64 `json:"pods"`
	// Requests is the share of running pods' requests that has history.
	Requests Ratios `json:"requests"`
	// Series counts the containers in the history. Of those, Gone counts the ones whose pods no longer run, Guessed the
	// ones that were matched to a workload by name alone, and Unmatched the ones that belong to no workload that was read.
	Series    int `json:"series"`
	Gone      int `json:"gone"`
	Guessed   int `json:"guessed"`
	Unmatched int `json:"unmatched"`
}

// Scope is the part of the cluster that a document shows and resizes.
type Scope struct {
	Namespace string `json:"namespace,omitempty"`
	Selector  string `json:"selector,omitempty"`
}
