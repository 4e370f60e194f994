// Package usagecsv reads a usage history from CSV files.
//
// Rows may come in any order, so reading has two stages. The first parses the rows and groups them by hour. The second
// infers the time between samples, and arranges each container's samples in order of time.
// Each stage moves its data to a temporary file once that outgrows a fixed budget of memory.
package usagecsv

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"

	"plimsoll.dev/plimsoll/internal/source/text"
)

// memoryBudget is the most bytes of samples that each stage keeps in memory.
const memoryBudget = 256 << 20

// Read reads files, and stdin for "-", into one history. The caller must close it.
func Read(paths []string, stdin io.Reader) (*History, error) {
	return read(paths, stdin, memoryBudget)
}

func read(paths []string, stdin io.Reader, budget int) (history *History, err error) {
	rows := newRowStore(budget)
	defer func() { err = errors.Join(err, rows.spool.close()) }()
	for _, path := range paths {
		if err := readFile(path, stdin, rows); err != nil {
			return nil, err
		}
	}
	return buildHistory(rows, budget)
}

// readFile adds the rows of one file to a store.
func readFile(path string, stdin io.Reader, into *rowStore) (err error) {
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
	p := parser{layout: layout, dates: dateOrderFinder{rows: into}}
	rowsBefore := into.count
	for r := range records(body, layout) {
		syntax, isSyntax := errors.AsType[*csv.ParseError](r.err)
		switch {
		case isSyntax:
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
	if err := p.finish(); err != nil {
		return err
	}
	if into.count == rowsBefore {
		return fmt.Errorf("%s: there are no samples of containers under the header", name)
	}
	return nil
}

// place is a line of a file.
type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }
