package render_test

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"plimsoll.dev/plimsoll/internal/render"
)

func TestEachFormatEscapesItsOwnMarkup(t *testing.T) {
	for format, want := range map[render.Format]string{
		render.Table:    "<b>|*\uFFFD[2J\n",
		render.Markdown: "&lt;b&gt;\\|\\*\uFFFD\\[2J\n",
		render.HTML:     "<p>&lt;b&gt;|*\uFFFD[2J</p>\n",
	} {
		b := render.NewBuilder(render.Options{Format: format})
		b.Paragraph("%s", "<b>|*\x1b[2J")
		if got := b.String(); got != want {
			t.Errorf("%s: got %q, want %q", format, got, want)
		}
	}
}

func TestOnlyATerminalGetsColour(t *testing.T) {
	for format, want := range map[render.Format]bool{render.Table: true, render.Markdown: false, render.HTML: false} {
		b := render.NewBuilder(render.Options{Format: format, Colour: true})
		b.StyledParagraph(render.Bad, "Unsafe")
		if got := strings.Contains(b.String(), "\x1b"); got != want {
			t.Errorf("%s: got %q", format, b.String())
		}
	}
}

func TestJoinFew(t *testing.T) {
	for _, tt := range []struct {
		names string
		all   bool
		want  string
	}{
		{"a b", false, "a, b"},
		{"a b c", false, "a, b, c"}, // One more name is no longer than saying that it is left out.
		{"a b c d", false, "a, b and 2 more"},
		{"a b c d", true, "a, b, c, d"},
	} {
		if got := render.NewBuilder(render.Options{All: tt.all}).JoinFew(strings.Fields(tt.names), 2); got != tt.want {
			t.Errorf("got %q, want %q", got, tt.want)
		}
	}
}

func TestATableFitsTheWindow(t *testing.T) {
	for _, tt := range []struct {
		name  string
		width int
		want  string
	}{
		{"no limit", 0, "  NODE  PODS  REASON\n  n1       7  too-large\n"},
		{"split, with the first column repeated", 18, "  NODE  PODS\n  n1       7\n\n  NODE  REASON\n  n1    too-large\n"},
		{"a cell continues on the next line", 14, "  NODE  PODS\n  n1       7\n\n  NODE  REASON\n  n1    too-la\n        rge\n"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := render.NewBuilder(render.Options{Format: render.Table, Width: tt.width})
			b.Table("NODE|>PODS|REASON", [][]string{{"n1", "7", "too-large"}})
			if diff := cmp.Diff(tt.want, b.String()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWriteRefusesAFormatThatItDoesNotHave(t *testing.T) {
	if err := render.Write(io.Discard, nil, render.Options{Format: render.SARIF}, nil); err == nil {
		t.Error("got no error")
	}
}
