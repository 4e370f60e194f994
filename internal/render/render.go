// Package render has what every output shares: the formats, JSON and YAML, and a Builder of headings, lists and tables.
//
// Each kind of output is a subpackage: terminal, htmlpage, runbook, spreadsheet and sarif.
// What several of them say in the same words is in wording (phrases) and section (whole blocks).
package render

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"

	"sigs.k8s.io/yaml"
)

// Format is a way to write a document.
type Format string

// The formats.
const (
	Table    Format = "table"
	JSON     Format = "json"
	YAML     Format = "yaml"
	CSV      Format = "csv"
	Markdown Format = "markdown"
	SARIF    Format = "sarif"
	HTML     Format = "html"
)

// The names of the files at the top of the folder that plan --out writes. The outputs refer to each other by these names.
const (
	PlanFile    = "plan.json"
	RunbookFile = "runbook.md"
	PageFile    = "plan.html"
)

// Options control the formats that people read.
type Options struct {
	Format Format
	// All lists every row, where otherwise only the first few would be.
	All bool
	// Width and Colour describe a terminal, and apply only to Table. A width of zero is no limit.
	Width  int
	Colour bool
}

// Write writes a document as JSON or YAML, or else as the text or Markdown that compose builds.
func Write(w io.Writer, document any, o Options, compose func(*Builder)) error {
	switch o.Format {
	case JSON:
		return WriteJSON(w, document)
	case YAML:
		text, err := yaml.Marshal(document)
		if err != nil {
			return err
		}
		_, err = w.Write(text)
		return err
	case Table, Markdown:
		b := NewBuilder(o)
		compose(b)
		_, err := io.WriteString(w, b.String())
		return err
	default:
		return fmt.Errorf("this document has no %s form", o.Format)
	}
}

// WriteJSON writes a document as indented JSON.
func WriteJSON(w io.Writer, document any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

// Printable replaces the characters that could send commands to a terminal, or hide or reorder the text around them.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || (r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
