package snapshot

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

// This file reads the usage history of a Snapshot, which is an open snapshot file. The file stores it in blocks, each with
// the samples of a run of time steps. A pass is one reading of the history, and its visitors are the functions that receive
// the blocks. They get each as a page, whose rows, one for each container, are unpacked only on demand.

// Scan implements usage.History.
func (s *Snapshot) Scan(from, to int, visit func(usage.Block)) error {
	return usage.ScanPages(s, from, to, visit)
}

// Pages implements usage.Pager. It gives the blocks to the visitors round-robin, and runs the visitors concurrently.
func (s *Snapshot) Pages(pass usage.Pass) error {
	visitors := len(pass.Visitors)
	needed := slices.DeleteFunc(slices.Clone(s.blocks), func(b block) bool { return !pass.Needs(b.first, b.steps) })
	blocksOf := make([][]block, visitors)
	for i, b := range needed {
		blocksOf[i%visitors] = append(blocksOf[i%visitors], b)
	}
	// A single visitor has its next block read while it visits the current one. Several visitors already overlap their reads.
	inMemory := 1
	if visitors == 1 {
		inMemory = 2
	}
	errs := make([]error, visitors)
	var group sync.WaitGroup
	for i := 1; i < visitors; i++ {
		group.Go(func() { errs[i] = s.visit(blocksOf[i], inMemory, pass.Visitors[i]) })
	}
	errs[0] = s.visit(blocksOf[0], inMemory, pass.Visitors[0])
	group.Wait()
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// blockReader reads one block at a time in the background. result and err are set once done has been waited for.
type blockReader struct {
	decodedBlock
	result usage.Page
	err    error
	done   sync.WaitGroup
}

// visit gives blocks to a visitor in order. It holds inMemory blocks at a time: the one that is being visited, and
// those that are being read ahead.
func (s *Snapshot) visit(blocks []block, inMemory int, visit func(usage.Page)) error {
	readers := make([]*blockReader, inMemory)
	// start begins to read block i, in the reader that block i-inMemory has finished with.
	start := func(i int) {
		if r := readers[i%inMemory]; i < len(blocks) {
			r.done.Go(func() { r.result, r.err = s.read(blocks[i], &r.decodedBlock) })
		}
	}
	for i := range readers {
		readers[i] = s.readers.Get().(*blockReader)
		start(i)
	}
	defer func() {
		for _, r := range readers {
			r.done.Wait()
			s.readers.Put(r)
		}
	}()
	for i := range blocks {
		r := readers[i%inMemory]
		r.done.Wait()
		if r.err != nil {
			return r.err
		}
		visit(r.result)
		if r.damaged.Swap(false) {
			return errDamaged
		}
		start(i + inMemory)
	}
	return nil
}

// read loads a block into p, and returns a page that unpacks its rows from there.
func (s *Snapshot) read(b block, p *decodedBlock) (usage.Page, error) {
	data, err := s.payload(b, &p.frameBuffers)
	if err != nil {
		return usage.Page{}, err
	}
	columns, values, err := p.readRowList(data, b.steps, len(s.series))
	if err != nil {
		return usage.Page{}, err
	}
	if b.isV1 {
		err := p.decodeV1(columns, values)
		return usage.Page{First: b.first, Len: b.steps, Series: p.series, Unpack: p.rowV1}, err
	}
	err = p.locateRows(columns)
	return usage.Page{First: b.first, Len: b.steps, Series: p.series, NoGaps: p.whole, Unpack: p.unpackRow}, err
}

// payload returns a block's rows: its list of series and their columns.
func (s *Snapshot) payload(b block, into *frameBuffers) ([]byte, error) {
	if !b.isV1 {
		return s.load(b.frame, into)
	}
	const listEntryBytes = binary.MaxVarintLen32 + 1
	mostRowBytes := listEntryBytes + columnsPerRow*bytesPerValue*int64(b.steps)
	return s.decompress(b.frame, into, min(maxFrameBytes, growthAllowance+int64(len(s.series))*mostRowBytes))
}
