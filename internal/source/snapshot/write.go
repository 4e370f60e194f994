package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/filelock"
)

// Writer appends to a snapshot. Each call either takes full effect or none.
type Writer struct {
	*Snapshot
	encoder *zstd.Encoder
	ids     map[seriesKey]int
}

type seriesKey struct{ namespace, pod, container string }

func keyOf(s usage.Series) seriesKey { return seriesKey{s.Namespace, s.Pod, s.Container} }

// Append opens a snapshot for writing, and creates it if it does not exist.
func Append(path string) (*Writer, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := os.WriteFile(path, header{}.encode(), 0o600); err != nil {
			return nil, errors.Join(err, os.RemoveAll(path))
		}
	}
	s, err := open(path, path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	w := &Writer{Snapshot: s, ids: map[seriesKey]int{}}
	for id, series := range s.series {
		w.ids[keyOf(series)] = id
	}
	if w.encoder, err = zstd.NewWriter(nil); err == nil {
		err = lock(s.file)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), s.Close())
	}
	return w, nil
}

// lock keeps a second writer out until the file is closed.
func lock(file *os.File) error {
	if !filelock.TryLock(file) {
		return errors.New("another process is writing this snapshot")
	}
	return nil
}

// End returns the time of the last step that is stored, or the zero time.
func (s *Snapshot) End() time.Time {
	if s.grid.Steps == 0 {
		return time.Time{}
	}
	return s.grid.Time(s.grid.Steps - 1)
}

// WriteObjects stores the fields of the objects that Plimsoll uses. They replace any stored before.
func (w *Writer) WriteObjects(objects *cluster.Objects) error {
	data, err := json.Marshal(storedObjects[any]{Provenance: objects.Provenance, Objects: List(objects), Settings: true})
	if err != nil {
		return err
	}
	return w.commit(framed(frameObjects, w.encoder.EncodeAll(data, nil)))
}

// WriteBatch stores samples that come after those already stored, on the same step.
func (w *Writer) WriteBatch(batch usage.Batch) error {
	low, high := sampledSteps(batch)
	if low >= high {
		return nil
	}
	start, step := batch.Grid.Time(low), batch.Grid.Step
	if w.grid.Steps > 0 && (step != w.grid.Step || !start.After(w.End()) || start.Sub(w.grid.Start)%step != 0) {
		return fmt.Errorf("%s has steps of %s up to %s, which these samples do not continue", w.name, w.grid.Step, w.End().Format(time.RFC3339))
	}

	var changed []storedSeries
	var rows []usage.Row
	added := 0
	for _, row := range batch.Rows {
		series := batch.Series[row.Series]
		id, known := w.ids[keyOf(series)]
		if known {
			series = updated(w.series[id], series)
		} else {
			id, added = len(w.series)+added, added+1
		}
		if !known || series != w.series[id] {
			changed = append(changed, store(id, series))
		}
		row.Series = id
		crop(&row, low, high)
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b usage.Row) int { return cmp.Compare(a.Series, b.Series) })

	if len(w.series)+added > usage.MaxSeries {
		return fmt.Errorf("the history has over %d containers; ask for less of it", usage.MaxSeries)
	}

	var frames []byte
	if len(changed) > 0 {
		data, err := json.Marshal(changed)
		if err != nil {
			return err
		}
		frames = framed(frameSeries, w.encoder.EncodeAll(data, nil))
	}
	place := order.AppendUint32(order.AppendUint32(order.AppendUint64(nil, uint64(start.Unix())), uint32(step/time.Second)), uint32(high-low))
	if err := w.commit(append(frames, framed(frameBlock, appendRows(place, rows))...)); err != nil {
		return err
	}
	for _, entry := range changed {
		w.ids[keyOf(entry.series())] = entry.ID
	}
	return nil
}

// updated keeps what was known of a series where a later batch does not say.
func updated(old, now usage.Series) usage.Series {
	if now.OwnerName == "" {
		now.OwnerKind, now.OwnerName = old.OwnerKind, old.OwnerName
	}
	now.Node, now.PeakRSS = cmp.Or(now.Node, old.Node), max(now.PeakRSS, old.PeakRSS)
	now.Requests, now.GPUs = now.Requests.Max(old.Requests), max(now.GPUs, old.GPUs)
	now.Kills = now.Kills.With(old.Kills)
	return now
}

// sampledSteps returns the bounds of the steps in which a batch has any sample.
func sampledSteps(batch usage.Batch) (low, high int) {
	low = batch.Grid.Steps
	for _, row := range batch.Rows {
		for _, column := range row.Use {
			for i, v := range column {
				if !usage.IsGap(v) {
					low, high = min(low, i), max(high, i+1)
				}
			}
		}
	}
	return low, high
}

// WriteHistory stores a whole history.
func (w *Writer) WriteHistory(h usage.History) error { return w.WriteSteps(h, 0, h.Grid().Steps) }

// WriteSteps stores the steps in [from, to) of a history. It leaves out the containers that have no sample in them.
func (w *Writer) WriteSteps(h usage.History, from, to int) (err error) {
	grid := h.Grid()
	scanErr := h.Scan(from, to, func(b usage.Block) {
		first, end := max(from, b.First), min(to, b.First+b.Len)
		if err != nil || first >= end {
			return
		}
		batch := usage.Batch{Grid: grid.Part(first, end), Series: h.Series()}
		for _, row := range b.Rows {
			crop(&row, first-b.First, end-b.First)
			if hasSample(&row) {
				batch.Rows = append(batch.Rows, row)
			}
		}
		err = w.WriteBatch(batch)
	})
	return errors.Join(scanErr, err)
}

// crop keeps the steps in [from, to) of a row.
func crop(row *usage.Row, from, to int) {
	for _, column := range columnsOf(row) {
		if *column != nil {
			*column = (*column)[from:to]
		}
	}
}

func hasSample(row *usage.Row) bool {
	for _, column := range columnsOf(row) {
		if slices.ContainsFunc(*column, func(v float32) bool { return !usage.IsGap(v) }) {
			return true
		}
	}
	return false
}

func framed(kind byte, payload []byte) []byte {
	return append(order.AppendUint32([]byte{kind}, uint32(len(payload))), payload...)
}

// commit writes frames after the last that count, and only then makes them count.
func (w *Writer) commit(frames []byte) error {
	if len(frames) > math.MaxInt32 {
		return fmt.Errorf("%s: over 2 GiB cannot be written at once", w.name)
	}
	end := int64(headerSize) + w.header.length
	next := header{length: w.header.length + int64(len(frames)), checksum: crc32.Update(w.header.checksum, castagnoli, frames)}
	for _, step := range []func() error{
		func() error { return w.file.Truncate(end) }, // what an interrupted write left
		func() error { _, err := w.file.WriteAt(frames, end); return err },
		w.file.Sync,
		func() error { _, err := w.file.WriteAt(next.encode(), 0); return err },
		w.file.Sync,
	} {
		if err := step(); err != nil {
			return fmt.Errorf("writing the snapshot: %w", err)
		}
	}
	w.header = next
	return w.index(end)
}
