package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Sizes are a container's requests and limits. A plan retires a node by draining it, and keeps the others. A rehearsal
// simulates the cluster over its usage history, and an incident is harm in that simulation, such as an OOM kill or an
// eviction. A margin is the rule that turns usage into a request. A node-step is one node during one step of the history.

// Plan is a set of new sizes, and the nodes that they free.
type Plan struct {
	TypeMeta

	Cluster ClusterInfo `json:"cluster"`
	Scope   Scope       `json:"scope,omitzero"`
	Policy  Policy      `json:"policy"`
	// Coverage is absent when there is no usage history.
	Coverage *Coverage `json:"coverage,omitempty"`

	Before Footprint `json:"before"`
	After  Footprint `json:"after"`
	Saving Saving    `json:"saving"`
	// Bill is set if the plan was rehearsed under a node autoscaler. The monthly costs in Before, After and Saving are then its means.
	Bill *Bill `json:"bill,omitempty"`
	// Backtest says how the margins were chosen from the history. It is absent when they were not chosen that way.
	Backtest *Backtest `json:"backtest,omitempty"`
	// Replay is absent when there is no usage history.
	Replay *Replay `json:"replay,omitempty"`
	// Rehearsal is the verdict on this plan. It is absent when there is no usage history or no node, or it was switched off.
	Rehearsal *PlanRehearsal `json:"rehearsal,omitempty"`
	// Forecast estimates the risk on usage that is yet to come. It plays no part in the verdict.
	Forecast *HeldOut `json:"forecast,omitempty"`
	// Leaks says whom a memory leak would harm on the kept nodes. It is absent when there is no usage history or no node.
	Leaks *Leaks `json:"leaks,omitempty"`

	// Teams divides the cost of Before, and the saving. It is absent when there is no node.
	Teams []TeamCost `json:"teams,omitempty"`
	// Workloads lists every workload in scope, changed or not.
	Workloads []WorkloadPlan `json:"workloads"`
	Nodes     []NodePlan     `json:"nodes"`
	// NewNodes lists the nodes to add, and TypeChanges says how to get them. Both need a catalog, and so does Options.
	NewNodes    []NewNode    `json:"newNodes,omitempty"`
	TypeChanges []TypeChange `json:"typeChanges,omitempty"`
	Options     []Option     `json:"options,omitempty"`
	// Moves is one placement that shows that the pods fit on the kept nodes. The scheduler may place them differently.
	Moves []Move `json:"moves"`
	// Unplaced lists the Pending pods that no node can take.
	Unplaced []UnplacedPod `json:"unplaced,omitempty"`
	// Shortfalls describes the room for failures and peaks that is lacking
	// and that keeping more nodes would not supply.
	Shortfalls []string `json:"shortfalls,omitempty"`
	// Blockers lists what keeps nodes from being drained, starting with the one that affects the most nodes.
	Blockers []Blocker `json:"blockers,omitempty"`
	// Proposals are optional changes to node pools and kubelets. Guardrails are protective objects, such as disruption
	// budgets and quotas. Paces are rollout strategies that stay within disruption budgets. All three are set by plan
	// --out, and Proposals also if the policy tells the plan to count on one.
	Proposals  Proposals `json:"proposals,omitzero"`
	Guardrails []Change  `json:"guardrails,omitempty"`
	Paces      []Pace    `json:"paces,omitempty"`
	Findings   []Finding `json:"findings,omitempty"`
	Warnings   []string  `json:"warnings,omitempty"`
}

// Unsafe reports whether the plan's rehearsal found that it causes an incident.
func (p *Plan) Unsafe() bool { return p.Rehearsal != nil && p.Rehearsal.Verdict == VerdictUnsafe }

// PlanRehearsal is the whole history, played on today's cluster and on the one that the plan leads to.
type PlanRehearsal struct {
	Judgement
	Replayed Duration `json:"replayed"`
	// Fitted is set only in a plan from a release whose verdict came from what is now the Forecast.
	Fitted  Duration `json:"fitted,omitzero"`
	Today   *Totals  `json:"today,omitempty"`
	Planned *Totals  `json:"planned,omitempty"`
	// Workloads lists the workloads that have incidents, today or under the plan.
	Workloads []WorkloadIncidents `json:"workloads,omitempty"`
	// Repairs lists what was taken out of the plan because an earlier rehearsal of it had a new incident.
	Repairs []Repair `json:"repairs,omitempty"`
}

// WorkloadIncidents counts one workload's incidents on today's cluster and on the planned one.
type WorkloadIncidents struct {
	ObjectRef
	Today   Casualties `json:"today"`
	Planned Casualties `json:"planned"`
}

// Repair is one correction of a plan.
type Repair struct {
	Action RepairAction `json:"action"`
	// Object is a workload or a node. It is absent if the whole plan was withdrawn.
	Object ObjectRef `json:"object,omitzero"`
	// Incident describes what the rehearsal showed.
	Incident string `json:"incident"`
}

// RepairAction is a stable name for a kind of correction.
type RepairAction string

// The corrections.
const (
	RepairCoverPeak   RepairAction = "cover-peak"   // A workload's request was raised to its peak use.
	RepairWithdraw    RepairAction = "withdraw"     // A workload keeps today's sizes.
	RepairKeepNode    RepairAction = "keep-node"    // A node stays with its pods.
	RepairWithdrawAll RepairAction = "withdraw-all" // No size changes and no node is retired.
)

// Leaks is the result of letting each pod in turn grow to its memory limit while its node is busy.
type Leaks struct {
	// Confined lists the workloads whose limits were lowered so that a leak takes only their own pod.
	Confined []ObjectRef `json:"confined,omitempty"`
	// Unconfined lists those whose leak would have a neighbour evicted first, and which no safe limit would stop.
	Unconfined []ObjectRef `json:"unconfined,omitempty"`
}

// Footprint is the cluster's nodes and what is requested of them.
type Footprint struct {
	Nodes       int       `json:"nodes"`
	MonthlyCost float64   `json:"monthlyCost"`
	Allocatable Resources `json:"allocatable"`
	// Advertised is present if the nodes offer the scheduler more than they have. The plan does not count on that.
	Advertised Resources `json:"advertised,omitzero"`
	Requests   Resources `json:"requests"`
	// Commitment is requests / allocatable.
	Commitment Ratios `json:"commitment"`
	// Limits sums the limits that are declared. Containers without one can use more.
	Limits Resources `json:"limits"`
	// LimitOvercommit is Limits over Allocatable.
	LimitOvercommit Ratios `json:"limitOvercommit,omitzero"`
}

// Share is a number of nodes and their price for a month.
type Share struct {
	Nodes   int     `json:"nodes"`
	Monthly float64 `json:"monthly"`
}

// Saving is what the bill falls by. Its Nodes counts the nodes that are retired, or with a Bill is the fall in the mean number of nodes.
type Saving struct {
	Share
	Prices PriceBasis `json:"prices"`
	// FromPacking is what packing the pods more tightly would free at today's requests. FromSizes is the rest, and is
	// negative when raised requests need some of those nodes.
	FromPacking Share `json:"fromPacking"`
	FromSizes   Share `json:"fromSizes"`
	// FromInstanceTypes is what the plan saves over one that keeps today's instance types. It is not part of FromSizes.
	FromInstanceTypes Share `json:"fromInstanceTypes,omitzero"`
	// ByInstanceType splits the saving by instance type. It is negative for a type of which more is bought.
	ByInstanceType []InstanceTypeSaving `json:"byInstanceType,omitempty"`
}

// InstanceTypeSaving is the part of a saving that one type of node gives.
type InstanceTypeSaving struct {
	InstanceType string `json:"instanceType"`
	Share
}

// Backtest records how the margins were chosen: sizes were fitted on the earlier part of the history, and the later part
// was replayed on simulated nodes with those sizes.
type Backtest struct {
	// Fitted is the length of the earlier history, and Replayed of the later.
	Fitted   Duration `json:"fitted"`
	Replayed Duration `json:"replayed"`
	// Nodes counts the simulated nodes, over all placements.
	Nodes int `json:"nodes"`
	// CPU and Memory are absent when no container's request depended on them.
	CPU    *Margin `json:"cpu,omitempty"`
	Memory *Margin `json:"memory,omitempty"`
	// LimitMargin is the least factor between a memory peak and a new limit.
	LimitMargin float64 `json:"limitMargin"`
	// Limits counts the memory limits that were fitted on the earlier history, and Outgrown those of them that usage
	// exceeded in the later. Both are zero unless the policy tightens limits.
	Outgrown int `json:"outgrown"`
	Limits   int `json:"limits"`
	// Shifted counts the containers whose later usage no margin could have
	// foreseen. They were replayed with sizes fitted on all of their history.
	Shifted int `json:"shifted"`
}

// Margin turns a container's usage into a request.
type Margin struct {
	// Reach picks a level of usage: 0 is the container's use while the cluster
	// is busiest, 1 its own sustained high, and 2 its peak.
	Reach float64 `json:"reach"`
	// Factor multiplies that level.
	Factor float64 `json:"factor"`
	// Overloaded is the share of node-steps in which a full node ran short, and
	// Tolerated the most that the preset allows.
	Overloaded float64 `json:"overloaded"`
	Tolerated  float64 `json:"tolerated"`
	// Held is true if the margin was within tolerance. It is false when none was, and the widest was taken.
	Held bool `json:"held"`
	// Curve has the chosen margin and those that no other beats on both cost and risk, cheapest first.
	// If all have the same risk, it ends with the most expensive.
	Curve []MarginTrial `json:"curve,omitempty"`
}

// MarginTrial is the outcome of one margin in the backtest.
type MarginTrial struct {
	Reach      float64 `json:"reach"`
	Factor     float64 `json:"factor"`
	Overloaded float64 `json:"overloaded"`
	// MonthlyCost prices the requests that depend on the margin.
	MonthlyCost float64 `json:"monthlyCost"`
}

// Replay is the load that the usage history would put on the kept nodes, with the pods placed as Moves says.
type Replay struct {
	// Peak is the highest usage / allocatable that any kept node reaches.
	Peak Ratios `json:"peak"`
	// Overloaded is the share of node-steps with usage above allocatable.
	Overloaded Ratios `json:"overloaded"`
}

// WorkloadPlan gives all of a workload's values after the plan, whether or not they change.
type WorkloadPlan struct {
	ObjectRef
	Class       Class  `json:"class"`
	ClassReason string `json:"classReason"`
	// Replicas counts the pods that run or wait to.
	Replicas int  `json:"replicas"`
	Changed  bool `json:"changed"`
	// Wave numbers, from 1, the groups of changed workloads that can roll out together.
	Wave int `json:"wave,omitempty"`
	// Deferred says why a changed workload cannot be rolled out. Unless they can be set in place, its
	// sizes wait for its next release. The plan does not count on the room that they would free.
	Deferred string `json:"deferred,omitempty"`
	// OwnRollout is set if the workload is deferred only because a custom controller, such as Argo Rollouts, replaces its
	// pods. Its sizes can then be shipped from Git at any time.
	OwnRollout bool `json:"ownRollout,omitempty"`
	// Restart says how the workload's own strategy replaces its pods. It is set for a changed Deployment, StatefulSet or
	// DaemonSet that has replicas and is not deferred.
	Restart Restart `json:"restart,omitempty"`
	// Team is the value of the policy's team label, or the namespace if the policy names no label.
	Team      string    `json:"team,omitempty"`
	ManagedBy ManagedBy `json:"managedBy,omitzero"`

	QoS         corev1.PodQOSClass `json:"qos"`
	PreviousQoS corev1.PodQOSClass `json:"previousQoS"`
	// MonthlyChange prices the change in requests. It is negative for less.
	MonthlyChange float64 `json:"monthlyChange"`
	// MonthlyGuaranteeCost is what a critical workload's requests cost above
	// those that its inferred class would have got.
	MonthlyGuaranteeCost *float64 `json:"monthlyGuaranteeCost,omitempty"`

	Containers []ContainerPlan `json:"containers"`
	// HPAs lists the utilization targets on the workload, whether or not the plan changes them.
	HPAs []HPATarget `json:"hpas,omitempty"`
}

// Restart is a stable name for the way in which a rollout replaces pods.
type Restart string

// The ways to replace pods.
const (
	RestartRolling   Restart = "rolling"     // At least one pod stays ready throughout.
	RestartAllAtOnce Restart = "all-at-once" // Every pod may stop before a new one is ready.
	RestartMayStall  Restart = "may-stall"   // An old pod waits for a new one, which may be unable to attach the old pod's volume.
)

// ContainerPlan gives all of a container's requests and limits after the plan, whether or not they change.
type ContainerPlan struct {
	Name string        `json:"name"`
	Type ContainerType `json:"type"`
	// Injected marks a container that an admission webhook adds, and that is not in the workload's template.
	Injected bool `json:"injected,omitempty"`
	Size
	Reason string `json:"reason"`
	// SizeDigest identifies the size that Reason is about, so that an edit by hand shows.
	SizeDigest string `json:"sizeDigest,omitempty"`
	// Previous is the size that the plan was made against.
	Previous Size `json:"previous"`
	// Defaulted has the values of Previous that the workload's template leaves out, and that admission filled in.
	// It is set only where a size is to change.
	Defaulted Size `json:"defaulted,omitzero"`
	// Image and Runtime identify the release that the plan was made against. Runtime is a digest of the
	// command and of what the program is told about resources. It is absent if the input did not have those.
	Image   string `json:"image,omitempty"`
	Runtime string `json:"runtime,omitempty"`
	// Suggestion is set where something else owns a value. No saving is counted for it.
	Suggestion *Suggestion `json:"suggestion,omitempty"`
}

// Suggestion is a size that has to be set somewhere other than on the workload.
type Suggestion struct {
	Size
	// Object is the object on which to set the size, and Hint says how.
	Object ObjectRef `json:"object"`
	Hint   string    `json:"hint"`
	// Reason explains a size that is suggested for an operator or for KEDA.
	Reason string `json:"reason,omitempty"`
	// Deferred says why the pods must not be restarted for the size now.
	Deferred string `json:"deferred,omitempty"`
}

// HPATarget is one utilization target of a HorizontalPodAutoscaler.
type HPATarget struct {
	Name     string              `json:"name"`
	Resource corev1.ResourceName `json:"resource"`
	// Container is set for a ContainerResource metric.
	Container             string `json:"container,omitempty"`
	TargetPercent         int32  `json:"targetPercent"`
	PreviousTargetPercent int32  `json:"previousTargetPercent"`
	// Metric is its position in the HPA's metrics.
	Metric int `json:"metric,omitempty"`
	// Owner is the object that generates the HPA, such as a KEDA ScaledObject.
	Owner ObjectRef `json:"owner,omitzero"`
	// SuggestedPercent is the target that goes with the containers' suggested sizes. It is set if it differs from TargetPercent.
	SuggestedPercent int32 `json:"suggestedPercent,omitempty"`
}

// NodeAction is a plan's verdict on a node.
type NodeAction string

// The verdicts.
const (
	ActionKeep   NodeAction = "keep"
	ActionRetire NodeAction = "retire"
)

// NodeCause is a stable name for the reason behind a verdict.
type NodeCause string

// The causes of verdicts.
const (
	CauseDrained    NodeCause = "drained"    // Its pods fit on the kept nodes.
	CauseBlocked    NodeCause = "blocked"    // The node, or a pod on it, may not be disturbed.
	CauseCapacity   NodeCause = "capacity"   // The other nodes are too small in sum.
	CauseNoFit      NodeCause = "no-fit"     // A pod would have nowhere to go.
	CauseSpare      NodeCause = "spare"      // A failure, a peak or a Pending pod needs its room.
	CauseZone       NodeCause = "zone"       // Its zone would be left without pods.
	CauseRehearsal  NodeCause = "rehearsal"  // The rehearsal had a new incident without it.
	CauseIncomplete NodeCause = "incomplete" // Pods are missing from the input.
	CauseUnproven   NodeCause = "unproven"   // The search ended before its drain was shown to work.
)

// NodePlan is the verdict on one node.
type NodePlan struct {
	Name         string     `json:"name"`
	Action       NodeAction `json:"action"`
	Cause        NodeCause  `json:"cause"`
	Reason       string     `json:"reason"`
	Pool         string     `json:"pool"`
	Zone         string     `json:"zone,omitempty"`
	InstanceType string     `json:"instanceType,omitempty"`
	// CapacityType is spot or committed, and is absent for an on-demand node.
	CapacityType string  `json:"capacityType,omitempty"`
	MonthlyCost  float64 `json:"monthlyCost"`
	// Autoscaler names the autoscaler that manages the node, if any does. The action then only shows what the pods of
	// this moment need, because the autoscaler decides which nodes go.
	Autoscaler string `json:"autoscaler,omitempty"`
	// Replaced marks a retired node whose place is taken by nodes of another instance type.
	Replaced bool `json:"replaced,omitempty"`
	// Emptied marks a kept node that is drained too, and then uncordoned, so that it stands empty as spare room.
	Emptied bool `json:"emptied,omitempty"`
	// Held marks a kept node that is cordoned during the drain but not drained, and so stands by with the room that it has.
	Held bool `json:"held,omitempty"`
	// After is set for a kept node.
	After *NodeAfter `json:"after,omitempty"`
}

// LeftToAutoscaler reports whether the node's autoscaler alone decides when it is drained.
// Cluster Autoscaler does not change instance types, so a node of its that is replaced has to be drained by the user.
func (n *NodePlan) LeftToAutoscaler() bool {
	return n.Autoscaler != "" && (!n.Replaced || n.Autoscaler == Karpenter)
}

// The node autoscalers, as documents name them.
const (
	Karpenter         = "Karpenter"
	ClusterAutoscaler = "Cluster Autoscaler"
)

// NodeAfter is a kept node once the moves are made.
type NodeAfter struct {
	Pods     int       `json:"pods"`
	Requests Resources `json:"requests"`
	// Commitment is requests / allocatable.
	Commitment Ratios `json:"commitment"`
	// Limits sums the limits that are declared. Containers without one can use more.
	Limits Resources `json:"limits,omitzero"`
	// Peak is the highest usage / allocatable in the replay.
	Peak Ratios `json:"peak,omitzero"`
}

// MoveCause says why a pod moves.
type MoveCause string

// The causes of moves.
const (
	MovePending MoveCause = "pending" // The pod has no node yet.
	MoveDrain   MoveCause = "drain"   // Its node is retired.
	MoveGrown   MoveCause = "grown"   // Raised requests, or a kubelet's reservations, leave it no room on its node.
	MoveRoom    MoveCause = "room"    // A larger pod needs its place.
	MoveSpare   MoveCause = "spare"   // Its node is drained and then uncordoned, to keep its room free.
	MovePool    MoveCause = "pool"    // The proposed split into node pools puts it in another pool.
)

// Move takes one pod to a kept node or a new one. A Pending pod has no From.
type Move struct {
	Namespace string    `json:"namespace"`
	Pod       string    `json:"pod"`
	From      string    `json:"from,omitempty"`
	To        string    `json:"to"`
	Cause     MoveCause `json:"cause"`
}

// UnplacedPod is a pod that stays Pending.
type UnplacedPod struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Reason    string `json:"reason"`
}

// Blocker is one thing that keeps nodes from being drained.
type Blocker struct {
	// Rule is a stable name for the kind of blocker.
	Rule string `json:"rule"`
	// Object is absent when the nodes themselves are the cause.
	Object  ObjectRef `json:"object,omitzero"`
	Message string    `json:"message"`
	Fix     string    `json:"fix,omitempty"`
	Nodes   []string  `json:"nodes"`
	// Alone counts those of the nodes that nothing else blocks.
	Alone int `json:"alone"`
	// MonthlyCost is what the nodes cost.
	MonthlyCost float64 `json:"monthlyCost"`
	// MonthlySaving is what the Fix would save in the rehearsal. It is set only for a setting of an autoscaler.
	MonthlySaving *float64 `json:"monthlySaving,omitempty"`
}
