package scenario

import (
	"slices"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/autosize"
)

// resolveAutosizer replaces Assume.Autosizer with a complete spec in Enforce mode, and checks the ranges that its CRD declares.
func (s *Scenario) resolveAutosizer(p *problems) {
	spec := autosize.Defaults()
	err := applyOver(&spec, s.Spec.Assume.Autosizer)
	p.require(err == nil, "assume.autosizer: %w", err)
	modes := []v1alpha1.AutosizerMode{v1alpha1.AutosizerObserve, v1alpha1.AutosizerEnforce, v1alpha1.AutosizerRestore}
	p.require(slices.Contains(modes, spec.Mode), "assume.autosizer.mode must be Observe, Enforce or Restore")
	spec.Mode = v1alpha1.AutosizerEnforce
	s.Spec.Assume.Autosizer = &spec

	p.checkAmounts("assume.autosizer", spec.MinAllowed, spec.MaxAllowed)
	p.require(between(*spec.MaxLimitRaises, 0, 10), "assume.autosizer.maxLimitRaises must be between 0 and 10")
	p.require(between(spec.CanaryPercent, 1, 100), "assume.autosizer.canaryPercent must be between 1 and 100")
	waits := []time.Duration{spec.MinHistory.Duration, spec.LowerAfter.Duration, spec.CanaryFor.Duration, spec.WatchFor.Duration, spec.EvictAfter.Duration}
	p.require(slices.Min(waits) >= time.Second && slices.Max(waits) <= 168*time.Hour, "assume.autosizer: a duration must be between 1s and 168h")
	changesUsage := func(e v1alpha1.ScenarioEvent) bool { return e.Traffic != nil || e.Leak != nil }
	p.require(!slices.ContainsFunc(s.Spec.Events, changesUsage),
		"a rehearsed Autosizer decides from the recorded usage, so it cannot be combined with more traffic or a leak")
}
