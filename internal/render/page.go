package render

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// lineWidth is where prose wraps in a terminal.
	lineWidth = 100
	// fewRows is how many rows of a long table are shown without --all.
	fewRows = 10
)

// page builds text for a terminal, or Markdown. Everything written to it is
// escaped, so a name from the input stays text.
type page struct {
	strings.Builder
	markdown bool
	all      bool
}

// Printable replaces the characters that would steer a terminal, or hide or reorder the text around them.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || (r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

var markup = strings.NewReplacer(`\`, `\\`, "|", `\|`, "&", "&amp;", "<", "&lt;", ">", "&gt;", "*", `\*`, "_", `\_`, "`", "\\`", "[", `\[`, "~", `\~`)

func (p *page) escape(text string) string {
	if text = Printable(text); p.markdown {
		return markup.Replace(text)
	}
	return text
}

// gap separates blocks with one empty line.
func (p *page) gap() {
	if p.Len() > 0 && !strings.HasSuffix(p.String(), "\n\n") {
		p.WriteString("\n")
	}
}

func (p *page) heading(format string, args ...any) {
	p.gap()
	if text := p.escape(fmt.Sprintf(format, args...)); p.markdown {
		p.WriteString("## " + text + "\n\n")
	} else {
		p.WriteString(text + "\n")
	}
}

func (p *page) paragraph(format string, args ...any) {
	p.gap()
	p.wrap("", "", fmt.Sprintf(format, args...))
}

// note is a paragraph that belongs to the block above.
func (p *page) note(format string, args ...any) {
	if p.markdown {
		p.paragraph(format, args...)
		return
	}
	p.wrap("  ", "  ", fmt.Sprintf(format, args...))
}

func (p *page) bullets(items ...string) {
	for _, item := range items {
		p.item("-", item)
	}
}

func (p *page) steps(items ...string) {
	for i, item := range items {
		p.item(fmt.Sprintf("%d.", i+1), item)
	}
}

func (p *page) item(marker, text string) {
	if !p.markdown {
		marker = "  " + marker
	}
	p.wrap(marker+" ", strings.Repeat(" ", len(marker)+1), text)
}

func (p *page) wrap(first, indent, text string) {
	line := first
	for i, word := range strings.Fields(p.escape(text)) {
		switch {
		case i == 0:
		case !p.markdown && utf8.RuneCountInString(line+word) >= lineWidth:
			p.WriteString(line + "\n")
			line = indent
		default:
			line += " "
		}
		line += word
	}
	p.WriteString(line + "\n")
}

// few returns the first items, and how many that leaves out.
func few[T any](p *page, items []T, count int) (shown []T, more int) {
	if p.all || len(items) <= count+1 {
		return items, 0
	}
	return items[:count], len(items) - count
}

func (p *page) more(count int) {
	if count > 0 {
		p.note("... and %d more (--all lists them)", count)
	}
}

// table writes rows under headers that are separated by "|". A header that
// starts with ">" aligns its column to the right.
func (p *page) table(header string, rows [][]string) {
	headers := strings.Split(header, "|")
	right := make([]bool, len(headers))
	for i := range headers {
		headers[i], right[i] = strings.CutPrefix(headers[i], ">")
	}
	rows = slices.Concat([][]string{headers}, rows)
	widths := make([]int, len(headers))
	for _, row := range rows {
		for i := range row {
			row[i] = p.escape(row[i])
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	if p.markdown {
		p.markdownTable(rows, right)
		return
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			if right[i] {
				fmt.Fprintf(&line, "  %*s", widths[i], cell)
			} else {
				fmt.Fprintf(&line, "  %-*s", widths[i], cell)
			}
		}
		p.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
}

func (p *page) markdownTable(rows [][]string, right []bool) {
	rule := slices.Repeat([]string{"---"}, len(right))
	for i := range right {
		if right[i] {
			rule[i] = "--:"
		}
	}
	p.gap()
	for _, row := range slices.Insert(rows, 1, rule) {
		p.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
}
