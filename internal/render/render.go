// Package render writes documents for people and for programs.
package render

import (
	"encoding/json"
	"fmt"
	"io"

	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/api/v1alpha1"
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

// Options steers the formats that people read.
type Options struct {
	Format Format
	// All lists every row, where otherwise only the first few would be.
	All bool
	// Width and Colour are a terminal's, and steer only Table. A width of zero is no limit.
	Width  int
	Colour bool
}

// Report writes a report. Its CSV has a row for each group, node and workload.
func Report(w io.Writer, report *v1alpha1.Report, o Options) error {
	if o.Format == CSV {
		return writeCSV(w, reportRecords(report))
	}
	return write(w, report, o, func(p *page) { p.report(report) })
}

// Plan writes a plan. Its CSV has a row for each container and node.
func Plan(w io.Writer, plan *v1alpha1.Plan, o Options) error {
	if o.Format == CSV {
		return writeCSV(w, planRecords(plan))
	}
	return write(w, plan, o, func(p *page) { p.plan(plan) })
}

// Workload writes the explanation of a workload's sizes.
func Workload(w io.Writer, e *v1alpha1.WorkloadExplanation, o Options) error {
	return write(w, e, o, func(p *page) { p.workload(e) })
}

// Node writes the explanation of a node's verdict.
func Node(w io.Writer, e *v1alpha1.NodeExplanation, o Options) error {
	return write(w, e, o, func(p *page) { p.node(e) })
}

func write(w io.Writer, document any, o Options, compose func(*page)) error {
	switch o.Format {
	case JSON:
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(document)
	case YAML:
		text, err := yaml.Marshal(document)
		if err != nil {
			return err
		}
		_, err = w.Write(text)
		return err
	case Table, Markdown:
		o.Colour = o.Colour && o.Format == Table
		p := &page{Options: o}
		compose(p)
		_, err := io.WriteString(w, p.String())
		return err
	default:
		return fmt.Errorf("this document has no %s form", o.Format)
	}
}
