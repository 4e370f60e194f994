package reservation

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// In each case a reservation with a TTL of an hour has been in one phase since its creation.
func TestDecide(t *testing.T) {
	const (
		pending, held, claimed = v1alpha1.ReservationPending, v1alpha1.ReservationHeld, v1alpha1.ReservationClaimed
		used, expired          = v1alpha1.ReservationUsed, v1alpha1.ReservationExpired
	)
	made := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	here := &Pod{Node: "here"}
	there := &Pod{Node: "there"}
	waiting := &Pod{}
	ended := &Pod{Node: "here", Ended: true, Created: made}
	for name, test := range map[string]struct {
		phase              v1alpha1.ReservationPhase
		after              time.Duration
		placeholder, owner *Pod
		want               v1alpha1.ReservationPhase
		action             Action
	}{
		"a lost placeholder is recorded before it is replaced": {held, time.Second, nil, nil, pending, Wait},
		"a recorded loss is replaced":                          {pending, time.Second, nil, nil, pending, Hold},
		"a placeholder with a node holds the room":             {pending, time.Second, here, nil, held, Offer},
		"a terminating placeholder holds no room":              {held, time.Second, &Pod{Node: "here", Leaving: true}, nil, pending, Wait},
		"a failed placeholder is not replaced at once":         {held, time.Second, ended, nil, pending, Wait},
		"a failed placeholder is deleted after a delay":        {pending, time.Minute, ended, nil, pending, Release},
		"a claim waits for the taint to be seen":               {claimed, time.Minute, here, waiting, claimed, Wait},
		"a claim times out":                                    {claimed, 5 * time.Minute, here, waiting, held, Offer},
		"an owner that is placed has used it":                  {claimed, 2 * time.Hour, nil, here, used, Wait},
		"an owner that is placed late has used it":             {pending, time.Minute, waiting, here, used, Release},
		"an owner on another node has not used it":             {claimed, time.Second, here, there, held, Offer},
		"a claim lapses with its owner":                        {claimed, 5 * time.Second, nil, nil, pending, Wait},
		"it expires":                                           {held, time.Hour, here, nil, expired, Release},
		"a used reservation stays used":                        {used, time.Minute, nil, nil, used, Wait},
	} {
		r := &v1alpha1.Reservation{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(made)},
			Spec:       v1alpha1.ReservationSpec{TTL: metav1.Duration{Duration: time.Hour}},
			Status: v1alpha1.ReservationStatus{
				Phase: test.phase,
				Since: metav1.NewTime(made),
				Node:  "here",
				Owner: &v1alpha1.ReservationOwner{Node: "here"},
			},
		}
		step := Decide(made.Add(test.after), r, Observed{Placeholder: test.placeholder, Owner: test.owner, Tainted: true})
		over := step.Phase == used || step.Phase == expired
		if step.Phase != test.want || step.Action != test.action ||
			over != (step.Recheck == 0) {
			t.Errorf("%s: the step is %+v", name, step)
		}
	}
}

// The controller sees the taint late, and then also makes the hand-over late.
func TestEachWaitOfAHandOverCountsFromItsOwnStart(t *testing.T) {
	made := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	r := &v1alpha1.Reservation{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(made)},
		Spec:       v1alpha1.ReservationSpec{TTL: metav1.Duration{Duration: time.Hour}},
	}
	r.Status.Node = "here"
	r.Status = Claim(made, r, "owner", "")
	observed := Observed{Placeholder: &Pod{Node: "here"}, Owner: &Pod{}}
	for _, want := range []struct {
		second time.Duration
		action Action
		phase  v1alpha1.ReservationPhase
	}{
		{40, Wait, "Claimed"},
		{50, Wait, "Claimed"},
		{51, Wait, "Claimed"},
		{100, HandOver, "Claimed"},
		{129, HandOver, "Claimed"},
		{130, Wait, "Pending"},
	} {
		step := Decide(made.Add(want.second*time.Second), r, observed)
		r.Status = step.ReservationStatus
		observed.Tainted = true
		if step.Action != want.action || step.Phase != want.phase {
			t.Errorf("in second %d the step is %+v", want.second, step)
		}
		if step.Action == HandOver {
			observed.Placeholder = nil
		}
	}
}
