package usagecsv

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unsafe"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// The positions of a row's values.
const (
	cpuValue = iota
	memoryValue
	throttledValue
	killsValue
	values
)

// row is one parsed line.
type row struct {
	millis int64
	series int32
	values [values]float32
}

const hourMillis = int64(time.Hour / time.Millisecond)

// rows holds every parsed line, sorted only by the hour that it is in.
type rows struct {
	series []seriesInfo
	ids    map[seriesKey]int32
	hours  map[int64]*hour
	count  int
	// countsZeroKills is whether any row says that there was no kill. An empty cell then means that it is not known.
	countsZeroKills bool
	// first and last are the earliest and the latest.
	first, last moment

	spool spool[row]
	// held counts the rows in memory, which may not pass budget.
	held, budget int
	mostSeries   int
	// The last row's series and hour are usually the next one's too.
	recent     int32
	recentHour *hour
}

type moment struct {
	millis int64
	at     place
}

type seriesKey struct{ namespace, pod, container string }

type seriesInfo struct {
	usage.Series
	samples int
	// first and last bound their times.
	first, last int64
	// The node and the owner are those of the latest rows that give them.
	nodeAt, ownerAt int64
	// has marks the values that any row gives.
	has [values]bool
}

type hour struct {
	number  int64
	held    []row
	spilled []extent
}

func newRows(budget int) *rows {
	return &rows{ids: map[seriesKey]int32{}, hours: map[int64]*hour{}, mostSeries: usage.MaxSeries, budget: budget / int(unsafe.Sizeof(row{}))}
}

func (r *rows) add(series usage.Series, sample row, at place) error {
	if sample.series = r.identify(series); len(r.series) > r.mostSeries {
		return fmt.Errorf("the history has over %d containers; split it by time, or leave out short-lived pods", r.mostSeries)
	}
	r.series[sample.series].note(series, sample)
	r.countsZeroKills = r.countsZeroKills || sample.values[killsValue] == 0
	if r.count == 0 || sample.millis < r.first.millis {
		r.first = moment{sample.millis, at}
	}
	if sample.millis > r.last.millis {
		r.last = moment{sample.millis, at}
	}

	if number := sample.millis / hourMillis; r.recentHour == nil || r.recentHour.number != number {
		if r.hours[number] == nil {
			r.hours[number] = &hour{number: number}
		}
		r.recentHour = r.hours[number]
	}
	r.recentHour.held = append(r.recentHour.held, sample)
	r.count++
	if r.held++; r.held <= r.budget {
		return nil
	}
	return r.spill()
}

func (r *rows) identify(s usage.Series) int32 {
	if r.count > 0 {
		if last := &r.series[r.recent]; last.Pod == s.Pod && last.Container == s.Container && last.Namespace == s.Namespace {
			return r.recent
		}
	}
	id, known := r.ids[seriesKey{s.Namespace, s.Pod, s.Container}]
	if !known { // Kubernetes' names have no capitals, so any here come from a spreadsheet.
		s.Namespace, s.Pod, s.Container = strings.ToLower(s.Namespace), strings.ToLower(s.Pod), strings.ToLower(s.Container)
		id, known = r.ids[seriesKey{s.Namespace, s.Pod, s.Container}]
	}
	if !known {
		// The fields point into the whole line, which must not be kept alive.
		key := seriesKey{strings.Clone(s.Namespace), strings.Clone(s.Pod), strings.Clone(s.Container)}
		id = int32(len(r.series))
		r.ids[key] = id
		r.series = append(r.series, seriesInfo{Series: usage.Series{Namespace: key.namespace, Pod: key.pod, Container: key.container}})
	}
	r.recent = id
	return id
}

// note breaks ties in time by name, so that the order of rows decides nothing.
func (s *seriesInfo) note(given usage.Series, sample row) {
	s.samples, s.first, s.last = s.samples+1, min(cmp.Or(s.first, sample.millis), sample.millis), max(s.last, sample.millis)
	for i, v := range sample.values {
		s.has[i] = s.has[i] || !usage.IsGap(v)
	}
	if given.Node != "" && cmp.Or(cmp.Compare(sample.millis, s.nodeAt), cmp.Compare(given.Node, s.Node)) > 0 {
		if s.nodeAt = sample.millis; given.Node != s.Node {
			s.Node = strings.Clone(given.Node)
		}
	}
	if given.OwnerName != "" &&
		cmp.Or(cmp.Compare(sample.millis, s.ownerAt), cmp.Compare(given.OwnerName, s.OwnerName), cmp.Compare(given.OwnerKind, s.OwnerKind)) > 0 {
		if s.ownerAt = sample.millis; given.OwnerName != s.OwnerName || given.OwnerKind != s.OwnerKind {
			s.OwnerKind, s.OwnerName = strings.Clone(given.OwnerKind), strings.Clone(given.OwnerName)
		}
	}
}

func (r *rows) spill() error {
	for _, number := range slices.Sorted(maps.Keys(r.hours)) {
		h := r.hours[number]
		if len(h.held) == 0 {
			continue
		}
		at, err := r.spool.write(h.held)
		if err != nil {
			return err
		}
		h.held, h.spilled = nil, append(h.spilled, at)
	}
	r.held = 0
	return nil
}

// each visits, in no order, batches that hold every row between two times and some around them.
func (r *rows) each(fromMillis, toMillis int64, visit func([]row)) error {
	var buffer []row
	for number := fromMillis / hourMillis; number <= toMillis/hourMillis; number++ {
		h := r.hours[number]
		if h == nil {
			continue
		}
		visit(h.held)
		for _, at := range h.spilled {
			var err error
			if buffer, err = r.spool.read(at, buffer); err != nil {
				return err
			}
			visit(buffer)
		}
	}
	return nil
}
