package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

// This file has the tables of Builder, which builds text for a terminal, Markdown or HTML.

// gutter is the number of spaces before each column in a terminal.
const gutter = 2

// grid is a table that is ready to write: its cells are escaped, and its first row is the header.
type grid struct {
	rows [][]string
	// alignRight and widths are by column. A width is in terminal cells.
	alignRight []bool
	widths     []int
}

// Table writes rows under a header such as "NODE|>PODS": "|" separates the columns,
// and a leading ">" aligns a column to the right. It escapes the cells in place.
func (b *Builder) Table(header string, rows [][]string) {
	headers := strings.Split(header, "|")
	g := &grid{
		rows:       slices.Concat([][]string{headers}, rows),
		alignRight: make([]bool, len(headers)),
		widths:     make([]int, len(headers)),
	}
	for i := range headers {
		headers[i], g.alignRight[i] = strings.CutPrefix(headers[i], ">")
	}
	for _, row := range g.rows {
		for i := range row {
			row[i] = b.escape(row[i])
			g.widths[i] = max(g.widths[i], uniseg.StringWidth(row[i]))
		}
	}
	switch b.Format {
	case Markdown:
		b.markdownTable(g)
	case HTML:
		b.htmlTable(g)
	default:
		for i, columns := range g.splitToFit(b.Width) {
			if i > 0 {
				b.Gap()
			}
			b.terminalTable(g, columns)
		}
	}
}

// splitToFit divides the columns into groups that are each no wider than the window, and returns each group's column numbers.
// Every group repeats the first column. A column is narrowed only if it would not fit beside the first. A window of zero is no limit.
func (g *grid) splitToFit(window int) (groups [][]int) {
	total := 0
	for _, width := range g.widths {
		total += gutter + width
	}
	if window == 0 || total <= window {
		window = total
	} else if len(g.widths) > 1 {
		// The first column may take half the window, or more if the widest of the others still fits.
		besideWidest := window - 2*gutter - slices.Max(g.widths[1:])
		g.widths[0] = max(1, min(g.widths[0], max(window/2, besideWidest)))
	}
	room := window - gutter - g.widths[0]
	group := []int{0}
	left := room
	for i := 1; i < len(g.widths); i++ {
		g.widths[i] = min(g.widths[i], max(1, room-gutter))
		if gutter+g.widths[i] > left && len(group) > 1 {
			groups = append(groups, group)
			group = []int{0}
			left = room
		}
		group = append(group, i)
		left -= gutter + g.widths[i]
	}
	return append(groups, group)
}

// terminalTable writes some of a grid's columns. A cell that is wider than its column continues on the next lines.
func (b *Builder) terminalTable(g *grid, columns []int) {
	s := Faint // for the header
	for _, row := range g.rows {
		rest := slices.Clone(row)
		for more := true; more; {
			var line strings.Builder
			more = false
			for _, i := range columns {
				var cell string
				cell, rest[i] = cut(rest[i], g.widths[i])
				padding := strings.Repeat(" ", max(0, g.widths[i]-uniseg.StringWidth(cell)))
				more = more || rest[i] != ""
				if g.alignRight[i] {
					cell, padding = padding, cell
				}
				line.WriteString(strings.Repeat(" ", gutter) + cell + padding)
			}
			b.WriteString(b.styled(s, strings.TrimRight(line.String(), " ")) + "\n")
		}
		s = Plain
	}
}

// cut splits text after as many characters as fit in a width, but after at least one.
func cut(text string, width int) (head, rest string) {
	rest = text
	for rest != "" {
		_, after, wide, _ := uniseg.FirstGraphemeClusterInString(rest, -1)
		width -= wide
		if width < 0 && rest != text {
			break
		}
		rest = after
	}
	return text[:len(text)-len(rest)], rest
}

func (b *Builder) markdownTable(g *grid) {
	rule := slices.Repeat([]string{"---"}, len(g.alignRight))
	for i := range g.alignRight {
		if g.alignRight[i] {
			rule[i] = "--:"
		}
	}
	b.Gap()
	for _, row := range slices.Insert(g.rows, 1, rule) {
		b.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
}

// htmlTable uses the classes of the HTML page's style sheet. A cell that starts with a space is an inner row, such as a container.
func (b *Builder) htmlTable(g *grid) {
	b.WriteString(`<div class="scroll" tabindex="0"><table class="plain">`)
	for r, row := range g.rows {
		b.WriteString("<tr>")
		for i, cell := range row {
			tag := "td"
			class := ""
			if r == 0 {
				tag = "th"
			}
			if g.alignRight[i] {
				class = "number"
			} else if strings.HasPrefix(cell, " ") {
				class = "inner"
			}
			fmt.Fprintf(&b.Builder, `<%s class="%s">%s</%[1]s>`, tag, class, strings.ReplaceAll(cell, " -&gt; ", " → "))
		}
		b.WriteString("</tr>\n")
	}
	b.WriteString("</table></div>\n")
}
