package render

import (
	"cmp"
	"fmt"
	"html"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

const (
	// lineWidth is where prose wraps, unless the terminal is narrower.
	lineWidth = 100
	// fewRows is how many rows of a long table are shown without --all.
	fewRows = 10
)

// page builds text for a terminal, Markdown or a part of an HTML page.
// Everything written to it is escaped, so a name from the input stays text.
type page struct {
	strings.Builder
	Options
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
	switch text = Printable(text); p.Format {
	case Markdown:
		return markup.Replace(text)
	case HTML:
		return html.EscapeString(text)
	default:
		return text
	}
}

// style is a terminal's code for one. It only ever repeats what the words say.
type style string

const plain, strong, faint, good, bad style = "", "1", "2", "1;32", "1;31"

func (p *page) styled(s style, text string) string {
	if !p.Colour || s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// gap separates blocks with one empty line.
func (p *page) gap() {
	if p.Len() > 0 && !strings.HasSuffix(p.String(), "\n\n") {
		p.WriteString("\n")
	}
}

func (p *page) element(tag, text string) {
	fmt.Fprintf(&p.Builder, "<%s>%s</%[1]s>\n", tag, p.escape(text))
}

func (p *page) heading(format string, args ...any) { p.headingIn(strong, format, args...) }

func (p *page) headingIn(s style, format string, args ...any) {
	switch p.gap(); p.Format {
	case Markdown:
		p.WriteString("## " + p.escape(fmt.Sprintf(format, args...)) + "\n\n")
	case HTML:
		p.element("h3", fmt.Sprintf(format, args...))
	default:
		p.wrap(s, "", "", fmt.Sprintf(format, args...))
	}
}

func (p *page) paragraph(format string, args ...any) { p.paragraphIn(plain, format, args...) }

func (p *page) paragraphIn(s style, format string, args ...any) {
	if p.gap(); p.Format == HTML {
		p.element("p", fmt.Sprintf(format, args...))
		return
	}
	p.wrap(s, "", "", fmt.Sprintf(format, args...))
}

// note is a paragraph that belongs to the block above.
func (p *page) note(format string, args ...any) {
	if p.Format != Table {
		p.paragraph(format, args...)
		return
	}
	p.wrap(plain, "  ", "  ", fmt.Sprintf(format, args...))
}

func (p *page) bullets(items ...string) { p.items("ul", items) }

func (p *page) steps(items ...string) { p.items("ol", items) }

func (p *page) items(tag string, items []string) {
	if p.Format == HTML {
		p.WriteString("<" + tag + ">")
		defer p.WriteString("</" + tag + ">")
	}
	for i, text := range items {
		marker := "-"
		if tag == "ol" {
			marker = fmt.Sprintf("%d.", i+1)
		}
		if p.Format == Table {
			marker = "  " + marker
		}
		if p.Format == HTML {
			p.element("li", text)
		} else {
			p.wrap(plain, marker+" ", strings.Repeat(" ", len(marker)+1), text)
		}
	}
}

func (p *page) wrap(s style, first, indent, text string) {
	line, width := first, min(lineWidth, cmp.Or(p.Width, lineWidth))
	for i, word := range strings.Fields(p.escape(text)) {
		switch {
		case i == 0:
		case p.Format == Table && uniseg.StringWidth(line+word) >= width:
			p.WriteString(p.styled(s, line) + "\n")
			line = indent
		default:
			line += " "
		}
		line += word
	}
	p.WriteString(p.styled(s, line) + "\n")
}

// few returns the first items, and how many that leaves out.
func few[T any](p *page, items []T, count int) (shown []T, more int) {
	if p.All || len(items) <= count+1 {
		return items, 0
	}
	return items[:count], len(items) - count
}

func (p *page) more(count int) {
	if count > 0 {
		p.note("... and %d more (--all lists them)", count)
	}
}
