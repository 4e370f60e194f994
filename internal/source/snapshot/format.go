// Package snapshot stores a cluster and its usage history in one file.
//
// docs/snapshot.md defines the format. A file is a header followed by frames. The header gives the length and the
// checksum of the committed frames. It is rewritten only after new frames are on disk, so appending is atomic.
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
	Magic = "\x89PLIMSOL"
	// version is the format that is written. All earlier formats can still be read.
	version = 3
	// fileMode lets only the owner read a snapshot.
	fileMode = 0o600

	// The file's header is Magic, the version, the frames' length, their checksum, and the header's own checksum.
	headerSize = len(Magic) + 4 + 8 + 4 + 4
	// A frame starts with its type and the length of its payload.
	frameHeaderSize = 1 + 4
	// A block's payload starts with the Unix time of its first step, the step in seconds, and the number of steps.
	blockHeaderSize = 8 + 4 + 4
)

// The types of frame.
const (
	// frameObjects holds the cluster's Kubernetes objects.
	frameObjects = 'O'
	// frameSeries describes series. A series is the usage samples of one container.
	frameSeries = 'S'
	// frameBlock holds a block: the samples of a run of steps. A step is the time between two samples.
	frameBlock = 'P'
	// frameBlockV1 is a block as format version 1 wrote it, with compressed rows.
	frameBlockV1 = 'B'
)

var (
	byteOrder  = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errDamaged = errors.New("the snapshot is damaged")
)

// header gives the total length in bytes, and the CRC-32C, of the committed frames. Any bytes after those frames are ignored.
type header struct {
	length   int64
	checksum uint32
}

func (h header) encode() []byte {
	b := byteOrder.AppendUint32([]byte(Magic), version)
	b = byteOrder.AppendUint64(b, uint64(h.length))
	b = byteOrder.AppendUint32(b, h.checksum)
	return byteOrder.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func readHeader(r io.Reader) (header, error) {
	b := make([]byte, headerSize)
	n, err := io.ReadFull(r, b)
	switch fields := b[len(Magic):]; {
	case !bytes.HasPrefix(b[:n], []byte(Magic)):
		return header{}, errors.New("this is not a snapshot")
	case err != nil:
		return header{}, fmt.Errorf("%w: it is cut short", errDamaged)
	case byteOrder.Uint32(fields) > version:
		return header{}, fmt.Errorf("the snapshot has format version %d, and this release reads up to %d; upgrade Plimsoll",
			byteOrder.Uint32(fields), version)
	case byteOrder.Uint32(b[headerSize-4:]) != crc32.Checksum(b[:headerSize-4], castagnoli):
		return header{}, fmt.Errorf("%w: its header does not match its checksum", errDamaged)
	default:
		return header{length: int64(byteOrder.Uint64(fields[4:])), checksum: byteOrder.Uint32(fields[12:])}, nil
	}
}

// storedSeries is an entry of a series frame. It adds a series, or replaces the description of the series with its ID.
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

func toStored(id int, s usage.Series) storedSeries {
	return storedSeries{
		ID: id, Namespace: s.Namespace, Pod: s.Pod, Container: s.Container,
		Node: s.Node, OwnerKind: s.OwnerKind, OwnerName: s.OwnerName, PeakRSS: s.PeakRSS,
		CPURequest: s.Requests[cluster.CPU], MemoryRequest: s.Requests[cluster.Memory], GPUs: s.GPUs, Kills: s.Kills,
	}
}

func (s storedSeries) series() usage.Series {
	return usage.Series{
		Namespace: s.Namespace, Pod: s.Pod, Container: s.Container,
		Node: s.Node, OwnerKind: s.OwnerKind, OwnerName: s.OwnerName, PeakRSS: s.PeakRSS,
		Requests: cluster.Amounts{s.CPURequest, s.MemoryRequest}, GPUs: s.GPUs, Kills: s.Kills,
	}
}
