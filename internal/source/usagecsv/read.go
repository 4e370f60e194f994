// Package usagecsv reads a usage history from CSV files.
//
// Rows may come in any order, so they are first sorted into hours, and then
// laid out on a grid as blocks of columns. Both stages spill to a temporary
// file once they outgrow a fixed budget of memory.
package usagecsv

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/text"
)

// memoryBudget is the most bytes that each stage holds before it spills.
const memoryBudget = 256 << 20

// Read reads files, and stdin for "-", into one history. The caller must close it.
func Read(paths []string, stdin io.Reader) (*History, error) {
	return read(paths, stdin, memoryBudget)
}

func read(paths []string, stdin io.Reader, budget int) (history *History, err error) {
	rows := newRows(budget)
	defer func() { err = errors.Join(err, rows.spool.close()) }()
	for _, path := range paths {
		if err := readFile(path, stdin, rows); err != nil {
			return nil, err
		}
	}
	return layOut(rows, budget)
}

func readFile(path string, stdin io.Reader, into *rows) (err error) {
	name := text.Name(path)
	file, err := text.Open(path, stdin)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	body, layout, err := findHeader(bufio.NewReaderSize(file, headerWindow))
	if err != nil {
		return fmt.Errorf("%s: %w", name, text.Cause(err))
	}
	p, before := parser{layout: layout, dates: orderFinder{rows: into}}, into.count
	for r := range records(body, layout) {
		syntax, garbled := errors.AsType[*csv.ParseError](r.err)
		switch {
		case garbled:
			return fmt.Errorf("%s:%d: %w", name, layout.line+syntax.StartLine, syntax.Err)
		case errors.Is(r.err, errLongRow):
			return fmt.Errorf("%s:%d: %w", name, max(layout.line, p.at.line)+1, r.err)
		case r.err != nil:
			return fmt.Errorf("%s: %w", name, text.Cause(r.err))
		}
		p.at = place{name, layout.line + r.line}
		if err := p.parse(r.fields); err != nil {
			return fmt.Errorf("%s: %w", p.at, err)
		}
	}
	if err := cmp.Or(p.dates.finish(), p.marks[cpuCores].check(cpuCores, layout.separator), p.marks[memoryBytes].check(memoryBytes, layout.separator)); err != nil {
		return err
	}
	if into.count == before {
		return fmt.Errorf("%s: there are no samples of containers under the header", name)
	}
	return nil
}

const maxNameBytes = 2048

// place is a line of a file.
type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

var timeOfDay = regexp.MustCompile(`^\d{1,2}:\d{2}`)

// parser turns one file's records into rows.
type parser struct {
	*layout
	dates orderFinder
	marks [columns]marks
	at    place
	// Rows that share a time often follow one another.
	lastTime  string
	lastStamp stamp
}

func (p *parser) parse(fields []string) error {
	last := len(fields) - 1
	for last >= 0 && strings.TrimSpace(fields[last]) == "" {
		last--
	}
	switch {
	case last < 0:
		return nil
	case last >= p.width && p.separator == ',':
		return fmt.Errorf("the row has %d fields and the header %d; a decimal comma needs quotes or another separator", last+1, p.width)
	case last >= p.width || len(fields) < p.required:
		return fmt.Errorf("the row has %d fields and the header %d", len(fields), p.width)
	}
	field := func(c column) string {
		if i := p.index[c]; i >= 0 && i < len(fields) {
			return strings.TrimSpace(fields[i])
		}
		return ""
	}

	written := field(timestamp)
	if p.timeFields > 0 {
		written = joinTime(fields[:p.timeFields])
	}
	if day := field(date); day != "" && timeOfDay.MatchString(written) {
		written = day + " " + written
	}
	// No namespace has a capital letter, and a header whose own time is a real one must not pass for a row.
	if field(namespace) == "NAMESPACE" {
		return p.checkRepeatedHeader(fields)
	}
	if written != p.lastTime || written == "" {
		parsed, err := parseTime(written)
		if err != nil && slices.ContainsFunc(fields, func(f string) bool { return parseHeading(f).column == cpuCores }) {
			return p.checkRepeatedHeader(fields)
		}
		if err != nil {
			return fmt.Errorf("timestamp: %w", err)
		}
		p.lastTime, p.lastStamp = written, parsed
	}
	series := usage.Series{
		Namespace: field(namespace), Pod: field(pod), Container: field(container),
		Node: field(node), OwnerKind: field(ownerKind), OwnerName: field(ownerName),
	}
	switch {
	case series.Namespace == "":
		return errors.New("namespace is empty")
	case series.Pod == "":
		return errors.New("pod is empty")
	case len(series.Namespace)+len(series.Pod)+len(series.Container)+len(series.Node)+len(series.OwnerKind)+len(series.OwnerName) > maxNameBytes:
		return fmt.Errorf("its names have over %d bytes, which no Kubernetes object's do", maxNameBytes)
	case (series.Container == "" && !p.wholePods) || series.Container == "POD":
		return nil // cAdvisor's rows for the whole pod and its sandbox would count usage twice
	}
	r := waitingRow{series: series, stamp: p.lastStamp, at: p.at}
	for i, c := range valueColumns() {
		text := field(c)
		if isSmallUnit(c, p.scale[c]) {
			text = p.marks[c].read(text, p.separator, p.at)
		}
		var err error
		if r.values[i], err = parseValue(text, c, p.scale[c]); err != nil {
			return fmt.Errorf("%s: %w", c, err)
		}
	}
	return p.dates.add(r, written)
}

// checkRepeatedHeader lets files be joined with cat, if their columns agree.
func (p *parser) checkRepeatedHeader(fields []string) error {
	if repeated, _ := newLayout(fields); repeated.index != p.index || repeated.scale != p.scale {
		return errors.New("a second header has other columns than the first; give each file its own --usage")
	}
	return nil
}
