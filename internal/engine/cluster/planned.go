package cluster

import (
	"errors"
	"fmt"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// This file compares today's requests and limits with those in a saved plan. A size is one container's requests and
// limits.

// SizeIn converts a size in a Plimsoll document, such as a plan. An absent value becomes zero.
func SizeIn(size v1alpha1.Size) Size {
	return Size{Requests: AmountsIn(size.Requests), Limits: AmountsIn(size.Limits)}
}

// MatchesPlan reports whether the workload has the sizes that a plan was made against, and whether it has the planned ones.
func (w *Workload) MatchesPlan(plan *v1alpha1.WorkloadPlan) (previous, planned bool) {
	has := func(pick func(v1alpha1.ContainerPlan) v1alpha1.Size) bool {
		return !slices.ContainsFunc(plan.Containers, func(c v1alpha1.ContainerPlan) bool {
			now := w.Shape.Container(c.Name)
			return now == nil || !now.Is(SizeIn(pick(c)))
		})
	}
	previous = has(func(c v1alpha1.ContainerPlan) v1alpha1.Size { return c.Previous })
	planned = has(func(c v1alpha1.ContainerPlan) v1alpha1.Size { return c.Size })
	return previous, planned
}

// Is reports whether the container has a size. Where the size gives an init container no request, any request
// matches, because a LimitRange may have added one.
func (c *Container) Is(size Size) bool {
	for r := range Resources {
		if c.Type == v1alpha1.ContainerInit && size.Requests[r] == 0 {
			size.Requests[r] = c.Requests[r]
		}
	}
	return c.Size == size
}

// PlannedSizes returns a plan's sizes by container, and whether any differs from the previous size. It compares the
// sizes themselves, because a user may have edited them since the plan was made. It fails if a new size is invalid.
func PlannedSizes(plan *v1alpha1.WorkloadPlan) (sizes map[string]Size, changed bool, err error) {
	sizes = map[string]Size{}
	for _, c := range plan.Containers {
		sizes[c.Name] = SizeIn(c.Size)
		if sizes[c.Name] == SizeIn(c.Previous) {
			continue // An unchanged size is not checked, because an old API server may have accepted an invalid one.
		}
		changed = true
		if err := sizes[c.Name].Check(); err != nil {
			return nil, false, fmt.Errorf("the plan for %s: container %q: %w", plan.ObjectRef, c.Name, err)
		}
	}
	return sizes, changed, nil
}

// Check returns an error if an API server would refuse the size.
func (s Size) Check() error {
	for r := range Resources {
		switch request, limit := s.Requests[r], s.Limits[r]; {
		case request < 0 || limit < 0:
			return errors.New("an amount is negative")
		case limit > 0 && request > limit:
			return fmt.Errorf("its %s request is over its limit", r)
		}
	}
	return nil
}
