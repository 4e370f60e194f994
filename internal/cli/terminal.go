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

	"plimsoll.dev/plimsoll/internal/progress"
	"plimsoll.dev/plimsoll/internal/render"
)

// defaultWidth is assumed for a terminal that reports a width of zero.
const defaultWidth = 80

// terminalWidth returns the number of columns of the terminal that w writes to, or 0 if w is not a terminal.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return cmp.Or(width, defaultWidth)
}

// supportsEscapeCodes reports whether w is a terminal that understands ANSI escape codes.
// On Windows only the newer consoles do, and they set TERM or WT_SESSION.
func supportsEscapeCodes(w io.Writer) bool {
	kind := os.Getenv("TERM")
	return terminalWidth(w) > 0 && kind != "dumb" && (runtime.GOOS != "windows" || kind+os.Getenv("WT_SESSION") != "")
}

// adaptToTerminal sets the width and the use of colour for output to w. See https://no-color.org.
func adaptToTerminal(o *render.Options, w io.Writer) {
	o.Width = terminalWidth(w)
	o.Colour = supportsEscapeCodes(w) && os.Getenv("NO_COLOR") == ""
}

// startProgress shows a progress line on stderr, and makes the command's other output erase that line first.
// It returns nil, which shows nothing, unless stderr is a terminal.
func startProgress(cmd *cobra.Command) *progress.Line {
	stderr, isFile := cmd.ErrOrStderr().(*os.File)
	if !isFile || !supportsEscapeCodes(stderr) {
		return nil
	}
	line := progress.Start(stderr, terminalWidth(stderr))
	cmd.SetOut(line.Wrap(cmd.OutOrStdout()))
	cmd.SetErr(line.Wrap(stderr))
	return line
}

// printableWriter replaces control characters other than newlines, so that a name from the input cannot send
// commands to a terminal. Each write must end with a whole character.
type printableWriter struct{ io.Writer }

func (p printableWriter) Write(text []byte) (int, error) {
	lines := strings.Split(strings.ReplaceAll(string(text), "\t", "    "), "\n")
	for i := range lines {
		lines[i] = render.Printable(lines[i])
	}
	if _, err := io.WriteString(p.Writer, strings.Join(lines, "\n")); err != nil {
		return 0, err
	}
	return len(text), nil
}

// logf writes one line to stderr.
func logf(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintf(printableWriter{cmd.ErrOrStderr()}, format+"\n", args...) // There is nowhere else to report a failure.
}
