package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/render"
)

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
