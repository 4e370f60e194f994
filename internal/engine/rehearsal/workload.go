package rehearsal

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// workload is a controller and its pods.
type workload struct {
	*demand
	// A stateful one replaces a pod only once it is gone, and a bare one never.
	stateful, bare, perNode bool
	// colocated marks batch, which is there to be interrupted.
	colocated bool
	// serves is whether its replicas share a load, and so whether losing one matters to the others.
	serves bool
	index  int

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
	rollout         *cluster.Pace
	scaler          *scaler
	// riders has the containers of its pods, in order, if it has a scaler. Loaded is the end of the last step in which they were cargo.
	riders  []rider
	loaded  time.Duration
	shifted bool
	convoy  convoy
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

// addWorkloads puts the autoscaled ones side by side in memory, as every step reads them all.
func (s *sim) addWorkloads(demands []*demand) {
	type scaled struct {
		workload
		scaler
	}
	autoscaled := make([]scaled, 0, len(s.feed.counted))
	for _, d := range demands {
		w := newWorkload(d)
		if len(d.seats) > 0 && d.MaxReplicas > 0 && !d.runs && !w.perNode && !w.bare {
			autoscaled = append(autoscaled, scaled{*w, newScaler(d.Workload, s.setup.percents[d.Workload])})
			last := &autoscaled[len(autoscaled)-1]
			w, last.workload.scaler = &last.workload, &last.scaler
		}
		for _, seat := range d.seats {
			s.join(w, seat.pod.Budgets)
		}
		s.workloads, s.steady = append(s.workloads, w), append(s.steady, false)
	}
}

func newWorkload(d *demand) *workload {
	w := &workload{demand: d, index: d.Index, seated: map[*seat]int{}, traffic: 1, factor: 1}
	if len(d.seats) > 0 {
		first := d.seats[0].pod
		w.stateful, w.bare, w.perNode = first.Controller.Kind == "StatefulSet", first.Controller.Kind == "" || d.reserved, first.PerNode
		w.colocated = first.Shape.Colocated()
	}
	w.bare = w.bare && !d.runs // The history says when its pods were made.
	w.serves = !w.perNode && !w.RunsToCompletion && !w.runs && !w.colocated && !w.Placeholder()
	return w
}

func (s *sim) runControllers() {
	for len(s.touched) > 0 {
		touched := s.touched
		s.touched, s.handled = s.handled[:0], touched
		for _, w := range touched {
			s.reconcile(w)
			w.touched = false
			s.balance(w)
			s.review(w)
			s.alertScaler(w)
			s.steady[w.index] = s.isSteady(w)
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
	if w.RunsToCompletion || (w.runs && w.Transient()) {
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
	factor, recorded := w.traffic, w.served()
	load := w.load()
	if w.history != nil && !w.autoscaled { // The pods that it had beyond today's brought their own load.
		load = max(load, recorded)
	}
	if w.serves && recorded > 0 && load > 0 && (load/recorded < 1-roundoff || load/recorded > 1+roundoff) {
		factor *= load / recorded
	}
	changed := factor != w.factor
	switch w.factor = factor; {
	case w.scaler != nil && w.loaded != s.stepEnd: // the step opens, and they are still in the CPU's cache
		s.aimRiders(w)
	case w.scaler != nil && changed:
		s.shift(w)
	case changed:
		s.rouse(w)
	}
}

// served returns the CPU that the history gives to the pods that serve now.
func (w *workload) served() (sum float64) {
	serves := func(p *pod) bool { return p.ready || (p.asRecorded && p.phase == started) }
	for i := range w.riders {
		if r := &w.riders[i]; r.rides || (serves(r.pod) && !usage.IsGap(r.sample().use[cpu])) {
			sum += float64(r.sample().use[cpu])
		}
	}
	for i := 0; i < len(w.pods) && w.scaler == nil; i++ {
		if serves(w.pods[i]) {
			sum += w.pods[i].seat.cpu()
		}
	}
	return sum
}

// rouse brings a workload's pods up to the present, so that what they use can change.
func (s *sim) rouse(w *workload) {
	for _, p := range w.pods {
		if p.running {
			s.stir(p.node)
			s.wake(p)
		}
	}
}

// review follows a workload's ready replicas down and up again.
func (s *sim) review(w *workload) {
	if !w.serves {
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
		ready := fmt.Sprintf("%d of %d replicas are ready", w.ready, w.wanted)
		if w.ready < w.wanted {
			ready += ", which is as many as before"
		}
		s.noteWorkload(v1alpha1.EventRecovered, w, "%s, after %s", ready, s.since(w.since))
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
