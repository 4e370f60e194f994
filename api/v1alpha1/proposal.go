package v1alpha1

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// This file has what a plan suggests besides requests and limits. The split divides nodes into pools by how much overcommit
// their workloads tolerate. Guardrails are protective objects, such as disruption budgets, LimitRanges and quotas. A policy
// adopts a proposal by telling the plan to count on it.

// PoolKey is the node label that names a pool of the split. The dedicated pools also have it as a NoSchedule taint.
const PoolKey = "plimsoll.dev/pool"

// The pools of a split.
const (
	PoolGeneral     = "general"
	PoolMixed       = "mixed"
	PoolMemoryHeavy = "mem-heavy"
	PoolIsolated    = "isolated"
)

// PoolPolicy says how far pools may be overcommitted, and which proposals a plan counts on.
type PoolPolicy struct {
	// Ceilings bounds summed limits over allocatable, by the pool's name. A
	// container with no limit counts at its peak. A pool with none has those of general.
	// The defaults for CPU and memory are 4 and 1.8 in general, 3 and 1.2 in mem-heavy, and 1 and 1
	// in isolated. More is a finding, and with an adopted split no node is retired past them.
	Ceilings map[string]Ratios `json:"ceilings,omitempty"`
	// Headroom is the least ratio of allocatable to need that retiring nodes may leave in any pool. The need is the sum of
	// each pod's P99 use, times 1.5 for CPU and 1.2 for memory.
	Headroom Ratios `json:"headroom,omitzero"`
	// AdoptSplit puts the proposed pool split into the plan's own figures.
	AdoptSplit bool `json:"adoptSplit,omitempty"`
	// AdoptKubelets puts the proposed kubelet settings into the plan's own figures.
	AdoptKubelets bool `json:"adoptKubelets,omitempty"`
}

// GuardrailPolicy configures the protective objects that a plan proposes, such as LimitRanges.
type GuardrailPolicy struct {
	// CPULimits makes LimitRanges give a default CPU limit too.
	CPULimits bool `json:"cpuLimits,omitempty"`
}

// Proposals are changes to nodes, which a plan counts on only if its policy adopts them.
type Proposals struct {
	// Split is absent if no node can be part of a split.
	Split    *Split    `json:"split,omitempty"`
	Kubelets *Kubelets `json:"kubelets,omitempty"`
}

// Proposal has the fields that all proposals share.
type Proposal struct {
	Adopted bool `json:"adopted"`
	// Cost is how many more nodes the plan keeps with the proposal than without it. It is absent if there are Obstacles.
	Cost *Share `json:"cost,omitempty"`
	// Obstacles says why today's nodes are too few for it.
	Obstacles []string `json:"obstacles,omitempty"`
	// Shortfalls describes the room for failures and peaks that is lacking with the proposal. It is set only if more is
	// lacking than without it.
	Shortfalls []string `json:"shortfalls,omitempty"`
}

// Split divides nodes and workloads by their tolerance for overcommit.
type Split struct {
	Proposal
	Pools []SplitPool `json:"pools"`
	// Changes lists the tolerations of DaemonSets, the selectors of members, NodePools and the ColocationPool.
	Changes []Change `json:"changes,omitempty"`
}

// SplitPool is one pool of a split.
type SplitPool struct {
	Name string `json:"name"`
	// Nodes lists the nodes that get the label and the taints. Replaced lists those that Karpenter owns, and
	// replaces instead.
	Nodes    []string `json:"nodes"`
	Replaced []string `json:"replaced,omitempty"`
	// Unchanged lists those of Nodes that are in the pool already, and need no change.
	Unchanged []string          `json:"unchanged,omitempty"`
	Labels    map[string]string `json:"labels"`
	Taints    []corev1.Taint    `json:"taints,omitempty"`
	// Workloads lists those that select the pool. All others run in general and mixed.
	Workloads []ObjectRef `json:"workloads,omitempty"`
	// Ceilings is the most that the pool's summed limits may be, as a multiple of its allocatable.
	Ceilings Ratios `json:"ceilings"`
	// LimitOvercommit is what the ceilings bound, after the plan. General and mixed share their pods, and so this figure.
	LimitOvercommit Ratios `json:"limitOvercommit"`
}

// Kubelets proposes reserved resources and eviction thresholds for the kubelets of each pool.
type Kubelets struct {
	Proposal
	// Allocatable is the allocatable that the kept nodes lose in total.
	Allocatable Resources     `json:"allocatable"`
	Pools       []KubeletPool `json:"pools"`
}

// KubeletPool is the configuration of those of a pool's nodes that are alike.
type KubeletPool struct {
	Pool  string   `json:"pool"`
	Nodes []string `json:"nodes"`
	// Notes say what it keeps and replaces of today's settings, and why.
	Notes []string `json:"notes"`
	// Configuration is a KubeletConfiguration with only the fields to set.
	Configuration map[string]any `json:"configuration"`
	// Karpenter is the same configuration as a merge patch, if Karpenter owns the nodes. Karpenter then replaces every node
	// that the patched object made, and Replaces counts those nodes.
	Karpenter map[string]any `json:"karpenter,omitempty"`
	Replaces  int            `json:"replaces,omitempty"`
}

// Change is an object to create or patch, or one that is left alone.
type Change struct {
	Topic  Topic        `json:"topic"`
	Action ChangeAction `json:"action"`
	Object ObjectRef    `json:"object"`
	Reason string       `json:"reason"`
	// AfterSizes marks a change that must wait until the plan's new requests and limits are live.
	AfterSizes bool `json:"afterSizes,omitempty"`
	// Manifest is the object to create, or a strategic merge patch. Rollback is the patch that undoes a patch.
	Manifest map[string]any `json:"manifest,omitempty"`
	Rollback map[string]any `json:"rollback,omitempty"`
}

// Pace is a slower rollout strategy for a workload whose own would break its disruption budget. Controllers do not check
// those budgets during a rollout.
type Pace struct {
	Workload ObjectRef `json:"workload"`
	// During is the strategy to use during the rollout, and Usual is the workload's own. Both are absent if no strategy
	// would keep the budget.
	During *appsv1.RollingUpdateDeployment `json:"during,omitempty"`
	Usual  *appsv1.RollingUpdateDeployment `json:"usual,omitempty"`
}

// ChangeAction says what becomes of an object.
type ChangeAction string

// The actions.
const (
	ChangeCreate ChangeAction = "create"
	ChangePatch  ChangeAction = "patch"
	ChangeKeep   ChangeAction = "keep" // The object exists, and the plan leaves it as it is.
	ChangeSkip   ChangeAction = "skip" // The object is missing, and the plan cannot propose a safe one.
)

// Topic says what a Change is for.
type Topic string

// The topics.
const (
	TopicPool       Topic = "pool"
	TopicColocation Topic = "colocation"
	TopicPriority   Topic = "priority"
	TopicBudget     Topic = "disruption-budget"
	TopicSpread     Topic = "spread"
	TopicLimitRange Topic = "limit-range"
	TopicQuota      Topic = "quota"
)
