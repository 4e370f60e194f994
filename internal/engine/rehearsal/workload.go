package rehearsal

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// workload is a controller and its pods.
type workload struct {
	*demand
	// A stateful one replaces a pod only once it is gone, and a bare one never.
	stateful, bare, perNode bool
	// colocated marks batch, which is there to be interrupted.
	colocated bool

	pods   []*pod
	seated map[*seat]int
	// active counts the pods that are not leaving, and queued those of them that are Pending.
	wanted, active, queued, ready int
	// losses describes the pods that have yet to be replaced.
	losses  []string
	touched bool

	// traffic is the scenario's multiple of its load, and factor a ready pod's multiple of its seat's use.
	traffic, factor float64
	leak            *leak
	rollout         *rollout
	scaler          *scaler
	record
}

// record is what has become of a workload so far.
type record struct {
	casualties v1alpha1.Casualties
	// had is its ready pods when it was last looked at.
	had int
	// short is whether it has lacked some of goal ready pods since a time, and out whether it has lacked all.
	short, out bool
	goal       int
	since      time.Duration
	recovery   time.Duration
	lowest     *v1alpha1.Readiness
}

func (s *sim) newWorkload(d *demand) *workload {
	w := &workload{demand: d, seated: map[*seat]int{}, traffic: 1, factor: 1}
	if len(d.seats) == 0 {
		return w
	}
	first := d.seats[0].pod
	w.stateful, w.bare, w.perNode = first.Controller.Kind == "StatefulSet", first.Controller.Kind == "", first.PerNode
	w.colocated = first.Shape.Colocated()
	for _, seat := range d.seats {
		s.join(w, seat.pod.Budgets)
	}
	if d.MaxReplicas > 0 && !d.runs && !w.perNode && !w.bare {
		w.scaler = &scaler{percents: s.setup.percents[d.Workload]}
	}
	return w
}

// serves reports whether its replicas share a load, and so whether losing one matters to the others.
func (w *workload) serves() bool { return !w.perNode && !w.RunsToCompletion && !w.runs && !w.colocated }

func (s *sim) runControllers() {
	for len(s.touched) > 0 {
		touched := s.touched
		s.touched = nil
		for _, w := range touched {
			s.reconcile(w)
			w.touched = false
			s.balance(w)
			s.review(w)
			s.alertScaler(w)
		}
	}
}

func (s *sim) reconcile(w *workload) {
	if w.perNode || w.bare {
		return
	}
	if w.rollout != nil {
		s.roll(w)
		return
	}
	missing := w.wanted - w.occupied()
	if w.demand == s.queue { // its jobs are all alike, so only the head of the queue needs pods
		missing = min(missing, queueHead-w.queued)
	}
	s.grow(w, missing)
	w.losses = w.losses[:min(len(w.losses), max(0, w.wanted-w.active))]
	if w.active <= w.wanted {
		return
	}
	// A run that has found no node is not over when the history's was.
	pods := slices.DeleteFunc(w.leastValued(), func(p *pod) bool { return w.runs && p.phase == pending && s.now-p.created <= s.patience })
	for _, p := range pods[:max(0, len(pods)-w.wanted)] {
		s.stop(p, w.grace(s.podStop), "")
	}
}

// grace is none for a Job's pod, which is taken away because it has finished.
func (w *workload) grace(usual time.Duration) time.Duration {
	if w.RunsToCompletion {
		return 0
	}
	return usual
}

func (w *workload) occupied() int {
	if w.stateful {
		return len(w.pods)
	}
	return w.active
}

// grow makes pods for the emptiest seats.
func (s *sim) grow(w *workload, pods int) {
	for range pods {
		s.enqueue(s.create(slices.MinFunc(w.seats, func(a, b *seat) int { return cmp.Compare(w.seated[a], w.seated[b]) })))
	}
}

// leastValued orders the active pods as a ReplicaSet deletes them: unplaced, then unready, then newest.
func (w *workload) leastValued() []*pod {
	value := func(p *pod) int {
		if p.ready {
			return int(gone)
		}
		return int(p.phase)
	}
	pods := slices.DeleteFunc(slices.Clone(w.pods), func(p *pod) bool { return p.phase == leaving })
	slices.Reverse(pods)
	slices.SortStableFunc(pods, func(a, b *pod) int { return cmp.Compare(value(a), value(b)) })
	return pods
}

// balance shares a workload's load among its ready pods.
func (s *sim) balance(w *workload) {
	factor, recorded := w.traffic, 0.0
	for _, p := range w.pods {
		if p.ready || (p.asRecorded && p.phase == started) {
			recorded += p.seat.cpu
		}
	}
	if share := w.load / recorded; w.serves() && recorded > 0 && w.load > 0 && (share < 1-roundoff || share > 1+roundoff) {
		factor *= share
	}
	if factor == w.factor {
		return
	}
	for _, p := range w.pods {
		if p.running {
			s.stir(p.node)
		}
	}
	w.factor = factor
}

// review follows a workload's ready replicas down and up again.
func (s *sim) review(w *workload) {
	if !w.serves() {
		return
	}
	if !w.short && w.ready < min(w.had, w.wanted) {
		w.short, w.goal, w.since = true, w.had, s.now
	}
	if w.had = w.ready; !w.short {
		return
	}
	if now := (&v1alpha1.Readiness{Workload: w.Ref, Ready: w.ready, Wanted: w.wanted}); lower(now, w.lowest) {
		w.lowest = now
	}
	switch {
	case w.ready >= min(w.goal, w.wanted):
		s.noteWorkload(v1alpha1.EventRecovered, w, "%d of %d replicas are ready, after %s", w.ready, w.wanted, s.since(w.since))
		w.short, w.out, w.recovery = false, false, max(w.recovery, s.now-w.since)
	case w.ready > 0 || w.out:
	case w.bare && w.active == 0 && irreplaceable(w.seats[0].pod):
		w.out = true
		s.noteWorkload(v1alpha1.EventOutage, w, "no controller replaces it")
	case w.goal > 1:
		w.out = true
		s.noteWorkload(v1alpha1.EventOutage, w, "none of its %d replicas is ready", w.wanted)
	}
}

func lower(a, b *v1alpha1.Readiness) bool { return b == nil || a.Ready*b.Wanted < b.Ready*a.Wanted }

// rollout is how far a workload may stray from its replicas while they are replaced.
type rollout struct {
	surge, unavailable int
	recreate           bool
}

func (s *sim) beginRollout(w *workload) {
	if w.rollout == nil {
		s.tasks++
	}
	w.rollout = rolloutOf(w)
	for _, p := range w.pods {
		p.outdated = true
	}
	s.touch(w)
}

func rolloutOf(w *workload) *rollout {
	strategy := cmp.Or(w.Strategy, &appsv1.DeploymentStrategy{})
	switch {
	case w.stateful:
		return &rollout{unavailable: 1}
	case strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return &rollout{unavailable: w.wanted, recreate: true}
	}
	scaled := func(value *intstr.IntOrString, roundUp bool) int {
		count, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(value, new(intstr.FromString("25%"))), w.wanted, roundUp) // one that is not valid is 0
		return max(0, count)
	}
	update := cmp.Or(strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	r := &rollout{surge: scaled(update.MaxSurge, true), unavailable: scaled(update.MaxUnavailable, false)}
	if r.surge == 0 {
		r.unavailable = max(1, r.unavailable)
	}
	return r
}

// roll follows the Deployment controller: old pods go only while enough of the rest are ready, or could be.
func (s *sim) roll(w *workload) {
	r, old, freshUnready := w.rollout, 0, 0
	for _, p := range w.pods {
		if p.outdated && (p.phase != leaving || r.recreate) {
			old++
		} else if !p.outdated && !p.ready && p.phase != leaving {
			freshUnready++
		}
	}
	if old == 0 && freshUnready == 0 && w.active >= w.wanted {
		s.noteWorkload(v1alpha1.EventScenario, w, "its rollout has finished")
		w.rollout, s.tasks = nil, s.tasks-1
		s.reconcile(w)
		return
	}
	least := w.wanted - r.unavailable
	for _, p := range w.leastValued() {
		if p.outdated && w.active-freshUnready > least && (!p.ready || w.ready > least) {
			if s.stop(p, s.podStop, ""); !r.recreate {
				old--
			}
		}
	}
	if !r.recreate || !slices.ContainsFunc(w.pods, func(p *pod) bool { return p.outdated }) {
		s.grow(w, min(w.wanted+r.surge-w.occupied(), w.wanted-(w.active-old)))
	}
}
