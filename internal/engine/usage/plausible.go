package usage

import (
	"fmt"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// staleAfter is how long before the newest pod was made a history may end.
const staleAfter = 14 * day

// Implausible returns why a container's use of a resource cannot be what it uses today, or "".
// A column in the wrong unit is the usual cause.
func (u *Usage) Implausible(p *Profile, r cluster.Resource) string {
	const leastWorkingSet, nodes = 64 << 10, 4
	switch levels := p.All[r]; {
	case levels.Steps == 0:
	case u.Stale != "":
		return u.Stale
	case r == cluster.Memory && levels.Peak < leastWorkingSet:
		return fmt.Sprintf("its memory never passes %.0f bytes, which no running container is as small as", levels.Peak)
	case r == cluster.Memory && p.wrongUnit:
		return fmt.Sprintf("its memory never passes %.0f bytes, which is so little that the history is probably in KiB or MiB", levels.Peak)
	case u.largestNode[r] > 0 && levels.Median > nodes*float64(u.largestNode[r]):
		return fmt.Sprintf("its usual %s use of %s is several times what any node has", r, r.Format(levels.Median))
	}
	return ""
}

// findStale compares the end of the history with the newest pod, which shows when the objects were read at the earliest.
func (u *Usage) findStale() {
	var newest time.Time
	for _, pod := range u.cluster.Pods {
		if pod.Created.After(newest) {
			newest = pod.Created
		}
	}
	whole := u.history.Grid()
	if end := whole.Time(whole.Steps - 1); newest.After(end.Add(staleAfter)) {
		u.Stale = fmt.Sprintf("the history ends on %s, which is %d days before the newest pod was made", end.UTC().Format(time.DateOnly), newest.Sub(end)/day)
	}
}

// findWrongUnits looks for memory that is about a thousand times too small. One container may well use
// next to nothing of its request, so it goes by the majority: of the whole history, and of each
// namespace, since those are often saved as separate files.
func (u *Usage) findWrongUnits() {
	// A value in KiB is 1/1024 of the true one. These leave room for use above the request.
	const wholeRatio, namespaceRatio = 200, 500
	majority, namespaceMajority := 0, map[string]int{}
	vote := func(tiny bool) int {
		if tiny {
			return 1
		}
		return -1
	}
	for _, p := range u.profiles {
		if p.All[cluster.Memory].Steps > 0 {
			majority += vote(p.usesUnder(wholeRatio))
			namespaceMajority[p.Workload.Namespace] += vote(p.usesUnder(namespaceRatio))
		}
	}
	for _, p := range u.profiles {
		p.wrongUnit = p.All[cluster.Memory].Peak < mostInKiB && (majority > 0 || namespaceMajority[p.Workload.Namespace] > 0)
	}
}

// mostInKiB is what 256Gi of use reads as, if it is given in KiB.
const mostInKiB = 256 * cluster.MiB

// usesUnder reports whether the container's memory stays under 1Mi, or under one part in so many of its request.
func (p *Profile) usesUnder(parts float64) bool {
	peak, request := p.All[cluster.Memory].Peak, int64(0)
	if c := p.Workload.Shape.Container(p.Container); c != nil {
		request = c.Requests[cluster.Memory]
	}
	return peak < cluster.MiB || peak*parts < float64(request)
}
