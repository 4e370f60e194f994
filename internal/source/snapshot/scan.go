package snapshot

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// readAhead is how many blocks are in memory at a time: one that is being visited, and the next.
const readAhead = 2

// blockReader decodes one block at a time.
type blockReader struct {
	buffers
	rowDecoder
	err  error
	done sync.WaitGroup
}

// Only implements usage.Skimmer.
func (s *Snapshot) Only(wanted func(first, steps int) bool) usage.History {
	part := *s
	part.blocks = slices.DeleteFunc(slices.Clone(s.blocks), func(b block) bool { return !wanted(b.first, b.steps) })
	return &part
}

// Scan implements usage.History.
func (s *Snapshot) Scan(from, to int, visit func(usage.Block)) error {
	blocks := slices.DeleteFunc(slices.Clone(s.blocks), func(b block) bool { return b.first >= to || b.first+b.steps <= from })
	readers, _ := s.readers.Get().(*[readAhead]blockReader)
	if readers == nil {
		readers = new([readAhead]blockReader)
	}
	defer func() {
		for i := range readers {
			readers[i].done.Wait()
		}
		s.readers.Put(readers)
	}()
	start := func(i int) {
		if r := &readers[i%readAhead]; i < len(blocks) {
			r.done.Go(func() { r.err = s.read(blocks[i], r) })
		}
	}
	for i := range readAhead {
		start(i)
	}
	for i, b := range blocks {
		r := &readers[i%readAhead]
		if r.done.Wait(); r.err != nil {
			return fmt.Errorf("%s: %w", s.name, r.err)
		}
		visit(usage.Block{First: b.first, Len: b.steps, Rows: r.rows})
		start(i + readAhead)
	}
	return nil
}

func (s *Snapshot) read(b block, r *blockReader) error {
	if b.old {
		const mostRowBytes = binary.MaxVarintLen32 + 1
		data, err := s.decompress(b.frame, &r.buffers, min(maxFrameBytes, growthAllowance+int64(len(s.series))*(mostRowBytes+4*4*int64(b.steps))))
		if err != nil {
			return err
		}
		return r.decode(data, b.steps, len(s.series), (*rowDecoder).unweave)
	}
	data, err := s.load(b.frame, &r.buffers)
	if err != nil {
		return err
	}
	return r.decode(data, b.steps, len(s.series), (*rowDecoder).unpackAll)
}
