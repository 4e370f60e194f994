package v1alpha1

// Journal is the file in which plimsoll apply records what it changes in a cluster. Each edit is in it before it is made.
type Journal struct {
	TypeMeta

	// Cluster is the UID of the kube-system namespace, and Plan a digest of the plan's changes.
	Cluster string `json:"cluster"`
	Plan    string `json:"plan"`
	// Edits is in order of time. One that has been taken back is no longer listed.
	Edits []Edit `json:"edits"`
	// Done lists the workloads whose rollouts have finished.
	Done []ObjectRef `json:"done,omitempty"`
	// Policy is the plan's policy, and Workloads has the plan of each workload that was resized. An undo needs them for
	// pods that may not be restarted.
	Policy    Policy         `json:"policy,omitzero"`
	Workloads []WorkloadPlan `json:"workloads,omitempty"`
	// Moved lists the workloads whose pods a drain has begun to evict.
	Moved []ObjectRef `json:"moved,omitempty"`
}

// Edit is one write to one object.
type Edit struct {
	Purpose Purpose   `json:"purpose"`
	Object  ObjectRef `json:"object"`
	// Workload is the workload for whose sake the edit is made. It is absent for an edit of a node.
	Workload ObjectRef `json:"workload,omitzero"`
	Fields   []Field   `json:"fields"`
	// Template is set only for PurposeHold. It is a digest of the pod template from which the running pods were made.
	Template string `json:"template,omitempty"`
}

// Field is a part of an object, with its values before and after. A null value is an absent field.
type Field struct {
	// Path has the keys that lead to the field. A list's item is picked by its name.
	Path []string `json:"path"`
	Old  any      `json:"old"`
	New  any      `json:"new"`
}

// Purpose says why an edit is made.
type Purpose string

// The purposes. Edits of the first three are permanent. The others are temporary, and apply clears them by itself.
const (
	PurposeResize   Purpose = "resize"   // It changes a pod template's requests and limits.
	PurposeRetarget Purpose = "retarget" // It changes an HPA's targets.
	PurposeRetire   Purpose = "retire"   // It cordons a node that is to go.
	PurposePace     Purpose = "pace"     // It narrows a rollout's strategy to what its disruption budget allows.
	PurposeHold     Purpose = "hold"     // It keeps a controller from rolling out while its pods are resized in place.
	PurposeInPlace  Purpose = "in-place" // It resizes a running pod, before its workload's template gets the sizes.
	PurposeRevision Purpose = "revision" // It relabels the resized pods, so that their controller keeps them under the new template.
	PurposeSurge    Purpose = "surge"    // It adds a second replica while the only one moves.
	PurposeSpare    Purpose = "spare"    // It cordons a node that stays in the cluster, to keep its room free during the drain.
	PurposeRoom     Purpose = "room"     // It cordons a node while room is made there for a large pod.
)
