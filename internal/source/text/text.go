// Package text turns files, as people save them, into UTF-8 text.
package text

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

const (
	bufferSize = 64 << 10

	// Real dumps and histories shrink to a fiftieth at best, and gzip can give a thousandth with each layer.
	maxGzipLayers, maxGrowth = 3, 400
	// growthAllowance is how much text may come of any amount of gzip data.
	growthAllowance = 64 << 20
)

// Name returns how a path is called in messages.
func Name(path string) string {
	if path == Stdin {
		return "standard input"
	}
	return path
}

// Open returns the text of a file, or of stdin for "-". Its errors, and the
// reader's, do not name the path.
func Open(path string, stdin io.Reader) (io.ReadCloser, error) {
	source := io.NopCloser(stdin)
	if path != Stdin {
		file, err := os.Open(path)
		if err != nil {
			return nil, Cause(err)
		}
		source = file
	}
	unpacked, err := unpack(&counter{Reader: source}, 0)
	if err != nil {
		return nil, errors.Join(Cause(err), source.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(unpacked, unicode.BOMOverride(transform.Nop)), source}, nil
}

// ReadAll returns the whole text of a file, or of stdin for "-". It refuses more than most bytes.
func ReadAll(path string, stdin io.Reader, most int64) ([]byte, error) {
	tooLarge := fmt.Errorf("it is over the limit of %d MiB", most>>20)
	var size int64
	if info, err := os.Stat(path); err == nil && path != Stdin {
		size = info.Size()
	}
	if size > most {
		return nil, tooLarge
	}
	r, err := Open(path, stdin)
	if err != nil {
		return nil, err
	}
	text := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if size, err = text.ReadFrom(io.LimitReader(r, most+1)); size > most {
		err = tooLarge
	}
	return text.Bytes(), errors.Join(Cause(err), r.Close())
}

// Cause strips the path from a file system error, for callers that name it themselves.
func Cause(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}

// unpack undoes gzip. It goes by content, since stdin has no name.
func unpack(r *counter, layers int) (io.Reader, error) {
	const tarMagicAt = 257
	buffered := bufio.NewReaderSize(r, bufferSize)
	head, err := buffered.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case starts("\x1f\x8b") && layers == maxGzipLayers:
		return nil, fmt.Errorf("it is gzipped more than %d times over", maxGzipLayers)
	case starts("\x1f\x8b"):
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, damaged(err)
		}
		return unpack(&counter{Reader: gzipReader{unzipped}, stored: cmp.Or(r.stored, r)}, layers+1)
	case starts("PK\x03\x04"):
		return nil, errors.New("this is a zip archive or a spreadsheet: unpack it, or save it as CSV")
	case len(head) > tarMagicAt && bytes.HasPrefix(head[tarMagicAt:], []byte("ustar")):
		return nil, errors.New("this is a tar archive: unpack it and give the folder")
	default:
		return buffered, nil
	}
}

// counter counts the bytes that are read. If they are unpacked from what is stored, it stops a gzip bomb.
type counter struct {
	io.Reader
	bytes  int64
	stored *counter
}

var errBomb = fmt.Errorf("it unpacks to over %d times its size, which no real data does; if it is real, gunzip it first", maxGrowth)

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if c.bytes += int64(n); c.stored != nil && c.bytes > max(growthAllowance, maxGrowth*c.stored.bytes) {
		return 0, errBomb
	}
	return n, err
}

// gzipReader says that its errors are gzip's. "unexpected EOF" alone would not.
type gzipReader struct{ io.Reader }

func (g gzipReader) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, errBomb) {
		err = damaged(err)
	}
	return n, err
}

// damaged does not wrap the cause, so that no parser takes a cut stream for a plain end of input.
func damaged(cause error) error {
	return fmt.Errorf("the gzip data is damaged or cut short (%s)", cause.Error())
}
