package online

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// Evidence is what a pool's ratios are steered by.
type Evidence struct {
	Nodes []*v1alpha1.ColocationNode
	// Signal is nil if the pool has none, or it could not be read.
	Signal *float64
}

// steering is one decision in the making.
type steering struct {
	v1alpha1.OvercommitStatus
	Evidence
	now  time.Time
	spec *v1alpha1.Overcommit
}

// Steer takes at most one step, down in trouble and up after a quiet period. Previous is nil when the ratios first come into force.
func Steer(now time.Time, spec *v1alpha1.Overcommit, previous *v1alpha1.OvercommitStatus, evidence Evidence) *v1alpha1.OvercommitStatus {
	s := &steering{Evidence: evidence, now: now, spec: spec}
	if previous != nil {
		s.OvercommitStatus = *previous
	}
	s.follow()
	busy, unknown := s.survey()
	if trouble, hit := s.trouble(busy); trouble != "" {
		s.QuietSince, s.BlindSince, s.Recommended = metav1.Time{}, metav1.Time{}, nil
		s.lower(trouble, hit)
	} else if s.keepTime(s.many(unknown) || len(s.Nodes) == 0 || (spec.Signal != nil && s.Signal == nil)) {
		s.raise()
	}
	return &s.OvercommitStatus
}

func (s *steering) ceilings() Ratios { return Ratios{max(s.spec.CPU, s.spec.MaxCPU), s.spec.Memory} }

// follow starts a ratio again from the spec if that has changed.
func (s *steering) follow() {
	ratios, from, asked := RatiosIn(s.Ratios), RatiosIn(s.From), Ratios{s.spec.CPU, s.spec.Memory}
	for r := range cluster.Resources {
		if from[r] != asked[r] {
			ratios[r] = asked[r]
		}
		ratios[r] = min(ratios[r], s.ceilings()[r])
	}
	if from != asked || ratios.document() != s.Ratios {
		s.Ratios, s.From = ratios.document(), v1alpha1.OvercommitRatios{CPU: s.spec.CPU, Memory: s.spec.Memory}
		s.Message, s.Recommended, s.QuietSince, s.BlindSince = "the spec set the ratios", nil, metav1.Time{}, metav1.Time{}
	}
}

// many is a tenth of the pool, so that one node counts in a small pool and not in a large one.
func (s *steering) many(nodes int) bool { return nodes > 0 && 10*nodes >= len(s.Nodes) }

// survey counts the nodes that are busy in each resource, and those whose use is unknown.
func (s *steering) survey() (busy [cluster.Resources]int, unknown int) {
	for _, node := range s.Nodes {
		use, known := Recent(s.now, node)
		if !known {
			unknown++
		}
		for r := range cluster.Resources {
			if use[r] > colocation.PercentOf(cluster.AmountsIn(node.Spec.Allocatable)[r], s.spec.BusyPercent) {
				busy[r]++
			}
		}
	}
	if !slices.ContainsFunc(busy[:], s.many) {
		s.BusySince = metav1.Time{}
	} else if s.BusySince.IsZero() {
		s.BusySince = stamp(s.now)
	}
	return busy, unknown
}

// trouble says what is wrong, if anything, and which ratios it concerns.
func (s *steering) trouble(busy [cluster.Resources]int) (why string, hit [cluster.Resources]bool) {
	if signal := s.spec.Signal; signal != nil && s.Signal != nil && *s.Signal > signal.Above {
		return fmt.Sprintf("the signal was %.4g, over %g", *s.Signal, signal.Above), [...]bool{true, true}
	}
	if evicted, nodes := s.evictions(); evicted >= int(s.spec.BatchEvictionsPerHour)*max(1, nodes) {
		return fmt.Sprintf("batch was evicted %d times within an hour, on %d colocated nodes", evicted, nodes), [...]bool{true, true}
	}
	if s.BusySince.IsZero() || s.now.Sub(s.BusySince.Time) < s.spec.BusyFor.Duration {
		return "", hit
	}
	for r := range cluster.Resources {
		if hit[r] = s.many(busy[r]); hit[r] && why == "" {
			why = fmt.Sprintf("%d of %d nodes stayed over %d%% of their %s", busy[r], len(s.Nodes), s.spec.BusyPercent, r)
		}
	}
	return why, hit
}

// evictions leaves out those that an earlier step has answered.
func (s *steering) evictions() (count, colocated int) {
	for _, node := range s.Nodes {
		if node.Spec.Pool != "" {
			colocated++
		}
		byAgent, byController := cmp.Or(node.Status.Agent, &v1alpha1.AgentReport{}).Evictions, cmp.Or(node.Status.Admission, &v1alpha1.Admission{}).Evictions
		for _, at := range slices.Concat(byAgent, byController) {
			if at.After(s.Lowered.Time) && s.now.Sub(at.Time) < time.Hour {
				count++
			}
		}
	}
	return count, colocated
}

func (s *steering) lower(why string, hit [cluster.Resources]bool) {
	ratios := RatiosIn(s.Ratios)
	for r := range cluster.Resources {
		if hit[r] {
			ratios[r] = max(1, ratios[r]-s.spec.Step)
		}
	}
	if next := ratios.document(); next != s.Ratios && s.now.Sub(s.Lowered.Time) >= s.spec.BusyFor.Duration {
		s.Ratios, s.Lowered, s.Message = next, stamp(s.now), "it stepped down, as "+why
	}
}

// keepTime runs the clock of quiet, which stands still without data, and reports whether a step up can be thought of.
func (s *steering) keepTime(blind bool) bool {
	if s.QuietSince.IsZero() {
		s.QuietSince = stamp(s.now)
	}
	switch {
	case blind && s.BlindSince.IsZero():
		s.BlindSince = stamp(s.now)
	case !blind && !s.BlindSince.IsZero():
		s.QuietSince, s.BlindSince = stamp(s.QuietSince.Add(s.now.Sub(s.BlindSince.Time))), metav1.Time{}
	}
	return !blind && s.BusySince.IsZero()
}

func (s *steering) raise() {
	ratios := RatiosIn(s.Ratios)
	for r := range cluster.Resources {
		ratios[r] = min(ratios[r]+s.spec.Step, s.ceilings()[r])
	}
	switch next, period := ratios.document(), s.spec.QuietPeriod.Duration; {
	case next == s.Ratios || s.now.Sub(s.QuietSince.Time) < period:
		s.Recommended = nil
	case s.spec.AutoRaise:
		s.Ratios, s.Recommended, s.QuietSince = next, nil, stamp(s.now)
		s.Message = fmt.Sprintf("it stepped up after %s without trouble", v1alpha1.Duration(period))
	default:
		s.Recommended = &next
	}
}
