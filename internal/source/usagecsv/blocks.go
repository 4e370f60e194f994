package usagecsv

import (
	"errors"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file is the second stage of reading usage from CSV, which turns the parsed rows into a History. A series is the
// samples of one container, and the grid divides time into equal steps. A block holds the samples of a run of steps, and a
// span is the steps of a block from one series' first sample to its last.

const (
	// blockSamples is about how many samples a block holds.
	blockSamples = 4 << 20
	// shortestBlock and longestBlock bound the number of steps in a block.
	shortestBlock = 32
	longestBlock  = 512
	// bytesPerValue is the size of a float32.
	bytesPerValue = 4
)

// buildHistory puts the rows on a grid, with the series in order of name.
// The blocks that do not fit in budget bytes go to a temporary file.
func buildHistory(rows *rowStore, budget int) (*History, error) {
	rows.ids = nil // No more rows will come, and with many short-lived pods this map is large.
	byName := make([]int32, len(rows.series))
	for i := range byName {
		byName[i] = int32(i)
	}
	slices.SortFunc(byName, func(a, b int32) int { return usage.CompareSeries(rows.series[a].Series, rows.series[b].Series) })
	g, err := inferGrid(rows, byName)
	if err != nil {
		return nil, err
	}

	builder := newBlockBuilder(rows, g, byName)
	h := builder.history
	samplesPerStep := max(1, rows.count/g.Steps)
	blockSteps := min(max(blockSamples/samplesPerStep, shortestBlock), longestBlock)
	for first := 0; first < g.Steps; first += blockSteps {
		next, err := builder.build(first, min(blockSteps, g.Steps-first))
		if err != nil {
			return nil, errors.Join(err, h.Close())
		}
		if len(next.series) == 0 {
			continue
		}
		budget -= bytesPerValue * len(next.values)
		if budget < 0 {
			next.spilled, err = h.spool.write(next.values)
			if err != nil {
				return nil, errors.Join(err, h.Close())
			}
			next.values = nil
		}
		h.blocks = append(h.blocks, next)
	}
	return h, nil
}

// blockBuilder makes the blocks of a History from parsed rows.
type blockBuilder struct {
	history *History
	rows    *rowStore
	grid    *grid
	// seriesOf maps the series ID of a parsed row to the position of that series in the history.
	seriesOf []int32
	// merges marks, by position in the history, the series that have several samples in a step.
	merges []bool
	// spans holds, by position in the history, each series' span in the block that is being built.
	spans []span
}

// newBlockBuilder starts a history that has all its series and no blocks. byName lists the series IDs in order of name.
func newBlockBuilder(rows *rowStore, g *grid, byName []int32) *blockBuilder {
	count := len(byName)
	h := &History{grid: g.Grid, series: make([]usage.Series, count), hasColumn: make([][valueCount]bool, count)}
	b := &blockBuilder{
		history: h, rows: rows, grid: g,
		seriesOf: make([]int32, count), merges: make([]bool, count), spans: make([]span, count),
	}
	for position, id := range byName {
		info := rows.series[id]
		b.seriesOf[id] = int32(position)
		h.series[position] = info.Series
		if rows.countsZeroKills && !info.hasValue[killsValue] {
			h.series[position].Kills = usage.KillsMissing
		}
		h.hasColumn[position] = info.hasValue
		h.hasColumn[position][cpuValue] = true
		h.hasColumn[position][memoryValue] = true

		// Two scrapers explain two rows in a step. More rows than this are samples that are finer than the grid.
		const mostRowsPerStep = 2.5
		steps := g.stepOf(info.last) - g.stepOf(info.first) + 1
		b.merges[position] = g.merges || float64(info.samples) > mostRowsPerStep*float64(steps)
	}
	return b
}

// eachRow visits the rows that fall in a block, each with its series' position in the history and its step within the block.
func (b *blockBuilder) eachRow(in *block, visit func(r *row, series, step int32)) error {
	from := b.grid.fromMillis + int64(in.first)*b.grid.stepMillis
	to := from + int64(in.steps)*b.grid.stepMillis
	return b.rows.each(from, to, func(batch []row) {
		for i := range batch {
			if r := &batch[i]; r.millis >= from && r.millis < to {
				visit(r, b.seriesOf[r.series], int32(b.grid.stepOf(r.millis)-in.first))
			}
		}
	})
}

// build returns the block of the steps in [first, first+steps). It reads the rows twice: for their spans, and for their values.
func (b *blockBuilder) build(first, steps int) (block, error) {
	next := block{first: first, steps: steps}
	size, err := b.findSpans(&next)
	if err != nil {
		return block{}, err
	}
	cells := newCells(size, slices.Contains(b.merges, true))
	err = b.eachRow(&next, func(r *row, series, step int32) {
		span := b.spans[series]
		cell := span.offset + int(step-span.first)
		for kind, has := range b.history.hasColumn[series] {
			if has {
				cells.add(cell, kind, r.values[kind], b.merges[series])
				cell += int(span.steps)
			}
		}
	})
	next.values = cells.values
	return next, err
}

// findSpans fills in a block's series and spans, and returns the number of values that the block needs.
func (b *blockBuilder) findSpans(next *block) (size int, err error) {
	clear(b.spans)
	err = b.eachRow(next, func(_ *row, series, step int32) { b.spans[series].include(step) })
	if err != nil {
		return 0, err
	}
	for series := range b.spans {
		span := &b.spans[series]
		if span.steps == 0 {
			continue
		}
		span.offset = size
		for _, has := range b.history.hasColumn[series] {
			if has {
				size += int(span.steps)
			}
		}
		next.series = append(next.series, int32(series))
		next.spans = append(next.spans, *span)
	}
	return size, nil
}

// include widens the span so that it covers a step.
func (s *span) include(step int32) {
	if s.steps == 0 {
		s.first = step
	}
	end := max(s.first+s.steps, step+1)
	s.first = min(s.first, step)
	s.steps = end - s.first
}

// cells combines the rows that fall on one step of one series, with the same result in any order of rows.
// Duplicates give their largest value. Samples that are finer than the grid give the largest memory,
// the mean CPU and throttling, and the sum of the kills.
type cells struct {
	values []float32
	// sums and counts have an entry for each value. They are nil if no series is finer than the grid.
	sums   []float64
	counts []int32
}

func newCells(size int, anyMerges bool) *cells {
	c := &cells{values: usage.Gaps(size)}
	if anyMerges {
		c.sums = make([]float64, size)
		c.counts = make([]int32, size)
	}
	return c
}

// add combines a value with a cell. kind is the value's position in a row, and merges is whether its series is finer than the grid.
func (c *cells) add(cell, kind int, v float32, merges bool) {
	switch {
	case usage.IsGap(v):
	case !merges || kind == memoryValue:
		if usage.IsGap(c.values[cell]) || v > c.values[cell] {
			c.values[cell] = v
		}
	case kind == killsValue:
		c.sums[cell] += float64(v)
		c.values[cell] = float32(c.sums[cell])
	default:
		c.sums[cell] += float64(v)
		c.counts[cell]++
		c.values[cell] = float32(c.sums[cell] / float64(c.counts[cell]))
	}
}
