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

// layout is what the header of a usage CSV says about its rows. A column is one of the things that Plimsoll looks for, such
// as the pod or the CPU use, and a field is a position in a line.
type layout struct {
	separator rune
	// line is the header's line number, from 1.
	line int
	// index gives each column's position in a row, or -1 if the file lacks the column.
	index [columnCount]int
	// scale is the size of each column's unit, in cores or bytes.
	scale [columnCount]float64
	// width is the number of fields in the header. Any further field of a row must be empty.
	// required is the number of fields that a row needs in order to reach every required column.
	width, required int
	// wholePods is whether there is no column for the container, as in kubectl top without --containers.
	wholePods bool
	// timeFields is the number of leading fields that hold a row's time. It is 0 unless the header itself starts with a time.
	timeFields int
}

// newLayout reads a header. If a required column is missing or repeated, it returns an error together with the partial layout.
func newLayout(fields []string) (*layout, error) {
	l := &layout{width: len(fields)}
	for c := range columnCount {
		l.index[c] = -1
	}
	ownNamesErr := l.assign(fields, false)
	aliasesErr := l.assign(fields, true)
	l.fillIn(fields)
	var missing []string
	for c := range requiredColumns {
		l.required = max(l.required, l.index[c]+1)
		if l.index[c] < 0 && (c != container || !l.wholePods) {
			missing = append(missing, c.String())
		}
	}
	if len(missing) > 0 {
		return l, fmt.Errorf("the header lacks %s", strings.Join(missing, ", "))
	}
	return l, cmp.Or(ownNamesErr, aliasesErr)
}

// assign finds the columns that the fields name: by their own names, or if aliases is set, by their other names. It
// keeps the columns that an earlier call found, and returns an error if two fields name one column.
func (l *layout) assign(fields []string, aliases bool) (repeated error) {
	placed := l.index
	for i, field := range fields {
		h := parseHeading(field)
		if h.column == columnCount || h.alias != aliases || placed[h.column] >= 0 {
			continue
		}
		// The columns after oomKills, which are date and name, may be repeated. The last such field is used.
		if first := l.index[h.column]; first >= 0 && h.column <= oomKills {
			repeated = fmt.Errorf("the header has the column %s twice, as %s and %s",
				h.column, quote(fields[first]), quote(field))
		}
		l.index[h.column] = i
		l.scale[h.column] = h.scale
	}
	return repeated
}

// fillIn lets other fields stand in for missing columns: kubectl top's NAME for the container or the pod, and a date
// or a leading time for the timestamp.
func (l *layout) fillIn(fields []string) {
	switch {
	case l.index[name] < 0 || l.index[container] >= 0:
	case l.index[pod] >= 0:
		l.index[container] = l.index[name]
	default:
		l.index[pod] = l.index[name]
		l.wholePods = true
	}
	// If there is no timestamp column, the date column is used as the timestamp. The date stays a separate column
	// only beside a timestamp that is named by an alias, such as "time", which may hold only the time of day.
	switch at := l.index[timestamp]; {
	case at < 0:
		l.index[timestamp] = l.index[date]
		l.index[date] = -1
	case !parseHeading(fields[at]).alias:
		l.index[date] = -1
	}
	// A loop around kubectl top puts the time before each line, and so before the header too.
	first := slices.IndexFunc(fields, func(field string) bool { return parseHeading(field).column != columnCount })
	if l.index[timestamp] < 0 && first > 0 {
		if _, err := parseTime(joinTime(fields[:first])); err == nil {
			l.index[timestamp] = 0
			l.timeFields = first
		}
	}
}

// joinTime joins the fields of a time that contains spaces, and removes any brackets around it.
func joinTime(fields []string) string { return strings.Trim(strings.Join(fields, " "), " []") }

// knownColumns counts the columns that the header has.
func (l *layout) knownColumns() int {
	return len(slices.DeleteFunc(slices.Clone(l.index[:]), func(i int) bool { return i < 0 }))
}

// headerWindow is how many bytes at the start of a file are searched for the header. Titles and comments may come before it.
const headerWindow = 64 << 10

// findHeader tries each line with each separator until one gives a complete header. It returns the rest of the file.
// If there is no header, the error is about the line that came closest.
func findHeader(file *bufio.Reader) (io.Reader, *layout, error) {
	head, err := file.Peek(headerWindow)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	if bytes.Contains(head, []byte("\r")) && !bytes.Contains(head, []byte("\n")) {
		return findHeader(bufio.NewReaderSize(macLines{file}, headerWindow))
	}
	problem := errors.New("no header found")
	mostKnown := 1
	offset, number := 0, 0
	for line := range bytes.Lines(head) {
		offset += len(line)
		number++
		for _, separator := range ",;\t| " {
			reader := csv.NewReader(bytes.NewReader(bytes.TrimLeft(line, "#")))
			reader.Comma = separator
			reader.LazyQuotes = true
			reader.TrimLeadingSpace = separator != '\t'
			fields, _ := reader.Read() // A line that is not valid CSV gives no fields, and so is not the header.
			l, err := newLayout(fields)
			if err == nil {
				l.separator = separator
				l.line = number
				_, err := file.Discard(offset)
				return file, l, err
			}
			if l.knownColumns() > mostKnown {
				problem = fmt.Errorf("line %d: %w", number, err)
				mostKnown = l.knownColumns()
			}
		}
	}
	return nil, nil, fmt.Errorf("%w; expected the columns timestamp,namespace,pod,container,cpu_cores,memory_bytes", problem)
}

// macLines turns carriage returns into newlines, for the format that spreadsheets call "CSV (Macintosh)".
type macLines struct{ io.Reader }

func (m macLines) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}
