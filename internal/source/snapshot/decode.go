package snapshot

import (
	"encoding/binary"
	"math"
	"math/bits"
	"sync/atomic"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file decodes the usage samples in a snapshot file. A block holds a run of time steps, with a row for each series,
// which is one container. A row has a column for each measure, such as CPU, with a value for each step. A gap is a step with
// no sample.

// decodedBlock is a block's payload, with an index of its rows. Its memory is reused from block to block.
type decodedBlock struct {
	frameBuffers
	steps int

	// These have an entry for each row.
	series []int32
	// flags says which columns a row has.
	flags []byte
	// starts gives the position of a row's first column: in packed, or for format version 1, in values.
	starts []uint32
	// whole is true for a row that has no gap in its CPU or its memory. It is not set for format version 1.
	whole []bool

	// packed holds the columns as they are stored, and values holds the decoded columns of format version 1.
	packed []byte
	values []float32
	// damaged is set if a row was unpacked that has a value which no sample can have.
	damaged atomic.Bool
}

// readRowList reads the start of a payload, which gives each row's series and flags. seriesCount is the number of
// series in the snapshot. It returns the rest of the payload, and the number of values that the rest must hold.
func (p *decodedBlock) readRowList(data []byte, steps, seriesCount int) (columns []byte, values int, err error) {
	rows, size := binary.Uvarint(data)
	if size <= 0 || rows > uint64(seriesCount) {
		return nil, 0, errDamaged
	}
	data = data[size:]
	p.steps = steps
	p.series = resize(p.series, int(rows))
	p.flags = resize(p.flags, int(rows))
	p.starts = resize(p.starts, int(rows))
	id := uint64(0)
	for i := range rows {
		increase, size := binary.Uvarint(data)
		if size <= 0 || size >= len(data) {
			return nil, 0, errDamaged
		}
		flags := data[size]
		validID := increase < uint64(seriesCount)-id && (increase > 0 || i == 0)
		validFlags := flags&^(hasThrottled|hasOOMKills) == hasCPU|hasMemory
		if !validID || !validFlags {
			return nil, 0, errDamaged
		}
		id += increase
		values += steps * bits.OnesCount8(flags)
		p.series[i] = int32(id)
		p.flags[i] = flags
		data = data[size+1:]
	}
	if values > maxBlockValues {
		return nil, 0, errDamaged
	}
	return data, values, nil
}

// locateRows finds where each row starts in the packed columns, and checks that the rows fill them exactly.
func (p *decodedBlock) locateRows(packed []byte) error {
	p.packed = packed
	p.whole = resize(p.whole, len(p.flags))
	rest := packed
	for i, flags := range p.flags {
		p.starts[i] = uint32(len(packed) - len(rest))
		p.whole[i] = true
		for column := range bits.OnesCount8(flags) {
			next := skipColumn(p.steps, rest)
			if next == nil {
				return errDamaged
			}
			if column < int(cluster.Resources) && rest[columnFlagsAt]&hasGaps != 0 {
				p.whole[i] = false
			}
			rest = next
		}
	}
	if len(rest) != padding {
		return errDamaged
	}
	return nil
}

// unpackRow fills in the row at a position in the block, and serves as usage.Page.Unpack. If the row is damaged, it gives
// zeros and sets p.damaged.
func (p *decodedBlock) unpackRow(position int, row *usage.Row, buffer *usage.ColumnBuffer) {
	packed := p.packed[p.starts[position]:]
	values := buffer.Column(p.steps * bits.OnesCount8(p.flags[position]))
	for rest := values; len(rest) > 0; rest = rest[p.steps:] {
		packed = unpackColumn(rest[:p.steps], packed)
		if packed == nil {
			p.damaged.Store(true)
			clear(values)
			break
		}
	}
	p.splitColumns(position, values, row)
	row.NoGaps = p.whole[position]
}

// splitColumns fills in a row from its values, which hold one column after another.
func (p *decodedBlock) splitColumns(position int, values []float32, row *usage.Row) {
	nextColumn := func() []float32 {
		column := values[:p.steps:p.steps]
		values = values[p.steps:]
		return column
	}
	*row = usage.Row{Series: int(p.series[position])}
	row.Use[cluster.CPU] = nextColumn()
	row.Use[cluster.Memory] = nextColumn()
	if p.flags[position]&hasThrottled != 0 {
		row.Throttled = nextColumn()
	}
	if p.flags[position]&hasOOMKills != 0 {
		row.OOMKills = nextColumn()
	}
}

// decodeV1 decodes all the n values of a block of format version 1. There each value is XORed with the one before it,
// and the lowest bytes of all the values are stored first, then all their second bytes, and so on.
func (p *decodedBlock) decodeV1(planes []byte, n int) error {
	if len(planes) != bytesPerValue*n {
		return errDamaged
	}
	start := 0
	for i, flags := range p.flags {
		p.starts[i] = uint32(start)
		start += p.steps * bits.OnesCount8(flags)
	}
	p.values = resize(p.values, n)
	first := planes[:n]
	second := planes[n:][:n]
	third := planes[2*n:][:n]
	fourth := planes[3*n:][:n]
	var valueBits uint32
	for i := range p.values {
		valueBits ^= uint32(first[i]) | uint32(second[i])<<8 | uint32(third[i])<<16 | uint32(fourth[i])<<24
		v := math.Float32frombits(valueBits)
		if v < 0 || v > math.MaxFloat32 {
			return errDamaged
		}
		p.values[i] = v
	}
	return nil
}

// rowV1 is unpackRow for a block that decodeV1 has decoded.
func (p *decodedBlock) rowV1(position int, row *usage.Row, _ *usage.ColumnBuffer) {
	p.splitColumns(position, p.values[p.starts[position]:], row)
}

// resize returns a slice of a length, with undefined contents, in the buffer's memory if that is large enough.
// New memory has an eighth to spare, because the next block is often a little larger.
func resize[T any](buffer []T, length int) []T {
	if length > cap(buffer) {
		return make([]T, length, length+length/8)
	}
	return buffer[:length]
}
