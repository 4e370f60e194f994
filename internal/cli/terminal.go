package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"plimsoll.dev/plimsoll/internal/render"
)

// terminalWidth returns that of the window that w writes to, or 0 if it is none.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	const usual = 80
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return cmp.Or(width, usual)
}

// obeysCodes reports whether w is a terminal that takes escape codes. Of Windows' consoles, only the newer ones say so.
func obeysCodes(w io.Writer) bool {
	kind := os.Getenv("TERM")
	return terminalWidth(w) > 0 && kind != "dumb" && (runtime.GOOS != "windows" || kind+os.Getenv("WT_SESSION") != "")
}

// suitTerminal fits the output to where it goes. See https://no-color.org.
func suitTerminal(o *render.Options, w io.Writer) {
	o.Width, o.Colour = terminalWidth(w), obeysCodes(w) && os.Getenv("NO_COLOR") == ""
}

// printable keeps names from the input from steering a terminal. Each write must end with a whole character.
type printable struct{ io.Writer }

func (p printable) Write(text []byte) (int, error) {
	lines := strings.Split(strings.ReplaceAll(string(text), "\t", "    "), "\n")
	for i := range lines {
		lines[i] = render.Printable(lines[i])
	}
	if _, err := io.WriteString(p.Writer, strings.Join(lines, "\n")); err != nil {
		return 0, err
	}
	return len(text), nil
}

func progress(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintf(printable{cmd.ErrOrStderr()}, format+"\n", args...) // there is nowhere else to say that this failed
}
