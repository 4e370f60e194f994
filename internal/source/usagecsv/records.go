package usagecsv

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
)

// record is the fields of one row of a file, or the error that ends the file.
type record struct {
	fields []string
	// line counts from the line after the header, which is 1.
	line int
	err  error
}

// recordBatch is a run of records that is passed from one goroutine to the other. Its memory is reused.
type recordBatch struct {
	records []record
	// fields holds the fields of all the records.
	fields []string
}

const (
	// batchBytes is about how much text a recordBatch holds.
	batchBytes = 128 << 10
	// batchesInFlight is how many batches exist at a time.
	batchesInFlight = 4
	// maxRowBytes bounds the length of one row.
	maxRowBytes = 4 << 20
)

var errLongRow = fmt.Errorf("no row ends in the next %d MiB; is a quote left open?", maxRowBytes>>20)

// records yields the rows of the text after the header. A record is valid until the next one is yielded.
//
// Another goroutine decompresses the text and splits it into fields while the caller parses them.
// On two cores, that makes a whole plan from a large CSV about a fifth faster.
func records(text io.Reader, l *layout) iter.Seq[record] {
	return func(yield func(record) bool) {
		empty := make(chan *recordBatch, batchesInFlight)
		full := make(chan *recordBatch, batchesInFlight)
		defer close(empty) // This ends the splitter if the caller stops early.
		for range batchesInFlight {
			empty <- &recordBatch{}
		}
		go newSplitter(text, l.separator).run(empty, full)
		for batch := range full {
			for _, r := range batch.records {
				if errors.Is(r.err, io.EOF) || !yield(r) {
					return
				}
			}
			empty <- batch
		}
	}
}

// splitter splits CSV text into records.
type splitter struct {
	csv   *csv.Reader
	input *rowLimiter
}

func newSplitter(text io.Reader, separator rune) *splitter {
	input := &rowLimiter{Reader: text}
	reader := csv.NewReader(input)
	reader.Comma = separator
	reader.Comment = '#'
	reader.FieldsPerRecord = -1 // The parser checks the number of fields, with a better message.
	reader.ReuseRecord = true
	reader.TrimLeadingSpace = separator != '\t'
	return &splitter{csv: reader, input: input}
}

// run fills each empty batch and sends it on, until the text ends or the channel of empty batches is closed.
func (s *splitter) run(empty <-chan *recordBatch, full chan<- *recordBatch) {
	defer close(full)
	for batch := range empty {
		more := s.fill(batch)
		full <- batch
		if !more {
			return
		}
	}
}

// fill replaces a batch's records with the next ones. It returns false if the last of them has an error, which may be io.EOF.
func (s *splitter) fill(batch *recordBatch) bool {
	batch.records = batch.records[:0]
	batch.fields = batch.fields[:0]
	end := s.csv.InputOffset() + batchBytes
	for s.csv.InputOffset() < end {
		s.input.left = maxRowBytes
		fields, err := s.csv.Read()
		if err != nil {
			batch.records = append(batch.records, record{err: err})
			return false
		}
		line, _ := s.csv.FieldPos(0)
		first := len(batch.fields)
		batch.fields = append(batch.fields, fields...)
		batch.records = append(batch.records, record{fields: batch.fields[first:], line: line})
	}
	return true
}

// rowLimiter is a reader that fails with errLongRow once a row has used up its bytes.
// The CSV reader holds a row whole, and after an unclosed quote one row is the rest of the file.
type rowLimiter struct {
	io.Reader
	// left is how many more bytes the current row may read.
	left int
}

func (r *rowLimiter) Read(p []byte) (int, error) {
	if r.left <= 0 {
		return 0, errLongRow
	}
	n, err := r.Reader.Read(p)
	r.left -= n
	return n, err
}
