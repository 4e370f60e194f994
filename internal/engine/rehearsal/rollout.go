package rehearsal

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

func (s *sim) beginRollout(w *workload) {
	if w.rollout == nil {
		s.tasks++
	}
	w.rollout = new(w.Pace(w.wanted))
	for _, p := range w.pods {
		p.outdated = true
	}
	s.touch(w)
}

// roll follows the Deployment controller: old pods go only while enough of the rest are ready, or could be.
func (s *sim) roll(w *workload) {
	r, old, freshUnready := w.rollout, 0, 0
	for _, p := range w.pods {
		if p.outdated && (p.phase != leaving || r.Recreate) {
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
	least := w.wanted - r.Unavailable
	for _, p := range w.leastValued() {
		if p.outdated && w.active-freshUnready > least && (!p.ready || w.ready > least) {
			if s.stop(p, s.podStop, ""); !r.Recreate {
				old--
			}
		}
	}
	if !r.Recreate || !slices.ContainsFunc(w.pods, func(p *pod) bool { return p.outdated }) {
		s.grow(w, min(w.wanted+r.Surge-w.occupied(), w.wanted-(w.active-old)))
	}
}
