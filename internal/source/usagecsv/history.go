package usagecsv

import (
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// History is a usage.History that was read from CSV. Its grid divides time into equal steps, and each series is the samples
// of one container. A series has a column for each measure, such as CPU, with a value for each step.
type History struct {
	grid   usage.Grid
	series []usage.Series
	// hasColumn says, by series, which of a row's values are stored. CPU and memory always are.
	hasColumn [][valueCount]bool
	blocks    []block
	// spool is a temporary file that holds the values of the blocks that did not fit in memory.
	spool spool[float32]
}

// block is the samples of the steps in [first, first+steps).
type block struct {
	first, steps int
	// series lists, in ascending order, the series that have a row in the block. spans says where the columns of each are.
	series []int32
	spans  []span
	// values holds the columns of all the series. If it is nil, they are in the spool, at spilled.
	values  []float32
	spilled extent
}

// span locates the columns of one series in a block. They cover only the steps from the first row of the series
// in the block to its last, so that a short-lived pod takes little memory.
type span struct {
	// offset is the position in the block's values of the first column. The other columns follow it directly.
	offset int
	// Each column covers the steps in [first, first+steps), counted from the start of the block.
	first, steps int32
}

// Grid implements usage.History.
func (h *History) Grid() usage.Grid { return h.grid }

// Series implements usage.History.
func (h *History) Series() []usage.Series { return h.series }

// Close removes the temporary file, if there is one.
func (h *History) Close() error { return h.spool.close() }

// Scan implements usage.History.
func (h *History) Scan(from, to int, visit func(usage.Block)) error {
	return usage.ScanPages(h, from, to, visit)
}

// Pages implements usage.Pager. It hands each block that the pass needs to the pass's first visitor, as a page whose rows
// are built on demand.
func (h *History) Pages(pass usage.Pass) error {
	var buffer []float32
	for _, b := range h.blocks {
		if !pass.Needs(b.first, b.steps) {
			continue
		}
		if b.values == nil {
			var err error
			buffer, err = h.spool.read(b.spilled, buffer)
			if err != nil {
				return err
			}
			b.values = buffer // b is a copy, so the stored block stays spilled.
		}
		unpack := func(position int, into *usage.Row, columns *usage.ColumnBuffer) { *into = h.row(&b, position, columns) }
		pass.Visitors[0](usage.Page{First: b.first, Len: b.steps, Series: b.series, Unpack: unpack})
	}
	return nil
}

// row returns the samples of the series at a position in a block. A column that covers only part of the block is copied into
// the buffer, and padded with gaps, which stand for no sample.
func (h *History) row(b *block, position int, buffer *usage.ColumnBuffer) usage.Row {
	series := b.series[position]
	span := b.spans[position]
	stored := b.values[span.offset:]
	var columns [valueCount][]float32
	for i, has := range h.hasColumn[series] {
		if !has {
			continue
		}
		columns[i] = stored[:span.steps:span.steps]
		stored = stored[span.steps:]
		if int(span.steps) < b.steps {
			columns[i] = buffer.Padded(columns[i], int(span.first), b.steps)
		}
	}
	return usage.Row{
		Series:    int(series),
		Use:       [cluster.Resources][]float32{columns[cpuValue], columns[memoryValue]},
		Throttled: columns[throttledValue],
		OOMKills:  columns[killsValue],
	}
}
