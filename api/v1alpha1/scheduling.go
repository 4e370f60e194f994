package v1alpha1

// PodExplanation shows what the scheduler makes of one pod.
type PodExplanation struct {
	TypeMeta

	Cluster   ClusterInfo `json:"cluster"`
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	// Node is absent for a Pending pod.
	Node     string    `json:"node,omitempty"`
	Priority int32     `json:"priority"`
	Requests Resources `json:"requests"`

	// Message says why a Pending pod fits nowhere, in kube-scheduler's words.
	Message string `json:"message,omitempty"`
	// Preemption is what the scheduler would then do, if it can.
	Preemption *Preemption `json:"preemption,omitempty"`
	// Fixes are alternative ways to place the pod, smallest first.
	Fixes []Fix `json:"fixes,omitempty"`
	// Nodes judges every node, best first. A running pod is judged as if it were placed anew.
	Nodes    []NodeJudgement `json:"nodes"`
	Warnings []string        `json:"warnings,omitempty"`
}

// Preemption is a node, and the pods that would be deleted to make room there.
type Preemption struct {
	Node    string      `json:"node"`
	Victims []ObjectRef `json:"victims"`
	// BudgetViolations counts the victims whose loss breaks a disruption budget.
	BudgetViolations int `json:"budgetViolations"`
}

// Fix is a set of changes that together let a pod onto a node.
type Fix struct {
	// Node is absent if the changes come before any node is tried.
	Node    string   `json:"node,omitempty"`
	Changes []string `json:"changes"`
}

// NodeJudgement is one node's filters and scores for a pod.
type NodeJudgement struct {
	Name string `json:"name"`
	// Failures lists every filter that the node fails. The scheduler reports only the first.
	Failures []FilterFailure `json:"failures,omitempty"`
	// Scores holds each plugin's weighted score, and Score their sum, if there are no failures.
	Scores map[string]int64 `json:"scores,omitempty"`
	Score  *int64           `json:"score,omitempty"`
}

// FilterFailure is one of the scheduler's plugins turning a pod away.
type FilterFailure struct {
	Plugin  string `json:"plugin"`
	Message string `json:"message"`
}

// Fit says how many more pods of one kind a cluster has room for.
type Fit struct {
	TypeMeta

	Cluster  ClusterInfo `json:"cluster"`
	Workload ObjectRef   `json:"workload"`
	// Requests is what one pod requests.
	Requests Resources `json:"requests"`
	// Wanted is the number of replicas that was asked about, if any.
	Wanted int        `json:"wanted,omitempty"`
	Prices PriceBasis `json:"prices"`
	// Room is for today's cluster, and AfterPlan for the cluster once the plan has been carried out.
	Room
	AfterPlan Room `json:"afterPlan"`
	// QuotaReplicas is how many the namespace's quotas admit today, if it has any on pods, CPU or memory.
	QuotaReplicas *int     `json:"quotaReplicas,omitempty"`
	Warnings      []string `json:"warnings,omitempty"`
}

// Room is what fits on a set of nodes, and what to add to it.
type Room struct {
	// Replicas is how many more fit, once Pending pods have their places.
	Replicas int `json:"replicas"`
	// Limit says why one more replica does not fit, in kube-scheduler's words.
	Limit string `json:"limit"`
	// Add lists the nodes that the wanted replicas need, and Unmet counts those
	// that no node within the policy's bounds on node groups would take.
	Add   []NodeAddition `json:"add,omitempty"`
	Unmet int            `json:"unmet,omitempty"`
}

// NodeAddition is some new nodes that are like one that exists.
type NodeAddition struct {
	Pool         string    `json:"pool"`
	InstanceType string    `json:"instanceType,omitempty"`
	Zone         string    `json:"zone,omitempty"`
	Allocatable  Resources `json:"allocatable"`
	Share
}

// Diagnosis says whether Plimsoll can work on a cluster.
type Diagnosis struct {
	TypeMeta

	Checks []Check `json:"checks"`
}

// CheckStatus is the outcome of a Check.
type CheckStatus string

// The outcomes.
const (
	CheckOK CheckStatus = "ok"
	// CheckWarning means that something is missing, and that plans are less good without it.
	CheckWarning CheckStatus = "warning"
	// CheckFailed means that something is missing, and that no workload is resized and no node removed without it.
	CheckFailed CheckStatus = "failed"
)

// Check is one thing that was tried.
type Check struct {
	Name    string      `json:"name"`
	Status  CheckStatus `json:"status"`
	Message string      `json:"message"`
	Fix     string      `json:"fix,omitempty"`
}
