package policy

import (
	"fmt"
	"maps"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Ignores reports whether the policy hides a finding. A Namespace counts as being in itself.
func (p *Policy) Ignores(rule string, object cluster.Ref) bool {
	if object.Kind == "Namespace" {
		object.Namespace = object.Name
	}
	return slices.ContainsFunc(p.Audit.Ignore, func(i v1alpha1.IgnoreRule) bool {
		return matches(i.Rule, rule) && matches(i.Kind, object.Kind) && matches(i.Name, object.Name) &&
			matches(i.Namespace, object.Namespace) && (i.Namespace == "" || object.Namespace != "")
	})
}

func defaultCeilings() map[string][cluster.Resources]float64 {
	return map[string][cluster.Resources]float64{v1alpha1.PoolGeneral: {4, 1.8}, v1alpha1.PoolMemoryHeavy: {3, 1.2}, v1alpha1.PoolIsolated: {1, 1}}
}

// Ceilings returns the most that a pool's limits may add up to, over its allocatable.
func (p *Policy) Ceilings(pool string) [cluster.Resources]float64 {
	ceilings, usual := defaultCeilings()[pool]
	if !usual {
		ceilings = p.Ceilings(v1alpha1.PoolGeneral)
	}
	strict := [...]float64{1.5, 1.1}
	for r, given := range []*float64{p.Pools.Ceilings[pool].CPU, p.Pools.Ceilings[pool].Memory} {
		if given != nil {
			ceilings[r] = *given
		}
		if p.Audit.Strict {
			ceilings[r] = min(ceilings[r], strict[r])
		}
	}
	return ceilings
}

func (v *validator) pools(p v1alpha1.PoolPolicy) {
	for r, floor := range []*float64{p.Headroom.CPU, p.Headroom.Memory} {
		if floor != nil {
			v.between(fmt.Sprintf("pools.headroom.%s", cluster.Resource(r).Name()), *floor, 0.1, 10)
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(p.Ceilings)) {
		for r, ceiling := range []*float64{p.Ceilings[pool].CPU, p.Ceilings[pool].Memory} {
			if ceiling != nil {
				v.between(fmt.Sprintf("pools.ceilings.%s.%s", pool, cluster.Resource(r).Name()), *ceiling, 0.1, 100)
			}
		}
	}
}

func (v *validator) audit(a v1alpha1.AuditPolicy) {
	rules := slices.Sorted(maps.Keys(v1alpha1.Rules()))
	for i, ignore := range a.Ignore {
		field := fmt.Sprintf("audit.ignore[%d]", i)
		v.require(ignore != v1alpha1.IgnoreRule{}, field, "is empty, and would hide every finding")
		v.require(slices.ContainsFunc(rules, func(rule string) bool { return matches(ignore.Rule, rule) }), field+".rule", "%q matches none of %v", ignore.Rule, rules)
		v.glob(field+".namespace", ignore.Namespace)
		v.glob(field+".kind", ignore.Kind)
		v.glob(field+".name", ignore.Name)
	}
}
