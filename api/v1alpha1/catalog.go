package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// InstanceType is a kind of machine that may be bought. It is one row of a catalog.
type InstanceType struct {
	// Name is the value of the node.kubernetes.io/instance-type label.
	Name string `json:"name"`
	// Arch is the value of the kubernetes.io/arch label.
	Arch string `json:"arch"`
	// CPU is the machine's number of CPUs.
	CPU resource.Quantity `json:"cpu"`
	// Memory is the machine's memory.
	Memory resource.Quantity `json:"memory"`
	// Allocatable is what is left for pods. By default it is estimated from what today's nodes reserve.
	Allocatable Resources `json:"allocatable,omitzero"`
	// Pods is the most pods that the machine can run.
	Pods int `json:"pods"`
	// GPUs is the machine's number of GPUs.
	GPUs int64 `json:"gpus,omitempty"`
	// PricePerHour is the on-demand price.
	PricePerHour float64 `json:"pricePerHour"`
	// SpotPricePerHour is the spot price, if it is known.
	SpotPricePerHour float64 `json:"spotPricePerHour,omitempty"`
	// Generation is equal for types whose cores are equally fast. By default it is read from the names of AWS, Azure and Google Cloud.
	Generation string `json:"generation,omitempty"`
}

// NewNode is a node that a plan adds. Its name exists only in the plan, where a Move can refer to it.
type NewNode struct {
	Name         string `json:"name"`
	InstanceType string `json:"instanceType"`
	// Pool is the pool whose nodes it replaces. Like is a node of that pool, whose labels, taints and DaemonSets it has.
	Pool         string `json:"pool"`
	Like         string `json:"like"`
	Zone         string `json:"zone,omitempty"`
	CapacityType string `json:"capacityType"`
	// Autoscaler names the autoscaler that manages the node, if any does.
	Autoscaler  string    `json:"autoscaler,omitempty"`
	Allocatable Resources `json:"allocatable"`
	MonthlyCost float64   `json:"monthlyCost"`
	// Spare marks a node that is cordoned during the drain, so that it stands empty as room for a failure or a peak.
	Spare bool       `json:"spare,omitempty"`
	After *NodeAfter `json:"after,omitempty"`
}

// TypeChange is a change of the instance types in one pool.
type TypeChange struct {
	Pool string `json:"pool"`
	// Autoscaler names the autoscaler that manages the pool, if any does.
	Autoscaler string `json:"autoscaler,omitempty"`
	// From lists the types of the nodes that are replaced, and To those of the new nodes.
	From []string `json:"from"`
	To   []string `json:"to"`
	// NodePool is a merge patch of the pool's requirements. It is set for a pool of Karpenter that may not buy the new types yet.
	NodePool *Change `json:"nodePool,omitempty"`
	// NodeGroups lists the node groups to create. It is set for a pool that is not Karpenter's.
	NodeGroups []NewNodeGroup `json:"nodeGroups,omitempty"`
}

// NewNodeGroup is a node group that the user creates.
type NewNodeGroup struct {
	InstanceType string `json:"instanceType"`
	CapacityType string `json:"capacityType"`
	Nodes        int    `json:"nodes"`
	// Zones gives the number of nodes in each zone.
	Zones map[string]int `json:"zones,omitempty"`
	// Like is a node whose labels, taints and kubelet settings the group must have.
	Like string `json:"like"`
}

// Option is a further saving that a plan does not count on, because the workloads may not tolerate it.
type Option struct {
	// Kind is arm64 or spot.
	Kind string `json:"kind"`
	Pool string `json:"pool"`
	// InstanceTypes lists the types that would be bought.
	InstanceTypes []string `json:"instanceTypes"`
	// Monthly is the saving. It is estimated from the pods' summed requests, and is not rehearsed.
	Monthly float64 `json:"monthly"`
}
