// Package snapshot stores a cluster and its usage history in one file.
//
// docs/snapshot.md defines the format. A file is a header and a run of frames.
// The header gives the length and checksum of the frames that count, and is
// rewritten only after they are on disk, so appending is atomic.
package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
	"slices"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	// Magic is how every snapshot starts.
	Magic   = "\x89PLIMSOL"
	version = 1

	headerSize = len(Magic) + 4 + 8 + 4 + 4
	// A frame starts with its type and its length, and a block's payload with its place in time.
	frameHeaderSize = 1 + 4
	blockHeaderSize = 8 + 4 + 4
)

// The types of frame.
const (
	frameObjects = 'O'
	frameSeries  = 'S'
	frameBlock   = 'B'
)

var (
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errDamaged = errors.New("the snapshot is damaged")
)

// header says which frames count.
type header struct {
	length   int64
	checksum uint32
}

func (h header) encode() []byte {
	b := order.AppendUint32([]byte(Magic), version)
	b = order.AppendUint32(order.AppendUint64(b, uint64(h.length)), h.checksum)
	return order.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func readHeader(r io.Reader) (header, error) {
	b := make([]byte, headerSize)
	n, err := io.ReadFull(r, b)
	switch fields := b[len(Magic):]; {
	case !bytes.HasPrefix(b[:n], []byte(Magic)):
		return header{}, errors.New("this is not a snapshot")
	case err != nil:
		return header{}, fmt.Errorf("%w: it is cut short", errDamaged)
	case order.Uint32(fields) > version:
		return header{}, fmt.Errorf("the snapshot has format version %d, and this release reads up to %d; upgrade Plimsoll", order.Uint32(fields), version)
	case order.Uint32(b[headerSize-4:]) != crc32.Checksum(b[:headerSize-4], castagnoli):
		return header{}, fmt.Errorf("%w: its header does not match its checksum", errDamaged)
	default:
		return header{length: int64(order.Uint64(fields[4:])), checksum: order.Uint32(fields[12:])}, nil
	}
}

// storedSeries adds a series, or updates the one with its ID.
type storedSeries struct {
	ID        int    `json:"id"`
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Node      string `json:"node,omitempty"`
	OwnerKind string `json:"ownerKind,omitempty"`
	OwnerName string `json:"ownerName,omitempty"`
	PeakRSS   int64  `json:"peakRSS,omitempty"`
}

func store(id int, s usage.Series) storedSeries {
	return storedSeries{id, s.Namespace, s.Pod, s.Container, s.Node, s.OwnerKind, s.OwnerName, s.PeakRSS}
}

func (s storedSeries) series() usage.Series {
	return usage.Series{
		Namespace: s.Namespace, Pod: s.Pod, Container: s.Container, Node: s.Node, OwnerKind: s.OwnerKind, OwnerName: s.OwnerName, PeakRSS: s.PeakRSS,
	}
}

// columnsOf lists a row's columns in the order of their flag bits.
func columnsOf(row *usage.Row) [4]*[]float32 {
	return [...]*[]float32{&row.Use[cluster.CPU], &row.Use[cluster.Memory], &row.Throttled, &row.OOMKills}
}

// encodeRows lays out rows so that they compress: each value is XORed with the
// one before, and the values' first bytes are stored together, then their second, and so on.
func encodeRows(rows []usage.Row) []byte {
	b := binary.AppendUvarint(nil, uint64(len(rows)))
	var values []float32
	previous := 0
	for i := range rows {
		var flags byte
		for bit, column := range columnsOf(&rows[i]) {
			if *column != nil {
				flags, values = flags|1<<bit, append(values, *column...)
			}
		}
		b, previous = append(binary.AppendUvarint(b, uint64(rows[i].Series-previous)), flags), rows[i].Series
	}
	planes, n := make([]byte, 4*len(values)), len(values)
	var last uint32
	for i, v := range values {
		raw := math.Float32bits(v)
		x := raw ^ last
		planes[i], planes[n+i], planes[2*n+i], planes[3*n+i], last = byte(x), byte(x>>8), byte(x>>16), byte(x>>24), raw
	}
	return append(b, planes...)
}

// rowDecoder reuses its memory from block to block.
type rowDecoder struct {
	rows   []usage.Row
	flags  []byte
	values []float32
}

func (d *rowDecoder) decode(b []byte, steps, series int) ([]usage.Row, error) {
	count, size := binary.Uvarint(b)
	if size <= 0 || count > uint64(series) {
		return nil, errDamaged
	}
	d.rows, d.flags, b = d.rows[:0], d.flags[:0], b[size:]
	id, n := uint64(0), 0
	for range count {
		delta, size := binary.Uvarint(b)
		if size <= 0 || size >= len(b) || delta >= uint64(series)-id || b[size]&3 != 3 || b[size] > 15 {
			return nil, errDamaged
		}
		id, n = id+delta, n+steps*bits.OnesCount8(b[size])
		d.rows, d.flags, b = append(d.rows, usage.Row{Series: int(id)}), append(d.flags, b[size]), b[size+1:]
	}
	if len(b) != 4*n {
		return nil, errDamaged
	}

	d.values = slices.Grow(d.values[:0], n)[:n]
	var last uint32
	for i := range d.values {
		last ^= uint32(b[i]) | uint32(b[n+i])<<8 | uint32(b[2*n+i])<<16 | uint32(b[3*n+i])<<24
		if d.values[i] = math.Float32frombits(last); d.values[i] < 0 || d.values[i] > math.MaxFloat32 {
			return nil, errDamaged
		}
	}
	values := d.values
	for i := range d.rows {
		for bit, column := range columnsOf(&d.rows[i]) {
			if d.flags[i]&(1<<bit) != 0 {
				*column, values = values[:steps:steps], values[steps:]
			}
		}
	}
	return d.rows, nil
}
