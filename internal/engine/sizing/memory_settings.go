package sizing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file keeps a container's memory large enough for what its program is configured to use, such as a JVM's heap or
// a database's cache. The receiver, a proposal, holds the container's request and limit so far. All amounts are in
// bytes, and peak is the highest memory use in the history.

// coverHeap keeps room for a JVM's whole heap, however little of it has been used.
func (p *proposal) coverHeap(peak float64) {
	heap := *p.c.Heap
	today := cmp.Or(p.todayLimit, p.todayRequest)
	var floor float64
	var why string
	switch {
	case heap.Bytes > 0:
		floor = withOverhead(float64(heap.Bytes))
		if today > float64(heap.Bytes) || p.limit == 0 {
			floor = min(floor, today) // The JVM runs within this much today.
		}
		why = fmt.Sprintf("the JVM's heap is fixed at %s", p.r.Format(float64(heap.Bytes)))
	case heap.Fraction > 0 && p.limit > 0:
		// A lower limit means a smaller heap, which must still hold the whole
		// peak. A higher one means a larger heap, which the JVM would fill.
		floor = max(peak/heap.Fraction, heap.Fraction*p.todayLimit*(1+nonHeapShare))
		why = fmt.Sprintf("the JVM's heap is %.0f%% of the limit", 100*heap.Fraction)
		if p.todayLimit > 0 {
			floor = min(floor, p.todayLimit)
		}
		if peak <= p.todayLimit && p.limit > p.todayLimit {
			p.limit = p.todayLimit
			p.request = min(p.request, p.todayLimit)
			p.note("not raised: %s, and would grow with it", why)
		}
	case heap.Fraction == 0:
		floor = today
		why = "the JVM's heap setting cannot be read"
	}
	if heap.Bytes > 0 && floor <= max(p.limit, p.request) {
		p.note("that is enough: %s", why)
	}
	if p.limit == 0 {
		p.raiseRequest(floor, why)
		return
	}
	p.floorLimit(floor, why)
	if !p.equalsLimit && p.whyCovered() != "" { // The JVM will grow into its heap, so the node must have that room.
		p.raiseRequest(floor, why)
	}
}

// heapBytes returns the most that the container's JVM heap may be today, or 0 without one.
func (p *proposal) heapBytes() float64 {
	if p.c.Heap == nil {
		return 0
	}
	return float64(p.c.Heap.Bytes) + p.c.Heap.Fraction*p.todayLimit
}

// coverSettings keeps the limit above the memory that the program is configured to use. If covered is set, the request
// has to be above the peak, and then it is also kept above the amounts that the program will grow into.
func (p *proposal) coverSettings(peak float64, covered bool) {
	settings := &p.c.Settings
	if settings.Unrecorded {
		p.keepLimit("this snapshot did not record its program's settings")
	}
	var allowed, willFill float64
	var names []string
	for _, setting := range settings.Memory {
		switch {
		case setting.Bytes > 0:
			allowed += float64(setting.Bytes)
			names = append(names, fmt.Sprintf("%s is %s", setting.Name, p.r.Format(float64(setting.Bytes))))
			if setting.Fills {
				willFill += float64(setting.Bytes)
			}
		case setting.Fraction > 0: // A lower limit means a smaller heap, which must still hold the whole peak.
			floor := max(withOverhead(peak)/setting.Fraction, withOverhead(setting.Fraction*p.todayLimit))
			p.floorLimit(min(floor, cmp.Or(p.todayLimit, floor)), fmt.Sprintf("%s is %.0f%% of the limit", setting.Name, 100*setting.Fraction))
		default:
			p.floorLimit(cmp.Or(p.todayLimit, p.todayRequest), setting.Name+" is not known")
		}
	}
	if allowed == 0 {
		return
	}
	heap := p.heapBytes()
	floor := withOverhead(allowed + heap)
	onlyVolumes := !slices.ContainsFunc(settings.Memory, func(s cluster.MemorySetting) bool { return !s.Volume })
	if onlyVolumes && heap == 0 {
		floor = max(floor, allowed+peak) // The program needs its own memory beside the files.
	}
	why := strings.Join(names, ", and ")
	p.floorLimit(min(floor, cmp.Or(p.todayLimit, floor)), why)
	if covered && willFill > 0 {
		p.raiseRequest(min(withOverhead(willFill+heap), p.todayRequest), why)
	}
}

// withOverhead returns the memory that a program takes in all, given the amount that it manages itself.
func withOverhead(managed float64) float64 { return managed*(1+nonHeapShare) + nonHeapBytes }
