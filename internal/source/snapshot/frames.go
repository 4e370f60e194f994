package snapshot

import (
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/zstd"

	"plimsoll.dev/plimsoll/internal/source/text"
)

// This file reads frames from a Snapshot, which is an open snapshot file. Such a file is a header followed by frames, and
// each frame's payload holds Kubernetes objects, a list of containers, or usage samples.

// frameBuffers is memory that is reused from frame to frame: for a payload as it is stored, and for a decompressed one.
type frameBuffers struct{ stored, plain []byte }

// load returns a frame's payload as it is stored. It is valid until the buffers are next used.
func (s *Snapshot) load(f frame, b *frameBuffers) ([]byte, error) {
	b.stored = resize(b.stored, int(f.length))
	_, err := s.file.ReadAt(b.stored, f.offset)
	return b.stored, text.Cause(err)
}

// cappedWriter appends to a slice up to its capacity, and silently drops the rest.
type cappedWriter []byte

func (b *cappedWriter) Write(data []byte) (int, error) {
	*b = append(*b, data[:min(len(data), cap(*b)-len(*b))]...)
	return len(data), nil
}

// decompress returns a frame's decompressed payload, and refuses one of over most bytes. If the buffer is too small,
// the first decompression only finds the size, and a second fills a buffer of that size. That takes less memory than
// growing a buffer.
func (s *Snapshot) decompress(f frame, b *frameBuffers, most int64) ([]byte, error) {
	const largestWindow = 64 << 20 // This is eight times the window that Writer uses.
	decoder, err := zstd.NewReader(io.NewSectionReader(s.file, f.offset, f.length),
		zstd.WithDecoderMaxWindow(largestWindow), zstd.WithDecoderConcurrency(1), zstd.IgnoreChecksum(true))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	kept := cappedWriter(b.plain[:0])
	size, err := io.Copy(&kept, io.LimitReader(decoder, most+1))
	switch {
	case size > most:
		return nil, fmt.Errorf("%w: a part of it unpacks to over %d MiB", errDamaged, most>>20)
	case err == nil && size == int64(len(kept)):
		return kept, nil
	case err != nil:
		return nil, errDamaged
	}
	if err := decoder.Reset(io.NewSectionReader(s.file, f.offset, f.length)); err != nil {
		return nil, errDamaged
	}
	b.plain = resize(b.plain, int(size))
	if _, err := io.ReadFull(decoder, b.plain); err != nil {
		return nil, errDamaged
	}
	return b.plain, nil
}

// decodeJSON decodes a frame of compressed JSON, and also returns its text.
func (s *Snapshot) decodeJSON(f frame, into any) ([]byte, error) {
	data, err := s.decompress(f, &frameBuffers{}, min(maxFrameBytes, max(growthAllowance, maxGrowth*f.length)))
	if err == nil && json.Unmarshal(data, into, jsontext.AllowDuplicateNames(true)) != nil {
		return nil, errDamaged
	}
	return data, err
}
