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

// These are the positions in row.values.
const (
	cpuValue = iota
	memoryValue
	throttledValue
	killsValue
	valueCount
)

// row is one parsed line of a usage CSV. It has no pointers, so that it can be written to a spool, which is a temporary
// file.
type row struct {
	// millis is the Unix time in milliseconds.
	millis int64
	// series is a position in rowStore.series. A series is the samples of one container.
	series int32
	// values holds millicores, bytes, the throttled share and the number of OOM kills. Each may be a gap (NaN), for no
	// sample.
	values [valueCount]float32
}

const hourMillis = int64(time.Hour / time.Millisecond)

// rowStore holds all the parsed rows, grouped by the hour that they are in. Within an hour they have no order.
type rowStore struct {
	// series is in order of first appearance, and ids gives the position in it of each container.
	series []*seriesInfo
	ids    map[seriesKey]int32
	// hours is keyed by hour.number.
	hours map[int64]*hour
	// count is the number of rows, and first and last are the earliest and the latest of them.
	count       int
	first, last timeAt
	// countsZeroKills is whether any row gives 0 OOM kills. An empty field of kills then means unknown, and not zero.
	countsZeroKills bool

	// held is the number of rows in memory. When it passes budget, all of them move to the spool.
	held, budget int
	spool        spool[row]
	// maxSeries is usage.MaxSeries, except in tests.
	maxSeries int
	// recent and recentHour are the series and the hour of the last row. The next row usually has the same ones.
	recent     int32
	recentHour *hour
}

// timeAt is a Unix time in milliseconds, and the line that has it.
type timeAt struct {
	millis int64
	at     place
}

type seriesKey struct{ namespace, pod, container string }

// seriesInfo is what the rows of one container say about it.
type seriesInfo struct {
	usage.Series
	// samples counts its rows. first and last are the earliest and the latest of their times, in Unix milliseconds.
	samples     int
	first, last int64
	// nodeAt and ownerAt are the times of the latest rows that give a node and an owner. Series has those rows' values.
	nodeAt, ownerAt int64
	// hasValue marks the positions in row.values at which any row has a sample.
	hasValue [valueCount]bool
}

// hour holds the rows of one hour of the clock.
type hour struct {
	// number counts the hours since the start of Unix time.
	number int64
	// held is the rows in memory, and spilled locates those in the spool.
	held    []row
	spilled []extent
}

// newRowStore returns a store that keeps at most budget bytes of rows in memory.
func newRowStore(budget int) *rowStore {
	return &rowStore{
		ids: map[seriesKey]int32{}, hours: map[int64]*hour{},
		maxSeries: usage.MaxSeries, budget: budget / int(unsafe.Sizeof(row{})),
	}
}

// add stores a row of a series. It sets the row's series ID itself.
func (r *rowStore) add(series usage.Series, sample row, at place) error {
	sample.series = r.identify(series)
	if len(r.series) > r.maxSeries {
		return fmt.Errorf("the history has over %d containers; split it by time, or leave out short-lived pods", r.maxSeries)
	}
	r.series[sample.series].note(series, sample)
	r.countsZeroKills = r.countsZeroKills || sample.values[killsValue] == 0
	if r.count == 0 || sample.millis < r.first.millis {
		r.first = timeAt{sample.millis, at}
	}
	if sample.millis > r.last.millis {
		r.last = timeAt{sample.millis, at}
	}

	if number := sample.millis / hourMillis; r.recentHour == nil || r.recentHour.number != number {
		if r.hours[number] == nil {
			r.hours[number] = &hour{number: number}
		}
		r.recentHour = r.hours[number]
	}
	r.recentHour.held = append(r.recentHour.held, sample)
	r.count++
	r.held++
	if r.held <= r.budget {
		return nil
	}
	return r.spill()
}

// identify returns the ID of a series, and adds the series if it is new.
func (r *rowStore) identify(s usage.Series) int32 {
	if r.count > 0 {
		if last := r.series[r.recent]; last.Pod == s.Pod && last.Container == s.Container && last.Namespace == s.Namespace {
			return r.recent
		}
	}
	id, known := r.ids[seriesKey{s.Namespace, s.Pod, s.Container}]
	if !known {
		// Kubernetes' names have no capitals, so any capitals here were added by a spreadsheet.
		s.Namespace = strings.ToLower(s.Namespace)
		s.Pod = strings.ToLower(s.Pod)
		s.Container = strings.ToLower(s.Container)
		id, known = r.ids[seriesKey{s.Namespace, s.Pod, s.Container}]
	}
	if !known {
		// The names are cloned, because each field shares its memory with the whole line.
		key := seriesKey{strings.Clone(s.Namespace), strings.Clone(s.Pod), strings.Clone(s.Container)}
		id = int32(len(r.series))
		r.ids[key] = id
		r.series = append(r.series, &seriesInfo{Series: usage.Series{Namespace: key.namespace, Pod: key.pod, Container: key.container}})
	}
	r.recent = id
	return id
}

// note records one row of the series. If rows of the same time give different nodes or owners,
// the name that sorts last wins, so that the order of the rows does not matter.
func (s *seriesInfo) note(given usage.Series, sample row) {
	if s.samples == 0 || sample.millis < s.first {
		s.first = sample.millis
	}
	s.last = max(s.last, sample.millis)
	s.samples++
	for i, v := range sample.values {
		s.hasValue[i] = s.hasValue[i] || !usage.IsGap(v)
	}
	if given.Node != "" && cmp.Or(cmp.Compare(sample.millis, s.nodeAt), cmp.Compare(given.Node, s.Node)) > 0 {
		s.nodeAt = sample.millis
		setName(&s.Node, given.Node)
	}
	if given.OwnerName == "" {
		return
	}
	if cmp.Or(cmp.Compare(sample.millis, s.ownerAt), cmp.Compare(given.OwnerName, s.OwnerName), cmp.Compare(given.OwnerKind, s.OwnerKind)) > 0 {
		s.ownerAt = sample.millis
		setName(&s.OwnerKind, given.OwnerKind)
		setName(&s.OwnerName, given.OwnerName)
	}
}

// setName sets a name to a copy of a field, unless it has that value already.
func setName(name *string, field string) {
	if *name != field {
		*name = strings.Clone(field)
	}
}

// spill moves all the rows in memory to the spool.
func (r *rowStore) spill() error {
	for _, number := range slices.Sorted(maps.Keys(r.hours)) {
		h := r.hours[number]
		if len(h.held) == 0 {
			continue
		}
		at, err := r.spool.write(h.held)
		if err != nil {
			return err
		}
		h.held = nil
		h.spilled = append(h.spilled, at)
	}
	r.held = 0
	return nil
}

// each visits all the rows of the hours that overlap the times from fromMillis to toMillis, in batches and in no
// order. A batch is valid only during the call.
func (r *rowStore) each(fromMillis, toMillis int64, visit func([]row)) error {
	var buffer []row
	for number := fromMillis / hourMillis; number <= toMillis/hourMillis; number++ {
		h := r.hours[number]
		if h == nil {
			continue
		}
		visit(h.held)
		for _, at := range h.spilled {
			var err error
			buffer, err = r.spool.read(at, buffer)
			if err != nil {
				return err
			}
			visit(buffer)
		}
	}
	return nil
}
