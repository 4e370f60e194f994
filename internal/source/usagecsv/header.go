package usagecsv

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// column is one of the columns that are understood. Others are ignored.
type column int

const (
	timestamp column = iota
	namespace
	pod
	container
	cpuCores
	memoryBytes
	// The rest are optional.
	node
	ownerKind
	ownerName
	throttledRatio
	oomKills
	columns
)

func (c column) String() string {
	return [...]string{
		"timestamp", "namespace", "pod", "container", "cpu_cores", "memory_bytes",
		"node", "owner_kind", "owner_name", "throttled_ratio", "oom_kills",
	}[c]
}

// valueColumns lists the columns in the order of a row's values.
func valueColumns() [values]column {
	return [...]column{cpuCores, memoryBytes, throttledRatio, oomKills}
}

// columnNamed ignores case and the spelling of word breaks. It returns columns for an unknown name.
func columnNamed(name string) column {
	squeeze := strings.NewReplacer("_", "", "-", "", " ", "", "\u00a0", "", "\ufeff", "").Replace
	name = squeeze(strings.ToLower(strings.TrimSpace(name)))
	for c := range columns {
		if name == squeeze(c.String()) {
			return c
		}
	}
	return columns
}

// layout is what a file's header says about its rows.
type layout struct {
	separator rune
	// line is the header's.
	line int
	// index gives each column's position, or -1.
	index [columns]int
	// A row has at most width fields that are not empty, and at least required in all.
	width, required int
}

// newLayout returns a problem if the fields are not a whole header.
func newLayout(fields []string) (*layout, error) {
	l := &layout{width: len(fields)}
	for c := range columns {
		l.index[c] = -1
	}
	var repeated error
	for i, name := range fields {
		if c := columnNamed(name); c < columns && l.index[c] >= 0 {
			repeated = fmt.Errorf("the header has the column %s twice", c)
		} else if c < columns {
			l.index[c] = i
		}
	}
	var missing []string
	for c := range node {
		if l.required = max(l.required, l.index[c]+1); l.index[c] < 0 {
			missing = append(missing, c.String())
		}
	}
	if len(missing) > 0 {
		return l, fmt.Errorf("the header lacks %s", strings.Join(missing, ", "))
	}
	return l, repeated
}

func (l *layout) known() int {
	return len(slices.DeleteFunc(slices.Clone(l.index[:]), func(i int) bool { return i < 0 }))
}

// headerWindow is how far into a file the header is looked for, past titles and comments.
const headerWindow = 64 << 10

// findHeader finds the header and its separator, and returns the rest of the file.
func findHeader(file *bufio.Reader) (io.Reader, *layout, error) {
	head, err := file.Peek(headerWindow)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	problem, mostKnown := errors.New("no header found"), 1
	offset, number := 0, 0
	for line := range bytes.Lines(head) {
		offset, number = offset+len(line), number+1
		for _, separator := range ",;\t| " {
			reader := csv.NewReader(bytes.NewReader(bytes.TrimLeft(line, "#")))
			reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = separator, true, separator != '\t'
			fields, _ := reader.Read() // a line that is not CSV is not the header
			l, err := newLayout(fields)
			if err == nil {
				l.separator, l.line = separator, number
				_, err := file.Discard(offset)
				return file, l, err
			}
			if l.known() > mostKnown {
				problem, mostKnown = fmt.Errorf("line %d: %w", number, err), l.known()
			}
		}
	}
	return nil, nil, fmt.Errorf("%w; expected the columns timestamp,namespace,pod,container,cpu_cores,memory_bytes", problem)
}
