package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// These bounds keep a scenario's arithmetic far from overflow.
const (
	maxDuration      = v1alpha1.Duration(365 * 24 * time.Hour)
	maxTrafficFactor = 1000
	maxBytes         = 1 << 50
	maxCores         = 1 << 20
	maxBatchJobs     = 100_000
)

// problems collects validation errors, so that a user sees all of them at once.
type problems []error

func (p *problems) add(format string, args ...any) {
	*p = append(*p, fmt.Errorf(format, args...))
}

// require adds a problem unless a condition holds.
func (p *problems) require(holds bool, format string, args ...any) {
	if !holds {
		p.add(format, args...)
	}
}

// resolveDuration sets a duration that is zero to its default, checks its range, and returns it.
func (p *problems) resolveDuration(name string, value *v1alpha1.Duration, defaultValue time.Duration) time.Duration {
	*value = cmp.Or(*value, v1alpha1.Duration(defaultValue))
	inRange := *value >= v1alpha1.Duration(time.Second) && *value <= maxDuration
	p.require(*value == 0 || inRange, "%s must be between 1s and %s", name, maxDuration)
	return time.Duration(*value)
}

// checkAmounts rejects quantities that are negative, or that would overflow when they are converted to integers.
func (p *problems) checkAmounts(name string, lists ...v1alpha1.Resources) {
	within := func(q *resource.Quantity, limit float64) bool {
		return q == nil || (q.Sign() >= 0 && q.AsApproximateFloat64() <= limit)
	}
	outOfRange := func(r v1alpha1.Resources) bool { return !within(r.CPU, maxCores) || !within(r.Memory, maxBytes) }
	p.require(!slices.ContainsFunc(lists, outOfRange), "%s: an amount is negative, or more than any machine has", name)
}
