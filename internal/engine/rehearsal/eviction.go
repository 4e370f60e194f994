package rehearsal

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/kubelet"
)

// evictionManager is what a kubelet remembers between its checks.
type evictionManager struct {
	checked time.Duration
	watches [kubelet.Signals]watch
	// victim is the pod that it is waiting for.
	victim      *pod
	lacksDaemon bool
}

// watch follows one signal.
type watch struct {
	// soft is whether the soft threshold has been met since softSince.
	soft      bool
	softSince time.Duration
	// reclaiming is whether the last check was one to evict on.
	reclaiming bool
	// tainted is whether a threshold was met lately: at met.
	tainted bool
	met     time.Duration
}

func pressureTaint(signal kubelet.Signal) corev1.Taint {
	key := corev1.TaintNodeMemoryPressure
	if signal == kubelet.Disk {
		key = corev1.TaintNodeDiskPressure
	}
	return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}
}

// nextPass returns the first of the kubelet's checks that will find anything. Wait bounds that for another reason.
func (s *sim) nextPass(n *node, wait time.Duration) time.Duration {
	for signal, line := range n.Lines {
		if wait = min(wait, n.use[signal].passes(min(line.Hard, line.Soft))); n.manager.watches[signal].tainted {
			wait = 0
		}
	}
	return (max(s.now+wait, n.manager.checked+1) + kubelet.Period - 1) / kubelet.Period * kubelet.Period
}

// checkThresholds is one pass of the kubelet's eviction manager. No disruption budget is asked.
func (s *sim) checkThresholds(n *node) {
	s.stir(n)
	s.wakeAll(n)
	if n.manager.checked = s.now; n.manager.victim != nil {
		return
	}
	for _, p := range n.pods {
		if limit := float64(p.shape.DiskLimit); limit > 0 && p.disk.level > limit && p.phase == started && kubelet.Evictable(p.Pod) {
			s.evict(p, kubelet.HardGrace, "it passed its ephemeral-storage limit of "+memory.Format(limit))
			return
		}
	}
	for signal := range kubelet.Signals {
		cause, grace := s.observe(n, signal)
		if cause == "" || n.manager.victim != nil {
			continue
		}
		standing := func(p *pod) kubelet.Standing { return kubelet.StandingOf(p.Pod, p.shape, signal, p.uses(signal)) }
		candidates := slices.DeleteFunc(slices.Clone(n.pods), func(p *pod) bool { return p.phase != started || !kubelet.Evictable(p.Pod) })
		if len(candidates) > 0 {
			p := slices.MinFunc(candidates, func(a, b *pod) int { return standing(a).Compare(standing(b)) })
			s.evict(p, grace, fmt.Sprintf("%s, and it ranks first with %s against a request of %s, at priority %d%s",
				cause, memory.Format(standing(p).Use), memory.Format(standing(p).Request), p.Priority, s.afterArrival(n)))
		}
	}
}

func (p *pod) uses(signal kubelet.Signal) float64 {
	if signal == kubelet.Disk {
		return p.disk.level
	}
	return held(p)
}

// observe updates a signal's watch and taint. If a pod must go, it says why, and how long that pod has to stop.
func (s *sim) observe(n *node, signal kubelet.Signal) (cause string, grace time.Duration) {
	line, w, used := n.Lines[signal], &n.manager.watches[signal], 0.0
	for _, p := range n.pods {
		used += p.uses(signal)
	}
	owed := 0.0
	if w.reclaiming {
		owed = line.Reclaim
	}
	hard, soft := used > 0 && used+owed > line.Hard, used > 0 && used+owed > line.Soft
	if soft && !w.soft {
		w.softSince = s.now
	}
	w.soft, w.reclaiming = soft, hard || (soft && s.now-w.softSince >= line.Grace)

	over := func(kind string, mark float64) string {
		return fmt.Sprintf("the node's pods use %s of %s, %s too much for its %s threshold", memory.Format(used), signal, memory.Format(used+owed-mark), kind)
	}
	switch {
	case hard:
		cause, grace = over("hard", line.Hard), kubelet.HardGrace
	case soft:
		cause, grace = over("soft", line.Soft), min(n.SoftGrace, s.podStop)
	case w.tainted && s.now-w.met >= n.Linger:
		w.tainted = false
		s.setTaint(n, pressureTaint(signal), false)
		s.noteNode(v1alpha1.EventUntainted, n, "no %s threshold has been met for %s", signal, v1alpha1.Duration(n.Linger))
	}
	if cause != "" {
		if w.met, w.tainted = s.now, true; s.setTaint(n, pressureTaint(signal), true) {
			s.noteNode(v1alpha1.EventTainted, n, "%s", cause)
		}
	}
	if !w.reclaiming {
		return "", 0
	}
	return cause, grace
}

func (s *sim) evict(p *pod, grace time.Duration, cause string) {
	s.harm(v1alpha1.EventEvicted, p, "%s", cause).excused = p.leaker() != nil
	p.node.manager.victim = p
	s.stop(p, grace, "was evicted from "+p.node.spec.Name)
}
