// Package cli is the command line: it reads the input, calls the engine and writes the result.
package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// The exit codes.
const (
	exitDone  = 0
	exitError = 2
)

// Main runs the command line, whose first argument is the program's name, and returns the exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := NewCommand(args[0])
	root.SetArgs(args[1:])
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.Execute(); err != nil {
		root.PrintErrln("plimsoll:", err)
		return exitError
	}
	return exitDone
}

// NewCommand returns the root command. A program named kubectl-plimsoll calls itself "kubectl plimsoll".
func NewCommand(program string) *cobra.Command {
	root := &cobra.Command{
		Use:   "plimsoll",
		Short: "Find how full a Kubernetes cluster can safely be, and free whole nodes",
		Long: `Plimsoll measures what a cluster's workloads really use, plans new requests and
limits, tests them on the cluster's own history, and finds the nodes that it
can then do without.

Results go to stdout and progress to stderr. The exit code is 0 when done, and
2 for bad input or any other error.`,
		Example: `  plimsoll plan --demo
  plimsoll plan -f cluster.json --usage usage.csv`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl plimsoll"}
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newReportCommand(), newPlanCommand(), newExplainCommand())
	return root
}
