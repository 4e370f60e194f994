package render

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html/template"
	"io"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
)

// Sheet is all that the HTML page shows. Only Report and Sketch are required.
//
// The answer and the prose are written here. Lists and charts are drawn in the browser, from
// compressed data and a page at a time, which keeps the largest cluster's file small and quick.
type Sheet struct {
	Report *v1alpha1.Report
	Sketch *audit.Sketch
	Plan   *v1alpha1.Plan
	// Rehearsal is one that was asked for, and Own the plan's own.
	Rehearsal, Own *v1alpha1.Rehearsal
	Sweep          *v1alpha1.Sweep
	// SweptPlan is whether that had a plan's sizes.
	SweptPlan bool
}

//go:embed sheet
var sheetFiles embed.FS

// Write writes one file that needs no other, and that its own policy keeps from the network.
func (s *Sheet) Write(w io.Writer) error {
	var problems error
	read := func(names ...string) (text string) {
		for _, name := range names {
			content, err := sheetFiles.ReadFile("sheet/" + name)
			text, problems = text+string(content), errors.Join(problems, err)
		}
		return text
	}
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	css, script := read("page.css"), read("dom.js", "list.js", "chart.js", "nodes.js", "workloads.js", "risk.js", "main.js")
	layout, parseErr := template.New("").Parse(read("page.html"))
	data, dataErr := packed(s.data())
	if err := errors.Join(problems, parseErr, dataErr); err != nil {
		return err
	}
	var whole bytes.Buffer
	err := layout.Execute(&whole, map[string]any{
		"Sheet": s, "Answer": s.answer(), "Prose": s.prose(),
		"Policy": "default-src 'none'; img-src data:; style-src " + hash(css) + "; script-src " + hash(script),
		"Style":  template.CSS(css), "Script": template.JS(script),
		"Data": template.HTML(`<script type="application/gzip" id="data">` + data + "</script>"),
	})
	if err == nil {
		_, err = whole.WriteTo(w)
	}
	return err
}

// packed returns JSON, gzipped, in base64.
func packed(value any) (string, error) {
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	err := errors.Join(json.NewEncoder(zipped).Encode(value), zipped.Close())
	return base64.StdEncoding.EncodeToString(data.Bytes()), err
}

// prose returns the parts that are worded as in the terminal, by their names in the template.
func (s *Sheet) prose() map[string]template.HTML {
	parts := map[string]template.HTML{}
	for name, compose := range map[string]func(*page){
		"Opening": s.opening,
		"Progress": func(p *page) {
			if s.Report.Progress != nil {
				p.progress(s.Report.Progress, s.Report.Prices.Currency)
			}
		},
		"Totals": s.totals, "Rehearsal": s.rehearsal, "Gaps": s.gaps,
		"Risks": func(p *page) {
			if s.Plan != nil {
				p.planRisks(s.Plan)
				p.planProposals(s.Plan)
			}
		},
	} {
		p := &page{Options: Options{Format: HTML}}
		compose(p)
		parts[name] = template.HTML(p.String())
	}
	return parts
}

func (s *Sheet) opening(p *page) {
	p.opening(s.Report.Cluster, s.Report.Scope, s.Report.Coverage)
	if s.Rehearsal != nil {
		p.scenario(s.Rehearsal.Scenario)
	}
	if s.Sweep != nil && s.SweptPlan {
		p.note("The sweep has the plan's sizes. The nodes and workloads below are today's.")
	}
}

func (s *Sheet) totals(p *page) {
	if s.asPlanned() {
		p.planTotals(s.Plan)
		return
	}
	if p.ratioTable(s.Report.Total.Load); s.Rehearsal != nil {
		p.note("The plan or the cluster has changed since the plan was made. The rehearsal played both as they are now. " +
			"Where this page says what else the plan leads to, that is as it was first worked out.")
	}
}

func (s *Sheet) rehearsal(p *page) {
	switch {
	case s.Sweep != nil:
		p.sweepResult(s.Sweep)
	case s.Rehearsal != nil:
		p.comparison(s.Rehearsal)
	case s.Plan != nil && s.Plan.Rehearsal != nil:
		p.planVerdict(s.Plan)
		p.note("An incident is expected, and not new, if today's cluster has it too.")
	}
}

// played returns the rehearsal whose timeline is shown, or nil.
func (s *Sheet) played() *v1alpha1.Rehearsal { return cmp.Or(s.Rehearsal, s.Own) }

func (s *Sheet) gaps(p *page) {
	unseen, warnings := []string{"Spikes between samples, and growth that has not happened yet."}, s.Report.Warnings
	if c := s.Report.Coverage; c != nil {
		p.heading("The history")
		p.coverage(c)
		p.note("%s of its steps have a sample, and %s of the running pods.", percent(&c.Sampled), percent(&c.Pods))
	} else {
		unseen = []string{"Usage, of which there is no history. Add --prometheus or --usage."}
	}
	if r := s.played(); r != nil {
		unseen, warnings = r.Unseen, r.Warnings
	} else if s.Sweep != nil {
		unseen, warnings = s.Sweep.Unseen, s.Sweep.Warnings
	}
	p.heading("What it cannot show")
	p.bullets(unseen...)
	p.warnings(warnings)
	if workloads, findings := len(s.Report.Workloads), len(s.Report.Findings); max(workloads, findings) > mostRows {
		p.note("Of %s and %s, this page has the %s of each that matter most. Use -n for a namespace's, or -o json for all.",
			count(workloads, "workload"), count(findings, "finding"), number(mostRows))
	}
	p.note("Money is at %s, for a month of 730 hours.", priceNote(s.Report.Prices))
}
