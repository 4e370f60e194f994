package retirement

import (
	"fmt"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/whatif"
)

// This file words the reasons why a node is kept or retired.

// describeStuck says why a pod keeps its node from being drained. It must be called before the drain is undone.
func (s *Search) describeStuck(stuck whatif.Stuck) string {
	if stuck.BreaksAffinityOf != nil {
		return fmt.Sprintf("pod %s would lose the neighbour that its pod affinity requires", s.model.Pod(*stuck.BreaksAffinityOf))
	}
	return fmt.Sprintf("pod %s would have nowhere to go (%s)", s.model.Pod(stuck.Pod), s.model.Explain(stuck.Pod))
}

// describePins words the first of the pins, which are the things that forbid retiring a node, and counts the others.
func describePins(pins []cluster.Pin) string {
	text := pins[0].Message
	if object := pins[0].Object; object.Name != "" {
		text = fmt.Sprintf("%s: %s", object, text)
	}
	if len(pins) > 1 {
		text += fmt.Sprintf(" (and %d more)", len(pins)-1)
	}
	return text
}

func describeShortage(demand, room cluster.Amounts) string {
	r := cluster.Memory
	if demand[cluster.CPU] > room[cluster.CPU] {
		r = cluster.CPU
	}
	return fmt.Sprintf("the other kept nodes have too little %s: room for %s, and the pods request %s",
		r, r.Format(float64(max(0, room[r]))), r.Format(float64(demand[r])))
}

func describeDrain(pods int) string {
	switch pods {
	case 0:
		return "it runs no pod that needs another node"
	case 1:
		return "its one pod fits on a kept node"
	default:
		return fmt.Sprintf("its %d pods fit on the kept nodes", pods)
	}
}
