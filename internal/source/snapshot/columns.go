package snapshot

import (
	"encoding/binary"
	"math"
	"math/bits"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file packs the usage samples in a snapshot file. A block holds a run of time steps, with a row for each series, which
// is one container. A row has a column for each measure, such as CPU, with a float32 for each step. A gap is a step with no
// sample.
//
// A history is read several times for one plan, so columns are packed in a way that takes a few instructions per value
// to undo. A general compressor takes five times as long, and makes noisy samples hardly any smaller.
//
// A packed column is a header and then one code for each step. The header has the bits of the lowest sample (4 bytes),
// a shift (1 byte) and flags (1 byte). A sample's bits are the lowest sample's, plus its code shifted left.
const (
	columnShiftAt    = 4
	columnFlagsAt    = 5
	columnHeaderSize = 6

	// widthMask selects, from a column's flags, the number of bytes in each code.
	widthMask = 0x07
	// hasGaps is set in a column's flags if the highest code of that width stands for a gap.
	hasGaps = 0x08

	// padding is the number of zero bytes after a block's last column. It lets every code be loaded as four bytes.
	padding = 4

	bytesPerValue = 4
	// infinityBits is the bits of +Inf. Every valid sample has lower bits, and negative numbers and NaN have higher ones.
	infinityBits = 0x7f800000
	signBit      = 1 << 31
)

// A row's flags have one bit for each column that it has. hasCPU and hasMemory are always set.
const (
	hasCPU = 1 << iota
	hasMemory
	hasThrottled
	hasOOMKills

	columnsPerRow = 4
)

// columnsOf lists a row's columns in the order of their flag bits.
func columnsOf(row *usage.Row) [columnsPerRow]*[]float32 {
	return [...]*[]float32{&row.Use[cluster.CPU], &row.Use[cluster.Memory], &row.Throttled, &row.OOMKills}
}

// appendRows appends the rows of a block: their number, each row's series and flags, and then all their columns.
func appendRows(b []byte, rows []usage.Row) []byte {
	b = binary.AppendUvarint(b, uint64(len(rows)))
	previous := 0
	for i := range rows {
		var flags byte
		for bit, column := range columnsOf(&rows[i]) {
			if *column != nil {
				flags |= 1 << bit
			}
		}
		b = binary.AppendUvarint(b, uint64(rows[i].Series-previous))
		b = append(b, flags)
		previous = rows[i].Series
	}
	for i := range rows {
		for _, column := range columnsOf(&rows[i]) {
			if *column != nil {
				b = packColumn(b, *column)
			}
		}
	}
	return append(b, make([]byte, padding)...)
}

// packColumn appends a column. It stores each sample as the distance of its bits from the lowest sample's,
// without the trailing zero bits that all those distances share, in as few bytes as the largest needs.
func packColumn(b []byte, column []float32) []byte {
	bitsOf := func(v float32) uint32 { return math.Float32bits(v) &^ signBit } // Zero may be negative.
	lowest := uint32(infinityBits)
	var highest, differingBits uint32
	var flags byte
	for _, v := range column {
		if usage.IsGap(v) {
			flags = hasGaps
			continue
		}
		if lowest != infinityBits {
			differingBits |= bitsOf(v) ^ lowest
		}
		lowest = min(lowest, bitsOf(v))
		highest = max(highest, bitsOf(v))
	}
	lowest = min(lowest, highest) // A column with no samples gets zero.
	shift := bits.TrailingZeros32(differingBits) % 32
	highestCode := (highest - lowest) >> shift
	if flags == hasGaps {
		highestCode++
	}
	width := (bits.Len32(highestCode) + 7) / 8
	b = byteOrder.AppendUint32(b, lowest)
	b = append(b, byte(shift), flags|byte(width))
	for _, v := range column {
		code := uint32(math.MaxUint32)
		if !usage.IsGap(v) {
			code = (bitsOf(v) - lowest) >> shift
		}
		b = byteOrder.AppendUint32(b, code)[:len(b)+width] // Only the code's low bytes are kept.
	}
	return b
}

// skipColumn returns the bytes that follow the packed column at the start of b, or nil if b does not hold a whole column.
func skipColumn(steps int, b []byte) []byte {
	if len(b) < columnHeaderSize {
		return nil
	}
	width := int(b[columnFlagsAt] & widthMask)
	if width > bytesPerValue || len(b) < columnHeaderSize+width*steps+padding {
		return nil
	}
	return b[columnHeaderSize+width*steps:]
}

// unpackColumn fills in a column from the start of b, which skipColumn must have accepted.
// It returns the bytes that follow, or nil if a value is infinite, negative or NaN.
func unpackColumn(column []float32, b []byte) []byte {
	lowest := byteOrder.Uint32(b)
	shift := b[columnShiftAt] % 32
	flags := b[columnFlagsAt]
	codes := b[columnHeaderSize:]
	width := int(flags & widthMask)
	highestCode := uint32(1<<(8*width) - 1)
	unit := uint32(1) << shift
	for i := unpackFours(column, codes, width, lowest, unit); i < len(column); i++ {
		code := byteOrder.Uint32(codes[i*width:]) & highestCode
		column[i] = math.Float32frombits(lowest + code*unit)
	}
	rest := codes[width*len(column):]
	withGaps := flags&hasGaps != 0
	if !withGaps && uint64(lowest)+uint64(highestCode)<<shift < infinityBits {
		return rest // Every possible code gives a valid sample.
	}
	gapBits := lowest + highestCode*unit
	for i, v := range column {
		if raw := math.Float32bits(v); withGaps && raw == gapBits {
			column[i] = usage.Gap()
		} else if raw >= infinityBits {
			return nil
		}
	}
	return rest
}

// unpackFours is the fast path of unpackColumn. For the widths that nearly all columns have, it unpacks four values at
// a time. It returns the number of values that it has filled in.
func unpackFours(column []float32, codes []byte, width int, lowest, unit uint32) int {
	value := func(code uint32) float32 { return math.Float32frombits(lowest + code*unit) }
	all := len(column)
	switch width {
	case 0:
		for ; len(column) >= 4; column = column[4:] {
			column[0] = value(0)
			column[1] = value(0)
			column[2] = value(0)
			column[3] = value(0)
		}
	case 2:
		for len(column) >= 4 && len(codes) >= 8 {
			column[0] = value(uint32(byteOrder.Uint16(codes)))
			column[1] = value(uint32(byteOrder.Uint16(codes[2:])))
			column[2] = value(uint32(byteOrder.Uint16(codes[4:])))
			column[3] = value(uint32(byteOrder.Uint16(codes[6:])))
			column = column[4:]
			codes = codes[8:]
		}
	case 3:
		// Each code is loaded as four bytes, so the last load needs one byte more than the four codes.
		const mask = 1<<24 - 1
		for len(column) >= 4 && len(codes) >= 13 {
			column[0] = value(byteOrder.Uint32(codes) & mask)
			column[1] = value(byteOrder.Uint32(codes[3:]) & mask)
			column[2] = value(byteOrder.Uint32(codes[6:]) & mask)
			column[3] = value(byteOrder.Uint32(codes[9:]) & mask)
			column = column[4:]
			codes = codes[12:]
		}
	}
	return all - len(column)
}
