package usage

// A usage history is read in blocks. A block covers a run of steps, or sampling intervals, and has a row for each
// series, which is one container of one pod. A row has a column of samples for each metric, with NaN for a gap. A block
// of a large cluster is far larger than a CPU's cache, and one workload's part of it is not. So a pass receives each
// block as a Page, and unpacks each row only when it is about to read that row.

// Page is a block whose rows may still be in their stored form. It is valid only while it is being visited.
type Page struct {
	// The page covers the steps in [First, First+Len).
	First, Len int
	// Series lists the series that have a row in the page, in ascending order.
	Series []int32
	// NoGaps is true at the positions in Series whose rows have no gap in Use. It is nil if the source does not know.
	NoGaps []bool
	// Unpack fills in the row at a position in Series, and may take the memory for its columns from the buffer.
	// It is safe for concurrent use with different buffers.
	Unpack func(position int, into *Row, buffer *ColumnBuffer)
}

// Page returns a page whose rows are the block's own.
func (b Block) Page() Page {
	series := make([]int32, len(b.Rows))
	for i := range b.Rows {
		series[i] = int32(b.Rows[i].Series)
	}
	unpack := func(position int, into *Row, _ *ColumnBuffer) { *into = b.Rows[position] }
	return Page{First: b.First, Len: b.Len, Series: series, Unpack: unpack}
}

// ColumnBuffer allocates columns from memory that is reused after each Reset. The zero value is ready.
type ColumnBuffer struct{ values []float32 }

// Column returns a column whose contents are undefined. It is valid until the next Reset.
func (b *ColumnBuffer) Column(steps int) []float32 {
	if len(b.values)+steps > cap(b.values) {
		// The columns that were already returned keep the old array alive.
		b.values = make([]float32, 0, 2*cap(b.values)+steps)
	}
	used := len(b.values)
	b.values = b.values[:used+steps]
	return b.values[used : used+steps : used+steps]
}

// Padded returns a column that has the samples from the step first on, and gaps at all other steps.
// It is valid until the next Reset.
func (b *ColumnBuffer) Padded(samples []float32, first, steps int) []float32 {
	column := b.Column(steps)
	fillGaps(column[:first])
	copy(column[first:], samples)
	fillGaps(column[first+len(samples):])
	return column
}

// Reset frees the memory of every column for reuse.
func (b *ColumnBuffer) Reset() { b.values = b.values[:0] }

// Pass is one reading of the steps in [From, To).
type Pass struct {
	From, To int
	// Skip reports whether a block need not be read. It may be nil.
	Skip func(first, steps int) bool
	// Each page goes to exactly one of the Visitors. A visitor receives its pages in order of time.
	// Different visitors may run concurrently.
	Visitors []func(Page)
}

// Pager is implemented by a History that can deliver its blocks without unpacking all their rows at once.
type Pager interface {
	Pages(Pass) error
}

// Needs reports whether the pass has to read a block.
func (p Pass) Needs(first, steps int) bool {
	return max(first, p.From) < min(first+steps, p.To) && (p.Skip == nil || !p.Skip(first, steps))
}

// Over runs the pass on a history, through Pages if the history is a Pager and otherwise through Scan.
func (p Pass) Over(h History) error {
	if pager, ok := h.(Pager); ok {
		return pager.Pages(p)
	}
	if p.From >= p.To {
		return nil
	}
	return h.Scan(p.From, p.To, func(b Block) {
		if p.Needs(b.First, b.Len) {
			p.Visitors[0](b.Page())
		}
	})
}

// ScanPages implements History.Scan for a Pager, by unpacking all the rows of each page.
func ScanPages(pager Pager, from, to int, visit func(Block)) error {
	var rows []Row
	var buffer ColumnBuffer
	unpackAll := func(page Page) {
		rows = zeroed(rows, len(page.Series))
		buffer.Reset()
		for i := range rows {
			page.Unpack(i, &rows[i], &buffer)
		}
		visit(Block{First: page.First, Len: page.Len, Rows: rows})
	}
	return pager.Pages(Pass{From: from, To: to, Visitors: []func(Page){unpackAll}})
}
