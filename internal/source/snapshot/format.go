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

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

const (
	// Magic is how every snapshot starts.
	Magic   = "\x89PLIMSOL"
	version = 3

	headerSize = len(Magic) + 4 + 8 + 4 + 4
	// A frame starts with its type and its length, and a block's payload with its place in time.
	frameHeaderSize = 1 + 4
	blockHeaderSize = 8 + 4 + 4
)

// The types of frame.
const (
	frameObjects = 'O'
	frameSeries  = 'S'
	frameBlock   = 'P'
	// frameOldBlock is what version 1 wrote instead.
	frameOldBlock = 'B'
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

	CPURequest    int64            `json:"cpuRequest,omitempty"`
	MemoryRequest int64            `json:"memoryRequest,omitempty"`
	GPUs          int64            `json:"gpus,omitempty"`
	Kills         usage.KillRecord `json:"kills,omitempty"`
}

func store(id int, s usage.Series) storedSeries {
	return storedSeries{
		ID: id, Namespace: s.Namespace, Pod: s.Pod, Container: s.Container, Node: s.Node, OwnerKind: s.OwnerKind, OwnerName: s.OwnerName, PeakRSS: s.PeakRSS,
		CPURequest: s.Requests[cluster.CPU], MemoryRequest: s.Requests[cluster.Memory], GPUs: s.GPUs, Kills: s.Kills,
	}
}

func (s storedSeries) series() usage.Series {
	return usage.Series{
		Namespace: s.Namespace, Pod: s.Pod, Container: s.Container, Node: s.Node, OwnerKind: s.OwnerKind, OwnerName: s.OwnerName, PeakRSS: s.PeakRSS,
		Requests: cluster.Amounts{s.CPURequest, s.MemoryRequest}, GPUs: s.GPUs, Kills: s.Kills,
	}
}
