package usagecsv

import (
	"errors"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// A block holds about this many samples, and a number of steps within these bounds.
const (
	blockSamples  = 4 << 20
	shortestBlock = 32
	longestBlock  = 512
)

// History is a usage.History read from CSV.
type History struct {
	grid   usage.Grid
	series []usage.Series
	// has marks, by series, the values that have a column.
	has    [][values]bool
	blocks []block
	spool  spool[float32]
}

// block holds the columns of each of its series, one after another.
type block struct {
	first, steps int
	series       []int32
	// held is nil if the columns were spilled.
	held    []float32
	spilled extent
}

// Grid implements usage.History.
func (h *History) Grid() usage.Grid { return h.grid }

// Series implements usage.History.
func (h *History) Series() []usage.Series { return h.series }

// Close removes the temporary file, if there is one.
func (h *History) Close() error { return h.spool.close() }

// Scan implements usage.History.
func (h *History) Scan(from, to int, visit func(usage.Block)) error {
	var buffer []float32
	var rows []usage.Row
	for _, b := range h.blocks {
		if b.first >= to || b.first+b.steps <= from {
			continue
		}
		data := b.held
		if data == nil {
			var err error
			if buffer, err = h.spool.read(b.spilled, buffer); err != nil {
				return err
			}
			data = buffer
		}
		rows = rows[:0]
		for _, series := range b.series {
			var columns [values][]float32
			for i, has := range h.has[series] {
				if has {
					columns[i], data = data[:b.steps:b.steps], data[b.steps:]
				}
			}
			rows = append(rows, usage.Row{
				Series:    int(series),
				Use:       [cluster.Resources][]float32{columns[cpuValue], columns[memoryValue]},
				Throttled: columns[throttledValue], OOMKills: columns[killsValue],
			})
		}
		visit(usage.Block{First: b.first, Len: b.steps, Rows: rows})
	}
	return nil
}

// layOut puts the rows on a grid, with the series in order of name.
func layOut(r *rows, budget int) (*History, error) {
	order := make([]int32, len(r.series))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return usage.CompareSeries(r.series[a].Series, r.series[b].Series) })
	g, err := inferGrid(r, order)
	if err != nil {
		return nil, err
	}

	h := &History{grid: g.Grid}
	b := blockBuilder{history: h, rows: r, grid: g, rank: make([]int32, len(order)), offsets: make([]int, len(order)), merges: make([]bool, len(order))}
	for rank, id := range order {
		has := r.series[id].has
		has[cpuValue], has[memoryValue] = true, true
		if r.countsZeroKills && !has[killsValue] {
			r.series[id].Kills = usage.KillsMissing
		}
		// More rows than duplicates explain are samples finer than the grid.
		b.merges[rank] = g.merges || 2*r.series[id].samples > 5*(g.stepOf(r.series[id].last)-g.stepOf(r.series[id].first)+1)
		b.rank[id], h.series, h.has = int32(rank), append(h.series, r.series[id].Series), append(h.has, has)
	}
	length := min(max(blockSamples/max(1, r.count/g.Steps), shortestBlock), longestBlock)
	for first := 0; first < g.Steps; first += length {
		next, err := b.build(first, min(length, g.Steps-first))
		if budget -= 4 * len(next.held); err == nil && budget < 0 && len(next.held) > 0 {
			next.spilled, err = h.spool.write(next.held)
			next.held = nil
		}
		if err != nil {
			return nil, errors.Join(err, h.Close())
		}
		if len(next.series) > 0 {
			h.blocks = append(h.blocks, next)
		}
	}
	return h, nil
}

type blockBuilder struct {
	history *History
	rows    *rows
	grid    *grid
	// rank gives a series' position by name, and offsets, by rank, where its columns start in the block.
	rank    []int32
	offsets []int
	// merges marks, by rank, the series with several samples in a step.
	merges []bool
}

// each visits the rows that fall in a block, with their step within it.
func (b *blockBuilder) each(first, steps int, visit func(r *row, step int)) error {
	from := b.grid.from + int64(first)*b.grid.step
	to := from + int64(steps)*b.grid.step
	return b.rows.each(from, to, func(batch []row) {
		for i := range batch {
			if r := &batch[i]; r.millis >= from && r.millis < to {
				visit(r, b.grid.stepOf(r.millis)-first)
			}
		}
	})
}

func (b *blockBuilder) build(first, steps int) (block, error) {
	next := block{first: first, steps: steps}
	clear(b.offsets)
	if err := b.each(first, steps, func(r *row, _ int) { b.offsets[b.rank[r.series]] = 1 }); err != nil {
		return next, err
	}
	size := 0
	for rank, present := range b.offsets {
		if present == 0 {
			continue
		}
		next.series, b.offsets[rank] = append(next.series, int32(rank)), size
		for _, has := range b.history.has[rank] {
			if has {
				size += steps
			}
		}
	}

	cells := newCells(size, slices.Contains(b.merges, true))
	err := b.each(first, steps, func(r *row, step int) {
		rank := b.rank[r.series]
		at := b.offsets[rank] + step
		for i, has := range b.history.has[rank] {
			if has {
				cells.add(at, i, r.values[i], b.merges[rank])
				at += steps
			}
		}
	})
	next.held = cells.values
	return next, err
}

// cells combines the rows that land on one step, the same way in any order.
// Duplicates give their largest value. Finer samples that are merged give the
// largest memory, the mean CPU and throttling, and the sum of the kills.
type cells struct {
	values []float32
	sums   []float64
	counts []int32
}

func newCells(size int, merges bool) *cells {
	c := &cells{values: usage.Gaps(size)}
	if merges {
		c.sums, c.counts = make([]float64, size), make([]int32, size)
	}
	return c
}

func (c *cells) add(at, kind int, v float32, merges bool) {
	switch {
	case usage.IsGap(v):
	case !merges || kind == memoryValue:
		if usage.IsGap(c.values[at]) || v > c.values[at] {
			c.values[at] = v
		}
	case kind == killsValue:
		c.sums[at] += float64(v)
		c.values[at] = float32(c.sums[at])
	default:
		c.sums[at] += float64(v)
		c.counts[at]++
		c.values[at] = float32(c.sums[at] / float64(c.counts[at]))
	}
}
