package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/zstd"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/files"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// Bounds far above any real snapshot's.
const (
	maxFrameBytes  = 4 << 30
	maxSteps       = 1 << 22
	maxBlockValues = 1 << 28
	// Times lie between 1970 and this, so that no span of them overflows.
	lastSecond = 200 * 365 * 24 * 3600
	// Compressed JSON may grow this many times, or up to growthAllowance.
	maxGrowth, growthAllowance = 1000, 64 << 20
)

// Snapshot is an open file. It is a usage.History, which may have no steps.
type Snapshot struct {
	name   string
	file   *os.File
	header header
	// readers keeps the blocks' memory from one pass to the next.
	readers *sync.Pool

	objects frame
	series  []usage.Series
	blocks  []block
	grid    usage.Grid
}

// frame locates compressed data in the file.
type frame struct{ offset, length int64 }

type block struct {
	frame
	first, steps int
	old          bool
}

// Open checks a whole snapshot against its checksum, and indexes it. Name is what errors call it.
func Open(path, name string) (*Snapshot, error) { return open(path, name, os.O_RDONLY) }

func open(path, name string, flag int) (*Snapshot, error) {
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, text.Cause(err))
	}
	return FromFile(file, name)
}

// FromFile is Open for a file that is already open, and that the snapshot takes over.
func FromFile(file *os.File, name string) (*Snapshot, error) {
	s := &Snapshot{name: name, file: file, readers: &sync.Pool{}}
	err := s.verify()
	if err == nil {
		err = s.index(int64(headerSize))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, err), s.Close())
	}
	return s, nil
}

// Close releases the file.
func (s *Snapshot) Close() error { return s.file.Close() }

func (s *Snapshot) verify() (err error) {
	info, err := s.file.Stat()
	if err != nil {
		return text.Cause(err)
	}
	if s.header, err = readHeader(io.NewSectionReader(s.file, 0, info.Size())); err != nil {
		return err
	}
	if length := s.header.length; length < 0 || length > info.Size()-int64(headerSize) {
		return fmt.Errorf("%w: it is cut short, at %d of %d bytes", errDamaged, info.Size(), uint64(headerSize)+uint64(length))
	}
	// Reading takes far longer than summing, so two read, and pass the sum back and forth.
	const chunk = 256 << 10 // small enough to stay in a CPU's cache
	turns := [...]chan uint32{make(chan uint32, 1), make(chan uint32, 1)}
	turns[0] <- 0
	var errs [len(turns)]error
	var group sync.WaitGroup
	for i := range turns {
		group.Go(func() {
			buffer := make([]byte, min(chunk, s.header.length))
			for at := int64(i) * chunk; at < s.header.length; at += 2 * chunk {
				n, err := s.file.ReadAt(buffer[:min(chunk, s.header.length-at)], int64(headerSize)+at)
				errs[i] = cmp.Or(errs[i], err)
				turns[1-i] <- crc32.Update(<-turns[i], castagnoli, buffer[:n])
			}
		})
	}
	group.Wait()
	if err := cmp.Or(errs[:]...); err != nil {
		return text.Cause(err)
	}
	if chunks := (s.header.length + chunk - 1) / chunk; <-turns[chunks%2] != s.header.checksum {
		return fmt.Errorf("%w: it does not match its checksum", errDamaged)
	}
	return nil
}

// index takes note of the frames from an offset on.
func (s *Snapshot) index(from int64) error {
	end := int64(headerSize) + s.header.length
	for at := from; at < end; {
		var head [frameHeaderSize]byte
		if _, err := s.file.ReadAt(head[:], at); err != nil {
			return errDamaged
		}
		f := frame{offset: at + frameHeaderSize, length: int64(order.Uint32(head[1:]))}
		if at = f.offset + f.length; at > end {
			return errDamaged
		}
		var err error
		switch head[0] { // a type from a later release holds only what can be done without
		case frameObjects:
			s.objects = f
		case frameSeries:
			err = s.indexSeries(f)
		case frameBlock, frameOldBlock:
			err = s.indexBlock(f, head[0] == frameOldBlock)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Snapshot) indexSeries(f frame) error {
	var stored []storedSeries
	if _, err := s.decodeJSON(f, &stored); err != nil {
		return err
	}
	s.series = slices.Grow(s.series, len(stored))
	for _, entry := range stored {
		switch {
		case entry.ID >= usage.MaxSeries:
			return fmt.Errorf("the snapshot has over %d containers", usage.MaxSeries)
		case entry.ID == len(s.series):
			s.series = append(s.series, entry.series())
		case entry.ID >= 0 && entry.ID < len(s.series):
			s.series[entry.ID] = entry.series()
		default:
			return errDamaged
		}
	}
	return nil
}

func (s *Snapshot) indexBlock(f frame, old bool) error {
	var head [blockHeaderSize]byte
	if _, err := s.file.ReadAt(head[:], f.offset); err != nil || f.length < blockHeaderSize {
		return errDamaged
	}
	start := time.Unix(int64(order.Uint64(head[:])), 0).UTC()
	step, steps := time.Duration(order.Uint32(head[8:]))*time.Second, int(order.Uint32(head[12:]))
	if at := order.Uint64(head[:]); at > lastSecond || uint64(step/time.Second)*uint64(steps) > lastSecond-at {
		return fmt.Errorf("%w: its times are not real", errDamaged)
	}
	if len(s.blocks) == 0 {
		s.grid = usage.Grid{Start: start, Step: step}
	}
	if step == 0 || step != s.grid.Step {
		return errDamaged
	}
	first := int(start.Sub(s.grid.Start) / step)
	if first < s.grid.Steps || steps == 0 || first+steps > maxSteps {
		return errDamaged
	}
	s.grid.Steps = first + steps
	s.blocks = append(s.blocks, block{frame{f.offset + blockHeaderSize, f.length - blockHeaderSize}, first, steps, old})
	return nil
}

// buffers is memory that reading frames reuses.
type buffers struct{ stored, plain []byte }

func (s *Snapshot) load(f frame, b *buffers) ([]byte, error) {
	b.stored = roomy(b.stored, int(f.length))
	_, err := s.file.ReadAt(b.stored, f.offset)
	return b.stored, text.Cause(err)
}

// brim is a writer that keeps what its capacity holds.
type brim []byte

func (b *brim) Write(data []byte) (int, error) {
	*b = append(*b, data[:min(len(data), cap(*b)-len(*b))]...)
	return len(data), nil
}

// decompress measures a frame before it takes more memory for it. That costs less than a buffer that grows.
func (s *Snapshot) decompress(f frame, b *buffers, most int64) ([]byte, error) {
	const largestWindow = 64 << 20 // eight times what is written
	decoder, err := zstd.NewReader(io.NewSectionReader(s.file, f.offset, f.length),
		zstd.WithDecoderMaxWindow(largestWindow), zstd.WithDecoderConcurrency(1), zstd.IgnoreChecksum(true))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	kept := brim(b.plain[:0])
	size, err := io.Copy(&kept, io.LimitReader(decoder, most+1))
	switch {
	case size > most:
		return nil, fmt.Errorf("%w: a part of it unpacks to over %d MiB", errDamaged, most>>20)
	case err == nil && size == int64(len(kept)):
		return kept, nil
	case err != nil || decoder.Reset(io.NewSectionReader(s.file, f.offset, f.length)) != nil:
		return nil, errDamaged
	}
	b.plain = roomy(b.plain, int(size))
	if _, err := io.ReadFull(decoder, b.plain); err != nil {
		return nil, errDamaged
	}
	return b.plain, nil
}

// decodeJSON also returns the text.
func (s *Snapshot) decodeJSON(f frame, into any) ([]byte, error) {
	data, err := s.decompress(f, &buffers{}, min(maxFrameBytes, max(growthAllowance, maxGrowth*f.length)))
	if err == nil && json.Unmarshal(data, into, jsontext.AllowDuplicateNames(true)) != nil {
		return nil, errDamaged
	}
	return data, err
}

// span is where a value is in a text, so that it need not be copied.
type span struct{ start, end int }

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (s *span) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	value, err := decoder.ReadValue()
	s.end = int(decoder.InputOffset())
	s.start = s.end - len(value)
	return err
}

// ReadObjects gives the newest stored objects to a reader, and returns what is known about them.
func (s *Snapshot) ReadObjects(into *files.Reader) (cluster.Provenance, error) {
	var stored storedObjects[span]
	data, err := s.decodeJSON(s.objects, &stored)
	if err != nil {
		return cluster.Provenance{}, fmt.Errorf("%s: %w", s.name, err)
	}
	stored.Provenance.SettingsUnrecorded = stored.Provenance.SettingsUnrecorded || !stored.Settings
	return stored.Provenance, into.ReadList(s.name, data[stored.Objects.start:stored.Objects.end])
}

// Provenance returns what is known about the stored objects. It is empty if there are none, or they cannot be read.
func (s *Snapshot) Provenance() cluster.Provenance {
	var stored storedObjects[span]
	if s.objects.length == 0 {
		return cluster.Provenance{}
	}
	if _, err := s.decodeJSON(s.objects, &stored); err != nil {
		return cluster.Provenance{}
	}
	return stored.Provenance
}

// Grid implements usage.History.
func (s *Snapshot) Grid() usage.Grid { return s.grid }

// Series implements usage.History.
func (s *Snapshot) Series() []usage.Series { return s.series }

// Is reports whether a path is a regular file that starts as a snapshot does.
func Is(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	head := make([]byte, len(Magic))
	_, err = io.ReadFull(file, head)
	return errors.Join(err, file.Close()) == nil && string(head) == Magic
}
