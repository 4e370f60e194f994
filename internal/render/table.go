package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

// gutter is the space before each column in a terminal.
const gutter = 2

// grid is a table whose first row is its header.
type grid struct {
	rows   [][]string
	right  []bool
	widths []int
}

// table writes rows under headers that are separated by "|". A header that
// starts with ">" aligns its column to the right.
func (p *page) table(header string, rows [][]string) {
	headers := strings.Split(header, "|")
	g := &grid{rows: slices.Concat([][]string{headers}, rows), right: make([]bool, len(headers)), widths: make([]int, len(headers))}
	for i := range headers {
		headers[i], g.right[i] = strings.CutPrefix(headers[i], ">")
	}
	for _, row := range g.rows {
		for i := range row {
			row[i] = p.escape(row[i])
			g.widths[i] = max(g.widths[i], uniseg.StringWidth(row[i]))
		}
	}
	switch p.Format {
	case Markdown:
		p.markdownTable(g)
	case HTML:
		p.htmlTable(g)
	default:
		for i, columns := range g.fit(p.Width) {
			if i > 0 {
				p.gap()
			}
			p.terminalTable(g, columns)
		}
	}
}

// fit splits the columns into parts that are no wider than a window, each with the first column again. It narrows only those that would not fit even so.
func (g *grid) fit(window int) (parts [][]int) {
	total := 0
	for _, width := range g.widths {
		total += gutter + width
	}
	if window == 0 || total <= window {
		window = total
	} else if len(g.widths) > 1 {
		g.widths[0] = max(1, min(g.widths[0], max(window/2, window-2*gutter-slices.Max(g.widths[1:]))))
	}
	parts, room := [][]int{{0}}, window-gutter-g.widths[0]
	for i, left := 1, room; i < len(g.widths); i++ {
		if g.widths[i] = min(g.widths[i], max(1, room-gutter)); gutter+g.widths[i] > left && i > 1 {
			parts, left = append(parts, []int{0}), room
		}
		parts[len(parts)-1], left = append(parts[len(parts)-1], i), left-gutter-g.widths[i]
	}
	return parts
}

// terminalTable continues a cell that is wider than its column on the next lines.
func (p *page) terminalTable(g *grid, columns []int) {
	s := faint
	for _, row := range g.rows {
		rest := slices.Clone(row)
		for more := true; more; {
			var line strings.Builder
			more = false
			for _, i := range columns {
				var cell string
				cell, rest[i] = cut(rest[i], g.widths[i])
				padding := strings.Repeat(" ", max(0, g.widths[i]-uniseg.StringWidth(cell)))
				if more = more || rest[i] != ""; g.right[i] {
					cell, padding = padding, cell
				}
				line.WriteString(strings.Repeat(" ", gutter) + cell + padding)
			}
			p.WriteString(p.styled(s, strings.TrimRight(line.String(), " ")) + "\n")
		}
		s = plain
	}
}

// cut returns as many characters as fit a width, but at least one, and the others.
func cut(text string, width int) (head, rest string) {
	for rest = text; rest != ""; {
		_, after, wide, _ := uniseg.FirstGraphemeClusterInString(rest, -1)
		if width -= wide; width < 0 && rest != text {
			break
		}
		rest = after
	}
	return text[:len(text)-len(rest)], rest
}

func (p *page) markdownTable(g *grid) {
	rule := slices.Repeat([]string{"---"}, len(g.right))
	for i := range g.right {
		if g.right[i] {
			rule[i] = "--:"
		}
	}
	p.gap()
	for _, row := range slices.Insert(g.rows, 1, rule) {
		p.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
}

func (p *page) htmlTable(g *grid) {
	p.WriteString(`<div class="scroll" tabindex="0"><table class="plain">`)
	for r, row := range g.rows {
		p.WriteString("<tr>")
		for i, cell := range row {
			tag, class := "td", ""
			if r == 0 {
				tag = "th"
			}
			if g.right[i] {
				class = "number"
			} else if strings.HasPrefix(cell, " ") {
				class = "inner"
			}
			fmt.Fprintf(&p.Builder, `<%s class="%s">%s</%[1]s>`, tag, class, strings.ReplaceAll(cell, " -&gt; ", " → "))
		}
		p.WriteString("</tr>\n")
	}
	p.WriteString("</table></div>\n")
}
