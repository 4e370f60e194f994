package reservation

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// A reservation of an hour has been in a phase since it was made, and is looked at after a while.
func TestDecide(t *testing.T) {
	const (
		pending, held, claimed = v1alpha1.ReservationPending, v1alpha1.ReservationHeld, v1alpha1.ReservationClaimed
		used, expired          = v1alpha1.ReservationUsed, v1alpha1.ReservationExpired
	)
	made := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	here, there, waiting, ended := &Pod{Node: "here"}, &Pod{Node: "there"}, &Pod{}, &Pod{Node: "here", Ended: true, Created: made}
	for name, test := range map[string]struct {
		phase              v1alpha1.ReservationPhase
		after              time.Duration
		placeholder, owner *Pod
		want               v1alpha1.ReservationPhase
		action             Action
	}{
		"a loss is on record before it is made good": {held, time.Second, nil, nil, pending, Wait},
		"and then it is":                              {pending, time.Second, nil, nil, pending, Hold},
		"a placeholder with a node holds":             {pending, time.Second, here, nil, held, Offer},
		"one that is leaving does not":                {held, time.Second, &Pod{Node: "here", Leaving: true}, nil, pending, Wait},
		"one that has failed is not replaced at once": {held, time.Second, ended, nil, pending, Wait},
		"but soon":                               {pending, time.Minute, ended, nil, pending, Release},
		"a claim waits for the taint to be seen": {claimed, time.Minute, here, waiting, claimed, Wait},
		"but not for ever":                       {claimed, 5 * time.Minute, here, waiting, held, Offer},
		"an owner that is placed has used it":    {claimed, 2 * time.Hour, nil, here, used, Wait},
		"even after its claim has lapsed":        {pending, time.Minute, waiting, here, used, Release},
		"one that found other room has not":      {claimed, time.Second, here, there, held, Offer},
		"a claim lapses with its owner":          {claimed, 5 * time.Second, nil, nil, pending, Wait},
		"it expires":                             {held, time.Hour, here, nil, expired, Release},
		"what is used stays so":                  {used, time.Minute, nil, nil, used, Wait},
	} {
		r := &v1alpha1.Reservation{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(made)}, Spec: v1alpha1.ReservationSpec{TTL: metav1.Duration{Duration: time.Hour}},
			Status: v1alpha1.ReservationStatus{Phase: test.phase, Since: metav1.NewTime(made), Node: "here", Owner: &v1alpha1.ReservationOwner{Node: "here"}},
		}
		step := Decide(made.Add(test.after), r, Sight{Placeholder: test.placeholder, Owner: test.owner, Fenced: true})
		if over := step.Phase == used || step.Phase == expired; step.Phase != test.want || step.Action != test.action || over != (step.Recheck == 0) {
			t.Errorf("%s: the step is %+v", name, step)
		}
	}
}

// The controller is slow to see the taint, and then slow again.
func TestEachWaitOfAHandOverCountsFromItsOwnStart(t *testing.T) {
	made := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	r := &v1alpha1.Reservation{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(made)}, Spec: v1alpha1.ReservationSpec{TTL: metav1.Duration{Duration: time.Hour}}}
	r.Status.Node = "here"
	r.Status = Claim(made, r, "owner", "")
	see := Sight{Placeholder: &Pod{Node: "here"}, Owner: &Pod{}}
	for _, want := range []struct {
		second time.Duration
		action Action
		phase  v1alpha1.ReservationPhase
	}{{40, Wait, "Claimed"}, {50, Wait, "Claimed"}, {51, Wait, "Claimed"}, {100, HandOver, "Claimed"}, {129, HandOver, "Claimed"}, {130, Wait, "Pending"}} {
		step := Decide(made.Add(want.second*time.Second), r, see)
		if r.Status, see.Fenced = step.ReservationStatus, true; step.Action != want.action || step.Phase != want.phase {
			t.Errorf("in second %d the step is %+v", want.second, step)
		}
		if step.Action == HandOver {
			see.Placeholder = nil
		}
	}
}
