package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A Reservation holds room on a node with a placeholder, which is an idle pod that has the Reservation's
// requests. Its owners are the pods that may take that room, and have nothing to do with ownerReferences. A
// hand-over gives the room to one of them.

const (
	// KindReservation is also the kind that owns a placeholder pod.
	KindReservation = "Reservation"
	// ReservationLabel is on each placeholder pod, and holds its Reservation's UID.
	ReservationLabel = "plimsoll.dev/reservation"
	// HandOverTaint keeps other pods off a node for the few seconds in which a reservation is Claimed. Its effect is NoSchedule.
	HandOverTaint = "plimsoll.dev/hand-over"
	// ReservationPriorityClass is that of placeholder pods. It never preempts.
	ReservationPriorityClass = "plimsoll-reservation"
	// ReservationPriority is its value, the highest outside Kubernetes' own classes.
	ReservationPriority int32 = 1_000_000_000
)

// Reservation holds room on a node for one pod. It lasts until it expires, or until one of the pods that it selects (its
// owners) fits nowhere else and takes the room.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=plimsoll
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=.status.node
// +kubebuilder:printcolumn:name=CPU,type=string,JSONPath=.spec.requests.cpu
// +kubebuilder:printcolumn:name=Memory,type=string,JSONPath=.spec.requests.memory
// +kubebuilder:printcolumn:name=Owner,type=string,JSONPath=.status.owner.name
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type Reservation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a Reservation cannot be changed; create another"
	Spec ReservationSpec `json:"spec"`
	// +optional
	Status ReservationStatus `json:"status,omitzero"`
}

// ReservationList is a list of reservations.
//
// +kubebuilder:object:root=true
type ReservationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Reservation `json:"items"`
}

// ReservationSpec says what is held, where, and for whom.
//
// +kubebuilder:object:generate=true
type ReservationSpec struct {
	// Requests are written as a container's are.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=16
	Requests corev1.ResourceList `json:"requests"`
	// Node, if present, is the name of the only node on which the room may be held.
	// +optional
	Node string `json:"node,omitempty"`
	// NodeSelector, if present, picks the nodes on which the room may be held.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Tolerations are needed where those nodes have taints.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	Owners      ReservationOwners   `json:"owners"`
	// TTL is how long after its creation the reservation expires.
	// +kubebuilder:default="24h"
	// +kubebuilder:validation:XValidation:rule="!self.contains('d') && duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration between 1s and 8760h, in hours and not days"
	// +optional
	TTL metav1.Duration `json:"ttl,omitzero"`
}

// ReservationOwners selects the pods that may take a reservation.
//
// +kubebuilder:object:generate=true
type ReservationOwners struct {
	// +kubebuilder:validation:MinLength=1
	Namespace string `json:"namespace"`
	// Selector picks among the namespace's pods. Without one, any of them may take the room.
	// +optional
	Selector metav1.LabelSelector `json:"selector,omitzero"`
}

// ReservationPhase is how far a reservation has come.
type ReservationPhase string

// The phases. The last two are final.
const (
	// ReservationPending is one that holds nothing, since no node has room for it yet.
	ReservationPending ReservationPhase = "Pending"
	// ReservationHeld is one whose placeholder has a node.
	ReservationHeld ReservationPhase = "Held"
	// ReservationClaimed is one that is being handed to an owner.
	ReservationClaimed ReservationPhase = "Claimed"
	ReservationUsed    ReservationPhase = "Used"
	ReservationExpired ReservationPhase = "Expired"
)

// ReservationStatus holds the state from which the controller makes its next decision for a reservation.
//
// +kubebuilder:object:generate=true
type ReservationStatus struct {
	Phase ReservationPhase `json:"phase"`
	// Since is when the phase began.
	Since   metav1.Time `json:"since"`
	Message string      `json:"message"`
	// Node is where the room is held, or was used.
	// +optional
	Node string `json:"node,omitempty"`
	// Owner is the pod that was last chosen to take the room.
	// +optional
	Owner *ReservationOwner `json:"owner,omitempty"`
}

// ReservationOwner is one pod in the owners' namespace, and how far its hand-over has come.
//
// +kubebuilder:object:generate=true
type ReservationOwner struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	// Node is where it claimed the room.
	Node string `json:"node"`
	// Fenced is when that node was seen to have the taint that keeps other pods off it during the hand-over.
	// +optional
	Fenced metav1.Time `json:"fenced,omitzero"`
	// Opened is when the controller decided to delete the pod that held the room.
	// +optional
	Opened metav1.Time `json:"opened,omitzero"`
}
