// Package reservation makes the decisions for a Reservation.
//
// A placeholder pod holds the room, at a priority that only Kubernetes' own classes
// preempt. To hand it over, the node gets a taint that the owner is made to tolerate, the
// owner is nominated to the node, and then the placeholder is deleted. The nomination is for strangers
// that tolerate every taint. It would not do alone, as the scheduler drops it whenever it tries the owner in vain.
package reservation

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

const (
	// placeWithin is how long the scheduler has to place an owner before the room is held again, and claimWithin bounds a whole hand-over.
	placeWithin, claimWithin = 30 * time.Second, 5 * time.Minute
	// fenceFor, less up to a second, is how long the scheduler has to see the taint before the room is opened.
	fenceFor = 2 * time.Second
	// replaceAfter keeps a kubelet that turns a placeholder away from being sent one after another.
	replaceAfter = 10 * time.Second
)

// Pod is what is known of a placeholder or an owner.
type Pod struct {
	Node    string
	Created time.Time
	// Ended is true for one that has failed, and Leaving for one that has been deleted.
	Ended, Leaving bool
	// Refusal is the scheduler's, for one that has no node.
	Refusal string
}

// Action is what to do for a reservation.
type Action int

// The actions.
const (
	Wait Action = iota
	// Hold is to create the placeholder, and Release to delete it.
	Hold
	Release
	// Offer is to look for an Heir.
	Offer
	// HandOver is to nominate the owner, and then to delete the placeholder if it is still there.
	HandOver
)

// Step is a reservation's next status, which must be recorded before any action but Hold is taken.
type Step struct {
	v1alpha1.ReservationStatus
	Action Action
	// Recheck is when the decision may change with nothing new to go on. Zero is never.
	Recheck time.Duration
}

// Expiry returns when a reservation ends if it is not used.
func Expiry(r *v1alpha1.Reservation) time.Time { return r.CreationTimestamp.Add(r.Spec.TTL.Duration) }

// Sight is what a reservation's decision goes by. Either pod is nil if there is none.
type Sight struct {
	// Owner is the one in its status.
	Placeholder, Owner *Pod
	// Fenced is whether the node in its status has the HandOverTaint.
	Fenced bool
}

// Decide returns a reservation's next step.
func Decide(now time.Time, r *v1alpha1.Reservation, see Sight) Step {
	s := Step{ReservationStatus: *r.Status.DeepCopy(), Recheck: Expiry(r).Sub(now)}
	switch owner := see.Owner; {
	case s.Phase == v1alpha1.ReservationUsed || s.Phase == v1alpha1.ReservationExpired:
	case owner != nil && owner.Node == s.Owner.Node: // also after its claim has lapsed, as when its volume was slow to come
		s.Node = owner.Node
		s.enter(now, v1alpha1.ReservationUsed, "%s/%s has it", r.Spec.Owners.Namespace, s.Owner.Name)
	case s.Phase == v1alpha1.ReservationClaimed && owner != nil && owner.Node == "" && !owner.Leaving && s.handOver(now, see):
		return s
	case s.Recheck <= 0:
		s.Node = ""
		s.enter(now, v1alpha1.ReservationExpired, "no owner took it within %s", v1alpha1.Duration(r.Spec.TTL.Duration))
	default:
		s.hold(now, r, see.Placeholder)
		return s
	}
	if s.Recheck = 0; see.Placeholder != nil && !see.Placeholder.Leaving {
		s.Action = Release
	}
	return s
}

// handOver takes a claim on, and reports whether it still stands. Each wait counts from what it waits on, so a slow controller shortens none.
func (s *Step) handOver(now time.Time, see Sight) bool {
	claim := s.Owner
	left := claimWithin - now.Sub(s.Since.Time)
	if see.Placeholder == nil {
		left = min(left, placeWithin-now.Sub(cmp.Or(claim.Opened, s.Since).Time))
	}
	if left <= 0 {
		return false
	}
	if see.Fenced && claim.Fenced.IsZero() {
		claim.Fenced = stamp(now)
	}
	switch wait := fenceFor - now.Sub(claim.Fenced.Time); {
	case !see.Fenced:
		s.Recheck = time.Second
	case wait > 0:
		s.Recheck = wait
	default:
		s.Action, s.Recheck, claim.Opened = HandOver, min(left, placeWithin), cmp.Or(claim.Opened, stamp(now))
	}
	return true
}

func stamp(now time.Time) metav1.Time { return metav1.NewTime(now.Truncate(time.Second)) }

func (s *Step) hold(now time.Time, r *v1alpha1.Reservation, placeholder *Pod) {
	s.Node = ""
	why := "its placeholder has yet to be placed"
	switch err := Check(r); {
	case err != nil:
		why = err.Error()
	case placeholder == nil && s.Phase == v1alpha1.ReservationPending:
		s.Action = Hold
	case placeholder == nil || placeholder.Leaving:
	case placeholder.Ended:
		why = "its placeholder was ended on node " + placeholder.Node
		if wait := replaceAfter - now.Sub(placeholder.Created); wait > 0 {
			s.Recheck = min(s.Recheck, wait)
		} else {
			s.Action = Release
		}
	case placeholder.Node != "":
		s.Node, s.Action = placeholder.Node, Offer
		s.enter(now, v1alpha1.ReservationHeld, "it is held until %s", Expiry(r).UTC().Format(time.RFC3339))
		return
	case placeholder.Refusal != "":
		why = placeholder.Refusal
	}
	s.enter(now, v1alpha1.ReservationPending, "%s", why)
}

// Claim returns the status that gives a held reservation to an owner, which must have the Toleration.
func Claim(now time.Time, r *v1alpha1.Reservation, name string, uid types.UID) v1alpha1.ReservationStatus {
	s := Step{ReservationStatus: r.Status}
	s.Owner = &v1alpha1.ReservationOwner{Name: name, UID: uid, Node: s.Node}
	s.enter(now, v1alpha1.ReservationClaimed, "it is being handed to %s/%s", r.Spec.Owners.Namespace, name)
	return s.ReservationStatus
}

// Fences reports whether a reservation needs the HandOverTaint on a node.
func Fences(r *v1alpha1.Reservation, node string) bool {
	return r.Status.Phase == v1alpha1.ReservationClaimed && r.Status.Node == node
}

// Toleration returns what lets an owner past the taint.
func Toleration() corev1.Toleration {
	return corev1.Toleration{Key: v1alpha1.HandOverTaint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
}

func (s *Step) enter(now time.Time, phase v1alpha1.ReservationPhase, format string, args ...any) {
	if s.Message = fmt.Sprintf(format, args...); s.Phase != phase {
		s.Phase, s.Since = phase, stamp(now)
	}
}
