package usagecsv

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// layout is what a file's header says about its rows.
type layout struct {
	separator rune
	// line is the header's.
	line int
	// index gives each column's position, or -1.
	index [columns]int
	// scale turns each column's numbers into cores or bytes.
	scale [columns]float64
	// A row has at most width fields that are not empty, and at least required in all.
	width, required int
	// wholePods is whether there is no column for the container, as in kubectl top without --containers.
	wholePods bool
	// timeFields is the number of leading fields that hold the time, where the header has a time in place of a name.
	timeFields int
}

// newLayout returns a problem if the fields are not a whole header.
func newLayout(fields []string) (*layout, error) {
	l := &layout{width: len(fields)}
	for c := range columns {
		l.index[c] = -1
	}
	repeated := cmp.Or(l.assign(fields, false), l.assign(fields, true))
	l.fillIn(fields)
	var missing []string
	for c := range node {
		l.required = max(l.required, l.index[c]+1)
		if l.index[c] < 0 && (c != container || !l.wholePods) {
			missing = append(missing, c.String())
		}
	}
	if len(missing) > 0 {
		return l, fmt.Errorf("the header lacks %s", strings.Join(missing, ", "))
	}
	return l, repeated
}

// assign places the columns that the fields name by their own names, or else by aliases. A column that is placed already stays.
func (l *layout) assign(fields []string, aliases bool) (repeated error) {
	placed := l.index
	for i, field := range fields {
		h := parseHeading(field)
		if h.column == columns || h.alias != aliases || placed[h.column] >= 0 {
			continue
		}
		if first := l.index[h.column]; first >= 0 && h.column <= oomKills {
			repeated = fmt.Errorf("the header has the column %s twice, as %s and %s", h.column, quote(fields[first]), quote(field))
		}
		l.index[h.column], l.scale[h.column] = i, h.scale
	}
	return repeated
}

// fillIn gives the columns that are still missing the fields that can stand for them.
func (l *layout) fillIn(fields []string) {
	switch {
	case l.index[name] < 0 || l.index[container] >= 0:
	case l.index[pod] >= 0:
		l.index[container] = l.index[name]
	default:
		l.index[pod], l.wholePods = l.index[name], true
	}
	switch at := l.index[timestamp]; {
	case at < 0:
		l.index[timestamp], l.index[date] = l.index[date], -1
	case !parseHeading(fields[at]).alias:
		l.index[date] = -1
	}
	// A loop around kubectl top puts the time before each line, and so before the header too.
	first := slices.IndexFunc(fields, func(field string) bool { return parseHeading(field).column != columns })
	if l.index[timestamp] < 0 && first > 0 {
		if _, err := parseTime(joinTime(fields[:first])); err == nil {
			l.index[timestamp], l.timeFields = 0, first
		}
	}
}

// joinTime puts together a time that has spaces in it, and perhaps brackets around it.
func joinTime(fields []string) string { return strings.Trim(strings.Join(fields, " "), " []") }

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
	if bytes.Contains(head, []byte("\r")) && !bytes.Contains(head, []byte("\n")) {
		return findHeader(bufio.NewReaderSize(macLines{file}, headerWindow))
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

// macLines reads the format "CSV (Macintosh)", whose lines end in a carriage return.
type macLines struct{ io.Reader }

func (m macLines) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}
