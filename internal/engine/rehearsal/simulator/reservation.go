package simulator

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/engine/rehearsal/replay"
	"plimsoll.dev/plimsoll/internal/engine/reservation"
)

// reservationController runs the Reservations that the scenario makes, with the code that the real controller runs. A
// Reservation holds room on a node with a placeholder pod, and hands that room to a Pending pod that it selects, its owner.
// The controller runs after each pass of the scheduler, so it asks for a later run by making a retry of the scheduler due.
type reservationController struct {
	sim          *simulation
	reservations []*reservationState
}

// reservationState is a Reservation and its pods.
type reservationState struct {
	v1alpha1.Reservation
	// slot has the template from which the placeholder is created.
	slot *replay.Slot
	// placeholder holds the room, and owner is the Pending pod that has claimed it. Either may be nil.
	placeholder, owner *pod
}

func (c *reservationController) create(spec *v1alpha1.ReservationSpec) {
	s := c.sim
	slot := s.workloads[s.scenario.Placeholders[spec].Index].Slots[0]
	r := &reservationState{Reservation: v1alpha1.Reservation{Spec: *spec}, slot: slot}
	r.Name = slot.Pod.Name
	r.CreationTimestamp = metav1.NewTime(s.date())
	c.reservations = append(c.reservations, r)
	c.requestRun()
	s.after(spec.TTL.Duration, c.requestRun)
}

func (c *reservationController) requestRun() { c.sim.scheduler.retry = true }

// run decides and carries out each reservation's next step, which is a new status and an action, until one changes nothing.
func (c *reservationController) run() {
	for _, r := range c.reservations {
		for {
			changed := c.take(r, c.nextStep(r))
			if !changed {
				break
			}
			c.requestRun()
		}
	}
}

func (c *reservationController) nextStep(r *reservationState) reservation.Step {
	observed := reservation.Observed{Placeholder: c.observe(r.placeholder), Owner: c.observe(r.owner), Tainted: true}
	return reservation.Decide(c.sim.date(), &r.Reservation, observed)
}

// observe describes a pod as package reservation needs it. It returns nil for a pod that is nil or has been removed.
func (c *reservationController) observe(p *pod) *reservation.Pod {
	if p == nil || p.phase == removed {
		return nil
	}
	observed := &reservation.Pod{Created: c.sim.start.Add(p.createdAt), Leaving: p.phase == terminating}
	if p.node != nil {
		observed.Node = p.node.spec.Name
	}
	return observed
}

// take carries out a step, and reports whether that has changed anything.
func (c *reservationController) take(r *reservationState, step reservation.Step) (changed bool) {
	s := c.sim
	phaseChanged := step.Phase != r.Status.Phase
	if phaseChanged && r.Status.Phase != "" && step.Phase != v1alpha1.ReservationClaimed {
		ref := cluster.Ref{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindReservation, Name: r.Name}
		s.log.add(nil, v1alpha1.Event{Kind: v1alpha1.EventReservation, Object: ref, Node: step.Node, Cause: step.Message})
	}
	r.Status = step.ReservationStatus
	switch step.Action {
	case reservation.Hold:
		r.placeholder = s.createPod(r.slot)
		s.scheduler.enqueue(r.placeholder)
	case reservation.Release:
		c.removePlaceholder(r)
	case reservation.Offer:
		r.owner = c.nextOwner(r)
		if r.owner == nil {
			return phaseChanged
		}
		r.Status = reservation.Claim(s.date(), &r.Reservation, r.owner.Name, "")
		s.after(c.nextStep(r).Recheck, c.requestRun)
	case reservation.HandOver:
		c.handOver(r)
	default:
		return phaseChanged
	}
	return true
}

// handOver gives the placeholder's room to the owner, or drops the claim if the owner can no longer have it.
// Binding the owner at once stands for the taint and the nomination that the real controller uses.
func (c *reservationController) handOver(r *reservationState) {
	if r.placeholder.phase >= terminating || c.nextOwner(r) != r.owner {
		r.owner = nil
		return
	}
	c.removePlaceholder(r)
	scheduler := &c.sim.scheduler
	scheduler.queue = without(scheduler.queue, r.owner)
	scheduler.assign(r.owner, r.placeholder.node)
}

func (c *reservationController) removePlaceholder(r *reservationState) {
	c.sim.deletePod(r.placeholder, 0, "")
	if r.placeholder.phase == terminating {
		c.sim.removePod(r.placeholder)
	}
}

// nextOwner returns the unschedulable pod that should get a reservation's room, or nil.
func (c *reservationController) nextOwner(r *reservationState) *pod {
	s := c.sim
	var candidates []placement.PodID
	for _, p := range s.scheduler.queue {
		hasClaimedAnother := slices.ContainsFunc(c.reservations, func(other *reservationState) bool {
			return other != r && other.owner == p && other.Status.Phase == v1alpha1.ReservationClaimed
		})
		if p.unschedulable && !hasClaimedAnother && reservation.Selects(&r.Reservation, p.Namespace, p.Labels) {
			candidates = append(candidates, p.id)
		}
	}
	if id, found := reservation.NextOwner(s.model.Model, r.placeholder.id, candidates); found {
		return s.pods[id]
	}
	return nil
}
