package usagecsv

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
)

// record is a row's fields and its line under the header, or the error that ends the file.
type record struct {
	fields []string
	line   int
	err    error
}

// batch is some records. Their fields are kept together, and used again.
type batch struct {
	records []record
	fields  []string
}

// records unpacks and splits the text on another core, a few batches ahead. A record is valid until the next.
func records(text io.Reader, l *layout) iter.Seq[record] {
	return func(yield func(record) bool) {
		const ahead = 4
		empty, full := make(chan *batch, ahead), make(chan *batch, ahead)
		defer close(empty)
		for range ahead {
			empty <- &batch{}
		}
		go split(&rationed{Reader: text}, l, empty, full)
		for b := range full {
			for _, r := range b.records {
				if errors.Is(r.err, io.EOF) || !yield(r) {
					return
				}
			}
			empty <- b
		}
	}
}

// split fills batches until the text ends or none is wanted.
func split(text *rationed, l *layout, empty <-chan *batch, full chan<- *batch) {
	const batchBytes = 128 << 10
	defer close(full)
	reader := csv.NewReader(text)
	reader.Comma, reader.Comment, reader.FieldsPerRecord, reader.ReuseRecord = l.separator, '#', -1, true
	reader.TrimLeadingSpace = l.separator != '\t'
	for b := range empty {
		b.records, b.fields = b.records[:0], b.fields[:0]
		for end := reader.InputOffset() + batchBytes; reader.InputOffset() < end; {
			text.left = maxRowBytes
			fields, err := reader.Read()
			if err != nil {
				b.records = append(b.records, record{err: err})
				full <- b
				return
			}
			line, _ := reader.FieldPos(0)
			b.fields = append(b.fields, fields...)
			b.records = append(b.records, record{fields: b.fields[len(b.fields)-len(fields):], line: line})
		}
		full <- b
	}
}

const maxRowBytes = 4 << 20

var errLongRow = fmt.Errorf("no row ends in the next %d MiB; is a quote left open?", maxRowBytes>>20)

// rationed keeps one row, which the CSV reader holds whole, from being the entire file.
type rationed struct {
	io.Reader
	left int
}

func (r *rationed) Read(p []byte) (int, error) {
	if r.left <= 0 {
		return 0, errLongRow
	}
	n, err := r.Reader.Read(p)
	r.left -= n
	return n, err
}
