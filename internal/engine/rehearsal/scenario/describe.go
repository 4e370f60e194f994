package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// Describe puts an event into words. The event's defaults must have been filled in.
func Describe(e *v1alpha1.ScenarioEvent) string {
	var text string
	switch {
	case e.Traffic != nil:
		text = fmt.Sprintf("traffic x %g on %s", e.Traffic.Factor, cmp.Or(e.Traffic.Workload, "every workload"))
	case e.Leak != nil:
		what := "memory"
		if e.Leak.Disk {
			what = "disk"
		}
		text = fmt.Sprintf("%s leaks %s of %s an hour", e.Leak.Workload, cluster.Memory.Format(e.Leak.PerHour.AsApproximateFloat64()), what)
	case e.LoseNode != "":
		text = "the loss of " + describeNodes(e.LoseNode)
	case e.LoseZone != "":
		text = "the loss of zone " + e.LoseZone
	case len(e.Drain) > 0:
		text = "a drain of " + describeNodes(e.Drain...)
	case e.Taint != nil:
		text = fmt.Sprintf("the taint %s:%s on %s", e.Taint.Key, e.Taint.Effect, describeNodes(e.Taint.Node))
	case e.Upgrade != nil:
		text = fmt.Sprintf("a rolling upgrade, %s at a time", Plural(e.Upgrade.AtOnce, "node"))
	case e.Rollout != "":
		text = "a rollout of " + e.Rollout
	case e.Batch != nil:
		text = fmt.Sprintf("a flood of %s of %s each", Plural(e.Batch.Pods, "batch job"), e.Batch.Work)
	case e.Reserve != nil:
		requests := strings.TrimSuffix(colocation.Describe(cluster.AmountsOf(e.Reserve.Requests)), " and 0")
		text = fmt.Sprintf("a reservation of %s for %s", requests, v1alpha1.Duration(e.Reserve.TTL.Duration))
	}
	if e.For > 0 {
		text += " for " + e.For.String()
	}
	return text
}

func describeNodes(names ...string) string {
	if slices.Equal(names, []string{v1alpha1.FullestNode}) {
		return "the fullest node"
	}
	return strings.Join(names, ", ")
}

// Plural returns a count with its noun, such as "1 node" or "2 nodes".
func Plural(number int, noun string) string {
	if number == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", number, noun)
}
