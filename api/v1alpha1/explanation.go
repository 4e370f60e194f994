package v1alpha1

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// WorkloadExplanation shows how a plan chose a workload's requests and limits (its sizes).
type WorkloadExplanation struct {
	TypeMeta

	Cluster  ClusterInfo  `json:"cluster"`
	Workload WorkloadPlan `json:"workload"`
	Backtest *Backtest    `json:"backtest,omitempty"`
	// Containers is in the order of Workload.Containers.
	Containers []ContainerExplanation `json:"containers"`
	Warnings   []string               `json:"warnings,omitempty"`
}

// ContainerExplanation is the evidence behind one container's size.
type ContainerExplanation struct {
	Name string `json:"name"`
	// Samples counts the usage samples, Pods counts the pods that they came from, and History is the time that they cover.
	Samples  int      `json:"samples"`
	Pods     int      `json:"pods"`
	History  Duration `json:"history"`
	OOMKills int      `json:"oomKills"`
	// PeakRSS is the most memory that was not page cache. Sizes follow the working set, which includes active cache.
	PeakRSS *resource.Quantity `json:"peakRSS,omitempty"`
	// Throttled is the mean share of CFS periods that were throttled.
	Throttled *float64 `json:"throttled,omitempty"`

	CPU    ResourceExplanation `json:"cpu"`
	Memory ResourceExplanation `json:"memory"`
	Days   []Day               `json:"days,omitempty"`
}

// ResourceExplanation shows how one resource's request and limit follow from its usage.
type ResourceExplanation struct {
	Levels *Levels `json:"levels,omitempty"`
	// Steps holds the formula, then each constraint that changed its result.
	Steps []string `json:"steps"`
}

// Levels summarises a container's usage of one resource.
type Levels struct {
	P50 resource.Quantity `json:"p50"`
	P95 resource.Quantity `json:"p95"`
	P99 resource.Quantity `json:"p99"`
	// Busy is the mean use while the cluster is at its busiest.
	Busy resource.Quantity `json:"busy"`
	// High is the larger of P99 and the highest hour.
	High resource.Quantity `json:"high"`
	Peak resource.Quantity `json:"peak"`
}

// Day is a container's usage over 24 hours.
type Day struct {
	From time.Time `json:"from"`
	Mean Resources `json:"mean"`
	Peak Resources `json:"peak"`
}

// NodeExplanation shows why a plan keeps or removes a node.
type NodeExplanation struct {
	TypeMeta

	Cluster ClusterInfo `json:"cluster"`
	Verdict NodePlan    `json:"verdict"`
	Today   NodeReport  `json:"today"`
	// Book is allocatable / requests, and Real is allocatable / P99 use.
	Book Ratios `json:"book"`
	Real Ratios `json:"real"`
	// Blockers lists what keeps the node from being drained.
	Blockers []Blocker `json:"blockers,omitempty"`
	// Pods lists those on the node today, then those that move to it.
	Pods []NodePod `json:"pods"`
	// EvictionOrder is the order in which the kubelet would evict today's pods
	// under memory pressure, by their last samples. It leaves out those that it never evicts.
	EvictionOrder []EvictionCandidate `json:"evictionOrder"`
	// OOMAdjustments covers every container on the node today.
	OOMAdjustments []OOMAdjustment `json:"oomAdjustments"`
	Warnings       []string        `json:"warnings,omitempty"`
}

// EvictionCandidate is a pod, with what the kubelet ranks it by.
type EvictionCandidate struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Priority  int32             `json:"priority"`
	Request   resource.Quantity `json:"request"`
	// Use is absent if it is unknown. The pod is then ranked as if it used its request.
	Use *resource.Quantity `json:"use,omitempty"`
}

// OOMAdjustment is a container's oom_score_adj.
type OOMAdjustment struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Value     int    `json:"value"`
}

// NodePod is what a plan does with one pod of a node.
type NodePod struct {
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	QoS       corev1.PodQOSClass `json:"qos"`
	Requests  Resources          `json:"requests"`
	Planned   Resources          `json:"planned"`
	Outcome   string             `json:"outcome"`
}
