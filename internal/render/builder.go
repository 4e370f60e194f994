package render

import (
	"cmp"
	"fmt"
	"html"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	// lineWidth is the column at which prose wraps, unless the terminal is narrower.
	lineWidth = 100
	// FewRows is how many rows of a long table or list are shown without --all.
	FewRows = 10
)

// Builder builds text for a terminal, Markdown, or a fragment of HTML, according to its Format.
// Its methods escape their text, so that a name from the input cannot become markup. WriteString does not.
type Builder struct {
	strings.Builder
	Options
}

// NewBuilder returns an empty Builder. Colour is used only in the Table format.
func NewBuilder(o Options) *Builder {
	o.Colour = o.Colour && o.Format == Table
	return &Builder{Options: o}
}

var markdownEscaper = strings.NewReplacer(
	`\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`, "`", "\\`", "[", `\[`, "~", `\~`,
	"&", "&amp;", "<", "&lt;", ">", "&gt;",
)

func (b *Builder) escape(text string) string {
	text = Printable(text)
	switch b.Format {
	case Markdown:
		return markdownEscaper.Replace(text)
	case HTML:
		return html.EscapeString(text)
	default:
		return text
	}
}

// Style is the parameter of an ANSI escape code for colour or weight.
// A style must only repeat what the words say, because most output has no colour.
type Style string

// The styles.
const (
	Plain  Style = ""
	Strong Style = "1"
	Faint  Style = "2"
	Good   Style = "1;32"
	Bad    Style = "1;31"
)

func (b *Builder) styled(s Style, text string) string {
	if !b.Colour || s == Plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// Gap ends a block with one empty line, unless there is one already.
func (b *Builder) Gap() {
	if b.Len() > 0 && !strings.HasSuffix(b.String(), "\n\n") {
		b.WriteString("\n")
	}
}

// element writes text as one HTML element.
func (b *Builder) element(tag, text string) {
	fmt.Fprintf(&b.Builder, "<%s>%s</%[1]s>\n", tag, b.escape(text))
}

// Heading starts a section.
func (b *Builder) Heading(format string, args ...any) { b.StyledHeading(Strong, format, args...) }

// StyledHeading starts a section, with a style for a terminal.
func (b *Builder) StyledHeading(s Style, format string, args ...any) {
	b.Gap()
	switch b.Format {
	case Markdown:
		b.WriteString("## " + b.escape(fmt.Sprintf(format, args...)) + "\n\n")
	case HTML:
		b.element("h3", fmt.Sprintf(format, args...))
	default:
		b.wrap(s, "", "", fmt.Sprintf(format, args...))
	}
}

// Paragraph writes a block of prose.
func (b *Builder) Paragraph(format string, args ...any) { b.StyledParagraph(Plain, format, args...) }

// StyledParagraph writes a block of prose, with a style for a terminal.
func (b *Builder) StyledParagraph(s Style, format string, args ...any) {
	b.Gap()
	if b.Format == HTML {
		b.element("p", fmt.Sprintf(format, args...))
		return
	}
	b.wrap(s, "", "", fmt.Sprintf(format, args...))
}

// Note writes prose that belongs to the block above. A terminal shows it indented, with no empty line before it.
func (b *Builder) Note(format string, args ...any) {
	if b.Format != Table {
		b.Paragraph(format, args...)
		return
	}
	b.wrap(Plain, "  ", "  ", fmt.Sprintf(format, args...))
}

// Bullets writes an unordered list.
func (b *Builder) Bullets(items ...string) { b.items("ul", items) }

// Numbered writes an ordered list.
func (b *Builder) Numbered(items ...string) { b.items("ol", items) }

// items writes a list. The tag is that of HTML: "ul" or "ol".
func (b *Builder) items(tag string, items []string) {
	if b.Format == HTML {
		b.WriteString("<" + tag + ">")
		defer b.WriteString("</" + tag + ">")
	}
	for i, text := range items {
		marker := "-"
		if tag == "ol" {
			marker = fmt.Sprintf("%d.", i+1)
		}
		if b.Format == Table {
			marker = "  " + marker
		}
		if b.Format == HTML {
			b.element("li", text)
		} else {
			b.wrap(Plain, marker+" ", strings.Repeat(" ", len(marker)+1), text)
		}
	}
}

// Labelled writes text for a terminal after a label, with the later lines indented to the width of the label.
func (b *Builder) Labelled(label, text string) {
	b.wrap(Plain, label, strings.Repeat(" ", len(label)), text)
}

// wrap writes text after the prefix first. In the Table format it breaks long lines, and starts each later line with indent.
func (b *Builder) wrap(s Style, first, indent, text string) {
	line := first
	width := min(lineWidth, cmp.Or(b.Width, lineWidth))
	for i, word := range strings.Fields(b.escape(text)) {
		switch {
		case i == 0:
		case b.Format == Table && uniseg.StringWidth(line+word) >= width:
			b.WriteString(b.styled(s, line) + "\n")
			line = indent
		default:
			line += " "
		}
		line += word
	}
	b.WriteString(b.styled(s, line) + "\n")
}

// Few returns the first limit items, and how many that leaves out. It returns every item
// with --all, and when only one would be left out, because that takes no more room than saying so.
func Few[T any](b *Builder, items []T, limit int) (shown []T, more int) {
	if b.All || len(items) <= limit+1 {
		return items, 0
	}
	return items[:limit], len(items) - limit
}

// More says how many items Few has left out, if any.
func (b *Builder) More(omitted int) {
	if omitted > 0 {
		b.Note("... and %d more (--all lists them)", omitted)
	}
}

// JoinFew joins the first few names with commas, and counts the rest.
func (b *Builder) JoinFew(names []string, most int) string {
	shown, more := Few(b, names, most)
	if more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), more)
	}
	return strings.Join(shown, ", ")
}

// Section writes a heading and the first few items as bullets. It writes nothing if there are no items.
func (b *Builder) Section(title string, items []string) {
	if len(items) == 0 {
		return
	}
	shown, more := Few(b, items, FewRows)
	b.Heading("%s", title)
	b.Bullets(shown...)
	b.More(more)
}
