package usage

import (
	"iter"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// This file groups the rows of a usage history by profile, which is the summary of one container of a workload. A pass
// is one reading of a range of steps, or sampling intervals. It receives pages, and a page has one row of samples for
// each container of each pod, over a run of steps.

// groupedBlock is the part of a page that lies within a pass, with the page's rows grouped by profile.
type groupedBlock struct {
	// The block covers the steps in [First, First+Len).
	First, Len int

	page Page
	// positions lists the positions of the page's rows. The rows of profile i are positions[starts[i]:starts[i+1]].
	// The rows that match no profile form one more group, after the last profile's.
	starts, positions []int32
}

// read runs a pass over the history, and gives each block to one of the visitors.
func (u *Usage) read(pass Pass, visitors ...func(*groupedBlock)) error {
	for _, visit := range visitors {
		block := &groupedBlock{}
		pass.Visitors = append(pass.Visitors, func(page Page) {
			block.page = page
			block.First = max(page.First, pass.From)
			block.Len = min(page.First+page.Len, pass.To) - block.First
			block.group(u.profileOf, len(u.profiles)+1)
			visit(block)
		})
	}
	return pass.Over(u.history)
}

// group fills in starts and positions with a counting sort. groupOf is indexed by series.
func (b *groupedBlock) group(groupOf []int32, groups int) {
	b.starts = zeroed(b.starts, groups+2)
	b.positions = zeroed(b.positions, len(b.page.Series))
	// next[i] is where the next row of group i goes. It ends as the start of group i+1, which is starts[i+1].
	next := b.starts[1:]
	for _, series := range b.page.Series {
		next[groupOf[series]+1]++
	}
	for i := range groups {
		next[i+1] += next[i]
	}
	for position, series := range b.page.Series {
		group := groupOf[series]
		b.positions[next[group]] = int32(position)
		next[group]++
	}
}

// positionsOf returns the positions in the page of a profile's rows, in ascending order.
func (b *groupedBlock) positionsOf(profile int) []int32 {
	return b.positions[b.starts[profile]:b.starts[profile+1]]
}

// unpack fills in the row at a position in the page, with only the steps that the block covers.
func (b *groupedBlock) unpack(position int32, into *Row, buffer *ColumnBuffer) {
	b.page.Unpack(int(position), into, buffer)
	if b.Len < b.page.Len {
		into.crop(b.First-b.page.First, b.Len)
	}
}

// chunkRows is the most rows that a rowBuffer holds. A CronJob can have 100,000 pods in one block,
// and each of their rows takes a value for every step once it is unpacked.
const chunkRows = 256

// rowBuffer is the memory in which one goroutine unpacks and adds up rows.
type rowBuffer struct {
	rows    []Row
	columns ColumnBuffer
	totals  [cluster.Resources]stepTotals
}

// chunks yields a profile's rows in order, at most chunkRows at a time. A chunk is valid until the next one is yielded.
func (b *rowBuffer) chunks(block *groupedBlock, profile int) iter.Seq[[]Row] {
	return func(yield func([]Row) bool) {
		for positions := range slices.Chunk(block.positionsOf(profile), chunkRows) {
			b.columns.Reset()
			b.rows = slices.Grow(b.rows[:0], len(positions))[:len(positions)]
			for i, position := range positions {
				block.unpack(position, &b.rows[i], &b.columns)
			}
			if !yield(b.rows) {
				return
			}
		}
	}
}

// addUp sets the totals of some resources to those of a profile's rows.
// If visit is not nil, it is called with each row, which is valid only during the call.
func (b *rowBuffer) addUp(block *groupedBlock, profile int, visit func(*Row), resources ...cluster.Resource) {
	for _, r := range resources {
		b.totals[r].reset(block.Len)
	}
	for rows := range b.chunks(block, profile) {
		if visit != nil {
			for i := range rows {
				visit(&rows[i])
			}
		}
		for _, r := range resources {
			b.totals[r].addRows(rows, r)
		}
	}
}
