package render

import (
	"fmt"
	"math"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/sizing"
)

// unknown fills a cell whose value is absent.
const unknown = "-"

func cpu(q *resource.Quantity) string    { return amount(cluster.CPU, q) }
func memory(q *resource.Quantity) string { return amount(cluster.Memory, q) }

func amount(r cluster.Resource, q *resource.Quantity) string {
	if q == nil {
		return unknown
	}
	return r.Format(float64(r.Amount(*q)))
}

// change shows a value before and after, or once if it stays.
func change(before, after string) string {
	if before == after {
		return after
	}
	return before + " -> " + after
}

func percent(ratio *float64) string {
	switch {
	case ratio == nil:
		return unknown
	case *ratio > 0 && *ratio < 0.01:
		return fmt.Sprintf("%.2g%%", max(100**ratio, 0.001))
	default:
		return fmt.Sprintf("%.0f%%", 100**ratio)
	}
}

func times(ratio *float64) string {
	if ratio == nil {
		return unknown
	}
	return fmt.Sprintf("%.2fx", *ratio)
}

func number(n int) string { return message.NewPrinter(language.English).Sprint(n) }

// count returns a number with its noun, whose plural must end in a plain s.
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

func money(value float64, currency string) string {
	digits, sign := number(int(math.Round(math.Abs(value)))), ""
	if value <= -0.5 {
		sign = "-"
	}
	if currency == "USD" {
		return sign + "$" + digits
	}
	return sign + digits + " " + currency
}

func priceNote(prices v1alpha1.PriceBasis) string {
	if prices.Default {
		return "OpenCost's default prices"
	}
	return "the policy's prices"
}

func span(d v1alpha1.Duration) string { return sizing.Span(time.Duration(d)) }

func name(ref v1alpha1.ObjectRef) string { return ref.Namespace + "/" + ref.Name }

// list names the first few, and counts the rest.
func (p *page) list(names []string, most int) string {
	shown, more := few(p, names, most)
	if more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), more)
	}
	return strings.Join(shown, ", ")
}

// opening says what was read.
func (p *page) opening(info v1alpha1.ClusterInfo, scope v1alpha1.Scope, coverage *v1alpha1.Coverage) {
	history := "no usage history"
	if coverage != nil {
		history = fmt.Sprintf("%s of usage for %s of the pods", sizing.Span(coverage.To.Sub(coverage.From)), percent(&coverage.Pods))
	}
	if coverage != nil && info.Pods == 0 {
		history = sizing.Span(coverage.To.Sub(coverage.From)) + " of usage"
	}
	text := fmt.Sprintf("%s, %s, %s, %s.", count(info.Nodes, "node"), count(info.Pods, "pod"), count(info.Workloads, "workload"), history)
	if info.Synthetic {
		text = "Synthetic demo cluster: " + text
	}
	skipped := 0
	for _, objects := range info.SkippedKinds {
		skipped += objects
	}
	if skipped > 0 {
		text += fmt.Sprintf(" Skipped %s of other kinds.", count(skipped, "object"))
	}
	if info.SkippedFiles > 0 {
		text += fmt.Sprintf(" Skipped %s.", count(info.SkippedFiles, "other file"))
	}
	if scope != (v1alpha1.Scope{}) {
		text += fmt.Sprintf(" Workloads are limited to %s; nodes and totals are the whole cluster's.",
			strings.Join(strings.Fields(scope.Namespace+" "+strings.ReplaceAll(scope.Selector, " ", "")), " and "))
	}
	p.paragraph("%s", text)
}

func (p *page) findings(findings []v1alpha1.Finding) {
	if len(findings) == 0 {
		return
	}
	p.heading("Findings, worst first")
	const eachRule = 2
	shown := map[string]int{}
	for i, f := range findings {
		if shown[f.Rule]++; p.All || shown[f.Rule] <= eachRule {
			p.bullets(fmt.Sprintf("%s: %s: %s. %s", f.Rule, f.Object, f.Message, f.Fix))
		}
		if more := shown[f.Rule] - eachRule; !p.All && more > 0 && (i+1 == len(findings) || findings[i+1].Rule != f.Rule) {
			p.bullets(fmt.Sprintf("%s: ... and %s more (--all lists them)", f.Rule, number(more)))
			shown[f.Rule] = 0
		}
	}
}

func (p *page) warnings(warnings []string) {
	if len(warnings) > 0 {
		p.heading("Warnings")
		p.bullets(warnings...)
	}
}
